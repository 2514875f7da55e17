"""The equations that every row of a batch is solved with, and the constants that differ."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.options import check_fixed
from betahat.models.batches.options import (
    ParameterOptions,
    RowOptions,
    entries,
    parameters_of,
    starts_in_order,
)
from betahat.models.batches.rows import Chunk, Rows, row_of
from betahat.models.calls import Call, real_values
from betahat.models.parameters import Parameters
from betahat.models.roots.calls import are_named, call_on_system
from betahat.models.snapshot import floats


@dataclass
class RowSystem:
    """A function or equations, with a typical start and None for each constant that differs.

    Attributes:
        named: whether the constants go by name.
        integers: the keys of those that the function needs as integers, to count or index with.
    """

    f: Any
    args: dict[Hashable, Any]
    named: bool
    integers: tuple[Hashable, ...]
    start: Any
    fixed: Mapping[str, Any] | None

    def __post_init__(self) -> None:
        call, self.labels = self._bound({})
        self.parameters: Parameters = call.parameters
        name = getattr(self.f, "__name__", type(self.f).__name__).replace("<lambda>", "f")
        self.text = listing(self.labels) or name

    def _bound(self, row: Chunk) -> tuple[Call, tuple[str, ...]]:
        args = {key: row.get(("arg", key), value) for key, value in self.args.items()}
        for key in self.integers:
            if isinstance(args[key], np.ndarray | np.generic):  # and not traced
                args[key] = args[key].astype(int)
        given = args if self.named else tuple(args.values())
        return call_on_system(self.f, self.start, None, self.fixed, given)

    def call(self, row: Chunk) -> Call:
        """Return the system of one row."""
        call, _ = self._bound(row)
        call.parameters = parameters_of(row, self.parameters)
        return call


def read_system(f: Any, args: Any, options: ParameterOptions) -> tuple[RowSystem, Rows]:
    """Take the first reading of the arrays under which f gives one value for each unknown."""
    check_fixed(options.fixed)
    named, start = are_named(f, args), options.start
    given = dict(args if named else enumerate(args if isinstance(args, tuple | list) else [args]))
    kinds = {key: kind for key, value in given.items() if (kind := _kind_of_array(value))}
    arrays = {key: floats(given[key], "args") for key in kinds}
    integers = tuple(key for key, kind in kinds.items() if kind in "iu")
    faults: list[Exception] = []
    for whole, shape in product(dict.fromkeys([(), integers]), _shapes(arrays, start)):
        # An array of the batch's shape may hold one unknown for each row, or be a shared vector.
        by_row = getattr(start, "shape", None) == shape
        for single in (True, False) if by_row else (np.isscalar(start),):
            rows = Rows(shape)
            bind = partial(RowSystem, f, _add_constants(rows, given, arrays), named, whole)
            try:
                return _started(bind, rows, options, single), rows
            except Exception as error:
                faults.append(error)
    raise faults[0]


def _kind_of_array(value: Any) -> str:
    """Return NumPy's letter for an array of numbers, or "" for anything else."""
    try:
        array = np.asarray(value)
    except ValueError:  # its rows differ in length
        return ""
    return array.dtype.kind if array.ndim and array.dtype.kind in "fiubc" else ""


def _shapes(arrays: dict[Any, Any], start: Any) -> Iterator[tuple[int, ...]]:
    """Yield the shapes that the batch may have. The axes that follow belong to each row.

    First come the leading axes that all the arrays share, then their broadcast shape, and then
    the leading axes of the longest, beside which the others are the same for every row.
    """
    starts = start.values() if isinstance(start, Mapping) else [start]
    shapes = [array.shape for array in arrays.values()] or list(filter(None, map(np.shape, starts)))
    if not shapes or not all(map(math.prod, shapes)):
        raise InputError("Give args an array with a value for each row. For one system, use solve.")
    leads = [{shape[:axes] for shape in shapes} for axes in range(1, min(map(len, shapes)) + 1)]
    found = [lead.pop() for lead in leads if len(lead) == 1]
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


def _add_constants(rows: Rows, given: dict[Any, Any], arrays: dict[Any, Any]) -> dict[Any, Any]:
    """Give the rows the arrays that differ by row. Returns the constants, with None for those."""
    shared = dict(given)
    for key, array in arrays.items():
        if not rows.varies(array) and array.ndim <= len(rows.shape):
            with suppress(ValueError):
                array = np.broadcast_to(array, rows.shape)
        if rows.varies(array):
            shared[key] = None
            rows.add_own(("arg", key), rows.own(array, "args"))
        else:
            shared[key] = np.array(given[key])
    return shared


def _started(
    bind: Callable[[Any, Any], RowSystem], rows: Rows, options: ParameterOptions, single: bool
) -> RowSystem:
    """Return the system with its options. If it has a `single` unknown, f takes a number."""

    def typical(value: Any) -> Any:
        return np.nan_to_num(rows.own(value, "start")[0], nan=1) if rows.varies(value) else value

    starts = [np.asarray(options.start)[()]] if single else entries(options.start, rows)
    first: Any = None
    if isinstance(starts, dict):
        first = {name: typical(value) for name, value in starts.items()}
    elif starts is not None:
        first = typical(starts[0]) if single else list(map(typical, starts))
    system = bind(first, {name: typical(value) for name, value in (options.fixed or {}).items()})
    layout = system.parameters.layout
    starts = starts_in_order(layout, starts, options.fixed)
    system.parameters = RowOptions(rows).parameters(layout, starts, options)
    _check_square(system.call(row_of(rows.read(np.arange(1)), 0)))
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
