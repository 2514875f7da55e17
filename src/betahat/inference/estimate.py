"""What an estimator found, in the form that `Fit` presents."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note
from betahat.core.records import Step
from betahat.core.values import Array, Layout
from betahat.models.observations import Observations
from betahat.models.parameters import Parameters


class Curve(Protocol):
    """A model as a function of its predictors. A stored fit keeps it if it can be stored.

    Bands come from differences of `predict`, unless the curve has one of two more methods:
    `call_at(new, params)`, which returns a `Call` to be compiled, or `unit_errors(new, params)`,
    which returns the standard errors of the predictions at a noise level of 1.
    """

    def predict(self, new: Any, params: Array) -> Any:
        """Return the model's values at new predictors, in any form that the user may give."""

    def along(self, x: Array, params: Array) -> Any:
        """Return the model's values at these values of its only predictor."""


class Objective(Protocol):
    """What the estimates optimise, for profiles and posteriors.

    It may have more methods, which `constraints` and `bootstrap` describe.
    """

    @property
    def parameters(self) -> Parameters:
        """Which parameters are free, and their bounds."""

    def rise(self, j: int, point: Array) -> tuple[float, Array]:
        """Optimise from `point`, the free parameters, with the j-th held where it is.

        Returns how far -2 log L at a noise level of 1 (a sum of squares, or a deviance) then lies
        above its minimum, and the new point. The rise is NaN where there is no answer.
        """

    def log_likelihood(self, arguments: Sequence[Any], noise: Any) -> Any:
        """Return log L, in NumPy that can be traced, for each parameter's value in order."""


class Spread(NamedTuple):
    """Independent ways in which the estimates may be off, as rows.

    Attributes:
        root: moves of one standard error at a noise level of 1, so root^T root is the covariance.
        null: moves, as large as the parameters, that the data cannot detect.
    """

    root: Array
    null: Array


@dataclass(slots=True)
class LostObjective:
    """Stands in for an objective whose function could not be stored."""

    parameters: Parameters

    def rise(self, *_: Any) -> Any:
        raise InputError(
            "This needs the model's function, which could not be stored with the fit. "
            'Fit again, or use method="wald" for intervals.'
        )

    log_likelihood = resample = rise_where = rise


@dataclass(slots=True)
class Settled:
    """The result of a pending computation, in its place."""

    value: Any

    def __call__(self) -> Any:
        return self.value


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
    #: The column that held sigma or the weights, if one did.
    scatter: str = ""
    #: If there are several responses, the name of each along the data's last axis.
    responses: tuple[str, ...] = ()
    #: If parameters differ by group, the name of each group and the number of each row's.
    groups: tuple[tuple[str, ...], Any] | None = None
    #: The standard deviation of the only predictor in each row, if it is given.
    x_sigma: Array | None = None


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

    #: The fields that hold a function of no arguments. A subclass with more must list them too.
    pending: ClassVar[tuple[str, ...]] = ("unit_covariance", "fitted", "describe", "history")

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

    def response_noise(self) -> Any:
        """Return the noise level, or one for each response along the data's last axis."""
        return self.noise_level()

    def errors(self) -> Array:
        return scaled(self.unit_errors, self.noise_level())

    def covariance(self) -> Array:
        return scaled(self.unit_covariance(), self.noise_level() ** 2)

    def unit_root(self) -> Array | None:
        """Return the `root` of `spread`, if it is known better than the covariance can tell."""
        return None

    def spread(self) -> Spread:
        """Factor the covariance, which may be singular. Correlations make that free of units."""
        if hasattr(self.objective, "spread"):
            return self.objective.spread(self)  # type: ignore[union-attr, no-any-return]
        errors, params, root = self.unit_errors, self.params, self.unit_root()
        if root is None:
            finite = np.flatnonzero((errors > 0) & (errors < math.inf))
            variances, directions = np.linalg.eigh(self.correlations()[np.ix_(finite, finite)])
            root = np.zeros((len(finite), len(errors)))
            root[:, finite] = (directions * np.sqrt(variances.clip(0))).T * errors[finite]
        sizes = np.where(np.isfinite(params) & (params != 0), params, 1)
        return Spread(root, np.diag(sizes)[np.isinf(errors)])

    def has_note(self, *codes: str) -> bool:
        """Say whether any note has one of these codes."""
        return any(note.code in codes for note in self.notes)

    def outliers(self) -> Any:
        """Return a mask of the rows that the fit has all but set aside."""
        return np.zeros(self.observations.count, bool)

    def misfit_kind(self) -> str | None:
        """Say what `rss` measures. Fits that agree in this, and no others, get an F test."""
        return "squares"

    def interval_method(self) -> str:
        """Return how intervals are found when the user does not say."""
        return "profile" if self.objective else "wald"

    def reference_dof(self, method: str) -> float:
        """Return the degrees of freedom of Student's t for "wald" or "profile" limits and tests.

        Infinity stands for the normal distribution, and so for a chi-square cutoff in a profile.
        """
        return math.inf if self.known_noise else self.dof

    def origin(self) -> Array:
        """Return the free parameters from which profiles set out.

        A subclass with infinite estimates gives a finite point that fits as well as they do.
        """
        assert self.objective
        return self.objective.parameters.select(self.params)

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

    def settled(self, can_store: Callable[[Any], bool]) -> Self:
        """Return a copy for storing: with nothing pending, and without what cannot be stored."""
        changes: dict[str, Any] = {
            name: Settled(work())
            for name in self.pending
            if not isinstance(work := getattr(self, name), Settled)
        }
        if not can_store(self.curve):
            changes["curve"] = None
        if self.objective and not can_store(self.objective):
            changes["objective"] = LostObjective(self.objective.parameters)
        return replace(self, **changes)


def scaled(unit: Array, factor: float) -> Array:
    """Scale errors by the noise level. Those that are zero or infinite stay so, whatever it is."""
    if 0 < factor < math.inf:
        return unit * factor
    exempt = (unit == 0) | np.isinf(unit)
    return np.where(exempt, unit, np.where(exempt, 0, unit) * factor)
