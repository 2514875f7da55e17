"""A start for a robust fit, from data whose outliers cannot lead a search astray."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from betahat.core.values import Array, Index
from betahat.inference.estimate import Estimate
from betahat.models.observations import Observations
from betahat.solvers.squares.losses import running_medians

#: A row's neighbours are this many rows to each side, in data that have four times as many in all.
_REACH = 5
#: Outliers are many if this share of the rows lie so many typical distances from the medians.
_MANY_OUTLIERS, _FAR = 0.05, 10


def despiked_fit(first: Estimate, fit: Callable[[Observations], Estimate]) -> Estimate | None:
    """Return the fit to data without spikes that comes nearest to most rows of the real data.

    Returns None unless the rows lie along a single predictor.
    """
    data, about = first.observations, first.describe()
    if [x.size for _, x in about.predictors] != [data.y.size]:
        return None
    rows = np.flatnonzero(data.used)
    keys = [about.predictors[0][1].ravel(), *(about.groups[1:] if about.groups else ())]
    order = rows[np.lexsort([key[rows] for key in keys])]
    fits = list(map(fit, _without_spikes(data, order)))
    return min(fits, key=lambda one: np.median(abs(data.weighted(one.fitted())[0, rows])))


def _without_spikes(data: Observations, order: Index) -> Iterator[Observations]:
    """Yield running medians, which keep a narrow peak but also a run of three outliers.

    If there are many outliers, also yield the data, weighted by how near each row is to half of
    its neighbours.
    """
    smooth = running_medians(data.y[None], order[None])[0]
    yield replace(data, y=smooth)
    y, width = data.y[order], 2 * _REACH + 1
    distances = abs(y - smooth[order])
    far = distances > _FAR * _typical(distances)
    if len(y) >= 4 * width and far.mean() > _MANY_OUTLIERS:
        windows = sliding_window_view(np.pad(y, _REACH, "reflect"), width)
        spreads = np.median(abs(windows - y[:, None]), axis=1)
        weights = data.roots() ** 2
        weights[order] /= 1 + (spreads / _typical(spreads)) ** 4
        yield data.weighted_by(weights)


def _typical(sizes: Array) -> float:
    return float(np.quantile(sizes[sizes > 0], 0.4)) if sizes.any() else 1.0
