"""Solve a problem again with other data or from another start, as a step in a larger method."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from copy import copy
from typing import TypeVar

import numpy as np

from betahat.core.errors import ConvergenceError, FitWarning, InputError
from betahat.core.notes import Note, warn
from betahat.core.values import Array
from betahat.estimators.squares.nonlinear import Problem
from betahat.inference.estimate import Estimate
from betahat.inference.squares.minimum import Settings
from betahat.models.observations import Observations
from betahat.models.snapshot import Seal
from betahat.results.fit import Fit

P = TypeVar("P", bound=Problem)


def varied(problem: P, start: Array | None, data: Observations) -> P:
    """Return a copy of a problem, which must keep its observations in `data`."""
    other = copy(problem)
    other.data = data  # type: ignore[attr-defined]
    if start is not None:
        other.call = copy(problem.call)
        other.call.parameters = problem.call.parameters.starting_at(start)
    return other


def quietly(solve: Callable[[], Fit]) -> Estimate:
    """Return what a fit reached, converged or not, with no warnings. Its notes are kept."""
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        try:
            return solve()._estimate
        except ConvergenceError as error:
            if error.result is None:
                raise
            return error.result._estimate  # type: ignore[no-any-return]


def best_effort(solve: Callable[[], Fit]) -> Estimate | None:
    """Like `quietly`, but return None if the fit cannot even begin."""
    try:
        return quietly(solve)
    except InputError:
        return None


def concluded(estimate: Estimate) -> Fit:
    """Return the fit, raising the warnings or the error that its notes call for."""
    if not estimate.converged and estimate.notes[0].code != "stopped":
        raise ConvergenceError(estimate.notes[0].message, Fit(estimate))
    warn(estimate.notes)
    return Fit(estimate)


def sealed(
    problem: Problem, data: Observations, fitted: Callable[[], Array]
) -> Callable[[], Array]:
    """Make `fitted` raise an error if the user's large arrays have changed since now."""
    seal = Seal([data.y, data.scatter, *(x for _, x in problem.predictors)])

    def checked() -> Array:
        seal.check()
        return fitted()

    return checked


def searching_last(
    fit: Callable[[Settings], Estimate], problem: Problem, settings: Settings
) -> Estimate:
    """Fit from the user's start, and search only if that ends badly.

    It is for methods that begin with plain least squares, whose poor residuals are no reason to.
    """
    if settings.search is not None or problem.call.parameters.unstarted:
        return fit(settings)
    found = fit(settings._replace(search=False))
    faults = {note.code for note in found.notes if note.serious} - {"at_bound", "outliers"}
    if not faults or "stopped" in faults:
        return found
    other = fit(settings._replace(search=True, callback=None))
    if not other.converged or (found.converged and _misfit(other) > 0.95 * _misfit(found)):
        return found
    message = "The given start led astray, so these estimates come from a search."
    other.notes += (Note("searched", (), message),)
    return other


def _misfit(estimate: Estimate) -> float:
    if estimate.known_noise and estimate.misfit_kind():
        return estimate.rss
    return float(np.prod(estimate.response_noise()))
