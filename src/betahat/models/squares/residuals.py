"""The models that the least-squares solver is given: machine code, or a function in Python."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.models.calls import Call, real_values
from betahat.models.compiled import Compiled
from betahat.models.differences import Neighbourhood
from betahat.models.domain import store
from betahat.models.observations import NOTHING, Observations
from betahat.solvers.squares import least_squares, stored, streaming
from betahat.solvers.squares.descent import EPSILON, Descent, Stop
from betahat.solvers.squares.weighting import Weighting, weigh_all

_COVARIANCE, _CONVERGED = int(Weighting.COVARIANCE), int(Stop.CONVERGED)
#: A sample of the rows is made of runs of this many.
SAMPLED_RUN = 128


class CompiledModel:
    """Exact derivatives, with the whole solver in machine code."""

    __slots__ = ("compiled", "key", "observations", "parameters")
    backend = "compiled"

    def __init__(self, compiled: Compiled, observations: Observations) -> None:
        self.compiled, self.observations = compiled, observations
        #: The predictor along which residuals are compared, if there is just one.
        self.key: Array = NOTHING
        self.parameters = compiled.call.parameters

    def values(self, vector: Array) -> Array:
        """Return the model's value for each row."""
        values = self.compiled.values(vector)
        return values if len(values) > 1 else values.repeat(self.observations.count)

    def is_linear(self) -> bool:
        """Say whether J is the same everywhere, so that any start will do."""
        return self.compiled.routine.linear

    def stream(self) -> streaming.Stream:
        """Return the model in the form that kernels take."""
        code, data = self.compiled, self.observations
        stride = code.stride(data.count, whole=data.weighting == _COVARIANCE)
        blocks = np.empty((2, len(self.parameters.start) + 1, stride))
        machine = code.routine.prepare, code.routine.rows, code.inputs
        room = np.empty((2, code.cells)), blocks, np.empty(stride)
        return streaming.Stream(*machine, data.count, data.y, data.scatter, data.weighting, *room)

    def advance(self, s: Descent, start: Array, max_steps: int, log_limit: int) -> int:
        """Begin the run or continue it, and return its `stop`."""
        code, data = self.compiled, self.observations
        whole = data.weighting == _COVARIANCE
        stride = SAMPLED_RUN if s.skipped else code.stride(data.count, whole=whole)
        return streaming.advance(
            s.memory,
            code.routine.prepare,
            code.routine.rows,
            code.inputs,
            code.cells,
            stride,
            data.count,
            data.y,
            data.scatter,
            data.weighting,
            self.key,
            start,
            self.parameters.bounds,
            data.nobs,
            max_steps,
            log_limit,
        )


