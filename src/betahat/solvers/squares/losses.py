"""Robust losses, and what iteratively reweighted least squares needs of them (Huber, 1981).

A loss rho is a function of u, the weighted residual over the scale of the noise. It is u^2 near
zero and grows more slowly farther out. With psi = rho' / 2, a row's weight is psi(u) / u. The
kernels pass over residuals that are NaN.
"""

from __future__ import annotations

import math
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from betahat.core.values import Array
from betahat.solvers.jit import allocating_kernel, kernel


class Loss(IntEnum):
    SQUARES = 0
    HUBER = 1
    SOFT_L1 = 2
    CAUCHY = 3


#: Where each loss bends. On normal noise, each is then 95% as efficient as least squares.
BENDS = (math.inf, 1.345, 1.287, 2.385)
EFFICIENCY = 0.95
#: The median of |z| for a standard normal z.
_NORMAL_MEDIAN = 0.6744897501960817
#: From this many points a running median takes five of them, and not three.
_MANY = 30


@kernel
def rho(loss: int, u: float) -> float:
    """Return the loss."""
    bend = BENDS[loss]
    if loss == Loss.SOFT_L1:
        return 2 * u * u / (math.sqrt(1 + (u / bend) ** 2) + 1)
    if loss == Loss.CAUCHY:
        return bend**2 * math.log1p((u / bend) ** 2)
    return u * u if abs(u) <= bend else bend * (2 * abs(u) - bend)


@kernel
def weight(loss: int, u: float) -> float:
    """Return psi(u) / u."""
    z = abs(u) / BENDS[loss]
    if loss == Loss.SOFT_L1:
        return 1 / math.sqrt(1 + z * z)
    if loss == Loss.CAUCHY:
        return 1 / (1 + z * z)
    return 1 / z if z > 1 else 1.0


@kernel
def curvature(loss: int, u: float) -> float:
    """Return psi'(u)."""
    w = weight(loss, u)
    if loss == Loss.SOFT_L1:
        return w**3
    if loss == Loss.CAUCHY:
        return w * (2 * w - 1)
    return 1.0 if w == 1 else 0.0


@kernel
def stretch(loss: int, units: Array, rank: float) -> float:
    """Return c such that least squares, with residuals c psi(u), has the errors of the robust fit.

    It is K / mean(psi'), where K is Huber's correction for small samples (section 7.6).
    """
    count = total = squares = 0.0
    for u in units:
        if not math.isnan(u):
            slope = curvature(loss, u)
            count, total, squares = count + 1, total + slope, squares + slope**2
    mean = total / count
    return (1 + rank / count * (squares / count - mean**2) / mean**2) / mean


@kernel
def noise_scale(loss: int, residuals: Array, rank: float, work: Array) -> float:
    """Estimate the noise's standard deviation, where `rank` parameters were fitted to these rows.

    A robust loss takes it from the median size of the residuals. `work` is as long as they are.
    """
    count, squares = 0, 0.0
    for residual in residuals:
        if not math.isnan(residual):
            work[count], squares, count = abs(residual), squares + residual**2, count + 1
    if loss == Loss.SQUARES:
        return math.sqrt(squares / (count - rank))
    # A robust fit can pass through `rank` rows, and among few their zeros would sway the median.
    last = count - 1 + (min(int(rank), count - 1) if count < 4 * rank else 0)
    upper = _select(work[:count], (last + 1) // 2)
    lower = upper if last % 2 == 0 else 0.0
    for i in range((last + 1) // 2):
        lower = max(lower, work[i])
    return (lower + upper) / (2 * _NORMAL_MEDIAN)


@allocating_kernel
def running_medians(y: Array, orders: NDArray[np.intp]) -> Array:
    """Return each row without its spikes, to seek a start in. Its order must put any NaN last."""
    smooth, window = y.copy(), np.empty(5)
    for row in range(len(y)):
        order, count = orders[row], 0
        for i in order:
            count += not math.isnan(y[row, i])
        reach = 2 if count >= _MANY else min(count - 1, 1)
        for k in range(count):
            for offset in range(-reach, reach + 1):
                i = abs(k + offset)  # the points are reflected in each end
                window[reach + offset] = y[row, order[min(i, 2 * (count - 1) - i)]]
            smooth[row, order[k]] = _select(window[: 2 * reach + 1], reach)
    return smooth


@kernel
def _select(values: Array, k: int) -> float:
    """Put the k-th smallest value in its place, with none larger before it (Hoare, 1961)."""
    low, high = 0, len(values)
    while True:
        a, b, c = values[low], values[k], values[high - 1]
        pivot: float = max(min(a, b), min(max(a, b), c))
        split = low + _partition(values[low:high], pivot, False)
        if k < split:
            high = split
        elif split > low:
            low = split
        elif k < (low := low + _partition(values[low:high], pivot, True)):
            return pivot


@kernel
def _partition(values: Array, pivot: float, equal: bool) -> int:
    """Move the values below the pivot, or `equal` to it, to the front. Returns how many there are.

    It has no branch, which on noise would be mispredicted half the time.
    """
    count = 0
    for i in range(len(values)):
        value = values[i]
        values[i], values[count] = values[count], value
        count += value == pivot if equal else value < pivot
    return count
