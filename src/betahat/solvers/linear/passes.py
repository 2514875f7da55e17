"""Refine the solution of a dense problem, by passes over its rows in doubled precision.

Right-hand sides are the rows of an array. Weights have an entry for each row of A, or are empty.
The method is that of `linalg.refinement`, with a bound on the error that says when to stop.
"""

import math

import numpy as np

from betahat.core.values import Array
from betahat.linalg.refinement import MOST_STEPS
from betahat.linalg.triangular import EPS
from betahat.solvers.jit import allocating_kernel, kernel
from betahat.solvers.linear.design import Design, fill, new_tiles, to_user_basis
from betahat.solvers.linear.doubled import accumulate, add, multiply, two_sum
from betahat.solvers.triangular import add_multiple, clear, dot

#: Rows in a tile. Few enough for the cache, and not a power of two, which would crowd its sets.
TILE = 288

#: Steps that stop shrinking while still this large, beside the solution, have not converged.
_CONVERGED = 1e-12


@allocating_kernel
def refine(
    design: Design,
    right: Array,
    weights: Array,
    root: Array,
    lengths: Array,
    by_qr: bool,
    x: Array,
    residuals: Array,
) -> bool:
    """Refine the solutions, and say whether they converged.

    Args:
        root: W, with W W^T near the inverse of the weighted A^T A.
        lengths: those of the weighted columns.
        by_qr: whether W is exact for a matrix near A, and not just for one near A^T A. The error
            of a step then grows with its effect on the fitted values, and not with its own size.
        x: for each right-hand side, the high and low parts of a start, which are refined in place.
            A third row gets the solution in the user's basis.
    """
    size = len(root)
    contraction = total_inflation(root, lengths) * EPS * (4 + math.sqrt(design.rows) / 16)
    gradient, step, work = np.empty(size), np.empty(size), np.empty(root.shape[1])
    for side in range(len(right)):
        high, low, least, failures = x[side, 0], x[side, 1], np.inf, 0
        x[side, 2].fill(np.nan)
        for _ in range(MOST_STEPS):
            rss = sweep(design, right[side], weights, high, low, residuals[side], gradient)
            _apply_inverse(root, gradient, work, step)
            change = whole = 0.0
            for k in range(size):
                high[k], low[k] = add(high[k], low[k], (step[k], 0.0))
                change += abs(step[k]) * lengths[k]
                whole += abs(high[k]) * lengths[k]
            whole, effect = max(whole, EPS * math.sqrt(rss)), math.sqrt(dot(work, work))
            least, failures = min(least, change), 0 if change < least / 2 else failures + 1
            stuck = failures > (2 if change > EPS * whole else 0) or change <= EPS**2 * whole
            error = change if stuck else contraction * (effect if by_qr else change)
            exact = _finish(design, x[side], lengths, error + EPS**2 * whole)
            # The residuals are those before the step, so it must also have left them as they were.
            if stuck or (exact and effect**2 <= EPS * rss):
                break
        if not (exact or change <= _CONVERGED * max(whole, math.sqrt(rss))):
            return False
    return True


@kernel
def total_inflation(root: Array, lengths: Array) -> float:
    """Return the squared condition number of the scaled columns, or a little more."""
    inflation = 0.0
    for k in range(len(root)):
        inflation += lengths[k] ** 2 * dot(root[k], root[k])
    return inflation


@kernel
def _apply_inverse(root: Array, vector: Array, work: Array, result: Array) -> None:
    """Set `work` to W^T v and `result` to W W^T v."""
    clear(work)
    for k in range(len(root)):
        add_multiple(work, vector[k], root[k])
    for k in range(len(root)):
        result[k] = dot(work, root[k])


@allocating_kernel
def _finish(design: Design, x: Array, lengths: Array, error: float) -> bool:
    """Carry a solution to the user's basis, and say whether `error` is below its last digits."""
    high, low, bounds = np.empty(len(lengths)), np.empty(len(lengths)), np.empty(len(lengths))
    for k in range(len(high)):
        high[k], low[k], bounds[k] = x[0, k], x[1, k], error / lengths[k]
    to_user_basis(design, high, low, False)
    clear(low)
    to_user_basis(design, bounds, low, True)
    exact = True
    for k in range(len(high)):
        exact &= bounds[k] <= EPS / 4 * abs(high[k])
        # A coefficient that is truly zero shows as noise that changes from pass to pass.
        noise = abs(high[k]) <= bounds[k] and abs(high[k]) <= 4 * abs(high[k] - x[2, k])
        x[2, k] = 0.0 if noise else high[k]
    return exact


@allocating_kernel
def sweep(
    design: Design, b: Array, weights: Array, x: Array, x_low: Array, residuals: Array, g: Array
) -> float:
    """Set the residuals r = b - A x and the gradient g = A^T w r, and return the sum of w r^2.

    Each row of a tile keeps its own sums until the end, so that every loop vectorises. `g` may be
    empty, if it is not wanted.
    """
    size, height = len(x), min(TILE, design.rows)
    high, low = new_tiles(design, height, 0)
    r, r_low, zeros = np.empty(height), np.empty(height), np.zeros(height)
    sums, sums_low, rss = np.zeros((len(g), height)), np.zeros((len(g), height)), 0.0
    for first in range(0, design.rows, height):
        count = min(height, design.rows - first)
        fill(design, first, count, high, low)
        source, plain = b[first:], residuals[first : first + count]
        for i in range(count):
            r[i], r_low[i] = source[i], 0.0
        for k in range(size):
            _subtract(r, r_low, high[k], low[k] if len(low) else zeros, x[k], x_low[k], count)
        for i in range(count):
            r[i], r_low[i] = two_sum(r[i], r_low[i])
            plain[i] = r[i]
        if len(weights):
            source = weights[first:]
            for i in range(count):
                r[i], r_low[i] = multiply(r[i], r_low[i], source[i], 0.0)
        rss += dot(plain, r)
        for k in range(len(g)):
            a_low = low[k] if len(low) else zeros
            _add_products(sums[k], sums_low[k], high[k], a_low, r, r_low, count)
    _totals(sums, sums_low, g)
    return rss


def residuals_at(design: Design, b: Array, x: Array, x_low: Array) -> Array:
    """Return b - A x, correctly rounded."""
    residuals = np.empty(len(b))
    sweep(design, b, np.empty(0), x, x_low, residuals, np.empty(0))
    return residuals


@kernel
def _subtract(
    r: Array, r_low: Array, a: Array, a_low: Array, x: float, x_low: float, count: int
) -> None:
    for i in range(count):
        r[i], r_low[i] = accumulate(r[i], r_low[i], multiply(a[i], a_low[i], -x, -x_low))


@kernel
def _add_products(
    s: Array, s_low: Array, a: Array, a_low: Array, r: Array, r_low: Array, count: int
) -> None:
    for i in range(count):
        s[i], s_low[i] = accumulate(s[i], s_low[i], multiply(a[i], a_low[i], r[i], r_low[i]))


@kernel
def _totals(sums: Array, sums_low: Array, totals: Array) -> None:
    """Add up each row by folding it in half again and again, which vectorises."""
    for k in range(len(totals)):
        high, low, count = sums[k], sums_low[k], sums.shape[1]
        while count > 1:
            half = count // 2
            count -= half
            upper, upper_low = high[count:], low[count:]
            for i in range(half):
                high[i], low[i] = accumulate(high[i], low[i], (upper[i], upper_low[i]))
        totals[k] = high[0] + low[0]
