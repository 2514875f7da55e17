"""Careful finite differences: measure a function's noise, and choose each step to suit it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.core.values import Array

#: The fourth and sixth differences, scaled so that independent noise keeps its variance.
_DIFFERENCES = np.array([[0, 1, -4, 6, -4, 1, 0], [1, -6, 15, -20, 15, -6, 1]]) / np.sqrt(
    [[70], [924]]
)


class _Difference(NamedTuple):
    slope: Array
    step: float
    error: float
    from_noise: float
    change: float  # the factor by which the step should change


@dataclass
class Neighbourhood:
    """A function near the point x.

    Attributes:
        function: gives the values at a point.
        weighted: weights rows of changes in those values.
        sizes: how large each parameter is, or 0 if nothing says.
        rounding: the norm of the rounding error in the weighted values.
    """

    function: Callable[[Array], Array]
    weighted: Callable[..., Array]
    x: Array
    values: Array
    lower: Array
    upper: Array
    sizes: Array
    rounding: float

    def noise(self, norms: Array, variation: float) -> float:
        """Return the norm of the noise in the weighted values, as in Moré and Wild (2011).

        A sixth difference along a short line cancels all that is smooth. The line moves the values
        by a few percent of their `variation`, which is far enough to meet the jumps of an adaptive
        integrator. A quantile over the rows passes over a kink, which touches only a few.
        """
        change = 1e-2 * variation / math.sqrt(len(norms))
        step = np.array([self._reach(j, change, norm) for j, norm in enumerate(norms)])
        step *= np.resize([1, -0.8, 0.9], len(step))
        for _ in range(3):
            changes = self.weighted(*(self.function(x) - self.values for x in self._line(step)))
            moved = changes[:, changes.any(axis=0)]
            if moved.size and np.linalg.norm(moved, axis=1).max() < 0.3 * variation:
                fourth, sixth = np.quantile(abs(_DIFFERENCES @ moved), 0.68, axis=1)
                # Where the differences still fall with their order, they are those of a curve.
                return float(sixth) * moved.shape[1] ** 0.5 if sixth > fourth / 10 else 0.0
            step /= 30
        return 0.0

    def _reach(self, j: int, change: float, norm: float) -> float:
        """Return a move in parameter j that changes the values by `change` or somewhat less.

        A secant decides, since the `norm` of a derivative may be that of the noise itself.
        """
        step = 1e-2 * self.sizes[j] or (change / norm if norm > 1e-100 else 0.0)
        step = min(step, (self.upper[j] - self.lower[j]) / 2)
        for _ in range(5):
            point = self.x.copy()
            point[j] += step if point[j] + step <= self.upper[j] else -step
            found = np.linalg.norm(self.weighted(self.function(point) - self.values))
            if found < 2 * change:
                break
            step *= min(change / found, 0.5) if found < math.inf else 1e-2
        return float(step)

    def _line(self, step: Array) -> list[Array]:
        """Return seven points, a step apart, that are centred on x if the bounds allow."""
        step = np.copysign(np.minimum(abs(step), (self.upper - self.lower) / 7), step)
        centre = np.clip(self.x, self.lower + 3.1 * abs(step), self.upper - 3.1 * abs(step))
        return [centre + k * step for k in range(-3, 4)]

    def derivative(self, j: int, step: float, noise: float) -> tuple[Array, float, float]:
        """Return the derivative in parameter j, its relative error, and the step that gave it.

        With first and second differences of lengths d1 and d2, the error is about noise / d1 from
        the noise and (d2 / d1)^2 from curvature. The step is adjusted until they balance.
        """
        widest = min(0.1 * self.sizes[j] or math.inf, (self.upper[j] - self.lower[j]) / 4)
        tried = [self._difference(j, min(step, widest), noise)]
        while len(tried) < 7 and not 0.2 < min(tried[-1].change, widest / tried[-1].step) < 5:
            tried.append(self._difference(j, min(tried[-1].step * tried[-1].change, widest), noise))
        if noise and widest < math.inf and min(trial.error for trial in tried) > 0.03:
            # A rare large jump passes for curvature, and calls for a longer step, not a shorter.
            tried += [self._difference(j, widest * share, noise) for share in (1, 0.4, 0.15, 0.05)]
        best = min(tried, key=lambda trial: trial.error)
        if best.error > 0.3:
            return np.zeros_like(self.values), 0.0, step
        return best.slope, best.from_noise + min(best.error - best.from_noise, 1e-7), best.step

    def _difference(self, j: int, step: float, noise: float) -> _Difference:
        noise = max(noise, self.rounding)
        slope, curvature = self._parabola(j, step)
        first, second = np.linalg.norm(self.weighted(slope, curvature), axis=1) * (step, step**2)
        if not 3 * noise < first < math.inf:
            return _Difference(slope, step, math.inf, math.inf, 1e3 if first < math.inf else 1e-2)
        from_noise, from_curvature = noise / first, (second / first) ** 2 / 3
        change = min(max((from_noise / (from_curvature + 1e-300)) ** (1 / 3), 1e-3), 1e3)
        return _Difference(slope, step, from_noise + from_curvature, from_noise, change)

    def _parabola(self, j: int, step: float) -> tuple[Array, Array]:
        """Return the slope and curvature from two more points: one each side, if both will do."""
        taken: dict[int, tuple[float, Array]] = {}

        def secant(k: int) -> Array | None:
            point = self.x.copy()
            point[j] += k * step
            if k not in taken and self.lower[j] <= point[j] <= self.upper[j]:
                distance = point[j] - self.x[j]
                taken[k] = distance, (self.function(point) - self.values) / distance
            usable = k in taken and np.isfinite(self.weighted(taken[k][1])).all()
            return taken[k][1] if usable else None

        for near, far in ((1, -1), (1, 2), (-1, -2)):
            if (a := secant(near)) is not None and (b := secant(far)) is not None:
                half_curvature = (b - a) / (taken[far][0] - taken[near][0])
                return a - half_curvature * taken[near][0], 2 * half_curvature
        return np.full_like(self.values, math.nan), np.zeros_like(self.values)
