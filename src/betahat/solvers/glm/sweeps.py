"""One pass over the rows of a generalised linear model, a tile at a time and with no copy of X."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from betahat.core.values import Array
from betahat.linalg.sparse import Index
from betahat.solvers.jit import allocating_kernel, call, kernel, vector_kernel
from betahat.solvers.linear.design import Design, fill
from betahat.solvers.triangular import add_multiple, clear, dot

#: What a law writes for each row, at a prior weight of 1. With d the deviance and eta the linear
#: predictor, the score is -d'/2, the observed information d''/2, and the slope that of the mean.
SCORE, OBSERVED, EXPECTED, MEAN, SLOPE, PEARSON, DEVIANCE = range(7)
OUTPUTS = 7

#: Rows in a tile: a whole number of vectors, and not a power of two, which would crowd the cache.
TILE = 200
_MAGNITUDE = 2**63 - 1


class Caller(NamedTuple):
    """A law in machine code, and the memory that a call of it needs."""

    rows: int
    inputs: Index
    theta: Array
    scratch: Array
    out: Array


@allocating_kernel
def new_caller(prepare: int, rows: int, cells: int, theta: float) -> Caller:
    """Prepare a law for calls."""
    law = Caller(rows, np.ones(4, np.int64), np.full(1, theta), np.empty(cells), new_tile(OUTPUTS))
    call(prepare, (law.inputs, law.theta, law.scratch))
    return law


@allocating_kernel
def new_tile(columns: int) -> Array:
    """Return zeros that begin on a cache line, with spare columns up to a multiple of four."""
    padded = (columns + 3) // 4 * 4
    cells = np.zeros(padded * TILE + 8)
    skip = -(np.int64(cells.ctypes.data) // 8) % 8
    return cells[skip : skip + padded * TILE].reshape((padded, TILE))


@kernel
def _apply(law: Caller, eta: Array, y: Array, count: int) -> None:
    law.inputs[1], law.inputs[2], law.inputs[3] = count, eta.ctypes.data, y.ctypes.data
    call(law.rows, (law.inputs, law.theta, law.scratch, 0, count, law.out, TILE))


@allocating_kernel
def tabulate(prepare: int, rows: int, cells: int, theta: float, eta: Array, y: Array) -> Array:
    """Return all that a law gives, with a column for each row of data."""
    law, table = new_caller(prepare, rows, cells, theta), np.empty((OUTPUTS, len(y)))
    for first in range(0, len(y), TILE):
        count = min(TILE, len(y) - first)
        _apply(law, eta[first:], y[first:], count)
        for k in range(OUTPUTS):
            target, source = table[k, first:], law.out[k]
            for i in range(count):
                target[i] = source[i]
    return table


class Sweeper(NamedTuple):
    """A problem in which eta = offset + X base + Z g for the unknowns g, and room to work in.

    Attributes:
        weights, offset: empty if there are none.
        basis: T, with Z = X T. If it is empty, Z is X and `base` is not used.
        gram: gets the information matrix in its upper triangle, and the score in its last column.
        extents: gets the largest magnitude in each column of Z, and lastly that of eta.
        pearson: gets Pearson's statistic.
    """

    design: Design
    y: Array
    weights: Array
    offset: Array
    law: Caller
    base: Array
    basis: Array
    x: Array
    z: Array
    eta: Array
    gram: Array
    extents: Array
    pearson: Array


@kernel
def sweep(m: Sweeper, g: Array, kind: int, anchor: Array, measure: bool) -> float:
    """Return the deviance at g, and fill `gram` with this `kind` of information.

    With an `anchor`, expand the deviance about those values of eta instead. `extents` are found
    for Z only on request.
    """
    size, out, total = len(g), m.law.out, 0.0
    clear(m.gram)
    m.extents[size] = m.pearson[0] = 0.0
    for first in range(0, m.design.rows, TILE):
        count = min(TILE, m.design.rows - first)
        _predict(m, g, first, count)
        eta, score, information = m.eta[:count], out[SCORE, :count], out[kind, :count]
        _apply(m.law, anchor[first:] if len(anchor) else eta, m.y[first:], count)
        if len(anchor):
            for i in range(count):
                score[i] += information[i] * (anchor[first + i] - eta[i])
        if len(m.weights):
            for values in (score, information, out[PEARSON, :count], out[DEVIANCE, :count]):
                _weigh(values, m.weights[first:])
        total += _sum(out[DEVIANCE, :count])
        if not total < math.inf:
            return math.inf
        m.pearson[0] += _sum(out[PEARSON, :count])
        _add_products(m.gram, m.z, information, size)
        m.extents[size] = max(m.extents[size], _largest(eta))
        for j in range(size):
            m.gram[j, size] += dot(score, m.z[j])
            if measure:
                m.extents[j] = max(m.extents[j], _largest(m.z[j, :count]))
    return total


@kernel
def _predict(m: Sweeper, g: Array, first: int, count: int) -> None:
    """Fill the tiles of X, Z and eta."""
    fill(m.design, first, count, m.x, m.x)
    eta = m.eta[:count]
    clear(eta)
    if len(m.offset):
        add_multiple(eta, 1.0, m.offset[first:])
    if len(m.basis):
        clear(m.z)
        for j in range(len(m.basis)):
            add_multiple(eta, m.base[j], m.x[j])
            for k in range(len(g)):
                if m.basis[j, k] != 0:
                    add_multiple(m.z[k, :count], m.basis[j, k], m.x[j])
    for k in range(len(g)):
        add_multiple(eta, g[k], m.z[k])


@kernel
def _weigh(values: Array, weights: Array) -> None:
    for i in range(len(values)):
        values[i] = values[i] * weights[i] if weights[i] > 0 else 0.0


@vector_kernel
def _sum(values: Array) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@kernel
def _largest(values: Array) -> float:
    """Return the largest magnitude. The bits are compared as integers, which vectorises."""
    top: Any = 0
    for i in range(len(values)):
        top = max(top, np.float64(values[i]).view(np.int64) & _MAGNITUDE)
    return np.int64(top).view(np.float64)


@vector_kernel
def _add_products(gram: Array, z: Array, w: Array, size: int) -> None:
    """Add Z^T diag(w) Z to the upper triangle, in blocks of four by four that stay in registers.

    The weights may be negative, so their roots cannot be put into Z beforehand.
    """
    for j in range(0, size, 4):
        a0, a1, a2, a3 = z[j], z[j + 1], z[j + 2], z[j + 3]
        for k in range(j, size, 4):
            b0, b1, b2, b3 = z[k], z[k + 1], z[k + 2], z[k + 3]
            s0 = s1 = s2 = s3 = (0.0, 0.0, 0.0, 0.0)
            for i in range(len(w)):
                b = (b0[i], b1[i], b2[i], b3[i])
                s0, s1 = _accumulated(s0, w[i] * a0[i], b), _accumulated(s1, w[i] * a1[i], b)
                s2, s3 = _accumulated(s2, w[i] * a2[i], b), _accumulated(s3, w[i] * a3[i], b)
            sums = (s0, s1, s2, s3)
            for row in range(min(4, size - j)):
                for column in range(min(4, size - k)):
                    gram[j + row, k + column] += sums[row][column]


Four = tuple[float, float, float, float]


@vector_kernel
def _accumulated(s: Four, a: float, b: Four) -> Four:
    return s[0] + a * b[0], s[1] + a * b[1], s[2] + a * b[2], s[3] + a * b[3]


@kernel
def survey(y: Array, weights: Array, shares: bool) -> tuple[float, float, bool]:
    """Return the least and greatest y of any weight, and whether all are counts.

    If y holds `shares`, the counts are y times the weights.
    """
    low, high, whole = math.inf, -math.inf, True
    for i in range(len(y)):
        weight = weights[i] if len(weights) else 1.0
        if weight > 0:
            count = weight * y[i] if shares else y[i]
            low, high = min(low, y[i]), max(high, y[i])
            whole &= abs(count - np.rint(count)) < 1e-3
    return low, high, whole
