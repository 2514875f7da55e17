"""Factor the normal equations of a dense block of columns, and find those that are dependent.

With A = QR, everything here is kept as W = R^-1, for then (A^T A)^-1 = W W^T. R comes from the
Gram matrix A^T A where that is safe and from Householder QR where it is not.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from betahat.core.values import Array, Index

EPS = float(np.finfo(float).eps)

#: The most that sum_k (A^T A)[k, k] (A^T A)^-1[k, k] may be for a Cholesky factor to be used. This
#: sum of variance inflation factors is about the squared condition number of the scaled columns,
#: so standard errors keep 9 digits and each step of refinement gains as many.
SAFE_INFLATION = 1e7

#: A combination of unit columns is zero if it is this short beside its coefficients.
DEPENDENT = 8 * EPS

#: Rows that QR takes at once. Sums of equal terms, as in a constant column, round the same way at
#: every step, so its error can grow in proportion to this number.
QR_HEIGHT = 1024

#: For each aliased column, the columns of a combination that vanishes and their coefficients.
Dependencies = dict[int, tuple[Index, Array]]


class Root(NamedTuple):
    """A square root of the inverse of A^T A, with dependent columns set aside.

    Attributes:
        inverse: W, with a row for each column of A, which is zero for an aliased column.
        aliased: the columns that are combinations of earlier ones.
        null: for each of those a column v with A v = 0, and with 1 in the aliased place.
    """

    inverse: Array
    aliased: Index
    null: Array

    @classmethod
    def of_full_rank(cls, inverse: Array) -> "Root":
        return cls(inverse, np.zeros(0, np.intp), np.zeros((len(inverse), 0)))

    def dependencies(self, columns: Index) -> Dependencies:
        """Return the null vectors, given the place of each column in some larger matrix."""
        vectors = zip(columns[self.aliased].tolist(), self.null.T, strict=True)
        return {k: (columns[null != 0], null[null != 0]) for k, null in vectors}


def zero_columns(lengths: Array) -> Dependencies:
    """Return the dependencies of the columns that have no length."""
    return {int(k): (np.array([k]), np.ones(1)) for k in np.flatnonzero(lengths == 0)}


def root_of_gram(gram: Array) -> Root | None:
    """Factor A^T A by Cholesky's method, or return None where that loses too many digits."""
    try:
        inverse = invert_upper(np.linalg.cholesky(gram).T.astype(float, copy=False))
    except np.linalg.LinAlgError:
        return None
    inflation = np.einsum("k,kj,kj->", gram.diagonal(), inverse, inverse)
    return Root.of_full_rank(inverse) if inflation < SAFE_INFLATION else None


def root_of_rows(panels: Iterable[Array], width: int, floor: float = 0.0) -> Root:
    """Factor the matrix whose rows are those of the panels by QR, and find its rank.

    A column also counts as dependent if earlier ones leave no more than `floor` of its length.
    """
    upper, height = _triangle(panels, width)
    lengths = np.hypot.reduce(upper, axis=0)
    lengths[lengths == 0] = 1
    tolerance = DEPENDENT + height * EPS / 8
    inverse, aliased, null = _set_aside_dependent(upper / lengths, tolerance, floor)
    return Root(inverse / lengths[:, None], aliased, null * lengths[aliased] / lengths[:, None])


def invert_upper(upper: Array) -> Array:
    """Invert an upper triangular matrix by halves, so that nearly all the work is products."""
    if len(upper) <= 48:
        return np.linalg.inv(upper).astype(float, copy=False)
    half = len(upper) // 2
    inverse = np.zeros(upper.shape)
    top = inverse[:half, :half] = invert_upper(upper[:half, :half])
    bottom = inverse[half:, half:] = invert_upper(upper[half:, half:])
    inverse[:half, half:] = -(top @ upper[:half, half:]) @ bottom
    return inverse


def _triangle(panels: Iterable[Array], width: int) -> tuple[Array, int]:
    """Return R, and the most rows that were factored at once.

    The panels' triangles are merged in pairs, so that rounding grows only as log(rows).
    """
    pending: list[Array] = []
    step, height = max(QR_HEIGHT, 4 * width), 0
    parts = (panel[k : k + step] for panel in panels for k in range(0, len(panel), step))
    for count, panel in enumerate(parts, 1):
        height = max(height, len(panel))
        pending.append(_merged([panel]))
        while count % 2 == 0:
            pending[-2:] = [_merged(pending[-2:])]
            count //= 2
    upper = pending[0] if len(pending) == 1 else _merged([*pending, np.zeros((1, width))])
    return np.vstack([upper, np.zeros((width - len(upper), width))]), height


def _merged(blocks: list[Array]) -> Array:
    return np.asarray(np.linalg.qr(np.vstack(blocks), mode="r"))


def _set_aside_dependent(upper: Array, tolerance: float, floor: float) -> Root:
    """Take unit columns from left to right, keeping those that add a direction, as R's lm does.

    A column is judged by what is left of it beside the size of the combination that removes the
    rest, since rounding in that combination leaves as much even of a column that is dependent.
    """
    width = len(upper)
    inverse, rank = np.zeros((width, width)), 0
    aliased, null = [], []
    for k in range(width):
        combination = np.zeros(width)
        combination[:k], combination[k] = -inverse[:k, :rank] @ upper[:rank, k], 1
        remainder = upper[rank : k + 1, k]
        length, size = math.hypot(*remainder), float(np.abs(combination).sum())
        if length <= max(tolerance * size, floor):
            aliased.append(k)
            null.append(np.where(np.abs(combination) > math.sqrt(EPS) * size, combination, 0))
            null[-1][k] = 1
        else:
            inverse[:, rank] = combination / _reflect(upper[rank : k + 1, k:], length)
            rank += 1
    return Root(inverse[:, :rank], np.array(aliased, np.intp), np.reshape(null, (-1, width)).T)


def _reflect(block: Array, length: float) -> float:
    """Clear the first column of a block below its top, in place, and return that top entry."""
    if len(block) > 1:
        normal = block[:, 0].copy()
        normal[0] += math.copysign(length, normal[0])
        block -= np.outer(normal, normal @ block / (length * abs(normal[0])))
    return float(block[0, 0])
