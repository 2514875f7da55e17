"""A run of least squares whose easy steps are taken by unrolled machine code.

On a small problem the general solver spends its time on algebra, not on the model. Most of its
steps are whole Gauss-Newton steps that stay in the trust region and lower the cost. Those are
taken here by the same rules, so the path is the same. The solver takes every other step, and it
alone judges the answer.
"""

from __future__ import annotations

import math

from betahat.core.values import Array
from betahat.solvers.jit import call, inline, two_way, vector_kernel
from betahat.solvers.squares import least_squares
from betahat.solvers.squares.descent import EPSILON, LOG_LENGTH, Descent
from betahat.solvers.squares.steps import REACH
from betahat.solvers.squares.streaming import Stream
from betahat.solvers.squares.verdict import FINAL_STEP, NEGLIGIBLE
from betahat.solvers.squares.weighting import base_weight, signal
from betahat.solvers.triangular import clear, copy
from betahat.solvers.trust_region import ACCEPTABLE, resized

#: A run that has taken this many steps is no easy one.
_PATIENCE = 40
#: A step is taken untried only if it is at most this share of each parameter.
_MODEST = 0.1


@two_way
def descend(
    m: Stream, step: int, memory: Array, start: Array, bounds: Array, nobs: int, max_steps: int
) -> None:
    """Make a new run in the memory of an old one. Only the count of evaluations goes on.

    `step` is the address of a `GaussNewton.step`, or 0.
    """
    s = Descent(memory)
    evaluations, easy = s.evaluations, step and m.total <= len(m.roots)
    clear(memory[1:])
    s.evaluations = evaluations
    least_squares.set_task(s, start, bounds, nobs, max_steps)
    s.signal = signal(m.y, m.scatter, m.weighting, m.blocks[0, :1], m.roots)
    if easy:
        _sprint(m, step, s)
    least_squares.begin(m, s)
    while not s.stop:
        easy = easy and s.steps < _PATIENCE
        least_squares.advance(m, s, 1 if easy else LOG_LENGTH)
        if easy and not (s.stop or s.damping or s.crease_count) and _sprint(m, step, s):
            least_squares.begin(m, s)


@two_way
def _sprint(m: Stream, step: int, s: Descent) -> bool:
    """Step for as long as it is easy, and say whether the point has moved.

    The trial point is left at the current one.
    """
    _set_roots(m)
    first, sums, scratch = s.steps, s.row, m.scratch[0]
    call(step, (m.inputs, s.x, scratch, m.total, m.y, m.roots, s.work, s.newton, sums))
    s.evaluations += 1
    while s.steps < min(s.max_steps, _PATIENCE):
        cost, fall = sums[0], sums[1]
        reach = _place(s, cost)
        if not (reach <= 1.2 * s.radius and fall > 0):
            break
        near = fall <= 64 * EPSILON * s.signal * math.sqrt(cost) or _is_negligible(s, cost, fall)
        if near and _is_last(s, cost, fall):
            _move(s, fall)
            break
        call(step, (m.inputs, s.trial, scratch, m.total, m.y, m.roots, s.work, s.newton, sums))
        s.evaluations += 1
        gain = (cost - sums[0]) / fall
        if not (sums[1] < fall if near else gain > ACCEPTABLE):
            break
        if not near:
            s.radius = resized(s.radius, reach, gain, True)
        _move(s, fall)
    copy(s.trial, s.x)
    return s.steps > first


@two_way
def short_step(m: Stream, step: int, s: Descent, point: Array, bounds: Array) -> bool:
    """Take one Gauss-Newton step untried, if it is safe to, and say whether it was.

    It must be under one standard error, at a noise level of 1, and clearly shorter than the last.
    Its length is left in `last_offset`.
    """
    if not step or m.total > len(m.roots):
        return False
    _set_roots(m)
    call(step, (m.inputs, point, m.scratch[0], m.total, m.y, m.roots, s.work, s.newton, s.row))
    s.evaluations += 1
    offset = math.sqrt(s.row[1])
    safe = offset < min(1.0, 0.9 * s.last_offset)
    for j in range(s.size):
        s.trial[j] = point[j] + s.newton[j]
        safe &= abs(s.newton[j]) <= _MODEST * abs(point[j])
        safe &= bounds[j] < s.trial[j] < bounds[s.size + j]
    if safe:
        copy(point, s.trial)
        s.last_offset = offset
    return safe


@vector_kernel
def _set_roots(m: Stream) -> None:
    for i in range(m.total):
        m.roots[i] = 0.0 if math.isnan(m.y[i]) else 1.0
    for i in range(m.total if len(m.scatter) else 0):
        m.roots[i] = math.sqrt(base_weight(m.y[i], m.scatter, i, m.weighting))


@two_way
@inline
def _place(s: Descent, cost: float) -> float:
    """Set the trial point, and return the step's extent, which is infinite if it nears a bound.

    The region is that of `steps._shape_region`. The columns' lengths are in `work`.
    """
    residual, extent = math.sqrt(cost), 0.0
    if not 1e-140 < residual < 1e140:
        return math.inf
    s.radius = s.radius or residual
    for j in range(s.size):
        s.peak_norms[j] = max(s.peak_norms[j], s.work[j])
        reach, move, unit = REACH * max(abs(s.x[j]), abs(s.start[j])), s.newton[j], s.peak_norms[j]
        if 0 < reach * unit < residual:
            unit = residual / reach
        extent += (move * unit) ** 2
        if not 0.9 * (s.lower[j] - s.x[j]) < move < 0.9 * (s.upper[j] - s.x[j]):
            return math.inf
        s.trial[j] = s.x[j] + move
    return math.sqrt(extent)


@two_way
@inline
def _is_negligible(s: Descent, cost: float, fall: float) -> bool:
    return fall * max(s.nobs - s.size, 1) <= NEGLIGIBLE**2 * cost


@two_way
@inline
def _is_last(s: Descent, cost: float, fall: float) -> bool:
    """Say whether the step after this one, at the present rate, will be too small to take."""
    rate = math.sqrt(fall) / s.last_offset if s.last_offset < math.inf else 1.0
    spread, last = math.sqrt(cost / max(s.nobs - s.size, 1)), True
    for j in range(s.size):
        last &= 2 * rate * abs(s.newton[j]) <= FINAL_STEP * max(abs(s.x[j]), spread / s.work[j])
    return last


@two_way
@inline
def _move(s: Descent, fall: float) -> None:
    for j in range(s.size):
        s.x[j], s.nearing[j] = s.trial[j], 0.0
    s.last_offset, s.steps = math.sqrt(fall), s.steps + 1
