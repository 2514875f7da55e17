"""Dense linear algebra on the triangular factor R of a least-squares problem.

For min |A u + b| the matrix holds the factor of [A b], so its last column is Q^T b. Golub and
Van Loan, *Matrix Computations*, chapters 5 and 6, has all of these methods.
"""

from __future__ import annotations

import math

from betahat.core.values import Array
from betahat.solvers.jit import inline, kernel, vector_kernel


@vector_kernel
@inline
def dot(a: Array, b: Array) -> float:
    """Return the sum of a[i] b[i] over the length of `a`."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@vector_kernel
@inline
def add_multiple(target: Array, factor: float, source: Array) -> None:
    """Add factor * source to `target`, over the length of `target`."""
    for i in range(len(target)):
        target[i] += factor * source[i]


@kernel
@inline
def copy(target: Array, source: Array) -> None:
    """Fill `target` from the start of `source`."""
    for i in range(target.size):
        target.flat[i] = source.flat[i]


@kernel
@inline
def clear(target: Array) -> None:
    """Fill `target` with zeros."""
    for i in range(target.size):
        target.flat[i] = 0.0


@kernel
def length(a: Array) -> float:
    """Return the Euclidean norm, even where the squares would overflow or underflow."""
    squares = dot(a, a)
    if 1e-280 < squares < 1e280 or math.isnan(squares):
        return math.sqrt(squares)
    unit, total = (2.0**-600 if squares > 1 else 2.0**600), 0.0
    for value in a:
        total += (value * unit) ** 2
    return math.sqrt(total) / unit


@kernel
def add_row(r: Array, row: Array) -> None:
    """Update R for one more row of [A b], by Givens rotations. `row` is left zero."""
    for j in range(len(row)):
        if row[j] != 0:
            radius = math.sqrt(r[j, j] ** 2 + row[j] ** 2)
            if not 1e-140 < radius < 1e140:
                radius = math.hypot(r[j, j], row[j])
            cosine, sine = r[j, j] / radius, row[j] / radius
            upper, lower = r[j, j:], row[j:]
            for k in range(len(upper)):
                a, b = upper[k], lower[k]
                upper[k], lower[k] = cosine * a + sine * b, cosine * b - sine * a
            row[j] = 0.0


@kernel
def hold(r: Array, j: int, row: Array) -> None:
    """Take column j out of A, so that u[j] = 0 in the solution. `row` is working space."""
    for k in range(len(row)):
        row[k] = r[j, k] if k > j else 0.0
        r[j, k] = r[k, j] = 0.0
    r[j, j] = 1.0
    add_row(r, row)


@kernel
def add_block(r: Array, columns: Array, count: int) -> None:
    """Update R for `count` more rows, by Householder reflections that overwrite `columns`."""
    for j in range(len(r)):
        v = columns[j, :count]
        size = length(v)
        if not size < 1e-300:
            diagonal = -math.copysign(math.hypot(r[j, j], size), r[j, j])
            # The reflection is I - tau (1, v)(1, v)^T once v is scaled, so nothing is squared.
            tau, inverse = 1 - r[j, j] / diagonal, 1 / (r[j, j] - diagonal)
            for i in range(count):
                v[i] *= inverse
            r[j, j] = diagonal
            for k in range(j + 1, len(r)):
                projection = tau * (r[j, k] + dot(v, columns[k]))
                r[j, k] -= projection
                add_multiple(columns[k, :count], -projection, v)


@vector_kernel
def add_products(gram: Array, columns: Array, count: int) -> None:
    """Add `count` more rows to the upper triangle of [A b]^T [A b]."""
    last = len(gram) - 1
    for j in range(0, last + 1, 2):
        for k in range(j, last + 1, 2):
            # Two columns by two, which halves the loads. An odd column out is taken twice.
            j2, k2 = min(j + 1, last), min(k + 1, last)
            a, b, c, d = columns[j], columns[j2], columns[k], columns[k2]
            ac = ad = bc = bd = 0.0
            for i in range(count):
                ac += a[i] * c[i]
                ad += a[i] * d[i]
                bc += b[i] * c[i]
                bd += b[i] * d[i]
            gram[j, k] += ac
            if k2 > k:
                gram[j, k2] += ad
                gram[j2, k2] += bd
            if k > j:
                gram[j2, k] += bc


@kernel
def cholesky(r: Array, gram: Array) -> bool:
    """Factor a Gram matrix into R, and say whether its entries held enough digits for that."""
    p = len(r) - 1
    copy(r, gram)
    for j in range(p):
        if not (1e-280 < gram[j, j] < 1e280 and r[j, j] > 1e-11 * gram[j, j]):
            return False
        row, inverse = r[j, j:], 1 / math.sqrt(r[j, j])
        for k in range(len(row)):
            row[k] *= inverse
        for k in range(j + 1, p + 1):
            add_multiple(r[k, k:], -r[j, k], r[j, k:])
    r[p, p] = math.sqrt(max(r[p, p], 0.0))
    return True


@kernel
def solve_upper(r: Array, u: Array) -> None:
    """Replace u by R^-1 u."""
    for j in range(len(u) - 1, -1, -1):
        u[j] = (u[j] - dot(u[j + 1 :], r[j, j + 1 :])) / r[j, j]


@kernel
def solve_lower(r: Array, u: Array) -> None:
    """Replace u by R^-T u."""
    for j in range(len(u)):
        u[j] /= r[j, j]
        add_multiple(u[j + 1 :], -u[j], r[j, j + 1 :])


@kernel
def minimiser(r: Array, u: Array) -> None:
    """Set u to the vector that minimises |A u + b|."""
    for j in range(len(u)):
        u[j] = -r[j, len(u)]
    solve_upper(r, u)
