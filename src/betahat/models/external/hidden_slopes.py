"""Look for a lower cost in the directions that a Jacobian takes for flat.

Their true slope may only be lost in its errors, or the point may be a saddle. A long move shows
either, once the part of its effect that the other directions can undo is set aside.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from betahat.core.values import Array
from betahat.models.external.jacobian import Jacobian
from betahat.solvers.squares.descent import Descent

#: The moves, as shares of the parameters' sizes.
_SHARES = np.array([0.02, -0.02, 0.15, -0.15])
#: The other directions get this many steps in which to undo their part.
_CORRECTIONS = 5


def lower_point(
    s: Descent, jacobian: Jacobian, residuals: Callable[[Array], Array], margin: float
) -> Array | None:
    """Return a point whose cost is lower by `margin`, if one is found.

    `residuals` gives a row of weighted ones for each point, and NaN where the program fails.
    """
    relative = jacobian.null / jacobian.sizes
    directions = jacobian.null / abs(relative).max(axis=1, keepdims=True)
    points = (s.x + _SHARES[:, None, None] * directions).reshape(-1, s.size).clip(s.lower, s.upper)
    found = residuals(points)
    left = found + jacobian.correction(found) @ jacobian.rows
    here = residuals(s.x[None].copy())[0]
    hopes = np.nan_to_num((left**2).sum(axis=1), nan=np.inf)
    if not hopes.min() < np.sum((here + jacobian.correction(here) @ jacobian.rows) ** 2) - margin:
        return None
    point, residual = points[hopes.argmin()], found[hopes.argmin()]
    for _ in range(_CORRECTIONS):
        point = (point + jacobian.correction(residual)).clip(s.lower, s.upper)
        before, residual = residual, residuals(point[None])[0]
        if residual @ residual < s.cost - margin:
            return np.asarray(point)
        if not residual @ residual < before @ before:
            break
    return None
