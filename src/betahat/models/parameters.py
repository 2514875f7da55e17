"""Starting values, bounds and fixed values, and the vector of free parameters that they define."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any

import numpy as np

from betahat.compiler.tape import Tape
from betahat.compiler.tracer import Tracer
from betahat.compiler.tracing import parameter_array
from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array, Layout
from betahat.models.observations import NOTHING
from betahat.solvers.scans import all_finite


class Parameters:
    """All the parameters of a model, of which a solver sees only the free ones.

    Attributes:
        layout, free: the layouts of all the parameters and of the free ones.
        start: the free ones' starting values.
        bounds: their lower bounds and then their upper ones, or nothing.
        fixed: the values of the others, as they were given.
        unstarted: the names of the free ones for which no start was given.
    """

    __slots__ = ("bounds", "fixed", "free", "layout", "simple", "start", "unstarted")

    def __init__(
        self,
        layout: Layout,
        values: Any,
        bounds: Any = None,
        fixed: Mapping[str, Any] | None = None,
    ) -> None:
        """`values` has one entry for each name, which is None where no start was given."""
        self.layout = self.free = layout
        self.bounds, self.simple = NOTHING, True
        self.fixed: dict[str, Any] = {}
        self.unstarted: tuple[str, ...] = ()
        if bounds is None and not fixed:
            try:
                self.start = np.array(values, float)
                if self.start.ndim == 1 and layout.size and all_finite(self.start):
                    return
            except (TypeError, ValueError):
                pass  # arrays among the values, or a fault that will be named below
        self._settle(dict(zip(layout.names, values, strict=True)), bounds, fixed or {})

    def _settle(self, starts: dict[str, Any], bounds: Any, fixed: Mapping[str, Any]) -> None:
        check_names("fixed", fixed, starts)
        self.fixed = {name: np.array(v) if np.ndim(v) else v for name, v in fixed.items()}
        values, limits = {}, _named_bounds(bounds, list(starts))
        for name, start in starts.items():
            low, high = limits.get(name, (-math.inf, math.inf))
            role = "fixed value" if name in fixed else "start"
            given = fixed.get(name, start)
            value = _default_start(low, high) if given is None else given
            values[name] = value = _numbers(value, f"The {role} of {name}")
            _check_start(f"The {role} of {name}", value, low, high)
            if np.all(low == high):
                self.fixed.setdefault(name, value[()])
        free = [name for name in starts if name not in self.fixed]
        if not free:
            raise InputError("The model has no free parameters to estimate.")
        self.unstarted = tuple(name for name in free if starts[name] is None)
        self.layout = Layout(starts, [value.shape for value in values.values()])
        self.free = Layout(free, [values[name].shape for name in free])
        self.simple = not self.fixed and not any(self.layout.shapes)
        self.start = np.concatenate([values[name].ravel() for name in free])
        if limits:
            self.bounds = np.repeat([-math.inf, math.inf], self.free.size)
            for name in limits.keys() & free:
                for side, limit in zip(self.bounds.reshape(2, -1), limits[name], strict=True):
                    side[self.free.places[name]] = limit.ravel() if limit.ndim else limit

    def arguments(self, vector: Array) -> Any:
        """Return each parameter's value, in order, given those of the free ones."""
        if self.simple:
            return vector
        shapes = dict(zip(self.free.names, self.free.shapes, strict=True))
        return [
            self.fixed[name]
            if name in self.fixed
            else vector[self.free.places[name]].reshape(shapes[name]).copy()[()]
            for name in self.layout.names
        ]

    def tracers(self, tape: Tape) -> list[Any]:
        """Return `arguments` for a trace."""
        if self.simple:
            return list(map(Tracer, repeat(tape), range(self.free.size)))
        traced = {
            name: Tracer(tape, place)
            if isinstance(place, int)
            else parameter_array(tape, place.start, shape)
            for (name, place), shape in zip(self.free.places.items(), self.free.shapes, strict=True)
        }
        return [traced.get(name, self.fixed.get(name)) for name in self.layout.names]

    def expand(self, vector: Array) -> Array:
        """Return the vector of all the parameters, given that of the free ones."""
        if not self.fixed:
            return vector
        return np.concatenate([np.ravel(value) for value in self.arguments(vector)], dtype=float)

    def select(self, vector: Array) -> Array:
        """Return the vector of the free parameters, given that of all."""
        return vector[self.free_places] if self.fixed else vector

    @property
    def free_places(self) -> Any:
        """The positions of the free parameters in the vector of all."""
        positions = np.arange(self.layout.size)
        return np.hstack([positions[self.layout.places[name]] for name in self.free.names])

    def describe(self, vector: Array) -> str:
        """Return "a = 1, b = 2" for a message."""
        return listing(map("{} = {:g}".format, self.free.labels, vector), 12)


