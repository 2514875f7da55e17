"""A model with errors in x, as the distance of each row from its curve in standard deviations."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from betahat.compiler.tape import Tape
from betahat.compiler.tracer import Tracer
from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array
from betahat.models.calls import Call, CurveCall, real_values
from betahat.models.compiled import DISAGREES, compile_call
from betahat.models.parameters import Parameters
from betahat.models.signature import unnamed
from betahat.models.snapshot import floats, spare
from betahat.solvers.projection import improve

_MAX_ROUNDS = 200


class Shifted(Call):
    """A call with one more parameter for each uncertain predictor, which is added to it.

    As each row depends on its own x alone, the derivative in that is the slope in every row.

    Attributes:
        x, sigma: a row for each uncertain predictor.
        at_x: where they are now taken to be.
    """

    __slots__ = ("_call", "_keys", "at_x", "sigma", "x")

    def __init__(self, call: CurveCall, sigma_x: Any, names: Mapping[str, str], count: int) -> None:
        """`names` gives the key in a dict of predictors for each other name that it may go by."""
        self._call, parts = call, _parts(call.x, count)
        given = _by_predictor(sigma_x, list(parts), names, call.x)
        self._keys = list(given)
        self.x = np.array([floats(parts[key], "x").ravel() for key in given])
        try:
            shaped = [
                np.broadcast_to(floats(v, "sigma_x"), np.shape(parts[k])) for k, v in given.items()
            ]
        except ValueError:
            raise InputError("sigma_x must be one number, or one for each value of x.") from None
        self.sigma, self.at_x = np.reshape(shaped, self.x.shape), self.x.copy()
        start = np.append(call.parameters.start, np.zeros(len(given)))
        super().__init__(call.function, Parameters(unnamed(len(start)), start), call.identity)

    def _with(self, moved: Any) -> Any:
        x = spare(self._call.x)
        parts = _parts(x, self.x.shape[1])
        parts |= {k: v.reshape(np.shape(parts[k])) for k, v in zip(self._keys, moved, strict=True)}
        if isinstance(x, dict):
            return x | parts
        if isinstance(x, tuple):
            return getattr(x, "_make", tuple)(parts.get(i, part) for i, part in enumerate(x))
        return (
            parts[None]
            if None in parts
            else np.stack(list(parts.values()), _axis(x, self.x.shape[1]))
        )

    def plain(self, vector: Array) -> Any:
        free, shifts = np.split(vector, [-len(self.x)])
        return self.function(
            self._with(self.at_x + shifts[:, None]), *self._call.parameters.arguments(free)
        )

    def traced(self, tape: Tape) -> Any:
        first = len(self._call.parameters.start)
        moved = [Tracer(tape, first + j) + row for j, row in enumerate(self.at_x)]
        return self.function(self._with(moved), *self._call.parameters.tracers(tape))


def _axis(x: Array, count: int) -> int:
    """Return the axis along which an array holds several predictors."""
    return 0 if x[0].size == count else -1


def _parts(x: Any, count: int) -> dict[Any, Any]:
    """Return the predictors that have a number for each row, by key. A lone one's key is None."""
    if isinstance(x, dict | tuple):
        parts = x.items() if isinstance(x, dict) else enumerate(x)
        return {
            k: v for k, v in parts if getattr(v, "dtype", None) == np.float64 and v.size == count
        }
    if np.size(x) == count and np.ndim(x) >= 1 and not hasattr(x, "columns"):
        return {None: x}
    if isinstance(x, np.ndarray) and x.ndim > 1 and count in (x[0].size, x[..., 0].size):
        return dict(enumerate(np.moveaxis(x, _axis(x, count), 0)))
    raise InputError("sigma_x needs an x with a value for each y, or a tuple or dict of such.")


def _by_predictor(
    sigma_x: Any, keys: list[Any], names: Mapping[str, str], x: Any
) -> dict[Any, Any]:
    if isinstance(sigma_x, Mapping):
        given = {names.get(key, key): value for key, value in sigma_x.items()}
    elif len(keys) == 1:
        given = {keys[0]: sigma_x}
    else:
        if isinstance(x, np.ndarray) and np.shape(sigma_x) == x.shape:
            sigma_x = np.moveaxis(sigma_x, 0 if len(x) == len(keys) else -1, 0)
        in_order = (
            not isinstance(x, dict) and hasattr(sigma_x, "__len__") and len(sigma_x) == len(keys)
        )
        given = dict(zip(keys, sigma_x, strict=True)) if in_order else {}
    given = {key: value for key, value in given.items() if value is not None}
    if not given or not given.keys() <= set(keys):
        raise InputError(
            f"sigma_x must say which predictors it is for: give a dict with some of "
            f"{listing(map(repr, keys)) or 'them, but this model has none'}."
        )
    return given


