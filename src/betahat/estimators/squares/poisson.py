"""Fits to counts, by the Poisson likelihood."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from betahat.core.errors import InputError
from betahat.core.notes import Note
from betahat.core.values import Array
from betahat.estimators.squares.curves import CurveFit
from betahat.estimators.squares.variants import (
    finished,
    quietly,
    reconsidered,
    search_notes,
    varied,
)
from betahat.inference.estimate import Estimate, Settled
from betahat.inference.squares.adjusted import adjusted
from betahat.inference.squares.counts import Deviance
from betahat.inference.squares.minimum import Settings
from betahat.inference.uncertainty.bands import with_errors
from betahat.models.calls import CurveCall, real_values
from betahat.models.observations import Labels
from betahat.models.squares.poisson import START_OFFSET, TINY, DevianceResiduals
from betahat.solvers.squares.weighting import Weighting

#: Counts with a mean above the first are about normal, and a mean below the second is as good as 0.
_LARGE_COUNT, _NO_COUNTS = 10, 1e-6


def poisson(problem: CurveFit, jacobian: Any, settings: Settings) -> Estimate:
    """Return the fit by the Poisson likelihood."""
    _check(problem, jacobian)
    fit = partial(_fit, problem, jacobian)
    found = fit(settings)
    return found if problem.call.parameters.unstarted else reconsidered(found, fit, settings)


def _fit(problem: CurveFit, jacobian: Any, settings: Settings) -> Estimate:
    """Minimise the deviance, and end with a weighted fit there, which judges the answer.

    Under the weights 1 / mean, least squares has the same solution and Fisher's information.
    """
    data, found = problem.data, _least_deviance(problem, jacobian, settings)
    point = problem.call.parameters.select(found.params)
    with np.errstate(all="ignore"):
        means = np.resize(real_values(problem.call.plain(point)), data.count)
    known = replace(data, scatter=np.sqrt(abs(means) + TINY), weighting=Weighting.SIGMA.value)
    judged = found
    if found.converged:
        solve = partial(varied(problem, point, known).solve, jacobian)
        judged = finished(solve, settings._replace(callback=None))
        judged.notes += _pinned(judged, means, problem.labels) + search_notes(found)
    y, used = data.y[data.used], means[data.used]
    # Small counts are far from normal, and chi-square then says nothing.
    unfounded = ("outliers", "chi2_implausible") if used.min() < _LARGE_COUNT else ()
    return adjusted(
        judged,
        {},
        describe=lambda: replace(problem.describe(), title="Poisson likelihood"),
        counts=True,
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


def _pinned(judged: Estimate, means: Array, labels: Labels) -> tuple[Note, ...]:
    """Return a note if the fit is held where it is only because no mean may be negative.

    Such a row has all the leverage that a row can have. One in a far tail has none.
    """
    empty = judged.observations.used & (means < _NO_COUNTS)
    if not (empty.any() and judged.curve and judged.converged):
        return ()
    pinned = empty & (np.ravel(with_errors(judged, None)[1]) ** 2 > 0.9 * (means + TINY))
    if not pinned.any() or judged.has_note("at_bound"):
        return ()
    message = (
        f"The fitted mean is 0, the least that it can be, at {labels.rows(pinned)}. A symmetric "
        "error or interval does not hold there: use confint()."
    )
    return (Note("at_bound", (), message, True),)


def _least_deviance(problem: CurveFit, jacobian: Any, settings: Settings) -> Estimate:
    """Descend from the start, and if there is none or that fails, from a least-squares fit."""
    parameters, search = problem.call.parameters, settings.search

    def descend(start: Array) -> Estimate:
        return finished(partial(_as_deviance(problem, start).solve, jacobian), settings)

    ends: list[Estimate] = []
    if search is not False:
        if not parameters.unstarted:
            with suppress(InputError):  # as when the mean is negative there
                ends.append(descend(parameters.start))
        if search or not (ends and (ends[0].converged or settings.callback)):
            ends += _from_least_squares(problem, descend, jacobian, settings)
    return min(ends or [descend(parameters.start)], key=lambda end: (not end.converged, end.rss))


def _check(problem: CurveFit, jacobian: Any) -> None:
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


def _as_deviance(problem: CurveFit, start: Array) -> CurveFit:
    """Return the problem of bringing the deviance residuals to zero."""
    data = problem.data
    other = varied(problem, start, replace(data, y=0 * data.y))
    call = other.call
    function = DevianceResiduals(call.function, np.nan_to_num(data.y))
    other.call = CurveCall(function, call.parameters, call.identity, call.x)
    return other


def _from_least_squares(
    problem: CurveFit, descend: Callable[[Array], Estimate], jacobian: Any, settings: Settings
) -> list[Estimate]:
    """Descend from a fit to the counts, raised by as much as it takes to keep its mean positive."""
    for offset in START_OFFSET + np.nanmax(problem.data.y) * np.array([0, 0.1, 1]):
        y = problem.data.y + offset
        other = varied(problem, None, replace(problem.data, y=y).weighted_by(1 / (y + 1)))
        with suppress(InputError):
            first = quietly(partial(other.solve, jacobian, settings._replace(callback=None)))
            found = descend(problem.call.parameters.select(first.params))
            found.notes += search_notes(first)
            found.evaluations += first.evaluations
            return [found]
    return []
