"""Normal equations too large for dense blocks, factored by SuperLU."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from betahat.core.errors import ConvergenceError
from betahat.core.values import Array, Index, Mask
from betahat.linalg import substitution
from betahat.linalg.sparse import Sparse, irregular
from betahat.linalg.triangular import DEPENDENT, EPS, zero_columns

#: Added to the unit diagonal of the Gram matrix, so that it can be factored whatever its rank.
RIDGE = 16 * EPS

#: Right-hand sides solved at once.
BATCH = 64


class SparseFactor:
    """The inverse of A^T A as a sparse LU factorisation, with the columns scaled to unit length.

    Where the Gram matrix is too ill-conditioned, it is the augmented matrix [[a I, A], [A^T, 0]]
    that is factored. With a near the least singular value of A, its condition number is that of A
    and not the square (Björck, Numerical Methods for Least Squares Problems, 1996).
    """

    def __init__(self, matrix: Sparse, gram: Any) -> None:
        self._arguments = matrix, gram
        lengths = self.lengths = np.sqrt(gram.diagonal())
        self._scale = 1 / np.where(lengths > 0, lengths, 1)
        unit = sparse.diags_array(self._scale)
        self._columns = (matrix.to_scipy() @ unit).tocsc()
        self._gram = (unit @ gram @ unit).tocsc()
        self.dependencies = zero_columns(lengths)
        self._factor_gram(np.flatnonzero(lengths))
        if not self._is_accurate():
            self._set_aside_dependent()

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseFactor, self._arguments  # SuperLU's own object cannot be pickled

    def solve(self, right: Array) -> Array:
        return np.asarray((self._solve_unit((right.T * self._scale).T).T * self._scale).T)

    def variances(self, combinations: Sparse) -> Array:
        if self._lu.shape[0] == len(self._kept) and (self._lu.perm_r == self._lu.perm_c).all():
            order = self._kept[np.argsort(self._lu.perm_c)]
            scaled = combinations.scaled_columns(self._scale).to_scipy()[:, order]
            return substitution.variances(self._lu.L, self._lu.U.diagonal(), scaled.T)
        count = combinations.shape[0]
        batches = np.split(np.arange(count), range(BATCH, count, BATCH))
        panels = (combinations.dense_rows(rows).T for rows in batches)
        return np.concatenate([(panel * self.solve(panel)).sum(axis=0) for panel in panels])

    def _solve_unit(self, right: Array) -> Array:
        padding = np.zeros((self._lu.shape[0] - len(self._kept), *right.shape[1:]))
        solution = np.zeros(right.shape)
        whole = self._lu.solve(np.concatenate([padding, right[self._kept]]))
        solution[self._kept] = self._multiplier * whole[len(padding) :]
        return solution

    def _factor_gram(self, kept: Index, ridge: float = RIDGE) -> None:
        gram = self._gram[:, kept][kept] + ridge * sparse.eye_array(len(kept))
        self._kept, self._multiplier = kept, 1.0
        self._lu = splu(gram.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})

    def _factor_accurately(self, kept: Index) -> None:
        self._factor_gram(kept)
        columns, identity = self._columns[:, kept], sparse.eye_array(self._columns.shape[0])
        for weight in (1e-6, 1e-10):
            if self._is_accurate():
                return
            augmented = sparse.block_array([[weight * identity, columns], [columns.T, None]])
            try:
                self._lu, self._multiplier = splu(augmented.tocsc()), -1 / weight
            except RuntimeError:  # exactly singular
                break
        if not self._is_accurate():
            raise ConvergenceError(
                "The columns of the sparse matrix are so nearly dependent that its rank cannot be "
                "told. Remove redundant columns, or pass it as a dense array."
            )

    def _is_accurate(self) -> bool:
        """Whether the factors invert A^T A along its weakest direction, by inverse iteration."""
        vector = irregular(len(self._scale))
        for _ in range(2):
            right = vector / np.linalg.norm(vector)
            vector = self._solve_unit(right)
        return bool(abs(np.square(self._columns @ vector).sum() / (right @ vector) - 1) < 1e-3)

    def _set_aside_dependent(self) -> None:
        """Drop the columns whose pivots are owed to the ridge, if they prove to be dependent."""
        kept, pivots = self._kept, self._pivots()
        self._factor_gram(kept, 8 * RIDGE)
        suspect: Mask = self._pivots() > 2 * pivots
        self._factor_accurately(kept[~suspect])
        innocent = [k for k in kept[suspect] if not self._record_if_dependent(int(k))]
        if innocent:
            self._factor_accurately(np.union1d(self._kept, innocent))

    def _pivots(self) -> Array:
        return np.asarray(self._lu.U.diagonal()[self._lu.perm_c])

    def _record_if_dependent(self, column: int) -> bool:
        null = np.zeros(len(self._scale))
        null[column] = 1
        for _ in range(5):
            null -= self._solve_unit(self._columns.T @ (self._columns @ null))
        rounding = np.linalg.norm(abs(self._columns) @ np.abs(null))
        if np.linalg.norm(self._columns @ null) > DEPENDENT * rounding:
            return False
        involved = np.union1d(np.flatnonzero(np.abs(null) > EPS**0.5 * np.abs(null).max()), column)
        self.dependencies[column] = involved, (null * self._scale)[involved] / self._scale[column]
        return True
