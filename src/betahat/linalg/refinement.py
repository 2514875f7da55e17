"""Least squares by iterative refinement of the normal equations.

The step is C A^T W (b - A x), where C approximates the inverse of A^T W A. The fixed point depends
only on how well the gradient is computed, so with that in doubled precision the answer is the
rounded exact solution whenever C is good enough to converge at all (Björck, 1987).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from betahat.core.values import Array
from betahat.linalg.doubled import Doubled, add, doubled_sums, multiply
from betahat.linalg.normal import Normal
from betahat.linalg.sparse import Sparse, sums
from betahat.linalg.triangular import EPS

MOST_STEPS = 60

#: Steps this small beside the solution leave nothing to gain, in doubled and in plain precision.
_DOUBLED_GOAL, _PLAIN_GOAL = 1e-27, 1e-12

#: Takes x, and returns the step from there and the residuals b - A x.
Correction = Callable[[Doubled], tuple[Array, Array]]


class Refined(NamedTuple):
    """A solution, its residuals, the passes made over the data, and the last relative step."""

    solution: Doubled
    residuals: Array
    passes: int
    change: float


def refine(
    correct: Correction, start: Doubled, lengths: Array, goal: float = _DOUBLED_GOAL
) -> Refined:
    """Take steps until they fall below `goal` beside the solution, or stop shrinking.

    `lengths` are those of the columns, by which the unknowns are compared.
    """
    solution, least, failures = start, np.inf, 0
    for passes in range(1, MOST_STEPS + 1):  # noqa: B007
        step, residuals = correct(solution)
        solution = add(solution, step)
        size = float(np.abs(step * lengths).max())
        largest = float(np.abs(residuals).max())  # the only scale, if the solution is zero
        whole = max(float(np.abs(solution[0] * lengths).max()), EPS * largest)
        # Near the limit of conditioning one step can grow, although the next ones converge.
        least, failures = min(least, size), 0 if size < least / 2 else failures + 1
        if not size > goal * whole or failures > (2 if size > EPS * whole else 0):
            break
    return Refined(solution, residuals, passes, size and size / max(whole, 1e-8 * largest))


def solve_sparse(
    matrix: Sparse, normal: Normal, right: Array, weights: Array, *, doubled: bool
) -> Refined:
    """Minimise sum w (b - A x)^2, given the factored normal equations of sqrt(w) A.

    Without `doubled` the answer is as good as one by QR, at a tenth of the cost of the exact one.
    """
    width, w = matrix.shape[1], weights

    def plain(x: Doubled) -> tuple[Array, Array]:
        residuals = right - matrix.times(x[0])
        return normal.solve(matrix.transposed_times(w * residuals)), residuals

    def exact(x: Doubled) -> tuple[Array, Array]:
        residuals = sparse_residuals(matrix, x, right)
        high, low = multiply(residuals, w)
        terms = multiply((high[matrix.rows], low[matrix.rows]), matrix.values)
        return normal.solve(doubled_sums(matrix.columns, terms, width)[0]), residuals[0]

    start = normal.solve(matrix.transposed_times(w * right)), np.zeros(width)
    lengths = np.sqrt(sums(matrix.columns, w[matrix.rows] * matrix.values**2, width))
    return refine(exact, start, lengths) if doubled else refine(plain, start, lengths, _PLAIN_GOAL)


def sparse_residuals(matrix: Sparse, x: Doubled, right: Array) -> Doubled:
    """Return b - A x."""
    terms = multiply((-x[0][matrix.columns], -x[1][matrix.columns]), matrix.values)
    return add(doubled_sums(matrix.rows, terms, matrix.shape[0]), right)
