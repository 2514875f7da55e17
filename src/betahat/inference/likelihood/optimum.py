"""Descend to a minimum, make sure that it is one, and say in the user's names if it is not."""

from __future__ import annotations

import math
from itertools import compress
from typing import NamedTuple

import numpy as np

from betahat.core.notes import Note, listing
from betahat.core.values import Array, Mask
from betahat.inference.likelihood.rough import is_drowned
from betahat.inference.likelihood.runs import Run
from betahat.inference.likelihood.survey import ROUGH, Survey
from betahat.solvers.minimize.valley import End

#: A run is restarted from at most this many better points.
_MAX_RESTARTS = 20
_MAX_PLAIN_STEPS = 200


class Words(NamedTuple):
    """How messages speak of the cost: with `advice` if it runs away, and the cause of `spikes`."""

    subject: str
    optimum: str
    improving: str
    advice: str
    spikes: str = ""


FUNCTION = Words("function", "minimum", "falling", "Check its sign, or give bounds.")
LIKELIHOOD = Words(
    "likelihood",
    "maximum",
    "rising",
    "Fix or bound what runs away, or use the simpler model that is its limit. A function must "
    "return the log-likelihood, and not its negative.",
    "That happens when a scale shrinks onto values that are fitted exactly, or a threshold meets "
    "the data. ",
)


