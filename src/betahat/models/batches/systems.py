"""The equations that every row of a batch is solved with, and the constants that differ."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.models.batches.options import RowOptions, entries, parameters_of
from betahat.models.batches.rows import Chunk, Rows, row_of
from betahat.models.calls import Call, call_on_unknowns, real_values
from betahat.models.parameters import Parameters, starts_for


@dataclass
class RowSystem:
    """A function or equations, with a typical start and None for each constant that differs."""

    f: Any
    start: Any
    fixed: Mapping[str, Any] | None
    args: dict[Hashable, Any]
    named: bool

    def __post_init__(self) -> None:
        self.labels: tuple[str, ...] = ()
        self.parameters: Parameters = self._bound({}).parameters
        name = getattr(self.f, "__name__", type(self.f).__name__).replace("<lambda>", "f")
        self.text = listing(self.labels) or name

    def _bound(self, row: Chunk) -> Call:
        args: Any = {key: row.get(("arg", key), value) for key, value in self.args.items()}
        args = args if self.named else tuple(args.values())
        if callable(self.f):
            return call_on_unknowns(self.f, self.start, None, self.fixed, args)
        from betahat.models.roots.equations import call_on_equations

        call, self.labels = call_on_equations(self.f, self.start, None, self.fixed, args)
        return call

    def call(self, row: Chunk) -> Call:
        """Return the system of one row."""
        call = self._bound(row)
        call.parameters = parameters_of(row, self.parameters)
        return call


def read_system(f: Any, start: Any, args: Any, bounds: Any, fixed: Any) -> tuple[RowSystem, Rows]:
    """Take the first reading of the shapes under which f gives one value for each unknown."""
    named = isinstance(args, Mapping) and not callable(f)
    given = dict(args if named else enumerate(args if isinstance(args, tuple | list) else [args]))
    arrays = {key: np.asarray(value) for key, value in given.items() if _is_array(value)}
    faults: list[Exception] = []
    for shape in _shapes(arrays, start):
        for scalar in (True, False)[
            not (isinstance(start, np.ndarray) or hasattr(start, "iloc")) :
        ]:
            rows = Rows(shape)
            try:
                constants = given | _add_constants(rows, arrays)
                system = _system(f, start, constants, named, bounds, fixed, rows, scalar)
                _check_square(system.call(row_of(rows.read(np.arange(1)), 0)))
                return system, rows
            except Exception as error:
                faults.insert(0 if not scalar and len(faults) < 2 else len(faults), error)
    raise faults[0]


def _is_array(value: Any) -> bool:
    numeric = not isinstance(value, str | Mapping) and np.asarray(value).dtype.kind in "fiub"
    return numeric and np.ndim(value) > 0


def _shapes(arrays: dict[Any, Any], start: Any) -> Iterator[tuple[int, ...]]:
    """Yield the shapes that the batch may have. The axes that follow belong to each row."""
    starts = start.values() if isinstance(start, Mapping) else [start]
    shapes = [array.shape for array in arrays.values()] or [
        np.shape(s) for s in starts if np.ndim(s)
    ]
    if not shapes or not all(map(math.prod, shapes)):
        raise InputError("Give args an array with a value for each row. For one system, use solve.")
    lengths = {shape[0] for shape in shapes}
    found = [tuple(lengths)] if len(lengths) == 1 else []
    try:
        found.append(np.broadcast_shapes(*shapes))
    except ValueError:
        if {len(shape) for shape in shapes} == {1}:
            raise InputError(
                f"The arrays in args differ in length: {listing(shape[0] for shape in shapes)}. "
                "Let the function itself hold any array that all rows share."
            ) from None
    longest = max(shapes, key=lambda shape: shape[0])
    found += [longest[:axes] for axes in range(len(longest), 0, -1)]
    yield from dict.fromkeys(found)


def _add_constants(rows: Rows, arrays: dict[Any, Any]) -> dict[Any, Any]:
    """Give the rows the arrays that differ by row. Returns None for those, and the others."""
    shared = {}
    for key, array in arrays.items():
        if not rows.varies(array) and array.ndim <= len(rows.shape):
            with suppress(ValueError):
                array = np.broadcast_to(array, rows.shape)
        shared[key] = None if rows.varies(array) else array.copy()
        if shared[key] is None:
            rows.add_own(("arg", key), rows.own(array, "args"))
    return shared


def _system(
    f: Any, start: Any, args: Any, named: bool, bounds: Any, fixed: Any, rows: Rows, scalar: bool
) -> RowSystem:
    """With `scalar`, an array as start holds one unknown for each row."""
    if scalar and np.shape(start) != rows.shape:
        raise InputError("start does not have the shape of the batch.")
    single = scalar or (start is not None and np.isscalar(start))
    starts = [np.asarray(start)[()]] if single else entries(start, rows)

    def typical(value: Any) -> Any:
        return np.nan_to_num(rows.own(value, "start")[0], nan=1) if rows.varies(value) else value

    first: Any = None
    if isinstance(starts, dict):
        first = {name: typical(value) for name, value in starts.items()}
    elif starts is not None:
        first = typical(starts[0]) if single else list(map(typical, starts))
    system = RowSystem(f, first, fixed and {k: typical(v) for k, v in fixed.items()}, args, named)
    layout = system.parameters.layout
    if isinstance(starts, list):
        names = layout.names if len(starts) == layout.size else system.parameters.free.names
        starts = dict(zip(names, starts, strict=True))
    system.parameters = RowOptions(rows).parameters(
        layout, starts_for(layout, starts, fixed), bounds, fixed
    )
    return system


def _check_square(call: Call) -> None:
    unknowns = call.parameters
    try:
        with np.errstate(all="ignore"):
            count = real_values(call.plain(unknowns.start)).size
    except ValueError as error:
        if "math domain" not in str(error):
            raise
    except ArithmeticError:  # which is the fault of this row alone
        return
    else:
        if count != len(unknowns.start):
            raise InputError(
                f"For each row the function must return one value for each unknown, but it returns "
                f"{count:,} for {listing(unknowns.free.labels)}."
            )
