"""Normal equations solved by conjugate gradients, where a sparse factor would fill in.

A large matrix with scattered entries has a factor that is nearly dense, but is usually so well
conditioned that some dozens of products with it solve the equations (Hestenes and Stiefel, 1952).
"""

from functools import cached_property

import numpy as np

from betahat.core.values import Array
from betahat.linalg.normal import Normal, factor
from betahat.linalg.sparse import Sparse, irregular, sums
from betahat.linalg.triangular import SAFE_INFLATION, zero_columns

#: With fewer columns, even a dense factor takes only some milliseconds.
NARROWEST = 500

#: The residual must fall by this factor, at a rate that would get there in this many steps.
REDUCTION, MOST_STEPS = 1e-15, 800

#: Only by a chance of about 1e-8 would a vector have less than this share in a null space.
_PROOF = 1e-10


def iterate_or_factor(matrix: Sparse) -> Normal:
    """Return conjugate gradients if they prove that they work, and a factor if not."""
    if matrix.shape[1] >= NARROWEST:
        normal = ConjugateGradients(matrix)
        if normal.has_full_rank():
            return normal
    return factor(matrix)


class ConjugateGradients:
    """Works with the columns scaled to unit length. Variances still need a factor."""

    def __init__(self, matrix: Sparse) -> None:
        self.lengths = np.sqrt(sums(matrix.columns, matrix.values**2, matrix.shape[1]))
        self.dependencies = zero_columns(self.lengths)
        self._matrix, self._scale = matrix, 1 / np.where(self.lengths, self.lengths, np.inf)
        # Products run faster along the columns, which are longer than the rows.
        self._columns = matrix.scaled_columns(self._scale).to_scipy().tocsc()

    def has_full_rank(self) -> bool:
        """An irregular vector has a part in any null space, and so no solution or a huge one."""
        solution = self._iterate(irregular(len(self.lengths)) * (self.lengths > 0), _PROOF)
        return solution is not None and bool(np.abs(solution).max() < SAFE_INFLATION)

    def solve(self, right: Array) -> Array:
        solution = self._iterate(right * self._scale, REDUCTION) if right.ndim == 1 else None
        return self._factor.solve(right) if solution is None else solution * self._scale

    def variances(self, combinations: Sparse) -> Array:
        return self._factor.variances(combinations)

    @cached_property
    def _factor(self) -> Normal:
        return factor(self._matrix)

    def _iterate(self, right: Array, reduction: float) -> Array | None:
        """Return the solution, or None as soon as progress proves too slow."""
        size = np.abs(right).max() or 1.0
        solution, residual, transposed = np.zeros(len(right)), right / size, self._columns.T
        direction, square, steps = residual, residual @ residual, 0
        first = square
        while not square <= reduction**2 * first:
            if not square < 1e3 * REDUCTION ** (2 * steps / MOST_STEPS) * first:
                return None
            image = transposed @ (self._columns @ direction)
            distance = square / (direction @ image)
            solution, residual = solution + distance * direction, residual - distance * image
            previous, square, steps = square, residual @ residual, steps + 1
            direction = residual + square / previous * direction
        return solution * size
