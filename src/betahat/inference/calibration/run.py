"""Run the solver on a program, and judge whether it has found an answer."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from betahat.core.notes import Note, listing
from betahat.core.values import Mask
from betahat.inference.squares import diagnosis
from betahat.inference.squares.diagnosis import named
from betahat.inference.squares.minimum import Run, Settings
from betahat.inference.uncertainty.covariance import Covariance, covariance
from betahat.models.external.evaluations import OverBudgetError
from betahat.models.external.gauge import UnmeasurableError
from betahat.models.external.jacobian import RESOLVED
from betahat.models.external.model import ProgramModel
from betahat.solvers.squares.descent import Descent, Stop


class Calibration(Run):
    """One descent. A program is too dear for a search of starts or a survey of the end.

    Attributes:
        failure: why the point reached is not an answer, if it is not.
        covariance: of the free parameters, from a Jacobian that was measured there.
    """

    model: Any

    def __init__(self, model: ProgramModel, settings: Settings) -> None:
        self.model, self.settings, self._logs, self.survey = model, settings, [], None
        s = self.state = Descent.of_size(len(model.parameters.start))
        unknown = np.full((s.size, s.size), math.nan)
        self.covariance = Covariance(unknown, s.size, np.zeros(s.size, bool))
        self.failure = self._run()
        if self.failure and s.stop != Stop.CALLBACK:
            model.evaluations.forget_last_failures()

    def _run(self) -> Note | None:
        s, model = self.state, self.model
        try:
            self._descend(model.parameters.start)
        except OverBudgetError:
            limit = f"max_evaluations is {model.evaluations.budget:,}"
            return self._cut_short((), f"{limit}. With a journal, a higher one goes on from here")
        except UnmeasurableError as error:
            names = named(self, np.isin(range(s.size), error.places))
            last = [f". The last run: {own.account()}" for own in model.evaluations.failures[-1:]]
            moved = listing(names) or "the parameters"
            return self._cut_short(names, "".join([f"every small change in {moved} failed", *last]))
        if s.stop == Stop.BAD_START:
            return self._cut_short((), "the residuals are too large to square")
        if s.stop != Stop.CONVERGED:
            return diagnosis.failure(self)
        jacobian = model.jacobian
        square = np.vstack([jacobian.measured.T, np.zeros((s.size, s.size))])  # never wide
        found = covariance(square, jacobian.errors, jacobian.idle, RESOLVED)
        if failure := self._gone_astray(jacobian.idle | found.tangled):
            return failure
        self.covariance, s.rank = found, found.rank
        return None

    def _cut_short(self, names: tuple[str, ...], cause: str) -> Note:
        where = self.model.parameters.describe(self.state.x)
        return Note("no_convergence", names, f"The fit ended early, at {where}: {cause}.", True)

    def _gone_astray(self, undetermined: Mask) -> Note | None:
        """A run that has lost sight of a direction is on a plateau or a ridge, at no minimum."""
        s, model = self.state, self.model
        if not model.peak_effects.any():
            return self._cut_short(
                named(self, undetermined),
                "no parameter has any effect on the outputs. Check that the program reads them: "
                "one misspelt name may make it ignore them all",
            )
        faded = undetermined & (model.jacobian.effects < 1e-3 * model.peak_effects)
        if not (faded.any() or model.jacobian.rank < model.peak_rank) or self._is_excused():
            return None
        names = named(self, faded if faded.any() else undetermined)
        lost = "the outputs no longer respond to " + ("it" if len(names) == 1 else "them")
        message = (
            f"{listing(names)} could not be fitted: the run led to "
            f"{model.parameters.describe(s.x)}, where "
            f"{lost if faded.any() else 'their effects have become alike'}. Start nearer the "
            "answer, give bounds, or fix one."
        )
        return Note("zero_gradient", names, message, True)

    def _is_excused(self) -> bool:
        """Say whether the fit is as good as a fit can be, or a bound may be the cause."""
        s, model = self.state, self.model
        within_sigma = model.observations.absolute and s.cost < s.nobs + 3 * math.sqrt(s.nobs)
        return bool(within_sigma or model.is_exact(s) or diagnosis.bound_notes(self))
