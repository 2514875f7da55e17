"""Place the steps of a model: their positions have no derivative, so no descent can.

Along such a parameter the cost is a staircase, with a tread for each gap between rows. The treads
are found from the cost alone, so the parameter may meet the predictor in any way: `x < t`,
`log(x) < t` or `abs(x - t) < w`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from betahat.core.values import Array
from betahat.inference.search.explorer import Explorer

#: A staircase is first tried at these multiples of the parameter to each side, and at some draws.
_LADDER, _DRAWS = 4.0 ** np.arange(-20, 6), 40
#: In each round, so many of the spans that hold an edge are cut into quarters.
_SPANS, _MAX_ROUNDS = 8, 40
#: Edges are found to these shares of the best tread's width: its own, and those of the next best.
_OWN_EDGES, _OTHER_EDGES = 1e-7, 1e-3
#: The other nonlinear parameters are fitted again on so many of the best treads.
_REFITTED = 12
#: Joint moves of several steps: how many, and their sizes in standard deviations.
_JOINT_MOVES = np.repeat([2.0, 6.0, 20.0], 100)[:, None]
_MAX_TURNS = 6


def place_steps(
    explorer: Explorer, point: Array, candidates: Sequence[int]
) -> tuple[Array, dict[int, float]]:
    """Return the point with each step in its best gap, and each one's standard deviation.

    Candidates that turn out not to be steps are left as they are.
    """
    deviations: dict[int, float] = {}
    for turn in range(_MAX_TURNS):
        for j in candidates:
            if placed := _Staircase(explorer, point, j).best_tread():
                point, deviations[j] = placed
        if len(deviations) < 2 or turn == _MAX_TURNS - 1:
            break
        # One edge of a box moves only if its centre and its width move together.
        moves = np.zeros((len(_JOINT_MOVES), len(point)))
        moves[:, list(deviations)] = _JOINT_MOVES * list(deviations.values())
        rows = explorer.project([point, *explorer.clues.random.normal(point, moves)])
        if best := rows[:, 0].argmin():
            point = rows[best, 1:]
        elif turn:
            break
    return point, deviations


class _Staircase:
    """The cost at rising values of the j-th parameter, with the linear ones solved for."""

    def __init__(self, explorer: Explorer, point: Array, j: int) -> None:
        self._explorer, self._point, self._j = explorer, point, j
        self._bounds = explorer.model.parameters.limits()[:, j]
        self._values, self._costs = np.empty((2, 0))
        moves = (abs(point[j]) or 1) * _LADDER
        self._add(np.r_[point[j], point[j] - moves, point[j] + moves, explorer.pool[:_DRAWS, j]])
        for _ in range(_MAX_ROUNDS):
            if not (cuts := self._cuts()).size:
                break
            self._add(cuts)

    def _project(self, values: Array, max_steps: int = 0) -> Array:
        points = np.tile(self._point, (len(values), 1))
        points[:, self._j] = values
        return self._explorer.project(points, max_steps)

    def _add(self, values: Array) -> None:
        values = np.setdiff1d(np.clip(values, *self._bounds), self._values)
        values, costs = np.r_[self._values, values], np.r_[self._costs, self._project(values)[:, 0]]
        order = np.argsort(values)
        self._values, self._costs = values[order], costs[order]

    def _jumps(self, share: float) -> Any:
        """Mark the spans between neighbouring values over which the cost changes by this share."""
        return abs(np.diff(self._costs)) > share * self._costs.min() + self._explorer.rounding

    def _variance(self, cost: float) -> float:
        data = self._explorer.model.observations
        estimated = cost / max(data.nobs - len(self._point), 1)
        return (1 if data.absolute else estimated) + self._explorer.rounding

    def _cuts(self) -> Array:
        """Return new values in the spans whose edges matter most, until none matters enough."""
        values, costs, jumps = self._values, self._costs, self._jumps(1e-13)
        treads, widths = np.r_[0, np.cumsum(jumps)], np.diff(values)
        on_best = treads == treads[costs.argmin()]
        excess = (np.minimum(costs[1:], costs[:-1]) - costs.min()) / self._variance(costs.min())
        # A span may hide treads below both its ends, so interest falls slowly with their height.
        interest = np.where(on_best[1:] | on_best[:-1], 1 / _OWN_EDGES, 1 / _OTHER_EDGES)
        interest *= jumps * (widths > 4 * abs(np.spacing(values[1:]))) * widths / (1 + excess) ** 3
        spans = np.argsort(-interest)[:_SPANS]
        spans = spans[interest[spans] > np.ptp(values[on_best])]
        return np.ravel(values[spans] + np.outer([0.25, 0.5, 0.75], widths[spans]))

    def best_tread(self) -> tuple[Array, float] | None:
        """Return the point in the middle of the best tread, and the parameter's deviation.

        For that, each tread is weighted by its width and its likelihood. Returns None unless the
        best has a jump or a bound at each end.
        """
        values = self._values
        lasts = np.r_[np.flatnonzero(self._jumps(1e-13)), len(values) - 1]
        firsts = np.r_[0, lasts[:-1] + 1]
        firsts, lasts = firsts[lasts > firsts], lasts[lasts > firsts]
        if len(firsts) < 2:
            return None
        middles, widths = (values[firsts] + values[lasts]) / 2, values[lasts] - values[firsts]
        costs, near = self._costs[firsts], np.argsort(self._costs[firsts])[:_REFITTED]
        rows = self._project(middles[near], max_steps=4)
        point, best, costs[near] = (
            rows[rows[:, 0].argmin(), 1:],
            near[rows[:, 0].argmin()],
            rows[:, 0],
        )
        point[self._j] = middles[best]
        walls = np.r_[
            values[0] == self._bounds[0], self._jumps(1e-9), values[-1] == self._bounds[1]
        ]
        before = np.interp(self._point[self._j], values, self._costs)
        worse = costs[best] > before * (1 + 1e-9) + self._explorer.rounding
        if worse or not (walls[firsts[best]] and walls[lasts[best] + 1]):
            return None
        weights = widths * np.exp((costs[best] - costs) / (2 * self._variance(costs[best])))
        weights[(firsts == 0) & ~walls[0] | (lasts == len(values) - 1) & ~walls[-1]] = 0  # endless
        squares = (middles - middles[best]) ** 2 + widths**2 / 12
        return point, math.sqrt(weights @ squares / weights.sum())
