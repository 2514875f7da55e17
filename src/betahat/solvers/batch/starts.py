"""A hunt for each row's best start, by one plan."""

from __future__ import annotations

import math
from typing import NamedTuple

from betahat.core.values import Array
from betahat.solvers.batch.fits import Sheet, stream_of
from betahat.solvers.batch.records import EVALUATIONS, NOBS, POINT, STATUS, Status
from betahat.solvers.jit import kernel, two_way
from betahat.solvers.search import hunt
from betahat.solvers.search.hunt import LOTS, Finds, Plan
from betahat.solvers.search.separable import Separation
from betahat.solvers.search.symmetries import make_canonical
from betahat.solvers.squares import least_squares
from betahat.solvers.squares.descent import Descent
from betahat.solvers.squares.streaming import Stream
from betahat.solvers.squares.weighting import signal
from betahat.solvers.triangular import clear, copy, dot


class Hunter(NamedTuple):
    """What a hunt works with.

    Attributes:
        states: the memory of the two states of `work`.
        pool: as it was drawn. That of `plan` is adapted to each row.
        room: two rows of working space.
    """

    work: Separation
    states: tuple[Array, Array]
    plan: Plan
    finds: Finds
    pool: Array
    room: Array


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
                make_canonical(m, work, hunter.plan, point, given[i], hunter.room)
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
            kept = partial and k % LOTS < LOTS - 1 and not math.isnan(given[j])
            pool[k, j] = given[j] if kept else hunter.pool[k, j]
