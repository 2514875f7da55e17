"""What every linear solver returns."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from betahat.core.errors import ConvergenceError
from betahat.core.values import Array, Index
from betahat.linalg.refinement import Refined
from betahat.linalg.sparse import PANEL_SIZE
from betahat.linalg.triangular import Dependencies
from betahat.solvers.linear.basis import Basis
from betahat.solvers.linear.sparse import SparseSpread

NO_COLUMNS = np.zeros(0, np.intp)
NO_WEIGHTS = np.zeros(0)


class Spread(Protocol):
    """The uncertainty of a solution, for noise of variance 1 at weight 1.

    Aliased columns count as absent, so their entries are zero.
    """

    def covariance(self) -> Array:
        """Return the covariance matrix of the coefficients."""

    def errors(self) -> Array:
        """Return the standard error of each coefficient."""

    def errors_at(self, rows: Array) -> Array:
        """Return the standard error of the fitted value at each of some new rows."""


class Solved(NamedTuple):
    """The solution, with a row of coefficients and of residuals for each right-hand side.

    Attributes:
        dependencies: the aliased columns, whose coefficients are zero here.
        undetermined: the coefficients that only the choice of the shortest solution fixes.
    """

    coefficients: Array
    residuals: Array
    rank: int
    method: str
    spread: Spread
    dependencies: Dependencies
    undetermined: Index = NO_COLUMNS

    def values_at(self, rows: Any) -> Array:
        """Return the fitted values at new rows, dense or sparse, for each right-hand side."""
        if isinstance(self.spread, Basis) and isinstance(rows, np.ndarray):
            return self.spread.values_at(rows)
        return np.asarray(rows @ self.coefficients.T).T

    def errors_at(self, rows: Any) -> Array:
        """Return the errors of `values_at`. Sparse rows are never made dense all at once."""
        if isinstance(rows, np.ndarray) or isinstance(self.spread, SparseSpread):
            return self.spread.errors_at(rows)
        errors, height = np.empty(rows.shape[0]), PANEL_SIZE // rows.shape[1] + 1
        for first in range(0, len(errors), height):
            part = slice(first, first + height)
            errors[part] = self.spread.errors_at(rows[part].toarray())
        return errors


def whiten(lower: Array, values: Array) -> Array:
    """Return L^-1 times a vector or matrix, which makes noise of covariance L L^T independent."""
    from scipy.linalg import solve_triangular

    return np.asarray(solve_triangular(lower, values, lower=True))


def checked(found: Refined) -> Refined:
    """Refuse a solution whose refinement stalled with its leading digits still changing."""
    if not found.change <= 1e-7:
        raise ConvergenceError(
            "The columns are so nearly dependent that the solution cannot be computed in double "
            "precision. Remove redundant columns, or lower the degree."
        )
    return found
