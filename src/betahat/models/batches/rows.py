"""Whatever differs from row to row of a batch, read a chunk at a time."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array, Index
from betahat.data.factors import Factor, label
from betahat.models.snapshot import LARGE, floats
from betahat.solvers.batch.records import add_checksums

#: Contiguous arrays whose first axis is the row. The keys are "y", "scatter", "start", "bounds",
#: ("x", part), ("fixed", name) and ("arg", key). Rows of unequal length are padded with NaN, and
#: "counts" then holds their lengths.
Chunk = dict[Hashable, Any]

#: A chunk holds about this many numbers at most, unless one row has more.
CHUNK_CELLS = 2**19


def role(key: Hashable) -> Hashable:
    """Return what an entry of a chunk is, such as "x" for ("x", 0)."""
    return key[0] if isinstance(key, tuple) else key


def length(chunk: Chunk) -> int:
    """Return how many rows a chunk has."""
    return len(next(iter(chunk.values())))


def take(chunk: Chunk, rows: Any) -> Chunk:
    """Return some rows of a chunk."""
    return {key: values[rows] for key, values in chunk.items()}


def row_of(chunk: Chunk, i: int, count: int | None = None) -> Chunk:
    """Return one row, without its padding or else cut to `count` points."""
    row = take(chunk, i)
    if "counts" not in row:
        return row
    points = slice(count or row["counts"])
    return {k: v[points] if role(k) in ("x", "y", "scatter") else v for k, v in row.items()}


def checksums(chunk: Chunk) -> Array:
    """Return a number for each row that changes if its data do."""
    sums = np.zeros(length(chunk))
    for key, values in chunk.items():
        if role(key) in ("x", "y", "scatter"):
            add_checksums(values.reshape(len(sums), -1), sums)
    return sums


class Rows:
    """Arrays whose leading axes have the batch's `shape`. Large ones are never copied whole.

    Attributes:
        borrowed: whether any is still the caller's, and so may yet be overwritten.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.count, self.borrowed = shape, math.prod(shape), False
        self.arrays: dict[Hashable, Any] = {}

    def varies(self, value: Any) -> bool:
        """Say whether the value of an option holds one for each row."""
        return bool(np.shape(value)[: len(self.shape)] == self.shape)

    def own(self, value: Any, name: str) -> Array:
        """Return a copy of such a value, with the rows along one axis."""
        array = np.array(floats(value, name))
        return array.reshape(self.count, *array.shape[len(self.shape) :])

    def add(self, key: Hashable, array: Any, name: str) -> None:
        """Keep an array of data, whose `name` is the user's."""
        if not isinstance(array, np.ndarray) or array.size <= LARGE:
            array = floats(array, name)
        else:
            floats(array[(0,) * len(self.shape)], name)  # which refuses all but real numbers
            self.borrowed = True
        self.arrays[key] = array

    def add_own(self, key: Hashable, array: Array) -> None:
        """Keep an array that `own` has made."""
        self.arrays[key] = array.reshape(self.shape + array.shape[1:])

    def chunkful(self, index: Index) -> Index:
        """Return as many of these rows, from the first, as one chunk may hold."""
        width = max(array.size for array in self.arrays.values()) // self.count
        return index[: max(CHUNK_CELLS // max(width, 16), 1)]

    def read(self, index: Index) -> Chunk:
        """Return some rows, which are in increasing order."""
        return {key: self._part(array, index) for key, array in self.arrays.items()}

    def _part(self, array: Any, index: Index) -> Array:
        first, last, axes = index[0], index[-1], len(self.shape)
        if last - first == len(index) - 1 and (axes == 1 or array.flags.c_contiguous):
            part = array.reshape(self.count, *array.shape[axes:])[first : last + 1]
        else:
            part = array[np.unravel_index(index, self.shape)]
        return floats(part, "data")

    def position(self, key: Any) -> int:
        """Return the number of the row at an index."""
        places = key if isinstance(key, tuple) else (key,)
        inside = len(places) == len(self.shape) and all(
            isinstance(i, Integral) and -size <= int(i) < size
            for i, size in zip(places, self.shape, strict=True)
        )
        if not inside:
            raise IndexError(f"{key!r} is not one place in a batch of shape {self.shape}")
        return int(np.ravel_multi_index(places, self.shape, mode="wrap"))

    def key(self, position: int) -> Any:
        """Return the index of a row."""
        places = tuple(map(int, np.unravel_index(position, self.shape)))
        return places if len(places) > 1 else places[0]

    def labels(self) -> dict[str, Any]:
        """Return the columns that name the rows in a table."""
        names = [f"axis_{i}" for i in range(len(self.shape))] if self.shape[1:] else ["row"]
        return dict(zip(names, np.indices(self.shape).reshape(len(names), -1), strict=True))


class Groups(Rows):
    """The rows of a table that agree in some columns, in the order of those columns' levels.

    Attributes:
        unlabelled: a mask of the table's rows that belong to no group.
    """

    def __init__(self, factors: Mapping[str, Factor]) -> None:
        codes = np.array([factor.codes for factor in factors.values()])
        self.unlabelled = np.asarray((codes < 0).any(axis=0))
        order: Any = np.lexsort(codes[::-1])
        self._order = order = order[~self.unlabelled[order]]
        if not order.size:
            raise InputError(f"No row of the data has a value for {listing(factors)}.")
        codes = codes.take(order, axis=1)
        self._firsts = np.flatnonzero(np.append(True, (codes[:, 1:] != codes[:, :-1]).any(axis=0)))
        self._counts = np.diff(self._firsts, append=len(order))
        self._factors = {
            name: Factor(own[self._firsts], factor.levels)
            for (name, factor), own in zip(factors.items(), codes, strict=True)
        }
        self._columns: dict[Hashable, Array] = {}
        self._positions: dict[tuple[str, ...], int] = {}
        super().__init__(self._firsts.shape)

    def varies(self, value: Any) -> bool:
        return hasattr(value, "keys") or super().varies(value)

    def own(self, value: Any, name: str) -> Array:
        """A mapping goes by label, and may leave groups out."""
        if not hasattr(value, "keys"):
            return super().own(value, name)
        values = np.full(self.count, math.nan)
        try:
            for key, item in value.items():
                values[self.position(key)] = floats(item, name)
        except KeyError as error:
            raise InputError(f"In {name}, {error.args[0]}.") from None
        return values

    def add_column(self, key: Hashable, column: Any, name: str) -> None:
        """Keep a column of the table, or one number for all its rows."""
        values = floats(column, name)
        if values.shape not in ((), self.unlabelled.shape):
            raise InputError(
                f"{name} has shape {values.shape}, but the data have {len(self.unlabelled):,} rows."
            )
        ordered = np.broadcast_to(values, len(self.unlabelled))[self._order]
        self._columns[key] = np.append(ordered, math.nan)  # which `read` pads with

    def chunkful(self, index: Index) -> Index:
        padded = np.maximum.accumulate(self._counts[index]) * np.arange(1, len(index) + 1)
        return index[: max(int(np.searchsorted(padded, CHUNK_CELLS)), 1)]

    def read(self, index: Index) -> Chunk:
        counts = self._counts[index]
        points = np.arange(counts.max())
        places = np.where(points < counts[:, None], self._firsts[index, None] + points, -1)
        columns = {key: column[places] for key, column in self._columns.items()}
        return super().read(index) | columns | {"counts": counts}

    def position(self, key: Any) -> int:
        if not self._positions:
            columns = (np.array(f.levels, object)[f.codes] for f in self._factors.values())
            self._positions = {key: i for i, key in enumerate(zip(*columns, strict=True))}
        wanted = tuple(map(label, key if isinstance(key, tuple) else (key,)))
        if wanted not in self._positions:
            some = listing(repr(self.key(i)) for i in range(min(self.count, 5)))
            raise KeyError(f"{key!r} is not a group of {listing(self._factors)}, such as {some}")
        return self._positions[wanted]

    def key(self, position: int) -> Any:
        parts = tuple(_as_written(f.levels[f.codes[position]]) for f in self._factors.values())
        return parts if len(parts) > 1 else parts[0]

    def labels(self) -> dict[str, Any]:
        columns = {}
        for name, (codes, levels, _) in self._factors.items():
            textual = any(isinstance(_as_written(level), str) for level in levels)
            values = np.array(levels, object) if textual else np.array([*map(_as_written, levels)])
            columns[name] = values[codes]
        return columns


def _as_written(level: str) -> Any:
    """Return the number that a level is the name of, or else the level."""
    for kind in (int, float):
        try:
            if label(number := kind(level)) == level and math.isfinite(number):
                return number
        except ValueError:
            pass
    return level
