"""Kernels for a model whose [J r] is held in memory, one row of the array for each column."""

from __future__ import annotations

import math

import numpy as np

from betahat.core.values import Array
from betahat.solvers.jit import allocating_kernel, kernel
from betahat.solvers.squares import appraisal, least_squares
from betahat.solvers.squares.descent import EPSILON, Descent
from betahat.solvers.squares.weighting import BLOCK, absorb, signal, weigh_all
from betahat.solvers.triangular import cholesky, clear, copy, dot, length


@allocating_kernel
def set_task(
    s: Descent,
    start: Array,
    bounds: Array,
    nobs: int,
    max_steps: int,
    block: Array,
    y: Array,
    scatter: Array,
    weighting: int,
) -> None:
    """Prepare a new run. `block` is one row of working space."""
    least_squares.set_task(s, start, bounds, nobs, max_steps)
    s.signal = signal(y, scatter, weighting, block, np.empty(block.shape[1]))


@allocating_kernel
def weigh_trial(
    s: Descent, values: Array, residuals: Array, y: Array, scatter: Array, weighting: int
) -> None:
    """Set the weighted `residuals` (a block of one row) and the cost of the trial point."""
    copy(residuals, values)
    weigh_all(residuals, y, scatter, weighting)
    s.trial_cost = dot(residuals[0], residuals[0])
    s.evaluations += 1


@allocating_kernel
def factorise(s: Descent, linearisation: Array) -> None:
    """Set `factor` from the weighted [J r]."""
    _accumulate(s.factor, linearisation, False)


@allocating_kernel
def _accumulate(total: Array, linearisation: Array, squared: bool) -> None:
    """Set `total` to the Gram matrix if `squared`, or else to R."""
    columns, rows = linearisation.shape
    block = np.empty((columns, min(BLOCK, rows)))
    clear(total)
    for first in range(0, rows, BLOCK):
        count = min(BLOCK, rows - first)
        for j in range(columns):
            copy(block[j, :count], linearisation[j, first:])
        absorb(total, block, count, squared)


@allocating_kernel
def appraise(
    s: Descent, values: Array, y: Array, scatter: Array, weighting: int, key: Array
) -> None:
    """Judge the residuals that the model's values leave. `key` orders the rows, or is empty."""
    residuals, totals, cells = np.empty((1, len(values))), np.zeros(4), np.empty(BLOCK)
    copy(residuals, values)
    weigh_all(residuals, y, scatter, weighting)
    s.outliers = 0
    for first in range(0, len(values), appraisal.stride(len(values), BLOCK)):
        rows = slice(first, first + BLOCK)
        appraisal.appraise_block(s, residuals[0, rows], key[rows], totals, cells)
    appraisal.conclude(s, totals, len(values), len(key) > 0)


@kernel
def variation(s: Descent, values: Array) -> float:
    """Return the norm of the weighted model less its mean: the scale on which it may curve."""
    total = squares = 0.0
    count = 0
    for i in range(0, len(values), 1 + len(values) // BLOCK):
        if abs(values[i]) < math.inf:
            total, squares, count = total + values[i], squares + values[i] ** 2, count + 1
    share = math.sqrt(max(1 - total**2 / (count * squares), 0.0)) if squares else 0.0
    return max(share * s.signal, math.sqrt(s.cost))


@kernel
def forward_points(s: Descent, values: Array, points: Array) -> None:
    """Set row j of `points` to x with a small step in parameter j, inside the bounds."""
    scale = variation(s, values)
    for j in range(s.size):
        # An estimate near zero says nothing of its scale, but its effect or its start does.
        typical = scale / s.norms[j] if s.norms[j] > 1e-300 else 0.0
        size = max(abs(s.x[j]), min(typical, abs(s.start[j])) if s.start[j] else typical)
        step = math.sqrt(EPSILON) * (size if size else 1.0)
        if s.x[j] + step > s.upper[j]:
            step = max(-step, (s.lower[j] - s.x[j]) / 2)
        copy(points[j], s.x)
        points[j, j] += step


@allocating_kernel
def forward_differences(
    s: Descent,
    points: Array,
    values: Array,
    linearisation: Array,
    y: Array,
    scatter: Array,
    weighting: int,
) -> bool:
    """Turn the model's values at `points` into [J r] and R. Return false if J has few digits.

    A column's relative error is the rounding of the model over the change that its step made,
    plus that change over the scale on which the model may curve.
    """
    p = s.size
    for j in range(p):
        row, inverse = linearisation[j], 1 / (points[j, j] - s.x[j])
        for i in range(len(values)):
            row[i] = (row[i] - values[i]) * inverse
    copy(linearisation[p], values)
    weigh_all(linearisation, y, scatter, weighting)
    s.evaluations += p
    rounding, scale = s.signal + math.sqrt(s.cost), variation(s, values)
    # A Gram matrix that can be factored at all loses fewer digits than the differences have.
    _accumulate(s.trial_factor, linearisation, True)
    factored = cholesky(s.factor, s.trial_factor)
    for j in range(p):
        s.norms[j] = math.sqrt(s.trial_factor[j, j]) if factored else length(linearisation[j])
        rounding += s.norms[j] * abs(s.x[j])
    s.precision = 0.0
    for j in range(p):
        change = s.norms[j] * abs(points[j, j] - s.x[j])
        error = EPSILON * rounding / change + change / scale
        if not error < 1e-3:
            return False
        s.precision = max(s.precision, error)
    if not factored:
        factorise(s, linearisation)
    return True
