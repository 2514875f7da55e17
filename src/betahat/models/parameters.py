"""Starting values, bounds and fixed values, and the vector of free parameters that they define."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import lru_cache
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.compiler.tape import Tape
from betahat.compiler.tracer import Tracer
from betahat.compiler.tracing import parameter_array
from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.options import check_fixed, check_names
from betahat.core.values import Array, Layout, Values
from betahat.models.bounds import named_bounds
from betahat.models.observations import NOTHING
from betahat.models.starts import as_given, by_level, checked, default_start
from betahat.solvers.scans import all_finite

if TYPE_CHECKING:
    from betahat.formulas.expression import Expression

_OPEN = (-math.inf, math.inf)
_NO_TIES: dict[str, Any] = {}


class Grouped(Layout):
    """A layout in which the elements of some parameters have names, such as "a[control]"."""

    def __init__(
        self, names: Iterable[str], shapes: Iterable[Any], levels: Mapping[str, Sequence[str]]
    ) -> None:
        super().__init__(names, shapes)
        self.levels = dict(levels)

    def stored(self) -> dict[str, Any]:
        return {"names": self.names, "shapes": self.shapes, "levels": self.levels}

    @property
    def labels(self) -> list[str]:
        labels: list[str] = []
        for name in self.names:
            labels += [f"{name}[{level}]" for level in self.levels.get(name, ())] or [name]
        return labels


class Parameters:
    """All the parameters of a model, of which a solver sees only the free ones.

    Attributes:
        layout, free: the layouts of all the parameters and of the free ones.
        start: the free ones' starting values.
        bounds: their lower bounds and then their upper ones, or nothing.
        fixed: the values of the others as they were given, which for a tied one is text.
        ties: the expression for each tied one, after those that it uses.
        unstarted: the names of the free ones for which no start was given.
    """

    __slots__ = (
        "_places",
        "bounds",
        "fixed",
        "free",
        "layout",
        "simple",
        "start",
        "ties",
        "unstarted",
    )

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
        self.ties: Mapping[str, Expression] = _NO_TIES
        self.unstarted: tuple[str, ...] = ()
        if fixed is not None:
            check_fixed(fixed)
        if bounds is None and not fixed and type(layout) is Layout:
            try:
                self.start = np.array(values, float)
                if self.start.ndim == 1 and layout.size and all_finite(self.start):
                    return
            except (TypeError, ValueError, OverflowError):
                pass  # arrays among the values, or a fault that will be named below
        self._settle(dict(zip(layout.names, values, strict=True)), bounds, fixed or {})

    def _settle(self, starts: dict[str, Any], bounds: Any, fixed: Mapping[str, Any]) -> None:
        check_names("fixed", fixed, starts)
        levels, limits = getattr(self.layout, "levels", {}), named_bounds(bounds, list(starts))
        if texts := tuple((name, text) for name, text in fixed.items() if isinstance(text, str)):
            from betahat.models.ties import read_ties  # which loads the grammar

            self.ties = read_ties(texts, self.layout.names)
        values = self._values(starts, limits, fixed, levels)
        free = [name for name in values if name not in self.fixed]
        if not free:
            raise InputError("The model has no free parameters to estimate.")
        self.unstarted = tuple(name for name in free if starts[name] is None)
        if texts:
            self.fixed.update(texts)
            self._tie(values, levels)
            self._check_ties(values)
        shapes = {name: getattr(values[name], "shape", ()) for name in starts}
        self.layout, self.free = _layout(starts, shapes, levels), _layout(free, shapes, levels)
        self.simple = not self.fixed and not any(self.layout.shapes)
        self.start = _joined([values[name] for name in free])
        if limits:
            self.bounds = np.array(_OPEN).repeat(self.free.size)
            for name in limits.keys() & free:
                for side, limit in zip(self.bounds.reshape(2, -1), limits[name], strict=True):
                    side[self.free.places[name]] = limit if type(limit) is float else limit.ravel()

    def _values(self, starts: Any, limits: Any, fixed: Any, levels: Any) -> dict[str, Any]:
        """Return the starts and the fixed values, and enter the latter in `fixed`."""
        values = {}
        for name, start in starts.items():
            low, high = limits.get(name, _OPEN)
            if name in self.ties:
                if name in limits and (np.isfinite(low).any() or np.isfinite(high).any()):
                    raise InputError(f"{name} is tied, so bound those that it is tied to instead.")
                continue
            subject = f"The {'fixed value' if name in fixed else 'start'} of {name}"
            if name in fixed:
                value = fixed[name]
            else:
                value = default_start(low, high) if start is None else start
            value = by_level(value, levels[name], subject) if name in levels else value
            values[name] = value = checked(subject, value, low, high)
            if name in fixed:
                self.fixed[name] = value if name in levels else as_given(fixed[name], value)
            elif name in limits and np.asarray(low == high).all():
                self.fixed[name] = value
        return values

    def _tie(self, values: dict[str, Any], levels: Mapping[str, Sequence[str]]) -> None:
        """Add the tied parameters to the values of the others."""
        with np.errstate(all="ignore"):
            for name, tie in self.ties.items():
                values[name] = tie(values)
                if name in levels:
                    values[name] = np.broadcast_to(values[name], (len(levels[name]),))

    def _check_ties(self, values: dict[str, Any]) -> None:
        """Refuse a tie that is undefined at the start, unless a search is yet to choose that."""
        sought = set(self.unstarted)
        for name, tie in self.ties.items():
            if sought.isdisjoint(tie.names):
                checked(f"{name}, which is tied to {self.fixed[name]!r},", values[name], *_OPEN)
            else:
                sought.add(name)

    def complete(self, free: Iterable[Any]) -> list[Any]:
        """Return each parameter's value, in order, given each free one's. They may be traced."""
        values = self.fixed | dict(zip(self.free.names, free, strict=True))
        if self.ties:
            self._tie(values, getattr(self.layout, "levels", {}))
        return [values[name] for name in self.layout.names]

    def arguments(self, vector: Array) -> Any:
        """Return each parameter's value, in order, given the vector of the free ones."""
        if self.simple:
            return vector
        return self.complete(
            vector[place].reshape(shape).copy() if shape else vector[place]
            for place, shape in zip(self.free.places.values(), self.free.shapes, strict=True)
        )

    def tracers(self, tape: Tape) -> list[Any]:
        """Return `arguments` for a trace."""
        if self.simple:
            return list(map(Tracer, repeat(tape), range(self.free.size)))
        return self.complete(
            Tracer(tape, place)
            if isinstance(place, int)
            else parameter_array(tape, place.start, shape)
            for place, shape in zip(self.free.places.values(), self.free.shapes, strict=True)
        )

    def expand(self, vector: Array) -> Array:
        """Return the vector of all the parameters, given that of the free ones."""
        return _joined(self.arguments(vector)) if self.fixed else vector

    def select(self, vector: Array) -> Array:
        """Return the vector of the free parameters, given that of all."""
        return vector[self.free_places] if self.fixed else vector

    @property
    def free_places(self) -> Any:
        """The positions of the free parameters in the vector of all."""
        if not hasattr(self, "_places"):
            self._places = self._positions(self.free.names)
        return self._places

    def _positions(self, names: Iterable[str]) -> Any:
        places = [self.layout.places[name] for name in names]
        if any(self.layout.shapes):
            return np.r_[tuple(places)].astype(np.intp)
        return np.array(places, np.intp)

    def sources(self, places: Any) -> list[int]:
        """Return the positions of the free parameters on which those at `places` depend."""
        used = set(np.ravel(places).tolist())
        for name in reversed(list(self.ties)):
            if not used.isdisjoint(self._positions([name]).tolist()):
                used.update(self._positions(self.ties[name].names).tolist())
        return sorted(used.intersection(self.free_places.tolist()))

    def limits(self) -> Array:
        """Return a new array with a row of lower bounds and a row of upper ones."""
        bounds = self.bounds if self.bounds.size else np.repeat(_OPEN, len(self.start))
        return bounds.reshape(2, -1).copy()

    def given_start(self) -> Array:
        """Return the start, with NaN for what the user did not give."""
        start = self.start.copy()
        for name in self.unstarted:
            start[self.free.places[name]] = math.nan
        return start

    def starting_at(self, start: Array) -> Parameters:
        """Return the same parameters with another start."""
        other = copy(self)
        other.start, other.unstarted = start.copy(), ()
        return other

    def stored(self) -> dict[str, Any]:
        """Return the arguments from which the same parameters can be made."""
        low, high = (Values(self.free, side) for side in self.limits())
        bounds = {name: (low[name], high[name]) for name in low} if self.bounds.size else None
        values = list(self.arguments(self.start))
        return {"layout": self.layout, "values": values, "bounds": bounds, "fixed": self.fixed}

    def describe(self, vector: Array) -> str:
        """Return "a = 1, b = 2" for a message."""
        return listing(map("{} = {:g}".format, self.free.labels, vector), 12)


_plain_layout = lru_cache(maxsize=256)(Layout)


def _layout(names: Iterable[str], shapes: dict[str, Any], levels: Mapping[str, Any]) -> Layout:
    own = tuple(map(shapes.get, names))
    return Grouped(names, own, levels) if levels else _plain_layout(tuple(names), own)


def _joined(values: list[Any]) -> Array:
    for value in values:
        if getattr(value, "shape", ()):
            return np.concatenate([np.ravel(value) for value in values], dtype=float)
    return np.array(values, float)


def starts_for(layout: Layout, start: Any, fixed: Mapping[str, Any] | None) -> Any:
    """Return a start or None for each name, from a dict or a sequence for all or the free ones."""
    check_fixed(fixed)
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
