"""The result of `mle`."""

from __future__ import annotations

from operator import methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.options import check_level
from betahat.core.records import Report
from betahat.inference.likelihood.estimate import LikelihoodEstimate
from betahat.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class LikelihoodFit(Fit):
    """A fit by maximum likelihood.

    With a formula such as "y ~ poisson(a*x)", the fitted values are the distribution's mean before
    any truncation, or its median where it may have no mean. Other likelihoods have none.
    """

    __slots__ = ()
    _estimate: LikelihoodEstimate

    @property
    def loglik(self) -> float:
        """The weighted log-likelihood at the estimates."""
        return self._estimate.loglik()

    @property
    def rss(self) -> float:
        """The weighted sum of squared residuals, or NaN if there is no response."""
        return self._estimate.squares()

    def predict(
        self, new: Any = None, interval: str | None = None, level: float = 0.95, **options: Any
    ) -> Any:
        """Return the distribution's centre at new predictors, given as the fitted ones were.

        Args:
            interval: "confidence" for the band of that centre, or "prediction" for the quantiles
                of the fitted distribution. The result is then (values, low, high).
        """
        estimate = self._estimate
        curve: Any = estimate.curve
        if curve is None:
            raise InputError(
                'Predictions need a formula with a response, such as "y ~ poisson(a*x)". For any '
                "other function of the parameters, use `derive`."
            )
        if interval == "prediction":
            found = self._quantiles(curve, curve.x if new is None else new, level, options)
        else:
            found = super().predict(new, interval, level, **options)
        if new is None and interval:  # with no predictors, every row has the same band
            return tuple(np.full(estimate.observations.shape, part) for part in found)
        return found

    def _quantiles(self, curve: Any, new: Any, level: float, options: dict[str, Any]) -> Any:
        """Return the distribution's centre, and the ends of its central interval."""
        if any(value is not None for value in options.values()):
            raise InputError("The distribution gives the scatter, so leave out sigma and weights.")

        check_level(level)
        ends = (curve.of(methodcaller("quantile", (1 + side * level) / 2)) for side in (-1, 1))
        return tuple(part.predict(new, self._estimate.params) for part in (curve, *ends))

    def plot(self, ax: Axes | None = None, logx: bool = False, **options: Any) -> Figure:
        """Draw the data and the curve, a sample's histogram and density, or else the profiles."""
        from betahat.reports.histogram import plot_density

        estimate = self._estimate
        if getattr(estimate.curve, "x", None):
            return super().plot(ax, logx, **options)
        figure = plot_density(estimate, ax, logx, options.get("xlabel"), options.get("ylabel"))
        if figure is None and ax is not None:
            raise InputError(
                "This likelihood has no density or curve to draw. Use plot_profiles()."
            )
        return figure or self.plot_profiles()

    def _report(self) -> Report:
        report = super()._report()
        shared = [line for line in report.foot if line[0] in ("AIC", "Correlations")]
        return report._replace(foot=[("Log-likelihood", f"{self.loglik:.4f}"), *shared])
