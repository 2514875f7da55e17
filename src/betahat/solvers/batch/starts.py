"""A hunt for each row's best start, by one plan."""

from __future__ import annotations

import math
from typing import NamedTuple

from betahat.core.values import Array
from betahat.solvers import least_squares
from betahat.solvers.batch.fits import Sheet, stream_of
from betahat.solvers.batch.records import EVALUATIONS, NOBS, POINT, STATUS, Status
from betahat.solvers.descent import Descent
from betahat.solvers.jit import kernel, two_way
from betahat.solvers.search import hunt
from betahat.solvers.search.hunt import Finds, Plan
from betahat.solvers.search.separable import Separation, project
from betahat.solvers.streaming import Stream
from betahat.solvers.triangular import clear, copy, dot
from betahat.solvers.weighting import signal

#: Of this many lots in a pool, the last pays no heed to a partial start.
_LOTS = 4


class Hunter(NamedTuple):
    """What a hunt works with.

    Attributes:
        states: the memory of the two states of `work`.
        pool: as it was drawn. That of `plan` is adapted to each row.
    """

    work: Separation
    states: tuple[Array, Array]
    plan: Plan
    finds: Finds
    pool: Array


@kernel
def hunt_rows(sheet: Sheet, hunter: Hunter, given: Array, out: Array) -> None:
    """Replace the point in each record, from which the hunt also sets out, by the best one found.

    `given` has each row's start, with NaN for what is missing.
    """
    work, minima = hunter.work, hunter.finds.minima
    for i in range(len(out)):
        record, point = out[i], out[i, POINT : POINT + work.outer.size]
        if record[STATUS] == Status.OK.value:
            m = stream_of(sheet, i, int(record[NOBS]))
            _begin(m, hunter, given[i], sheet.bounds[i % len(sheet.bounds)], int(record[NOBS]))
            hunt.forget(minima)
            copy(minima[0, 1:], point)
            if not math.isnan(dot(point, point)):
                hunt.project_all(m, work, minima[:1], 100)
            if dot(work.linear, work.linear) < len(point):
                hunt.hunt(m, work, hunter.plan, hunter.finds)
            if minima[0, 0] < math.inf:
                copy(point, minima[0, 1:])
                _make_canonical(m, hunter, point, given[i])
            record[EVALUATIONS] = work.outer.evaluations + work.inner.evaluations


@two_way
def _begin(m: Stream, hunter: Hunter, given: Array, bounds: Array, nobs: int) -> None:
    for memory in hunter.states:
        s = Descent(memory)
        precision = s.precision
        clear(memory[1:])
        least_squares.set_task(s, s.work, bounds, nobs, 1)
        s.precision = precision
        s.signal = signal(m.y, m.scatter, m.weighting, m.blocks[0, :1], m.roots)
    pool, partial = hunter.plan.pool, math.isnan(dot(given, given))
    for k in range(len(pool)):
        for j in range(len(given)):
            kept = partial and k % _LOTS < _LOTS - 1 and not math.isnan(given[j])
            pool[k, j] = given[j] if kept else hunter.pool[k, j]


@two_way
def _make_canonical(m: Stream, hunter: Hunter, point: Array, given: Array) -> None:
    """Choose signs and the order of terms by the rules of `refinement.canonical`."""
    other, linear, terms = hunter.finds.point, hunter.work.linear, hunter.plan.parts[1:]
    cost, size = project(m, hunter.work, point), len(point)
    for j in range(size):
        for partner in range(-1, size):  # a frequency takes its phase with it
            wrong = not linear[j] and point[j] * (-1 if given[j] < 0 else 1) < 0
            if wrong and partner != j and (partner < 0 or not linear[partner]):
                for k in range(size):
                    other[k] = -point[k] if k == j or k == partner else point[k]  # noqa: SIM109
                _take_if_equivalent(m, hunter.work, point, other, cost)
    count = len(hunter.plan.heights)
    for _ in range(2):
        for a in range(count):
            for b in range(a + 1, count):
                if _exchanged_is_nearer(point, other, given, terms[a], terms[b]):
                    _take_if_equivalent(m, hunter.work, point, other, cost)


@two_way
def _take_if_equivalent(
    m: Stream, work: Separation, point: Array, other: Array, cost: float
) -> None:
    if abs(project(m, work, other) - cost) <= 1e-8 * cost + 1e-24 * work.outer.signal**2:
        copy(point, other)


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
