"""Which parameters are places along a predictor, such as the centre of a peak or an EC50.

A parameter is one if what it does to the model moves along with it, is centred on it, and dies
away on both sides. No form of model is recognised as such.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from betahat.core.values import Array
from betahat.models.batches.curves import parts_of, with_parts
from betahat.models.calls import CurveCall, real_values


def _same(value: Any) -> Any:
    return value


def _minus_log10(value: Any) -> Any:
    return -np.log10(value)


def _exp10(value: Any) -> Any:
    return 10.0**value


#: Whether x is taken on a logarithmic axis, and the parameter's value that stands for an x.
_SCALES = (
    (False, _same),
    (True, _same),
    (True, np.log10),
    (True, np.log),
    (True, _minus_log10),
    (False, _exp10),
    (False, np.exp),
    (False, np.negative),
)

#: A part of x with this many values or fewer for each point is taken to hold its coordinates.
_MAX_COORDINATES = 4
#: A parameter is moved by this share of the span of the axis, to see its effect.
_NUDGE = 1 / 64


class Location(NamedTuple):
    """A free parameter, by its position, and the part of x along which it lies.

    Attributes:
        within: the index of one coordinate in a part that holds several, or else ().
    """

    place: int
    part: Hashable
    within: tuple[Any, ...]
    logarithmic: bool
    of_x: Callable[[Any], Any]

    def is_outside(self, values: Array, x: Array) -> Any:
        """Say which values lie beyond their row of x, in which NaN is a point not in use."""
        x = np.where(x > 0, x, np.nan) if self.logarithmic else x
        ends = self.of_x(np.fmin.reduce(x, axis=1)), self.of_x(np.fmax.reduce(x, axis=1))
        return (values < np.minimum(*ends)) | (values > np.maximum(*ends))


def _coordinates(x: Any, count: int) -> Iterator[tuple[Hashable, tuple[Any, ...]]]:
    """Yield each part of the predictors, and the index of each coordinate within it."""
    for part, values in parts_of(x).items():
        if getattr(values, "dtype", object) == np.float64:
            several, shape = values.size // count, values.shape
            if 1 < several <= _MAX_COORDINATES and several in (shape[0], shape[-1]):
                yield from (
                    (part, (k,) if shape[0] == several else (..., k)) for k in range(several)
                )
            else:
                yield part, ()


def locations(call: CurveCall, point: Array, count: int) -> Iterator[Location]:
    """Yield the locations of a model, given the parameters of a good fit to `count` points."""
    for part, within in _coordinates(call.x, count):
        axes = [_Axis(call, point, part, within, log) for log in (False, True)]
        for place in range(len(point)):
            for logarithmic, of_x in _SCALES:
                # The user did not ask for these points, so nothing that happens there matters.
                with np.errstate(all="ignore"), suppress(Exception):
                    if axes[logarithmic].holds(place, of_x):
                        yield Location(place, part, within, logarithmic, of_x)
                        break


def _largest(values: Array) -> float:
    return float(np.fmax.reduce(values))


class _Axis:
    """One predictor, or its logarithm."""

    def __init__(
        self, call: CurveCall, point: Array, part: Hashable, within: Any, log: bool
    ) -> None:
        self._whole, self._within = np.array(parts_of(call.x)[part]), within
        x = self._whole[within].copy()
        self._call, self._point, self._part, self._log = call, point, part, log
        with np.errstate(all="ignore"):
            u = np.log(x) if log else x
        known = np.unique(u[np.isfinite(u)])
        self._middle = float(known[len(known) // 2]) if known.size else 0.0
        self._span = float(np.ptp(known)) if known.size else 0.0
        self._u = np.where(np.isfinite(u), u, self._middle)

    def _effect(self, place: int, of_x: Any, u: Array, centre: float) -> Array:
        """Return the change in the model at `u`, as the parameter passes through `centre`."""
        call, point, to_x = self._call, self._point.copy(), np.exp if self._log else _same
        self._whole[self._within] = to_x(u)
        x = with_parts(call.x, {self._part: self._whole})
        moved, values = CurveCall(call.function, call.parameters, None, x), []
        for side in (1, -1):
            point[place] = of_x(to_x(centre + side * _NUDGE * self._span))
            values.append(real_values(moved.plain(point)))
        return abs(values[0] - values[1]).ravel()

    def holds(self, place: int, of_x: Any) -> bool:
        """Say whether a parameter is a place on this axis."""
        u, middle, span = self._u, self._middle, self._span
        here = self._effect(place, of_x, u, middle)
        size = _largest(here)
        moved = self._effect(place, of_x, u + span / 3, middle + span / 3)
        if not (0 < size < np.inf and _largest(abs(moved - here)) < 1e-6 * size):
            return False

        def effect_at(offset: float) -> float:
            return _largest(self._effect(place, of_x, np.full_like(u, middle + offset), middle))

        far = min(20 * span + 10, 100) if self._log else 20 * span
        dies_away = not (effect_at(far) > 0.02 * size or effect_at(-far) > 0.02 * size)
        no_pole = effect_at(-_NUDGE * span) < 1e3 * size
        peak = u.flat[np.nanargmax(here)] if here.size == u.size else middle
        # A decay's time would pass all else, but its effect is lopsided on a logarithmic axis.
        above, below = effect_at(span / 4), effect_at(-span / 4)
        even = not self._log or abs(above - below) <= 1e-3 * above
        return bool(dies_away and no_pole and even and abs(peak - middle) < span / 3)
