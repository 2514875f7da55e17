"""Least squares by iterative refinement of the normal equations.

The step is C A^T W (b - A x), where C approximates the inverse of A^T W A. The fixed point depends
only on how well the gradient is computed, so with that in doubled precision the answer is the
rounded exact solution whenever C is good enough to converge at all (Björck, 1987).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from betahat.core.values import Array
from betahat.linalg.doubled import Doubled, add
from betahat.linalg.normal import Normal
from betahat.linalg.sparse import Sparse
from betahat.linalg.triangular import EPS

MOST_STEPS = 60

#: Steps this small beside the solution leave nothing to gain, in doubled and in plain precision.
_DOUBLED_GOAL, _PLAIN_GOAL = 1e-27, 1e-12

#: Takes x, and returns the step from there and the residuals b - A x.
Correction = Callable[[Doubled], tuple[Array, Array]]

#: Takes x, and returns the residuals r = b - A x and the gradient A^T w r.
Sweep = Callable[[Doubled], tuple[Array, Array]]


class Refined(NamedTuple):
    """A solution, its residuals, and the last relative step."""

    solution: Doubled
    residuals: Array
    change: float


def refine(
    correct: Correction, start: Doubled, lengths: Array, goal: float = _DOUBLED_GOAL
) -> Refined:
    """Take steps until they fall below `goal` beside the solution, or stop shrinking.

    `lengths` are those of the columns, by which the unknowns are compared.
    """
    solution, least, failures = start, np.inf, 0
    for _ in range(MOST_STEPS):
        step, residuals = correct(solution)
        solution = add(solution, step)
        size = float(np.abs(step * lengths).max())
        largest = float(np.abs(residuals).max())  # the only scale, if the solution is zero
        whole = max(float(np.abs(solution[0] * lengths).max()), EPS * largest)
        # Near the limit of conditioning one step can grow, although the next ones converge.
        least, failures = min(least, size), 0 if size < least / 2 else failures + 1
        if not size > goal * whole or failures > (2 if size > EPS * whole else 0):
            break
    return Refined(solution, residuals, size and size / max(whole, 1e-8 * largest))


def solve_sparse(
    matrix: Sparse, normal: Normal, right: Array, weights: Array, sweep: Sweep | None = None
) -> Refined:
    """Minimise sum w (b - A x)^2, given the factored normal equations of sqrt(w) A.

    With a `sweep` in doubled precision the answer is exact; without, it is as good as one by QR.
    """

    def plain(x: Doubled) -> tuple[Array, Array]:
        residuals = right - matrix.times(x[0])
        return residuals, matrix.transposed_times(weights * residuals)

    def correct(x: Doubled) -> tuple[Array, Array]:
        residuals, gradient = (sweep or plain)(x)
        return normal.solve(gradient), residuals

    start = normal.solve(matrix.transposed_times(weights * right)), np.zeros(matrix.shape[1])
    if not sweep:
        return refine(correct, start, normal.lengths, _PLAIN_GOAL)
    step, residuals = correct(start)
    solution = add(start, step)
    if _is_last(step * normal.lengths, solution[0] * normal.lengths, residuals):
        return Refined(solution, residuals, 0.0)
    return refine(correct, solution, normal.lengths)


def _is_last(step: Array, solution: Array, residuals: Array) -> bool:
    """Say whether a first step shows that a second would change no digit of any coefficient.

    Each step is smaller than the last by about the share that the first is of the solution. A
    margin of a thousand allows for that to vary. The residuals are those from before the step.
    """
    size, sizes = np.abs(step).max(), np.abs(solution)
    resolved = not size or 1e3 * size < EPS * sizes.min() * (sizes.max() / size)
    return bool(resolved and size < _PLAIN_GOAL * np.abs(residuals).max())
