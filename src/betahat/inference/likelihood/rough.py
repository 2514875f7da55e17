"""Descent where Newton's method stalls: along a kink, against a wall, or through noise."""

from __future__ import annotations

import math

import numpy as np

from betahat.core.values import Array
from betahat.inference.likelihood.runs import Run

#: A simplex can be relied on alone with so few parameters, and is of some use with so many.
SURE_SIMPLEX, MAX_SIMPLEX = 6, 20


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
