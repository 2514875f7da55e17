"""Profile limits of one parameter, for all the rows of a chunk together."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from betahat.core.values import Array, Index
from betahat.inference.batches.fitting import POISSON, Fitter
from betahat.inference.batches.machine import CompiledChunk, as_deviance
from betahat.inference.batches.verdicts import variances
from betahat.models.batches.options import bounds_of
from betahat.models.batches.rows import Chunk, take

#: A limit is sought in this many rounds, each of which may go this many times as far as the last.
_ROUNDS, _GROWTH = 80, 3.0
#: A profile that is under its cutoff this many standard errors out stays so.
_FAR = 1e5
#: A stride that had to be shortened grows by this factor with each round that goes well.
_RECOVERY = 1.3
#: A limit is found to this share of its distance, by fits of at most so many steps.
_TOLERANCE, _MAX_STEPS = 1e-5, 300

#: Gives the least cost and its point, for some rows with the parameter held where it starts.
Minima = Callable[[Index, Array], tuple[Array, Array]]


def profile_limits(fitter: Fitter, j: int, chunk: Chunk) -> Array:
    """Return a low and a high limit for each row.

    The chunk holds "records", and the "reach" of each row's interval in standard errors.
    """
    model = fitter.model
    if fitter.loss == POISSON:
        model, chunk = as_deviance(model, chunk)
    bounds = bounds_of(chunk, model.parameters)
    chunk = chunk | {"bounds": np.resize(bounds, (len(chunk["y"]), bounds.shape[1]))}

    def minima(rows: Index, points: Array) -> tuple[Array, Array]:
        own = take(chunk, rows)
        points = np.clip(points, *np.hsplit(own["bounds"], 2))
        own["bounds"][:, j] = own["bounds"][:, j + points.shape[1]] = points[:, j]
        return CompiledChunk(model, own).minima(points, _MAX_STEPS)

    with np.errstate(all="ignore"):
        return np.column_stack([_Walk(chunk, j, side, minima).limits() for side in (-1, 1)])


class _Walk:
    """Moves out on one side until the root of the rise in cost reaches its cutoff.

    That root is nearly linear in the distance, so secants find the limit in a few rounds. Each
    keeps within the bracket that earlier ones have given. A start at which the model is undefined
    only shortens the stride, as the other parameters may yet give way.
    """

    def __init__(self, chunk: Chunk, j: int, side: int, minima: Minima) -> None:
        records = chunk["records"]
        self._j, self._side, self._minima, self._lowest = j, side, minima, records["rss"]
        self._best, self._cutoff = records["x"][:, j], chunk["reach"] * records["level"]
        self._room = abs(chunk["bounds"][:, j + (side > 0) * records["x"].shape[1]] - self._best)
        self._wald = self._cutoff * np.sqrt(variances(records)[:, j])
        # The farthest points within the limit, and at first how the others move with the j-th.
        self._points = records["x"].copy()
        self._trend = np.nan_to_num(records["cov"][:, j] / records["cov"][:, j, j, None], posinf=0)
        # Distances from the estimate: the ends of the bracket, and the last one that had a height.
        self._inner, self._last, self._last_height = np.zeros((3, len(records)))
        self._outer, self._stride = np.full((2, len(records)), math.inf)

    def limits(self) -> Array:
        wald, distance = self._wald, np.minimum(self._wald, self._room)
        rows = np.flatnonzero((distance > 0) & (wald < math.inf))
        for _ in range(_ROUNDS):
            if not rows.size:
                break
            here = distance[rows]
            distance[rows] = guess = self._next(rows, here, self._heights(rows, here))
            moving = abs(guess - here) > _TOLERANCE * here
            rows = rows[moving & (guess < _GROWTH * _FAR * wald[rows])]
        return np.asarray(self._best + self._side * distance)

    def _heights(self, rows: Index, here: Array) -> Array:
        """Return the root of the rise at these distances, as a share of the cutoff."""
        moves = self._side * (here - self._inner[rows])
        starts = self._points[rows] + self._trend[rows] * moves[:, None]
        starts[:, self._j] = self._best[rows] + self._side * here
        costs, reached = self._minima(rows, starts)
        heights: Array = np.sqrt((costs - self._lowest[rows]).clip(0)) / self._cutoff[rows]
        within, undefined = heights < 1, np.isinf(costs)
        beyond = ~within & ~undefined
        self._trend[rows] = 0
        self._inner[rows[within]], self._points[rows[within]] = here[within], reached[within]
        self._outer[rows[beyond]] = here[beyond]
        self._stride[rows] = np.where(undefined, abs(moves) / 2, self._stride[rows] * _RECOVERY)
        return heights

    def _next(self, rows: Index, here: Array, heights: Array) -> Array:
        """Return the distances to try next."""
        slopes = (heights - self._last_height[rows]) / (here - self._last[rows])
        guess, known = here + (1 - heights) / slopes, heights < math.inf
        self._last[rows[known]], self._last_height[rows[known]] = here[known], heights[known]
        low, high = self._inner[rows], self._outer[rows]
        usable = (low <= guess) & (guess <= high) & (guess < _GROWTH * here)
        guess = np.where(usable, guess, np.minimum((low + high) / 2, _GROWTH * here))
        guess[(heights < 1) & (here > _FAR * self._wald[rows])] = math.inf
        return np.asarray(np.minimum(guess, np.minimum(low + self._stride[rows], self._room[rows])))
