"""The robust fit of each row."""

from __future__ import annotations

import math
from typing import NamedTuple

from betahat.core.values import Array
from betahat.solvers.batch.fits import Sheet, stream_of
from betahat.solvers.batch.records import (
    EVALUATIONS,
    NOBS,
    POINT,
    RANK,
    RSS,
    STATUS,
    Status,
)
from betahat.solvers.batch.sprint import descend, short_step
from betahat.solvers.jit import implements, kernel
from betahat.solvers.squares import reweighting, streaming
from betahat.solvers.squares.descent import Descent, Stop
from betahat.solvers.squares.reweighting import Balance, Sample
from betahat.solvers.squares.streaming import Stream
from betahat.solvers.squares.weighting import Weighting, base_weight
from betahat.solvers.triangular import copy

#: The limits on the steps of one turn, and on the evaluations of all the turns of a row.
_MAX_STEPS, _MAX_EVALUATIONS = 100, 10 * reweighting.MAX_TURNS


class _Row(NamedTuple):
    """A model whose `scatter` holds the weights, and the rest that `descend` needs."""

    m: Stream
    step: int
    memory: Array
    bounds: Array
    nobs: int


@kernel
def reweigh_rows(
    sheet: Sheet,
    memory: Array,
    loss: int,
    starts: Array,
    out: Array,
    pseudo: Array,
    room: tuple[Balance, Balance, Array, Array],
) -> None:
    """Move each least-squares fit in `out` to the minimum of a loss, trying `starts` too.

    `pseudo` gets the data and the weights of `set_equivalent`. The `room` is for a whole row.
    """
    s, absolute = Descent(memory), sheet.weighting == Weighting.SIGMA
    best, rival, roots, work = room
    for i in range(len(out)):
        record, n, nobs = out[i], sheet.counts[i], int(out[i, NOBS])
        if record[STATUS] >= Status.BAD_START.value:
            continue
        if nobs <= record[RANK]:  # none is left over from which to estimate the noise
            record[STATUS] = Status.TOO_FEW_POINTS.value
            continue
        given, weights = stream_of(sheet, i, nobs), pseudo[1, i, :n]
        for k in range(n):
            roots[k] = math.sqrt(base_weight(given.y[k], given.scatter, k, sheet.weighting))
        data = Sample(given.y, roots, absolute, record[RANK : RANK + 1], weights, work)
        code = given.prepare, given.rows, given.inputs
        m = Stream(*code, n, given.y, weights, Weighting.WEIGHTS.value, *sheet.room)
        row = _Row(m, sheet.step, memory, sheet.bounds[i % len(sheet.bounds)], nobs)
        s.evaluations, s.last_offset = 0, math.inf
        copy(best.point, record[POINT:])
        copy(rival.point, starts[i])
        settled = reweighting.settle_the_better(row, data, best, rival, loss)
        reweighting.set_equivalent(data, best, loss, pseudo[0, i, :n])
        copy(record[POINT : POINT + s.size], best.point)
        record[STATUS] = Status.OK.value if settled else Status.NO_CONVERGENCE.value
        record[RSS], record[EVALUATIONS] = 0.0, record[EVALUATIONS] + s.evaluations
        for k in range(n):
            record[RSS] += best.residuals[k] ** 2 if roots[k] else 0.0


@implements(reweighting.find_values, _Row)
def _find_values(row: _Row, point: Array, values: Array) -> None:
    m = row.m
    out = values[: m.total][None, :]
    streaming.evaluate(m.prepare, m.rows, m.inputs, m.scratch[0], point, m.blocks[0], out)


@implements(reweighting.refit, _Row)
def _refit(row: _Row, point: Array) -> float:
    """The weights will change again, so one short step does as well as a whole descent.

    Each must be shorter than the last, or at a kink the two kinds would undo each other for ever.
    """
    s = Descent(row.memory)
    if short_step(row.m, row.step, s, point, row.bounds):
        return s.last_offset
    shortest = s.last_offset
    descend(row.m, row.step, row.memory, point, row.bounds, row.nobs, _MAX_STEPS)
    if s.stop == Stop.BAD_START or s.evaluations > _MAX_EVALUATIONS:
        return math.nan
    s.last_offset = shortest
    return reweighting.move(point, s.x, s.errors)
