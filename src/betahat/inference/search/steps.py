"""Place a step exactly: its position has no derivative, so no descent can."""

from __future__ import annotations

import math

import numpy as np

from betahat.core.values import Array
from betahat.inference.search.explorer import Explorer

#: A step is tried in this many gaps between rows on each side, and then in closer ones.
_REACH = 30


def place_step(explorer: Explorer, point: Array, j: int) -> tuple[Array, float] | None:
    """Put a parameter that acts only by its rank among a predictor's values in its best gap.

    Returns the point and that parameter's standard deviation, with each gap weighted by its width
    and its likelihood. Returns None if the parameter does not act so.
    """
    for x in explorer.clues.predictors:
        edges = np.unique(x[explorer.clues.order])
        if edges[0] <= point[j] <= edges[-1] and len(edges) > 2:
            return _scan(explorer, point, j, edges)
    return None


def _scan(explorer: Explorer, point: Array, j: int, edges: Array) -> tuple[Array, float] | None:
    middles, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    centre, stride = np.searchsorted(edges, point[j]) - 1, -(-len(middles) // _REACH)
    reference = explorer.project([point])[0, 0]
    while True:
        gaps = np.unique(
            np.clip(centre + stride * np.arange(-_REACH, _REACH + 1), 0, len(middles) - 1)
        )
        points = np.tile(point, (len(gaps), 1))
        points[:, j] = middles[gaps]
        rows = explorer.project(points, 0 if explorer.linear.sum() == len(point) - 1 else 4)
        best = int(np.argmin(rows[:, 0]))
        centre, point, costs = gaps[best], rows[best, 1:], rows[:, 0]
        if stride == 1:
            break
        stride = -(-stride // 6)
    slack = 1e-9 * reference + explorer.rounding
    if not costs[best] <= reference + slack or np.ptp(costs) <= slack:
        return None
    data = explorer.model.observations
    variance = 1 if data.absolute else costs[best] / max(data.nobs - len(point), 1)
    weights = widths[gaps] * np.exp((costs[best] - costs) / (2 * variance + explorer.rounding))
    squares = (middles[gaps] - point[j]) ** 2 + widths[gaps] ** 2 / 12
    return point, math.sqrt(weights @ squares / weights.sum())
