"""What is measured of a program around a point: its noise, and then its Jacobian."""

from __future__ import annotations

import math

import numpy as np

from betahat.core.values import Array
from betahat.models.external.differences import Axis, Point, differentiate
from betahat.models.external.evaluations import Evaluations
from betahat.models.external.jacobian import Jacobian
from betahat.models.external.noise import Line, Noise
from betahat.models.observations import Observations
from betahat.solvers.squares.descent import EPSILON, Descent

#: The spacing at which noise is sought, as a share of each parameter's size.
_SPACING = 1e-4
#: The noise is measured again when the outputs have grown or shrunk by this factor.
_STALE = 5.0
_GOLDEN = (math.sqrt(5) - 1) / 2


class UnmeasurableError(Exception):
    """The program fails all around a point: along these parameters, or along any if none."""

    def __init__(self, places: list[int]) -> None:
        self.places = places


class Gauge:
    """Measures at the solver's current point, and remembers what will help next time.

    Attributes:
        central: whether differences are central ones.
        variation: the norm of the weighted target less its mean, or else of the first residuals.
    """

    def __init__(self, s: Descent, evaluations: Evaluations, data: Observations) -> None:
        self._s, self._evaluations, self._data = s, evaluations, data
        self.central = self._looked_wider = False
        spread = math.sqrt(data.total_squares())
        self.variation = spread if spread > 1e-12 * s.signal else math.sqrt(s.cost)
        self.noise = self._noise(_SPACING)
        effect = max(self.noise.slope / math.sqrt(s.size), 1e3 * self.noise.size)
        self._axes = [
            Axis(start, lower, upper, effect / (abs(start) or min(upper - lower, 1)))
            for start, lower, upper in np.c_[s.start, s.lower, s.upper].tolist()
        ]

    def jacobian(self) -> Jacobian:
        if self._growth() > _STALE:  # too short a step would spoil J, where a long one would not
            self.noise = self._noise(_SPACING)
        s, noise = self._s, self.noise.size
        variation = max(self.variation, math.sqrt(s.cost), 100 * noise)
        at = Point(s.x, self._here(), self._norm, noise, variation, self.central)
        found = differentiate(self._evaluate, at, self._axes)
        if failed := [j for j, column in enumerate(found) if column is None]:
            raise UnmeasurableError(failed)
        slopes, norms, errors, steps = map(np.array, zip(*found, strict=True))
        # A parameter at or near zero has a size only by its effect.
        reach = np.divide(variation, norms, out=np.ones(s.size), where=norms > 0)
        least = np.where(s.start == 0, reach, np.minimum(1e-4 * reach, 1))
        sizes = np.maximum(np.maximum(abs(s.x), abs(s.start)), least)
        return Jacobian(s.x.copy(), self._data.weighted_changes(*slopes), errors, steps, sizes)

    def noise_has_changed(self, stalled: bool) -> bool:
        """Measure again if it may have: it may go with the outputs' size, or come in rare jumps."""
        if not 1 / _STALE <= self._growth() <= _STALE or self._s.x[self._unmoved].any():
            found = self._noise(_SPACING)
        elif stalled and self.central and not self._looked_wider:
            found, self._looked_wider = self._noise(10 * _SPACING), True
        else:
            return False
        if 1 / 3 < found.size / self.noise.size < 3:
            return False
        self.noise = found
        return True

    def _growth(self) -> float:
        """Return how many times as large the outputs are as when the noise was measured."""
        blurred = 100 * self.noise.size
        return (self._norm(self._here()) + blurred) / (self._level + blurred)

    def _noise(self, spacing: float) -> Noise:
        """Measure along a line that moves each parameter by a share of its size, if it has one."""
        s, places = self._s, np.arange(self._s.size)
        # Uneven, so that effects do not cancel.
        shares: Array = (0.5 + places * _GOLDEN % 1) * (-1.0) ** places
        here, bounds = self._here(), (s.lower, s.upper)
        line = Line(self._evaluate, self._norm, s.x, here, self.variation, shares * s.x, *bounds)
        self._unmoved, self._level = s.x == 0, self._norm(line.values)
        found = line.noise(spacing) if s.x.any() else None
        if self._unmoved.any() and not (found and found.slope):
            sizes = np.where(self._unmoved, np.minimum(s.upper - s.lower, 1), s.x)
            found = line._replace(direction=shares * sizes).noise(spacing)
        if found is None:
            raise UnmeasurableError([])
        self._evaluations.note_noise(found.sample)
        return found._replace(size=max(found.size, EPSILON * s.signal, 1e-150))

    def _evaluate(self, points: Array) -> Array:
        return self._evaluations.at(points, near=self._s.x)

    def _here(self) -> Array:
        return np.asarray(self._evaluate(self._s.x[None].copy())[0])

    def _norm(self, change: Array) -> float:
        return float(np.linalg.norm(self._data.weighted_changes(change)))
