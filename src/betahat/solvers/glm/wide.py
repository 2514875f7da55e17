"""Problems that have many columns or a sparse matrix, whose products are best taken whole."""

from __future__ import annotations

import math

import numpy as np

from betahat.core.values import Array
from betahat.solvers.glm.matrices import gram_of, is_sparse
from betahat.solvers.glm.problem import Optimum, Problem
from betahat.solvers.glm.sweeps import DEVIANCE, PEARSON, SCORE, Sums

#: Beyond this many columns, BLAS and LAPACK are quicker than the kernels.
WIDE = 250
_REFINEMENTS = 3


def is_wide(problem: Problem) -> bool:
    """Whether the problem is one for this module."""
    return problem.x.shape[1] > WIDE or is_sparse(problem.x)


class WideSweeper:
    """Stands in for a `Sweeper` while the interpreter runs the steps."""

    def __init__(self, problem: Problem, base: Array, basis: Array) -> None:
        self._problem, self._basis = problem, basis if len(basis) else None
        self._origin = problem.eta(base if len(basis) else np.zeros(len(base)))

    def sweep(self, g: Array, kind: int, anchor: Array, sums: Sums) -> float:
        x, basis = self._problem.x, self._basis
        eta = self._origin + x @ (g if basis is None else basis @ g)
        outputs = self._problem.table(
            anchor if anchor.size else eta, DEVIANCE, PEARSON, SCORE, kind
        )
        (deviance, pearson), (scores, information) = outputs[:2].sum(axis=1), outputs[2:]
        if not deviance < math.inf:
            return math.inf
        if anchor.size:
            scores += information * (anchor - eta)
        score = scores @ x if basis is None else scores @ x @ basis
        sums.gram[:-1, :-1], sums.gram[:, -1] = gram_of(x, information, basis), [*score, pearson]
        if not sums.extents[:-1].any():
            sums.extents[:-1] = self._extents()
        sums.extents[-1] = max(eta.max(), -eta.min())
        return float(deviance)

    def _extents(self) -> Array:
        """Return the largest entry of each column of Z or, with a basis, its length as a bound."""
        x = self._problem.x
        if self._basis is not None:
            return np.sqrt(gram_of(x, np.sign(self._problem.prior()), self._basis).diagonal())
        if not is_sparse(x):
            return np.asarray(np.maximum(x.max(axis=0), -x.min(axis=0)))
        largest = np.zeros(x.shape[1])
        np.maximum.at(largest, x.indices, abs(x.data))
        return largest


def least_squares(problem: Problem, right: Array) -> Optimum:
    """Solve by the corrected semi-normal equations (Björck, 1987)."""
    x, root = problem.x, problem.root(problem.prior())
    coefficients, residuals = np.zeros(x.shape[1]), right
    for _ in range(_REFINEMENTS):
        coefficients += root.inverse @ (problem.weighted(residuals) @ x @ root.inverse)
        residuals = right - x @ coefficients
    deviance = float(problem.weighted(residuals) @ residuals)
    aliased = root.dependencies(np.arange(x.shape[1]))
    return Optimum(
        coefficients, root.inverse, deviance, deviance, 1, "", aliased, residuals=residuals
    )
