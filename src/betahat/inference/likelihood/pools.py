"""Values that a parameter might take, if nothing is known but the data and its bounds."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from betahat.core.values import Array

_POOL_SIZE = 2048


def plausible_values(columns: Sequence[Array], rows: int, rng: np.random.Generator) -> Array:
    """Return values of all the kinds that a parameter may take, given the data."""
    count, finite = _POOL_SIZE, [column[np.isfinite(column)] for column in columns]
    varied = [column for column in finite if column.size and np.ptp(column)] or [np.array([0, 1.0])]
    which = rng.integers(len(varied), size=count)
    values = np.array([rng.choice(column, count) for column in varied])[which, np.arange(count)]
    spreads = np.array([np.std(c / abs(c).max()) * abs(c).max() for c in varied])
    spread, other = spreads[which], rng.choice(spreads, count)

    def factors(low: float, high: float) -> Array:
        return 10 ** rng.uniform(low, high, count)

    signs = rng.choice([-1, 1], count)
    frequency = rng.uniform(size=count) * min(rows, 300) / spread
    kinds = {
        "a value": (4, values),
        "beyond the values": (1, values + 3 * spread * rng.normal(size=count)),
        "a width": (3, spread * factors(-1.7, 0.5)),
        "a rate": (2, factors(-1, 1.7) / spread),
        "a rate from zero": (0.5, signs * factors(-1, 0.5) / np.where(values, abs(values), 1)),
        "a frequency": (1.5, frequency),
        "a period": (0.7, math.tau / frequency),
        "a slope": (1.5, signs * other / spread * factors(-1, 0.5)),
        "a logarithm": (0.7, np.log(np.where(signs > 0, abs(values) + spread / 10, spread))),
        "a count": (0.7, rows * factors(-1.5, 0.1)),
        "a fraction": (1.5, rng.uniform(size=count)),
        "a pure number": (2, signs * factors(-2, 1)),
    }
    shares, draws = map(np.array, zip(*kinds.values(), strict=True))
    return draws[rng.choice(len(kinds), count, p=shares / shares.sum()), np.arange(count)]


def within(pool: Array, low: float, high: float, rng: np.random.Generator) -> Array:
    """Keep the values that are inside the bounds, and add others that the bounds suggest."""
    if math.isinf(low) and math.isinf(high):
        return pool
    if math.isfinite(high - low):
        others = rng.uniform(low, high, _POOL_SIZE // 2)
    else:
        others = (low + abs(pool) if low > -math.inf else high - abs(pool))[: _POOL_SIZE // 8]
    values = np.concatenate([pool, others])
    inside = values[(low < values) & (values < high)]
    return inside if inside.size else np.array([np.clip(0, low, high)])
