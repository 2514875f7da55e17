"""The rules that choose a step towards a root, and judge its result."""

from __future__ import annotations

import math

from betahat.core.values import Array
from betahat.solvers import trust_region
from betahat.solvers.jit import kernel
from betahat.solvers.roots import elimination
from betahat.solvers.roots.state import Roots, Rule, inside, misfit, size, weigh_equations
from betahat.solvers.squares.descent import EPSILON
from betahat.solvers.triangular import add_block, add_multiple, clear, copy, length

#: A line search gives up below this share of Newton's step.
_LEAST_FRACTION = 1e-9
#: From this many unknowns, a J that shrinks the correction so many times is used again.
_MANY, _CONTRACTION = 30, 1e-3
#: J is scaled to entries of at most 1, and with a pivot under this it may be singular nearby.
_SMALL_PIVOT = 1e-5


@kernel
def propose(s: Roots) -> bool:
    """Set the next trial point, or return false if the rule has none left."""
    s.trials += 1
    if s.rule == Rule.BRACKET:
        return _narrow(s)
    if s.rule == Rule.HYBRID or s.rule == Rule.LEVENBERG_MARQUARDT:
        if not _within_region(s):
            return False
    elif s.trials == 1:
        s.fraction = 1.0
        if s.frozen and s.secant:
            copy(s.step, s.next_step)
        elif not _newton(s):
            return False
    elif s.rule == Rule.NEWTON or s.fraction < _LEAST_FRACTION:
        return False
    moves = False
    for j in range(s.size):
        s.trial[j] = inside(s, j, s.x[j] + s.fraction * s.scales[j] * s.step[j])
        moves |= s.trial[j] != s.x[j]
    return moves and length(s.trial) < math.inf


@kernel
def judge(s: Roots) -> bool:
    """Say whether to move to the trial point, and if not prepare a shorter step."""
    if s.rule == Rule.BRACKET:
        return _keep_bracket(s)
    if s.rule == Rule.HYBRID or s.rule == Rule.LEVENBERG_MARQUARDT:
        return _judge_in_region(s)
    return _judge_by_correction(s)


@kernel
def _load_jacobian(s: Roots, columns: Array) -> None:
    """Set row j of `columns` to the weighted and scaled column j of J."""
    for j in range(s.size):
        column, slopes, scale = columns[j], s.slopes[j], s.scales[j]
        for i in range(s.size):
            column[i] = slopes[i] * s.weights[i] * scale


@kernel
def _newton(s: Roots) -> bool:
    """Set `step` to Newton's, unless J is singular."""
    weigh_equations(s, s.weights)
    for j in range(s.size):
        s.scales[j], s.step[j] = size(s, j), -s.weights[j] * s.value[j]
    _load_jacobian(s, s.factor)
    s.regular = elimination.factorise(s.factor, s.pivots)
    if not s.regular:
        return False
    for j in range(s.size):
        s.regular &= abs(s.factor[j, j]) > max(_SMALL_PIVOT, 100 * s.precision)
    elimination.solve(s.factor, s.pivots, s.step)
    return True


@kernel
def has_small_pivot(s: Roots) -> bool:
    """Say whether the latest J has one. After a sound step of Newton's, that costs nothing."""
    return not (s.regular or (_newton(s) and s.regular))


@kernel
def is_singular(s: Roots) -> bool:
    """Say whether the error of J could hide a direction in which f does not change."""
    if not _newton(s):
        return True
    for i in range(s.size):
        s.work[i] = max(s.precision, 100 * EPSILON) * math.sin(i + 1)
    elimination.solve(s.factor, s.pivots, s.work)
    return not length(s.work) < 0.1


@kernel
def _judge_by_correction(s: Roots) -> bool:
    """Deuflhard's test (2004): with the same J, the next correction must be shorter than this one.

    Unlike a norm of f, it does not depend on how the equations are scaled or combined. The part
    of that correction which the linear model did not expect predicts the best fraction.
    """
    for i in range(s.size):
        s.work[i] = -s.weights[i] * s.trial_value[i]
    elimination.solve(s.factor, s.pivots, s.work)
    whole, after = length(s.step), length(s.work)
    s.settled = s.fraction == 1 and after <= whole / 10
    s.frozen = s.size >= _MANY and s.fraction == 1 and after <= _CONTRACTION * whole
    copy(s.next_step, s.work)
    if after <= (1 - s.fraction / 4) * whole and not (s.secant and after > whole / 2):
        return True
    if s.rule == Rule.NEWTON:
        return length(s.trial_value) < math.inf
    add_multiple(s.work, s.fraction - 1, s.step)
    best = s.fraction**2 * whole / (2 * length(s.work))
    s.fraction = min(best, s.fraction / 2) if best > s.fraction / 10 else s.fraction / 10
    return False


