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
def _autocovariance(means: Array, lag: int) -> float:
    chains, count = means.shape
    products = 0.0
    for chain in range(chains):
        for i in range(count - lag):
            products += means[chain, i] * means[chain, i + lag]
    return float(products / (chains * count))


@kernel
def _long_run_variance(means: Array, centres: Array) -> float:
    """Return the variance of a long average of batch means, times their number.

    It sums their autocovariances about the mean of all the chains, in pairs that are made to fall
    and for as long as those are positive (Geyer, 1992). `means` has a row for each chain.
    """
    for chain in range(len(means)):
        centres[chain] = _moments(means[chain], 0.0)[0]
        for i in range(means.shape[1]):
            means[chain, i] -= centres[chain]
    between = _spread(centres) if len(means) > 1 else 0.0
    variance = _autocovariance(means, 0) + between
    total, pair = -variance, math.inf
    for lag in range(0, means.shape[1] - 1, 2):
        pair = min(
            pair, _autocovariance(means, lag) + _autocovariance(means, lag + 1) + 2 * between
        )
        if pair <= 0:
            break
        total += 2 * pair
    return max(total, variance / 2)


@allocating_kernel
def measure(record: Array, rows: int, length: int) -> Array:
    """Return split R-hat, the effective size and the least variance of any half of a chain.

    Each is given for the first `rows` rows of the record, from their first `length` draws, of
    which there must be four. R-hat is that of Gelman and others (2013).
    """
    chains, count = record.shape[1], min(_BATCHES, length // 2)
    halves, size = 2 * chains, length // 2 // count
    means, centres, found = np.empty((halves, count)), np.empty(halves), np.empty((3, rows))
    for row in range(rows):
        within, least = 0.0, math.inf
        for half in range(halves):
            variance = 0.0
            for i in range(count):
                first = length - ((2 - half % 2) * count - i) * size
                draws = record[row, half // 2, first : first + size]
                means[half, i], batch_variance = _moments(draws, record[row, 0, 0])
                variance += batch_variance / count
            centres[half], variance_of_means = _moments(means[half], 0.0)
            within += (variance + variance_of_means) / halves
            least = min(least, variance + variance_of_means)
        between, n = _spread(centres), count * size
        found[0, row] = math.sqrt((within + between) / (within * n / (n - 1)))
        long_run = _long_run_variance(means.reshape((chains, 2 * count)), centres[:chains])
        found[1, row] = halves * count * (within + between) / long_run
        found[2, row] = least
    return found
