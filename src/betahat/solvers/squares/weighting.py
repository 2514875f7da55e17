"""From a model's values and derivatives to the weighted [J r], a block of rows at a time."""

from __future__ import annotations

import math
from enum import IntEnum

import numpy as np

from betahat.core.values import Array
from betahat.solvers.jit import allocating_kernel, inline, kernel, vector_kernel
from betahat.solvers.triangular import add_block, add_products, dot

#: Rows in a block: few enough for the first-level cache, and enough to hide the cost of a call.
BLOCK = 512


class Weighting(IntEnum):
    """What the array `scatter` holds. Under any but NONE, a NaN in the data leaves its row out."""

    NONE = 0
    GAPS = 1  # nothing
    SIGMA = 2
    WEIGHTS = 3
    COVARIANCE = 4  # its lower Cholesky factor, flattened. All rows must then come in one block.


@vector_kernel
@inline
def base_weight(y: float, scatter: Array, i: int, weighting: int) -> float:
    """Return the weight of a point, which is 0 if it is missing."""
    weight = 1.0
    if weighting == Weighting.SIGMA:
        weight = 1 / scatter[i] ** 2 if scatter[i] >= 0 else scatter[i]
    elif weighting == Weighting.WEIGHTS:
        weight = scatter[i]
    return 0.0 if math.isnan(y) or math.isnan(weight) else weight


@vector_kernel
def weigh(
    block: Array, first: int, count: int, y: Array, scatter: Array, weighting: int, roots: Array
) -> None:
    """Subtract the data from the last row of `block`, and weight every row. `y` may be empty."""
    values, data = block[len(block) - 1], y[first : first + count]
    for i in range(len(data)):
        values[i] -= data[i]
    if weighting == Weighting.NONE:
        return
    own = scatter[first : first + count]
    for i in range(count):
        roots[i] = 1.0
    if weighting == Weighting.SIGMA:
        for i in range(count):
            roots[i] = 1 / own[i]
    elif weighting == Weighting.WEIGHTS:
        for i in range(count):
            roots[i] = math.sqrt(own[i])
    for i in range(len(data)):
        roots[i] = 0.0 if math.isnan(data[i]) else roots[i]
    for j in range(len(block)):
        row = block[j]
        for i in range(count):
            row[i] = row[i] * roots[i] if roots[i] > 0 else 0.0
        if weighting == Weighting.COVARIANCE:
            for i in range(count):
                row[i] = (row[i] - dot(row[:i], scatter[i * count :])) / scatter[i * count + i]


@kernel
def absorb(total: Array, block: Array, count: int, squared: bool) -> None:
    """Add a block of [J r] to a Gram matrix if `squared`, or else to R, destroying the block."""
    if squared:
        add_products(total, block, count)
    else:
        add_block(total, block, count)


@allocating_kernel
def weigh_all(block: Array, y: Array, scatter: Array, weighting: int) -> None:
    """`weigh` a block that holds every row."""
    weigh(block, 0, block.shape[1], y, scatter, weighting, np.empty(block.shape[1]))


@kernel
def signal(y: Array, scatter: Array, weighting: int, block: Array, roots: Array) -> float:
    """Return the norm of the weighted data. `block` is one row of working space."""
    if weighting == Weighting.NONE:
        return math.sqrt(dot(y, y))
    total, row = 0.0, block[0]
    for first in range(0, len(y), len(row)):
        count = min(len(row), len(y) - first)
        for i in range(count):
            row[i] = 0.0
        weigh(block, first, count, y, scatter, weighting, roots)
        total += dot(row[:count], row)
    return math.sqrt(total)
