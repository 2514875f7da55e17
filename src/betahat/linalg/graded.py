"""Dense matrices whose rows differ in size by many orders, as under very unequal weights.

Beside the large rows the others are lost in rounding, so ordinary QR finds such columns dependent.
"""

import numpy as np
from scipy.linalg import qr, solve_triangular

from betahat.core.values import Array
from betahat.linalg.triangular import Root, root_of_rows

#: Rows whose sizes lie within this many powers of two count as alike.
_ALIKE = 10


def rank_when_balanced(matrix: Array, found: Root) -> Root:
    """Look again for dependent columns with the rows scaled alike, and keep the higher rank."""
    if not found.aliased.size:
        return found
    sizes = _row_exponents(matrix)
    if np.ptp(sizes) <= _ALIKE:
        return found
    balanced = root_of_rows([np.ldexp(matrix, -sizes[:, None])], matrix.shape[1])
    return balanced if len(balanced.aliased) < len(found.aliased) else found


def pseudo_inverse(matrix: Array) -> Array:
    """Return (A^T A)^-1 A^T for independent columns, with errors small beside each row of A.

    That needs Householder QR with the large rows first and with column pivoting (Cox and Higham,
    "Stability of Householder QR factorization for weighted least squares problems", 1998).
    """
    inverse = np.zeros(matrix.shape[::-1])
    if matrix.size:
        rows = np.argsort(-np.abs(matrix).max(axis=1), kind="stable")
        q, r, columns = qr(matrix[rows], mode="economic", pivoting=True)
        inverse[np.ix_(columns, rows)] = solve_triangular(r, q.T)
    return inverse


def _row_exponents(matrix: Array) -> np.typing.NDArray[np.intc]:
    """Return log2 of each row's largest entry, once the columns have equal geometric means."""
    nonzero = matrix != 0
    logs = np.frexp(matrix)[1]
    columns = logs.sum(axis=0) // np.maximum(nonzero.sum(axis=0), 1)
    sizes = (logs - columns).max(axis=1, where=nonzero, initial=-9999)
    return np.asarray(np.where(nonzero.any(axis=1), sizes, sizes.max()), np.intc)
