"""The maximum of a likelihood: from its start if that will do, and by a search if not."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from betahat.core.notes import Note
from betahat.core.values import Array
from betahat.inference.likelihood.axes import sharpen
from betahat.inference.likelihood.optimum import Optimum
from betahat.inference.likelihood.rough import jitter
from betahat.inference.likelihood.runs import DEFAULTS, Run, Settings
from betahat.inference.likelihood.starts import Search, unstarted
from betahat.inference.likelihood.symmetries import tidied
from betahat.models.calls import real_values
from betahat.models.likelihood.costs import CompiledCost, Cost, compile_cost
from betahat.models.likelihood.loglik import LogLikelihood
from betahat.models.snapshot import arrays_in

#: A search looks at no more rows than this, where the model allows it.
_SAMPLE = 2000
#: On a sample, maxima whose log L is within this of the best may be the best on all the rows.
_SAMPLING_MARGIN = 10
_LOCAL = Note(
    "local_maximum",
    (),
    "This is the best true maximum that a search found. The likelihood is higher elsewhere, where "
    "it has none, as when a width shrinks to nothing or a fraction exceeds 1. Bounds prevent that.",
)


class Maximum:
    """The search for the highest point.

    Attributes:
        optimum: the best that was found, which may be a failure.
        notes: what was done, beyond going up from the start.
    """

    __slots__ = ("_cost", "_hint", "_model", "_settings", "evaluations", "notes", "optimum")

    def __init__(
        self,
        model: LogLikelihood,
        cost: Cost,
        settings: Settings,
        search: bool | None,
        guessed: bool,
        hint: Callable[[LogLikelihood], Array | None],
    ) -> None:
        """`guessed` says that missing starts are good guesses. `hint` may find a better one."""
        self._model, self._cost, self._settings, self._hint = model, cost, settings, hint
        self.notes: tuple[Note, ...] = ()
        self.evaluations = 0
        first = None
        if guessed or not model.parameters.unstarted or search is False:
            first = self.optimum = self._climb(model.parameters.start)
        # Someone who chooses the method or watches the steps wants that run, and no other.
        automatic = search is None and settings == DEFAULTS
        if search or first is None or (automatic and _is_doubtful(first)):
            self._search(first)
        self.evaluations += max(cost.evaluations, self.optimum.run.cost.evaluations)

    def _climb(self, start: Array) -> Optimum:
        model = self._model
        optimum = Optimum(Run(self._cost, model.parameters, model.unit, self._settings), start)
        if not (optimum.run.state.plain and self._cost.exact) and self._settings == DEFAULTS:
            sharpen(optimum)
        return optimum

    def _search(self, first: Optimum | None) -> None:
        parameters = self._model.parameters
        with np.errstate(all="ignore"):
            starts, passed_over = self._promising_starts(everything=first is not None)
        found = _best([self._climb(start) for start in starts], self._model.unit)
        local = (_LOCAL,) if passed_over else ()
        if found is None or first is None:
            self.optimum = found or first or self._climb(parameters.start)
            self.notes = () if self.optimum.failure else local
        elif _best([first, found], self._model.unit) is found and not found.failure:
            self.optimum = found
            self.notes = local if parameters.unstarted else (_replacement(first, found),)

    def _promising_starts(self, *, everything: bool) -> tuple[list[Array], bool]:
        """Return points from which to climb, and whether a higher one had to be passed over."""
        model, cost = self._sample()
        parameters, unit = model.parameters, model.unit
        unknown = unstarted(parameters) | everything
        columns = [values.ravel() for _, values in arrays_in(model.data)]
        if not columns and isinstance(cost, CompiledCost):
            columns = cost.compiled.columns
        search = Search(model, cost, unknown, columns[:20])
        search.explore(partial(self._hint, model))
        margin = unit * (1 if model is self._model else _SAMPLING_MARGIN)
        points = [
            tidied(cost, point, unknown, parameters, columns) for point in search.finalists(margin)
        ]
        optima = [Optimum(Run(cost, parameters, unit), point) for point in points]
        if cost is not self._cost:
            self.evaluations += cost.evaluations
        sound = [optimum.run.state for optimum in optima if _is_comparable(optimum)]
        if not sound:
            return points[:1], False
        return [s.x for s in sound], search.lowest() < min(s.cost for s in sound) - unit

    def _sample(self) -> tuple[LogLikelihood, Cost]:
        """Return the model on few enough rows to search, if it still makes sense on them."""
        if self._model.rows > 2 * _SAMPLE:
            # The function may hold arrays of the full length, and then fails in any way it likes.
            with suppress(Exception), np.errstate(all="ignore"):
                model = self._model.thinned(_SAMPLE)
                call = model.call()
                if self._model.rows not in real_values(call.plain(model.parameters.start)).shape:
                    compiled = compile_cost(call, -1.0) if self._cost.exact else ""
                    return model, Cost(call.plain, -1.0) if isinstance(compiled, str) else compiled
        return self._model, self._cost


def _is_doubtful(optimum: Optimum) -> bool:
    """Say whether a climb failed, or ended where the likelihood is flat in some direction."""
    survey = optimum.survey
    return bool(optimum.failure or (survey and (optimum.run.state.shift or survey.idle.any())))


def _is_comparable(optimum: Optimum) -> bool:
    """Say whether a climb's likelihood is as high as it gets there, and not that of a spike."""
    return optimum.failure is None or optimum.failure.code == "optimum_at_infinity"


def _best(optima: list[Optimum], unit: float) -> Optimum | None:
    """Return the highest of those that can be compared. Of two that tie, the first."""
    best = optima[0] if optima else None
    for other in filter(_is_comparable, optima):
        assert best
        if _is_comparable(best):
            margin = 1e-2 * unit + 10 * jitter(other.run)
            wins = other.run.state.cost < best.run.state.cost - margin
        else:  # a doubtful point does not outweigh a sign that there is no maximum
            wins = not _is_doubtful(other) or not other.run.state.cost > best.run.state.cost
        best = other if wins else best
    return best


def _replacement(first: Optimum, found: Optimum) -> Note:
    """Say why the answer is not the one that the user's start led to."""
    reasons = {
        "bad_start": "the likelihood is not finite there",
        "unbounded": "from there the likelihood is unbounded",
        "optimum_at_infinity": "from there the parameters ran away",
    }
    if first.failure:
        reason = reasons.get(first.failure.code, "the run from there did not converge")
    else:
        reason = f"it led to a log-likelihood of only {-first.run.state.cost:.6g}"
    local = bool(
        first.failure
        and first.failure.code != "bad_start"
        and first.run.state.cost < found.run.state.cost
    )
    message = (
        f"The start was set aside, as {reason}. A search found this {'local ' * local}maximum."
    )
    return Note("searched", (), message, local)
