"""The covariance of least-squares estimates when the data may not determine them all."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from betahat.core.values import Array, Mask


class Covariance(NamedTuple):
    """(J^T J)^-1, and the parameters that only appear in combinations (`tangled`)."""

    matrix: Array
    rank: int
    tangled: Mask

    def without(self, unknown: Mask) -> Covariance:
        """Return it with an infinite variance, and no covariances, for some parameters."""
        matrix = np.where(unknown | unknown[:, None], math.nan, self.matrix)
        matrix[unknown, unknown] = math.inf
        return self._replace(matrix=matrix)


def covariance(r: Array, norms: Array, idle: Mask, tolerance: float) -> Covariance:
    """Invert J^T J, given R of J = Q R, the norms of its columns and those that have no effect.

    With unit columns R = U S V^T. Singular values under `tolerance` mark directions in which the
    model does not change. A parameter with no part in any of those is estimable, and any
    generalised inverse gives its variance (Rao, 1962). The others get an infinite one.
    """
    size, active = len(norms), np.flatnonzero(~idle)
    matrix, tangled = np.full((size, size), math.nan), ~idle
    _, singular, directions = np.linalg.svd(r[:, active] / norms[active], full_matrices=False)
    kept = singular > tolerance
    if kept.any():
        # An error e in R tilts the null directions by about e over the next singular value.
        tilt = min(max(1e-6, 10 * tolerance / singular[kept][-1]), 1e-2)
        tangled[active] = np.linalg.norm(directions[~kept], axis=0) > tilt
        root = directions[kept] / singular[kept, None] / norms[active]
        with np.errstate(over="ignore"):
            matrix[np.ix_(active, active)] = root.T @ root
    return Covariance(matrix, int(kept.sum()), tangled).without(idle | tangled)
