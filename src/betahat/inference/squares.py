"""The objective of a least-squares fit, to be minimised again with a parameter held."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.compiler.tracer import lift
from betahat.core.values import Array
from betahat.models.calls import Call, CurveCall, VectorCall, real_values
from betahat.models.compiled import compile_call
from betahat.models.observations import Observations
from betahat.models.parameters import Parameters
from betahat.models.residuals import CompiledModel, Model, PythonModel
from betahat.models.signature import unnamed
from betahat.models.snapshot import spare
from betahat.solvers.descent import Descent, Stop
from betahat.solvers.verdict import examine
from betahat.solvers.weighting import Weighting

#: This many standard errors from a minimum, the linear model gives its cost to seven digits.
_NEAR = 3e-3
_MAX_STEPS = 300


@dataclass(slots=True)
class SumOfSquares:
    """The weighted sum of squares of a call, which is `cost` at its minimum, `best`.

    Attributes:
        model: what the solver ran. It is not stored, but made again from the call.
    """

    call: Call
    observations: Observations
    best: Array
    cost: float
    model: Model | None = None

    def stored(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("call", "observations", "best", "cost")}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.stored().values())

    @property
    def parameters(self) -> Parameters:
        return self.call.parameters

    def rise(self, j: int, point: Array) -> tuple[float, Array]:
        """Return how far the cost rises with the j-th parameter held, and the best point then."""
        model, bounds = self.runnable(), self.bounds()
        if isinstance(model, CompiledModel):
            bounds[:, j] = point[j]
            cost, point = self._descend(bounded(model, bounds), point)
        else:
            try:
                cost, point = self._descend_without(j, point, bounds)
            except (ArithmeticError, ValueError):  # the user did not ask for a point this far out
                cost = math.nan
        return cost - self.cost, point

    def bounds(self) -> Array:
        """Return a new array with rows of lower and of upper bounds."""
        if self.parameters.bounds.size:
            return self.parameters.bounds.reshape(2, -1).copy()
        return np.array([[-math.inf], [math.inf]]).repeat(len(self.best), axis=1)

    def runnable(self) -> Model:
        """Return a model for the solver."""
        if self.model is None:
            compiled = compile_call(self.call)
            if isinstance(compiled, str) or not compiled.confirm(self.best):
                self.model = in_python(self.call, self.observations)
            else:
                self.model = CompiledModel(compiled, self.observations)
        return self.model

    def _descend(self, model: Model, start: Array) -> tuple[float, Array]:
        """Return the least cost and its point. The cost needs only half the digits of a fit."""
        s = Descent.of_size(len(start))
        variance = 1 if self.observations.absolute else self.cost / self.observations.nobs
        stop = model.advance(s, start, _MAX_STEPS, 0)
        while not stop:
            examine(s)
            if s.offset**2 <= _NEAR**2 * variance and s.blur < 1e-2:
                return s.cost - s.offset**2, s.x
            stop = model.advance(s, start, _MAX_STEPS, 1)
        # A run also stalls as another parameter makes off to infinity, but its cost is right.
        return (math.nan if stop == Stop.BAD_START else s.cost), s.x

    def _descend_without(self, j: int, point: Array, bounds: Array) -> tuple[float, Array]:
        """Differences need room, so a held parameter is taken out and not squeezed by bounds."""

        def whole(others: Any) -> Array:
            return np.insert(others, j, point[j])

        if len(point) == 1:
            return cost_at(self.runnable(), point), point
        others = Parameters(unnamed(len(point) - 1), np.delete(point, j), np.delete(bounds, j, 1))
        call = Call(lambda *values: self.call.plain(whole(values)), others, None)
        cost, found = self._descend(in_python(call, self.observations), others.start)
        return cost, whole(others.expand(found))

    def log_likelihood(self, arguments: Sequence[Any], noise: Any) -> Any:
        """Return the Gaussian log L, where weighted residuals have the deviation `noise`."""
        data = self.observations
        residuals = np.reshape(lift(_called(self.call, arguments)), -1)
        if data.y.size:
            residuals = residuals - np.nan_to_num(data.y)
        if data.nobs < data.count:
            residuals = np.where(data.used, residuals, 0.0)
        if data.weighting == Weighting.COVARIANCE:
            residuals = np.linalg.inv(data.scatter.reshape(data.count, -1)) @ residuals
        elif data.scatter.size:
            residuals = residuals * data.weighted_changes(np.ones(data.count))[0]
        constant = data.log_scale() - data.nobs * math.log(2 * math.pi) / 2
        return constant - data.nobs * np.log(noise) - np.sum(residuals**2) / (2 * noise**2)


def _called(call: Call, arguments: Sequence[Any]) -> Any:
    if isinstance(call, VectorCall):
        return call.function(lift(list(arguments)))
    return call.function(*([spare(call.x)] if isinstance(call, CurveCall) else []), *arguments)


def bounded(model: CompiledModel, bounds: Array) -> CompiledModel:
    """Return the same machine code with other bounds."""
    other = CompiledModel(model.compiled, model.observations)
    other.parameters = copy(model.parameters)
    other.parameters.bounds = bounds.reshape(-1)
    return other


def in_python(call: Call, observations: Observations) -> PythonModel:
    """Return the model that calls the function on numbers."""
    with np.errstate(all="ignore"):
        return PythonModel(call, observations, real_values(call.plain(call.parameters.start)))


def cost_at(model: Model, point: Array) -> float:
    """Return the weighted sum of squares at a point."""
    with np.errstate(all="ignore"):
        residuals = model.observations.weighted(model.values(point))[0]
        return float(residuals @ residuals)
