"""What every linear solver returns."""

from typing import NamedTuple, Protocol

import numpy as np

from betahat.core.errors import ConvergenceError
from betahat.core.values import Array
from betahat.linalg.refinement import Refined
from betahat.linalg.sparse import Index, Sparse
from betahat.linalg.triangular import Dependencies

NO_COLUMNS = np.zeros(0, np.intp)


class Spread(Protocol):
    """The covariance C of the coefficients, for noise of variance 1 at weight 1."""

    def solve(self, right: Array) -> Array:
        """Return C times a matrix."""

    def variances(self, combinations: Sparse) -> Array:
        """Return the diagonal of S C S^T, for a matrix S."""


class Solved(NamedTuple):
    """The solution, with a row of coefficients and of residuals for each right-hand side.

    Attributes:
        dependencies: the aliased columns, whose coefficients are zero here.
        undetermined: the coefficients that only the choice of the shortest solution fixes.
    """

    coefficients: Array
    residuals: Array
    rank: int
    passes: int
    spread: Spread
    dependencies: Dependencies
    undetermined: Index = NO_COLUMNS


def checked(found: Refined) -> Refined:
    """Refuse a solution whose refinement stalled with its leading digits still changing."""
    if not found.change <= 1e-7:
        raise ConvergenceError(
            "The columns are so nearly dependent that the solution cannot be computed in double "
            "precision. Remove redundant columns, or lower the degree."
        )
    return found
