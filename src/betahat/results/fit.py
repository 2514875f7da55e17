"""The result of an estimator."""

from __future__ import annotations

import math
import pickle
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note
from betahat.core.records import Report, Step
from betahat.core.values import Array, Values
from betahat.inference.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame


class Fit:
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
        estimate = self._estimate
        return Values(estimate.layout, _scaled(estimate.unit_errors, estimate.noise_level()))

    @property
    def cov(self) -> Array:
        """The covariance matrix of the estimates, in the order of `params`."""
        return _scaled(self._estimate.unit_covariance(), self._estimate.noise_level() ** 2)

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

    def confint(self, level: float = 0.95, method: str = "wald") -> dict[str, tuple[Any, Any]]:
        """Return (low, high) for each parameter: by Student's t, or the normal with `sigma`."""
        if method != "wald":
            raise InputError(f'method is {method!r}, but only "wald" intervals are available.')
        low, high = (Values(self._estimate.layout, v) for v in self._table(level).limits)
        return {name: (low[name], high[name]) for name in low}

    def predict(self, new: Any = None) -> Any:
        """Return the model's values at new predictors, given as the fitted ones were."""
        if new is None:
            return self.fitted
        if self._estimate.curve is None:
            raise InputError(
                "This fit has no function of x to predict with: it was made from residuals, or "
                "its function could not be pickled with it."
            )
        return self._estimate.curve.predict(new, self._estimate.params)

    def to_frame(self, exp: bool = False, level: float = 0.95) -> DataFrame:
        """Return a pandas frame of estimates, errors, tests against zero and limits.

        With `exp`, estimates and limits are exponentiated, and errors scaled to match.
        """
        from pandas import DataFrame

        estimate, error, statistic, p, (low, high) = self._table(level)
        if exp:
            estimate, low, high = np.exp([estimate, low, high])
            error = error * estimate
        columns = {"estimate": estimate, "stderr": error, "statistic": statistic, "p": p}
        return DataFrame({**columns, "low": low, "high": high}, self._estimate.layout.labels)

    def plot(self, ax: Axes | None = None, logx: bool = False) -> Figure:
        """Draw the data and the curve, with the residuals beneath unless `ax` is given."""
        from betahat.reports.plots import plot_fit

        return plot_fit(self._estimate, ax, logx=logx)

    def summary(self) -> str:
        """Return the report as text."""
        from betahat.reports.layout import as_text

        return as_text(self._report())

    def _repr_html_(self) -> str:
        from betahat.reports.layout import as_html

        return as_html(self._report())

    def __repr__(self) -> str:
        return self.summary()

    def _table(self, level: float) -> Any:
        from betahat.inference.wald import wald_table

        return wald_table(self._estimate, np.asarray(self.stderr), level)

    def _report(self) -> Report:
        from betahat.reports.fit import fit_report

        return fit_report(self._estimate, self._table(0.95))

    def __reduce__(self) -> tuple[Any, ...]:
        """Work out all that is still pending, as machine code cannot be pickled."""
        estimate = self._estimate
        pending = ("unit_covariance", "fitted", "describe", "history")
        settled: dict[str, Any] = {
            name: partial(_identity, getattr(estimate, name)()) for name in pending
        }
        try:
            pickle.dumps(estimate.curve)
        except (pickle.PicklingError, AttributeError, TypeError):
            settled["curve"] = None
        return type(self), (replace(estimate, **settled),)


def _identity(value: Any) -> Any:
    return value


def _scaled(unit: Array, factor: float) -> Array:
    """Scale errors by the noise level. Those that are zero or infinite stay so, whatever it is."""
    if 0 < factor < math.inf:
        return unit * factor
    exempt = (unit == 0) | np.isinf(unit)
    return np.where(exempt, unit, np.where(exempt, 0, unit) * factor)
