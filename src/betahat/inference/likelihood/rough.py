"""Descent where Newton's method stalls: along a kink, against a wall, or through noise."""

from __future__ import annotations

import math

import numpy as np

from betahat.core.values import Array
from betahat.inference.likelihood.runs import Run

#: A simplex can be relied on alone with so few parameters, and is of some use with so many.
SURE_SIMPLEX, MAX_SIMPLEX = 6, 20
#: A parameter this large may be the logarithm of a quantity that swamps the other terms.
_FAR_OUT = 16
_LAST_DIGITS = 1 + 1e-15 * np.array([[2], [7], [0], [-3], [-8]])


def polished(run: Run, start: Array, sizes: Array) -> tuple[Array, float]:
    """Return the lowest point and cost from BFGS, which follows kinks, and then from a simplex.

    The simplex (Nelder and Mead, 1965) needs no derivatives, so it also checks the other's claim.
    """
    s = run.aside().quasi_newton(start, roughly=False)
    start, cost = (s.x, s.cost) if math.isfinite(s.cost) else (start, math.inf)
    if len(start) > MAX_SIMPLEX:
        return start, cost
    from scipy.optimize import minimize  # which is slow to load, and seldom needed

    def placed(z: Array) -> Array:
        return np.clip(start + z * sizes, s.lower, s.upper)

    def cost_at(z: Array) -> float:
        return run.cost.values(placed(z)[None]).item()

    origin, inward = np.zeros(s.size), np.where(s.upper - start > start - s.lower, 0.02, -0.02)
    options = {
        "initial_simplex": np.vstack([origin, np.diag(inward)]),
        "adaptive": s.size > 2,
        "xatol": 1e-13,
        "fatol": math.inf,
        "maxfev": 400 * s.size,
    }
    found = minimize(cost_at, origin, method="Nelder-Mead", options=options)
    return placed(found.x), found.fun


def jitter(run: Run) -> float:
    """Return how much the last digits of the parameters move the cost, beyond what curvature would.

    Far out, the terms of a likelihood can be so large that what is left of them is rounding error,
    whose dips are deeper than the true minimum.
    """
    s, hessian = run.state, run.room[0]
    if max(map(abs, s.x.tolist())) < _FAR_OUT or not hessian.size:
        return 0.0
    points = np.minimum(np.maximum(s.x * _LAST_DIGITS, s.lower), s.upper)
    # Two evaluations clear an ordinary fit.
    if all(abs(cost - s.cost) < 1e-4 * s.unit for cost in run.cost.values(points[:2]).tolist()):
        return 1e-16 * abs(s.cost)
    with np.errstate(all="ignore"):
        steps = points - s.x
        costs = run.cost.values(points) - (steps @ hessian * steps).sum(axis=1) / 2
    # A jump or an edge of the domain shows on one side only, and rounding on both.
    above, below = (max(side) - min(side) for side in (costs[:3].tolist(), costs[2:].tolist()))
    least = min(above, below)
    return float((least if least < math.inf else 0.0) + 1e-16 * abs(s.cost))


def is_drowned(run: Run, *, kinked: bool = False) -> bool:
    """Say whether rounding could have made this maximum of a likelihood, or a kink at it."""
    return run.unit > 0 and jitter(run) > run.unit / (300 if kinked else 3)
