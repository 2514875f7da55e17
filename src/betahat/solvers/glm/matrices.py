"""What is asked of a design matrix X, which is an array or else SciPy's compressed rows.

A factor of many levels has one entry in each row. With k entries among p columns, most of these
products then cost k^2 for a row, and none costs more than k p.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array, Index, Mask
from betahat.linalg.sparse import PANEL_SIZE
from betahat.linalg.triangular import Root, root_of_gram, root_of_rows
from betahat.solvers.jit import kernel

Matrix = Any

#: A column is aliased if earlier ones leave less than this of it. It is the limit in R's glm.
_ALIASED = 1e-11
#: A sum of squares whose terms cancel by more than this factor is found again, the slower way.
_MOST_CANCELLATION = 1e5
#: A sketch adds each row into this many places.
_SKETCHES = 4
_MOST_CELLS = 2**30


def is_sparse(x: Matrix) -> bool:
    """Whether the matrix is held as compressed rows."""
    return not isinstance(x, np.ndarray)


def compressed(x: Any) -> Matrix:
    """Return a matrix as compressed rows. SciPy's older classes would not multiply as arrays do."""
    from scipy.sparse import csr_array  # too slow to import for every fit

    return csr_array(x)


def cells_of(x: Matrix) -> Array:
    """Return the numbers that are stored, as a vector and with no copy."""
    return np.asarray(x.data if is_sparse(x) else x.ravel("K"))


