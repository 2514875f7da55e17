"""Many variances from a sparse factor L D L^T, by forward substitution that keeps its zeros.

The variance of a combination s is |D^-1/2 L^-1 s|^2. A sparse s reaches few columns of L until the
last ones, which elimination has filled in and which are treated as a dense matrix.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dtrtri

from betahat.core.values import Array
from betahat.linalg.normal import WIDEST_DENSE_BLOCK

#: Columns of L that are eliminated at once, and combinations that are carried at once.
_STRIP, _BATCH = 512, 4096


def variances(lower: Any, pivots: Array, combinations: Any) -> Array:
    """Return the diagonal of S^T (L D L^T)^-1 S, for L with a unit diagonal. Both are CSC."""
    remaining = np.arange(len(pivots), 0, -1)
    filled = (2 * np.diff(lower.indptr) >= remaining) & (remaining <= WIDEST_DENSE_BLOCK)
    corner = int(filled.argmax())
    strips = [
        (sparse.csr_array(_inverse(lower[a:b, a:b])), lower[b:, a:b].tocsr(), 1 / pivots[a:b])
        for a, b in pairwise([*range(0, corner, _STRIP), corner])
    ]
    last = _inverse(lower[corner:, corner:])
    total = np.zeros(combinations.shape[1])
    for first in range(0, len(total), _BATCH):
        batch = slice(first, first + _BATCH)
        right = combinations[:, batch].tocsr()
        for inverse, below, weights in strips:
            solved = inverse @ right[: len(weights)]
            total[batch] += weights @ solved.power(2)
            right = right[len(weights) :] - below @ solved
        reaching = np.unique(right.indices)
        solved = dtrmm(1.0, last, right[:, reaching].toarray("F"), lower=True, overwrite_b=True)
        total[first + reaching] += (1 / pivots[corner:]) @ np.square(solved)
    return total


def _inverse(triangle: Any) -> Array:
    return np.asarray(dtrtri(triangle.toarray("F"), lower=True, overwrite_c=True)[0])
