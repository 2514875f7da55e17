"""Solve a problem again with other data or from another start, as a step in a larger method."""

from __future__ import annotations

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
from betahat.models.squares.exploration import ignoring
from betahat.results.fit import Fit

P = TypeVar("P", bound=Problem)
Method = Callable[[Settings], Estimate]

#: A misfit under the first multiple of another is less, and under the second is about the same.
_CLEARLY_LESS, _ABOUT_THE_SAME = 0.95, 1.25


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
    with ignoring(FitWarning):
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


def finished(solve: Callable[[Settings], Fit], settings: Settings) -> Estimate:
    """Solve from a start that is the end of a method's work. Search only to place a step there."""
    found = quietly(lambda: solve(settings._replace(search=False)))
    if settings.search is not False and found.has_note("zero_gradient"):
        found = quietly(lambda: solve(settings._replace(search=None, callback=None)))
        found.notes = tuple(note for note in found.notes if note.code != "searched")
    return found


def concluded(estimate: Estimate) -> Fit:
    """Return the fit, raising the warnings or the error that its notes call for."""
    if not estimate.converged and not estimate.has_note("stopped"):
        reason = next(note for note in estimate.notes if note.serious)
        raise ConvergenceError(reason.message, Fit(estimate))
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


def searching_last(fit: Method, problem: Problem, settings: Settings) -> Estimate:
    """Fit from the user's start, and search only if that ends badly.

    It is for methods that begin with plain least squares, whose poor residuals are no reason to.
    """
    if settings.search is not None or problem.call.parameters.unstarted:
        return fit(settings)
    return reconsidered(fit(settings._replace(search=False)), fit, settings)


def search_notes(first: Estimate) -> tuple[Note, ...]:
    """Return a first stage's note that it searched for starts, which holds for the later ones."""
    return tuple(note for note in first.notes if note.code == "searched" and note.names)


def reconsidered(found: Estimate, fit: Method, settings: Settings) -> Estimate:
    """Fit again with a search if a fit is plainly poor, by the rules of `search.policy`."""
    unsound = not found.converged or found.has_note("undetermined", "not_identifiable")
    if settings.search is not None or found.has_note("stopped") or not (unsound or _is_poor(found)):
        return found
    other = fit(settings._replace(search=True, callback=None))
    better = not found.converged or _is_better(other, found)
    if not (other.converged and better and (unsound or not _is_poor(other))):
        return found
    message = "The first fit went astray, so these estimates come from a search."
    kept = (note for note in other.notes if note.code != "searched")
    other.notes = (*kept, Note("searched", (), message))
    return other


def _is_poor(estimate: Estimate) -> bool:
    too_wide = estimate.has_note("chi2_implausible") and estimate.rss > estimate.dof
    return too_wide or estimate.has_note("residual_structure") or _outliers_cluster(estimate)


def _outliers_cluster(estimate: Estimate) -> bool:
    """Say whether more outliers are neighbours than by chance, as if a narrow peak was missed."""
    if estimate.misfit_kind() or (outliers := estimate.outliers()).sum() < 3:
        return False
    for _, x in estimate.describe().predictors[:1]:
        outliers = outliers[np.argsort(x.ravel())] if x.size == outliers.size else outliers
    expected = outliers.sum() ** 2 / outliers.size
    return bool((outliers[1:] & outliers[:-1]).sum() > expected + 3 * expected**0.5 + 0.5)


def _is_better(other: Estimate, found: Estimate) -> bool:
    if other.known_noise and other.misfit_kind():
        return other.rss < _CLEARLY_LESS * found.rss
    noise = float(np.prod(np.divide(other.response_noise(), found.response_noise())))
    # A narrow peak hardly changes a robust scale, but its rows are outliers no longer.
    fewer_outliers = other.outliers().sum() < found.outliers().sum() - 1
    return noise < (_ABOUT_THE_SAME if fewer_outliers else _CLEARLY_LESS)
