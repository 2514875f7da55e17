"""A sparse matrix in plain NumPy. Importing SciPy's takes longer than most force-field fits."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from betahat.core.values import Array, Index

#: Entries in a dense panel: enough to keep BLAS busy, and few enough to stay in the cache.
PANEL_SIZE = 1 << 18


class Sparse(NamedTuple):
    """The nonzero entries of a matrix, one for each position, in order of their rows."""

    rows: Index
    columns: Index
    values: Array
    shape: tuple[int, int]

    @classmethod
    def of(cls, rows: Index, columns: Index, values: Array, shape: tuple[int, int]) -> "Sparse":
        """Return the matrix with these entries, which may come in any order."""
        order = stable_order(rows, shape[0])
        return cls(rows[order], columns[order], values[order], shape)

    @classmethod
    def of_dense(cls, matrix: Array) -> "Sparse":
        rows, columns = np.nonzero(matrix)
        return cls(rows, columns, matrix[rows, columns], (len(matrix), matrix.shape[1]))

    @classmethod
    def of_scipy(cls, matrix: Any) -> "Sparse":
        """Return a CSR matrix of SciPy's that has no duplicate entries."""
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        return cls(rows, matrix.indices.astype(np.intp), matrix.data, matrix.shape)

    @classmethod
    def identity(cls, size: int) -> "Sparse":
        return cls(np.arange(size), np.arange(size), np.ones(size), (size, size))

    def times(self, vector: Array) -> Array:
        """Return A v."""
        return sums(self.rows, self.values * vector[self.columns], self.shape[0])

    def transposed_times(self, vector: Array) -> Array:
        """Return A^T v."""
        return sums(self.columns, self.values * vector[self.rows], self.shape[1])

    def transposed(self) -> "Sparse":
        return Sparse.of(self.columns, self.rows, self.values, self.shape[::-1])

    def scaled_rows(self, factors: Array) -> "Sparse":
        return self._replace(values=self.values * factors[self.rows])

    def scaled_columns(self, factors: Array) -> "Sparse":
        return self._replace(values=self.values * factors[self.columns])

    def dense_rows(self, rows: Index) -> Array:
        starts, stops = np.searchsorted(self.rows, [rows, rows + 1])
        row, offset = runs(stops - starts)
        entries = starts[row] + offset
        dense = np.zeros((len(rows), self.shape[1]))
        dense[row, self.columns[entries]] = self.values[entries]
        return dense

    def split(self, groups: list[Index]) -> Iterator["Sparse"]:
        """Yield the submatrix of each of some disjoint groups of columns."""
        group_of, place = np.full(self.shape[1], len(groups)), np.zeros(self.shape[1], np.intp)
        for number, group in enumerate(groups):
            group_of[group], place[group] = number, np.arange(len(group))
        labels = group_of[self.columns]
        stops = np.bincount(labels, minlength=len(groups)).cumsum()
        parts = np.split(stable_order(labels, len(groups) + 1), stops)
        for group, part in zip(groups, parts, strict=False):
            shape = (self.shape[0], len(group))
            yield Sparse(self.rows[part], place[self.columns[part]], self.values[part], shape)

    def panels(self) -> Iterator[tuple[Index, Array]]:
        """Yield the rows that are not empty, some at a time, as their numbers and a dense array."""
        width = self.shape[1]
        height = max(PANEL_SIZE // width, min(width, 2048))
        starts = np.flatnonzero(np.diff(self.rows, prepend=-1, append=-2))
        for first in range(0, len(starts) - 1, height):
            edges = starts[first : first + height + 1]
            entries = slice(edges[0], edges[-1])
            panel = np.zeros((len(edges) - 1, width))
            offsets = np.repeat(np.arange(0, panel.size, width), np.diff(edges))
            panel.ravel()[offsets + self.columns[entries]] = self.values[entries]
            yield self.rows[edges[:-1]], panel

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        starts = np.append(0, np.bincount(self.rows, minlength=self.shape[0]).cumsum())
        index = np.int32 if max(len(self.values), *self.shape) < 2**31 else np.intp
        arrays = self.values.copy(), self.columns.astype(index), starts.astype(index)
        return csr_array(arrays, self.shape)


def sums(bins: Index, terms: Array, size: int) -> Array:
    """Return the sum of the terms that fall in each of `size` bins."""
    return np.bincount(bins, terms, size).astype(float, copy=False)


def irregular(size: int) -> Array:
    """Return a vector in [-1, 1] with no pattern, as a repeatable stand-in for a random one."""
    return np.sin(np.arange(1.0, size + 1) ** 2)


def runs(lengths: Index) -> tuple[Index, Index]:
    """Lay runs of these lengths end to end, and return each place's run and its offset there."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (lengths.cumsum() - lengths)[run]


def stable_order(labels: Index, count: int) -> Index:
    """Return the order that sorts labels below `count`. NumPy sorts short ones in linear time."""
    return np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")
