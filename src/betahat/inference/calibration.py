"""Run the solver on a program, and say how the run ended and what the target leaves open."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.linalg import qr

from betahat.core.notes import Note, listing
from betahat.core.values import Array
from betahat.inference import diagnosis
from betahat.inference.covariance import Covariance, Mask, covariance
from betahat.inference.minimum import Run, Settings
from betahat.models.external.evaluations import OverBudgetError
from betahat.models.external.gauge import UnmeasurableError
from betahat.models.external.jacobian import RESOLVED
from betahat.models.external.model import NEGLIGIBLE_STEP, ProgramModel
from betahat.solvers.descent import Descent, Stop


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
        self._labels = np.array(model.parameters.free.labels)
        self.covariance = Covariance(np.full((s.size, s.size), math.nan), s.size, s.x > math.inf)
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
            names = tuple(self._labels[error.places].tolist())
            last = model.evaluations.failures[-1].account()
            moved = listing(names) or "the parameters"
            return self._cut_short(names, f"every small change in {moved} failed, as {last}")
        if s.stop == Stop.BAD_START:
            return self._cut_short((), "the residuals are too large to square")
        if s.stop != Stop.CONVERGED:
            return diagnosis.failure(self)
        jacobian = model.jacobian
        square = np.pad(
            jacobian.measured.T, ((0, max(s.size - jacobian.measured.shape[1], 0)), (0, 0))
        )
        found = covariance(square, jacobian.errors, jacobian.idle, RESOLVED)
        if failure := self._plateau(jacobian.idle | found.tangled):
            return failure
        self.covariance = found
        return None

    def _cut_short(self, names: tuple[str, ...], cause: str) -> Note:
        where = self.model.parameters.describe(self.state.x)
        return Note("no_convergence", names, f"The fit ended early, at {where}: {cause}.", True)

    def _plateau(self, undetermined: Mask) -> Note | None:
        """A run that has lost sight of a direction has gone astray, unless it fits well."""
        s, model = self.state, self.model
        if not model.peak_effects.any():
            cause = "no parameter has any effect on the outputs. Check that the program reads them"
            return self._cut_short(self._named(undetermined), cause)
        faded = undetermined & (model.jacobian.effects < 1e-3 * model.peak_effects)
        merged = model.jacobian.rank < model.peak_rank
        as_good_as_due = model.observations.absolute and s.cost < s.nobs + 3 * math.sqrt(s.nobs)
        if (
            not (faded.any() or merged)
            or as_good_as_due
            or model.is_exact(s)
            or self._on_bound().any()
        ):
            return None
        names = self._named(faded if faded.any() else undetermined)
        lost = "the outputs no longer respond to " + ("it" if len(names) == 1 else "them")
        message = (
            f"{listing(names)} could not be fitted: the run led to "
            f"{model.parameters.describe(s.x)}, where "
            f"{lost if faded.any() else 'their effects have become alike'}. Start nearer the "
            "answer, give bounds, or fix one."
        )
        return Note("zero_gradient", names, message, True)

    def notes(self) -> tuple[Note, ...]:
        """Return all that there is to say, but for the failure."""
        if self.failure:
            return self._failed_runs()
        found = self._ending(), self._tangled(), self._idle(), self._bounded(), self._too_noisy()
        return (*filter(None, found), *self._failed_runs())

    def _named(self, mask: Mask) -> tuple[str, ...]:
        return tuple(self._labels[mask].tolist())

    def _on_bound(self) -> Mask:
        return (self.state.x <= self.state.lower) | (self.state.x >= self.state.upper)

    def _ending(self) -> Note:
        s, error = self.state, self.model.standard_error(self.state)
        if s.offset <= NEGLIGIBLE_STEP * error and not self.model.is_exact(s):
            message = (
                f"The fit stopped because a fresh Jacobian's step is {s.offset / error:.1g} "
                f"standard errors, which is under {NEGLIGIBLE_STEP}."
            )
            return Note("negligible_step", (), message)
        noise = self.model.gauge.noise.sample[self.model.observations.used]
        message = (
            "The fit stopped at the noise floor: the program's outputs scatter by about "
            f"{np.sqrt(np.mean(noise**2)):.1g}, which hides what a further step might gain."
        )
        return Note("noise_floor", (), message)

    def _tangled(self) -> Note | None:
        tangled = self.covariance.tangled
        if not (names := self._named(tangled)):
            return None
        null = self.model.jacobian.null[:, tangled]
        moves = [
            _combination(move, names)
            for move in _simplest(null, self.model.jacobian.sizes[tangled])
        ]
        message = (
            f"{listing(names, 20)} cannot be told apart, so their errors are infinite. Within the "
            f"program's noise, the outputs stay the same along {listing(moves, 4)}. The fit has "
            f"not drifted that way. Fix {len(moves)} of them, or add targets that respond."
        )
        return Note("not_identifiable", names, message, True)

    def _idle(self) -> Note | None:
        if not (names := self._named(self.model.jacobian.idle)):
            return None
        message = (
            f"{listing(names, 20)} had no effect on the outputs, even with a large change. Check "
            f"that the program reads {'it' if len(names) == 1 else 'them'}, and the spelling."
        )
        return Note("undetermined", names, message, True)

    def _bounded(self) -> Note | None:
        s, mask = self.state, self._on_bound()
        if not (names := self._named(mask)):
            return None
        sides = map("{} is on its bound, {:g}".format, names, s.x[mask])
        message = f"{listing(sides)}. A symmetric error or interval does not hold there."
        return Note("at_bound", names, message, True)

    def _too_noisy(self) -> Note | None:
        ratio = self.state.noise / math.sqrt(self.state.nobs)
        if not (self.model.observations.absolute and ratio > 0.5):
            return None
        message = (
            f"The program's own noise is about {ratio:.2g} times sigma, and the errors leave it "
            "out. Add it to sigma, or have the program give more digits."
        )
        return Note("noisy_program", (), message, True)

    def _failed_runs(self) -> tuple[Note, ...]:
        if not (failures := self.model.evaluations.failures):
            return ()
        accounts = list(dict.fromkeys(failure.account() for failure in failures))
        more = f"\n    and {len(accounts) - 5:,} more" * (len(accounts) > 5)
        lines = "".join(f"\n    {account}" for account in accounts[:5])
        message = f"The program failed in {len(failures):,} of its runs, which were not used:"
        return (Note("failed_evaluations", (), message + lines + more),)


def _simplest(null: Array, sizes: Array) -> Array:
    """Return a basis of these moves in which each leaves the others' leading parameters alone."""
    leading = qr(null / sizes, mode="r", pivoting=True)[1][: len(null)]
    moves = np.linalg.lstsq(null[:, leading], null)[0]
    relative = abs(moves / sizes)
    return np.where(relative > 1e-3 * relative.max(axis=1, keepdims=True), moves, 0)


def _combination(move: Array, names: tuple[str, ...]) -> str:
    parts = (f"{name} {share:+.3g}" for name, share in zip(names, move, strict=True) if share)
    return f"({', '.join(parts)})"
