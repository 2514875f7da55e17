"""BFGS from a memory of past steps. Nocedal and Wright (2006), algorithms 7.4 and 7.5.

`room[i]` holds a step, followed by the curvature along it, and the change of gradient, followed by
a working number. The line search asks only for the weak Wolfe conditions, with which BFGS also
finds a minimum on a kink (Lewis and Overton, 2013). Bounds are met by projection.
"""

from __future__ import annotations

import math
from typing import Any

from betahat.core.values import Array
from betahat.solvers.jit import kernel, two_way
from betahat.solvers.minimize.valley import (
    End,
    Valley,
    begin,
    has_derivatives,
    hold_at_bounds,
    is_negligible,
    measure,
    move,
)
from betahat.solvers.squares.descent import EPSILON
from betahat.solvers.triangular import add_multiple, dot

#: The Wolfe conditions: shares of the first slope that the fall must keep, and the last may.
_SUFFICIENT, _FLATTER = 1e-4, 0.9
_MAX_ATTEMPTS, _MAX_CRAMPED = 60, 8


def memory_for(size: int) -> int:
    """Return how many steps to remember: for few parameters, in effect all."""
    return 300 if size <= 30 else 12


@two_way
def advance(model: Any, s: Valley, room: Array, no_hessian: Array, log_limit: int) -> None:
    """Begin or continue a run. `no_hessian` is an empty matrix: a kernel cannot make one."""
    s.logged = 0
    if not s.evaluations:
        begin(model, s, no_hessian)
    while not s.end and s.logged < log_limit:
        s.end = _examine(s, room)
        if s.end:
            break
        if _search(model, s, no_hessian):
            _learn(s, room)
            move(s)
        elif s.pairs:
            s.pairs = 0
        else:
            s.end = End.STALLED.value


@kernel
def _aim(s: Valley, room: Array) -> None:
    """Set `newton` by the two-loop recursion, but for any part that leads through a bound."""
    p, d, count = s.size, s.newton, min(s.pairs, len(room))
    for j in range(p):
        d[j] = 0.0 if s.held[j] else -s.gradient[j]
    for age in range(count):
        pair = room[(s.pairs - 1 - age) % len(room)]
        pair[1, p] = dot(d, pair[0]) / pair[0, p]
        add_multiple(d, -pair[1, p], pair[1])
    first_guess = s.radius if s.pairs else 1.0
    for j in range(p):
        d[j] *= first_guess / s.scales[j] ** 2
    for age in range(count - 1, -1, -1):
        pair = room[(s.pairs - 1 - age) % len(room)]
        add_multiple(d, pair[1, p] - dot(d, pair[1]) / pair[0, p], pair[0])
    for j in range(p):
        outward = s.x[j] == (s.lower[j] if d[j] < 0 else s.upper[j])
        d[j] = 0.0 if s.held[j] or outward else d[j]


@kernel
def _examine(s: Valley, room: Array) -> int:
    """Choose the next step, and return how the run ends here, if it does."""
    hold_at_bounds(s)
    _aim(s, room)
    s.decrement, rounding, short = -dot(s.newton, s.gradient), 0.0, s.pairs > 0
    for j in range(s.size):
        # The rounding of x is what limits a cost that falls to zero.
        rounding += 0.0 if s.held[j] else 4 * EPSILON * abs(s.gradient[j] * s.x[j])
        short &= abs(s.newton[j]) <= s.precision * s.peak[j]
    s.resolution += min(rounding, 1e-20 * abs(s.first_cost))
    level = s.pairs > 0 and s.decrement <= max(s.tolerance, s.resolution)
    s.level_steps = s.level_steps + 1 if level else 0
    if s.level_steps > 2 or (short and s.precision > 0) or (s.decrement == 0 and not s.pairs):
        return End.LEVEL.value
    s.cramped_steps += s.attempts > _MAX_ATTEMPTS // 3
    if s.cramped_steps > _MAX_CRAMPED:
        return End.STALLED.value
    return End.OUT_OF_STEPS.value if s.steps >= s.max_steps else End.RUNNING.value


