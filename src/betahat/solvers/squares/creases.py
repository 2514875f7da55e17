"""Minima that the Gauss-Newton model cannot see: on a kink, or where J loses rank.

There the model promises a fall that no step delivers, since the slope of the cost reverses within
a vanishing distance. The change y of the gradient over a failed step d measures the missing
curvature, y y^T / (y.d), as in a secant method. Added to J^T J as one more row, it turns later
steps along the crease. The point is a minimum if the run then converges, and ends no lower when
it is repeated with the creases forgotten.
"""

from __future__ import annotations

import math

from betahat.solvers.jit import kernel
from betahat.solvers.squares.descent import Descent
from betahat.solvers.triangular import add_row, clear, length


@kernel
def reach_across(s: Descent) -> None:
    """Put the trial point just beyond the crease, and beyond any differences that straddle it."""
    distance = (3e-2 if s.precision else 1e-4) * s.spread
    stretch = max(8.0, distance / length(s.step))
    for j in range(s.size):
        across = s.x[j] + stretch * s.step[j] / s.norms[j]
        s.trial[j] = min(max(across, s.lower[j]), s.upper[j])


@kernel
def add_crease(s: Descent) -> bool:
    """Record a crease if the slope reverses before the trial point, whose J^T r is in `work`."""
    p = s.size
    slope_there = curvature = 0.0
    for j in range(p):
        s.row[j] = 0.0 if s.held[j] else s.work[j] - s.gradient[j] * s.norms[j]
        slope_there += s.work[j] * s.step[j] / s.norms[j]
        curvature += s.row[j] * s.step[j] / s.norms[j]
    if not (slope_there > 0 and 0 < curvature < math.inf and s.crease_count < 2 * p):
        return False
    for j in range(p):
        s.row[j] /= math.sqrt(curvature)
    s.row[p] = 0.0
    add_row(s.creases, s.row)
    s.crease_count += 1
    start_afresh(s)
    return True


@kernel
def release_creases(s: Descent) -> bool:
    """Forget the creases if following them has lowered the cost, and say whether that was done."""
    if not (s.crease_count and s.cost < s.cost_at_release - 1e-7 * s.spread**2 - s.resolution):
        return False
    clear(s.creases)
    s.crease_count, s.cost_at_release = 0, s.cost
    start_afresh(s)
    return True


@kernel
def start_afresh(s: Descent) -> None:
    """Forget what failed steps have taught, as the linear model has changed."""
    s.radius, s.attempts, s.last_offset = 0.0, 0, math.inf
