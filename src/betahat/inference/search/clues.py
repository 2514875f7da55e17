"""What the data suggest about parameters, whatever the model is."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from betahat.core.values import Array
from betahat.models.observations import Observations

#: Each draw looks at this many pairs of rows, and at the first and last row.
PAIRS = 4
_MAX_SPECTRUM = 2**21


class Clues:
    """Random rows, magnitudes and frequencies of some data. Each result has a row for each draw.

    Attributes:
        order: the rows in use, sorted by the first predictor.
        height: a typical size of the response.
    """

    def __init__(self, data: Observations, predictors: Sequence[Array], seed: int) -> None:
        self.random, self.count = np.random.default_rng(seed), data.count
        self.predictors = [x.ravel() for x in predictors if x.size == data.count]
        self.order = np.flatnonzero(data.used)
        key = self.predictors[0][self.order] if self.predictors else self.order.astype(float)
        ranks = np.argsort(key, kind="stable")
        self.order, self._x = self.order[ranks], key[ranks]
        self._y = data.y[self.order] if data.y.size else np.zeros(len(key))
        self.height = float(np.abs(self._y).max()) or 1.0
        # Peaks and steps are likelier where the response stands out, or changes.
        departure = abs(self._y - np.median(self._y)) / self.height
        interest = [np.ones_like(key), departure, departure**4]
        self._chances = np.cumsum(sum(part / (part.sum() or 1) for part in interest))

    def spread(self, count: int, low: float, high: float) -> Array:
        """Return numbers whose logarithms to base 10 are uniform."""
        return 10 ** self.random.uniform(low, high, (count, 1))

    def chance(self, count: int, probability: float) -> NDArray[np.bool_]:
        """Return truth values."""
        return self.random.random((count, 1)) < probability

    def rows(self, count: int) -> NDArray[np.intp]:
        """Return rows of interest, then a neighbour of each, then the first and the last row.

        Neighbours lie at all distances, from the next row to the other end.
        """
        n, uniform = len(self.order), self.random.random((3, count, PAIRS))
        anchors = np.searchsorted(self._chances, uniform[0] * self._chances[-1])
        distances = np.ceil(n ** (1 - uniform[1] ** 1.5) * 0.7).astype(int)
        forward = uniform[2] * (n - 1) >= anchors
        neighbours = np.clip(anchors + np.where(forward, distances, -distances), 0, n - 1)
        return self.order.take(np.hstack([anchors, neighbours, np.tile([0, n - 1], (count, 1))]))

    def cycles(self, count: int) -> Array:
        """Return how many times the response may repeat between the first and the last row."""
        peaks, chances = self._spectrum
        found = peaks[np.searchsorted(chances, self.random.random((count, 1)) * chances[-1])]
        found = found * np.where(self.chance(count, 0.15), 0.5, 1)  # for a square or a modulus
        return np.where(self.chance(count, 0.75), found, self.spread(count, -0.7, 1.2))

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        """The highest peaks of the periodogram, and their running total of power.

        The rows are put on a fine grid, so they need not be even. Nothing is sought beyond the
        Nyquist frequency of their usual spacing, where each frequency would be a lower one's alias.
        """
        gaps = np.diff(self._x)
        if len(gaps) < 4 or not 0 < (span := gaps.sum()) < math.inf:
            return np.ones(1), np.ones(1)
        t = (self._x - self._x[0]) / span
        highest = span / np.median(gaps[gaps > 0]) / 2
        cells = int(min(2 ** math.ceil(math.log2(8 * highest)), _MAX_SPECTRUM / 8))
        centred = self._y / self.height - np.mean(self._y / self.height)
        wiggle = centred - (t - t.mean()) * (centred @ t) / (len(t) * t.var())
        grid = np.bincount(np.rint(t * cells).astype(int), wiggle)
        power = abs(np.fft.rfft(grid, 8 * cells)[: int(8 * highest) + 1]) ** 2
        peaks = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
        peaks = peaks[np.argsort(-power[peaks])[:12]]
        return (peaks / 8, np.cumsum(power[peaks] ** 0.5)) if peaks.size else (np.ones(1),) * 2

    def guesses(self, count: int) -> Array:
        """Return values of every kind that a parameter may be, for a model that hides its form."""
        rows = self.rows(count)
        x = (
            self.predictors[self.random.integers(len(self.predictors))][rows]
            if self.predictors
            else rows + 1.0
        )
        place, span = x[:, :1], abs(x[:, -1:] - x[:, -2:-1])
        width = abs(x[:, PAIRS : PAIRS + 1] - place) * self.spread(count, -0.3, 0.3)
        width = np.where(width > 0, width, span)
        number, height = self.spread(count, -0.7, 0.7), self.height * self.spread(count, -1, 0.3)
        period = span / self.cycles(count)
        likely = [place, width, 1 / width, number, number, height] * 3
        others = [height * width, height / width, width**2, width**-2, self.spread(count, -6, 6)]
        kinds = np.hstack([*likely, *others, period, 1 / period, 2 * math.pi / period])
        values = kinds[np.arange(count), self.random.integers(kinds.shape[1], size=count)][:, None]
        return np.where(self.chance(count, 0.1), -values, values)

    def confined(self, values: Array, low: float, high: float) -> Array:
        """Return the values, with others in place of those that are unusable or out of bounds."""
        count = len(values)
        values = np.where(np.isfinite(values), values, self.spread(count, -1, 1))
        if -math.inf < low and high < math.inf:
            others = self.random.uniform(low, high, (count, 1))
            if low > 0:
                wide = self.spread(count, math.log10(low), math.log10(high))
                others = np.where(self.chance(count, 0.5), others, wide)
        else:
            others = low + abs(values) if low > -math.inf else high - abs(values)
        for candidate in (-values, values):
            others = np.where((low <= candidate) & (candidate <= high), candidate, others)
        return others
