"""Fits to counts, by the Poisson likelihood."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.estimators.squares.curves import CurveFit
from betahat.estimators.squares.variants import best_effort, quietly, varied
from betahat.inference.estimate import Estimate, Settled
from betahat.inference.squares.adjusted import adjusted
from betahat.inference.squares.counts import Deviance
from betahat.inference.squares.minimum import Settings
from betahat.models.calls import CurveCall, real_values
from betahat.models.observations import Observations
from betahat.models.squares.poisson import START_OFFSET, TINY, DevianceResiduals
from betahat.results.fit import Fit
from betahat.solvers.squares.weighting import Weighting

_LARGE_COUNT = 10


def poisson(problem: CurveFit, jacobian: Any, settings: Settings) -> Estimate:
    """Minimise the deviance, and end with a weighted fit there, which judges the answer.

    Under the weights 1 / mean, least squares has the same solution and Fisher's information.
    """
    data, parameters = _checked(problem, jacobian), problem.call.parameters
    local = settings._replace(search=False)
    found = _least_deviance(problem, jacobian, settings)
    point = parameters.select(found.params)
    with np.errstate(all="ignore"):
        means = np.resize(real_values(problem.call.plain(point)), data.count)
    known = replace(data, scatter=np.sqrt(abs(means) + TINY), weighting=Weighting.SIGMA.value)
    judged = found
    if found.converged:
        weighted = varied(problem, point, known)
        judged = quietly(partial(weighted.solve, jacobian, local._replace(callback=None)))
    y, used = data.y[data.used], means[data.used]
    # Small counts are far from normal, and chi-square then says nothing.
    unfounded = ("outliers", "chi2_implausible") if used.min() < _LARGE_COUNT else ()
    return adjusted(
        judged,
        {"Loss": "Poisson likelihood: chi-square is the deviance, and sigma the root of the fit"},
        params=found.params,
        rss=found.rss,
        observations=known,
        fitted=Settled(means),
        converged=found.converged,
        notes=tuple(note for note in judged.notes if note.code not in unfounded),
        evaluations=found.evaluations,
        history=found.history,
        objective=Deviance(found.objective, means),  # type: ignore[arg-type]
        likelihood=float(np.sum(xlogy(y, used) - used - gammaln(y + 1))),
    )


def _least_deviance(problem: CurveFit, jacobian: Any, settings: Settings) -> Estimate:
    """Descend from the start, and if there is none or that fails, from a least-squares fit."""
    parameters, search = problem.call.parameters, settings.search

    def descend(start: Array) -> Fit:
        return _as_deviance(problem, start).solve(jacobian, settings._replace(search=False))

    ends = []
    if search is not False:
        if not parameters.unstarted:
            ends.append(best_effort(lambda: descend(parameters.start)))
        if search or not (ends and ends[0] and (ends[0].converged or settings.callback)):
            ends.append(best_effort(lambda: descend(_approximate(problem, jacobian, settings))))
    best = min(filter(None, ends), key=lambda end: (not end.converged, end.rss), default=None)
    return best or quietly(lambda: descend(parameters.start))


def _checked(problem: CurveFit, jacobian: Any) -> Observations:
    data = problem.data
    if data.weighting > Weighting.GAPS or problem.responses or callable(jacobian):
        raise InputError(
            'loss="poisson" takes one response of counts, and no sigma, weights or Jacobian.'
        )
    if (data.y < 0).any():
        raise InputError(
            f"{problem.labels.response} is negative at {problem.labels.rows(data.y < 0)}, so it "
            "does not hold counts."
        )
    return data


def _as_deviance(problem: CurveFit, start: Array) -> CurveFit:
    """Return the problem of bringing the deviance residuals to zero."""
    data = problem.data
    other = varied(problem, start, replace(data, y=0 * data.y))
    call = other.call
    function = DevianceResiduals(call.function, np.nan_to_num(data.y))
    other.call = CurveCall(function, call.parameters, call.identity, call.x)
    return other


def _approximate(problem: CurveFit, jacobian: Any, settings: Settings) -> Array:
    """Return a start from least squares, on counts that are raised to keep the mean positive."""
    other, y = copy(problem), problem.data.y + START_OFFSET
    other.data = replace(problem.data, y=y, scatter=1 / (y + 1), weighting=Weighting.WEIGHTS.value)
    estimate = quietly(partial(other.solve, jacobian, settings._replace(callback=None)))
    return problem.call.parameters.select(estimate.params)
