"""Of the points that give the same curve, choose the one that the user would expect.

Parameters have the signs of their starts, or are positive. A phase is within half a turn of its
start, or of 0. Terms that can be exchanged are matched to their starts, or are in rising order.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from betahat.core.values import Array
from betahat.solvers.jit import two_way
from betahat.solvers.search.hunt import Plan
from betahat.solvers.search.separable import Separation, project
from betahat.solvers.triangular import copy, dot


class _Choice(NamedTuple):
    """The `point` that is held, with its cost, and room for an `other` to try."""

    m: Any
    work: Separation
    cost: float
    point: Array
    other: Array


@two_way
def make_canonical(
    m: Any, work: Separation, plan: Plan, point: Array, given: Array, room: Array
) -> None:
    """Give a point the signs, phases and order of terms of its start. `room` has two rows."""
    c, phases = _Choice(m, work, project(m, work, point), point, room[0]), room[1]
    for j in range(len(point)):
        phases[j] = not work.linear[j] and _may_turn(c, j, math.tau) and not _may_turn(c, j, 1.0)
    for j in range(len(point)):
        if not (work.linear[j] or phases[j]):
            _choose_sign(c, j, given, phases)
    for j in range(len(point)):
        if phases[j]:
            _choose_phase(c, j, given)
    for _ in range(2):
        for a in range(1, len(plan.heights) + 1):
            for b in range(a + 1, len(plan.heights) + 1):
                nearer = _exchanged_is_nearer(point, c.other, given, plan.parts[a], plan.parts[b])
                if nearer and _is_equivalent(c):
                    copy(point, c.other)


@two_way
def _is_equivalent(c: _Choice) -> bool:
    """Project the other point, and say whether it fits the same."""
    change = abs(project(c.m, c.work, c.other) - c.cost)
    return change <= 1e-6 * c.cost + 1e-24 * c.work.outer.signal**2


@two_way
def _may_turn(c: _Choice, j: int, angle: float) -> bool:
    copy(c.other, c.point)
    wanted = c.other[j] = c.point[j] + angle
    return _is_equivalent(c) and c.other[j] == wanted


@two_way
def _is_wrong(value: float, given: float) -> bool:
    return value > 0 if given < 0 else value < 0


@two_way
def _choose_sign(c: _Choice, j: int, given: Array, phases: Array) -> None:
    for partner in range(len(phases)):  # a frequency takes its phase with it
        if (partner == j or phases[partner]) and _is_wrong(c.point[j], given[j]):
            copy(c.other, c.point)
            c.other[j], c.other[partner] = -c.point[j], -c.point[partner]
            if _is_equivalent(c) and c.other[j] == -c.point[j]:
                copy(c.point, c.other)


@two_way
def _choose_phase(c: _Choice, j: int, given: Array) -> None:
    if _may_turn(c, j, math.pi):
        gain = 0.0
        for k in range(len(given)):
            gain += c.work.linear[k] * _is_wrong(c.point[k], given[k])
            gain -= c.work.linear[k] * _is_wrong(c.other[k], given[k])
        if gain > 0:
            copy(c.point, c.other)
    turns = round((c.point[j] - (0.0 if math.isnan(given[j]) else given[j])) / math.tau)
    if _may_turn(c, j, -turns * math.tau):
        copy(c.point, c.other)


@two_way
def _exchanged_is_nearer(point: Array, other: Array, given: Array, a: Array, b: Array) -> bool:
    """Set `other` to the point with two terms exchanged. Is it nearer the start, or in order?"""
    if dot(a, a) != dot(b, b):
        return False
    copy(other, point)
    k, nearer, order = -1, 0.0, 0.0
    for j in range(len(point)):
        if a[j]:
            k += 1
            while not b[k]:
                k += 1
            other[j], other[k] = point[k], point[j]
            order = order or point[j] - point[k]
    for j in range(len(point)):
        if not math.isnan(given[j]) and point[j] != other[j]:
            nearer += ((point[j] - given[j]) / (abs(point[j]) + abs(given[j]))) ** 2
            nearer -= ((other[j] - given[j]) / (abs(other[j]) + abs(given[j]))) ** 2
    return nearer > 1e-12 or (nearer > -1e-12 and order > 0)
