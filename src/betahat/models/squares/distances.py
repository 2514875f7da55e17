"""A model with errors in x, as the distance of each row from its curve in standard deviations."""

from __future__ import annotations

import struct

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.models.calls import real_values
from betahat.models.compiled import DISAGREES, Compiled, compile_call
from betahat.models.parameters import Parameters
from betahat.models.squares.shifted import Shifted
from betahat.solvers.scans import address
from betahat.solvers.squares import projection


class Distances:
    """Signed distances from the rows to the curve, as a function of all the parameters.

    Attributes:
        obstacle: why the model runs in Python, if it does.
    """

    def __init__(self, shifted: Shifted, parameters: Parameters, y: Array, y_variance: Array):
        """`y` is NaN in the rows that are left out."""
        self._shifted, self._parameters, self._key = shifted, parameters, b""
        variances = np.where(np.isnan(y), 0, shifted.sigma**2)
        self._data = np.concatenate([shifted.x, variances, [y, y_variance]])
        self._before = np.full(len(parameters.start), np.nan)
        self._out = np.zeros((len(self._before) + 3, len(y)))
        self._compiled = self._compile()
        self.obstacle = self._compiled if isinstance(self._compiled, str) else None
        if self.obstacle or not shifted.by_rows:
            self._check_rows()

    def _compile(self) -> Compiled | str:
        """Return machine code that reads the predictors from where they are moved."""
        shifted = self._shifted
        compiled = compile_call(shifted)
        if isinstance(compiled, str):
            return compiled
        for column, row in zip(compiled.columns, shifted.at_x, strict=False):  # they come first
            old, new = (struct.pack("Q", address(array)) for array in (column, row))
            compiled.inputs = compiled.inputs.replace(old, new, 1)
        return compiled

    def _values(self, free: Array) -> Array:
        point = np.append(free, np.zeros(len(self._shifted.x)))
        return np.broadcast_to(real_values(self._shifted.plain(point)).ravel(), self._data.shape[1])

    def _check_rows(self) -> None:
        """Refuse a model in which moving some rows' x changes other rows."""
        shifted = self._shifted
        half = np.arange(shifted.x.shape[1]) % 2 == 0
        free = shifted.parameters.start[: -len(shifted.x)]
        with np.errstate(all="ignore"):
            before = self._values(free)
            for moved in (half, ~half):
                shifted.at_x[:] = shifted.x + shifted.sigma * moved * 0.1
                changes = abs(self._values(free) - before)[~moved]
                if (changes > 1e-6 * np.fmax.reduce(abs(before))).any():
                    raise InputError(
                        "sigma_x needs a model in which each value depends on its own x alone, "
                        "with no x.mean(), x[0] or the like."
                    )

    def _differences(self, free: Array) -> Array:
        """Return the slopes in x, which need only a few digits, and the values."""
        shifted, rows = self._shifted, []
        for x, sigma in zip(shifted.at_x, shifted.sigma, strict=True):
            centre = x.copy()
            x[:] = ahead = centre + 1e-4 * sigma
            high = self._values(free)
            x[:] = behind = centre - 1e-4 * sigma
            rows.append((high - self._values(free)) / (ahead - behind))
            x[:] = centre
        return np.array([*rows, self._values(free)])

    def _projected(self, free: Array) -> Array:
        """Return the array `out` of `solvers.squares.projection`."""
        data, trial, code = self._data, self._shifted.at_x, self._compiled
        if (key := free.tobytes()) == self._key:
            return self._out
        self._key, count = b"", data.shape[1]
        if isinstance(code, str):  # which leaves no derivatives to say how far the curve has moved
            self._before[:] = np.nan
        projection.forget(data, trial, self._out, self._before, free)
        if isinstance(code, Compiled):
            entry = code.routine.prepare, code.routine.rows, code.inputs, code.cells
            stride = code.stride(count, whole=not self._shifted.by_rows)
            projection.project((*entry, stride), free, data, trial, self._out)
        else:
            state = np.empty((3 * len(trial) + 1, count))
            projection.begin(data, trial, state, 0, count)
            for _ in range(projection.MAX_ROUNDS):
                model = self._differences(free)
                if projection.improve(data, trial, model, state, 0, count):
                    break
            projection.finish(data, model, state, 0, count, self._out)
        self._key = key
        return self._out

    def __call__(self, params: Array) -> Array:
        return self._projected(self._parameters.select(params))[-3].copy()  # type: ignore[no-any-return]

    def jacobian(self, free: Array) -> Array:
        """Return the derivatives of the distances. Only machine code gives them."""
        return self._projected(free)[:-3].T

    def tangents(self, free: Array) -> tuple[Array, Array]:
        """Return how far each nearest point's tangent passes from y, and the variance x adds."""
        with np.errstate(all="ignore"):
            *_, misses, from_x = self._projected(free)
        return misses, from_x

    def set_y_variance(self, variance: Array) -> None:
        self._data[-1], self._key = variance, b""

    def confirm(self, free: Array) -> bool:
        """Say whether any machine code agrees with the function now. If not, it is given up."""
        code = self._compiled
        if isinstance(code, str) or code.checked:
            return True
        if not code.confirm(np.append(free, np.zeros(len(self._shifted.x)))):
            self._compiled = self.obstacle = DISAGREES
            self._key = b""
        return not self.obstacle
