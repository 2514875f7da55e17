"""What is kept of each row: a run of floats, which NumPy reads by the names of its fields."""

from __future__ import annotations

import math
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.core.values import Array
from betahat.solvers.jit import allocating_kernel, vector_kernel
from betahat.solvers.scans import checksum
from betahat.solvers.squares.weighting import base_weight

Records = NDArray[Any]


class Status(IntEnum):
    """How a row ended. All but the first two are failures."""

    OK = 0
    UNDETERMINED = 1
    NO_CONVERGENCE = 2
    ZERO_GRADIENT = 3
    NO_ROOT_FOUND = 4
    BAD_START = 5
    TOO_FEW_POINTS = 6
    BAD_DATA = 7
    MODEL_ERROR = 8


class Fault(IntEnum):
    """What is amiss with a fit, before any allowance is made for flat data."""

    MISFIT = 1
    UNDETERMINED = 2
    FAILED = 3


_NUMBERS = (
    "status",
    "evaluations",
    "rss",
    "nobs",
    "rank",
    "tolerance",  # 0, or that of the rank while `cov` still holds the factor R
    "mean",  # of the data, weighted
    "total",  # their weighted sum of squares about that mean
    "squares",  # and about zero
    "pattern",  # in the residuals, as `appraisal` measures it
    "outliers",
    "fault",  # 0, or a `Fault` for which a search may find a better fit
    "misfit",  # what the fit leaves of those sums. Under a loss it differs from `rss`.
    "level",  # the factor that turns unit errors into standard errors
    "flat",  # 1 if the data do not differ significantly from a constant
    "outside",  # a bit for each location that lies beyond the data
    "surpassed",  # 1 if a search found a far better minimum, but one that is a misfit too
    "alone",  # 1 if the row was fitted by itself, from Python
    "checksum",
)
STATUS, EVALUATIONS, RSS, NOBS, RANK, TOLERANCE, MEAN, TOTAL, SQUARES, PATTERN, OUTLIERS = range(11)
#: The estimates begin here, and their covariance at a noise level of 1 follows them.
POINT = len(_NUMBERS)


def new_records(count: int, size: int) -> Records:
    """Return zeros for `count` fits of `size` parameters."""
    numbers = [(name, float) for name in _NUMBERS]
    return np.zeros(count, [*numbers, ("x", float, (size,)), ("cov", float, (size, size))])


def cells(records: Records) -> Array:
    """Return the same memory as a kernel takes it."""
    return records.view(float).reshape(len(records), -1)


@vector_kernel
def tally(y: Array, scatter: Array, weighting: int, size: int, out: Array) -> None:
    """Sum up each row's data, and refuse the rows that `size` parameters cannot be fitted to."""
    for row in range(len(y)):
        data, own, record = y[row], scatter[row % len(scatter)], out[row]
        count = negative = 0
        weights = total = squares = 0.0
        for i in range(len(data)):
            weight = base_weight(data[i], own, i, weighting)
            count, negative = count + (weight > 0), negative + (weight < 0)
            weights, total = weights + weight, total + (weight * data[i] if weight else 0.0)
        mean = total / weights
        for i in range(len(data)):
            weight = base_weight(data[i], own, i, weighting)
            squares += weight * (data[i] - mean) ** 2 if weight else 0.0
        record[NOBS], record[MEAN], record[TOTAL] = count, mean, squares
        record[SQUARES] = squares + total * mean
        if negative or (count and not record[SQUARES] < math.inf):
            record[STATUS] = Status.BAD_DATA.value
        elif count < size:
            record[STATUS] = Status.TOO_FEW_POINTS.value


@allocating_kernel
def add_checksums(data: Array, sums: Array) -> None:
    """Add to each row's sum a whole number that changes if its data do."""
    for row in range(len(data)):
        total = checksum(data[row])
        sums[row] += (total ^ (total >> np.uint64(40))) & np.uint64(2**40 - 1)
