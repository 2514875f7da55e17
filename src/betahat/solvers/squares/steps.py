"""The rules that choose a step, the bounds that cut it short, and the judgement of its result."""

from __future__ import annotations

import math

from betahat.solvers.jit import kernel
from betahat.solvers.squares.descent import Descent, Method
from betahat.solvers.triangular import (
    add_multiple,
    clear,
    copy,
    dot,
    length,
    solve_lower,
    solve_upper,
)
from betahat.solvers.trust_region import (
    ACCEPTABLE,
    damped_step,
    extent,
    levenberg_step,
    predicted_fall,
    resized,
    squared_effect,
)

#: A step as long as the residual may change a parameter by this many times its size.
REACH = 3.0


@kernel
def propose(s: Descent) -> bool:
    """Set the next trial point, or return false if no step is left that the cost could judge."""
    while s.attempts < 400:
        if s.method == Method.TRUST_REGION:
            _trust_region(s)
        elif s.method == Method.MARQUARDT:
            if not _marquardt(s):
                return False
        else:
            _halving(s)
        s.attempts += 1
        whole = predicted_fall(s.system, s.step)
        if not whole > s.resolution / 4:
            return False
        place(s)
        if s.predicted > 0:
            return True
        s.radius /= 2
    return False


@kernel
def _shape_region(s: Descent) -> None:
    """Keep a parameter whose effect is faint, or has just faded, from taking a huge step."""
    residual = math.sqrt(s.cost)
    for j in range(s.size):
        s.peak_norms[j] = max(s.norms[j], s.peak_norms[j])
        size = max(abs(s.x[j]), abs(s.start[j]))
        least = residual / (REACH * size) if size else 0.0
        s.metric[j] = 1.0 if s.held[j] else min(max(s.peak_norms[j], least) / s.norms[j], 1e50)
    if not s.radius:
        s.radius = residual


@kernel
def _trust_region(s: Descent) -> None:
    """Along a very narrow valley, a first step is lengthened until the cost can judge it."""
    if not s.attempts:
        _shape_region(s)
    while True:
        s.damping = levenberg_step(s.system, s.metric, s.radius, s.damped, s.step, s.row)
        too_short = s.damping > 0 and predicted_fall(s.system, s.step) < 10 * s.resolution
        if s.attempts or s.noise or not too_short:
            return
        s.radius *= 10


@kernel
def _marquardt(s: Descent) -> bool:
    """Marquardt's rule (1963). Returns false if the angle to the gradient has stopped falling."""
    if s.attempts >= 2 and s.angle < math.pi / 4:
        s.fraction /= 2
    else:
        s.fraction = 1.0
        s.damping = s.damping * s.nu if s.attempts else max(s.damping / s.nu, 1e-100)
    for j in range(s.size):
        s.metric[j] = 1.0
    damped_step(s.system, s.metric, s.damping, s.damped, s.step, s.row)
    for j in range(s.size):
        s.step[j] *= s.fraction
    previous, s.angle = s.angle, _angle(s)
    return not s.attempts or s.angle <= previous + 1e-7  # more than rounding can add


@kernel
def _halving(s: Descent) -> None:
    """The Gauss-Newton step, or the best one down the gradient, halved after each failure."""
    fraction, direction = 0.5**s.attempts, s.newton
    if s.method == Method.GRADIENT:
        direction, slope = s.gradient, dot(s.gradient, s.gradient)
        fraction *= -slope / squared_effect(s.system, direction)
    clear(s.step)
    add_multiple(s.step, fraction, direction)


@kernel
def _angle(s: Descent) -> float:
    """Return the angle between the step and the direction of steepest descent."""
    cosine = -dot(s.step, s.gradient) / (length(s.step) * length(s.gradient))
    return math.acos(min(cosine, 1.0))


@kernel
def _farthest(s: Descent, j: int) -> float:
    """Return the farthest value to which the step may take a parameter.

    A model often degenerates on a bound (a height or a width of zero), so a parameter lands there
    only if it was heading there on the step before as well.
    """
    bound: float = s.lower[j] if s.step[j] < 0 else s.upper[j]
    return bound if s.nearing[j] or math.isinf(bound) else bound + 0.1 * (s.x[j] - bound)


