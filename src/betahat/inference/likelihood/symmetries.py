"""Of the points at which a likelihood is the same, the one that a person would have written."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from betahat.core.values import Array, Mask
from betahat.models.likelihood.costs import Cost
from betahat.models.parameters import Parameters

_MAX_PARAMETERS = 12


def tidied(
    cost: Cost, point: Array, unknown: Mask, parameters: Parameters, columns: Sequence[Array]
) -> Array:
    """Take whole turns off phases and aliased frequencies, and make signs positive."""
    value, (lower, upper) = cost.value(point), parameters.limits()
    places = np.flatnonzero(unknown)[:_MAX_PARAMETERS].tolist()

    def is_same(other: Array, slack: float = 0.0) -> bool:
        inside = ((lower <= other) & (other <= upper)).all()
        return bool(inside and abs(cost.value(other) - value) <= 1e-11 * abs(value) + slack)

    for period in _periods(columns):
        for j in (j for j in places if abs(point[j]) > period / 2):
            other = point.copy()
            other[j] = math.remainder(point[j], period)
            # A phase that is large enough has also lost its digits.
            point = other if is_same(other, min(1e-11 * abs(point[j]) / period, 1)) else point
    # A width may be only ever squared, and a wave's amplitude, frequency and phase flip together.
    for count in (1, 2, 3) if cost.exact else (1,):
        for flipped in map(list, combinations(places, count)):
            other = point.copy()
            other[flipped] *= -1
            # More signs become positive than negative or, if as many do, the first one does.
            gain = np.sign(other[flipped]).sum() or other[flipped[0]]
            if gain > 0 and is_same(other):
                point = other
    return point


def _periods(columns: Sequence[Array]) -> Iterator[float]:
    """Yield the periods of a frequency on each evenly spaced column, and then that of a phase."""
    for column in columns:
        gaps = np.diff(column[:20])
        if gaps.size and gaps.min() > 0 and np.ptp(gaps) < 1e-6 * gaps[0]:
            yield from (math.tau / gaps.mean(), 1 / gaps.mean())
    yield math.tau
