"""Values that a parameter might take, if nothing is known but the data and its bounds."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from betahat.core.values import Array

#: How many values there are of most kinds. Likelier kinds have a multiple of this.
_COUNT = 400


def plausible_values(columns: Sequence[Array], rows: int, rng: np.random.Generator) -> Array:
    """Return values of all the kinds that a parameter may take, given the data."""
    finite = [column[np.isfinite(column)] for column in columns]
    varied = [c for c in finite if c.size and np.ptp(c)] or [np.array([0, 1.0])]
    spreads = np.array([np.std(c / abs(c).max()) * abs(c).max() for c in varied])

    def values(count: int = _COUNT) -> Array:
        picks = rng.random(-(-count // len(varied)))
        return np.transpose([c[(picks * len(c)).astype(int)] for c in varied]).ravel()[:count]

    def spread(count: int = _COUNT) -> Array:
        """The spread of the column from which each of `values` comes."""
        return np.resize(spreads, count)

    def factors(low: float, high: float, count: int = _COUNT) -> Array:
        return 10 ** rng.uniform(low, high, count)

    signs = np.where(rng.random(_COUNT) < 0.5, -1, 1)
    # A frequency must be all but right, so these are evenly spread up to about Nyquist's.
    frequencies = np.linspace(1, min(rows, 300), 2 * _COUNT) / spread(2 * _COUNT)
    kinds = {
        "values": values(4 * _COUNT),
        "beyond the values": values() + 3 * spread() * rng.normal(size=_COUNT),
        "widths": spread(3 * _COUNT) * factors(-1.7, 0.5, 3 * _COUNT),
        "rates": factors(-1, 1.7, 2 * _COUNT) / spread(2 * _COUNT),
        "rates from zero": signs * factors(-1, 0.5) / (abs(values()) + spread()),
        "frequencies": frequencies,
        "periods": math.tau / frequencies[:_COUNT],
        "slopes": signs * rng.choice(spreads, _COUNT) / spread() * factors(-1, 0.5),
        "logarithms": np.log(np.where(signs > 0, abs(values()), 0) + spread() * factors(-1, 0)),
        "counts": rows * factors(-1.5, 0.1),
        "fractions": rng.random(2 * _COUNT),
        "pure numbers": np.tile(signs, 2) * factors(-2, 1, 2 * _COUNT),
    }
    return rng.permutation(np.concatenate(list(kinds.values())))


def within(pool: Array, low: float, high: float, rng: np.random.Generator) -> Array:
    """Keep the values that are inside the bounds, and add others that the bounds suggest."""
    if math.isinf(low) and math.isinf(high):
        return pool
    if math.isfinite(high - low):
        others = rng.uniform(low, high, len(pool) // 2)
    else:
        others = (low + abs(pool) if low > -math.inf else high - abs(pool))[: len(pool) // 8]
    values = np.concatenate([pool, others])
    inside = values[(low < values) & (values < high)]
    return inside if inside.size else np.array([np.clip(0, low, high)])
