"""The systems that the root finder is given: machine code, or a function in Python."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.compiler.rounding import BoundedRoutine
from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.models.calls import Call, real_values
from betahat.models.compiled import Compiled
from betahat.models.domain import store
from betahat.solvers.roots import loop, rules, stored
from betahat.solvers.roots.state import Roots
from betahat.solvers.roots.verdict import scatter, within_noise
from betahat.solvers.squares.descent import EPSILON

#: Noise is sought over these shares of each unknown's size, and differences then span the last.
_PROBE_SCALES = 1e-15 * 32.0 ** np.arange(7)
_CAREFUL_STEP = 1e-4
#: Probes are unevenly spaced, as even ones can all round the same way.
_OFFSETS = np.array([-1, -0.71, -0.29, 0, 0.37, 0.61, 0.97])
#: These weigh the probes so that any cubic cancels, and independent noise keeps its variance.
_BEYOND_CUBIC = np.linalg.svd(np.vander(_OFFSETS, 4))[0][:, 4:].T


class CompiledSystem:
    """Exact derivatives and error bounds, with the whole solver in machine code."""

    __slots__ = ("compiled", "parameters", "shape", "values")
    backend = "compiled"

    def __init__(self, compiled: Compiled) -> None:
        self.compiled, self.shape, self.values = compiled, compiled.shape, compiled.values
        self.parameters = compiled.call.parameters

    def advance(self, s: Roots, log_limit: int) -> int:
        """Begin the run or continue it, and return its `stop`."""
        code, unknowns = self.compiled, self.parameters
        routine = code.routine
        assert isinstance(routine, BoundedRoutine)
        return loop.advance_compiled(
            s.memory,
            routine.prepare,
            routine.rows,
            *routine.bounds,
            code.inputs,
            code.cells,
            unknowns.start,
            unknowns.bounds,
            log_limit,
        )


class PythonSystem:
    """A function called on numbers, with differences or the user's own Jacobian."""

    backend = "python"

    def __init__(self, call: Call, jacobian: Callable[[Array], Any] | None) -> None:
        self._plain, self._jacobian, self.parameters = call.plain, jacobian, call.parameters
        with np.errstate(all="ignore"):
            self._first: Array | None = real_values(call.plain(call.parameters.start))
        self.shape = self._first.shape
        self._careful, self._examined = False, b""

    def values(self, vector: Array) -> Array:
        """Return the flattened values, which are NaN where the function is undefined."""
        values = np.empty(self.shape)
        store(values, self._plain, vector)
        return values.ravel()

    def advance(self, s: Roots, log_limit: int) -> int:
        """Begin the run or continue it, and return its `stop`."""
        with np.errstate(all="ignore"):  # a step into NaN is just a rejected step
            if not s.evaluations:
                self._careful, self._examined = False, b""
                loop.set_task(s, self.parameters.start, self.parameters.bounds)
                loop.begin(self, s)
            loop.advance(self, s, log_limit)
        return s.stop

    def measure(self, s: Roots) -> None:
        first, self._first = self._first, None
        if stored.take_values(s, self.values(s.trial) if first is None else first.ravel()):
            stored.place_nudge(s)
            stored.limit_noise(s, self.values(s.work))

    def updates(self, s: Roots) -> bool:
        if self._jacobian or self._careful:
            return False
        rules.update_secant(s)
        return True

    def linearise(self, s: Roots) -> None:
        n = s.size
        if self._jacobian:
            s.slopes[:n, :n] = self._given_jacobian(s.x).T
        else:
            s.precision = _CAREFUL_STEP if self._careful else math.sqrt(EPSILON)
            for j in range(n):
                self._differentiate(s, j)

    def _differentiate(self, s: Roots, j: int) -> None:
        """Set one column of J. The step grows until it changes some value by many digits."""
        share = s.precision
        for _ in range(4):
            stored.place_difference(s, j, share)
            if stored.take_difference(s, j, self.values(s.trial)):
                return
            share *= -1e3

    def _given_jacobian(self, x: Array) -> Array:
        assert self._jacobian
        given = real_values(self._jacobian(x))
        if given.size != len(x) ** 2:
            raise InputError(
                f"The Jacobian has shape {given.shape}, but it must have a row for each equation "
                f"and a column for each unknown: {(len(x), len(x))}."
            )
        return given.reshape(len(x), len(x))

    def sharpen(self, s: Roots) -> bool:
        """Measure the noise. If that does not explain the values, take longer differences."""
        if self._examined == s.x.tobytes():
            return False
        self._examined = s.x.tobytes()
        noise = self._measure_noise(s)
        if within_noise(s.value, noise):
            s.noise[:] = noise
            return False
        if self._careful or self._jacobian:
            return False
        self._careful, self._examined = True, b""
        self.linearise(s)
        return True

    def _measure_noise(self, s: Roots) -> Array:
        """Return the noise of each equation that takes both signs, or zero, close to the point.

        Rounding noise is the same over a longer line, whereas what is left of a curve grows.
        """
        sizes = np.maximum(abs(s.x), s.typical)
        direction = sizes * [0.5 + scatter(0, j) / 2 for j in range(s.size)]
        noise, crossed, last = s.noise.copy(), np.zeros(s.size, bool), np.zeros(s.size)
        for scale in _PROBE_SCALES:
            points = np.clip(s.x + scale * np.outer(_OFFSETS, direction), s.lower, s.upper)
            values = np.array([self.values(point) for point in points])
            s.evaluations += len(points)
            level = abs(_BEYOND_CUBIC @ (values - s.value)).max(axis=0)
            noise = np.where(level <= 10 * last, np.fmax(noise, np.minimum(level, last)), noise)
            crossed |= (values * np.sign(s.value) <= 0).any(axis=0)
            if within_noise(s.value, found := np.where(crossed, noise, s.noise)):
                break
            last = level
        return found


System = CompiledSystem | PythonSystem
