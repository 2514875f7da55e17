"""The result of an estimator."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.core.notes import Note
from betahat.core.records import Report, Step
from betahat.core.values import Array, Values
from betahat.inference.estimate import Estimate
from betahat.results.reported import Reported

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from betahat.inference.uncertainty.derived import Derived
    from betahat.results.draws import Draws


class Fit(Reported):
    """Estimates, their uncertainty, and how they were found. Printing it gives its report."""

    __slots__ = ("_estimate",)

    def __init__(self, estimate: Estimate) -> None:
        self._estimate = estimate

    @property
    def params(self) -> Values:
        """The estimates, by name. `np.asarray` gives them as a vector."""
        return Values(self._estimate.layout, self._estimate.params)

    @property
    def stderr(self) -> Values:
        """The standard errors: 0 if fixed, and infinite where the data do not determine one."""
        return Values(self._estimate.layout, self._estimate.errors())

    @property
    def cov(self) -> Array:
        """The covariance matrix of the estimates, in the order of `params`."""
        return self._estimate.covariance()

    @property
    def corr(self) -> Array:
        """The correlation matrix of the estimates. It is NaN for those with no finite error."""
        return self._estimate.correlations()

    @property
    def fitted(self) -> Array:
        """The model's values, in the shape of the data."""
        return self._estimate.fitted().reshape(self._estimate.observations.shape).copy()

    @property
    def residuals(self) -> Array:
        """Observed minus fitted, unweighted, and NaN in rows with missing values."""
        return self._estimate.residuals().reshape(self._estimate.observations.shape)

    @property
    def rss(self) -> float:
        """The weighted sum of squared residuals, which with `sigma` is chi-square."""
        return self._estimate.rss

    @property
    def noise(self) -> Any:
        """The standard deviation of a weighted residual, or a dict of one for each response."""
        noise, names = self._estimate.response_noise(), self._estimate.describe().responses
        if not names:
            return noise
        return dict(zip(names, np.broadcast_to(noise, len(names)).tolist(), strict=True))

    @property
    def r2(self) -> float:
        """The share of the weighted scatter about the mean that the model explains."""
        return self._estimate.r2()

    @property
    def loglik(self) -> float:
        """The Gaussian log-likelihood at the estimates."""
        return self._estimate.loglik()

    @property
    def aic(self) -> float:
        """Akaike's criterion. As in R, an estimated noise level counts as a parameter."""
        return self._estimate.aic()

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._estimate.observations.nobs

    @property
    def dof(self) -> int:
        """The residual degrees of freedom."""
        return self._estimate.dof

    @property
    def converged(self) -> bool:
        """Whether the estimates passed the test for a minimum."""
        return self._estimate.converged

    @property
    def notes(self) -> tuple[Note, ...]:
        """What else there is to know."""
        return self._estimate.notes

    @property
    def evaluations(self) -> int:
        """How many times the model was evaluated."""
        return self._estimate.evaluations

    @property
    def backend(self) -> str:
        """How the model was run: "compiled" or "python"."""
        return self._estimate.backend

    @property
    def history(self) -> tuple[Step, ...]:
        """The cost, lambda, gamma and parameters of each step."""
        return self._estimate.history()

    def confint(
        self,
        level: float = 0.95,
        method: str | None = None,
        names: str | Iterable[str] | None = None,
        *,
        draws: int = 2000,
        seed: Any = 0,
    ) -> dict[str, tuple[Any, Any]]:
        """Return (low, high) for each parameter, or for those named.

        Args:
            method: "profile", "bootstrap" or "wald". The default is "profile", except where
                Wald's intervals are exact or the errors are robust.
            draws, seed: of the bootstrap.

        A limit that the data do not give is infinite, or else is the parameter's bound.
        """
        from betahat.inference.uncertainty.intervals import chosen_places, limits, request

        estimate = self._estimate
        places = chosen_places(estimate.layout, names)
        found = limits(estimate, request(estimate, level, method, draws, seed), places.values())
        return {
            name: tuple(found[:, j] if np.ndim(j) else found[:, j].tolist())
            for name, j in places.items()
        }

    def derive(
        self,
        quantity: str | Callable[..., Any],
        level: float = 0.95,
        method: str | None = None,
        *,
        draws: int = 2000,
        seed: Any = 0,
    ) -> Derived:
        """Return the `value`, `stderr` and `interval` of a function of the parameters.

        It is a formula such as "log(2)/k", or a function that takes parameters by name. The other
        options are those of `confint`.
        """
        from betahat.inference.uncertainty.derived import Derived
        from betahat.inference.uncertainty.intervals import request

        estimate = self._estimate
        return Derived(estimate, quantity, request(estimate, level, method, draws, seed))

    def predict(
        self,
        new: Any = None,
        interval: str | None = None,
        level: float = 0.95,
        *,
        sigma: Any = None,
        weights: Any = None,
    ) -> Any:
        """Return the model's values at new predictors, given as the fitted ones were.

        Args:
            interval: "confidence" for the band of the curve, or "prediction" for that of new
                observations. The result is then (values, low, high).
            sigma, weights: of the new observations, for a prediction band.
        """
        if new is None and interval is None:
            return self.fitted
        from betahat.inference.uncertainty.bands import predict

        return predict(self._estimate, new, interval, level, sigma, weights)

    def to_frame(self, exp: bool = False, level: float = 0.95, method: str = "wald") -> DataFrame:
        """Return a pandas frame of estimates, errors, tests against zero and limits.

        With `exp`, estimates and limits are exponentiated, and errors scaled to match. `method` is
        that of the limits, as for `confint`.
        """
        from pandas import DataFrame

        from betahat.inference.uncertainty.intervals import limits, request

        estimate, error, statistic, p, _ = self._table(level)
        layout = self._estimate.layout
        how = request(self._estimate, level, method)
        low, high = limits(self._estimate, how, range(layout.size))
        if exp:
            with np.errstate(all="ignore"):
                estimate, low, high = np.exp([estimate, low, high])
                error = error * estimate
        columns = {"estimate": estimate, "stderr": error, "statistic": statistic, "p": p}
        return DataFrame({**columns, "low": low, "high": high}, layout.labels)

    def sample(self, prior: Mapping[str, Any] | None = None, **options: Any) -> Draws:
        """Draw from the posterior, with priors such as {"k": "lognormal(0, 1)"} and else flat.

        A noise level that is not known is sampled too, as "sigma". The options are `bh.sample`'s.
        """
        from betahat.inference.sampling.posterior import sample_posterior
        from betahat.results.draws import Draws

        return Draws(sample_posterior(self._estimate, prior, **options))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit and its data as JSON, for `betahat.load`. No Python function is kept."""
        from betahat.results.storage import save

        save(self, path)

    def components(self, new: Any = None) -> dict[str, Any]:
        """Return the terms that add up to the model, at the fitted rows or at new predictors.

        A formula's terms go by their text, and a function's by the parameters in them.
        """
        from betahat.inference.uncertainty.bands import components

        return components(self._estimate, new)

    def plot(
        self,
        ax: Axes | None = None,
        logx: bool = False,
        *,
        interval: str | None = None,
        level: float = 0.95,
        components: bool = False,
        xlabel: str | None = None,
        ylabel: str | None = None,
    ) -> Figure:
        """Draw the data and the curve, with the residuals beneath unless `ax` is given.

        Args:
            interval: shade the "confidence" band, the "prediction" band, or "both".
            components: draw the terms that add up to the curve.
        """
        from betahat.reports.plots import plot_fit
        from betahat.reports.series import Wishes

        wishes = Wishes(self.predict, logx, interval, level, components)
        return plot_fit(self._estimate, ax, wishes, xlabel, ylabel)

    def plot_profiles(
        self, level: float = 0.95, names: str | Iterable[str] | None = None
    ) -> Figure:
        """Draw the profile of each free parameter, or of those named, beside Wald's V."""
        from betahat.reports.profiles import plot_profiles

        return plot_profiles(self._estimate, level, names)

    def _table(self, level: float) -> Any:
        from betahat.inference.uncertainty.wald import wald_table

        return wald_table(self._estimate, np.asarray(self.stderr), level)

    def _report(self) -> Report:
        from betahat.reports.fit import fit_report

        return fit_report(self._estimate, self._table(0.95))

    def __reduce__(self) -> tuple[Any, ...]:
        """Work out all that is still pending, as machine code cannot be pickled."""
        return type(self), (self._estimate.settled(can_pickle),)


def can_pickle(value: Any) -> bool:
    """Say whether a value can be pickled, as a lambda cannot."""
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError, ValueError):
        return False
    return True
