"""The gradient and Hessian of a scalar cost by differences, with steps that suit its curvature.

Each parameter has two more points, a step each side if both will do. The step is chosen so that the
second difference stands well clear of the noise, which makes it independent of the units.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from betahat.core.values import Array
from betahat.solvers.minimize.valley import Valley
from betahat.solvers.squares.descent import EPSILON


class Parabola(NamedTuple):
    """The cost along one parameter, from its rises at two offsets."""

    offsets: tuple[float, float]
    rises: tuple[float, float]
    slope: float
    curvature: float

    @property
    def difference(self) -> float:
        """The second difference."""
        return abs(self.curvature) * self.offsets[0] * self.offsets[0]


_FLAT = Parabola((0.0, 0.0), (0.0, 0.0), 0.0, 0.0)


class Stencils:
    """Differentiates a cost, and keeps its steps from one point to the next.

    Attributes:
        difference: the second difference to aim for, if it is not to follow from the noise.
    """

    def __init__(self, cost: Callable[[Array], float]) -> None:
        self._cost, self.difference = cost, 0.0
        self._steps: dict[int, float] = {}

    def differentiate(self, s: Valley, hessian: Array) -> None:
        """Do as `valley.differentiate` asks. With a Hessian, set `noise` and `blur` too."""
        rounding = EPSILON * (abs(s.trial_cost) + float(abs(s.gradient) @ abs(s.trial)))
        noise = max(s.noise, rounding)
        parabolas = self._parabolas(s, noise)
        if hessian.size and not self.difference:
            s.noise = self._noise(s, parabolas)
            if s.noise > 100 * noise:
                parabolas = self._parabolas(s, s.noise)
            noise = max(s.noise, rounding)
        s.trial_gradient[:] = [parabola.slope for parabola in parabolas]
        if hessian.size:
            self._fill_hessian(s, parabolas, noise, hessian)
        elif not s.pairs:
            curvatures = np.abs([parabola.curvature for parabola in parabolas])
            curvatures = np.maximum(curvatures, abs(s.trial_gradient) / np.where(s.peak, s.peak, 1))
            s.scales[:] = np.where(curvatures > 0, np.sqrt(curvatures), 1)

    def _wanted(self, s: Valley, noise: float) -> float:
        """Balance the error from noise against that from the cost's not being a parabola."""
        wanted = math.sqrt(noise) * math.sqrt(max(1e3 * s.unit or abs(s.trial_cost), 1e5 * noise))
        return self.difference or min(wanted, max(s.unit / 2 or math.inf, 30 * noise))

    def _parabolas(self, s: Valley, noise: float) -> list[Parabola]:
        wanted = self._wanted(s, noise)
        return [
            self._adapt(s, j, wanted) if s.lower[j] < s.upper[j] else _FLAT for j in range(s.size)
        ]

    def _adapt(self, s: Valley, j: int, wanted: float) -> Parabola:
        """Adjust the step in parameter j until its second difference is about as wanted."""
        size = abs(s.trial.item(j))
        longest = min(1e3 * max(size, 1), (s.upper.item(j) - s.lower.item(j)) / 4)
        shortest = max(size * 1e-12, 1e-150)
        step, found = self._steps.get(j, 1e-4 * (size or 1)), None
        slack = 1.3 if self.difference else 10
        for _ in range(12):
            step = min(max(step, shortest), longest)
            parabola = self._parabola(s, j, step)
            if parabola is None:
                longest, change = step / 3, 0.01
            else:
                found, change = parabola, self._change(s, parabola, wanted, step / (size or 1e-300))
            before, step = step, min(max(step * min(max(change, 0.01), 100), shortest), longest)
            if found and before / slack < step < before * slack:
                break
        self._steps[j] = step
        return found or _FLAT._replace(slope=math.nan)

    def _change(self, s: Valley, parabola: Parabola, wanted: float, share: float) -> float:
        """Return the factor by which to change a step, which is this `share` of its parameter."""
        difference = parabola.difference
        straight = abs(parabola.slope * parabola.offsets[0]) > 1e3 * difference + wanted
        if straight and difference < wanted and share > 1e-5:
            return 1  # a longer step would not show a curvature, and the slope is clear already
        if not difference:
            return 100
        change = math.sqrt(wanted / difference)
        if s.unit:
            return change
        # A cost near zero may be a difference of large terms, whose rounding its size belies.
        return max(change, min(1e-6 / share, math.sqrt(1e-8 * abs(s.first_cost) / difference)))

    def _parabola(self, s: Valley, j: int, step: float) -> Parabola | None:
        x, taken = s.trial.item(j), {}
        for pair in ((1, -1), (1, 2), (-1, -2)):
            for k in pair:
                if k not in taken and s.lower[j] <= x + k * step <= s.upper[j]:
                    taken[k] = x + k * step - x, self._rise(s, {j: x + k * step - x})
            if all(k in taken and taken[k][0] and math.isfinite(taken[k][1]) for k in pair):
                (a, rise_a), (b, rise_b) = map(taken.__getitem__, pair)
                half = (rise_b / b - rise_a / a) / (b - a) if b != a else 0.0
                return Parabola((a, b), (rise_a, rise_b), rise_a / a - half * a, 2 * half)
        return None

    def _rise(self, s: Valley, offsets: dict[int, float]) -> float:
        point = s.trial.copy()
        for j, offset in offsets.items():
            point[j] += offset
        return self._cost(point) - s.trial_cost

    def _noise(self, s: Valley, parabolas: list[Parabola]) -> float:
        """Sixth differences cancel all that is smooth (Moré and Wild, 2011). A kink is noise."""
        near, far = np.transpose([parabola.offsets for parabola in parabolas])
        if (local := abs(near) < 0.1 * s.peak).any():  # a longer step may see a real bend as noise
            near *= local
        centre = s.trial + np.where(near * far > 0, near, 0)
        step = near / 4 * np.resize([1, -0.8, 0.9, 0.7], s.size)
        sixth = np.diff([self._cost(centre + k * step) for k in range(-3, 5)], 6)
        noise = math.hypot(*sixth) / math.sqrt(2 * math.comb(12, 6))
        return noise if noise < math.inf else 0.0

    def _fill_hessian(
        self, s: Valley, parabolas: list[Parabola], noise: float, hessian: Array
    ) -> None:
        """A curvature that is lost in the noise is taken to be zero."""
        hessian[:] = 0
        clear = {j: p for j, p in enumerate(parabolas) if p.difference > 10 * noise}
        for j, parabola in clear.items():
            hessian[j, j] = parabola.curvature
        for (j, p), (k, q) in combinations(clear.items(), 2):
            sides = zip(p.offsets, q.offsets, p.rises, q.rises, strict=True)
            twists = [(self._rise(s, {j: a, k: b}) - u - v) / a / b for a, b, u, v in sides]
            twists = list(filter(math.isfinite, twists))
            hessian[j, k] = hessian[k, j] = sum(twists) / max(len(twists), 1)
        wanted = self._wanted(s, noise)
        least = max(min((p.difference for p in clear.values()), default=0), wanted / 100)
        s.blur = max(noise / least if least else 0.0, 1e-7)
