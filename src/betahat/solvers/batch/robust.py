"""The robust fit of each row, by the steps that `inference.reweighting` takes for one."""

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
    base_weight,
)
from betahat.solvers.batch.sprint import descend
from betahat.solvers.jit import kernel, two_way
from betahat.solvers.squares import losses, streaming
from betahat.solvers.squares.descent import Descent, Stop
from betahat.solvers.squares.losses import Loss
from betahat.solvers.squares.streaming import Stream
from betahat.solvers.squares.weighting import Weighting
from betahat.solvers.triangular import copy

#: The weights have settled when a step is this many standard errors, or roughly so at the second.
_SETTLED, _ROUGHLY = 1e-7, 0.1
#: A median can go round a few points for ever, so after the first of these the scale is held.
_FREE_ROUNDS, _MAX_ROUNDS = 100, 2000
_MAX_STEPS = 100


class _Row(NamedTuple):
    """A model whose `scatter` is to hold the weights, and the rest that reweighting needs.

    Attributes:
        roots: of the user's weights, with NaN in the gaps.
        floor: the least scale of the noise.
    """

    m: Stream
    step: int
    memory: Array
    bounds: Array
    nobs: int
    rank: float
    floor: float
    absolute: bool
    roots: Array
    values: Array
    residuals: Array


@kernel
def reweigh_rows(
    sheet: Sheet, memory: Array, loss: int, starts: Array, out: Array, pseudo: Array, work: Array
) -> None:
    """Move each least-squares fit in `out` to the minimum of a loss, trying `starts` too.

    `pseudo` gets Bickel's pseudo-observations and their weights, whose plain fit has that solution
    and the right errors. `work` has four rows as long as those of the data.
    """
    s, y, weights = Descent(memory), pseudo[0], pseudo[1]
    absolute = sheet.weighting == Weighting.SIGMA
    for i in range(len(out)):
        record, n, s.evaluations = out[i], sheet.counts[i], 0
        if record[STATUS] >= Status.BAD_START.value:
            continue
        nobs, bounds = int(record[NOBS]), sheet.bounds[i % len(sheet.bounds)]
        given, roots, largest = stream_of(sheet, i, nobs), work[0, :n], 0.0
        for k in range(n):
            roots[k] = math.sqrt(base_weight(given.y[k], given.scatter, k, sheet.weighting))
            largest = max(largest, abs(given.y[k]) * roots[k] if roots[k] else 0.0)
            roots[k] = roots[k] if roots[k] else math.nan
        floor = 1.0 if absolute else max(1e-14 * largest, 1e-100)
        code = given.prepare, given.rows, given.inputs
        m = Stream(*code, n, given.y, weights[i, :n], Weighting.WEIGHTS.value, *sheet.room)
        arrays = roots, work[1, :n], work[2, :n]
        row = _Row(m, sheet.step, memory, bounds, nobs, record[RANK], floor, absolute, *arrays)
        point = record[POINT : POINT + s.size]
        scale, settled = _best_balance(row, loss, point, starts[i], work[3, :n])
        record[RSS] = _pseudo_observations(row, loss, scale, y[i])
        record[STATUS] = Status.OK.value if settled else Status.NO_CONVERGENCE.value
        record[EVALUATIONS] += s.evaluations


@two_way
def _best_balance(
    row: _Row, loss: int, point: Array, start: Array, spare: Array
) -> tuple[float, bool]:
    """Outliers may drag least squares into another valley, so the start is tried too."""
    # Huber's loss is convex, and so it leads the way for Cauchy's, which is not.
    _settle(row, Loss.HUBER.value if loss == Loss.CAUCHY else loss, point, _ROUGHLY)
    scale = _settle(row, loss, point, _ROUGHLY)[0]
    copy(spare, row.residuals)
    other = _settle(row, loss, start, _ROUGHLY)[0]
    scale = min(scale, other)
    if other < math.inf and not (
        losses.total_loss(loss, spare, scale) <= losses.total_loss(loss, row.residuals, scale)
    ):
        copy(point, start)
    return _settle(row, loss, point, _SETTLED)


@two_way
def _settle(row: _Row, loss: int, point: Array, tolerance: float) -> tuple[float, bool]:
    """Weight the points and fit them, in turns. Returns the scale, and whether they settled."""
    m, s, scale, step = row.m, Descent(row.memory), row.floor, math.inf
    for turn in range(_MAX_ROUNDS):
        if not _find_residuals(row, point):
            return math.inf, False
        if turn < _FREE_ROUNDS:
            scale = max(losses.noise_scale(loss, row.residuals, row.rank, m.scatter), row.floor)
        if step <= tolerance or (turn and not row.absolute and scale <= 10 * row.floor):
            return scale, True
        losses.set_weights(loss, row.residuals, scale, m.scatter)
        for k in range(m.total):
            m.scatter[k] *= row.roots[k] ** 2
        descend(m, row.step, row.memory, point, row.bounds, row.nobs, _MAX_STEPS)
        if s.stop == Stop.BAD_START or s.evaluations > 10 * _MAX_ROUNDS:
            break
        step = 0.0
        for j in range(s.size):
            if not s.held[j]:
                step = max(step, (abs(s.x[j] - point[j]) - 1e-14 * abs(point[j])) / s.errors[j])
        copy(point, s.x)
    return scale, False


@two_way
def _find_residuals(row: _Row, point: Array) -> bool:
    """Set the values and the weighted residuals, and say whether the model is defined here."""
    m, finite = row.m, 0
    values = row.values[None, :]
    streaming.evaluate(m.prepare, m.rows, m.inputs, m.scratch[0], point, m.blocks[0], values)
    for k in range(m.total):
        row.residuals[k] = (row.values[k] - m.y[k]) * row.roots[k]
        finite += abs(row.residuals[k]) < math.inf
    return finite == row.nobs


@two_way
def _pseudo_observations(row: _Row, loss: int, scale: float, y: Array) -> float:
    """Make each residual u a multiple of psi(u). Returns the sum of squares of the real ones."""
    m, units, rss = row.m, row.residuals, 0.0
    for k in range(m.total):
        rss += 0.0 if math.isnan(units[k]) else units[k] ** 2
        units[k] /= scale
    stretch = losses.stretch(loss, units, int(row.rank))
    for k in range(m.total):
        y[k] = row.values[k] - stretch * losses.weight(loss, units[k]) * (row.values[k] - m.y[k])
        m.scatter[k] = (row.roots[k] / scale) ** 2
    return rss
