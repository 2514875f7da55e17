"""Starts, bounds and fixed values, each of which is shared or has a value for every row."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array, Layout
from betahat.models.batches.rows import Chunk, Rows, length
from betahat.models.bounds import named_bounds
from betahat.models.parameters import Parameters, starts_for


class ParameterOptions(NamedTuple):
    """These three as the user gave them."""

    start: Any
    bounds: Any
    fixed: Mapping[str, Any] | None


def entries(start: Any, rows: Rows) -> Any:
    """Return a start as a dict or a list with an entry for each parameter, or as None."""
    if start is None or hasattr(start, "keys"):
        return start if start is None else dict(start)
    if isinstance(start, list | tuple) and len({np.shape(entry) for entry in start}) > 1:
        return list(start)
    array = np.atleast_1d(start)
    if array.ndim == len(rows.shape) + 1 and rows.varies(array):
        return list(np.moveaxis(array, -1, 0))
    if array.ndim > 1 and array.shape[1:] != rows.shape:
        raise InputError(
            f"start has shape {array.shape}, but it must have a value for each parameter, or a "
            f"row of them for each problem of the batch, whose shape is {rows.shape}."
        )
    return list(array)


class RowOptions:
    """Takes the values that differ by row out of the options, and leaves typical ones in them."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._parts: dict[str, dict[str, Array]] = {"start": {}, "low": {}, "high": {}}

    def parameters(self, layout: Layout, starts: Any, options: ParameterOptions) -> Parameters:
        """Return typical parameters, given an entry of `starts` for each name."""
        limits = self._bounds(options.bounds, layout)
        starts = [
            self._start(name, value, limits.get(name, (None, None)))
            for name, value in zip(layout.names, starts, strict=True)
        ]
        fixed = {name: self._fixed(name, value) for name, value in (options.fixed or {}).items()}
        parameters = Parameters(layout, starts, limits or None, fixed)
        if self._parts["start"]:
            self._rows.add_own("start", self._table("start", parameters, parameters.given_start()))
        if self._parts["low"] or self._parts["high"]:
            low, high = parameters.limits()
            sides = self._table("low", parameters, low), self._table("high", parameters, high)
            if not (sides[0] <= sides[1]).all():
                raise InputError("In each row, the bounds must be numbers with low <= high.")
            self._rows.add_own("bounds", np.hstack(sides))
        return parameters

    def _bounds(self, bounds: Any, layout: Layout) -> dict[str, tuple[Any, Any]]:
        limits = named_bounds(bounds, list(layout.names))
        for name, (low, high) in limits.items():
            if self._rows.varies(low):
                low = np.nanmin(self._keep("low", name, low), axis=0)
            if self._rows.varies(high):
                high = np.nanmax(self._keep("high", name, high), axis=0)
            limits[name] = low, high
        return limits

    def _start(self, name: str, value: Any, limits: tuple[Any, Any]) -> Any:
        if not self._rows.varies(value):
            return value
        values = self._keep("start", name, value)
        values[np.isinf(values)] = math.nan
        typical = _first_finite(values)
        return typical if typical is None or limits[0] is None else np.clip(typical, *limits)

    def _fixed(self, name: str, value: Any) -> Any:
        if not self._rows.varies(value):
            return value
        self._rows.add_own(("fixed", name), values := self._rows.own(value, f"fixed[{name!r}]"))
        if not np.isfinite(values).all():
            raise InputError(f"fixed[{name!r}] must have a finite value for every row.")
        return values[0]

    def _keep(self, part: str, name: str, value: Any) -> Array:
        values = self._parts[part][name] = self._rows.own(value, f"the {part} of {name}")
        return values

    def _table(self, part: str, parameters: Parameters, shared: Array) -> Array:
        table = np.tile(shared, (self._rows.count, 1))
        for name, values in self._parts[part].items():
            if (place := parameters.free.places.get(name)) is not None:
                table[:, place] = values.reshape(len(table), -1) if values.ndim > 1 else values
        return table


def starts_in_order(layout: Layout, start: Any, fixed: Mapping[str, Any] | None) -> Any:
    """Return `starts_for`, for `entries` that may be arrays of different shapes."""
    if isinstance(start, list):
        free = [name for name in layout.names if name not in (fixed or ())]
        names = layout.names if len(start) == len(layout.names) else free
        start = dict(zip(names, start, strict=True)) if len(names) == len(start) else start
    return starts_for(layout, start, fixed)


def _first_finite(values: Array) -> Any:
    finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    return values[finite.argmax()] if finite.any() else None


def bounds_of(chunk: Chunk, parameters: Parameters) -> Array:
    """Return the lower and then the upper bounds: a row for each row, or one for all."""
    return chunk["bounds"] if "bounds" in chunk else parameters.limits().reshape(1, -1)


def starts_of(chunk: Chunk, parameters: Parameters) -> Array:
    """Return a start for each row, within its bounds."""
    starts = np.broadcast_to(parameters.start, (length(chunk), len(parameters.start)))
    if "start" in chunk:
        starts = np.where(np.isnan(chunk["start"]), starts, chunk["start"])
    elif "bounds" not in chunk:
        return starts
    return np.clip(starts, *np.hsplit(bounds_of(chunk, parameters), 2))


def parameters_of(row: Chunk, parameters: Parameters) -> Parameters:
    """Return the parameters of one row, whose fixed values may be traced."""
    own = parameters.starting_at(parameters.start)
    own.bounds, own.unstarted = row.get("bounds", own.bounds), parameters.unstarted
    own.fixed = {name: row.get(("fixed", name), value) for name, value in own.fixed.items()}
    if "start" in row:
        missing = np.isnan(row["start"])
        own.start = np.where(missing, own.start, row["start"])
        own.unstarted = tuple(n for n, place in own.free.places.items() if missing[place].any())
    own.start = np.clip(own.start, *own.limits())
    return own