def panels_of(x: Matrix) -> Iterator[tuple[slice, Matrix]]:
    """Yield runs of rows that are few enough for their products to need little memory."""
    count, width = x.shape
    height = max(PANEL_SIZE // max(width, 1), 4 * width)
    for first in range(0, count, height):
        yield slice(first, first + height), x[first : first + height]


def column_of(x: Matrix, j: int) -> Array:
    """Return one column as a vector."""
    return np.asarray(x @ np.eye(1, x.shape[1], j)[0] if is_sparse(x) else x[:, j])


def column_squares(x: Matrix) -> Array:
    """Return each column's sum of squares."""
    return np.asarray(x.power(2).sum(axis=0) if is_sparse(x) else np.einsum("ij,ij->j", x, x))


def whole_product(x: Matrix, basis: Array) -> Array:
    """Return X T as an array, which for a sparse X may be far the larger."""
    if is_sparse(x) and x.shape[0] * basis.shape[1] > _MOST_CELLS:
        raise InputError(
            f"To settle this fit needs a table of {x.shape[0]:,} by {basis.shape[1]:,}, but the "
            f"limit is {_MOST_CELLS:,} cells. Merge the rare levels, or use the usual link."
        )
    return np.asarray(x @ basis)


def group_sums(x: Matrix, groups: Index, factors: Array, count: int) -> Matrix:
    """Return the sum of factor times row within each of `count` groups."""
    if not is_sparse(x):
        sums = [np.bincount(groups, column * factors, count) for column in x.T]
        return np.reshape(sums, (-1, count)).T
    members = type(x)((factors, groups, np.arange(len(groups) + 1)), (len(groups), count))
    return members.T.tocsr() @ x


def gram_of(x: Matrix, weights: Array, basis: Array | None = None) -> Array:
    """Return Z^T diag(weights) Z for Z = X T, with about the digits that Z itself would give."""
    if is_sparse(x):
        return _sparse_gram(x, weights, basis)
    width, signed = (x if basis is None else basis).shape[1], weights.min(initial=0) < 0
    gram = np.zeros((width, width))
    for rows, part in panels_of(x):
        z = (part if basis is None else part @ basis) * np.sqrt(abs(weights[rows, None]))
        right = z * np.sign(weights[rows, None]) if signed else z  # z.T @ z is half the work
        gram += z.T @ right
    return gram


def _sparse_gram(x: Matrix, weights: Array, basis: Array | None) -> Array:
    half = np.zeros((x.shape[1],) * 2)
    _add_products(*_entries(x), weights, half)
    plain: Array = half + half.T - np.diag(half.diagonal())
    if basis is None:
        return plain
    gram: Array = basis.T @ plain @ basis
    doubtful = abs(plain.diagonal()) @ np.square(basis) > _MOST_CANCELLATION * abs(gram.diagonal())
    if doubtful.any():
        chosen = np.ascontiguousarray(basis[:, doubtful])
        moments = sum(part.T @ (part @ chosen * weights[rows, None]) for rows, part in panels_of(x))
        gram[:, doubtful] = exact = basis.T @ moments
        gram[doubtful] = exact.T
    return gram


def lengths(x: Matrix, root: Array) -> Array:
    """Return the length of each row of X W."""
    if not is_sparse(x):
        return _lengths_by_panels(x, root)
    squares, sizes = np.empty((2, x.shape[0]))
    _quadratic_forms(*_entries(x), root @ root.T, squares, sizes)
    doubtful = sizes > _MOST_CANCELLATION * squares
    found = np.sqrt(abs(squares))
    found[doubtful] = _lengths_by_panels(x[doubtful], np.ascontiguousarray(root))
    return np.asarray(found)


def _lengths_by_panels(x: Matrix, root: Array) -> Array:
    squares = np.empty(x.shape[0])
    for rows, part in panels_of(x):
        squares[rows] = column_squares((part @ root).T)
    return np.sqrt(squares)


def moved_by(x: Matrix, directions: Array) -> Mask:
    """Say which rows' eta changes, beyond rounding, along any of these columns of coefficients."""
    along = compressed(directions) if is_sparse(x) else directions
    sizes, moved = abs(along), np.empty(x.shape[0], bool)
    for rows, part in panels_of(x):
        moved[rows] = (abs(part @ along) > 1e-7 * (abs(part) @ sizes)).sum(axis=1)
    return moved


def root_of(x: Matrix, weights: Array, basis: Array | None = None) -> Root:
    """Factor Z = X T with these weights on its rows, and find the columns that are aliased."""
    with np.errstate(all="ignore"):
        gram = gram_of(x, weights, basis)
        live = gram.diagonal() > 1e-250
        # The empty cells of crossed factors are the usual aliased columns, and need no QR.
        plain = live.all() or (basis is None and not (weights @ abs(x[:, ~live])).any())
        quick = root_of_gram(gram[np.ix_(live, live)]) if plain else None
    if quick:
        inverse = np.zeros((len(live), len(quick.inverse)))
        inverse[live] = quick.inverse
        return Root(inverse, np.flatnonzero(~live), np.eye(len(live))[:, ~live])
    if is_sparse(x):
        if basis is None and not (plain and np.isfinite(gram).all()):
            raise InputError(
                "A column's values are too large or too small to be squared. With factors of many "
                "levels, rescale any column whose size is beyond 1e-120 to 1e120."
            )
        if sketched := _root_by_sketch(x, weights, basis):
            return sketched
        basis = np.eye(len(live)) if basis is None else basis  # which makes each panel dense
    panels = (
        (part if basis is None else part @ basis) * np.sqrt(weights[rows, None])
        for rows, part in panels_of(x)
    )
    return root_of_rows(panels, len(live), _ALIASED)


def _root_by_sketch(x: Matrix, weights: Array, basis: Array | None) -> Root | None:
    """Random sums of the rows have their null space, and nearly their factor (Meng et al., 2014).

    So QR needs only a few rows for each column, and Cholesky's method mends what is left. Returns
    None if rounding has left too much for that.
    """
    generator, (count, width) = np.random.default_rng(0), x.shape
    height, roots, parts = width + 16, np.sqrt(weights), []
    for _ in range(_SKETCHES):
        places, factors = generator.integers(height, size=count), generator.normal(size=count)
        part = group_sums(x, places, factors * roots, height).toarray()
        parts.append(part if basis is None else part @ basis)
    rough = root_of_rows([np.vstack(parts)], parts[0].shape[1], _ALIASED)
    gram = gram_of(x, weights, rough.inverse if basis is None else basis @ rough.inverse)
    mending = root_of_gram(gram)
    return mending and rough._replace(inverse=rough.inverse @ mending.inverse)


def _entries(x: Matrix) -> tuple[Any, Any, Array]:
    """Return where each row starts, the columns and the values, in the types that kernels take."""
    return x.indptr.astype(np.int64, copy=False), x.indices.astype(np.int32, copy=False), x.data


@kernel
def _add_products(starts: Any, columns: Any, values: Array, weights: Array, half: Array) -> None:
    """Add the product of each pair of entries in a row to one of its two places in the Gram."""
    for i in range(len(weights)):
        stop = np.uint64(starts[i + 1])  # unsigned, to spare the test for a negative index
        for a in range(np.uint64(starts[i]), stop):
            line, scaled = half[np.uint32(columns[a])], weights[i] * values[a]
            for b in range(a, stop):
                line[np.uint32(columns[b])] += scaled * values[b]


@kernel
def _quadratic_forms(
    starts: Any, columns: Any, values: Array, matrix: Array, forms: Array, sizes: Array
) -> None:
    """Find x^T C x for each row x, and the sum of the terms on its diagonal."""
    for i in range(len(forms)):
        size = across = 0.0
        for a in range(starts[i], starts[i + 1]):
            line = matrix[columns[a]]
            size += values[a] ** 2 * line[columns[a]]
            for b in range(starts[i], a):
                across += values[a] * values[b] * line[columns[b]]
        forms[i], sizes[i] = size + 2 * across, size
