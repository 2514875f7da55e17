"""Profile limits of one parameter, for all the rows of a chunk together."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.core.values import Array
from betahat.inference.batches.fitting import POISSON, Fitter
from betahat.inference.batches.machine import CompiledChunk, as_deviance
from betahat.inference.batches.verdicts import variances
from betahat.models.batches.options import bounds_of
from betahat.models.batches.rows import Chunk, take

#: A limit is sought in this many rounds, each of which may go this many times as far as the last.
_ROUNDS, _GROWTH = 40, 3.0
#: A profile that is under its cutoff this many standard errors out stays so.
_FAR = 1e5
_TOLERANCE, _MAX_STEPS = 1e-5, 300


def profile_limits(fitter: Fitter, j: int, chunk: Chunk) -> Array:
    """Return a low and a high limit for each row.

    The chunk holds "records", and the "reach" of each row's interval in standard errors.
    """
    model = fitter.model
    if fitter.loss == POISSON:
        model, chunk = as_deviance(model, chunk)
    bounds = bounds_of(chunk, model.parameters)
    chunk = chunk | {"bounds": np.resize(bounds, (len(chunk["y"]), bounds.shape[1]))}

    def cost(rows: Array, points: Array) -> tuple[Array, Array]:
        own = take(chunk, rows)
        points = np.clip(points, *np.hsplit(own["bounds"], 2))
        own["bounds"][:, j] = own["bounds"][:, j + points.shape[1]] = points[:, j]
        return CompiledChunk(model, own).minima(points, _MAX_STEPS)

    with np.errstate(all="ignore"):
        return np.column_stack([_Walk(chunk, j, side).limits(cost) for side in (-1, 1)])


class _Walk:
    """Moves out on one side until the root of the rise in cost reaches its cutoff.

    That root is nearly linear in the distance, so secants find the limit in a few rounds. Each
    keeps within the bracket that earlier ones have given.
    """

    def __init__(self, chunk: Chunk, j: int, side: int) -> None:
        records = self._records = chunk["records"]
        self._j, self._side, self._cutoff = j, side, chunk["reach"] * records["level"]
        self._best: Array = records["x"][:, j]
        self._room = abs(chunk["bounds"][:, j + (side > 0) * records["x"].shape[1]] - self._best)
        self._wald = self._cutoff * np.sqrt(variances(records)[:, j])

    def limits(self, cost: Callable[[Any, Array], tuple[Array, Array]]) -> Array:
        records, j, wald = self._records, self._j, self._wald
        distance, points = np.minimum(wald, self._room), records["x"].copy()
        trend = np.nan_to_num(records["cov"][:, j] / records["cov"][:, j, j, None], posinf=0)
        inner, last, last_height = np.zeros((3, len(wald)))
        outer = np.full(len(wald), math.inf)
        rows = np.flatnonzero((distance > 0) & (wald < math.inf))
        for _ in range(_ROUNDS):
            if not rows.size:
                break
            here = distance[rows]
            starts = points[rows] + trend[rows] * (self._side * (here - inner[rows]))[:, None]
            starts[:, j] = self._best[rows] + self._side * here
            costs, reached = cost(rows, starts)
            height = np.sqrt((costs - records["rss"][rows]).clip(0)) / self._cutoff[rows]
            within = height < 1
            inner[rows[within]], points[rows[within]] = here[within], reached[within]
            outer[rows[~within]], trend[rows] = here[~within], 0
            guess = here + (1 - height) * (here - last[rows]) / (height - last_height[rows])
            last[rows], last_height[rows] = here, height
            low, high = inner[rows], outer[rows]
            usable = (low <= guess) & (guess <= high) & (guess < _GROWTH * here)
            guess = np.where(usable, guess, np.minimum((low + high) / 2, _GROWTH * here))
            guess[within & (here > _FAR * wald[rows])] = math.inf
            distance[rows] = guess = np.minimum(guess, self._room[rows])
            rows = rows[
                (abs(guess - here) > _TOLERANCE * here) & (guess < _GROWTH * _FAR * wald[rows])
            ]
        return np.asarray(self._best + self._side * distance)
