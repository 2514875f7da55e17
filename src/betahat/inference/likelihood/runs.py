"""Run the minimisers: which of them, for how long, and with a record of their steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.options import asks_to_stop, check_max_steps
from betahat.core.records import Step
from betahat.core.values import Array, Values
from betahat.models.likelihood.costs import FEW_PARAMETERS, Cost
from betahat.models.parameters import Parameters
from betahat.solvers.minimize.quasi_newton import memory_for
from betahat.solvers.minimize.valley import End, Valley, set_task
from betahat.solvers.squares.descent import LOG_LENGTH

METHODS = ("trust-newton", "quasi-newton", "newton")
_OTHER_NAMES = {"trust-region": "trust-newton", "newton-raphson": "newton"} | dict.fromkeys(
    ("bfgs", "l-bfgs", "lbfgs", "l-bfgs-b"), "quasi-newton"
)
#: With more parameters than this, the steps would take too much memory to keep.
_MAX_RECORDED = 2000
#: With more unknowns than these, `minimize` does not check its answer by Newton's method.
_MAX_EXACT_HESSIAN, _MAX_DIFFERENCED_HESSIAN = 500, 100


class Settings(NamedTuple):
    """How a run is to be made. None leaves a choice to the problem."""

    method: str | None = None
    max_steps: int | None = None
    callback: Callable[[Step], Any] | None = None


DEFAULTS = Settings()


def settings(method: str | None, max_steps: int | None, callback: Any) -> Settings:
    """Check the options of a run."""
    if method is not None:
        name = str(method).lower().replace("_", "-")
        if _OTHER_NAMES.get(name, name) not in METHODS:
            raise InputError(f"method is {method!r}, but it must be one of {listing(METHODS)}.")
        method = _OTHER_NAMES.get(name, name)
    if max_steps is not None:
        check_max_steps(max_steps)
    if not (callback is None or callable(callback)):
        raise InputError("callback must be a function, which is given each step.")
    return Settings(method, max_steps and int(max_steps), callback)


class Run:
    """Descents of one cost, each of which carries on the count and the record of the last.

    Attributes:
        unit, tolerance: as for `Valley`.
        state, room: the solver's, at the end. `room` is empty if there was no Hessian.
    """

    state: Valley
    room: Array

    def __init__(
        self, cost: Cost, parameters: Parameters, unit: float, settings: Settings = DEFAULTS
    ) -> None:
        self.cost, self.parameters, self.unit = cost, parameters, unit
        self.bounds, self.tolerance = parameters.bounds, 1e-12 * unit
        size, self._callback = len(parameters.start), settings.callback
        newton = cost.exact and size <= FEW_PARAMETERS
        self.method = settings.method or ("trust-newton" if newton else "quasi-newton")
        self.max_steps = settings.max_steps or 2000 + 20 * size
        # A likelihood needs its Hessian in the end, whatever that costs.
        affordable = unit or size <= (
            _MAX_EXACT_HESSIAN if cost.exact else _MAX_DIFFERENCED_HESSIAN
        )
        self._has_hessian = bool(affordable or self.method != "quasi-newton")
        self._logs: list[Array] = []
        self._previous: Valley | None = None

    def descend(self, start: Array) -> Valley:
        """Go down from a point. Newton's method always has the last word, if it can be afforded."""
        if self.method == "quasi-newton":
            s = self.quasi_newton(start, roughly=self._has_hessian)
            if not self._has_hessian or s.end in (End.BAD_START, End.UNBOUNDED, End.CALLBACK):
                return s
            start = s.x
        self.room = np.empty((3, len(start), len(start)))
        return self._advance(self.cost.newton, self._begin(start), self.room)

    def quasi_newton(self, start: Array, *, roughly: bool) -> Valley:
        """Take quasi-Newton steps: until Newton's will be quicker, or for as long as they help."""
        s, size = self._begin(start), len(start)
        self.room = np.empty((3, 0, 0))
        s.tolerance, s.precision = 1e-4 * self.unit * roughly, 1e-8 * roughly
        if self._has_hessian:
            s.max_steps = min(s.max_steps, s.steps + 200 + 10 * size)
        return self._advance(self.cost.quasi_newton, s, np.empty((memory_for(size), 2, size + 1)))

    def aside(self) -> Run:
        """Return a run of the same cost whose steps are neither counted nor shown."""
        other = Run(self.cost, self.parameters, self.unit)
        other.bounds = self.bounds
        return other

    def derivatives(self, point: Array) -> Valley:
        """Evaluate the cost, its gradient and its Hessian at a point, and take no step."""
        s, self.room = self._begin(point), np.empty((3, len(point), len(point)))
        self.cost.newton(s, self.room, 0)
        return s

    def _begin(self, start: Array) -> Valley:
        s, previous = Valley.of_size(len(start)), self._previous
        set_task(s, start, self.bounds, self.unit, self.max_steps)
        s.tolerance = self.tolerance
        if previous:
            s.steps, s.first_cost = previous.steps, previous.first_cost
            np.maximum(s.peak, previous.peak, out=s.peak)
        self.state = self._previous = s
        return s

    def _advance(self, method: Callable[..., None], s: Valley, room: Array) -> Valley:
        # Machine code cannot be interrupted, so on large data it returns after every step.
        at_once = 1 if self._callback or (self.cost.exact and not self.cost.quick) else LOG_LENGTH
        while not s.end:
            method(s, room, at_once)
            if s.logged and not self.record(s.log[: s.logged].copy()):
                s.end, s.plain = End.CALLBACK.value, False
        return s

    def record(self, entries: Array) -> bool:
        """Keep rows of the solver's log, and say whether the callback lets the run go on."""
        if entries.shape[1] <= _MAX_RECORDED:
            self._logs.append(entries)
        return not (self._callback and asks_to_stop(self._callback(self._step(entries[-1]))))

    def _step(self, entry: Array) -> Step:
        cost, damping, angle = entry[:3].tolist()
        params = Values(self.parameters.layout, self.parameters.expand(entry[3:]))
        return Step(cost, damping, angle, params)

    def history(self) -> tuple[Step, ...]:
        """Return the steps. The last includes the final ones, too small for the cost to judge."""
        if not self._logs:
            return ()
        entries = np.concatenate(self._logs)
        entries[-1, 0], entries[-1, 3:] = self.state.cost, self.state.x
        return tuple(map(self._step, entries))
