"""The negative binomial's theta by maximum likelihood, in turns with the coefficients.

The two are orthogonal (Lawless, 1987), so few turns are needed.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import betaln, gammaln, polygamma, psi, xlog1py, xlogy

from betahat.core.values import Array
from betahat.solvers.glm.fitting import solve
from betahat.solvers.glm.problem import Optimum, Problem
from betahat.solvers.glm.sweeps import MEAN

#: Beyond this many times the mean, theta adds less to the variance than rounding can show.
_BOUNDLESS = 1e6
_MOST_TURNS = 200
_OTHER_STARTS, _FEW_ROWS = (0.3, 3.0, 30.0), 10_000


def solve_with_theta(problem: Problem, poisson: Problem) -> tuple[Optimum, float, float]:
    """Return the optimum, theta and its error. If theta is infinite, the optimum is Poisson's."""
    limit, likelihood = solve(poisson), _Likelihood(problem)
    found = _alternate(problem, likelihood, limit, math.nan)
    if found[1] != math.inf:
        return found
    # Poisson's fit can bend towards a few large counts, and so hide a higher peak at a small theta.
    best, highest = (limit, math.inf, math.inf), likelihood.value(limit, math.inf)
    for theta in _OTHER_STARTS if len(problem.y) < _FEW_ROWS and limit.deviance > 1e-9 else ():
        start = solve(problem._replace(law=problem.law._replace(theta=theta)))
        optimum, theta, _ = found = _alternate(problem, likelihood, start, theta)
        finite = theta < math.inf and not optimum.failure
        if finite and (value := likelihood.value(optimum, theta)) > highest:
            best, highest = found, value
    return best


def _alternate(
    problem: Problem, likelihood: _Likelihood, optimum: Optimum, theta: float
) -> tuple[Optimum, float, float]:
    """Climb from the optimum for one theta, or from Poisson's if theta is NaN."""
    for _ in range(_MOST_TURNS):
        if optimum.failure:
            return optimum, theta, math.nan
        previous, (theta, error) = theta, likelihood.maximise(optimum, theta)
        if theta == math.inf:
            return optimum, theta, error
        if abs(theta - previous) <= 1e-9 * max(theta, error):
            return optimum, previous, error
        passes, law = optimum.passes, problem.law._replace(theta=theta)
        optimum = solve(problem._replace(law=law), optimum.coefficients)
        optimum.passes += passes
    optimum.failure = "theta did not settle"
    return optimum, theta, math.nan


class _Likelihood:
    """As a function of theta. Counts repeat, so gamma functions are taken of each only once."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem._replace(law=problem.law._replace(theta=1.0))  # for its means
        self._used = problem.prior() > 0
        self._y, self._weights = problem.y[self._used], problem.prior()[self._used]
        self._counts, group = np.unique(self._y, return_inverse=True)
        self._totals = np.bincount(group, self._weights)

    def value(self, optimum: Optimum, theta: float) -> float:
        """Return the log-likelihood: that of a fit through every count, less half the deviance."""
        y = self._counts
        if theta == math.inf:
            perfect = xlogy(y, y) - y - gammaln(y + 1)
        else:
            ways = -np.log(y + theta) - betaln(theta, y + 1)
            perfect = ways - xlog1py(theta, y / theta) + xlogy(y, y / (y + theta))
        return float(self._totals @ perfect - optimum.deviance / 2)

    def maximise(self, optimum: Optimum, theta: float) -> tuple[float, float]:
        """Return the best theta for these coefficients, and its standard error."""
        problem, y, weights = self._problem, self._y, self._weights
        means = problem.law.output(MEAN, problem.eta(optimum.coefficients), problem.y)
        if optimum.separation:
            means[optimum.separation.rows] = 0
        means = means[self._used]
        if math.isnan(theta):
            excess = weights @ (np.square(y - means) - y)  # twice the score in 1/theta, at 0
            theta = float(weights @ np.square(means) / excess) if excess > 0 else math.inf
        low, high = 0.0, math.inf
        for _ in range(_MOST_TURNS):
            if not theta < _BOUNDLESS * max(means.max(), 1):
                return math.inf, math.inf
            score, information = self._derivatives(theta, means)
            low, high = (theta, high) if score > 0 else (low, theta)
            bend = theta * information - score  # of the log-likelihood in log(theta), over theta
            step = min(max(score / bend, -2), 2) if bend > 0 else math.copysign(2, score)
            if abs(step) < 1e-11 or high - low < 1e-11 * theta:
                break
            theta *= math.exp(step)
            theta = theta if low < theta < high else math.sqrt(low * high)
        return float(theta), information**-0.5 if information > 0 else math.inf

    def _derivatives(self, theta: float, means: Array) -> tuple[float, float]:
        shifted, share = self._counts + theta, (self._y - means) / (means + theta)
        score = self._totals @ (psi(shifted) - psi(theta))
        score -= self._weights @ (np.log1p(means / theta) + share)
        information = self._totals @ (polygamma(1, theta) - polygamma(1, shifted))
        information -= self._weights @ ((means / theta + share) / (means + theta))
        return float(score), float(information)