class Distances:
    """Signed distances from the rows to the curve, as a function of all the parameters.

    Attributes:
        variances: a row for each uncertain predictor, and a last one for y. It may be changed.
        obstacle: why the model cannot be compiled, if it cannot.
    """

    def __init__(
        self, shifted: Shifted, parameters: Parameters, y: Array, y_variance: Array
    ) -> None:
        self._shifted, self._parameters, self._y = shifted, parameters, y
        self.variances = np.vstack([np.where(np.isnan(y), 0, shifted.sigma**2), y_variance])
        self._state, self._least = np.empty((3, *shifted.x.shape)), np.empty(len(y))
        self._key = b""
        self._check_rows()
        compiled = compile_call(shifted)
        self.obstacle = compiled if isinstance(compiled, str) else None
        self._compiled = None if isinstance(compiled, str) else compiled

    def _linearise(self, point: Array) -> Array:
        if not self._compiled:
            return self._differences(point)
        # The uncertain predictors were traced first, so they are the first columns.
        for column, x in zip(self._compiled.columns, self._shifted.at_x, strict=False):
            column[:] = x
        return self._compiled.linearisation(point)

    def _values(self, point: Array) -> Array:
        return np.broadcast_to(real_values(self._shifted.plain(point)).ravel(), self._y.shape)

    def _check_rows(self) -> None:
        """Refuse a model in which moving some rows' x changes other rows."""
        shifted, point = self._shifted, self._shifted.parameters.start
        half = np.arange(len(self._y)) % 2 == 0
        with np.errstate(all="ignore"):
            before = self._values(point)
            for moved in (half, ~half):
                shifted.at_x[:] = shifted.x + shifted.sigma * moved * 0.1
                changes = abs(self._values(point) - before)[~moved]
                if (changes > 1e-6 * np.fmax.reduce(abs(before))).any():
                    raise InputError(
                        "sigma_x needs a model in which each value depends on its own x alone, "
                        "with no x.mean(), x[0] or the like."
                    )
        shifted.at_x[:] = shifted.x

    def _differences(self, point: Array) -> Array:
        """Return the slopes in x, which need only a few digits, and the values."""
        shifted, rows = self._shifted, []
        for x, sigma in zip(shifted.at_x, shifted.sigma, strict=True):
            centre, ends = x.copy(), []
            for sign in (1, -1):
                x[:] = centre + sign * 1e-4 * sigma
                ends.append((x.copy(), self._values(point)))
            x[:] = centre
            (ahead, high), (behind, low) = ends
            rows.append((high - low) / (ahead - behind + (ahead == behind)))
        return np.array([*rows, self._values(point)])

    def project(self, free: Array) -> None:
        """Find the nearest points. They are sought afresh, so that history plays no part."""
        key, shifted = free.tobytes() + self.variances[-1, :64].tobytes(), self._shifted
        if key == self._key:
            return
        count, point = len(shifted.x), np.append(free, np.zeros(len(shifted.x)))
        shifted.at_x[:], self._state[:], self._least[:] = shifted.x, 0, math.inf
        for _ in range(_MAX_ROUNDS):
            self._model = self._linearise(point)
            slopes = self._model[-count - 1 :]
            if improve(
                shifted.x, self._y, self.variances, slopes, self._state, self._least, shifted.at_x
            ):
                break
        self._key, self._point = key, point
        #: The variance that x adds to each row, and how far the tangent there passes from y.
        self.from_x = np.where(
            self.variances[:-1] > 0, slopes[:-1] ** 2 * self.variances[:-1], 0
        ).sum(axis=0)
        self.misses = slopes[-1] - self._y - np.nan_to_num(slopes[:-1] * self._state[0]).sum(axis=0)

    def __call__(self, params: Array) -> Any:
        self.project(self._parameters.select(params))
        return np.copysign(np.sqrt(self._least), self.misses)

    def jacobian(self, free: Array) -> Any:
        """Return the derivatives of the distances, to which the nearest points add nothing."""
        self.project(free)
        return (self._model[: len(free)] / np.sqrt(self.variances[-1] + self.from_x)).T

    def confirm(self) -> bool:
        """Say whether any machine code agrees with the function now. If not, it is given up."""
        if self._compiled and not self._compiled.confirm(self._point):
            self._compiled, self._key, self.obstacle = None, b"", DISAGREES
            return False
        return True
