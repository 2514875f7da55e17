"""The quadratic model g.d + d.H.d / 2 of the cost: its steps, and what it says of the point.

Work is done for u = scales * d, in which H has a diagonal near 1, so that nothing depends on the
units of a parameter. The steps are those of Moré and Sorensen (1983), except that one is never
lengthened along a direction of negative curvature, which on a curved ridge leads nowhere. A run
can therefore end on a saddle, and is then not `plain`.
"""

from __future__ import annotations

import math

from betahat.core.values import Array
from betahat.solvers.jit import kernel
from betahat.solvers.minimize.valley import FAR_LOGARITHM, End, Valley, hold_at_bounds
from betahat.solvers.squares.descent import EPSILON
from betahat.solvers.triangular import add_multiple, clear, copy, dot, solve_lower, solve_upper

#: A scaled curvature under this is lost in the rounding of the Hessian.
SINGULAR = 1e-13
#: Near a regular minimum each step doubles the digits, so it never takes this many.
_MAX_LEVEL_STEPS = 12


@kernel
def _set_scales(s: Valley, hessian: Array) -> None:
    """Where the cost is nearly straight, a step is instead judged by the parameter's size."""
    for j in range(s.size):
        curvature = abs(hessian[j, j])
        if s.peak[j] or not curvature:
            curvature = max(curvature, abs(s.gradient[j]) / (s.peak[j] or 1.0))
        s.work[j] = math.sqrt(curvature)
    for j in range(s.size):
        scale = s.work[j]
        if not scale:  # it has neither slope nor curvature, but may act through another
            for k in range(s.size):
                scale = max(scale, abs(hessian[j, k]) / s.work[k] if s.work[k] else 0.0)
        s.scales[j] = scale or 1.0


@kernel
def _factor(s: Valley, hessian: Array, r: Array, damping: float) -> bool:
    """Set R^T R to the scaled, damped Hessian of the parameters not pinned, if it is positive."""
    for j in range(s.size):
        for k in range(j, s.size):
            apart = s.pinned[j] or s.pinned[k]
            r[j, k] = (j == k) * 1.0 if apart else hessian[j, k] / s.scales[j] / s.scales[k]
        r[j, j] += damping
        s.work[j] = r[j, j]
    for j in range(s.size):
        if not r[j, j] > max(SINGULAR * s.work[j], 1e-200):
            return False
        row, inverse = r[j, j:], 1 / math.sqrt(r[j, j])
        for k in range(len(row)):
            row[k] *= inverse
        for k in range(j + 1, s.size):
            if r[j, k]:
                add_multiple(r[k, k:], -r[j, k], r[j, k:])
    return True


@kernel
def _solve(s: Valley, hessian: Array, r: Array, step: Array) -> float:
    """Fill in the parts of `step` that are not pinned. Return its scaled length without them."""
    u = s.work
    for j in range(s.size):
        step[j] *= s.pinned[j]
    for j in range(s.size):
        u[j] = 0.0 if s.pinned[j] else -(s.gradient[j] + dot(step, hessian[j])) / s.scales[j]
    solve_lower(r, u)
    solve_upper(r, u)
    for j in range(s.size):
        step[j] += u[j] / s.scales[j]
    return math.sqrt(dot(u, u))


@kernel
def _set_newton(s: Valley, hessian: Array, r: Array) -> None:
    """Find Newton's step, with a shift of two to eight times the least that the model needs."""
    copy(s.pinned, s.held)
    rung, s.shift = max(s.shift / 256, 4 * SINGULAR), 0.0
    if not _factor(s, hessian, r, 0.0):
        while not _factor(s, hessian, r, rung) and rung < 1e300:
            rung *= 4
        s.shift = 2 * rung
        _factor(s, hessian, r, s.shift)
    clear(s.newton)
    length = _solve(s, hessian, r, s.newton)
    s.decrement = abs(dot(s.gradient, s.newton))
    if not s.radius:
        slopes = 0.0
        for j in range(s.size):
            slopes += 0.0 if s.held[j] else (s.gradient[j] / s.scales[j]) ** 2
        s.radius = math.sqrt(slopes) if s.shift else length