@kernel
def place(s: Descent) -> None:
    """Set the trial point. At a bound the step is clipped or shortened, whichever promises more."""
    share = 1.0
    for j in range(s.size):
        room = (_farthest(s, j) - s.x[j]) * s.norms[j]
        s.work[j] = room if abs(room) < abs(s.step[j]) else s.step[j]
        if s.work[j] != s.step[j]:
            share = min(share, room / s.step[j])
    s.predicted = predicted_fall(s.system, s.work)
    if share < 1:
        slope, effect = dot(s.step, s.gradient), squared_effect(s.system, s.step)
        shortened = -share * (2 * slope + share * effect)
        if shortened > s.predicted:
            s.predicted = shortened
            clear(s.work)
            add_multiple(s.work, share, s.step)
    for j in range(s.size):
        farthest = _farthest(s, j)
        arrives = abs(s.work[j]) >= abs(farthest - s.x[j]) * s.norms[j] * (1 - 1e-12)
        s.trial[j] = farthest if arrives and s.step[j] else s.x[j] + s.work[j] / s.norms[j]


@kernel
def place_newton(s: Descent) -> None:
    """Set the trial point by the whole Gauss-Newton step."""
    copy(s.step, s.newton)
    place(s)


@kernel
def gain(s: Descent) -> float:
    """Return the share of the predicted fall in cost that the trial point achieved."""
    return (s.cost - s.trial_cost) / s.predicted if s.trial_cost < math.inf else -math.inf


@kernel
def bend(s: Descent) -> bool:
    """Correct the trial point for the curvature of the model, if the correction is modest.

    `work` holds J^T r(trial). The miss m = r(trial) - r - J u is half the second derivative of r
    along the step, so the damped solution of J a = -m is the geodesic acceleration of Transtrum
    and Sethna (2012), found here with no further evaluation of the model.
    """
    p, correction = s.size, s.row[: s.size]
    for j in range(p):
        correction[j] = 0.0 if s.held[j] else -s.work[j] / s.norms[j]
        s.work[j] = (s.trial[j] - s.x[j]) * s.norms[j]
    for i in range(p):
        add_multiple(correction, s.system[i, p] + dot(s.work, s.system[i]), s.system[i])
    solve_lower(s.damped, correction)
    solve_upper(s.damped, correction)
    if not extent(s.metric, correction, s.work) < 0.5 * extent(s.metric, s.step, s.work):
        return False
    for j in range(p):
        s.trial[j] = min(max(s.trial[j] + correction[j] / s.norms[j], s.lower[j]), s.upper[j])
    return True


@kernel
def judge(s: Descent) -> bool:
    """Resize the trust region by the result of the trial, and say whether to move there."""
    achieved = gain(s)
    if s.method == Method.TRUST_REGION:
        s.radius = resized(s.radius, extent(s.metric, s.step, s.work), achieved, not s.damping)
    return achieved >= (0.0 if s.method == Method.MARQUARDT else ACCEPTABLE)


@kernel
def move(s: Descent) -> None:
    """Make the trial point the current one."""
    for j in range(s.size):
        s.nearing[j] = abs(_farthest(s, j) - s.x[j]) * s.norms[j] < abs(s.step[j])
        s.x[j] = s.trial[j]
    s.cost, s.last_offset, s.attempts = s.trial_cost, s.offset, 0
    s.steps += 1


@kernel
def move_and_log(s: Descent) -> None:
    """Move, and add the step to the log."""
    entry = s.log[s.logged]
    entry[0], entry[1], entry[2] = s.trial_cost, s.damping, _angle(s)
    copy(entry[3:], s.trial)
    s.logged += 1
    move(s)
    if s.method != Method.GAUSS_NEWTON and (s.damping or s.method == Method.GRADIENT):
        s.last_offset = math.inf  # only whole steps tell how fast the offset falls
