"""The columns that a model's terms make, held densely or, if most cells are zero, sparsely."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from betahat.core.values import Array
from betahat.data.factors import Factor
from betahat.formulas.bases import learn_polynomials, polynomials
from betahat.formulas.operands import Value

#: A column, which may differ from row to row, and the value that each row has there.
Entry = tuple[Any, Any]


class Part(NamedTuple):
    """A variable within a term. A factor has contrasts unless it is `full`."""

    label: str
    value: Value
    full: bool

    @property
    def indicates(self) -> bool:
        """Whether its columns mark levels, so that a row is in one of them at most."""
        return isinstance(self.value, Factor) and (self.full or not self.value.ordered)

    def names(self) -> list[str]:
        if self.indicates:
            endings = self.value.levels[not self.full :]
        elif isinstance(self.value, Factor):
            size = len(self.value.levels)
            endings = (".L", ".Q", ".C", *(f"^{k}" for k in range(4, size)))[: size - 1]
        else:
            width = math.prod(self.value.shape[1:])
            endings = [""] if width == 1 else map(str, range(1, width + 1))
        return [self.label + ending for ending in endings]

    def entries(self) -> list[Entry]:
        value = self.value
        if self.indicates:
            places = value.codes - (not self.full)
            return [(np.maximum(places, 0), places >= 0)]
        if isinstance(value, Factor):
            scores = np.arange(float(len(value.levels)))
            value = polynomials(scores, learn_polynomials(scores, len(scores) - 1.0))[value.codes]
        return list(enumerate(value.T)) if value.ndim == 2 else [(0, value)]


class Block:
    """The columns of a term: the products of its parts' columns, the first varying fastest.

    Attributes:
        width, filled: how many columns there are, and how many of them one row may fill.
    """

    def __init__(self, parts: list[Part]) -> None:
        self._parts, self._names = parts, [part.names() for part in parts]
        sizes = list(map(len, self._names))
        self.label, self.width = ":".join(part.label for part in parts), math.prod(sizes)
        self.filled = math.prod(n for n, p in zip(sizes, parts, strict=True) if not p.indicates)

    def names(self) -> list[str]:
        return [":".join(reversed(words)) for words in product(*reversed(self._names))]

    def entries(self) -> Iterator[Entry]:
        last_first = [part.entries() for part in reversed(self._parts)]
        for (column, value), *others in product(*last_first):
            for names, (place, factor) in zip(self._names[-2::-1], others, strict=True):
                column, value = column * len(names) + place, value * factor
            yield column, value


def is_best_sparse(count: int, width: int, filled: float) -> bool:
    """Whether a matrix is large and empty enough, given how many cells of a row are filled."""
    return width > max(4 * filled, 32) and count * width**2 > 20_000_000


def dense_matrix(blocks: Sequence[Block], count: int, *, intercept: bool) -> Array:
    """Return the matrix, held by columns."""
    x = np.zeros((intercept + sum(block.width for block in blocks), count))
    for column, value in _entries(blocks, intercept):
        x[column, slice(None) if isinstance(column, int) else np.arange(count)] = value
    return x.T


def sparse_matrix(blocks: Sequence[Block], count: int, *, intercept: bool) -> Any:
    """Return SciPy's compressed rows, all with the same number of entries."""
    from scipy.sparse import csr_array  # too slow to import for every formula

    width = intercept + sum(block.width for block in blocks)
    filled = intercept + sum(block.filled for block in blocks)
    columns, values = np.empty((count, filled), np.int32), np.empty((count, filled))
    for k, (column, value) in enumerate(_entries(blocks, intercept)):
        columns[:, k], values[:, k] = column, value
    starts = np.arange(0, columns.size + 1, filled, dtype=np.int32)
    return csr_array((values.ravel(), columns.ravel(), starts), (count, width))


def _entries(blocks: Sequence[Block], intercept: bool) -> Iterator[Entry]:
    if intercept:
        yield 0, 1.0
    first = int(intercept)
    for block in blocks:
        yield from ((first + column, value) for column, value in block.entries())
        first += block.width


def fill_rows(x: Any, rows: Any, value: float) -> None:
    """Overwrite some rows of either kind of matrix."""
    (x if isinstance(x, np.ndarray) else x.data.reshape(len(rows), -1))[rows] = value
