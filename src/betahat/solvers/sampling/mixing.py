"""Quick measures of mixing, from the means and variances of batches of draws."""

from __future__ import annotations

import math

import numpy as np

from betahat.core.values import Array
from betahat.solvers.jit import allocating_kernel, kernel, vector_kernel

#: The number of batches in each half of a chain, if it has as many draws.
_BATCHES = 32


@vector_kernel
def _moments(draws: Array, origin: float) -> tuple[float, float]:
    """Return the mean, less `origin`, and the variance. A constant has exactly none."""
    first, total, squares = draws[0], 0.0, 0.0
    for i in range(len(draws)):
        change = draws[i] - first
        total += change
        squares += change * change
    mean = total / len(draws)
    return first - origin + mean, squares / len(draws) - mean * mean


@kernel
def _spread(values: Array) -> float:
    return _moments(values, 0.0)[1] * len(values) / (len(values) - 1)


@kernel
def _correlation_time(means: Array, between: float) -> float:
    """Return the variance of a long average of batch means, times their number.

    It sums their autocovariances, about the mean of all the chains, for as long as pairs of lags
    are positive (Geyer, 1992). `means` has a row for each half chain, and is centred.
    """
    halves, count = means.shape
    total = 0.0
    for lag in range(count):
        products = 0.0
        for half in range(halves):
            for i in range(count - lag):
                products += means[half, i] * means[half, i + lag]
        covariance = products / (halves * count) + between
        if lag > 0 and covariance <= 0:
            break
        total += covariance * (2 if lag else 1)
    return total


@allocating_kernel
def measure(record: Array, rows: int, length: int) -> Array:
    """Return split R-hat, the effective size and the least variance of any half of a chain.

    Each is given for the first `rows` rows of the record, from their first `length` draws, of
    which there must be four. R-hat is that of Gelman and others (2013).
    """
    halves, half_length = 2 * record.shape[1], length // 2
    count = min(_BATCHES, half_length)
    size = half_length // count
    means, centres, found = np.empty((halves, count)), np.empty(halves), np.empty((3, rows))
    for row in range(rows):
        within, least = 0.0, math.inf
        for half in range(halves):
            variance = 0.0
            for i in range(count):
                first = length - (half % 2 * count + count - i) * size
                draws = record[row, half // 2, first : first + size]
                means[half, i], batch_variance = _moments(draws, record[row, 0, 0])
                variance += batch_variance / count
            centres[half], variance_of_means = _moments(means[half], 0.0)
            for i in range(count):
                means[half, i] -= centres[half]
            within += (variance + variance_of_means) / halves
            least = min(least, variance + variance_of_means)
        between, n = _spread(centres), count * size
        found[0, row] = math.sqrt((within + between) / (within * n / (n - 1)))
        found[1, row] = halves * count * (within + between) / _correlation_time(means, between)
        found[2, row] = least
    return found
