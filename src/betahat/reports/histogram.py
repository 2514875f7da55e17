"""The plot of a likelihood of one variable: its histogram, and the fitted density."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.core.values import Array
from betahat.inference.estimate import Estimate
from betahat.inference.likelihood.objective import Likelihood
from betahat.models.calls import real_values
from betahat.models.snapshot import arrays_in
from betahat.reports.plots import CURVE, DATA

_MAX_BINS = 80


def plot_density(
    estimate: Estimate, ax: Axes | None, logx: bool, xlabel: str | None, ylabel: str | None
) -> Figure | None:
    """Draw the plot, unless the likelihood is not the density of one column."""
    objective = estimate.objective
    if not isinstance(objective, Likelihood):
        return None
    estimate.fitted()  # which checks that the data are unchanged
    columns, weights = arrays_in(objective.model.data), objective.model.weights
    if len(columns) != 1 or columns[0][1].shape != objective.shape:
        return None
    key, x = columns[0]
    shown = np.isfinite(x) & (x > 0 if logx else True) & (True if weights is None else weights > 0)
    x, weights = x[shown], np.ones(shown.sum()) if weights is None else weights[shown]
    edges, whole = _edges(x, logx)
    spaced = np.geomspace if logx else np.linspace
    grid = edges[1:] - 0.5 if whole else spaced(edges[0], edges[-1], 600)
    density = _density(objective, key, grid)
    if density is None and not whole and (x == np.rint(x)).all():  # counts, but too many to show
        density = _density(objective, key, grid := np.unique(np.rint(grid)))
    if density is None:
        return None
    ax = ax or pyplot.subplots(layout="constrained")[1]
    heights = np.histogram(x, edges, weights=weights)[0] / weights.sum() / np.diff(edges)
    ax.stairs(heights, edges, fill=True, color=DATA, alpha=0.45, label="data")
    label = "fit" if estimate.converged else "not converged"
    ax.plot(grid, density, "o-" if whole else "-", color=CURVE, markersize=3.5, label=label)
    ax.set_ylim(0, 1.15 * max(heights.max(), min(density.max(), 2 * heights.max())))
    ax.set_xscale("log" if logx else "linear")
    # Names come from the user's data, so a dollar sign in one must not start mathematics.
    ax.set_xlabel(xlabel or estimate.describe().response, parse_math=bool(xlabel))
    ax.set_ylabel(ylabel or ("probability" if whole else "density"))
    ax.legend(frameon=False, loc="upper right")
    figure: Figure = ax.figure.figure
    return figure


def _edges(x: Array, logx: bool) -> tuple[Array, bool]:
    """Return the edges of the bins, which leave out far tails, and whether each is one count."""
    if not logx and (x == np.rint(x)).all() and np.ptp(x) <= _MAX_BINS:
        return np.arange(x.min() - 0.5, x.max() + 1), True
    z = np.log(x) if logx else x
    low, high = np.quantile(z, [0.1, 0.9])
    reach = 2 * (high - low) or np.inf
    count = int(np.clip(2 * len(x) ** 0.4, 5, _MAX_BINS))
    edges = np.linspace(max(z.min(), low - reach), min(z.max(), high + reach), count + 1)
    return np.exp(edges) if logx else edges, False


def _density(objective: Likelihood, key: str, grid: Array) -> Array | None:
    """Return the likelihood of each value on a grid, if that is a density."""
    model = objective.model
    data: Any = model.data | {key: grid} if isinstance(model.data, dict) else grid.copy()
    # A function may hold arrays of the data's length, and then fails in any way it likes.
    with suppress(Exception), np.errstate(all="ignore"):
        terms = model.function(data, *model.parameters.arguments(objective.best))
        density = np.nan_to_num(np.exp(real_values(terms)), posinf=0)
        if 0.5 < density @ np.gradient(grid) < 1.5:
            return density
    return None
