"""A call whose predictors can be moved, for a fit in which they have errors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from betahat.compiler.elementwise import OPERATIONS
from betahat.compiler.graph import STRUCTURE
from betahat.compiler.tape import Tape
from betahat.compiler.tracer import Tracer
from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array
from betahat.models.calls import Call, CurveCall
from betahat.models.parameters import Parameters
from betahat.models.signature import unnamed
from betahat.models.snapshot import floats, spare


class Shifted(Call):
    """A call with one more parameter for each uncertain predictor, which is added to it.

    As each row depends on its own x alone, the derivative in that is the slope in every row.

    Attributes:
        x, sigma: a row for each uncertain predictor.
        at_x: where they are now taken to be.
        by_rows: whether the last trace had nothing but operations on each row alone.
    """

    __slots__ = ("_call", "_keys", "at_x", "by_rows", "sigma", "x")

    def __init__(self, call: CurveCall, sigma_x: Any, names: Mapping[str, str], count: int) -> None:
        """`names` gives the key in a dict of predictors for each other name that it may go by."""
        self._call, parts = call, _parts(call.x, count)
        given = _by_predictor(sigma_x, list(parts), names, call.x)
        self._keys = list(given)
        self.x = np.array([floats(parts[key], "x").ravel() for key in given])
        sigmas = {key: floats(value, "sigma_x") for key, value in given.items()}
        try:
            shaped = [np.broadcast_to(v, np.shape(parts[key])) for key, v in sigmas.items()]
        except ValueError:
            raise InputError("sigma_x must be one number, or one for each value of x.") from None
        self.sigma, self.at_x = np.reshape(shaped, self.x.shape), self.x.copy()
        start = np.append(call.parameters.start, np.zeros(len(given)))
        super().__init__(call.function, Parameters(unnamed(len(start)), start), call.identity)

    def _with(self, moved: Any) -> Any:
        """Return x in the form that the function takes, with the uncertain predictors replaced."""
        x = spare(self._call.x)
        parts = _parts(x, self.x.shape[1])
        parts |= {k: v.reshape(parts[k].shape) for k, v in zip(self._keys, moved, strict=True)}
        if isinstance(x, dict):
            return x | parts
        if isinstance(x, tuple):
            return getattr(x, "_make", tuple)(parts.get(i, part) for i, part in enumerate(x))
        if None not in parts:
            return np.stack(list(parts.values()), _axis(x, self.x.shape[1]))
        # A function that uses a Series' own methods cannot be traced, but must run in Python.
        as_series = hasattr(x, "iloc") and isinstance(parts[None], np.ndarray)
        return type(x)(parts[None], x.index) if as_series else parts[None]

    def plain(self, vector: Array) -> Any:
        free, shifts = np.split(vector, [-len(self.x)])
        x = self._with(self.at_x + shifts[:, None])
        return self.function(x, *self._call.parameters.arguments(free))

    def traced(self, tape: Tape) -> Any:
        first = len(self._call.parameters.start)
        moved = [Tracer(tape, first + j) + row for j, row in enumerate(self.at_x)]
        result = self.function(self._with(moved), *self._call.parameters.tracers(tape))
        sources = {tracer.index for tracer in moved}
        self.by_rows = np.size(result) > 1 and not _moves_rows(tape, sources)
        return result


def _moves_rows(tape: Tape, sources: set[int]) -> bool:
    """Say whether anything that depends on these steps goes through more than elementwise ones."""
    for index, (op, *rest) in enumerate(tape.steps):
        if op in STRUCTURE:
            if not sources.isdisjoint(rest[1:]):
                return True
        elif op in OPERATIONS and not sources.isdisjoint(rest):
            sources.add(index)
    return False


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
        count = len(sigma_x) if hasattr(sigma_x, "__len__") else 0
        in_order = count == len(keys) and not isinstance(x, dict)
        given = dict(zip(keys, sigma_x, strict=True)) if in_order else {}
    given = {key: value for key, value in given.items() if value is not None}
    if not given or not given.keys() <= set(keys):
        raise InputError(
            f"sigma_x must say which predictors it is for: give a dict with some of "
            f"{listing(map(repr, keys)) or 'them, but this model has none'}."
        )
    return given
