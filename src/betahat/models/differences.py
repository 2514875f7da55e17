"""Careful finite differences: measure a function's noise, and choose each step to suit it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from betahat.core.values import Array

#: The sixth difference of independent noise of unit variance has variance 924.
_SIXTH_DIFFERENCE = np.array([1, -6, 15, -20, 15, -6, 1]) / math.sqrt(924)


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
        by about 1% of their `variation`, which is far enough to meet the jumps of an adaptive
        integrator. The median over the rows passes over a kink, which touches only a few.
        """
        reach = variation / np.maximum(norms, 1e-100) / math.sqrt(len(norms))
        step = 3e-3 * np.where(norms > 1e-100, np.minimum(reach, self.sizes), self.sizes)
        step *= np.resize([1, -0.8, 0.9], len(step))
        for _ in range(5):
            points = self._line(step)
            changes = self.weighted(*(self.function(point) - self.values for point in points))
            if np.linalg.norm(np.diff(changes, axis=0), axis=1).min() < 2e-2 * variation:
                sixth = abs(_SIXTH_DIFFERENCE @ changes)[changes.any(axis=0)]
                if np.isfinite(sixth).all():
                    return 1.5 * float(np.median(sixth)) * len(sixth) ** 0.5 if sixth.size else 0.0
            step /= 30
        return 0.0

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
        noise = max(noise, self.rounding)
        widest = min(0.1 * self.sizes[j] or math.inf, (self.upper[j] - self.lower[j]) / 4)
        best, best_error = (np.zeros_like(self.values), 0.0, step), 0.3
        for _ in range(7):
            step = min(step, widest)
            slope, curvature = self._parabola(j, step)
            first, second = np.linalg.norm(self.weighted(slope, curvature), axis=1) * (
                step,
                step**2,
            )
            if not first < math.inf:
                change = 1e-2
            elif first < 3 * noise:
                change = 1e3
            else:
                from_noise, from_curvature = noise / first, (second / first) ** 2 / 3
                if from_noise + from_curvature < best_error:
                    best_error = from_noise + from_curvature
                    best = slope, from_noise + min(from_curvature, 1e-7), step
                change = min(max((from_noise / (from_curvature + 1e-300)) ** (1 / 3), 1e-3), 1e3)
            if 0.2 < min(change, widest / step) < 5:
                break
            step *= change
        return best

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