@kernel
def _first_length(s: Valley) -> float:
    """With nothing learnt yet, no parameter moves by much more than the size of the largest."""
    longest = size = 0.0
    for j in range(s.size):
        longest = max(longest, abs(s.newton[j]) * s.scales[j])
        size = max(size, s.peak[j] * s.scales[j])
    return 1.0 if s.pairs else min(1.0, (size or 1.0) / longest)


@kernel
def _place(s: Valley, length: float) -> bool:
    """Set the trial point and the fall that the slope predicts. Say whether a bound was met."""
    bounded = False
    for j in range(s.size):
        free = s.x[j] + length * s.newton[j]
        s.trial[j] = min(max(free, s.lower[j]), s.upper[j])
        s.step[j] = s.trial[j] - s.x[j]
        bounded |= s.trial[j] != free
    s.predicted = -dot(s.step, s.gradient)
    s.attempts += 1
    return bounded


@two_way
def _search(model: Any, s: Valley, no_hessian: Array) -> bool:
    """Find a point along `newton` that is lower, and if possible one where the slope has eased."""
    short, long, length, s.attempts = 0.0, math.inf, _first_length(s), 0
    while s.attempts < _MAX_ATTEMPTS and s.decrement > 0:
        bounded = _place(s, length)
        retreating = s.attempts > 1 and not short
        if retreating and (abs(s.predicted) < s.resolution or is_negligible(s, 1e-15)):
            break
        measure(model, s)
        fall = s.cost - s.trial_cost
        lower = s.predicted > 0 and math.inf > fall >= _SUFFICIENT * s.predicted - s.resolution
        if not (lower and has_derivatives(model, s, no_hessian)):
            long = length
        elif bounded or length == short or _has_eased(s):
            return True
        else:
            short = length
        if short and s.attempts > _MAX_ATTEMPTS // 2:
            length = short
        elif short:
            length = min(4 * short, (short + long) / 2)
        else:
            length *= _backtrack(s)
    return False


@kernel
def _has_eased(s: Valley) -> bool:
    return -dot(s.step, s.trial_gradient) <= _FLATTER * s.predicted


@kernel
def _backtrack(s: Valley) -> float:
    """Return the share of the step at which a parabola through what is known has its minimum."""
    share = s.predicted / 2 / (s.trial_cost - s.cost + s.predicted)
    least = 0.1 if s.attempts < 5 else 1e-3
    return min(share, 0.5) if share > least else least


@kernel
def _learn(s: Valley, room: Array) -> None:
    """Remember the step, if the cost curved upwards along it. `radius` scales the first guess."""
    p, squares = s.size, 0.0
    for j in range(p):
        s.work[j] = 0.0 if s.held[j] else s.trial_gradient[j] - s.gradient[j]
        squares += (s.work[j] / s.scales[j]) ** 2
    curvature = dot(s.step, s.work)
    if not (curvature > 1e-12 * s.predicted and 0 < squares < math.inf):
        return
    pair = room[s.pairs % len(room)]
    for j in range(p):
        pair[0, j], pair[1, j] = s.step[j], s.work[j]
    pair[0, p] = curvature
    # Rescaling makes up for a short memory, but spoils what a long one learns of a kink.
    if len(room) < 2 * p:
        _rescale(s, curvature, squares)
    elif not s.pairs:
        s.radius = curvature / squares
    s.pairs += 1


@kernel
def _rescale(s: Valley, curvature: float, squares: float) -> None:
    """Give the squared scales the diagonal of their BFGS update (Gilbert and Lemaréchal, 1989).

    They thus learn the units of the parameters, which a few steps are too few to hold.
    """
    along, s.radius = 0.0, 1.0
    for j in range(s.size):
        along += (s.scales[j] * s.step[j]) ** 2
    for j in range(s.size):
        kept = s.scales[j] ** 2 * max(1 - (s.scales[j] * s.step[j]) ** 2 / along, EPSILON)
        scale = math.sqrt((squares * kept + s.work[j] ** 2) / curvature)
        s.scales[j] = scale if 1e-150 < scale < 1e150 else s.scales[j]
