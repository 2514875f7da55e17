"""Linear programs with few unknowns and a constraint for each row of the data."""

from __future__ import annotations

from typing import Any

import numpy as np

from betahat.core.values import Array

#: For constraints whose coefficients and limits are about 1.
TOLERANCE = 1e-9


def minimise(cost: Array, rows: Array, floors: Array, bounds: Any) -> Array | None:
    """Minimise cost @ u subject to rows @ u >= floors, or return None if that cannot be met.

    Few constraints matter, so those that are most violated are added until none is (Kelley, 1960).
    `bounds` must keep the cost from falling without limit.
    """
    from scipy.optimize import linprog  # slow to import, and seldom needed

    batch = max(4 * len(cost), 100)
    active = np.arange(0, len(rows), len(rows) // batch + 1)
    options = {"primal_feasibility_tolerance": TOLERANCE / 10}
    while True:
        found = linprog(cost, -rows[active], -floors[active], bounds=bounds, options=options)
        if not found.success:
            return None
        shortfall = floors - rows @ found.x
        shortfall[active] = 0
        violated = np.flatnonzero(shortfall > TOLERANCE)
        if not violated.size:
            return np.asarray(found.x)
        active = np.append(active, violated[np.argsort(-shortfall[violated])[:batch]])
