"""Finish what a hunt found: choose among equivalent points, and place steps exactly."""

from __future__ import annotations

import math
from itertools import combinations

import numpy as np

from betahat.core.values import Array
from betahat.inference.search.explorer import Explorer

#: A step is tried in this many gaps between rows on each side, and then in closer ones.
_REACH = 30


class _Symmetries:
    """Holds a point, and moves it to others that give the same curve."""

    def __init__(self, explorer: Explorer, point: Array, given: Array) -> None:
        self._explorer, self.point, self._given = explorer, point, given
        self._cost, self._signs = explorer.project([point])[0, 0], np.where(given < 0, -1, 1)
        self._nonlinear = np.flatnonzero(explorer.linear == 0).tolist()
        self._phases = [
            j
            for j in self._nonlinear
            if self._turned(j, math.tau) is not point and self._turned(j, 1.0) is point
        ]

    def _equivalent(self, other: Array) -> Array:
        """Return the projection of another point if it fits the same, or else the one held."""
        found = self._explorer.project([other])[0]
        inside = np.array_equal(found[1:][self._nonlinear], other[self._nonlinear])
        same = abs(found[0] - self._cost) <= 1e-6 * self._cost + self._explorer.rounding
        return found[1:] if same and inside else self.point

    def _turned(self, j: int, angle: float) -> Array:
        return self._equivalent(self.point + angle * (np.arange(len(self.point)) == j))

    def choose_signs(self) -> None:
        for j in self._nonlinear:
            for partner in [j, *self._phases]:  # a frequency takes its phase with it
                if j not in self._phases and self.point[j] * self._signs[j] < 0:
                    flips = np.isin(np.arange(len(self.point)), [j, partner])
                    self.point = self._equivalent(np.where(flips, -self.point, self.point))

    def choose_phases(self) -> None:
        def wrong_heights(point: Array) -> float:
            return float((point * self._signs < 0) @ self._explorer.linear)

        for j in self._phases:
            self.point = min(self.point, self._turned(j, math.pi), key=wrong_heights)
            turns = round((self.point[j] - np.nan_to_num(self._given[j])) / math.tau)
            self.point = self._turned(j, -turns * math.tau)

    def choose_order(self) -> None:
        terms = [np.flatnonzero(term) for term in self._explorer.terms.values()]
        alike = [(a, b) for a, b in combinations(terms, 2) if len(a) == len(b)]
        for a, b in alike * 2:
            point, other = self.point, self.point.copy()
            other[a], other[b] = point[b], point[a]
            nearer = _distance(point, self._given) - _distance(other, self._given)
            if nearer > 1e-12 or (nearer > -1e-12 and tuple(other[a]) < tuple(point[a])):
                self.point = self._equivalent(other)


def canonical(explorer: Explorer, point: Array, given: Array) -> Array:
    """Of the points that give the same curve, choose the one that the user would expect.

    Parameters have the signs of their starts, or are positive. A phase is within half a turn of its
    start, or of 0. Terms that can be exchanged are matched to their starts, or are in rising order.
    """
    symmetries = _Symmetries(explorer, point, given)
    symmetries.choose_signs()
    symmetries.choose_phases()
    symmetries.choose_order()
    return symmetries.point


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
    slack = 1e-9 * reference + explorer.rounding
    if not costs[best] <= reference + slack or np.ptp(costs) <= slack:
        return None
    data = explorer.model.observations
    variance = 1 if data.absolute else costs[best] / max(data.nobs - len(point), 1)
    weights = widths[gaps] * np.exp((costs[best] - costs) / (2 * variance + explorer.rounding))
    squares = (middles[gaps] - point[j]) ** 2 + widths[gaps] ** 2 / 12
    return point, math.sqrt(weights @ squares / weights.sum())
