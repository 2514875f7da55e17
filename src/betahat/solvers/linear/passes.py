"""The passes over the rows of a dense problem: for its Gram matrix, and to refine its solution.

Right-hand sides are the rows of an array. Weights have an entry for each row of A, or are empty.
The method is that of `linalg.refinement`, with a bound on the error that says when to stop.
"""

import math

import numpy as np

from betahat.core.values import Array
from betahat.linalg.refinement import MOST_STEPS
from betahat.linalg.triangular import EPS, SAFE_INFLATION
from betahat.solvers.jit import allocating_kernel, kernel
from betahat.solvers.linear.design import Design, fill, new_tiles, to_user_basis
from betahat.solvers.linear.doubled import accumulate, add, multiply, two_sum
from betahat.solvers.triangular import add_multiple, add_products, cholesky, clear, dot, solve_lower

#: Rows in a tile. Few enough for the cache, and not a power of two, which would crowd its sets.
TILE = 136

#: Squared lengths of columns whose products, and the errors of those, stay in the range of a float.
SHORTEST, LONGEST = 1e-100, 1e100

#: Steps that stop shrinking while still this large, beside the solution, have not converged.
_CONVERGED = 1e-12


@allocating_kernel
def solve_by_gram(
    design: Design, right: Array, weights: Array, root: Array, x: Array, residuals: Array
) -> int:
    """Solve by Cholesky's method and `refine`, or return 0 if that is not safe.

    Writes to `root` the W for which W W^T is the inverse of A^T A.
    """
    size = len(root)
    gram = _gram(design, right, weights)
    for k in range(len(gram)):
        if not SHORTEST < gram[k, k] < LONGEST:
            return 0
    upper, lengths, inflation = np.empty((size + 1, size + 1)), np.empty(size), 0.0
    if not cholesky(upper, np.ascontiguousarray(gram[: size + 1, : size + 1])):
        return 0
    clear(root)
    for k in range(size):
        root[k, k], lengths[k] = 1.0, math.sqrt(gram[k, k])
        solve_lower(upper, root[k])
        inflation += gram[k, k] * dot(root[k], root[k])
    if not inflation < SAFE_INFLATION:
        return 0
    gradient, work = np.empty(size), np.empty(size)
    for side in range(len(right)):
        for k in range(size):
            gradient[k] = gram[k, size + side]
        _apply_inverse(root, gradient, work, x[side, 0])
        clear(x[side, 1])
    return refine(design, right, weights, root, lengths, inflation, x, residuals)


@allocating_kernel
def _gram(design: Design, right: Array, weights: Array) -> Array:
    """Return the upper triangle of the weighted [A B]^T [A B]."""
    size, height = len(design.units), min(TILE, design.rows)
    high, low = new_tiles(design, height, len(right))
    gram, roots = np.zeros((size + len(right), size + len(right))), np.empty(height)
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
            for k in range(len(gram)):
                target = high[k]
                for i in range(count):
                    target[i] *= roots[i]
        add_products(gram, high, count)
    return gram


@allocating_kernel
def refine(
    design: Design,
    right: Array,
    weights: Array,
    root: Array,
    lengths: Array,
    inflation: float,
    x: Array,
    residuals: Array,
) -> int:
    """Refine the solutions, and return the passes taken, or 0 if they do not converge.

    Args:
        root: W, with W W^T near the inverse of the weighted A^T A.
        lengths: those of the weighted columns.
        inflation: the squared condition number of the scaled columns, or a little more.
        x: for each right-hand side, the high and low parts of a start, which are refined in place.
            A third row gets the solution in the user's basis.
    """
    size = len(root)
    contraction = inflation * EPS * (4 + math.sqrt(design.rows) / 16)
    gradient, step, work, passes = np.empty(size), np.empty(size), np.empty(root.shape[1]), 0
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
            passes, whole = passes + 1, max(whole, EPS * math.sqrt(rss))
            least, failures = min(least, change), 0 if change < least / 2 else failures + 1
            stuck = failures > (2 if change > EPS * whole else 0) or change <= EPS**2 * whole
            error = change * (1.0 if stuck else contraction) + EPS**2 * whole
            exact = _finish(design, x[side], lengths, error)
            # The residuals are those before the step, so it must also have left them as they were.
            if stuck or (exact and dot(work, work) <= EPS * rss):
                break
        if not (exact or change <= _CONVERGED * max(whole, math.sqrt(rss))):
            return 0
    return passes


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

    Each row of a tile keeps its own sums until the end, so that every loop vectorises.
    """
    size, height = len(x), min(TILE, design.rows)
    high, low = new_tiles(design, height, 0)
    r, r_low, zeros = np.empty(height), np.empty(height), np.zeros(height)
    sums, sums_low, rss = np.zeros((size, height)), np.zeros((size, height)), 0.0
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
        for k in range(size):
            a_low = low[k] if len(low) else zeros
            _add_products(sums[k], sums_low[k], high[k], a_low, r, r_low, count)
    _totals(sums, sums_low, g)
    return rss


def residuals_at(design: Design, b: Array, x: Array, x_low: Array) -> Array:
    """Return b - A x, correctly rounded."""
    residuals = np.empty(len(b))
    sweep(design, b, np.empty(0), x, x_low, residuals, np.empty(len(x)))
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
    for k in range(len(totals)):
        total = total_low = 0.0
        for i in range(sums.shape[1]):
            total, total_low = accumulate(total, total_low, (sums[k, i], sums_low[k, i]))
        totals[k] = total + total_low