@kernel
def examine(s: Valley, hessian: Array, r: Array) -> int:
    """Return how the run ends here, if it does.

    The decrement g.H^-1.g is the squared distance to the minimum in standard errors, if the cost
    is -log L. It also vanishes on the way to a limit at infinity, but there the steps stay long.
    """
    hold_at_bounds(s)
    _set_scales(s, hessian)
    _set_newton(s, hessian, r)
    # `rounding` is what the last digits of x cost, and `still` says that the steps have died away.
    rounding, still = 0.0, s.shift == 0
    for j in range(s.size):
        spacing = 0.0 if s.held[j] else abs(hessian[j, j]) * (2 * EPSILON) ** 2
        rounding += spacing * s.x[j] ** 2
        if not s.unit and 0 < s.shift < 1e3 * SINGULAR:  # the steps can resolve no more than this
            s.resolution += spacing * s.peak[j] ** 2
        still &= abs(s.newton[j]) <= max(1e-4 * abs(s.x[j]), 1e-2 * abs(s.step[j]))
    rounding = min(rounding, 1e-2 * s.unit) if s.unit else rounding
    enough = max(s.tolerance, s.resolution * max(1e-8, 30 * s.size * s.blur))
    if s.decrement <= rounding or (still and s.decrement <= enough):
        _finish(s, r, still)
        return End.MINIMUM.value
    level = s.decrement <= max(1e-3 * s.unit, 1e3 * s.resolution)
    s.level_steps = s.level_steps + 1 if level else 0
    if s.level_steps > _MAX_LEVEL_STEPS:
        return End.LEVEL.value
    return End.OUT_OF_STEPS.value if s.steps >= s.max_steps else End.RUNNING.value


@kernel
def _finish(s: Valley, r: Array, still: bool) -> None:
    """Take the last step, which is too small to need checking, and say if the point is plain."""
    s.plain = still
    for j in range(s.size):
        s.plain &= not s.held[j] and r[j, j] ** 2 > max(1e-9, 100 * s.blur)
        if still:
            s.x[j] = min(max(s.x[j] + s.newton[j], s.lower[j]), s.upper[j])
    s.cost -= s.decrement / 2 * still


@kernel
def invert(s: Valley, r: Array, covariance: Array) -> None:
    """Fill in H^-1 at a plain minimum, and its root diagonal in `work`.

    Each row follows from those below it, since R H^-1 is lower triangular (Takahashi, Fagan and
    Chin, 1973). Zeros of R, as between groups, then cost nothing.
    """
    clear(covariance)
    for j in range(s.size - 1, -1, -1):
        rest = covariance[j, j + 1 :]
        for k in range(j + 1, s.size):
            if r[j, k]:
                add_multiple(rest, -r[j, k] / r[j, j], covariance[k, j + 1 :])
        covariance[j, j] = (1 / r[j, j] - dot(rest, r[j, j + 1 :])) / r[j, j]
        for k in range(j + 1, s.size):
            covariance[k, j] = covariance[j, k]
    for j in range(s.size):
        row = covariance[j]
        s.plain &= 0 < row[j] * max(1e-10, 10 * s.blur) < 1
        s.work[j] = math.sqrt(row[j]) / s.scales[j]
        # So large an error may mean that the gradient was only lost in rounding, far out.
        s.plain &= not FAR_LOGARITHM < abs(s.x[j]) < s.work[j] / 3
        for k in range(s.size):
            row[k] = row[k] / s.scales[j] / s.scales[k]


@kernel
def _fit_region(s: Valley, hessian: Array, r: Array) -> None:
    """Raise the damping until the step is about as long as the radius, if it was longer."""
    for _ in range(30):
        if not _factor(s, hessian, r, s.damping):
            s.damping = 4 * s.damping + SINGULAR
            continue
        length = _solve(s, hessian, r, s.step)
        if not length > 1.1 * s.radius:
            return
        # Newton's method on 1/length, which is nearly straight in the damping.
        for j in range(s.size):
            s.work[j] /= length
        solve_lower(r, s.work)
        s.damping += (length / s.radius - 1) / dot(s.work, s.work)


@kernel
def _pin_at_bounds(s: Valley) -> bool:
    """Cut short the parts of the step that cross a bound, and say whether there were any.

    A cost is often undefined on the bound itself, so it is reached only at the second asking.
    """
    crossed = False
    for j in range(s.size):
        if s.pinned[j]:
            continue
        s.trial[j] = s.x[j] + s.step[j]
        inside = min(max(s.trial[j], s.lower[j]), s.upper[j])
        if inside != s.trial[j] and not math.isnan(inside):
            arrive = s.nearing[j] and s.attempts == 1
            s.trial[j] = inside if arrive else inside + (s.x[j] - inside) / 10
            s.step[j], s.pinned[j], crossed = s.trial[j] - s.x[j], 1.0, True
    return crossed


@kernel
def propose(s: Valley, hessian: Array, r: Array) -> None:
    """Set `trial` to the model's minimum within the radius and the bounds, and `predicted`."""
    copy(s.pinned, s.held)
    copy(s.trial, s.x)
    clear(s.step)
    s.damping = s.shift
    _fit_region(s, hessian, r)
    while _pin_at_bounds(s):
        _fit_region(s, hessian, r)
    s.predicted = 0.0
    for j in range(s.size):
        s.predicted -= s.step[j] * (s.gradient[j] + dot(s.step, hessian[j]) / 2)
