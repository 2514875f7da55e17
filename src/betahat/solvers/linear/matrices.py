"""Solve for a matrix of any shape, dense or sparse, whose numbers are known to be finite."""

import numpy as np

from betahat.core.errors import ConvergenceError
from betahat.core.values import Array
from betahat.linalg.normal import factor
from betahat.linalg.refinement import solve_sparse
from betahat.linalg.sparse import Sparse
from betahat.solvers.linear.design import of_matrix
from betahat.solvers.linear.solution import Solved, checked
from betahat.solvers.linear.tall import powers_of_two, solve_carefully

#: A sparse matrix of at most this many cells gets the dense methods if its rank is in doubt.
_SMALL = 4_000_000


def solve_dense(matrix: Array, right: Array, weights: Array) -> Solved:
    if len(matrix) < matrix.shape[1]:
        from betahat.solvers.linear.wide import DenseRows, solve_wide

        return solve_wide(DenseRows(matrix), right, weights)
    scales = 1 / powers_of_two(np.maximum(matrix.max(axis=0), -matrix.min(axis=0)))
    return solve_carefully(of_matrix(matrix, scales), right, weights)


def solve_stored(matrix: Sparse, right: Array, weights: Array) -> Solved:
    """Solve for a sparse matrix. Only the dense methods can tell bad scaling from lack of rank."""
    height, width = matrix.shape
    small = height * width <= _SMALL
    try:
        with np.errstate(all="ignore"):
            solved = _solve_sparse(matrix, right, weights)
        if solved.rank == min(height, width) or not small:
            return solved
    except ConvergenceError:
        if not small:
            raise
    return solve_dense(matrix.dense_rows(np.arange(height)), right, weights)


def _solve_sparse(matrix: Sparse, right: Array, weights: Array) -> Solved:
    if matrix.shape[0] < matrix.shape[1]:
        from betahat.solvers.linear.wide import SparseRows, solve_wide

        return solve_wide(SparseRows(matrix), right, weights)
    weights = weights if weights.size else np.ones(matrix.shape[0])
    normal = factor(matrix.scaled_rows(np.sqrt(weights)))
    found = [checked(solve_sparse(matrix, normal, b, weights, doubled=True)) for b in right]
    return Solved(
        coefficients=np.array([each.solution[0] for each in found]),
        residuals=np.array([each.residuals for each in found]),
        rank=matrix.shape[1] - len(normal.dependencies),
        passes=sum(each.passes for each in found),
        spread=normal,
        dependencies=normal.dependencies,
    )
