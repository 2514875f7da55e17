"""The shortest solution of a problem with more columns than rows.

It is x = A^T (A A^T)^-1 b for independent rows. Rows that depend on others are first made
consistent with them, by least squares, and then left out.
"""

from typing import Protocol

import numpy as np

from betahat.core.values import Array
from betahat.linalg.doubled import Doubled
from betahat.linalg.graded import pseudo_inverse, rank_when_balanced
from betahat.linalg.iterative import iterate_or_factor
from betahat.linalg.normal import factor
from betahat.linalg.refinement import Refined, refine
from betahat.linalg.sparse import Sparse, irregular, sums
from betahat.linalg.triangular import Dependencies, root_of_gram, root_of_rows
from betahat.solvers.linear.design import of_matrix
from betahat.solvers.linear.passes import residuals_at
from betahat.solvers.linear.solution import NO_WEIGHTS, Solved, checked
from betahat.solvers.linear.sparse import solve_exactly, sparse_sweep

#: A part of a vector that is larger than this is lost to the null space, and not to rounding.
_LOST = 1e-9


class _Rows(Protocol):
    """A matrix A, the dependencies among its rows, and the pseudo-inverse L of the others."""

    dependencies: Dependencies
    lengths: Array

    def lift(self, b: Array) -> Array:
        """Return L b."""

    def lower(self, x: Array) -> Array:
        """Return L^T x."""

    def residuals(self, b: Array, x: Doubled) -> Array:
        """Return b - A x, correctly rounded."""


class DenseRows:
    """Keeps L^T as M B: with M the inverse of A A^T and B = A where that is safe, else M = I."""

    def __init__(self, matrix: Array) -> None:
        matrix, count = matrix.copy(), len(matrix)  # errors are worked out later
        self._design, self.lengths = of_matrix(matrix), np.abs(matrix).max(axis=0)
        with np.errstate(all="ignore"):
            root = root_of_gram(matrix @ matrix.T)
        if root:
            self._mixing, self._rows = root.inverse @ root.inverse.T, matrix
        else:
            root = rank_when_balanced(matrix.T, root_of_rows([matrix.T], count))
            kept = np.setdiff1d(np.arange(count), root.aliased)
            self._mixing, self._rows = np.eye(count)[:, kept], pseudo_inverse(matrix[kept].T)[0]
        self.dependencies = root.dependencies(np.arange(count))

    def lift(self, b: Array) -> Array:
        return np.asarray(b @ self._mixing @ self._rows)

    def lower(self, x: Array) -> Array:
        return np.asarray(self._mixing @ (self._rows @ x))

    def residuals(self, b: Array, x: Doubled) -> Array:
        return residuals_at(self._design, b, *x)


class SparseRows:
    def __init__(self, matrix: Sparse) -> None:
        self._matrix, self._normal = matrix, iterate_or_factor(matrix.transposed())
        self.dependencies = self._normal.dependencies
        self.lengths = sums(matrix.columns, np.abs(matrix.values), matrix.shape[1])

    def lift(self, b: Array) -> Array:
        return self._matrix.transposed_times(self._normal.solve(b))

    def lower(self, x: Array) -> Array:
        return self._normal.solve(self._matrix.times(x))

    def residuals(self, b: Array, x: Doubled) -> Array:
        return sparse_sweep(self._matrix, b, NO_WEIGHTS, x)[0]


class _Shortest:
    """The linear map from b to the shortest solution, which is also the `Spread` of that."""

    def __init__(self, rows: _Rows, variances: Array) -> None:
        self._rows, self._variances = rows, variances
        if rows.dependencies:
            places, values = zip(*rows.dependencies.values(), strict=True)
            columns = np.repeat(np.arange(len(places)), [len(place) for place in places])
            shape = len(variances), len(places)
            self._null = Sparse.of(np.concatenate(places), columns, np.concatenate(values), shape)
            self._normal = factor(self._null.scaled_rows(np.sqrt(variances)))
        # What the data determine is recovered from A v, for a v with no special structure.
        size = len(rows.lengths)
        self._probe = (2 + irregular(size)) / np.where(rows.lengths, rows.lengths, 1)
        image = rows.residuals(np.zeros(len(variances)), (-self._probe, np.zeros(size)))
        self._null_vector = self._probe - self.of(image).solution[0]
        self.undetermined = np.flatnonzero(np.abs(self._null_vector) > _LOST * self._probe)

    def of(self, b: Array) -> Refined:
        target, zeros = self._consistent(b), np.zeros(len(self._rows.lengths))

        def correct(x: Doubled) -> tuple[Array, Array]:
            residuals = self._rows.residuals(target, x)
            return self._rows.lift(residuals), residuals

        found = checked(refine(correct, (zeros, zeros), self._rows.lengths))
        return found._replace(residuals=self._rows.residuals(b, found.solution))

    def covariance(self) -> Array:
        return np.array([self._covariance_with(row) for row in np.eye(len(self._rows.lengths))])

    def errors(self) -> Array:
        errors = np.full(len(self._rows.lengths), np.inf)
        for k in np.setdiff1d(np.arange(len(errors)), self.undetermined):
            errors[k] = self.errors_at(np.eye(1, len(errors), k))[0]
        return errors

    def errors_at(self, rows: Array) -> Array:
        errors = np.sqrt([abs(row @ self._covariance_with(row)) for row in rows])
        arbitrary = np.abs(rows @ self._null_vector) > _LOST * (np.abs(rows) @ self._probe)
        return np.where(arbitrary, np.inf, errors)

    def _covariance_with(self, row: Array) -> Array:
        return self._rows.lift(self._consistent(self._variances * self._rows.lower(row)))

    def _consistent(self, b: Array) -> Array:
        """Return the nearest vector, in the weighted sense, that obeys the rows' dependencies."""
        if not self._rows.dependencies:
            return b
        v = self._variances
        return v * solve_exactly(self._null, self._normal, b / v, v).residuals


def solve_wide(rows: _Rows, right: Array, weights: Array) -> Solved:
    count = right.shape[1]
    shortest = _Shortest(rows, 1 / weights if weights.size else np.ones(count))
    found = [shortest.of(b) for b in right]
    return Solved(
        coefficients=np.array([each.solution[0] for each in found]),
        residuals=np.array([each.residuals for each in found]),
        rank=count - len(rows.dependencies),
        method="shortest solution",
        spread=shortest,
        dependencies={},
        undetermined=shortest.undetermined,
    )
