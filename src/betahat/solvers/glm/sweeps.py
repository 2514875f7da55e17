"""One pass over the rows of a generalised linear model, a tile at a time and with no copy of X."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from betahat.core.values import Array, Index
from betahat.solvers.glm.tiles import TILE, add_weighted_products, largest, load, new_tile, total_of
from betahat.solvers.jit import allocating_kernel, call, kernel
from betahat.solvers.linear.design import Design
from betahat.solvers.triangular import add_multiple, clear, dot

#: What a law writes for each row, at a prior weight of 1. With d the deviance and eta the linear
#: predictor, the score is -d'/2, the observed information d''/2, and the slope that of the mean.
SCORE, OBSERVED, EXPECTED, MEAN, SLOPE, PEARSON, DEVIANCE = range(7)
OUTPUTS = 7


class Caller(NamedTuple):
    """A law in machine code, and the memory that a call of it needs."""

    rows: int
    inputs: Index
    theta: Array
    scratch: Array
    out: Array


@allocating_kernel
def new_caller(code: tuple[int, int, int], theta: float) -> Caller:
    """Prepare a law for calls."""
    prepare, rows, cells = code
    law = Caller(rows, np.ones(4, np.int64), np.full(1, theta), np.empty(cells), new_tile(OUTPUTS))
    call(prepare, (law.inputs, law.theta, law.scratch))
    return law


@kernel
def _apply(law: Caller, eta: Array, y: Array, count: int) -> None:
    law.inputs[1], law.inputs[2], law.inputs[3] = count, eta.ctypes.data, y.ctypes.data
    call(law.rows, (law.inputs, law.theta, law.scratch, 0, count, law.out, TILE))


@allocating_kernel
def tabulate(
    code: tuple[int, int, int], theta: float, eta: Array, y: Array, weights: Array, wanted: Index
) -> Array:
    """Return the wanted outputs of a law, times any weights, with a column for each row of data."""
    law, table = new_caller(code, theta), np.empty((len(wanted), len(y)))
    for first in range(0, len(y), TILE):
        count = min(TILE, len(y) - first)
        _apply(law, eta[first:], y[first:], count)
        for k in range(len(wanted)):
            target, source = table[k, first : first + count], law.out[wanted[k]]
            for i in range(count):
                target[i] = source[i]
            if len(weights):
                _weigh(target, weights[first:])
    return table


class Sweeper(NamedTuple):
    """A problem in which eta = offset + X base + Z g for the unknowns g, and room to work in.

    Attributes:
        weights, offset: empty if there are none.
        basis: T, with Z = X T. If it is empty, Z is X and `base` is not used.
    """

    design: Design
    y: Array
    weights: Array
    offset: Array
    base: Array
    basis: Array
    law: Caller
    x: Array
    z: Array
    eta: Array


#: The first six fields of a `Sweeper`, and then the code of its law and theta.
Task = tuple[Design, Array, Array, Array, Array, Array, tuple[int, int, int], float]


@allocating_kernel
def new_sweeper(task: Task) -> Sweeper:
    """Make room to work on a task."""
    design, y, weights, offset, base, basis, code, theta = task
    x = new_tile(len(design.units))
    z = new_tile(basis.shape[1]) if len(basis) else x
    law = new_caller(code, theta)
    return Sweeper(design, y, weights, offset, base, basis, law, x, z, new_tile(1)[0])


class Sums(NamedTuple):
    """What a sweep finds besides the deviance.

    Attributes:
        gram: the information in its upper triangle, and in its last column the score and then
            Pearson's statistic.
        extents: the largest magnitude in each column of Z, and lastly that of eta. Those of Z are
            found only if they are all zero beforehand.
    """

    gram: Array
    extents: Array


@kernel
def sweep_rows(
    m: Sweeper, start: int, stop: int, g: Array, kind: int, anchor: Array, sums: Sums
) -> float:
    """Return the deviance of some rows at g, and set `sums` with this `kind` of information.

    With an `anchor`, expand the deviance about those values of eta instead.
    """
    (gram, extents), size, out, total = sums, len(g), m.law.out, 0.0
    measure, extents[size] = largest(extents[:size]) == 0, 0.0
    clear(gram)
    for first in range(start, stop, TILE):
        count = min(TILE, stop - first)
        _predict(m, g, first, count)
        eta, score, information = m.eta[:count], out[SCORE, :count], out[kind, :count]
        _apply(m.law, anchor[first:] if len(anchor) else eta, m.y[first:], count)
        if len(anchor):
            for i in range(count):
                score[i] += information[i] * (anchor[first + i] - eta[i])
        if len(m.weights):
            for values in (score, information, out[PEARSON, :count], out[DEVIANCE, :count]):
                _weigh(values, m.weights[first:])
        total += total_of(out[DEVIANCE, :count])
        if not total < math.inf:
            return math.inf
        add_weighted_products(gram, m.z, information, size)
        gram[size, size] += total_of(out[PEARSON, :count])
        extents[size] = max(extents[size], largest(eta))
        for j in range(size):
            gram[j, size] += dot(score, m.z[j])
            if measure:
                extents[j] = max(extents[j], largest(m.z[j, :count]))
    return total


@kernel
def _predict(m: Sweeper, g: Array, first: int, count: int) -> None:
    """Fill the tiles of X, Z and eta."""
    eta = m.eta[:count]
    clear(eta)
    if len(m.offset):
        add_multiple(eta, 1.0, m.offset[first:])
    load(m.design, first, m.x, m.base if len(m.basis) else g, eta)
    for k in range(m.basis.shape[1]):
        column = m.z[k, :count]
        clear(column)
        for j in range(len(m.basis)):
            if m.basis[j, k] != 0:
                add_multiple(column, m.basis[j, k], m.x[j])
        add_multiple(eta, g[k], column)


@kernel
def _weigh(values: Array, weights: Array) -> None:
    for i in range(len(values)):
        values[i] = values[i] * weights[i] if weights[i] > 0 else 0.0


@kernel
def survey(
    y: Array, weights: Array, low: float, high: float, shares: bool
) -> tuple[bool, bool, bool]:
    """Say whether any y of some weight is out of range, is at `low`, or is not a count.

    If y holds `shares`, the counts are y times the weights.
    """
    outside = least = broken = False
    for i in range(len(y)):
        weight = weights[i] if len(weights) else 1.0
        count, used = weight * y[i] if shares else y[i], weight > 0
        outside |= used & ((y[i] < low) | (y[i] > high) | (abs(y[i]) == math.inf))
        least |= used & (y[i] == low)
        broken |= used & (abs(count - np.rint(count)) > 1e-3)
    return outside, least, broken
