"""Descent by variable projection (Golub and Pereyra, 1973).

Parameters that enter the model linearly are solved for exactly at every point. That needs no start
for them, and it straightens the valleys along which a height and a rate trade off.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Protocol

from betahat.core.values import Array
from betahat.solvers.jit import implements, kernel, two_way
from betahat.solvers.squares import steps, streaming
from betahat.solvers.squares.descent import Descent
from betahat.solvers.squares.verdict import examine
from betahat.solvers.triangular import add_block, clear, copy, dot
from betahat.solvers.trust_region import levenberg_step

#: A step that could explain less than this share of the cost is not taken.
_TOLERANCE = 1e-8


class Model(Protocol):
    """What a search asks of a model in Python."""

    def tabulate(self, s: Descent, wanted: Array) -> None:
        """Set `cost` and `factor` at `x`, with the columns of J that are not wanted left zero."""


def tabulate(model: Model, s: Descent, wanted: Array) -> None:
    model.tabulate(s, wanted)


@implements(tabulate, streaming.Stream)
def _tabulate(m: streaming.Stream, s: Descent, wanted: Array) -> None:
    tabulate_stream(m, s, wanted)


@kernel
def tabulate_stream(m: streaming.Stream, s: Descent, wanted: Array) -> None:
    """`tabulate` for machine code."""
    clear(s.factor)
    streaming.set_point(m, 0, s.x)
    s.cost, s.evaluations = 0.0, s.evaluations + 1
    for first in range(0, m.total, len(m.roots)):
        count, block = streaming.fill(m, 0, s.x, first), m.blocks[0]
        for j in range(s.size):
            if not (wanted[j] and dot(block[j, :count], block[j]) >= 0):
                clear(block[j])
        s.cost += dot(block[s.size, :count], block[s.size])
        add_block(s.factor, block, count)


class Separation(NamedTuple):
    """Two states with the same task: one for the descent, and one for the linear problems in it.

    Attributes:
        linear, every: 1 for each linear parameter, and for each parameter.
    """

    outer: Descent
    inner: Descent
    linear: Array
    every: Array


@two_way
def project(model: Any, work: Separation, point: Array) -> float:
    """Give the linear parameters of a point their best values, and return the cost there."""
    _zero_linear(work.inner, work.linear, point)
    tabulate(model, work.inner, work.linear)
    return _solve_linear(work.inner, point)


@kernel
def _zero_linear(s: Descent, linear: Array, point: Array) -> None:
    """Any other values could make the model so large that the data would be lost beside it."""
    for j in range(s.size):
        s.x[j] = min(max(0.0 if linear[j] else point[j], s.lower[j]), s.upper[j])


@kernel
def _solve_linear(s: Descent, point: Array) -> float:
    """Take whole steps, cut off at the bounds, until none is cut off or may leave its bound."""
    p = s.size
    for _ in range(6 if s.cost < math.inf else 0):
        examine(s)
        clipped, on_bound, before = False, False, s.cost
        for j in range(p):
            wanted = s.x[j] + s.newton[j] / s.norms[j]
            reached = min(max(wanted, s.lower[j]), s.upper[j])
            clipped |= reached != wanted
            on_bound |= s.norms[j] > 1e-300 and not s.lower[j] < reached < s.upper[j]
            s.step[j], s.x[j] = reached - s.x[j], reached
        s.cost = s.factor[p, p] ** 2
        for i in range(p):
            s.factor[i, p] += dot(s.step, s.factor[i])
            s.cost += s.factor[i, p] ** 2
        if not (clipped or (on_bound and s.cost < before * (1 - _TOLERANCE))):
            break
    copy(point, s.x)
    return s.cost if s.cost < math.inf else math.inf


@two_way
def descend(model: Any, work: Separation, point: Array, cost: float, max_steps: int) -> float:
    """Move a projected point downhill by Kaufman's steps (1975), and return its new cost."""
    s = work.outer
    _begin(s, point)
    for _ in range(max_steps):
        tabulate(model, s, work.every)
        if not _is_worth_a_step(s, work.linear):
            break
        while _propose(s):
            s.trial_cost = project(model, work, s.trial)
            if steps.judge(s):
                break
        if not _took_step(s, point):
            break
        cost = s.cost
    return cost


@kernel
def _begin(s: Descent, point: Array) -> None:
    copy(s.x, point)
    copy(s.start, point)
    s.radius = 0.0


@kernel
def _is_worth_a_step(s: Descent, linear: Array) -> bool:
    """Shape the region, which leaves the linear parameters free and reins in the faint ones."""
    if not s.cost < math.inf:
        return False
    examine(s)
    residual = math.sqrt(s.cost)
    for j in range(s.size):
        effect = s.norms[j] * max(abs(s.x[j]), abs(s.start[j]))
        faintness = residual / effect if effect > 1e-50 * residual else 1.0
        s.metric[j] = 1.0 if s.held[j] else 1e-9 if linear[j] else max(1.0, 2 * faintness)
    s.radius, s.attempts = s.radius or 3 * residual, 0
    return s.offset**2 > _TOLERANCE * s.cost + s.resolution


@kernel
def _propose(s: Descent) -> bool:
    s.trial_cost = math.inf
    s.attempts += 1
    s.damping = levenberg_step(s.system, s.metric, s.radius, s.damped, s.step, s.row)
    steps.place(s)
    return s.attempts <= 8 and s.predicted > _TOLERANCE * s.cost


@kernel
def _took_step(s: Descent, point: Array) -> bool:
    if not s.trial_cost < s.cost:
        return False
    steps.move(s)
    copy(point, s.x)
    return True
