"""The estimate of a linear or generalised linear model."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from betahat.core.values import Array
from betahat.inference.estimate import Estimate
from betahat.inference.regression.objective import Deviance
from betahat.inference.regression.outcome import Outcome
from betahat.models.regression.families import GAUSSIAN


@dataclass(slots=True, kw_only=True)
class RegressionEstimate(Estimate):
    """Here `rss` is the deviance.

    Attributes:
        root: W, with W W^T the covariance at a noise level of 1, by the sandwich if `robust`.
        robust: how the errors are robust, or nothing.
        null, likelihood: give the null deviance and its degrees of freedom, and the log-likelihood.
    """

    outcome: Outcome
    root: Array
    robust: str
    null: Callable[[], tuple[float, int]]
    likelihood: Callable[[], float]

    pending: ClassVar[tuple[str, ...]] = (*Estimate.pending, "null", "likelihood")

    def __post_init__(self) -> None:
        self.objective = Deviance(self.outcome)

    @property
    def known_noise(self) -> bool:
        return self.outcome.model.family.known_dispersion

    def noise_level(self) -> float:
        return math.sqrt(self.outcome.dispersion())

    def interval_method(self) -> str:
        return "wald" if self.robust or self.outcome.verb == "lm" else "profile"

    def reference_dof(self, method: str) -> float:
        """R's glm has a chi-square cutoff for all profiles, and z tests for robust errors."""
        normal = self.outcome.verb == "glm" and (method == "profile" or self.robust)
        return math.inf if normal or self.known_noise else self.dof

    def origin(self) -> Array:
        assert self.objective
        return self.objective.parameters.start.copy()

    def unit_root(self) -> Array:
        return np.where(np.isfinite(self.unit_errors), self.root.T, 0)

    def misfit_kind(self) -> str | None:
        family = self.outcome.model.family
        if self.outcome.firth:
            return None
        return "squares" if family is GAUSSIAN else f"{family.name} {family.theta}"

    def r2(self) -> float:
        total = self.null()[0]
        return 1 - self.rss / total if total else math.nan

    def loglik(self) -> float:
        return self.likelihood()

    def aic(self) -> float:
        family = self.outcome.model.family
        # A dispersion beside a given theta is not part of the likelihood.
        scale = not family.known_dispersion and family.theta is None
        return 2 * (self.rank + scale + (self.outcome.theta is not None) - self.loglik())

    def settled(self, can_store: Callable[[Any], bool]) -> Self:
        """The model drops for itself what cannot be stored."""
        return Estimate.settled(self, lambda _: True)

    def stored(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "objective"}
