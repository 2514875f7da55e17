"""The result of `lm` and `glm`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.records import Report
from betahat.core.values import Array, Values
from betahat.inference.regression.estimate import RegressionEstimate
from betahat.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from betahat.results.draws import Draws


class Regression(Fit):
    """A `Fit` with what R gives for a linear or generalised linear model.

    Arrays have an entry for each row of the data, which is NaN if the row lacks a value.
    """

    __slots__ = ()
    _estimate: RegressionEstimate

    @property
    def pvalues(self) -> Values:
        """For each coefficient, the two-sided Wald test against zero."""
        return Values(self._estimate.layout, self._table(0.95).p)

    @property
    def deviance(self) -> float:
        """The residual deviance, which for a linear model is the sum of squares."""
        return self._estimate.rss

    @property
    def null_deviance(self) -> float:
        """The deviance with only the intercept, if there is one, and the offset."""
        return self._estimate.null()[0]

    @property
    def null_dof(self) -> int:
        """The degrees of freedom of `null_deviance`."""
        return self._estimate.null()[1]

    @property
    def dispersion(self) -> float:
        """1 if the family fixes it, and otherwise Pearson's statistic over `dof`."""
        return self._estimate.outcome.dispersion()

    @property
    def theta(self) -> float | None:
        """The negative binomial's theta, or None for another family."""
        outcome = self._estimate.outcome
        return outcome.theta[0] if outcome.theta else outcome.model.family.theta

    @property
    def theta_stderr(self) -> float | None:
        """The standard error of `theta`, or None if that was not estimated."""
        theta = self._estimate.outcome.theta
        return theta[1] if theta else None

    @property
    def residuals(self) -> Array:
        """Observed minus fitted, unweighted. `resid` gives the other kinds."""
        outcome = self._estimate.outcome
        return super().residuals if outcome.verb == "glm" else outcome.residuals("response")

    def resid(self, kind: str = "deviance") -> Array:
        """Return the "deviance", "pearson", "working" or "response" residuals."""
        return self._estimate.outcome.residuals(str(kind).lower())

    @property
    def leverage(self) -> Array:
        """The diagonal of the hat matrix."""
        return self._estimate.outcome.leverage()

    @property
    def cooks_distance(self) -> Array:
        """How far the estimates would move without each row."""
        return self._estimate.outcome.cooks_distance(self.leverage)

    def predict(  # type: ignore[override]
        self,
        new: Any = None,
        interval: str | None = None,
        level: float = 0.95,
        *,
        scale: str = "response",
        stderr: bool = False,
        offset: Any = None,
        weights: Any = None,
    ) -> Any:
        """Return the means at new data, or at the rows that were fitted.

        Args:
            interval: "confidence" for the mean, or "prediction" for new observations of a Gaussian
                model. The result is then (values, low, high).
            scale: "response", or "link" for the linear predictor.
            stderr: add the standard errors to the result, as in (values, errors).
            offset, weights: of the new rows, if the fit had those and they are not in `new`.
        """
        from betahat.inference.regression.prediction import predict_at

        if scale not in ("response", "link"):
            raise InputError(f'scale is {scale!r}, but it must be "response" or "link".')
        if interval not in (None, "confidence", "prediction"):
            raise InputError(
                f'interval is {interval!r}, but it must be "confidence" or "prediction".'
            )
        found = predict_at(self._estimate, new, offset)
        parts = [found.values(scale)]
        if interval == "confidence":
            parts += found.confidence(scale, level)
        elif interval:
            parts += found.spread(scale, level, new, weights)
        parts += [found.errors(scale)] if stderr else []
        return tuple(parts) if parts[1:] else parts[0]

    def to_frame(self, exp: bool = False, level: float = 0.95, method: Any = None) -> DataFrame:
        """Return R's table of coefficients, with the limits of `confint`, as a pandas frame.

        With `exp`, it holds odds ratios for the logit link, and rate ratios for the log link.
        """
        return super().to_frame(exp, level, method)

    def anova(self, test: str | None = None) -> DataFrame:
        """Return a pandas frame of the deviance that each term removes after those before it.

        `test` is "Chisq" or "F". The default is F where the dispersion is estimated.
        """
        from pandas import DataFrame

        from betahat.inference.regression.anova import sequential

        terms, columns = sequential(self._estimate, test)
        return DataFrame(columns, terms)

    def components(self, new: Any = None) -> dict[str, Any]:
        """Return what each term adds to the linear predictor, at the fitted rows or at new data."""
        from betahat.inference.regression.prediction import components

        return components(self._estimate, new)

    def sample(self, prior: Mapping[str, Any] | None = None, **options: Any) -> Draws:
        """Draw from the posterior, as for any fit. A separated coefficient must have a prior."""
        separated = (name for name, value in self.params.items() if math.isinf(value))
        if flat := [name for name in separated if name not in (prior or ())]:
            raise InputError(
                f"The data are separated, so there is no posterior without a prior for "
                f'{listing(flat)}, such as prior={{{flat[0]!r}: "normal(0, 2.5)"}}.'
            )
        return super().sample(prior, **options)

    def plot(self, ax: Axes | None = None, logx: bool = False) -> Figure:  # type: ignore[override]
        """Draw four diagnostic panels, or in `ax` only the residuals against the predictions."""
        from betahat.reports.diagnostics import plot_diagnostics

        return plot_diagnostics(self._estimate.outcome, ax, logx=logx)

    def _report(self) -> Report:
        from betahat.reports.regression import regression_report

        return regression_report(self._estimate, self._table(0.95))
