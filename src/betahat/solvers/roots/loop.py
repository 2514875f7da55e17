"""The loop that seeks a root, written once for machine code and for the interpreter."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from betahat.core.values import Array
from betahat.solvers.jit import allocating_kernel, kernel, two_way
from betahat.solvers.roots import rules, verdict
from betahat.solvers.roots.attempts import FIRST_PATIENCE, next_attempt
from betahat.solvers.roots.model import Machine, linearise, measure, sharpen, updates
from betahat.solvers.roots.state import (
    Roots,
    Rule,
    Stop,
    find_typical_sizes,
    misfit,
    weigh_equations,
)
from betahat.solvers.triangular import clear, copy, length

_ROOT, _STALLED, _OUT_OF_STEPS = (
    Stop.ROOT.value,
    Stop.STALLED.value,
    Stop.OUT_OF_STEPS.value,
)
_BAD_START, _NEWTON = Stop.BAD_START.value, Rule.NEWTON.value
#: A root that takes this many steps may be singular, though J seemed not to be on the way.
_SLOW = 18


@kernel
def set_task(s: Roots, start: Array, bounds: Array) -> None:
    """Prepare a run whose options are set. `bounds` holds the lower then the upper, or is empty."""
    for j in range(s.size):
        s.start[j] = s.trial[j] = s.best[j] = start[j]
        s.lower[j] = bounds[j] if len(bounds) else -math.inf
        s.upper[j] = bounds[s.size + j] if len(bounds) else math.inf
    s.attempt_ends = FIRST_PATIENCE if s.persistent and s.rule != Rule.BRACKET else s.max_steps
    s.best_misfit, s.crossing = math.inf, math.nan


@two_way
def begin(model: Any, s: Roots) -> None:
    """Evaluate the system at the starting point."""
    measure(model, s)
    _start_attempt(s)
    if length(s.value) < math.inf:
        take_jacobian(model, s)
        _take_stock(s)
    else:
        s.stop = _BAD_START


@two_way
def advance(model: Any, s: Roots, log_limit: int) -> None:
    """Take steps until the run stops or the log has `log_limit` entries."""
    s.logged = 0
    while not s.stop and s.logged < log_limit:
        if verdict.meets_tolerances(s):
            s.stop = _ROOT
        elif _passes_by_default(s):
            _conclude(model, s)
        elif s.steps >= s.max_steps:
            s.stop = _OUT_OF_STEPS
        elif s.steps >= s.attempt_ends:
            _give_up(model, s)
        elif not (_reaches_zero(model, s) or _steps(model, s) or _retries(model, s)):
            _conclude(model, s)


@kernel
def _passes_by_default(s: Roots) -> bool:
    waiting = s.residual_tol or (s.step_tol and not length(s.moved) < s.step_tol)
    return not waiting and verdict.within_noise(s.value, s.noise)


@two_way
def _conclude(model: Any, s: Roots) -> None:
    """No step can do better, so this is the root or the attempt has failed."""
    zero = not s.residual_tol and verdict.within_noise(s.value, s.noise)
    if zero and verdict.grows_around(model, s):
        s.stop, s.singular = _ROOT, s.size > 1 and _may_be_singular(model, s)
    else:
        _give_up(model, s)


@two_way
def _may_be_singular(model: Any, s: Roots) -> bool:
    if s.steps >= _SLOW:
        take_jacobian(model, s)
        s.regular = False
    return rules.has_small_pivot(s)


@two_way
def _give_up(model: Any, s: Roots) -> None:
    if next_attempt(model, s):
        _start_attempt(s)
    else:
        s.stop = _STALLED


@two_way
def take_jacobian(model: Any, s: Roots) -> None:
    """Find J afresh at the current point."""
    linearise(model, s)
    s.linearised, s.secant, s.trials = True, False, 0


@two_way
def _steps(model: Any, s: Roots) -> bool:
    """Try shorter and shorter steps until the rule accepts one, and say whether it did."""
    if not s.linearised:
        take_jacobian(model, s)
    while rules.propose(s):
        measure(model, s)
        if rules.judge(s):
            s.secant = s.linearised = s.rule != _NEWTON and (updates(model, s) or s.frozen)
            move(s)
            return True
        if s.secant:
            break
    return False


@two_way
def _retries(model: Any, s: Roots) -> bool:
    """Blame a failure on the Jacobian or the noise, if either can be improved."""
    if s.secant:
        take_jacobian(model, s)
        return True
    s.radius, s.trials, s.slow_steps = 0.0, 0, 0
    return sharpen(model, s)


@two_way
def _reaches_zero(model: Any, s: Roots) -> bool:
    if s.residual_tol or not verdict.place_at_zero(s):
        return False
    measure(model, s)
    if not verdict.within_noise(s.trial_value, s.trial_noise):
        return False
    s.linearised = False
    move(s)
    return True


@kernel
def _start_attempt(s: Roots) -> None:
    _arrive(s)
    clear(s.moved)
    s.linearised = s.secant = s.frozen = s.settled = s.regular = False
    s.radius, s.slow_steps, s.last_width = 0.0, 0, math.inf


@kernel
def _take_stock(s: Roots) -> None:
    """Fix the scales by which the points of all attempts are compared."""
    find_typical_sizes(s)
    weigh_equations(s, s.first_weights)
    s.best_misfit = misfit(s.first_weights, s.value)
    for side in range(2):
        s.ladder[side, 0], s.ladder[side, 1] = s.x[0], s.value[0]


@kernel
def _arrive(s: Roots) -> None:
    copy(s.x, s.trial)
    copy(s.value, s.trial_value)
    copy(s.noise, s.trial_noise)
    s.trials = 0


@kernel
def move(s: Roots) -> None:
    """Make the trial point the current one, and add it to the log."""
    for j in range(s.size):
        s.moved[j] = s.trial[j] - s.x[j]
    _arrive(s)
    entry = s.log[s.logged]
    entry[0] = s.rule
    copy(entry[1 : s.size + 1], s.x)
    copy(entry[s.size + 1 :], s.value)
    s.logged, s.steps = s.logged + 1, s.steps + 1
    here = misfit(s.first_weights, s.value)
    if here < s.best_misfit:
        s.best_misfit = here
        copy(s.best, s.x)


@allocating_kernel
def advance_compiled(
    memory: Array,
    prepare: int,
    rows: int,
    prepare_bounds: int,
    bounds: int,
    inputs: bytes,
    cells: int,
    start: Array,
    limits: Array,
    log_limit: int,
) -> int:
    """Begin or continue the run held in `memory` on machine code, and return its `stop`."""
    s = Roots(memory)
    scratch, out = np.empty(cells), np.empty((2, s.size + 8))
    machine = Machine(prepare, rows, prepare_bounds, bounds, inputs, scratch, out)
    if not s.evaluations:
        set_task(s, start, limits)
        begin(machine, s)
    advance(machine, s, log_limit)
    return s.stop
