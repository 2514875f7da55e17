"""The least-squares loop, written once for every kind of model and every step rule.

A model answers six questions. A Python object answers them by its methods, and the loop then
runs in the interpreter, where exceptions and Ctrl-C just work. Machine code answers them through
`jit.implements`, and the loop is then compiled.

A model whose J is dear, such as an external program, sets `enough`. It may then get by on a rough
or an updated J, since it is asked for a better one whenever that may be at fault.
"""

from __future__ import annotations

import math
from typing import Any, Protocol

from betahat.core.values import Array
from betahat.solvers.jit import kernel, two_way
from betahat.solvers.squares import creases, steps
from betahat.solvers.squares.descent import Descent, Method, Stop
from betahat.solvers.squares.verdict import NEGLIGIBLE, Phase, examine
from betahat.solvers.triangular import copy
from betahat.solvers.trust_region import ACCEPTABLE, GOOD

#: The relative error of the covariance past which a better Jacobian is asked for: on the way,
#: at the end of a run on differences, and at the end of one on exact derivatives.
_BLURRED, _SHARP_ENOUGH, _SHARP = 1e-2, 1e-3, 2e-9
#: Where no step helps, a point this many standard errors from the minimum is the minimum.
_CLOSE_ENOUGH = 1e-3
#: A step of fewer standard errors than this is a short one.
_SHORT = 3.0
#: A dear model's step is bent at most this many times.
_BENDS = 6

# Plain numbers, as the interpreter is slow to look up the members of an enumeration.
_FAR, _NEAR, _LAST_STEP, _ON_TRUST, _THERE = (phase.value for phase in Phase)
_TRUST_REGION = Method.TRUST_REGION.value


class Model(Protocol):
    """What the solver asks of a model."""

    def measure(self, s: Descent) -> None:
        """Set `trial_cost`, which is not finite where the model is undefined."""

    def linearise(self, s: Descent) -> None:
        """Set `factor`. The point that was measured last has just become the current one."""

    def project(self, s: Descent) -> None:
        """Set `work` to J^T r, with J at the current point and r at the one just measured."""

    def trial_gradient(self, s: Descent) -> None:
        """Set `work` to J^T r, with both at the trial point."""

    def sharpen(self, s: Descent) -> bool:
        """Set `factor` again by a more accurate method, if there is one."""

    def finds_noise(self, s: Descent) -> bool:
        """Look for noise that has spoilt J. If there is any, set `noise`, and `factor` again."""


def measure(model: Model, s: Descent) -> None:
    model.measure(s)


def linearise(model: Model, s: Descent) -> None:
    model.linearise(s)


def project(model: Model, s: Descent) -> None:
    model.project(s)


def trial_gradient(model: Model, s: Descent) -> None:
    model.trial_gradient(s)


def sharpen(model: Any, s: Descent) -> bool:
    return bool(model.sharpen(s))


def finds_noise(model: Model, s: Descent) -> bool:
    return model.finds_noise(s)


@kernel
def set_task(s: Descent, start: Array, bounds: Array, nobs: int, max_steps: int) -> None:
    """Prepare a new run. `bounds` holds the lower then the upper ones, or is empty."""
    for j in range(s.size):
        s.start[j] = s.x[j] = s.trial[j] = start[j]
        s.lower[j] = bounds[j] if len(bounds) else -math.inf
        s.upper[j] = bounds[s.size + j] if len(bounds) else math.inf
    s.nobs, s.max_steps = nobs, max_steps
    s.last_offset = s.cost_at_release = math.inf


@two_way
def begin(model: Any, s: Descent) -> None:
    """Evaluate the model at the starting point."""
    measure(model, s)
    s.cost = s.trial_cost
    if s.cost < math.inf:
        linearise(model, s)
    else:
        s.stop = Stop.BAD_START.value


