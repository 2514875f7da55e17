"""The plot of a fit: data, curve and residuals."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.core.values import Array
from betahat.inference.estimate import Estimate

_DATA, _CURVE = "#1f5fa8", "#c8401e"
#: With more points than this, they are drawn as pixels and without error bars.
_CROWDED = 2000


def plot_fit(estimate: Estimate, ax: Axes | None, *, logx: bool) -> Figure:
    """Plot against the only predictor, or else against the fitted values."""
    about, data = estimate.describe(), estimate.observations
    fitted, residuals, used = estimate.fitted(), estimate.residuals(), data.used
    single = len(about.predictors) == 1 and about.predictors[0][1].size == data.count
    if single:
        x_label, x = about.predictors[0][0], about.predictors[0][1].ravel()
    else:
        x_label, x = (
            ("fitted", fitted) if data.y.size else ("index", np.arange(data.count, dtype=float))
        )
    sigma = None if data.sigma is None else data.sigma[used]
    below = None
    if ax is None and data.y.size:
        _, (ax, below) = pyplot.subplots(2, sharex=True, height_ratios=(3, 1), layout="constrained")
    elif ax is None:
        _, ax = pyplot.subplots(layout="constrained")
    _points(ax, x[used], (data.y if data.y.size else residuals)[used], sigma, "data")
    if data.y.size:
        line = _line(estimate, x, fitted, logx=logx) if single else (np.sort(x[used]),) * 2
        ax.plot(
            *line, color=_CURVE, zorder=3, label="fit" if estimate.converged else "not converged"
        )
        ax.legend(frameon=False, loc="best" if data.count <= _CROWDED else "upper right")
    # Names come from the user's data, so a dollar sign in one must not start mathematics.
    ax.set_ylabel(about.response, parse_math=False)
    (below or ax).set_xlabel(x_label, parse_math=False)
    if below:
        below.axhline(0, color=_CURVE, linewidth=1, zorder=3)
        _points(below, x[used], residuals[used], sigma, None)
        below.set_ylabel("residual")
    if logx:
        ax.set_xscale("log")
    figure: Any = ax.figure
    return figure.figure  # type: ignore[no-any-return]  # the root, if `ax` is in a subfigure


def _points(ax: Axes, x: Array, y: Array, sigma: Array | None, label: str | None) -> None:
    if len(x) > _CROWDED:
        ax.plot(
            x, y, ",", color=_DATA, alpha=max(0.05, (_CROWDED / len(x)) ** 0.5), rasterized=True
        )
    else:
        ax.errorbar(x, y, sigma, fmt="o", color=_DATA, markersize=3.5, elinewidth=0.8, label=label)


def _line(estimate: Estimate, x: Array, fitted: Array, *, logx: bool) -> tuple[Array, Array]:
    """Return a smooth curve, or the fitted values joined if the model needs its original x."""
    shown = np.flatnonzero(np.isfinite(fitted) & (x > 0 if logx else np.isfinite(x)))
    order = shown[np.argsort(x[shown])]
    order = np.append(order[:: 1 + len(order) // _CROWDED], order[-1:])
    x, fitted = x[order], fitted[order]
    if estimate.curve and len(x):
        grid = np.union1d(x, (np.geomspace if logx else np.linspace)(x[0], x[-1], 500))
        # A model may use x.mean(), or hold arrays of the data's length, and so fail or differ.
        with suppress(Exception), np.errstate(all="ignore"):
            values = np.broadcast_to(estimate.curve.along(grid, estimate.params), grid.shape)
            if np.allclose(values[np.searchsorted(grid, x)], fitted, 1e-3, 1e-3 * np.ptp(fitted)):
                return grid, values
    return x, fitted