class PythonModel:
    """A function called on numbers, with the solver's control flow in the interpreter.

    Derivatives are forward differences for as long as those will do, and then central ones with
    steps chosen from the measured noise.
    """

    backend = "python"
    key = NOTHING

    def __init__(self, call: Call, observations: Observations, first: Array) -> None:
        """`first` holds the function's values at the start."""
        self.call, self.observations, self.parameters = call, observations, call.parameters
        self._data = observations.y, observations.scatter, observations.weighting
        size, count = len(call.parameters.start), observations.count
        self._shape = first.shape if first.size == count else (count,)
        first = first.ravel() if first.size == count else first.repeat(count)
        self._linearisation, self._points = np.empty((size + 1, count)), np.empty((size, size))
        rows = self._linearisation.reshape(size + 1, *self._shape)
        self._differences = [(self._points[j], rows[j, ...]) for j in range(size)]
        self._residuals = np.empty((1, count))
        #: The points last linearised and last measured, as bytes, each with its values.
        self._current = self._trial = call.parameters.start.tobytes(), first
        self._careful = False
        self._quiet_at = math.inf  # the cost at which noise was last sought in vain
        self._steps: dict[int, float] = {}

    def is_linear(self) -> bool:
        """Only a search can tell."""
        return False

    def evaluate(self, vector: Array) -> Array:
        values = np.empty(self._shape)
        store(values, self.call.plain, vector)
        return values.ravel()

    def values(self, vector: Array) -> Array:
        """Return the model's value for each row."""
        key = vector.tobytes()
        for point, values in (self._trial, self._current):
            if point == key:
                return values
        return self.evaluate(vector)

    def advance(self, s: Descent, start: Array, max_steps: int, log_limit: int) -> int:
        """Begin the run or continue it, and return its `stop`."""
        with np.errstate(all="ignore"):  # a step into NaN is just a rejected step
            if not s.max_steps:
                bounds, nobs = self.parameters.bounds, self.observations.nobs
                stored.set_task(s, start, bounds, nobs, max_steps, self._residuals, *self._data)
                self._careful, self._quiet_at = False, math.inf
                least_squares.begin(self, s)
            least_squares.advance(self, s, log_limit)
        if s.stop == _CONVERGED:
            stored.appraise(s, self.values(s.x), *self._data, self.key)
        return s.stop

    def measure(self, s: Descent) -> None:
        if (key := s.trial.tobytes()) != self._trial[0]:
            self._trial = key, self.evaluate(s.trial)
        stored.weigh_trial(s, self._trial[1], self._residuals, *self._data)

    def linearise(self, s: Descent) -> None:
        self._current = self._trial
        if self._careful or not self._forward(s):
            self._careful = self._careful or self._measure_noise(s)
            self._central(s)

    def project(self, s: Descent) -> None:
        np.dot(self._linearisation[:-1], self._residuals[0], out=s.work)

    def trial_gradient(self, s: Descent) -> None:
        there = self._neighbourhood(s, s.trial)
        rows = self.observations.weighted(*self._derivatives(s, there), there.values)
        s.work[:] = rows[:-1] @ rows[-1]

    def sharpen(self, s: Descent) -> bool:
        if self._careful:
            return False
        self._careful = True
        self._measure_noise(s)
        self._central(s)
        return True

    def finds_noise(self, s: Descent) -> bool:
        if self._careful or s.cost > self._quiet_at / 10 or not self._measure_noise(s):
            return False
        self._careful = True
        self._central(s)
        return True

    def _measure_noise(self, s: Descent) -> bool:
        here = self._neighbourhood(s, s.x)
        noise = here.noise(np.nan_to_num(s.norms, posinf=0), stored.variation(s, here.values))
        s.noise, self._quiet_at = noise if noise > 10 * here.rounding else 0.0, s.cost
        return bool(s.noise)

    def _forward(self, s: Descent) -> bool:
        values, plain = self._current[1], self.call.plain
        stored.forward_points(s, values, self._points)
        for point, row in self._differences:
            store(row, plain, point)
        return stored.forward_differences(s, self._points, values, self._linearisation, *self._data)

    def _central(self, s: Descent) -> None:
        self._factorise(s, self._derivatives(s, self._neighbourhood(s, s.x)))

    def _factorise(self, s: Descent, derivatives: Any) -> None:
        self._linearisation[:-1], self._linearisation[-1] = derivatives, self._current[1]
        weigh_all(self._linearisation, *self._data)
        stored.factorise(s, self._linearisation)

    def _derivatives(self, s: Descent, near: Neighbourhood) -> list[Array]:
        columns, s.precision = [], EPSILON
        for j in range(s.size):
            guess = self._steps.get(j) or 1e-5 * (near.sizes[j] or abs(s.x[j]) or 1)
            column, error, self._steps[j] = near.derivative(j, guess, s.noise)
            columns.append(column)
            s.precision = max(s.precision, error)
        return columns

    def _neighbourhood(self, s: Descent, x: Array) -> Neighbourhood:
        def counted(point: Array) -> Array:
            s.evaluations += 1
            return self.values(point)

        sizes = np.where(s.start == 0, 0, np.maximum(abs(x), abs(s.start)))
        magnitude = s.signal + math.sqrt(s.cost) + np.nan_to_num(s.norms, posinf=0) @ abs(x)
        weighted, values = self.observations.weighted_changes, self.values(x)
        return Neighbourhood(
            counted, weighted, x, values, s.lower, s.upper, sizes, float(EPSILON * magnitude)
        )


class UserJacobianModel(PythonModel):
    """A function in Python, with derivatives from another one that the user wrote."""

    def __init__(
        self, call: Call, observations: Observations, first: Array, jacobian: Callable[[Array], Any]
    ) -> None:
        super().__init__(call, observations, first)
        self._jacobian, self._latest = jacobian, (b"", NOTHING)

    def linearise(self, s: Descent) -> None:
        self._current = self._trial
        self._factorise(s, self._exact(s.x))

    def sharpen(self, s: Descent) -> bool:
        """The derivatives are as good as they get, but the values may be noisy."""
        if self._careful:
            return False
        self._careful = True
        return self._measure_noise(s)

    def _derivatives(self, s: Descent, near: Neighbourhood) -> list[Array]:
        return list(self._exact(near.x))

    def _exact(self, vector: Array) -> Array:
        if vector.tobytes() != self._latest[0]:
            self._latest = vector.tobytes(), real_values(self._jacobian(vector))
        given, count = self._latest[1], self.observations.count
        total = self.parameters.layout.size
        width = given.size // count
        if given.size not in (count * total, count * len(vector)) or (
            width > 1 and given.shape[-1] != width
        ):
            raise InputError(
                f"The Jacobian has shape {given.shape}, but it must have a row for each value and "
                f"a column for each parameter: {(count, total)}."
            )
        rows = given.reshape(count, width).T
        return rows[self.parameters.free_places] if width > len(vector) else rows

    def check_jacobian(self, s: Descent) -> None:
        """Refuse derivatives that differences contradict, as they would give a wrong answer."""
        with np.errstate(all="ignore"):
            self.sharpen(s)
            here = self._neighbourhood(s, s.x)
            for j, given in enumerate(self._exact(s.x)):
                guess = 1e-5 * (here.sizes[j] or abs(s.x[j]) or 1)
                found, error, _ = here.derivative(j, guess, s.noise)
                misses, sizes = abs(here.weighted(given - found, found))
                # The worst row is let off, since differences are wrong where they cross a kink.
                miss = np.linalg.norm(np.sort(misses)[: -1 if len(misses) > 10 else None])
                if error and not miss <= (1e-3 + 30 * error) * np.linalg.norm(sizes):
                    raise InputError(
                        f"The Jacobian's column for {self.parameters.free.labels[j]} is not the "
                        f"derivative of the function, at {self.parameters.describe(s.x)}. "
                        "Correct it, or leave jacobian out."
                    )


Model = CompiledModel | PythonModel
