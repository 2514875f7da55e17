"""The noise in a program's outputs, from one batch of a few evaluations."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from betahat.core.values import Array
from betahat.solvers.squares.descent import EPSILON

#: Places along the line. They are uneven, or the rounding of a straight line could be straight.
_PLACES = np.array([1.0, -0.83, 2.13, -1.91, 0.47, -1.37, 1.61, -0.41, 2.71, -2.53, 3.17, -3.07])
_DEGREE = 3
#: Outputs are too coarse for the spacing if over this share of them repeat from place to place.
_REPEATS = 0.3


class Noise(NamedTuple):
    """What a short line through a point has shown.

    Attributes:
        sample: for each output, the scatter about a smooth curve. Only their norm is reliable.
        size: that norm, weighted.
        slope: the norm of the weighted change in the outputs along the whole of `direction`.
    """

    sample: Array
    size: float
    slope: float


class Line(NamedTuple):
    """The points x + t direction, where `evaluate` gives rows of outputs, or NaN for a failure.

    `variation` is the norm of a large change in the outputs.
    """

    evaluate: Callable[[Array], Array]
    norm: Callable[[Array], float]
    x: Array
    values: Array
    variation: float
    direction: Array
    lower: Array
    upper: Array

    def noise(self, spacing: float) -> Noise | None:
        """Return the scatter about a cubic, as in Moré and Wild (2011), or None if all runs fail.

        The spacing is widened until the outputs move by many units of their last digit. It is
        narrowed if the scatter may be the curve's own, as it then shrinks and noise does not.
        """
        found, narrowed = None, False
        for _ in range(5):
            places, changes = self._sample(spacing)
            if len(places) <= _DEGREE + 1:
                spacing /= 30
                continue
            steps = np.diff(changes[np.argsort(places)], axis=0)[:, changes.any(axis=0)]
            coarse = not steps.size or np.mean(steps == 0) > _REPEATS
            latest, curves = self._fit(places, changes, spacing)
            coarse = coarse and latest.size <= self.variation / 30  # or it has left for a plateau
            if coarse and narrowed:
                break
            before, found = found, latest
            if coarse and spacing < 1e-2:
                spacing = min(30 * spacing, 2e-2)
            elif before and not (narrowed and found.size < before.size / 10):
                return before if narrowed else found
            elif curves:
                spacing, narrowed = spacing / 300, True
            else:
                break
        return found

    def _fit(self, places: Array, changes: Array, spacing: float) -> tuple[Noise, bool]:
        """Return the noise, and whether it is large enough to matter and may be the curve's own."""
        basis = np.linalg.qr(np.vander(places, _DEGREE + 1, increasing=True), "complete")[0]
        terms = basis.T @ changes  # the mean, slope, ..., and then pure scatter
        sample = np.sqrt(np.mean(terms[_DEGREE + 1 :] ** 2, axis=0))
        sample = np.maximum(sample, EPSILON * abs(self.values))
        size, trend, bend = map(self.norm, (sample, terms[1], terms[2]))
        slope = trend / (3 * spacing)
        # The terms of a smooth curve fall off steadily, so the first two foretell its scatter.
        foretold = bend > 1e-3 * trend and size * trend**2 < 10 * bend**3
        curves = (foretold or size > trend / 10) and size > 1e-10 * slope
        return Noise(sample, max(size, EPSILON * slope), slope), curves

    def _sample(self, spacing: float) -> tuple[Array, Array]:
        """Return places and the changes there. Few outputs need more places to tell their noise."""
        wanted = _DEGREE + 1 + min(math.ceil(12 / len(self.values)), 4)
        step = np.minimum(spacing * abs(self.direction), (self.upper - self.lower) / 16)
        below, above = self.x - self.lower, self.upper - self.x
        unused = _PLACES
        if (cramped := np.minimum(below, above) < 4 * step).any():
            unused = np.where(_PLACES > 0, _PLACES, 3.3 + _PLACES)
        step *= np.where(above < 4 * step, -1, np.where(cramped, 1, np.sign(self.direction)))
        places, rows = [0.0], [self.values]
        while len(places) < wanted and len(unused):
            batch, unused = np.split(unused, [wanted - len(places)])
            outputs = self.evaluate(self.x + batch[:, None] * step)
            good = np.isfinite(outputs).all(axis=1)
            places += batch[good].tolist()
            rows += list(outputs[good])
        return np.array(places), np.array(rows) - self.values