@two_way
def advance(model: Any, s: Descent, log_limit: int) -> None:
    """Take steps until the run stops or the log has `log_limit` entries."""
    s.logged = 0
    while not s.stop and s.logged < log_limit:
        phase = examine(s)
        if s.offset <= s.enough:
            phase = _THERE
        allowed = _BLURRED if phase == _FAR else _SHARP_ENOUGH if s.precision else _SHARP
        if (s.blur > allowed or (s.enough > 0 and phase != _FAR)) and _sharpened(model, s):
            continue
        if phase != _FAR:
            if not _polish(model, s, phase) and not creases.release_creases(s):
                s.stop = Stop.CONVERGED.value
        elif s.steps >= s.max_steps:
            s.stop = Stop.OUT_OF_STEPS.value
        elif not _descend(model, s) and not _sharpened(model, s):
            _resolve_stall(model, s)


@two_way
def _sharpened(model: Any, s: Descent) -> bool:
    if not sharpen(model, s):
        return False
    if not s.enough:  # a dear model cannot afford to grow a new region, and mends the old one
        creases.start_afresh(s)
    return True


@two_way
def _descend(model: Any, s: Descent) -> bool:
    """Try ever shorter steps until one lowers the cost, and say whether the run can go on."""
    while steps.propose(s):
        measure(model, s)
        if s.method == _TRUST_REGION and s.enough:
            _follow_valley(model, s)
        elif s.method == _TRUST_REGION:
            _accelerate(model, s)
        if steps.judge(s):
            steps.move_and_log(s)
            linearise(model, s)
            return True
        if s.updated and s.trial_cost < math.inf:
            return False  # the fault may lie with J, and not with the length of the step
        # So short a step seldom fails for its curvature. Differences may have caught noise.
        if s.predicted < (_SHORT * s.spread) ** 2 and finds_noise(model, s):
            creases.start_afresh(s)
            return True
    return False


@two_way
def _accelerate(model: Any, s: Descent) -> None:
    """Bend a disappointing step to follow the valley, and keep the better of the two."""
    gain = steps.gain(s)
    if gain > (GOOD if s.damping else ACCEPTABLE) or math.isinf(gain):
        return
    project(model, s)
    if steps.bend(s):
        measure(model, s)
        if gain > ACCEPTABLE and steps.gain(s) < gain:
            steps.place(s)
            measure(model, s)


@two_way
def _follow_valley(model: Any, s: Descent) -> None:
    """Bend a step again and again while that pays, as each bend costs far less than a new J."""
    copy(s.straight, s.trial)
    for _ in range(_BENDS):
        gain = steps.gain(s)
        if gain > GOOD or math.isinf(gain):
            return
        project(model, s)
        copy(s.bent, s.trial)
        copy(s.trial, s.straight)  # the aim is still what the straight step promised
        if steps.bend(s):
            for j in range(s.size):
                further = s.trial[j] + (s.bent[j] - s.straight[j])
                s.trial[j] = min(max(further, s.lower[j]), s.upper[j])
            measure(model, s)
            if 1 - steps.gain(s) < 0.8 * (1 - gain):
                continue
            if steps.gain(s) >= gain:
                return
        copy(s.trial, s.bent)
        measure(model, s)
        return


@two_way
def _polish(model: Any, s: Descent, phase: int) -> bool:
    """Take a Gauss-Newton step that is too small for the cost to judge. Is there more to do?"""
    if phase == _THERE or s.steps >= s.max_steps:
        return False
    s.setback = s.setback or s.offset >= s.last_offset
    steps.place_newton(s)
    if phase == _ON_TRUST:
        copy(s.x, s.trial)
        return False
    measure(model, s)
    if not s.trial_cost <= s.cost + s.resolution + max(s.offset, NEGLIGIBLE * s.spread) ** 2:
        return False
    steps.move(s)
    if phase == _NEAR:
        linearise(model, s)
    return phase == _NEAR


@two_way
def _resolve_stall(model: Any, s: Descent) -> None:
    """No step lowers the cost: this is the minimum after all, or noise, a crease or a failure."""
    if s.offset <= _CLOSE_ENOUGH * s.spread:
        if not creases.release_creases(s):
            s.stop = Stop.CONVERGED.value
        return
    if 0 < s.noise < s.spread and not s.enough:  # rare large jumps can escape measurement
        s.noise = min(10 * s.noise, 2 * s.spread)
        creases.start_afresh(s)
        return
    creases.reach_across(s)
    trial_gradient(model, s)
    if not creases.add_crease(s):
        s.stop = Stop.STALLED.value
