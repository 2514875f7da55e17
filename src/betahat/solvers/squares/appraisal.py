"""Do the final residuals look like noise? Two tests that cost less than a step of the fit.

Pattern: residuals that are neighbours along the predictor should be uncorrelated. The sum of their
products is compared with its standard deviation, as in the test of Durbin and Watson (1950).
Outliers: no residual should exceed the Bonferroni limit of Student's t.
"""

from __future__ import annotations

import math

from betahat.core.values import Array
from betahat.solvers.jit import kernel, vector_kernel
from betahat.solvers.squares.descent import Descent
from betahat.solvers.squares.weighting import Weighting, base_weight
from betahat.solvers.triangular import clear, dot

#: Noise has a `pattern` above this in about one fit of 500.
PATTERNED = 3.0
#: Large data are judged by about this many of their blocks.
_BLOCKS = 32
#: The chance that normal noise has an outlier.
_FALSE_ALARM = 0.003
#: A model can explain about this many variances of mere noise, by choosing its place or frequency.
_BY_CHANCE = 25


@kernel
def outlier_limit(s: Descent) -> float:
    """Return the size past which a residual is an outlier, by Wallace's approximation (1959)."""
    odds = 2 * math.log(s.nobs / _FALSE_ALARM)
    normal_squared = odds - math.log(odds * math.pi / 2)
    return math.sqrt(-s.cost * math.expm1(-normal_squared / max(s.nobs - s.rank - 1.5, 0.1)))


@kernel
def appraise_block(s: Descent, residuals: Array, key: Array, totals: Array, cells: Array) -> None:
    """Add to `totals` the products of neighbours, their count, the squares and their count.

    `key` holds the predictor, or nothing if rows are neighbours as they come. `cells` is working
    space of the size of `residuals`.
    """
    count = len(residuals)
    if _is_monotonic(key):
        totals[0] += dot(residuals[1:], residuals)
        totals[1] += count - 1
    else:
        _add_cell_mates(residuals, key, totals, cells[: count // 2], cells[count // 2 :])
    totals[2] += dot(residuals, residuals)
    totals[3] += count
    s.outliers += _count_beyond(residuals, outlier_limit(s))


@kernel
def stride(rows: int, block: int) -> int:
    """Return the distance from the start of one block that is judged to the next."""
    return block * max(rows // (block * _BLOCKS), 1)


@kernel
def conclude(s: Descent, totals: Array, rows: int, keyed: bool) -> None:
    """Set `pattern`. Residuals that are the model's own rounding or noise have no faults."""
    variance = totals[2] / totals[3]
    # A smooth model takes the slowest waves out of the noise, which leaves neighbours opposed.
    expected = -0.8 * s.rank / s.nobs if keyed else 0.0
    s.pattern = (totals[0] / totals[1] / variance - expected) * math.sqrt(totals[1])
    if totals[3] > 5000 and s.cost > 1.5 * variance * rows:
        s.outliers += 1  # among the blocks that were skipped
    if s.cost <= (1e-9 * s.signal + 3 * s.noise) ** 2 + 100 * s.resolution or s.nobs - s.rank < 4:
        s.pattern, s.outliers = 0.0, 0


@kernel
def explains_nothing(y: Array, scatter: Array, weighting: int, cost: float) -> bool:
    """Say whether a fit to independent rows is no better than their mean, beyond chance."""
    if len(y) < 2 or weighting == Weighting.COVARIANCE:
        return False
    limit, step = cost * (1 + _BY_CHANCE / len(y)), len(y) // 64 + 1
    if step * _squares_about_mean(y, scatter, weighting, step) > 2 * limit:
        return False  # a few rows are enough to clear most fits
    return _squares_about_mean(y, scatter, weighting, 1) < limit


@kernel
def _squares_about_mean(y: Array, scatter: Array, weighting: int, step: int) -> float:
    origin = weights = total = squares = 0.0
    for i in range(0, len(y), step):
        weight = base_weight(y[i], scatter, i, weighting)
        if weight > 0:
            origin = origin if weights else y[i]
            weights, total = weights + weight, total + weight * (y[i] - origin)
            squares += weight * (y[i] - origin) ** 2
    return squares - total**2 / weights if weights else 0.0


@vector_kernel
def _is_monotonic(key: Array) -> bool:
    rises = falls = 0
    for i in range(len(key) - 1):
        rises += key[i + 1] > key[i]
        falls += key[i + 1] < key[i]
    return not (rises and falls)


@vector_kernel
def _count_beyond(values: Array, limit: float) -> int:
    count = 0
    for i in range(len(values)):
        count += abs(values[i]) > limit
    return count


@kernel
def _add_cell_mates(
    residuals: Array, key: Array, totals: Array, sums: Array, counts: Array
) -> None:
    """Unsorted rows are neighbours if they fall in the same cell of a grid, which needs no sort."""
    low, high = math.inf, -math.inf
    for value in key:
        low, high = (value if value < low else low), (value if value > high else high)
    clear(sums)
    clear(counts)
    products = pairs = 0.0
    density = (len(sums) - 0.001) / (high - low)
    for i in range(len(key)):
        place = (key[i] - low) * density
        if place >= 0:
            cell = int(place)
            products, pairs = products + residuals[i] * sums[cell], pairs + counts[cell]
            sums[cell] += residuals[i]
            counts[cell] += 1
    totals[0] += products
    totals[1] += pairs
