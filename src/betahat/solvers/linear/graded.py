"""Dense problems whose rows differ so much in size that the normal equations lose the small ones.

Here the residuals are refined together with the solution, as the unknowns of the system
r + A x = b, A^T w r = 0 (Björck, "Iterative refinement of linear least squares solutions", 1967).
"""

import numpy as np

from betahat.core.values import Array, Index
from betahat.linalg.doubled import Doubled, two_sum
from betahat.linalg.graded import pseudo_inverse, remainder
from betahat.linalg.refinement import Refined, refine
from betahat.solvers.linear.design import Design
from betahat.solvers.linear.passes import residuals_at, sweep


class GradedProblem:
    """A design, factored from its weighted `matrix`, of whose columns only those `kept` count."""

    def __init__(self, design: Design, weights: Array, matrix: Array, kept: Index) -> None:
        self._design, self._weights = design, weights
        self._roots = np.sqrt(weights) if weights.size else np.ones(design.rows)
        self._inverse = np.zeros(matrix.shape[::-1])
        self._inverse[kept], self._basis = pseudo_inverse(matrix[:, kept])

    def root(self) -> Array:
        """Return W, with W W^T the inverse of A^T w A."""
        return np.asarray(np.linalg.qr(self._inverse.T, mode="r")).T

    def solve(self, b: Array, lengths: Array) -> Refined:
        design, roots, used = self._design, self._roots, self._roots > 0
        r, zeros, gradient = np.zeros(len(b)), np.zeros(len(lengths)), np.empty(len(lengths))

        def correct(x: Doubled) -> tuple[Array, Array]:
            target, lost = two_sum(b, -r)
            gap = residuals_at(design, target, *x) + lost
            sweep(design, r, self._weights, zeros, zeros, np.empty(len(b)), gradient)
            within = gradient @ self._inverse  # the part of r that the columns can still explain
            step = self._inverse @ (gap * roots + within)
            np.divide(remainder(self._basis, gap * roots) - within, roots, out=gap, where=used)
            r[:] += gap
            return step, r

        return refine(correct, (zeros, zeros), lengths)
