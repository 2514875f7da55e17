"""Least squares for each row of a block of data."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat.core.values import Array
from betahat.solvers.batch.records import (
    EVALUATIONS,
    NOBS,
    OUTLIERS,
    PATTERN,
    POINT,
    RANK,
    RSS,
    STATUS,
    TOLERANCE,
    Status,
)
from betahat.solvers.batch.sprint import descend
from betahat.solvers.jit import implements, inline, kernel, two_way
from betahat.solvers.squares import appraisal, restarts
from betahat.solvers.squares.descent import Descent, Stop
from betahat.solvers.squares.streaming import Stream, aligned, appraise
from betahat.solvers.squares.survey import Findings, survey
from betahat.solvers.squares.verdict import covariance_tolerance
from betahat.solvers.squares.weighting import Weighting
from betahat.solvers.triangular import clear, copy, dot

Room = tuple[Array, Array, Array]


class Sheet(NamedTuple):
    """A routine of the compiler, and rows of data that are padded to one length with NaN.

    Attributes:
        pitch: how many bytes of `inputs` each row has, or 0 if they all share them.
        scatter, bounds, keys: have a row for each row of `y`, or one for all. The keys are the
            predictor along which residuals are compared, and are empty unless there is just one.
    """

    prepare: int
    rows: int
    step: int
    inputs: bytes
    pitch: int
    room: Room
    counts: NDArray[np.intp]
    y: Array
    scatter: Array
    weighting: int
    bounds: Array
    keys: Array


def new_room(cells: int, size: int, stride: int) -> Room:
    """Return the working space of a `Stream`."""
    return np.empty((2, cells)), aligned(2, size + 1, stride), np.empty(stride)


@two_way
@inline
def stream_of(sheet: Sheet, i: int, nobs: int) -> Stream:
    """Return the model for row i."""
    count, inputs = sheet.counts[i], sheet.inputs[i * sheet.pitch :]
    y, scatter = sheet.y[i, :count], sheet.scatter[i % len(sheet.scatter), :count]
    weighting = sheet.weighting or (Weighting.GAPS.value if nobs < count else 0)
    return Stream(sheet.prepare, sheet.rows, inputs, count, y, scatter, weighting, *sheet.room)


@kernel
def fit_rows(
    sheet: Sheet, memory: Array, v: Findings, max_steps: int, surveyed: bool, out: Array
) -> None:
    """Fit each row that `tally` has passed, from the point in its record.

    `memory` is that of a `Descent`.
    """
    s = Descent(memory)
    for i in range(len(out)):
        record, bounds = out[i], sheet.bounds[i % len(sheet.bounds)]
        if record[STATUS] == Status.OK.value:
            nobs, s.evaluations = int(record[NOBS]), 0
            m = stream_of(sheet, i, nobs)
            descend(m, sheet.step, memory, record[POINT:], bounds, nobs, max_steps)
            if surveyed:
                if not restarts.exhaust(_Ended(m, memory, v, bounds)):
                    s.stop = Stop.STALLED.value
                if s.stop != Stop.BAD_START:
                    _appraise(m, s, sheet.keys[i % len(sheet.keys), : m.total])
            write_record(s, v, record)


class _Ended(NamedTuple):
    """A run that has stopped, in the `memory` of a `Descent`."""

    m: Stream
    memory: Array
    findings: Findings
    bounds: Array


@implements(restarts.finds_better, _Ended)
@inline
def _finds_better(run: _Ended) -> bool:
    s, v = Descent(run.memory), run.findings
    clear(v.idle)
    clear(v.flat)
    v.improved = False
    if restarts.needs_survey(s):
        survey(run.m, s, v)
    return v.improved


@implements(restarts.restart, _Ended)
def _restart(run: _Ended) -> bool:
    s = Descent(run.memory)
    descend(run.m, 0, run.memory, run.findings.better, run.bounds, s.nobs, s.max_steps - s.steps)
    return s.stop != Stop.BAD_START


@two_way
def _appraise(m: Stream, s: Descent, key: Array) -> None:
    """Judge the residuals. After a plain run on one block they are still in it."""
    kept = s.stop == Stop.CONVERGED and s.plain and s.squared and m.total <= len(m.roots)
    for j in range(s.size):
        kept &= s.trial[j] == s.x[j]
    if not kept:
        appraise(m, s, key)
        return
    totals = m.blocks[1, 0, :4]
    clear(totals)
    appraisal.appraise_block(s, m.blocks[0, s.size, : m.total], key, totals, m.roots)
    appraisal.conclude(s, totals, m.total, len(key) > 0)


@kernel
def write_record(s: Descent, v: Findings, record: Array) -> None:
    """Record a plain end with its covariance, and any other with its factor R."""
    p, plain = s.size, s.plain and s.stop != Stop.STALLED
    status = Status.ZERO_GRADIENT if dot(v.flat, v.flat) else Status.OK
    if s.stop != Stop.CONVERGED:
        status = Status.BAD_START if s.stop == Stop.BAD_START else Status.NO_CONVERGENCE
    record[STATUS], record[RANK] = status.value, p
    record[PATTERN], record[OUTLIERS] = s.pattern, s.outliers
    record[RSS] = s.cost if s.cost < math.inf else math.inf
    record[EVALUATIONS] += s.evaluations
    record[TOLERANCE] = 0.0 if plain else covariance_tolerance(s)
    copy(record[POINT : POINT + p], s.x)
    matrix = record[POINT + p :]
    for j in range(p):
        for k in range(j + 1):
            if plain:
                total = 0.0
                for i in range(j, p):
                    total += s.inverse[i, j] * s.inverse[i, k]
                matrix[j * p + k] = matrix[k * p + j] = total / (s.norms[j] * s.norms[k])
            else:
                matrix[j * p + k] = 0.0
                matrix[k * p + j] = 0.0 if v.idle[j] else s.factor[k, j]
