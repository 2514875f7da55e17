"""Finish what a hunt found: choose among equivalent points, and place steps exactly."""

from __future__ import annotations

import math
from itertools import combinations

import numpy as np

from betahat.core.values import Array
from betahat.inference.search.explorer import Explorer

#: A step is tried in this many gaps between rows on each side, and then in closer ones.
_REACH = 30


def canonical(explorer: Explorer, point: Array, given: Array) -> Array:
    """Of the points that give the same curve, choose the one that the user would expect.

    Parameters have the signs of their starts, or are positive. A phase is within half a turn of its
    start, or of 0. Terms that can be exchanged are matched to their starts, or are in rising order.
    """
    (cost, *_), nonlinear = explorer.project([point])[0], np.flatnonzero(explorer.linear == 0)

    def if_equivalent(other: Array) -> Array:
        found = explorer.project([other])[0]
        same = abs(found[0] - cost) <= 1e-6 * cost + explorer.rounding
        return (
            found[1:] if same and np.array_equal(found[1:][nonlinear], other[nonlinear]) else point
        )

    signs = np.where(given < 0, -1, 1)
    wrong = [j for j in nonlinear if point[j] * signs[j] < 0]
    for flipped in [[j] for j in wrong] + [[j, k] for j in wrong for k in nonlinear[:12] if k != j]:
        if point[flipped[0]] * signs[flipped[0]] < 0:  # a frequency takes its phase with it
            other = point.copy()
            other[flipped] *= -1
            point = if_equivalent(other)
    for j in nonlinear:
        turned = point.copy()
        turned[j] += math.pi  # which, for a phase, reverses a height
        if (point * signs < 0)[explorer.linear > 0].any():
            point = min(
                point, if_equivalent(turned), key=lambda p: (p * signs < 0) @ explorer.linear
            )
        if turns := round((point[j] - np.nan_to_num(given[j])) / math.tau):
            point = if_equivalent(point - turns * math.tau * (np.arange(len(point)) == j))
    terms = [np.flatnonzero(term) for term in explorer.terms.values()]
    for a, b in [pair for pair in combinations(terms, 2) if len(pair[0]) == len(pair[1])] * 2:
        other = point.copy()
        other[a], other[b] = point[b], point[a]
        nearer = _distance(point, given) - _distance(other, given)
        if nearer > 1e-12 or (nearer > -1e-12 and tuple(other[a]) < tuple(point[a])):
            point = if_equivalent(other)
    return point


def _distance(point: Array, given: Array) -> float:
    return float(np.nansum(((point - given) / (abs(point) + abs(given))) ** 2))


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
    if not costs[best] <= reference * (1 + 1e-9) + explorer.rounding or costs.max() == costs[best]:
        return None
    data = explorer.model.observations
    variance = 1 if data.absolute else costs[best] / max(data.nobs - len(point), 1)
    weights = widths[gaps] * np.exp((costs[best] - costs) / (2 * variance + explorer.rounding))
    squares = (middles[gaps] - point[j]) ** 2 + widths[gaps] ** 2 / 12
    return point, math.sqrt(weights @ squares / weights.sum())
