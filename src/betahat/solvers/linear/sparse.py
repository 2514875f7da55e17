"""A sparse problem's errors, and the pass that lets its refinement reach the last digit."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from betahat.core.values import Array, Index
from betahat.linalg.doubled import Doubled
from betahat.linalg.normal import Normal
from betahat.linalg.refinement import Refined, solve_sparse
from betahat.linalg.sparse import Sparse
from betahat.solvers.jit import kernel
from betahat.solvers.linear.doubled import accumulate, multiply, two_sum


class SparseSpread(NamedTuple):
    """The `Spread` of `size` coefficients, from their normal equations."""

    normal: Normal
    size: int

    def covariance(self) -> Array:
        return self.normal.solve(np.eye(self.size))

    def errors(self) -> Array:
        return np.sqrt(self.normal.variances(Sparse.identity(self.size)))

    def errors_at(self, rows: Any) -> Array:
        stored = Sparse.of_dense(rows) if isinstance(rows, np.ndarray) else Sparse.of_scipy(rows)
        return np.sqrt(self.normal.variances(stored))


def solve_exactly(matrix: Sparse, normal: Normal, b: Array, weights: Array) -> Refined:
    return solve_sparse(matrix, normal, b, weights, partial(sparse_sweep, matrix, b, weights))


def sparse_sweep(matrix: Sparse, b: Array, weights: Array, x: Doubled) -> tuple[Array, Array]:
    """Return r = b - A x and A^T w r, both correctly rounded. `weights` may be empty."""
    residuals, sums = b.copy(), np.zeros((matrix.shape[1], 2))
    _sweep(matrix.rows, matrix.columns, matrix.values, weights, *x, residuals, sums)
    return residuals, sums[:, 0] + sums[:, 1]


@kernel
def _sweep(
    rows: Index,
    columns: Index,
    values: Array,
    weights: Array,
    x: Array,
    x_low: Array,
    residuals: Array,
    sums: Array,
) -> None:
    stop = 0
    while stop < len(rows):
        first, i = stop, rows[stop]
        r, r_low = residuals[i], 0.0
        while stop < len(rows) and rows[stop] == i:
            k = columns[stop]
            r, r_low = accumulate(r, r_low, multiply(x[k], x_low[k], -values[stop], 0.0))
            stop += 1
        r, r_low = two_sum(r, r_low)
        residuals[i] = r
        if len(weights):
            r, r_low = multiply(r, r_low, weights[i], 0.0)
        for entry in range(first, stop):
            k, term = columns[entry], multiply(r, r_low, values[entry], 0.0)
            sums[k, 0], sums[k, 1] = accumulate(sums[k, 0], sums[k, 1], term)
