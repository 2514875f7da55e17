"""Dense matrices whose rows differ in size by many orders, as under very unequal weights.

Beside the large rows the others are lost in rounding, so ordinary QR finds such columns dependent.
"""

import numpy as np
from scipy.linalg import qr, solve_triangular

from betahat.core.values import Array
from betahat.linalg.triangular import Root, root_of_rows

#: Rows whose sizes lie within this many powers of two count as alike.
_ALIKE = 10

_Exponents = np.typing.NDArray[np.intc]


def rank_when_balanced(matrix: Array, found: Root) -> Root:
    """Look again for dependent columns with the rows scaled alike, and keep the higher rank."""
    if not found.aliased.size:
        return found
    sizes = _row_exponents(matrix)
    if np.ptp(sizes) <= _ALIKE:
        return found
    balanced = root_of_rows([np.ldexp(matrix, -sizes[:, None])], matrix.shape[1])
    return balanced if len(balanced.aliased) < len(found.aliased) else found


def pseudo_inverse(matrix: Array) -> tuple[Array, Array]:
    """Return (A^T A)^-1 A^T, and Q of A = QR, with errors small beside each row of A.

    The columns must be independent. This needs Householder QR with the large rows first and with
    column pivoting (Cox and Higham, "Stability of Householder QR factorization for weighted least
    squares problems", 1998).
    """
    inverse, basis = np.zeros(matrix.shape[::-1]), np.zeros(matrix.shape)
    if matrix.size:
        scales = -_column_exponents(matrix)
        scaled = np.ldexp(matrix, scales)
        rows = np.argsort(-np.abs(scaled).max(axis=1), kind="stable")
        q, r, columns = qr(scaled[rows], mode="economic", pivoting=True)
        inverse[np.ix_(columns, rows)] = np.ldexp(solve_triangular(r, q.T), scales[columns, None])
        basis[rows] = q
    return inverse, basis


def remainder(basis: Array, vector: Array) -> Array:
    """Return the part of a vector that is orthogonal to some orthonormal columns.

    Each projection leaves rounding error of the size of what it removed, for the next to remove.
    """
    while True:
        before, vector = vector, vector - basis @ (basis.T @ vector)
        if not np.abs(vector).max() < np.abs(before).max() / 2:
            return vector


def _column_exponents(matrix: Array) -> _Exponents:
    """Return log2 of each column's geometric mean, which a few large rows hardly move."""
    counts = np.maximum(np.count_nonzero(matrix, axis=0), 1)
    return np.asarray(np.frexp(matrix)[1].sum(axis=0) // counts, np.intc)


def _row_exponents(matrix: Array) -> _Exponents:
    """Return log2 of each row's largest entry, once the columns have equal geometric means."""
    nonzero = matrix != 0
    logs = np.frexp(matrix)[1] - _column_exponents(matrix)
    sizes = logs.max(axis=1, where=nonzero, initial=-9999)
    return np.asarray(np.where(nonzero.any(axis=1), sizes, sizes.max()), np.intc)
