"""Firth's (1993) estimates, which maximise the likelihood times the root determinant of its
information. They are finite even under separation (Kosmidis and Firth, 2021).

With leverages h and working weights w, the penalty adds h (log w)'/2 to each row's score. The steps
are Newton's with h held as it is, which overstates the curvature and so seldom overshoots.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from betahat.core.values import Array
from betahat.linalg.triangular import invert_upper
from betahat.solvers.glm.matrices import gram_of, is_sparse, lengths
from betahat.solvers.glm.problem import EMPTY, Optimum, Problem
from betahat.solvers.glm.sweeps import DEVIANCE, EXPECTED, MEAN, OBSERVED, SCORE, SLOPE

_MOST_STEPS, _HALVINGS = 5000, 60
#: A step that moves no eta by more than the first ends the search. The cost's noise is the second.
_LAST_MOVE, _ROUNDING = 1e-10, 1e-13


class _Point(NamedTuple):
    cost: float
    eta: Array
    root: Array
    scores: Array
    curvatures: Array


class Penalised:
    """A problem whose law gives the derivatives of log w in place of the mean and its slope."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._plain = problem, problem.plain_root()
        # The work is done in Z T, whose columns are orthonormal. A dense X is multiplied out once.
        x, basis = problem.x, self._plain.inverse
        self._z, self._t = (x, basis) if is_sparse(x) else (x @ basis, np.eye(basis.shape[1]))

    def solve(self) -> Optimum:
        """Return the estimates, with their deviance unpenalised."""
        problem, basis = self._problem, self._plain.inverse
        target = problem.law.anchor(problem.y, problem.weights) - problem.eta(np.zeros(len(basis)))
        start = basis @ (np.where(problem.prior() > 0, target, 0) @ self._z @ self._t)
        coefficients, point, steps = self.minimise(start)
        failure = "" if steps else "the penalised likelihood did not settle"
        totals = problem.totals(point.eta)
        dependencies = self._plain.dependencies(np.arange(len(basis)))
        return Optimum(coefficients, basis @ point.root, *totals, steps, failure, dependencies)

    def minimise(self, start: Array, held: int | None = None) -> tuple[Array, _Point, int]:
        """Return the best coefficients with one held, their point, and the steps (0 on failure)."""
        basis, z, t = self._plain.inverse, self._z, self._t
        if held is not None:
            free = np.linalg.svd(basis[held, None])[2][1:].T
            basis, t = basis @ free, t @ free
            basis[held] = 0
        # eta is carried along, since the user's coefficients may cancel and so add noise to it.
        point, moved = self.at(self._problem.eta(start)), np.zeros(t.shape[1])
        for steps in range(1, _MOST_STEPS if point.cost < math.inf else 0):
            step = np.linalg.lstsq(gram_of(z, point.curvatures, t), point.scores @ z @ t)[0]
            change = z @ (t @ step)
            if abs(change).max() <= _LAST_MOVE:
                return start + basis @ moved, point, steps
            for fraction in 0.5 ** np.arange(_HALVINGS):
                trial = self.at(point.eta + fraction * change)
                if trial.cost <= point.cost + _ROUNDING * (abs(point.cost) + len(change)):
                    break
            else:
                break
            point, moved = trial, moved + fraction * step
        return start + basis @ moved, point, 0

    def at(self, eta: Array) -> _Point:
        """Return the penalised deviance at a point, and what a step from there needs."""
        problem, z, t = self._problem, self._z, self._t
        deviance, scores, weights, observed = problem.table(
            eta, DEVIANCE, SCORE, EXPECTED, OBSERVED
        )
        try:
            upper = np.linalg.cholesky(gram_of(z, weights, t)).T
        except np.linalg.LinAlgError:
            return _Point(math.inf, eta, np.eye(t.shape[1]), weights, weights)
        root = invert_upper(np.asarray(upper, float))
        halves = weights * np.square(lengths(z, t @ root)) / 2
        first, second = halves * problem._replace(weights=EMPTY).table(eta, MEAN, SLOPE)
        curvatures = np.fmax(observed, weights) - np.fmin(second, 0)
        cost = float(deviance.sum() - 2 * np.log(upper.diagonal()).sum())
        return _Point(cost, eta, root, scores + first, curvatures)
