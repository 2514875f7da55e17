"""The normal equations A^T A x = g of a sparse matrix, factored in whatever way suits it."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np

from betahat.core.values import Array, Index
from betahat.linalg.sparse import PANEL_SIZE, Sparse, irregular, stable_order, sums
from betahat.linalg.triangular import (
    EPS,
    Dependencies,
    Root,
    root_of_gram,
    root_of_rows,
    zero_columns,
)

#: Columns are orthogonal if the cosine between them is below this. Refinement removes the rest.
ORTHOGONAL = 4096 * EPS

#: A dense block this wide takes 0.5 GB and some seconds.
WIDEST_DENSE_BLOCK = 8000


class Normal(Protocol):
    """The inverse C of A^T A, with zero rows and columns in the places of aliased columns."""

    dependencies: Dependencies
    #: The length of each column of A.
    lengths: Array

    def solve(self, right: Array) -> Array:
        """Return C times a vector or a matrix."""

    def variances(self, combinations: Sparse) -> Array:
        """Return the diagonal of S C S^T, for a matrix S."""


class Blocks:
    """Normal equations that fall apart into dense blocks, most of them perhaps of one column."""

    def __init__(self, squares: Array, groups: list[Index], roots: Iterable[Root]) -> None:
        """Take each column's squared length, and the root of each group of several columns."""
        self._groups, self._inverses, self.lengths = groups, [], np.sqrt(squares)
        self._alone = np.divide(1, squares, out=np.zeros_like(squares), where=squares > 0)
        self.dependencies = zero_columns(squares)
        for group, root in zip(groups, roots, strict=True):
            self._alone[group] = 0
            self._inverses.append(root.inverse)
            self.dependencies |= root.dependencies(group)

    def solve(self, right: Array) -> Array:
        solution: Array = (right.T * self._alone).T
        for group, inverse in zip(self._groups, self._inverses, strict=True):
            solution[group] = inverse @ (inverse.T @ right[group])
        return solution

    def variances(self, combinations: Sparse) -> Array:
        total = combinations._replace(values=combinations.values**2).times(self._alone)
        for part, inverse in zip(combinations.split(self._groups), self._inverses, strict=True):
            for rows, product in _products(part, inverse):
                total[rows] += np.einsum("ij,ij->i", product, product)
        return total


def _products(matrix: Sparse, dense: Array) -> Iterator[tuple[Index, Array]]:
    """Yield the product of two matrices, as the numbers of some rows and those rows."""
    rows = np.flatnonzero(np.bincount(matrix.rows))
    if _is_quicker_dense(len(rows) * dense.size, len(matrix.values) * dense.shape[1], 2e9):
        return ((some, panel @ dense) for some, panel in matrix.panels())
    stored, parts = (
        matrix.to_scipy(),
        np.array_split(rows, len(rows) * len(dense) // PANEL_SIZE + 1),
    )
    return ((some, stored[some] @ dense) for some in parts)


def _is_quicker_dense(dense_work: float, sparse_work: float, start_up: float) -> bool:
    """A dense product does some fifty times as much a second, and need not wait to load SciPy."""
    return dense_work < max(50 * sparse_work, start_up)


def factor(matrix: Sparse, labels: Index | None = None) -> Normal:
    """Factor A^T A.

    `labels` is a guess that columns with different labels are orthogonal. It is checked, and if it
    holds, A^T A is never formed outside those blocks.
    """
    height, width = matrix.shape
    squares = sums(matrix.columns, matrix.values**2, width)
    if labels is not None:
        groups = _groups(labels)
        grams = [_gram(part) for part in matrix.split(groups)]
        if _is_whole_gram(matrix, squares, groups, grams):
            return _factor_blocks(matrix, squares, groups, grams)
    sparse_work = np.square(np.bincount(matrix.rows), dtype=float).sum()
    if _is_quicker_dense(height * width**2, sparse_work, 2e8):
        return _factor_blocks(matrix, squares, [np.arange(width)], [_gram(matrix)])
    return _factor_sparse_gram(matrix, squares)


def _factor_sparse_gram(matrix: Sparse, squares: Array) -> Normal:
    """Form all of A^T A, and let its entries show the blocks."""
    from scipy.sparse.csgraph import connected_components

    from betahat.linalg.superlu import SparseFactor

    gram = _sparse_gram(matrix, np.sqrt(squares))
    groups = _groups(connected_components(gram, directed=False)[1])
    dense_entries = sum(len(group) ** 2 for group in groups)
    mostly_empty = dense_entries > max(500 * gram.nnz, 1000**2)
    if dense_entries > WIDEST_DENSE_BLOCK**2 or mostly_empty or len(groups) > 1000:
        return SparseFactor(matrix, gram)
    return _factor_blocks(matrix, squares, groups, (gram[g][:, g].toarray() for g in groups))


def _sparse_gram(matrix: Sparse, lengths: Array) -> Any:
    """Return A^T A without the entries that cancel to rounding error."""
    columns = matrix.to_scipy()
    gram = (columns.T @ columns).tocoo()
    gram.data[np.abs(gram.data) < 16 * EPS * lengths[gram.row] * lengths[gram.col]] = 0
    gram.eliminate_zeros()
    return gram.tocsr()


def _factor_blocks(
    matrix: Sparse, squares: Array, groups: list[Index], grams: Iterable[Array]
) -> Blocks:
    def root(group: Index, gram: Array) -> Root:
        panels = (panel for part in matrix.split([group]) for _, panel in part.panels())
        return root_of_gram(gram) or root_of_rows(panels, len(group))

    return Blocks(squares, groups, map(root, groups, grams))


def _groups(labels: Index) -> list[Index]:
    """Return the columns of each label that has more than one."""
    counts = np.bincount(labels)
    order, stops = stable_order(labels, len(counts)), counts.cumsum()
    return [order[stops[k] - counts[k] : stops[k]] for k in np.flatnonzero(counts > 1)]


def _gram(matrix: Sparse) -> Array:
    gram = np.zeros((matrix.shape[1],) * 2)
    for _, panel in matrix.panels():
        gram += panel.T @ panel
    return gram


def _is_whole_gram(matrix: Sparse, squares: Array, groups: list[Index], grams: list[Array]) -> bool:
    """Compare the blocks with A^T A by their action on one irregular vector (Freivalds, 1977)."""
    lengths = np.sqrt(squares)
    probe = irregular(len(squares)) / np.where(lengths > 0, lengths, 1)
    expected = squares * probe
    for group, gram in zip(groups, grams, strict=True):
        expected[group] = gram @ probe[group]
    found = matrix.transposed_times(matrix.times(probe))
    return bool((np.abs(found - expected) <= ORTHOGONAL * lengths).all())
