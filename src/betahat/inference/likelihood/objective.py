"""A likelihood that has been maximised, ready to be maximised again under some constraint."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.compiler.tracer import lift
from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.inference.estimate import Estimate
from betahat.inference.likelihood.optimum import Optimum
from betahat.inference.likelihood.runs import Run, Settings
from betahat.models.likelihood.costs import Cost, compile_cost
from betahat.models.likelihood.loglik import LogLikelihood
from betahat.models.parameters import Parameters
from betahat.models.signature import unnamed
from betahat.models.snapshot import spare
from betahat.solvers.minimize.valley import End

_BRIEF = Settings(max_steps=300)


@dataclass(slots=True)
class Likelihood:
    """An `Objective` whose log L is `highest` at the free parameters `best`.

    Attributes:
        shape: that of the function's values.
        cost: what the solver ran. It is not stored, but made again from the model.
    """

    model: LogLikelihood
    shape: tuple[int, ...]
    best: Array
    highest: float
    cost: Cost | None = None

    def stored(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("model", "shape", "best", "highest")}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.stored().values())

    @property
    def parameters(self) -> Parameters:
        return self.model.parameters

    def log_likelihood(self, arguments: Sequence[Any], noise: Any) -> Any:
        """Return log L, which has no noise level apart from its parameters."""
        call = self.model.call()
        return np.sum(lift(call.function(spare(call.x), *arguments)))

    def rise(self, j: int, point: Array) -> tuple[float, Array]:
        """Return how far -2 log L rises with the j-th parameter held, and the best point then."""
        bounds = self.parameters.limits()
        bounds[:, j] = point[j]
        return self._descend(self._runnable(), self.parameters, bounds, point)

    def rise_where(
        self, j: int, solve: Callable[[Array], float], point: Array
    ) -> tuple[float, Array]:
        """Return the same with the j-th parameter following from the others, by `solve`."""
        cost, bounds = self._runnable(), self.parameters.limits()

        def completed(others: Array) -> Array:
            whole = np.insert(others, j, point[j])
            whole[j] = solve(whole)
            return whole

        def constrained(others: Array) -> float:
            whole = completed(others)
            return cost.value(whole) if bounds[0, j] <= whole[j] <= bounds[1, j] else math.nan

        limits = np.delete(bounds, j, 1)
        start = np.clip(np.delete(point, j), *limits)
        others = Parameters(unnamed(len(start)), start)
        rise, found = self._descend(Cost(constrained), others, limits, start)
        return rise, completed(found)

    def resample(self, estimate: Estimate, generator: Any) -> Iterator[Array]:
        """Yield fits to observations drawn with replacement, as random weights.

        A whole weight is a count of observations. Any other goes with its row, which is one.
        """
        model = self.model
        if not self.shape:
            raise InputError(
                "The bootstrap draws rows, so the function must return a value for each."
            )
        weights = np.ones(self.shape) if model.weights is None else model.weights
        whole = (weights == np.rint(weights)).all() and weights.sum() < 2**53
        seen, worth = (weights, 1.0) if whole else (np.sign(weights), weights)
        while True:
            counts = generator.multinomial(int(seen.sum()), seen.ravel() / seen.sum())
            cost = self._cost_of(replace(model, weights=worth * counts.reshape(self.shape)))
            optimum = Optimum(Run(cost, self.parameters, model.unit, _BRIEF), self.best)
            yield np.full_like(self.best, math.nan) if optimum.failure else optimum.run.state.x

    def _runnable(self) -> Cost:
        self.cost = self.cost or self._cost_of(self.model)
        return self.cost

    def _cost_of(self, model: LogLikelihood) -> Cost:
        call = model.call()
        cost = compile_cost(call, -1.0)
        return (
            Cost(call.plain, -1.0) if isinstance(cost, str) or not cost.confirm(self.best) else cost
        )

    def _descend(
        self, cost: Cost, parameters: Parameters, bounds: Array, start: Array
    ) -> tuple[float, Array]:
        """The rise needs only half the digits of a fit, and no proof that the point is unique."""
        run = Run(cost, parameters, self.model.unit, _BRIEF)
        run.bounds, run.tolerance = bounds.ravel(), 1e-6 * run.unit
        s = run.descend(start)
        if s.end == End.STALLED or (s.end == End.BAD_START and math.isfinite(s.cost)):
            Optimum(run, s.x)
            s = run.state
        found = s.end not in (End.BAD_START, End.UNBOUNDED)
        return 2 * (s.cost + self.highest) if found else math.nan, s.x
