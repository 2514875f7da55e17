"""Quick looks at an array of data, for which NumPy would be slow or would make a temporary."""

from __future__ import annotations

import math

import numpy as np

from betahat.core.values import Array
from betahat.solvers.jit import allocating_kernel, kernel


@kernel
def address(data: Array) -> int:
    """Return where a vector begins."""
    return data.ctypes.data


@kernel
def all_finite(data: Array) -> bool:
    """Say whether a vector is free of NaN and infinity."""
    finite = True
    for i in range(len(data)):
        finite &= abs(data[i]) < math.inf
    return finite


@kernel
def all_positive(data: Array) -> bool:
    """Say whether every element of a vector is positive and finite."""
    positive = True
    for i in range(len(data)):
        positive &= (data[i] > 0) & (data[i] < math.inf)
    return positive


@allocating_kernel
def checksum(data: Array) -> int:
    """Return a number that changes if elements of a vector are changed or reordered."""
    words, total = data.view(np.uint64), np.uint64(0)
    for i in range(len(words)):
        total += (words[i] ^ (words[i] >> np.uint64(32))) * np.uint64(2 * i + 1)
    return total  # type: ignore[return-value]