class Optimum:
    """Where a run from `start` ends.

    Attributes:
        survey: of the surroundings, unless the point is plainly a minimum or was never looked at.
        failure: the reason why it is not an answer, if it is not.
        root: if it is known better than the covariance, the R for which that is R^T R.
    """

    __slots__ = ("failure", "root", "run", "survey")

    def __init__(self, run: Run, start: Array) -> None:
        self.run = run
        self.survey: Survey | None = None
        self.failure: Note | None = None
        self.root: Array | None = None
        if run.method == "newton":
            self.failure = self._plain_newton(start)
            start = run.state.x
        self.failure = self.failure or self._settle(start)

    @property
    def words(self) -> Words:
        return LIKELIHOOD if self.run.unit else FUNCTION

    def named(self, mask: Mask) -> tuple[str, ...]:
        """Return the names of some of the free parameters."""
        return tuple(compress(self.run.parameters.free.labels, mask)) if mask.any() else ()

    def _where(self) -> str:
        return self.run.parameters.describe(self.run.state.x)

    def _settle(self, start: Array) -> Note | None:
        run = self.run
        for _ in range(_MAX_RESTARTS):
            s = run.descend(start)
            if s.plain and s.blur <= ROUGH and not is_drowned(run):
                self.survey = None
                return None
            if s.end == End.BAD_START and math.isfinite(s.cost) and run.cost.exact:
                run.cost = run.cost.by_differences()
                continue
            if s.end in (End.BAD_START, End.CALLBACK):
                break
            self.survey = Survey(run)
            if self.survey.better is None:
                break
            start = self.survey.better
        return self._failure()

    def _failure(self) -> Note | None:
        s, survey, words = self.run.state, self.survey, self.words
        if s.end == End.CALLBACK:
            return Note("stopped", (), "The callback stopped the run before it converged.", True)
        if survey is None:
            message = f"The {words.subject} is not finite at {self._where()}."
            return Note("bad_start", (), message, True)
        if survey.collapsing.any():
            names = self.named(survey.collapsing)
            message = (
                f"The {words.subject} is unbounded, and so has no {words.optimum} here: it keeps "
                f"{words.improving} into a spike in {listing(names)}, at {self._where()}. "
                f"{words.spikes}Give bounds that keep clear of it, or another start."
            )
            return Note("unbounded", names, message, True)
        if survey.heading.any() or s.end == End.UNBOUNDED:
            names = self.named(survey.heading != 0)
            ways = np.where(survey.heading[survey.heading != 0] > 0, "+", "-")
            limits = listing(map("{} goes to {}infinity".format, names, ways))
            code = "unbounded" if s.end == End.UNBOUNDED else "optimum_at_infinity"
            keeps = "is unbounded, and keeps" if s.end == End.UNBOUNDED else "keeps"
            message = (
                f"The {words.subject} has no {words.optimum}: it {keeps} {words.improving} as "
                f"{limits or 'the run goes on'}. It was left at {self._where()}. {words.advice}"
            )
            return Note(code, names, message, True)
        if s.noise > s.unit / 3 > 0 or is_drowned(self.run, kinked=survey.kinked):
            return self._unsettled("ended", "The likelihood is too noisy there to have a maximum.")
        if s.end == End.OUT_OF_STEPS:
            ended = f"did not converge in {self.run.max_steps:,} steps, and ended"
            return self._unsettled(ended, "Try a better start or more max_steps.")
        if survey.better is not None or survey.unproven or s.end == End.BAD_START:
            advice = (
                f"The {words.subject} may have kinks or jumps there, which are best smoothed, or "
                "be undefined nearby, which is best stated as bounds."
            )
            return self._unsettled("stalled", advice)
        return None

    def _unsettled(self, ended: str, advice: str) -> Note:
        s = self.run.state
        reach = abs(s.newton * s.scales)
        names = self.named(reach >= 0.1 * reach.max())
        message = f"The run {ended} at {self._where()}, with {listing(names)} not settled. {advice}"
        return Note("no_convergence", names, message, True)

    def _plain_newton(self, point: Array) -> Note | None:
        """Repeat x <- x - H^-1 g, with none of the safeguards, as the textbooks state it."""
        run, optimum = self.run, self.words.optimum
        s = run.derivatives(point)
        if s.end:
            return self._failure()
        while s.steps < min(run.max_steps, _MAX_PLAIN_STEPS) and not s.end:
            free = ~np.where(s.gradient > 0, s.x == s.lower, s.x == s.upper)
            hessian = run.room[0][np.ix_(free, free)]
            sizes = np.sqrt(np.where(hessian.diagonal(), abs(hessian.diagonal()), 1))
            scaled, slopes = hessian / sizes / sizes[:, None], s.gradient[free] / sizes
            step = -np.linalg.lstsq(scaled, slopes)[0]
            if slopes @ slopes + step @ step <= 1e-12 * (
                s.unit or abs(s.cost) + 1e-12 * abs(s.first_cost)
            ):
                if np.linalg.eigvalsh(scaled).min(initial=0) > -1e-6:
                    return None
                message = (
                    f"Newton's method found a saddle or another stationary point that is not a "
                    f"{optimum}, at {self._where()}. Leave out `method` to go on from there."
                )
                return Note("saddle", (), message, True)
            point = s.x.copy()
            point[free] += step / sizes
            s = run.derivatives(np.clip(point, s.lower, s.upper))
            s.steps += 1
            if not run.record(np.r_[s.cost, 0, math.nan, s.x][None]):
                s.end = End.CALLBACK.value
                return self._failure()
        message = (
            f"Newton's method did not converge, and was left at {self._where()}. "
            "It has no safeguards, so start nearer or leave out `method`."
        )
        return Note("no_convergence", (), message, True)

    def notes(self) -> tuple[Note, ...]:
        """Return what is amiss with a point that is an answer."""
        s, survey, subject = self.run.state, self.survey, self.words.subject
        if survey is None:
            return ()
        notes, serious = [], bool(s.unit)
        if names := self.named(survey.idle):
            message = (
                f"Near this point the {subject} does not depend on {listing(names)}, so other "
                "values do as well. If that is a surprise, start elsewhere."
            )
            notes.append(Note("undetermined", names, message, True))
        on_bound = self.on_bound()
        if names := self.named(on_bound):
            sides = np.where(s.x - s.lower < s.upper - s.x, "lower", "upper")[on_bound]
            values = np.where(sides == "lower", s.lower[on_bound], s.upper[on_bound])
            message = listing(map("{} is on its {} bound, {:g}".format, names, sides, values))
            message += ". A symmetric error or interval does not hold there." if serious else "."
            notes.append(Note("at_bound", names, message, serious))
        if names := self.named(survey.edge):
            message = f"The {subject} is undefined just beyond these values of {listing(names)}."
            message += (
                " No standard error holds there, but profile intervals give a guide." * serious
            )
            notes.append(Note("at_edge", names, message, True))
        if survey.kinked and s.unit:
            message = (
                "The likelihood has a kink, a step or noise at its maximum, so the errors are "
                "rough ones, from its shape further out. Profile intervals are better."
            )
            notes.append(Note("not_smooth", (), message, True))
        return tuple(notes)

    def on_bound(self) -> Mask:
        """Return which of the free parameters are on a bound."""
        s = self.run.state
        return (s.held > 0) | (s.x == s.lower) | (s.x == s.upper)  # type: ignore[no-any-return]
