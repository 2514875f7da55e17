"""Gaussian elimination with partial pivoting (Golub and Van Loan, section 3.4).

Row j of the array holds column j of the matrix. Zeros are skipped, so a banded matrix costs n^2.
"""

from __future__ import annotations

import math

from betahat.core.values import Array
from betahat.solvers.jit import kernel, vector_kernel
from betahat.solvers.triangular import add_multiple


@kernel
def factorise(a: Array, pivots: Array) -> bool:
    """Replace A by L and U, where P A = L U. Return false if it is singular."""
    n = len(pivots)
    for j in range(n):
        column = a[j, :n]
        _eliminate(a, pivots, column, j)
        chosen = j
        for i in range(j + 1, n):
            if abs(column[i]) > abs(column[chosen]):
                chosen = i
        if not 0 < abs(column[chosen]) < math.inf:
            return False
        pivots[j] = chosen
        for k in range(j + 1 if chosen != j else 0):
            a[k, j], a[k, chosen] = a[k, chosen], a[k, j]
        inverse = 1 / column[j]
        for i in range(j + 1, n):
            column[i] *= inverse
    return True


@kernel
def solve(a: Array, pivots: Array, b: Array) -> None:
    """Replace b by A^-1 b, given the factors."""
    _eliminate(a, pivots, b, len(b))
    for j in range(len(b) - 1, -1, -1):
        b[j] /= a[j, j]
        add_multiple(b[:j], -b[j], a[j])


@vector_kernel
def _eliminate(a: Array, pivots: Array, b: Array, count: int) -> None:
    """Apply the first `count` exchanges and eliminations to b, four to each pass over it."""
    for k in range(count):
        other = int(pivots[k])
        b[k], b[other] = b[other], b[k]
    for first in range(0, count, 4):
        end = min(first + 4, count)
        for k in range(first, end):
            for i in range(k + 1, end if end == first + 4 else len(b)):
                b[i] -= b[k] * a[k, i]
        if end == first + 4 and (b[first] or b[first + 1] or b[first + 2] or b[first + 3]):
            w, x, y, z = b[first], b[first + 1], b[first + 2], b[first + 3]
            p, q, r, s = a[first, end:], a[first + 1, end:], a[first + 2, end:], a[first + 3, end:]
            rest = b[end:]
            for i in range(len(rest)):
                rest[i] -= w * p[i] + x * q[i] + y * r[i] + z * s[i]
