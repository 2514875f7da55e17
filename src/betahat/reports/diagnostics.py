"""The diagnostic plots of a linear or generalised linear model."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from betahat.core.values import Array, Index
from betahat.inference.regression.outcome import Outcome
from betahat.reports.plots import CURVE, DATA, panel_grid

#: With more rows than this, only the most extreme and a regular sample of the rest are drawn.
_MOST_POINTS, _EXTREMES = 5000, 100


def plot_diagnostics(outcome: Outcome, ax: Axes | None, *, logx: bool) -> Figure:
    """Draw the panels of R's plot.lm. The three most influential rows get their numbers."""
    eta, residuals, leverage = outcome.eta(), outcome.residuals("deviance"), outcome.leverage()
    with np.errstate(all="ignore"):
        standard = residuals / np.sqrt(outcome.dispersion() * (1 - leverage))
    rows = np.flatnonzero(outcome.model.used() & np.isfinite(eta))
    linear = outcome.model.link.name == "identity"
    across = "fitted value" if linear else "linear predictor"
    if ax:
        panels, figure = [ax], ax.figure.figure
    else:
        figure, places = panel_grid(4, 4.2, 3.3)
        panels = [figure.add_subplot(place) for place in places]
    kind = "residual" if outcome.verb == "lm" else "deviance residual"
    _with_trend(panels[0], eta[rows], residuals[rows], across, kind, logx=logx)
    panels[0].axhline(0, color="0.6", linewidth=0.8, zorder=0)
    if not ax:
        rows = rows[np.isfinite(standard[rows])]
        _quantiles(panels[1], standard[rows])
        spread = np.sqrt(abs(standard[rows]))
        _with_trend(panels[2], eta[rows], spread, across, "√|standardised residual|", logx=logx)
        cooks = outcome.cooks_distance(leverage)
        _influence(panels[3], rows, leverage[rows], standard[rows], cooks[rows])
    return figure


def _scatter(ax: Axes, x: Array, y: Array, x_label: str, y_label: str) -> None:
    shown = np.arange(0, len(x), len(x) // _MOST_POINTS + 1)
    for values in (x, y) if len(x) > _MOST_POINTS else ():
        order = np.argpartition(values, (_EXTREMES, -_EXTREMES))
        shown = np.union1d(shown, np.r_[order[:_EXTREMES], order[-_EXTREMES:]])
    size = 4 if len(x) < 300 else 1.5
    ax.plot(x[shown], y[shown], "o", color=DATA, markersize=size, markeredgewidth=0, alpha=0.8)
    ax.set(xlabel=x_label, ylabel=y_label)


def _with_trend(ax: Axes, x: Array, y: Array, x_label: str, y_label: str, *, logx: bool) -> None:
    """The trend joins the means of runs of neighbouring points."""
    _scatter(ax, x, y, x_label, y_label)
    if len(x) >= 12:
        order = np.argsort(x, stable=len(x) <= _MOST_POINTS)  # which is several times slower
        runs = np.array_split(order, min(int(len(x) ** 0.4), 30))
        ax.plot([x[run].mean() for run in runs], [y[run].mean() for run in runs], color=CURVE)
    if logx:
        ax.set_xscale("log")


def _quantiles(ax: Axes, standard: Array) -> None:
    normal = ndtri((np.arange(len(standard)) + 0.5) / len(standard))
    _scatter(ax, normal, np.sort(standard), "normal quantile", "standardised residual")
    ax.axline((0, 0), slope=1, color=CURVE, linewidth=1)


def _influence(ax: Axes, rows: Index, leverage: Array, standard: Array, cooks: Array) -> None:
    _scatter(ax, leverage, standard, "leverage", "standardised residual")
    ax.axhline(0, color="0.6", linewidth=0.8, zorder=0)
    for i in np.argpartition(-cooks, 2)[:3] if len(cooks) > 2 else range(len(cooks)):
        place = leverage[i], standard[i]
        ax.annotate(str(rows[i] + 1), place, (3, 3), textcoords="offset points", fontsize="small")
