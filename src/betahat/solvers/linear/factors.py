"""Factor a narrow dense problem a tile of rows at a time, and solve it, all in machine code."""

import math

import numpy as np

from betahat.core.values import Array
from betahat.linalg.triangular import EPS, SAFE_INFLATION
from betahat.solvers.jit import allocating_kernel, kernel
from betahat.solvers.linear.design import Design, fill, new_tiles
from betahat.solvers.linear.passes import TILE, refine, total_inflation
from betahat.solvers.squares.weighting import absorb
from betahat.solvers.triangular import cholesky, clear, dot, solve_lower

#: Squared lengths of columns whose products, and the errors of those, stay in the range of a float.
SHORTEST, LONGEST = 1e-100, 1e100

FAILED, CHOLESKY, QR = range(3)


@allocating_kernel
def factor_and_solve(
    design: Design, right: Array, weights: Array, root: Array, x: Array, residuals: Array
) -> int:
    """Solve by Cholesky's method where that is safe, or else by QR, and return which was used.

    Both fail if the rank is in doubt. `root` gets the W for which W W^T is the inverse of A^T A.
    """
    size, method = len(root), CHOLESKY
    total = _absorb_rows(design, right, weights, method == CHOLESKY)
    for k in range(len(total)):
        if not SHORTEST < total[k, k] < LONGEST:
            return FAILED
    lengths, upper, inflation = np.empty(size), np.empty((size + 1, size + 1)), math.inf
    for k in range(size):
        lengths[k] = math.sqrt(total[k, k])
    if cholesky(upper, np.ascontiguousarray(total[: size + 1, : size + 1])):
        inflation = _invert(upper, lengths, root)
    if not inflation < SAFE_INFLATION:
        method = QR
        upper = total = _absorb_rows(design, right, weights, method == CHOLESKY)
        inflation = _invert(upper, lengths, root)
        # At worst each tile adds its rounding error to R, which could then hide a dependency.
        if not math.sqrt(inflation) * EPS * (TILE + design.rows / TILE) < 1e-3:
            return FAILED
    projected = np.empty(size)  # Q^T b
    for side in range(len(right)):
        for k in range(size):
            projected[k] = total[k, size + side]
        if method == CHOLESKY:
            solve_lower(upper, projected)
        for k in range(size):
            x[side, 0, k], x[side, 1, k] = dot(projected, root[k]), 0.0
    converged = refine(design, right, weights, root, lengths, method == QR, x, residuals)
    return method if converged else FAILED


@kernel
def _invert(upper: Array, lengths: Array, root: Array) -> float:
    """Set `root` to R^-1, and return the sum of the variance inflation factors."""
    clear(root)
    for k in range(len(root)):
        root[k, k] = 1.0
        solve_lower(upper, root[k])
    return total_inflation(root, lengths)


@allocating_kernel
def _absorb_rows(design: Design, right: Array, weights: Array, squared: bool) -> Array:
    """Return the Gram matrix of the weighted [A B] if `squared`, or else its factor R."""
    size, height = len(design.units), min(TILE, design.rows)
    high, low = new_tiles(design, height, len(right))
    total, roots = np.zeros((size + len(right), size + len(right))), np.empty(height)
    for first in range(0, design.rows, height):
        count = min(height, design.rows - first)
        fill(design, first, count, high, low)
        for side in range(len(right)):
            target, source = high[size + side], right[side, first:]
            for i in range(count):
                target[i] = source[i]
        if len(weights):
            source = weights[first:]
            for i in range(count):
                roots[i] = math.sqrt(source[i])
            for k in range(len(total)):
                target = high[k]
                for i in range(count):
                    target[i] *= roots[i]
        absorb(total, high, count, squared)
    return total
