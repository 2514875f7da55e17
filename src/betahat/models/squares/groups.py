"""A formula with grouped parameters, seen as one model with scalar parameters on runs of rows."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from betahat.core.values import Array, Layout, Values
from betahat.models.calls import CurveCall
from betahat.models.compiled import Compiled, compile_call
from betahat.models.observations import Observations
from betahat.models.parameters import Parameters
from betahat.solvers.squares.weighting import Weighting


def pooled(
    call: Any, data: Observations, rows: Any, point: Array, held: Collection[str]
) -> tuple[CurveCall, Observations]:
    """Return the call and the data for some rows, as if each parameter were the same in all.

    Fixed parameters, and those named in `held`, keep for each row the value that `point` gives it.
    """
    curve, parameters = call.function, call.parameters
    codes = {parameter: call.x[f"[{column}]"][rows] for parameter, column in curve.grouped.values()}

    def for_rows(name: str, value: Any) -> Any:
        return value[codes[name]] if name in codes and np.ndim(value) else value

    now, low, high = (Values(parameters.free, v) for v in (point, *parameters.limits()))
    free = [name for name in now if name not in held]
    bounds = (
        {n: (np.min(low[n]), np.max(high[n])) for n in free} if parameters.bounds.size else None
    )
    fixed = {n: for_rows(n, v) for n, v in (parameters.fixed | {n: now[n] for n in held}).items()}
    started = [name for name in free if name not in parameters.unstarted]
    typical = {name: float(np.median(for_rows(name, now[name]))) for name in started}
    starts = list(map(typical.get, parameters.layout.names))
    scalars = Parameters(Layout(parameters.layout.names), starts, bounds, fixed)
    x = {name: call.x[name][rows] for name in curve.columns}
    return CurveCall(curve, scalars, call.identity, x), _some_rows(data, rows)


def _some_rows(data: Observations, rows: Any) -> Observations:
    if isinstance(rows, slice):
        return data
    y, scatter = data.y[rows], data.scatter[rows] if data.scatter.size else data.scatter
    return replace(data, y=y, shape=y.shape, count=y.size, nobs=y.size, scatter=scatter, notes=())


class Groups:
    """The rows in use, sorted into groups, in the form that `solvers.squares.arrow` takes.

    If parameters go by several columns, the groups are those of the column that has most of them.
    The parameters of any other count as shared.

    Attributes:
        order: the rows.
        places: for each place in the arrow's order of the parameters, the one among the free.
        own_names: the parameters that each group has for itself.
        shape, cells: of the arrow's heads, and the runs of rows, as `arrow.factorise` takes them.
    """

    def __init__(self, call: Any, order: Any, main: str, compiled: Compiled) -> None:
        free, curve = call.parameters.free, call.function
        self.order, self.compiled, self._codes = order, compiled, call.x[f"[{main}]"]
        self.count = len(curve.levels[main])
        by = dict(curve.grouped.values())
        self.own_names = [name for name in free.names if by.get(name) == main]
        positions = np.arange(free.size)
        own = np.transpose([positions[free.places[name]] for name in self.own_names])
        shared = np.delete(positions, own.ravel())
        self.places = np.concatenate([own.ravel(), shared])
        self.shape = self.count, own.shape[1], own.shape[1] + len(shared) + 1
        self.cells = self._cells(call, main, shared)

    def _cells(self, call: Any, main: str, shared: Any) -> tuple[Any, Any, Any]:
        free, curve, order = call.parameters.free, call.function, self.order
        by, positions = dict(curve.grouped.values()), np.arange(free.size)
        codes = {column: call.x[f"[{column}]"][order] for column in curve.levels}
        changes = np.logical_or.reduce([np.diff(c, prepend=-1) != 0 for c in codes.values()])
        firsts = np.flatnonzero(changes)
        columns = np.empty((len(firsts), len(free.names)), np.intp)
        for j, name in enumerate(free.names):
            if name in self.own_names:
                columns[:, j] = self.own_names.index(name)
            else:
                first = np.searchsorted(shared, np.ravel(positions[free.places[name]])[0])
                element = codes[by[name]][firsts] if name in by else 0
                columns[:, j] = len(self.own_names) + first + element
        return np.append(firsts, len(order)), codes[main][firsts], columns

    @classmethod
    def of(cls, call: Any, data: Observations) -> Groups | None:
        """Return the groups, or None if the problem lacks that structure or cannot be compiled."""
        curve, free = call.function, call.parameters.free
        columns = [column for name, column in curve.grouped.values() if name in free.names]
        if not columns or len(curve.expressions) > 1 or data.weighting == Weighting.COVARIANCE:
            return None
        main = max(columns, key=lambda column: columns.count(column) * len(curve.levels[column]))
        rows = np.flatnonzero(data.used)
        keys = [call.x[f"[{column}]"][rows] for column in sorted(curve.levels, key=main.__eq__)]
        order = rows[np.lexsort(keys)]
        compiled = compile_call(pooled(call, data, order, call.parameters.start, ())[0])
        if isinstance(compiled, str) or compiled.shape != order.shape:
            return None
        return cls(call, order, main, compiled)

    def sorted(self, data: Observations) -> Observations:
        """Return the data in the order of the groups."""
        return _some_rows(data, self.order)

    def unsorted(self, inner: Any) -> Any:
        """Return values for the parameters, along the last axis, in the order of the free ones."""
        outer = np.empty_like(inner)
        outer[..., self.places] = inner
        return outer

    def rows(self, group: int) -> Any:
        """Return the rows of one group."""
        firsts, groups, _ = self.cells
        first, stop = firsts[np.searchsorted(groups, [group, group + 1])]
        return self.order[first:stop]

    def along(self, keys: list[Array]) -> Any:
        """Return the rows by group, and within each in the order of these columns."""
        return self.order[np.lexsort([key[self.order] for key in (*keys, self._codes)])]

    def own_places(self, group: int) -> Any:
        """Return where one group's own parameters are among the free ones."""
        own = self.shape[1]
        return self.places[group * own : (group + 1) * own]

    def totals(self, values: Any) -> Array:
        """Return the sum in each group of a value for each row."""
        return np.bincount(self._codes[self.order], values[self.order], self.count)  # type: ignore[return-value]
