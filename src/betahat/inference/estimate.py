"""What an estimator found, in the form that `Fit` presents."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from betahat.core.notes import Note
from betahat.core.records import Step
from betahat.core.values import Array, Layout
from betahat.models.observations import Observations
from betahat.models.parameters import Parameters


class Curve(Protocol):
    """A model as a function of its predictors. A pickled fit keeps it if it can be pickled."""

    def predict(self, new: Any, params: Array) -> Any:
        """Return the model's values at new predictors, in any form that the user may give."""

    def along(self, x: Array, params: Array) -> Any:
        """Return the model's values at these values of its only predictor."""


class Objective(Protocol):
    """What the estimates optimise, for profiles and posteriors."""

    parameters: Parameters

    def rise(self, j: int, point: Array) -> tuple[float, Array]:
        """Optimise from `point`, the free parameters, with the j-th held where it is.

        Returns how far -2 log L at a noise level of 1 (a sum of squares, or a deviance) then lies
        above its minimum, and the new point. The rise is NaN where there is no answer.
        """

    def log_likelihood(self, arguments: Sequence[Any], noise: Any) -> Any:
        """Return log L, in NumPy that can be traced, for each parameter's value in order."""


@dataclass(slots=True)
class Description:
    """How a fit is described in reports and plots."""

    title: str
    model: str
    response: str = "y"
    #: The arrays on which the model depends, by name. A plot uses it if there is just one.
    predictors: tuple[tuple[str, Array], ...] = ()
    #: Further labelled lines for the head of the report.
    details: tuple[tuple[str, str], ...] = ()


@dataclass(slots=True)
class Estimate:
    """The callables hold what is costly, and is worked out only if it is asked for.

    Attributes:
        unit_errors, unit_covariance: as they would be if weighted residuals had unit variance.
            A fixed parameter has 0, and one that the data do not determine has infinity.
        rank: how many combinations of the parameters the data determine.
        fitted: the model's value for each row. It raises an error if the data have changed.
    """

    layout: Layout
    params: Array
    unit_errors: Array
    unit_covariance: Callable[[], Array]
    rss: float
    rank: int
    observations: Observations
    fitted: Callable[[], Array]
    describe: Callable[[], Description]
    curve: Curve | None
    backend: str
    method: str
    evaluations: int = 1
    history: Callable[[], tuple[Step, ...]] = tuple
    notes: tuple[Note, ...] = ()
    converged: bool = True
    objective: Objective | None = None

    @property
    def known_noise(self) -> bool:
        """Whether the noise level is given, so that tests use the normal and not Student's t."""
        return self.observations.absolute

    @property
    def dof(self) -> int:
        return self.observations.nobs - self.rank

    def noise_level(self) -> float:
        """Return the standard deviation of a weighted residual: known to be 1, or estimated."""
        if self.known_noise:
            return 1.0
        dof = self.observations.nobs - self.rank
        return math.sqrt(self.rss / dof) if dof > 0 else math.nan

    def correlations(self) -> Array:
        with np.errstate(all="ignore"):
            matrix = self.unit_covariance() / self.unit_errors / self.unit_errors[:, None]
        return np.clip(matrix, -1, 1)

    def residuals(self) -> Array:
        fitted, y = self.fitted(), self.observations.y
        return y - fitted if y.size else fitted.copy()

    def r2(self) -> float:
        self.fitted()  # which checks that the data are unchanged
        total = self.observations.total_squares()
        return 1 - self.rss / total if total else math.nan

    def loglik(self) -> float:
        self.fitted()
        data = self.observations
        if data.absolute:
            return data.log_scale() - (self.rss + data.nobs * math.log(2 * math.pi)) / 2
        variance = self.rss / data.nobs
        log_variance = math.log(2 * math.pi * variance) if variance else -math.inf
        return data.log_scale() - data.nobs * (1 + log_variance) / 2

    def aic(self) -> float:
        return 2 * (self.rank + (not self.observations.absolute) - self.loglik())
