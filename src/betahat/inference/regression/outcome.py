"""A fitted model, and what it gives for each row."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array
from betahat.inference.estimate import Description
from betahat.models.linear.rows import dense
from betahat.models.regression.families import Sample
from betahat.models.regression.model import Model
from betahat.solvers.glm.fitting import solve
from betahat.solvers.glm.matrices import lengths, moved_by
from betahat.solvers.glm.problem import Optimum, Problem
from betahat.solvers.glm.sweeps import DEVIANCE, EXPECTED, PEARSON, SLOPE

RESIDUALS = ("deviance", "pearson", "working", "response")

#: Separated rows that miss their limits by this much in all add nothing that a profile could see.
_NEGLIGIBLE = 1e-6


@dataclass(slots=True)
class Outcome:
    """Arrays for the rows have NaN in those that lack a value.

    Attributes:
        verb: "lm" or "glm".
        theta: its estimate and standard error, if it was estimated.
    """

    verb: str
    model: Model
    optimum: Optimum
    dof: int
    firth: bool
    theta: tuple[float, float] | None

    def params(self) -> Array:
        """Return the coefficients, with NaN for aliased ones and infinity for separated ones."""
        values, separation = self.optimum.coefficients.copy(), self.optimum.separation
        if separation:
            endless = separation.null.any(axis=1)
            values[endless] = np.copysign(math.inf, separation.direction[endless])
        if self.optimum.dependencies:
            values[list(self.optimum.dependencies)] = math.nan
        return values

    def origin(self) -> Array:
        """Return finite coefficients that fit as well as the estimates do."""
        coefficients, separation = self.optimum.coefficients, self.optimum.separation
        if not separation:
            return coefficients.copy()
        problem, rows = self.model.problem(), separation.rows
        (low, high), gap = problem.law.means, _NEGLIGIBLE / problem.prior()[rows].sum()
        wanted = self.model.link.function(np.clip(problem.y[rows], low + gap, high - gap))
        lacking, rates = wanted - problem.eta(coefficients)[rows], problem.x @ separation.direction
        return np.asarray(coefficients + separation.direction * (lacking / rates[rows]).max())

    def dispersion(self) -> float:
        if self.model.family.known_dispersion:
            return 1.0
        return self.optimum.pearson / self.dof if self.dof > 0 else math.nan

    def eta(self) -> Array:
        model, optimum = self.model, self.optimum
        model.check()
        eta = model.x @ optimum.coefficients + (model.offset if model.offset.size else 0)
        if optimum.at_edge is not None:
            eta[optimum.at_edge] = model.problem().law.inside(eta[optimum.at_edge])
        if optimum.separation:
            moves = moved_by(model.x, optimum.separation.direction[:, None]) & ~model.used()
            rows = optimum.separation.rows | moves
            eta[rows] = np.copysign(math.inf, model.x[rows] @ optimum.separation.direction)
        return self._blanked(eta)

    def means(self) -> Array:
        with np.errstate(all="ignore"):
            return np.array(self.model.link.inverse(self.eta()), float)

    def weighted(self, output: int) -> Array:
        """Return one of the law's outputs times the weights. Separated rows get their limits."""
        problem = self.model.problem()
        return np.asarray(problem.table(problem.law.inside(self.eta()), output)[0])

    def residuals(self, kind: str) -> Array:
        """Return residuals of one of R's four kinds."""
        if kind not in RESIDUALS:
            raise InputError(f"kind is {kind!r}, but the residuals are {listing(RESIDUALS)}.")
        plain, problem = self.model.y - self.means(), self.model.problem()
        if self.optimum.residuals is not None:  # which have every digit
            plain = np.where(self.model.used(), self.optimum.residuals, plain)
        if kind == "response" or problem.law.linear:
            return plain if kind in ("response", "working") else plain * np.sqrt(problem.prior())
        with np.errstate(all="ignore"):
            if kind == "working":
                return plain / problem.law.output(SLOPE, problem.law.inside(self.eta()), problem.y)
            squares = self.weighted(DEVIANCE if kind == "deviance" else PEARSON)
            return np.asarray(np.sign(plain) * np.sqrt(np.maximum(squares, 0)))

    def leverage(self) -> Array:
        """Return the diagonal of the hat matrix of the last weighted least-squares problem."""
        leverage = self.weighted(EXPECTED) * np.square(lengths(self.model.x, self.optimum.root))
        return self._blanked(np.where(leverage > 1 - 1e-12, 1, leverage))

    def cooks_distance(self, leverage: Array) -> Array:
        with np.errstate(all="ignore"):
            distance = np.square(self.residuals("pearson") / (1 - leverage)) * leverage
            scale = self.dispersion() * self.optimum.rank
            return np.where(leverage == 1, math.nan, distance / scale)

    def loglik(self) -> float:
        model, used = self.model, self.model.used()
        weights = model.weights[used] if model.weights.size else np.ones(len(used))
        trials = model.trials[used] if model.trials.size else model.trials
        rows = Sample(model.y[used], self.means()[used], weights, trials, self.optimum.deviance)
        with np.errstate(all="ignore"):
            return model.family.loglik(rows)

    def null(self) -> tuple[float, int]:
        """Return the deviance and the degrees of freedom with only the intercept and the offset."""
        self.model.check()
        columns = self.model.constant_columns()[:1]
        deviance, _ = deviance_of(self.model.problem(), columns)
        return deviance, self.dof + self.optimum.rank - len(columns)

    def describe(self) -> Description:
        wording = self.model.wording
        title = "Linear model" if self.verb == "lm" else "Generalised linear model"
        return Description(title, wording.formula, wording.response, scatter=wording.weights)

    def _blanked(self, values: Array) -> Array:
        if self.model.missing.size:
            values[self.model.missing] = math.nan
        return values


def deviance_of(problem: Problem, columns: slice | list[int]) -> tuple[float, int]:
    """Return the deviance and the rank of the fit of some columns, or NaN if there is no fit."""
    x = problem.x[:, columns]
    optimum = solve(problem._replace(x=dense(x) if x.shape[1] < 2 else x))
    return math.nan if optimum.failure else optimum.deviance, optimum.rank
