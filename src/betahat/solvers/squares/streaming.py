"""Least squares on a model in machine code, a block of rows at a time, with J never stored."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from betahat.core.values import Array
from betahat.solvers.jit import allocating_kernel, call, implements, inline, kernel
from betahat.solvers.squares import appraisal, least_squares
from betahat.solvers.squares.descent import Descent, Stop
from betahat.solvers.squares.weighting import absorb, signal, weigh
from betahat.solvers.triangular import cholesky, clear, copy, dot

#: Up to this condition number, the Gram matrix gives covariances to nine digits.
_GRAM_CONDITION = 3e3


class Stream(NamedTuple):
    """A routine of the compiler, the data to fit it to, and room for two points at once."""

    prepare: int
    rows: int
    inputs: bytes
    total: int
    y: Array
    scatter: Array
    weighting: int
    scratch: Array
    blocks: Array
    roots: Array


@kernel
@inline
def set_point(m: Stream, slot: int, point: Array) -> None:
    """Do the work that all rows share."""
    call(m.prepare, (m.inputs, point, m.scratch[slot]))


@kernel
def fill(m: Stream, slot: int, point: Array, first: int) -> int:
    """Put the weighted [J r] for the next rows in a block, and return how many rows there are."""
    block, stride = m.blocks[slot], len(m.roots)
    count = min(stride, m.total - first)
    call(m.rows, (m.inputs, point, m.scratch[slot], first, count, block, stride))
    weigh(block, first, count, m.y, m.scatter, m.weighting, m.roots)
    return count


@kernel
def _sweep(m: Stream, s: Descent, point: Array, total: Array, squared: bool) -> float:
    """Set `total` to the Gram matrix or to the factor R at a point, and return the cost there."""
    clear(total)
    set_point(m, 0, point)
    s.evaluations += 1
    cost = 0.0
    for first in range(0, m.total, len(m.roots) + s.skipped):
        count = fill(m, 0, point, first)
        residuals = m.blocks[0, s.size, :count]
        cost += dot(residuals, residuals)
        if not cost < math.inf:
            break
        absorb(total, m.blocks[0], count, squared)
    return cost


@kernel
def _cross(m: Stream, s: Descent, point: Array) -> None:
    """Set `work` to J^T r, with J at `point` and r at the trial point."""
    clear(s.work)
    set_point(m, 0, point)
    set_point(m, 1, s.trial)
    s.evaluations += 1
    for first in range(0, m.total, len(m.roots) + s.skipped):
        fill(m, 0, point, first)
        residuals = m.blocks[1, s.size, : fill(m, 1, s.trial, first)]
        for j in range(s.size):
            s.work[j] += dot(residuals, m.blocks[0, j])


@kernel
def _is_finite(matrix: Array) -> bool:
    total = 0.0
    for value in matrix.flat:
        total += 0 * value
    return total == 0


@implements(least_squares.measure, Stream)
def _measure(m: Stream, s: Descent) -> None:
    """The derivatives share most of their work with the values, so R is found at every trial."""
    s.trial_squared = s.condition < _GRAM_CONDITION
    while True:
        s.trial_cost = _sweep(m, s, s.trial, s.trial_factor, s.trial_squared)
        if not s.trial_cost < math.inf or _is_finite(s.trial_factor):
            return
        if not s.trial_squared:
            s.trial_cost, s.steep = math.nan, True
            return
        s.trial_squared = False  # perhaps only the squares overflowed


@implements(least_squares.linearise, Stream)
def _linearise(m: Stream, s: Descent) -> None:
    s.squared = s.trial_squared
    if not s.squared:
        copy(s.factor, s.trial_factor)
    elif not cholesky(s.factor, s.trial_factor):
        least_squares.sharpen(m, s)


@implements(least_squares.sharpen, Stream)
def _sharpen(m: Stream, s: Descent) -> bool:
    if not s.squared:
        return False
    s.squared = False
    _sweep(m, s, s.x, s.factor, s.squared)
    return True


@implements(least_squares.finds_noise, Stream)
def _finds_noise(m: Stream, s: Descent) -> bool:
    return False


@implements(least_squares.project, Stream)
def _project(m: Stream, s: Descent) -> None:
    _cross(m, s, s.x)


@implements(least_squares.trial_gradient, Stream)
def _trial_gradient(m: Stream, s: Descent) -> None:
    _cross(m, s, s.trial)


@kernel
def appraise(m: Stream, s: Descent, key: Array) -> None:
    """Judge the residuals at the current point. `key` orders the rows, or is empty."""
    totals, s.outliers = m.blocks[1, 0], 0
    clear(totals)
    set_point(m, 0, s.x)
    for first in range(0, m.total, appraisal.stride(m.total, len(m.roots))):
        count = fill(m, 0, s.x, first)
        residuals = m.blocks[0, s.size, :count]
        appraisal.appraise_block(s, residuals, key[first : first + count], totals, m.roots)
    appraisal.conclude(s, totals, m.total, len(key) > 0)


@allocating_kernel
def advance(
    memory: Array,
    prepare: int,
    rows: int,
    inputs: bytes,
    cells: int,
    stride: int,
    count: int,
    y: Array,
    scatter: Array,
    weighting: int,
    key: Array,
    start: Array,
    bounds: Array,
    nobs: int,
    max_steps: int,
    log_limit: int,
) -> int:
    """Begin or continue the run held in `memory`, and return its `stop`."""
    s = Descent(memory)
    scratch, blocks = np.empty((2, cells)), aligned(2, s.size + 1, stride)
    roots = np.empty(stride)
    m = Stream(prepare, rows, inputs, count, y, scatter, weighting, scratch, blocks, roots)
    if not s.max_steps:
        least_squares.set_task(s, start, bounds, nobs, max_steps)
        s.signal = signal(y, scatter, weighting, blocks[0, :1], roots)
        least_squares.begin(m, s)
    least_squares.advance(m, s, log_limit)
    if s.stop == Stop.CONVERGED:
        appraise(m, s, key)
    return s.stop


@kernel
def evaluate(
    prepare: int, rows: int, inputs: bytes, scratch: Array, point: Array, block: Array, out: Array
) -> None:
    """Fill the last row of `out` with a routine's values, and any others with its derivatives."""
    call(prepare, (inputs, point, scratch))
    stride, total = block.shape[1], out.shape[1]
    for first in range(0, total, stride):
        count = min(stride, total - first)
        call(rows, (inputs, point, scratch, first, count, block, stride))
        for j in range(len(out)):
            copy(out[j, first : first + count], block[len(block) - len(out) + j])


@allocating_kernel
def aligned(slots: int, columns: int, stride: int) -> Array:
    """Return blocks that begin on a cache line, so that no vector straddles two."""
    size = slots * columns * stride
    cells = np.empty(size + 8)
    skip = -(np.int64(cells.ctypes.data) // 8) % 8
    return cells[skip : skip + size].reshape((slots, columns, stride))
