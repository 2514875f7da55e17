"""Run the root finder to its end, and say in the user's names why it found no root."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note, listing
from betahat.core.options import asks_to_stop, check_max_steps
from betahat.core.records import Iterate
from betahat.core.values import Array, Values
from betahat.models.roots.systems import System
from betahat.solvers.roots.attempts import FIRST_RESTART
from betahat.solvers.roots.state import LOG_LENGTH, Roots, Rule, Stop

METHODS = {
    "auto": Rule.LINE_SEARCH,
    "newton": Rule.NEWTON,
    "hybrid": Rule.HYBRID,
    "lm": Rule.LEVENBERG_MARQUARDT,
}
#: What each rule is called in a result.
NAMES = ("line search", "newton", "hybrid", "lm", "bracket")
#: An equation is as good as met when its value is under this share of its terms at the start.
_MET = 1e-12


class Options(NamedTuple):
    """How a root is to be sought. A tolerance of 0 was not given."""

    rule: int = Rule.LINE_SEARCH.value
    persistent: bool = True
    max_steps: int = 1000
    step_tol: float = 0.0
    residual_tol: float = 0.0

    def applied(self, s: Roots) -> Roots:
        """Return a new workspace with these options set."""
        s.rule, s.persistent, s.max_steps, s.step_tol, s.residual_tol = self
        return s


DEFAULTS = Options()


def options(method: str, max_steps: int, step_tol: Any, residual_tol: Any) -> Options:
    """Check the options of a run."""
    if (method, max_steps, step_tol, residual_tol) == ("auto", 1000, None, None):
        return DEFAULTS
    name = str(method).lower()
    if name not in METHODS:
        raise InputError(f"method is {method!r}, but it must be one of {listing(METHODS)}.")
    check_max_steps(max_steps)
    for option, given in (("step_tol", step_tol), ("residual_tol", residual_tol)):
        if not (given is None or (isinstance(given, Real) and 0 < float(given) < math.inf)):
            raise InputError(f"{option} is {given!r}, but it must be a positive number.")
    tolerances = float(step_tol or 0), float(residual_tol or 0)
    return Options(METHODS[name].value, name == "auto", int(max_steps), *tolerances)


class RootRun:
    """The search for a root. `state` is the solver's at the end."""

    __slots__ = ("_logs", "state", "system")

    def __init__(
        self, system: System, s: Roots, callback: Callable[[Iterate], Any] | None = None
    ) -> None:
        self.system, self.state = system, s
        self._logs: list[Array] = []
        # Machine code cannot be interrupted, so on a large system it returns after every step.
        at_once = 1 if callback or len(system.parameters.start) > 300 else LOG_LENGTH
        while not system.advance(s, at_once):
            self._logs.append(s.log[: s.logged].copy())
            s.logged = 0
            answer = callback(self._iterate(self._logs[-1][0])) if callback else None
            if asks_to_stop(answer):
                s.stop = Stop.CALLBACK
                return

    @property
    def method(self) -> str:
        """The rule that made the last attempt."""
        s = self.state
        return NAMES[s.rule] + " from another start" * (s.attempt >= FIRST_RESTART)

    def _iterate(self, entry: Array) -> Iterate:
        unknowns, n = self.system.parameters, self.state.size
        params = Values(unknowns.layout, unknowns.expand(entry[1 : n + 1]))
        return Iterate(params, entry[n + 1 :].reshape(self.system.shape)[()], NAMES[int(entry[0])])

    def history(self) -> tuple[Iterate, ...]:
        """Return the point after each step."""
        entries = np.concatenate([*self._logs, self.state.log[: self.state.logged]])
        return tuple(map(self._iterate, entries))

    def bad_start(self, equations: Sequence[str]) -> InputError:
        """Return the error for a system that cannot be evaluated at its start."""
        s = self.state
        undefined = [equations[i] for i in np.flatnonzero(~np.isfinite(s.value)).tolist()]
        return InputError(
            f"At the start ({self.system.parameters.describe(s.x)}), {listing(undefined)} cannot "
            "be evaluated. Look for a logarithm, root or power of a negative number, a division "
            "by zero or an overflow, and choose a start that avoids it."
        )

    def failure(self, equations: Sequence[str], x: Array, values: Array) -> Note:
        """Return the reason why `x`, the best point reached, is not a root."""
        s, where = self.state, self.system.parameters.describe(x)
        if s.stop == Stop.CALLBACK:
            return Note("stopped", (), "The callback stopped the search before its end.", True)
        unmet = abs(values * s.first_weights)
        met, level = unmet.max() < _MET, s.grown == 0
        worst = int(np.argmax(level if met and level.any() and not level.all() else unmet))
        within = f" in {s.max_steps:,} steps" if s.stop == Stop.OUT_OF_STEPS else ""
        fact = (
            f"The closest point is {where}, where {equations[worst]} is out by {values[worst]:g}."
        )
        if not math.isnan(s.crossing):
            cause = f"At {s.crossing:g} the sign changes by a pole or a jump, and not through zero."
        elif s.residual_tol and met:
            cause = "Rounding does not allow a residual_tol so small."
        elif met:
            cause = "It only tends to zero there, or is level, so that is not a root."
        elif s.stop == Stop.OUT_OF_STEPS and s.attempt < FIRST_RESTART:
            cause = "Try a better start or more max_steps."
        elif ((x <= s.lower) | (x >= s.upper)).any():
            cause = "That point is on a bound, so a root may lie beyond it."
        else:
            advice = "Try another start" + " or the default method" * (not s.persistent)
            cause = f"{advice}, or check that the equations have a solution."
        message = f"No root was found{within}. {fact} {cause}"
        return Note("no_root_found", (equations[worst],), message, True)
