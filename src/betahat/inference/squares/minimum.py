"""Run the least-squares solver to its end, and go on from any better point that probes find."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Real
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note, listing
from betahat.core.options import asks_to_stop, check_max_steps
from betahat.core.records import Step
from betahat.core.values import Array, Values
from betahat.inference.squares.probes import Survey
from betahat.inference.squares.scatter import may_have_faults
from betahat.models.squares.residuals import Model
from betahat.solvers.squares.descent import LOG_LENGTH, Descent, Method, Stop
from betahat.solvers.squares.restarts import exhaust, needs_survey
from betahat.solvers.squares.verdict import examine

METHODS = {
    "lm": Method.TRUST_REGION,
    "gauss-newton": Method.GAUSS_NEWTON,
    "gradient": Method.GRADIENT,
    "marquardt": Method.MARQUARDT,
}
_CONVERGED = int(Stop.CONVERGED)


class Settings(NamedTuple):
    """How a run is to be made.

    A `discreet` one warns of nothing, and stays with a sound minimum whatever its residuals.
    """

    method: str = "lm"
    max_steps: int = 5000
    callback: Callable[[Step], Any] | None = None
    lambda0: float = 0.01
    nu: float = 10.0
    search: bool | None = None
    discreet: bool = False


DEFAULTS = Settings()


def settings(
    method: str, max_steps: int | None, callback: Any, lambda0: float, nu: float, search: Any = None
) -> Settings:
    """Check the options of a run."""
    if (method, max_steps, callback, lambda0, nu, search) == ("lm", None, None, 0.01, 10.0, None):
        return DEFAULTS
    name = str(method).lower().replace("_", "-").replace("levenberg-marquardt", "lm")
    if name not in METHODS:
        raise InputError(f"method is {method!r}, but it must be one of {listing(METHODS)}.")
    if max_steps is None:
        max_steps = 100_000 if name == "gradient" else DEFAULTS.max_steps
    check_max_steps(max_steps)
    if not (isinstance(lambda0, Real) and isinstance(nu, Real)):
        raise InputError(f"lambda0 and nu must be numbers, not {lambda0!r} and {nu!r}.")
    if not (0 < lambda0 < math.inf and 1 < nu < math.inf):
        raise InputError("Marquardt's method needs lambda0 above 0 and nu above 1.")
    if not (callback is None or callable(callback)):
        raise InputError("callback must be a function, which is given each step.")
    if search not in (None, True, False):
        raise InputError(f"search is {search!r}, but it must be True, False or None.")
    return Settings(name, int(max_steps), callback, lambda0, nu, search)


class Run:
    """The search for a minimum.

    Attributes:
        state: the solver's, at the end.
        survey: of the surroundings of that point, unless it is plainly a minimum.
        steps: the standard deviation of each parameter that is the position of a step.
        notes: on how the start was found.
        doubtful: false if it is plainly a minimum, with residuals that deserve no note.
    """

    doubtful = True
    survey: Survey | None = None
    notes: tuple[Note, ...] = ()
    steps: Mapping[int, float] = MappingProxyType({})

    def __init__(
        self,
        model: Model,
        settings: Settings,
        start: Array | None = None,
        steps: Mapping[int, float] | None = None,
    ) -> None:
        self.model, self.settings = model, settings
        self._logs: list[Array] = []
        start = model.parameters.start if start is None else start
        s = self.state = Descent.of_size(len(start))
        if self._descend(start) == _CONVERGED and s.plain:
            self.doubtful = not settings.discreet and may_have_faults(s, model.observations)
        else:
            self.steps = steps or {}
            if not exhaust(self):
                self.state.stop = Stop.STALLED

    def finds_better(self) -> bool:
        """Survey the end of the descent, if it needs that, and say whether it has a lower point."""
        s = self.state
        self.survey = Survey(self.model, s, self.steps) if needs_survey(s) else None
        return self.survey is not None and self.survey.better is not None

    def restart(self) -> bool:
        """Descend from that point, unless its derivatives are not finite."""
        assert self.survey
        previous, s = self.state, Descent.of_size(self.state.size)
        self._logs.append(previous.log[: previous.logged].copy())
        s.steps, s.evaluations, previous.logged = previous.steps, previous.evaluations, 0
        self.state, better, self.survey = s, self.survey.better, None
        assert better is not None
        if self._descend(better) == Stop.BAD_START:
            self.state = previous
        return self.state is s

    @property
    def answered(self) -> bool:
        """Whether the run ended at a minimum."""
        return self.state.stop == _CONVERGED and not (self.survey and self.survey.flat.any())

    @property
    def sound(self) -> bool:
        """Whether the data also determine every parameter there that is not on a bound."""
        if not (self.answered and self.survey):
            return self.answered
        excused = self.survey.on_bound.sum() + len(self.steps)
        s = self.state
        return not self.survey.idle.any() and s.rank + excused >= s.size and s.condition < 1e10

    def _descend(self, start: Array) -> int:
        s, settings = self.state, self.settings
        if settings.method != "lm":
            s.method, s.nu = METHODS[settings.method], settings.nu
            s.damping = settings.lambda0 if settings.method == "marquardt" else 0.0
        callback = settings.callback
        # Machine code cannot be interrupted, so on large data it returns after every step.
        at_once = 1 if callback or self.model.observations.count > 100_000 else LOG_LENGTH
        while not (stop := self.model.advance(s, start, settings.max_steps, at_once)):
            self._logs.append(s.log[: s.logged].copy())
            s.logged = 0
            answer = callback(self._step(self._logs[-1][0])) if callback else None
            if asks_to_stop(answer):
                examine(s)
                s.stop = Stop.CALLBACK
                return s.stop
        return stop

    def _step(self, entry: Array) -> Step:
        parameters = self.model.parameters
        cost, damping, angle = entry[:3].tolist()
        return Step(cost, damping, angle, Values(parameters.layout, parameters.expand(entry[3:])))

    def history(self) -> tuple[Step, ...]:
        """Return the steps. The last includes the final ones, too small for the cost to judge."""
        s = self.state
        entries = np.concatenate([*self._logs, s.log[: s.logged]])
        if len(entries):
            entries[-1, 0], entries[-1, 3:] = min(entries[-1, 0], s.cost), s.x
        return tuple(map(self._step, entries))
