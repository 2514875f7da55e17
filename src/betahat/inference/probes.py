"""Look around a point where derivatives are not to be trusted.

A zero derivative may mean a minimum, a saddle, a plateau, or a parameter with no effect at all.
Only finite moves can tell these apart.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterator

import numpy as np

from betahat.core.values import Array
from betahat.models.exploration import guarded, hushed
from betahat.models.residuals import Model
from betahat.solvers.descent import Descent, Stop
from betahat.solvers.verdict import rank_tolerance

_SHARES = np.array([1e-3, 1e-2, 0.03, 0.1, 0.2, 0.35, 0.5, 0.75])
_FACTORS = np.array([2, 4, 10, 30, 1e2, 1e3, 1e5])


class Survey:
    """What finite moves from the end of a run have shown.

    Attributes:
        better: a point with a clearly lower cost, if one was found.
        idle: the parameters whose derivatives say nothing of their effect.
        flat: those of them that are on a plateau, and do have an effect farther away.
    """

    def __init__(self, model: Model, s: Descent, settled: Container[int] = ()) -> None:
        """The parameters in `settled` are known to be right, and are not looked along."""
        self._model, self._s = model, s
        self._noticeable = max(1e-7 * s.spread**2, 10 * s.resolution)
        self._lowest = s.cost - self._noticeable
        self.better: Array | None = None
        self.idle, self.flat = np.zeros((2, s.size), bool)
        self.on_bound = (s.x <= s.lower) | (s.x >= s.upper)
        with hushed():
            self._values = guarded(model, s.x)
            for j in range(s.size):
                if j not in settled:
                    self._look_along(j)
            for direction in self._null_directions():
                for share in (*_SHARES, *-_SHARES):
                    self._rise(s.x + share * direction)

    def _rise(self, point: Array) -> float:
        """Return how much higher the cost is at a point, and keep the point if it is the best."""
        s = self._s
        point = np.clip(point, s.lower, s.upper)
        s.evaluations += 1
        residuals = self._model.observations.weighted(self._values(point))[0]
        cost = float(residuals @ residuals)
        if cost < self._lowest:
            self._lowest, self.better = cost, point
        return cost - s.cost

    def _rise_at(self, j: int, value: float) -> float:
        point = self._s.x.copy()
        point[j] = value
        return self._rise(point)

    def _look_along(self, j: int) -> None:
        s = self._s
        x, size = s.x[j], max(abs(s.x[j]), abs(s.start[j]))
        level = max(s.spread, 30 * math.sqrt(s.resolution))
        reach = level / s.norms[j]  # the move that should raise the cost by level^2
        if s.stop == Stop.CONVERGED:
            if reach < 1e3 * abs(x) or self._is_quadratic(j, reach, level):
                return
            self.idle[j] = True
        moves = np.r_[size * _SHARES, size * _FACTORS] if size else 10.0 ** np.arange(-15, 16)
        if s.norms[j] > 1e-300:
            moves = np.r_[moves, reach * 10.0 ** np.arange(-3, 4)]
        values = (*(x + moves), *(x - moves), *(x / _FACTORS), -x, 0.0)
        matters = [abs(self._rise_at(j, value)) > self._noticeable for value in values]
        level_nearby = any(
            s.lower[j] <= value <= s.upper[j] and abs(self._rise_at(j, value)) <= self._noticeable
            for value in (x - 1e-2 * size, x + 1e-2 * size)
            if size
        )
        self.flat[j] = self.idle[j] and level_nearby and any(matters)

    def _is_quadratic(self, j: int, reach: float, level: float) -> bool:
        """Say whether the cost rises on both sides as the derivative says it should."""
        s = self._s
        if s.norms[j] <= 1e-300:
            return False
        if self.on_bound[j]:
            return self._rise_at(j, s.x[j] + (reach if s.x[j] <= s.lower[j] else -reach)) > 0
        rises = (self._rise_at(j, s.x[j] + move) for move in (reach, -reach))
        return all(0.1 < rise / level**2 < 10 for rise in rises)

    def _null_directions(self) -> Iterator[Array]:
        """Yield, for each parameter that others can mimic, a joint move that J cannot see."""
        s = self._s
        unit, free = s.factor[:-1, :-1] / s.norms, s.held == 0
        for j in np.flatnonzero(~free & ~self.idle & ~self.on_bound & (s.norms > 1e-300)):
            direction = np.zeros(s.size)
            direction[j] = 1
            direction[free] = -np.linalg.lstsq(unit[:, free], unit[:, j], rank_tolerance(s))[0]
            direction /= s.norms
            sizes = np.maximum(abs(s.x), s.spread / s.norms)
            yield direction / np.max(abs(direction) / sizes)
