"""The objective of a least-squares fit, to be minimised again under other conditions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from betahat.compiler.tracer import lift
from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.inference.estimate import Estimate, Spread
from betahat.models.calls import Call, real_values
from betahat.models.compiled import compile_call
from betahat.models.observations import Observations
from betahat.models.parameters import Parameters
from betahat.models.signature import unnamed
from betahat.models.slopes import expanded
from betahat.models.squares.residuals import CompiledModel, Model, PythonModel
from betahat.solvers.squares.descent import LOG_LENGTH, Descent, Stop
from betahat.solvers.squares.verdict import examine
from betahat.solvers.squares.weighting import Weighting

#: This many standard errors from a minimum, the linear model gives its cost to seven digits.
NEAR = 3e-3
#: A step is taken untried only if it is at most this share of each parameter.
MODEST = 0.05
MAX_STEPS = 300
#: A parameter whose error has grown this many times is no longer held by the data.
_LOOSE = 1e4


class Minimum(NamedTuple):
    """The least cost, its point, and the unit errors there. The cost is NaN if there is none."""

    cost: float
    point: Array
    errors: Array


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
        if self.in_python():  # differences need room on either side
            return self.rise_where(j, lambda _: point[j], point)
        bounds = self.parameters.limits()
        bounds[:, j] = point[j]
        found = self.descend(self.observations, point, bounds)
        return found.cost - self.cost, found.point

    def rise_where(
        self, j: int, solve: Callable[[Array], float], point: Array
    ) -> tuple[float, Array]:
        """Like `rise`, but the j-th parameter is whatever `solve` makes it, given the others."""
        model, bounds, count = self.runnable(), self.parameters.limits(), self.observations.count
        point, others = np.clip(point, *bounds), np.arange(len(point)) != j

        def values(*free: float) -> Array:
            point[others] = free
            if not bounds[0, j] <= (solved := solve(point)) <= bounds[1, j]:
                return np.full(count, math.nan)
            point[j] = solved
            return model.values(point)

        try:
            with np.errstate(all="ignore"):
                if not others.any():
                    residuals = self.observations.weighted(values())[0]
                    return float(residuals @ residuals) - self.cost, point
                rest = Parameters(unnamed(len(point) - 1), point[others], bounds[:, others])
                reduced = _in_python(Call(values, rest, None), self.observations)
                found = self._run(reduced, rest.start)
                values(*rest.expand(found.point))
        except (ArithmeticError, ValueError):  # the user did not ask for a point this far out
            return math.nan, point
        return found.cost - self.cost, point

    def resample(self, estimate: Estimate, generator: Any) -> Iterator[Array]:
        """Yield fits to resampled residuals. A parameter that they let go is put at its bound."""
        from betahat.inference.uncertainty.bootstrap import (
            resampled,  # a plain fit need not load it
        )

        bounds, usual = self.parameters.limits(), estimate.unit_errors[self.parameters.free_places]
        for data in resampled(estimate, self.observations, generator, self.values(self.best)):
            _, point, errors = self.descend(data, self.best, bounds)
            if (loose := errors > _LOOSE * usual).any():
                point = np.where(loose, np.where(point < self.best, *bounds), point)
            yield point

    def spread(self, estimate: Estimate) -> Spread:
        """Factor the covariance from R, which has twice its digits and knows the null space."""
        s, parameters = Descent.of_size(len(self.best)), self.parameters
        model = self.model_for(self.observations, self.parameters.limits())
        while not model.advance(s, self.best, MAX_STEPS, LOG_LENGTH):
            s.logged = 0
        idle, steps = (self._noted(estimate, code) for code in ("undetermined", "step_position"))
        units, rank = np.where(idle | steps, 1, s.norms), estimate.rank - steps.sum()
        _, singular, turns = np.linalg.svd((s.factor[:-1, :-1] / units * ~idle)[:, ~steps])
        axes = turns @ np.diag(1 / units)[~steps]
        # The position of a step has no derivative, and its error was found apart from the others.
        jumps = np.diag(estimate.unit_errors[parameters.free_places])[steps]
        root, null = np.concatenate([axes[:rank] / singular[:rank, None], jumps]), axes[rank:]
        sizes = np.where(self.best == 0, 1, abs(self.best))
        with np.errstate(over="ignore"):
            null = null / np.max(abs(null) / sizes, axis=1, keepdims=True)
        return Spread(*(expanded(parameters, self.best, moves) for moves in (root, null)))

    def _noted(self, estimate: Estimate, code: str) -> Any:
        """Mark the free parameters that the notes with some code name."""
        names = [name for note in estimate.notes if note.code == code for name in note.names]
        return np.isin(self.parameters.free.labels, names)

    def values(self, point: Array) -> Array:
        """Return the model's value for each row."""
        return self.runnable().values(point)

    def check(self) -> None:
        """Refuse to go on if a function in Python no longer gives what it gave."""
        if self.in_python():
            with np.errstate(all="ignore"):
                values = real_values(self.call.plain(self.best)).ravel()
            residuals = self.observations.weighted(np.broadcast_to(values, self.observations.count))
            rounding = 1e-20 * np.nansum(values**2)
            if not math.isclose(np.sum(residuals**2), self.cost, rel_tol=1e-2, abs_tol=rounding):
                raise InputError(
                    "The model's function no longer gives the values that were fitted: something "
                    "that it uses has changed. Fit again."
                )

    def in_python(self) -> bool:
        return isinstance(self.runnable(), PythonModel)

    def runnable(self) -> Model:
        """Return a model for the solver."""
        if self.model is None:
            compiled = compile_call(self.call)
            if isinstance(compiled, str) or not compiled.confirm(self.best):
                self.model = _in_python(self.call, self.observations)
            else:
                self.model = CompiledModel(compiled, self.observations)
        return self.model

    def model_for(self, observations: Observations, bounds: Array) -> Model:
        """Return the model with other data or bounds."""
        model = self.runnable()
        if isinstance(model, CompiledModel):
            model = CompiledModel(model.compiled, observations)
        else:
            model = _in_python(self.call, observations)
        model.parameters = copy(self.parameters)
        model.parameters.bounds = bounds.reshape(-1)
        return model

    def descend(self, observations: Observations, start: Array, bounds: Array) -> Minimum:
        """Minimise the sum of squares about other data, or within other bounds."""
        return self._run(self.model_for(observations, bounds), start)

    def _run(self, model: Model, start: Array) -> Minimum:
        """Stop where one more step, which needs no evaluation, gives all the digits wanted."""
        s, data = Descent.of_size(len(start)), model.observations
        stop = model.advance(s, start, MAX_STEPS, 0)
        while not stop:
            examine(s)
            near = s.offset <= NEAR * (1 if data.absolute else s.spread) and s.blur < 1e-2
            if near and (abs(step := s.newton / s.norms) <= MODEST * abs(s.x)).all():
                point = np.minimum(np.maximum(s.x + step, s.lower), s.upper)
                return Minimum(s.cost - s.offset**2, point, s.errors)
            stop = model.advance(s, start, MAX_STEPS, 1)
        # A run also stalls as a parameter makes off to infinity, but its cost is then right.
        return Minimum(math.nan if stop == Stop.BAD_START else s.cost, s.x, s.errors)

    def log_likelihood(self, arguments: Sequence[Any], noise: Any) -> Any:
        """Return the Gaussian log L, where weighted residuals have the deviation `noise`."""
        data = self.observations
        residuals = np.reshape(lift(self.call.at(arguments)), -1)
        if data.y.size:
            residuals = residuals - np.nan_to_num(data.y)
        if data.nobs < data.count:
            residuals = np.where(data.used, residuals, 0.0)
        if data.weighting == Weighting.COVARIANCE:
            residuals = np.linalg.inv(data.scatter.reshape(data.count, -1)) @ residuals
        elif data.scatter.size:
            residuals = residuals * data.roots()
        constant = data.log_scale() - data.nobs * math.log(2 * math.pi) / 2
        return constant - data.nobs * np.log(noise) - np.sum(residuals**2) / (2 * noise**2)


def _in_python(call: Call, observations: Observations) -> PythonModel:
    with np.errstate(all="ignore"):
        return PythonModel(call, observations, real_values(call.plain(call.parameters.start)))