def starts_for(layout: Layout, start: Any, fixed: Mapping[str, Any] | None) -> Any:
    """Return a start or None for each name, from a dict or a sequence for all or the free ones."""
    if start is not None and not isinstance(start, Mapping):
        start = np.atleast_1d(start)
        if len(start) == len(layout.names):
            return start
        free = [name for name in layout.names if name not in (fixed or ())]
        if len(start) != len(free):
            raise InputError(
                f"start has {len(start)} values, but there are {len(free)} parameters: "
                f"{listing(free, 30)}."
            )
        start = dict(zip(free, start, strict=True))
    return list(map((start or {}).get, layout.names))


def check_names(option: str, given: Iterable[str], known: Iterable[str]) -> None:
    """Refuse an option that names something other than a parameter."""
    unknown = [name for name in given if name not in known]
    if unknown:
        raise InputError(
            f"{option} names {listing(map(repr, unknown))}, but the model's parameters are "
            f"{listing(known, 30)}."
        )


def _numbers(value: Any, subject: str) -> Array:
    array = np.asarray(value)
    if array.dtype.kind not in "fiub":
        raise InputError(f"{subject} must be a real number, not {value!r}.")
    return array.astype(float)


def _named_bounds(bounds: Any, names: list[str]) -> dict[str, tuple[Array, Array]]:
    """Read {name: (low, high)}, or SciPy's (lows, highs). None is an open side."""
    if bounds is None:
        return {}
    try:
        if not isinstance(bounds, Mapping):
            lows, highs = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
            sides = np.broadcast_to(lows, len(names)), np.broadcast_to(highs, len(names))
            bounds = dict(zip(names, zip(*sides, strict=True), strict=True))
        pairs = {name: (low, high) for name, (low, high) in bounds.items()}
    except (TypeError, ValueError):
        raise InputError(
            f"bounds must look like {{{names[0]!r}: (low, high)}}, with None for an open side."
        ) from None
    check_names("bounds", pairs, names)
    return {
        name: (
            _numbers(-math.inf if low is None else low, f"The lower bound of {name}"),
            _numbers(math.inf if high is None else high, f"The upper bound of {name}"),
        )
        for name, (low, high) in pairs.items()
    }


def _default_start(low: Any, high: Any) -> Any:
    """Return 1 if that is inside the bounds, or else a point well inside them."""
    if np.all((low < 1) & (high > 1)):
        return 1.0
    if np.isfinite(low).all() and np.isfinite(high).all():
        return (low + high) / 2
    return low + abs(low) if np.isfinite(low).all() else high - np.maximum(abs(high), 0.5)


def _check_start(subject: str, value: Array, low: Any, high: Any) -> None:
    if not np.all(low <= high):
        raise InputError(f"{subject} cannot lie between its bounds, {low} and {high}.")
    if not np.isfinite(value).all():
        raise InputError(f"{subject} is {value}, but it must be finite.")
    if {np.shape(low), np.shape(high)} - {(), value.shape}:
        raise InputError(f"{subject} has shape {value.shape}, but its bounds do not.")
    if np.any((value < low) | (value > high)):
        raise InputError(f"{subject}, {value}, is outside its bounds, {low} to {high}.")