@kernel
def _within_region(s: Roots) -> bool:
    """Set the dogleg or the damped step, for the weighted sum of squares."""
    if s.trials == 1:
        _triangularise(s)
    s.fraction = 1.0
    if s.rule == Rule.HYBRID:
        trust_region.dogleg_step(s.factor, s.radius, s.step, s.work)
    else:
        trust_region.levenberg_step(s.factor, s.metric, s.radius, s.damped, s.step, s.row)
    fall = trust_region.predicted_fall(s.factor, s.step)
    return s.slow_steps < 10 and fall > 1e-12 * misfit(s.weights, s.value)


@kernel
def _triangularise(s: Roots) -> None:
    """Factor [J f], scaling each unknown by the greatest length that its column has had."""
    n, fresh, s.regular = s.size, not s.radius, False
    if fresh:
        weigh_equations(s, s.weights)
    for j in range(n):
        s.metric[j] = 1.0
        norm = trust_region.extent(s.weights, s.slopes[j, :n], s.work)
        widest = 1e3 * size(s, j) if fresh else s.scales[j]
        s.scales[j] = min(1 / norm, widest) if norm > 0 else widest
        s.damped[n, j] = s.weights[j] * s.value[j]
    _load_jacobian(s, s.damped)
    if fresh:
        s.radius = 3 * length(s.damped[n, :n])
    clear(s.factor)
    for j in range(n):
        s.factor[j, j] = 100 * EPSILON  # so that a singular J still gives a step
    add_block(s.factor, s.damped, n)


@kernel
def _judge_in_region(s: Roots) -> bool:
    reach = length(s.step)
    for j in range(s.size):
        s.step[j] = (s.trial[j] - s.x[j]) / s.scales[j]  # a bound may have cut it short
    before, after = misfit(s.weights, s.value), misfit(s.weights, s.trial_value)
    predicted = trust_region.predicted_fall(s.factor, s.step)
    gain = (before - after) / predicted if predicted > 0 else -math.inf
    if s.secant and gain < trust_region.POOR:
        return False
    s.radius = trust_region.resized(s.radius, reach, gain, False)
    s.settled = after <= before / 100 and gain > trust_region.GOOD
    if gain >= trust_region.ACCEPTABLE:
        s.slow_steps = s.slow_steps + 1 if after > 0.999 * before else 0
    return gain >= trust_region.ACCEPTABLE


@kernel
def _narrow(s: Roots) -> bool:
    """Take Newton's step if it stays in the bracket and steps are shrinking, or else bisect."""
    x, left, right = s.x[0], min(s.low, s.high), max(s.low, s.high)
    newton = x - s.value[0] / s.slopes[0, 0]
    s.settled = s.trials == 1 and left < newton < right and abs(newton - x) < s.last_width / 2
    s.trial[0] = newton if s.settled else _middle(left, right, s.trials)
    s.last_width = abs(s.moved[0]) or right - left
    return left < s.trial[0] < right and s.trials < 20


@kernel
def _middle(left: float, right: float, trials: int) -> float:
    """Halve the digits where the ends differ in size, which takes far fewer steps."""
    if trials > 1:  # the function is undefined in the middle, so try golden sections
        return left + (right - left) * (trials * 0.618034 % 1)
    if left < 0 < right:
        return 0.0
    near, far = min(abs(left), abs(right)), max(abs(left), abs(right))
    if far < 10 * near:
        return left / 2 + right / 2
    return math.copysign(math.sqrt(near) * math.sqrt(far) if near else far / 1024, left + right)


@kernel
def _keep_bracket(s: Roots) -> bool:
    value = s.trial_value[0]
    if value <= 0:
        s.low = s.trial[0]
    elif value > 0:
        s.high = s.trial[0]
    s.settled &= abs(value) <= abs(s.value[0]) / 10
    return not math.isnan(value)


@kernel
def update_secant(s: Roots) -> None:
    """Broyden's update (1965): the least change to J by which it explains the trial's value."""
    total = 0.0
    for i in range(s.size):
        s.work[i] = s.trial_value[i] - s.value[i]
    for j in range(s.size):
        add_multiple(s.work, s.x[j] - s.trial[j], s.slopes[j])
        total += ((s.trial[j] - s.x[j]) / size(s, j)) ** 2
    for j in range(s.size):
        share = (s.trial[j] - s.x[j]) / size(s, j) / size(s, j) / total
        add_multiple(s.slopes[j, : s.size], share, s.work)
