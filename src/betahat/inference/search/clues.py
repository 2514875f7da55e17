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
#: The periodogram has this many points for each cycle, and at most this many in all.
_OVERSAMPLING, _MAX_SPECTRUM = 8, 2**21
#: Uneven rows are searched to at most this multiple of their usual Nyquist frequency, and beyond
#: that frequency to at most this many cycles.
_BEYOND_NYQUIST, _MAX_CYCLES = 20, 4000


class Clues:
    """Random rows, magnitudes and frequencies of some data. Each result has a row for each draw.

    Attributes:
        predictors: each with a value for every row.
        order: the rows in use, sorted by the first predictor.
        height: a typical size of the response.
    """

    def __init__(self, data: Observations, predictors: Sequence[Array], seed: int) -> None:
        self.random, self.count = np.random.default_rng(seed), data.count
        self.predictors = [x for x in (_for_each_row(x, data) for x in predictors) if x.size]
        self.order = np.flatnonzero(data.used)
        key = self.predictors[0][self.order] if self.predictors else self.order.astype(float)
        ranks = np.argsort(key, kind="stable")
        self.order, self._x = self.order[ranks], key[ranks]
        self._y = data.y[self.order] if data.y.size else np.zeros(len(key))
        self._data = data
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
        Nyquist frequency of their closer spacings, where each frequency is a lower one's alias.
        """
        gaps = np.diff(self._x)
        if len(gaps) < 4 or not 0 < (span := gaps.sum()) < math.inf:
            return np.ones(1), np.ones(1)
        t = (self._x - self._x[0]) / span
        close, usual = span / np.quantile(gaps[gaps > 0], [0.05, 0.5]) / 2
        highest = max(usual, min(close, _BEYOND_NYQUIST * usual, _MAX_CYCLES))
        cells = min(2 ** math.ceil(math.log2(8 * highest)), _MAX_SPECTRUM // _OVERSAMPLING)
        y, roots = self._y / self.height, self._data.roots()[self.order]
        weights = (roots / abs(roots).max()) ** 2
        t_centred, centred = (v - np.average(v, weights=weights) for v in (t, y))
        trend = (weights * centred) @ t_centred / ((weights * t_centred) @ t_centred)
        grid = np.bincount(np.rint(t * cells).astype(int), (centred - trend * t_centred) * roots)
        waves = np.fft.rfft(grid / abs(roots).max(), _OVERSAMPLING * cells)
        sizes = abs(waves[: int(_OVERSAMPLING * highest) + 1])
        peaks = 1 + np.flatnonzero((sizes[1:-1] > sizes[:-2]) & (sizes[1:-1] >= sizes[2:]))
        peaks = peaks[np.argsort(-sizes[peaks])[:12]]
        return (peaks / _OVERSAMPLING, np.cumsum(sizes[peaks])) if peaks.size else (np.ones(1),) * 2

    def guesses(self, count: int, x_power: float = math.nan, y_power: float = math.nan) -> Array:
        """Return values for a parameter of a model that hides its form.

        They are of every kind that a parameter may be, unless its units are known.
        """
        columns = self.predictors or [np.arange(1.0, self.count + 1)]
        x = columns[self.random.integers(len(columns))][self.rows(count)]
        place, span = x[:, :1], abs(x[:, -1:] - x[:, -2:-1])
        width = abs(x[:, PAIRS : PAIRS + 1] - place) * self.spread(count, -0.3, 0.3)
        width, period = np.where(width > 0, width, span), span / self.cycles(count)
        number, height = self.spread(count, -0.7, 0.7), self.height * self.spread(count, -1, 0.3)
        anything, rates = self.spread(count, -6, 6), [1 / period, math.tau / period]
        if math.isnan(x_power):
            kinds = [place, width, 1 / width, number, number, height] * 3
            kinds += [height * width, height / width, width**2, width**-2, anything, period, *rates]
        else:
            kinds = [width**x_power if x_power else number] * 4 + [abs(place) ** x_power * number]
            kinds += {1.0: [place] * 5 + [period] * 2 + [-10 * span * number], -1.0: rates * 2}.get(
                x_power, []
            )
            kinds = [kind * height ** np.nan_to_num(y_power) for kind in kinds]
        values = np.hstack(kinds)[np.arange(count), self.random.integers(len(kinds), size=count)]
        return np.where(self.chance(count, 0.1), -values[:, None], values[:, None])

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


def _for_each_row(x: Array, data: Observations) -> Array:
    """Spread a predictor over data that have several responses or curves, or else return none."""
    if x.size == data.count:
        return x.ravel()
    if x.shape == data.shape[:1]:
        return x.repeat(data.count // x.size)
    return np.tile(x, data.count // x.size) if x.shape == data.shape[-1:] else np.empty(0)
