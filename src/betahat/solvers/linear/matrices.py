"""Minimise sum w (b - A x)^2 for a dense or a sparse matrix A.

`right` is C-contiguous, with a row for each right-hand side b. `weights` has an entry for each row
of A, or is empty. Every number must be finite.
"""

import numpy as np

from betahat.core.errors import ConvergenceError
from betahat.core.values import Array
from betahat.linalg.iterative import iterate_or_factor
from betahat.linalg.sparse import Sparse
from betahat.solvers.linear.design import of_matrix
from betahat.solvers.linear.solution import NO_WEIGHTS, Solved, checked
from betahat.solvers.linear.sparse import SparseSpread, solve_exactly
from betahat.solvers.linear.tall import powers_of_two, solve_carefully, solve_quickly

#: A sparse matrix of at most this many cells gets the dense methods if its rank is in doubt.
_SMALL = 4_000_000

#: Each right-hand side takes a pass over the matrix. For more, it pays to lay that out by columns.
_FEW_SIDES = 8


def solve_dense(matrix: Array, right: Array, weights: Array = NO_WEIGHTS) -> Solved:
    """Solve for a matrix of any shape, setting aside each column that earlier ones determine."""
    if len(right) > _FEW_SIDES:
        matrix = np.asfortranarray(matrix)
    if solved := solve_quickly(of_matrix(matrix), right, weights):
        return solved
    scales = 1 / powers_of_two(np.maximum(matrix.max(axis=0), -matrix.min(axis=0)))
    return solve_carefully(of_matrix(matrix, scales), right, weights)


def solve_matrix(matrix: Array | Sparse, right: Array, weights: Array = NO_WEIGHTS) -> Solved:
    """Like `solve_dense`, except that a wide system gets its shortest solution."""
    if isinstance(matrix, Sparse):
        return _solve_stored(matrix, right, weights)
    if len(matrix) >= matrix.shape[1]:
        return solve_dense(matrix, right, weights)
    from betahat.solvers.linear.wide import DenseRows, solve_wide

    return solve_wide(DenseRows(matrix), right, weights)


def _solve_stored(matrix: Sparse, right: Array, weights: Array) -> Solved:
    """Only the dense methods can tell badly scaled rows from lack of rank."""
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
    return solve_matrix(matrix.dense_rows(np.arange(height)), right, weights)


def _solve_sparse(matrix: Sparse, right: Array, weights: Array) -> Solved:
    height, width = matrix.shape
    if height < width:
        from betahat.solvers.linear.wide import SparseRows, solve_wide

        return solve_wide(SparseRows(matrix), right, weights)
    weights = weights if weights.size else np.ones(height)
    normal = iterate_or_factor(matrix.scaled_rows(np.sqrt(weights)))
    found = [checked(solve_exactly(matrix, normal, b, weights)) for b in right]
    return Solved(
        coefficients=np.array([each.solution[0] for each in found]),
        residuals=np.array([each.residuals for each in found]),
        rank=width - len(normal.dependencies),
        method="sparse normal equations",
        spread=SparseSpread(normal, width),
        dependencies=normal.dependencies,
    )
