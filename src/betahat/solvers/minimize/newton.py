"""Newton's method in a trust region. Nocedal and Wright (2006), chapter 4.

`room` holds three square matrices: the Hessian, that at the trial point, and a Cholesky factor. At
a plain minimum of a cost with a `unit`, the second is left holding the inverse of the first.
"""

from __future__ import annotations

import math
from typing import Any

from betahat.core.values import Array
from betahat.solvers.jit import kernel, two_way
from betahat.solvers.minimize import quadratic
from betahat.solvers.minimize.valley import (
    End,
    Valley,
    begin,
    has_derivatives,
    is_negligible,
    measure,
    move,
)
from betahat.solvers.squares.descent import EPSILON
from betahat.solvers.triangular import copy, dot
from betahat.solvers.trust_region import ACCEPTABLE, GOOD, POOR

_MAX_ATTEMPTS = _MAX_CRAMPED = 40


@two_way
def advance(model: Any, s: Valley, room: Array, log_limit: int) -> None:
    """Begin or continue a run, until it ends or the log has `log_limit` entries."""
    s.logged = 0
    if not s.evaluations:
        begin(model, s, room[0])
    while not s.end and s.logged < log_limit:
        s.end = quadratic.examine(s, room[0], room[2])
        if not s.end and not _descend(model, s, room):
            s.end = End.STALLED.value
        elif s.plain and s.unit:
            quadratic.invert(s, room[2], room[1])


@two_way
def _descend(model: Any, s: Valley, room: Array) -> bool:
    """Try shorter and shorter steps until one lowers the cost, and say whether one did."""
    s.attempts = 0
    while s.cramped_steps < _MAX_CRAMPED and _propose(s, room):
        measure(model, s)
        if _is_hopeful(s) and has_derivatives(model, s, room[1]) and _accept(s, room):
            return True
        _shrink(s)
    return False


@kernel
def _propose(s: Valley, room: Array) -> bool:
    """Set the next trial point, unless no step is left that could be judged."""
    while s.attempts < _MAX_ATTEMPTS:
        s.attempts += 1
        quadratic.propose(s, room[0], room[2])
        if is_negligible(s, EPSILON / 2):
            return False
        if s.predicted > (0.0 if s.attempts == 1 else s.resolution):
            return True
        if s.predicted > 0:
            return False
        _shrink(s)  # a bound has turned the step uphill
    return False


@kernel
def _is_hopeful(s: Valley) -> bool:
    """Say whether the cost fell enough, or a first step is too slight for the cost to judge."""
    fall = s.cost - s.trial_cost
    doubt = 1e3 * s.resolution + 1e-4 * s.unit
    unclear = s.attempts == 1 and s.predicted < doubt and fall > -doubt
    return fall < math.inf and (fall > ACCEPTABLE * s.predicted or unclear)


@kernel
def _accept(s: Valley, room: Array) -> bool:
    """Move, unless the cost did not fall and the slope does not show why.

    The cost stops resolving steps at half the digits. The slope along a good one still levels off.
    """
    gain = (s.cost - s.trial_cost) / s.predicted
    slope, trial_slope = dot(s.gradient, s.step), dot(s.trial_gradient, s.step)
    if s.predicted < 1e3 * s.resolution or gain <= ACCEPTABLE:
        if gain <= ACCEPTABLE and not abs(trial_slope) < -slope:
            return False
        gain = -(slope + trial_slope) / 2 / s.predicted
    length = _length(s)
    s.radius = max(s.radius, 4 * length) if gain > GOOD else length * (1.0 if gain > POOR else 0.4)
    for j in range(s.size):
        s.nearing[j] = s.pinned[j] * (1 - s.held[j])
    short = s.predicted < 1e-4 * s.decrement and (s.attempts > 1 or gain < GOOD)
    s.cramped_steps += short or is_negligible(s, 100 * EPSILON)
    move(s)
    copy(room[0], room[1])
    return True


@kernel
def _length(s: Valley) -> float:
    total = 0.0
    for j in range(s.size):
        total += (s.step[j] * s.scales[j]) ** 2
    return math.sqrt(total)


@kernel
def _shrink(s: Valley) -> None:
    """A step can be wrong by many orders of magnitude, so the radius falls ever faster.

    It stays if the step only arrived on a bound where the cost is undefined.
    """
    arrived = False
    for j in range(s.size):
        arrived |= s.attempts == 1 and s.nearing[j] * s.pinned[j] > 0
    if not arrived or math.isfinite(s.trial_cost):
        factor = 0.25 if s.attempts < 5 else 0.05 if s.attempts < 12 else 1e-3
        s.radius = factor * min(s.radius, _length(s))
