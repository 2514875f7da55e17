"""The deviance as something to profile, to resample and to sample from."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.inference.regression.outcome import Outcome
from betahat.models.parameters import Parameters
from betahat.models.regression.families import GAUSSIAN
from betahat.solvers.glm.chords import descend_holding
from betahat.solvers.glm.firth import Penalised
from betahat.solvers.glm.fitting import solve
from betahat.solvers.glm.matrices import column_of
from betahat.solvers.glm.newton import Stop
from betahat.solvers.glm.problem import Problem
from betahat.solvers.glm.search import FAILURES
from betahat.solvers.glm.separation import separated_rows, signs_of

#: With fewer cells in X than this, Newton's method in machine code is quicker than any shortcut.
_LARGE = 50_000
#: In units of the dispersion, a rise that is too small to move a limit.
_NEGLIGIBLE_RISE = 1e-5


class Deviance:
    """As in R, theta stays at its estimate. Firth's fits are profiled with their penalty."""

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self._held: tuple[int, Problem, Any, bool] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Deviance, (self._outcome,)

    @cached_property
    def parameters(self) -> Parameters:
        layout, aliased = self._outcome.model.layout, self._outcome.optimum.dependencies
        fixed = {layout.names[k]: 0.0 for k in aliased}
        return Parameters(layout, self._outcome.origin(), None, fixed)

    @cached_property
    def _penalised(self) -> tuple[Penalised, float]:
        penalised = Penalised(self._outcome.model.problem(firth=True))
        eta = self._outcome.model.problem().eta(self._outcome.optimum.coefficients)
        return penalised, penalised.at(eta).cost

    @cached_property
    def _unseparated(self) -> Problem:
        problem, separation = self._outcome.model.problem(), self._outcome.optimum.separation
        return problem.without(separation.rows) if separation else problem

    def rise(self, j: int, point: Array) -> tuple[float, Array]:
        parameters = self.parameters
        rise, point = self._rise(int(parameters.free_places[j]), parameters.expand(point))
        return rise, parameters.select(point)

    def _rise(self, j: int, point: Array) -> tuple[float, Array]:
        model, best = self._outcome.model, self._outcome.optimum
        if self._outcome.firth:
            penalised, least = self._penalised
            point, reached, steps = penalised.minimise(point, j)
            return reached.cost - least if steps else math.nan, point
        endless = bool(best.separation and best.separation.null[j].any())
        if math.prod(model.x.shape) > _LARGE and best.at_edge is None and not endless:
            precision = _NEGLIGIBLE_RISE * self._outcome.dispersion()
            if found := descend_holding(self._unseparated, best.root, point, j, precision):
                return found[0] - best.deviance, found[1]
        return self._refit(j, point)

    def _refit(self, j: int, point: Array) -> tuple[float, Array]:
        model, best = self._outcome.model, self._outcome.optimum
        rest, others, idle = self._without(j)
        # An estimate in a corner of the valid region leaves no room to fit the others again.
        near = abs(point[j] - best.coefficients[j]) <= 1e-8 * abs(point[j])
        if idle or (near and best.at_edge is not None):
            return 0.0, point
        if best.separation and best.separation.null[j].any():
            # The way out to infinity is a better start than a line through far-flung points.
            direction = best.separation.direction
            distance = max((point[j] - best.coefficients[j]) / direction[j], 0)
            point[others] = (best.coefficients + distance * direction)[others]
        offset = column_of(model.x, j) * point[j] + (model.offset if model.offset.size else 0)
        found = solve(rest._replace(offset=offset), point[others])
        point[others] = found.coefficients
        rise = found.deviance - best.deviance
        # A profile needs only the deviance, which may settle where the coefficients do not. Any
        # point bounds it, so one that is very low will do too.
        settled = found.failure in ("", FAILURES[Stop.DRIFTING])
        return rise if settled or rise < 0.01 * self._outcome.dispersion() else math.nan, point

    def _without(self, j: int) -> tuple[Problem, Any, bool]:
        """Return the problem of the other columns, their places, and whether column j is idle.

        Rows that the others separate fit perfectly whatever column j does, so they are left out.
        It is idle if it has no part in separating the rest either, so that any value fits as well.
        """
        if self._held is None or self._held[0] != j:
            problem, best = self._outcome.model.problem(), self._outcome.optimum
            others = np.delete(np.arange(problem.x.shape[1]), [j, *best.dependencies])
            rest, idle = problem._replace(x=problem.x[:, others]), False
            if best.separation and others.size:
                rows = best.separation.rows
                if best.separation.null[j].any():
                    rows = separated_rows(rest, signs_of(rest) * rows)
                    idle = bool(rows[best.separation.rows].all())
                rest = rest.without(rows)
            self._held = j, rest, others, idle
        return self._held[1:]

    def resample(self, estimate: Any, generator: np.random.Generator) -> Iterator[Array]:
        """Yield the estimates for rows drawn with replacement."""
        outcome = self._outcome
        if "cluster" in estimate.robust:
            raise InputError("The bootstrap draws single rows, so it does not suit clustered data.")
        problem, used = outcome.model.problem(firth=outcome.firth), outcome.model.used()
        while True:
            weights = problem.prior() * generator.multinomial(used.sum(), used / used.sum())
            drawn = problem._replace(weights=weights)
            found = Penalised(drawn).solve() if outcome.firth else solve(drawn)
            values = self.parameters.select(replace(outcome, optimum=found).params())
            yield values * math.nan if found.failure else values

    def log_likelihood(self, arguments: Sequence[Any], noise: Any) -> Any:
        """Return log L but for a constant. The dispersion is the square of `noise`."""
        model, used = self._outcome.model, self._outcome.model.used()
        family, weights = model.family, model.problem().prior()[used]
        eta: Any = model.offset[used] if model.offset.size else 0.0
        for j, coefficient in enumerate(arguments):
            eta = eta + column_of(model.x, j)[used] * coefficient
        if family.known_dispersion or family is GAUSSIAN:
            deviances = weights * family.deviance_at(model.y[used], eta, model.link)
            rows = -deviances / (2 * noise**2) - np.log(noise)
        elif family.log_density and family.theta is None:
            rows = family.log_density(model.y[used], model.link.inverse(eta), noise**2 / weights)
        else:
            raise InputError(
                f"The family {family.name}, with its free dispersion, has no likelihood."
            )
        low, high = sorted(model.problem().law.etas)
        return np.sum(np.where((eta > low) & (eta < high), rows, -math.inf))
