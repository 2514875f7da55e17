"""When to search, and what to make of the result."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from betahat.core.notes import Note, listing
from betahat.core.values import Array
from betahat.inference.search.explorer import Explorer
from betahat.inference.search.steps import place_steps
from betahat.inference.squares import scatter
from betahat.inference.squares.diagnosis import named
from betahat.inference.squares.minimum import DEFAULTS, Run, Settings
from betahat.models.squares.exploration import hushed
from betahat.models.squares.residuals import Model
from betahat.solvers.squares.descent import Stop

#: A larger model is only ever fitted from its start.
MAX_PARAMETERS = 60
#: The rows and the effort of the first hunt, and of a second if the first ends badly.
_HUNTS = ((500, 1), (4000, 2))
#: Minima whose costs differ by so many variances are the same, and fit as well as each other.
_SAME, _AS_GOOD = 1e-3, 4.0
#: A gain of this many variances, that also halves the cost, is not by chance.
_DECISIVE = 100
_FUTILE = "did no better than the mean"


def without_start(model: Model, settings: Settings, predictors: Sequence[Array]) -> Run:
    """Find the best minimum of a model in which some parameters have no start."""
    if len(model.parameters.start) > MAX_PARAMETERS:
        return Run(model, settings)
    search = _Search(model, settings, predictors)
    run = search.best_run(None) or Run(model, settings)
    if not search.explorer.linear.all():
        names = model.parameters.unstarted
        run.notes += (Note("searched", names, f"A search found starts for {listing(names)}."),)
    return search.reported(run)


def reconsidered(first: Run, predictors: Sequence[Array]) -> Run:
    """Search beyond a run from the user's start, and return the run that is to be reported."""
    settings, s = first.settings, first.state
    budget_spent = s.stop == Stop.OUT_OF_STEPS and settings.max_steps != DEFAULTS.max_steps
    refused = s.stop == Stop.BAD_START and not settings.search
    if s.size > MAX_PARAMETERS or s.stop == Stop.CALLBACK or budget_spent or refused:
        return first
    if not ((fault := _fault(first)) or settings.search):
        return first
    search = _Search(first.model, settings, predictors)
    if (other := search.best_run(first)) is None:
        return first
    s.evaluations = other.state.evaluations
    if s.stop == Stop.BAD_START:
        reason = "The model is undefined at the given start."
    elif not _is_better(other, first, decisively=fault == _FUTILE and not settings.search):
        return search.reported(first) if settings.search else first
    elif first.sound and not settings.search and (not other.answered or scatter.is_misfit(other)):
        first.notes += (_rival(first, other),) if other.sound else ()
        return first
    else:
        reason = (
            f"From the given start the fit {fault or 'ended in another minimum'}, with a sum of "
            f"squares of {s.cost:.4g}."
        )
    other.notes += (Note("searched", (), f"{reason} These estimates come from a search."),)
    return search.reported(other)


def _is_better(other: Run, first: Run, *, decisively: bool) -> bool:
    """It must be so decisively if the data may be mere noise, where a search finds something."""
    gain, variance = first.state.cost - other.state.cost, other.state.spread**2
    if decisively:
        return gain > max(other.state.cost, _DECISIVE * variance)
    noticeable = _SAME * variance + first.state.resolution
    rescued = other.answered and (other.steps or not first.answered)
    return gain > (-noticeable if rescued else noticeable)


def _fault(run: Run) -> str:
    if not run.answered:
        return "did not converge"
    if not run.sound:
        return "left some parameters undetermined"
    if run.settings.discreet:
        return ""
    if scatter.is_misfit(run):
        return "left residuals that are not noise"
    return _FUTILE if not run.model.is_linear() and scatter.is_futile(run) else ""


def _rival(run: Run, other: Run) -> Note:
    ours, theirs = run.state, other.state
    verdict = "better" if theirs.cost < ours.cost else "about as well"
    apart = abs(theirs.x - ours.x) > ours.errors * ours.spread
    advice = " search=True takes it." * (theirs.cost < ours.cost)
    message = (
        f"Another minimum fits {verdict}, with a sum of squares of {theirs.cost:.5g} against "
        f"{ours.cost:.5g}, at {run.model.parameters.describe(theirs.x)}.{advice}"
    )
    return Note("other_minimum", named(run, apart), message, True)


class _Search:
    """The hunts for one fit. `explorer` is that of the last."""

    explorer: Explorer

    def __init__(self, model: Model, settings: Settings, predictors: Sequence[Array]) -> None:
        self._model, self._settings, self._predictors = model, settings, predictors
        self._given = model.parameters.given_start()
        self._minima: Array = np.empty((0, 0))

    def best_run(self, first: Run | None) -> Run | None:
        """Hunt, and run the solver on all the data from the best point, if there is one."""
        best, spent = None, first.state.evaluations if first else 0
        seeds = [first.state.x, self._given] if first else []
        for seed, (rows, effort) in enumerate(_HUNTS):
            with hushed():
                self.explorer = explorer = Explorer(
                    self._model, self._predictors, self._given, seed
                )
                explorer.study(rows)
                minima = explorer.hunt(seeds, effort)
                if not len(minima):
                    continue
                self._minima = minima = explorer.on_all_rows(minima)
                point = explorer.canonical(minima[0, 1:], self._given)
            run = self._finished(point)
            spent, seeds = spent + explorer.evaluations + run.state.evaluations, [run.state.x]
            if best is None or run.state.cost < best.state.cost * (1 - 1e-6) or not best.answered:
                best = run
            # No descent leads a step to its place, so it takes more draws to find.
            jumps = best.steps and explorer.clues.count <= _HUNTS[-1][0]
            if (best.sound and not (jumps or scatter.is_misfit(best))) or explorer.linear.all():
                break
        if best is None or best.state.stop == Stop.BAD_START:
            return None
        best.state.evaluations = spent
        return best

    def _finished(self, point: Array) -> Run:
        """Run the solver, and put the position of any step where it fits best."""
        run = Run(self._model, self._settings, point)
        if run.survey is None or run.state.stop != Stop.CONVERGED:
            return run
        blind = np.flatnonzero(run.survey.idle & (run.state.norms <= 1e-300)).tolist()
        with hushed():
            point, steps = place_steps(self.explorer, run.state.x, blind)
        return Run(self._model, self._settings, point, steps) if steps else run

    def reported(self, run: Run) -> Run:
        """Add a note if the search met a different minimum that fits as well."""
        s = run.state
        variance = 1 if self._model.observations.absolute else s.spread**2
        for cost, *point in self._minima if run.sound and not run.steps else ():
            if _SAME * variance + 100 * s.resolution < cost - s.cost < _AS_GOOD * variance:
                with hushed():
                    start = self.explorer.canonical(np.array(point), s.x)
                other = Run(self._model, DEFAULTS, start)
                apart = abs(other.state.x - s.x) > 4 * math.sqrt(variance) * s.errors
                if other.sound and apart.any() and other.state.cost > s.cost + _SAME * variance:
                    run.notes += (_rival(run, other),)
                    break
        return run
