"""The plot of a fit: data, curves and residuals."""

from __future__ import annotations

import math
import textwrap
from itertools import cycle, groupby
from typing import Any

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from betahat.core.values import Array
from betahat.inference.estimate import Estimate
from betahat.reports.series import Chart, Line, Points, Series, Wishes

DATA, CURVE = "#1f5fa8", "#c8401e"
#: Okabe and Ito's colours, which stay distinct for most kinds of colour blindness.
_DISTINCT = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_DENSITY = LinearSegmentedColormap.from_list("density", ["#7fa9dc", DATA, "#0b2545"])
#: With more points than the first they lose their error bars, and past the second they are shown
#: by their density.
_CROWDED, _DENSE = 300, 20_000


def plot_fit(
    estimate: Estimate, ax: Axes | None, wishes: Wishes, xlabel: str | None, ylabel: str | None
) -> Figure:
    """Draw a panel for each response, or all of them in `ax`."""
    chart = Chart(estimate, wishes)
    series = list(chart.series())
    panels = [series] if ax else [list(own) for _, own in groupby(series, lambda s: s.response)]
    axes = [(ax, None)] if ax else _new_axes(len(panels), residuals=bool(series[0].line))
    figure: Figure = axes[0][0].figure.figure  # the root, if `ax` is in a subfigure
    for own, (main, below) in zip(panels, axes, strict=False):
        if wishes.logx:
            main.set_xscale("log")
        _draw(main, below, own, wishes.level, "fit" if estimate.converged else "not converged")
        responses = ", ".join(dict.fromkeys(s.response for s in own)).replace("`", "")
        # Names come from the user's data, so a dollar sign in one must not start mathematics.
        main.set_ylabel(ylabel or responses, parse_math=bool(ylabel))
        (below or main).set_xlabel(xlabel or chart.x_label, parse_math=bool(xlabel))
        if below:
            below.set_ylabel(chart.residual_label)
            figure.align_ylabels([main, below])
    if series[0].line and len(panels[0]) <= len(_DISTINCT):
        _legend(axes[0][0], crowded=sum(len(s.points.x) for s in panels[0]) > _DENSE)
    return figure


def panel_grid(count: int, width: float, height: float) -> tuple[Figure, list[Any]]:
    """Return a figure, and places in it for so many panels of this size in inches."""
    columns = count if count <= 3 else min(math.ceil(math.sqrt(count)), 4)
    rows = math.ceil(count / columns)
    figure = pyplot.figure(figsize=(width * columns, height * rows), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    return figure, [grid[divmod(i, columns)] for i in range(count)]


def _new_axes(count: int, *, residuals: bool) -> list[tuple[Any, Any]]:
    figure, places = panel_grid(count, *((6.4, 4.8) if count == 1 else (4, 3.6)))
    if not residuals:
        return [(figure.add_subplot(place), None) for place in places]
    grids = (place.subgridspec(2, 1, height_ratios=(3, 1), hspace=0) for place in places)
    return [tuple(grid.subplots(sharex=True)) for grid in grids]


def _draw(main: Axes, below: Axes | None, series: list[Series], level: float, fit: str) -> None:
    count, alone = sum(len(s.points.x) for s in series), len(series) == 1
    few = len(series) <= len(_DISTINCT)
    colours = _DISTINCT if few else colormaps["viridis"](np.linspace(0, 0.9, len(series)))
    mixed = len({s.response for s in series}) > 1
    if count > _DENSE:
        columns = zip(*(s.points[:3] for s in series), strict=True)
        x, y, residuals = map(np.concatenate, columns)
        _density(main, x, y, 300)
        if below:
            _density(below, x, residuals, 100)
    for (response, group, points, line), colour in zip(series, colours, strict=False):
        name = "data" if alone else _listed(f"{response * mixed} {group}".strip()) if few else None
        if count <= _DENSE:
            _markers(main, points, points.y, DATA if alone else colour, count, name)
            if below:
                plain = points._replace(x_sigma=None)
                _markers(below, plain, points.residuals, DATA if alone else colour, count, None)
        if line:
            label = fit if alone else name if count > _DENSE else None
            main.plot(
                line.x,
                line.y,
                color=CURVE if alone else colour,
                zorder=4,
                label=label,
                linewidth=1.5 if few else 0.6,
            )
            _extras(
                main,
                line,
                CURVE if alone else colour,
                level,
                alone=alone,
                crowded=count > _CROWDED and few,
            )
    if below:
        below.axhline(0, color=CURVE if alone else "0.3", linewidth=1, zorder=4)
        below.set_ylim(np.array([-1.1, 1.1]) * max(map(abs, below.get_ylim())))


def _extras(ax: Axes, line: Line, colour: Any, level: float, *, alone: bool, crowded: bool) -> None:
    for kind, (low, high) in line.bands.items():
        label = f"{100 * level:g}% {kind}" if alone else None
        alpha = 0.3 if kind == "confidence" else 0.12
        ax.fill_between(line.x, low, high, color=colour, alpha=alpha, linewidth=0, label=label)
        if crowded:  # the points hide the shading
            ax.plot(line.x, np.transpose([low, high]), color=colour, linewidth=0.6, zorder=4)
    for (name, values), own in zip(line.parts.items(), cycle(_DISTINCT[2:] + _DISTINCT[:2])):
        short = textwrap.shorten(name.replace("`", ""), 40, placeholder=" ...")
        label = _listed(short) if alone else None
        ax.plot(line.x, values, "--", color=own if alone else colour, linewidth=1, label=label)


def _listed(name: str) -> str:
    """Matplotlib leaves a label out of the legend if its first character is an underscore."""
    return "\N{ZERO WIDTH SPACE}" * name.startswith("_") + name


def _legend(ax: Axes, *, crowded: bool) -> None:
    """A long legend goes above the axes, where it hides nothing."""
    _, labels = ax.get_legend_handles_labels()
    if crowded or len(labels) > 8 or (len(labels) > 4 and max(map(len, labels)) > 16):
        place: Any = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}
        columns = int(
            np.clip(12 * ax.bbox.width / ax.figure.dpi // (max(map(len, labels)) * 0.85 + 5), 1, 4)
        )
        legend = ax.legend(frameon=False, fontsize="small", ncols=columns, **place)
    else:
        legend = ax.legend(frameon=False)
    for handle in legend.legend_handles:
        if isinstance(handle, Line2D):
            handle.set_markersize(4)
    for text in legend.get_texts():
        text.set_parse_math(False)


def _markers(ax: Axes, points: Points, y: Array, colour: Any, count: int, name: Any) -> None:
    size = float(np.clip(60 / math.sqrt(count), 1, 4))
    style: dict[str, Any] = {"color": colour, "markersize": size, "rasterized": count > 5000}
    kept, out = ~points.outliers, points.outliers
    if count <= _CROWDED and not (points.sigma is None and points.x_sigma is None):
        ax.errorbar(
            points.x,
            y,
            points.sigma,
            points.x_sigma,
            "none",
            ecolor=colour,
            elinewidth=0.8,
            zorder=1.5,
        )
    ax.plot(points.x[kept], y[kept], "o", markeredgewidth=0, label=name, **style)
    if out.any():
        style |= {"markerfacecolor": "white", "markersize": max(size, 3), "markeredgewidth": 0.8}
        ax.plot(points.x[out], y[out], "o", label="outliers" if name == "data" else None, **style)


def _density(ax: Axes, x: Array, y: Array, height: int, width: int = 500) -> None:
    """Shade cells by their counts, on a log scale so that a lone point still shows."""
    logx, finite = ax.get_xscale() == "log", np.isfinite(y)
    cells, edges = [], []
    for values, count in ((np.log(x[finite]) if logx else x[finite], width), (y[finite], height)):
        low, span = values.min(), np.ptp(values) or 1
        cells.append(np.minimum(((values - low) * (count / span)).astype(int), count - 1))
        edges.append(np.linspace(low, low + span, count + 1))
    counts = np.bincount(cells[1] * width + cells[0], minlength=width * height)
    shades = np.ma.masked_equal(counts.reshape(height, width), 0)
    across = np.exp(edges[0]) if logx else edges[0]
    ax.use_sticky_edges = False
    ax.pcolormesh(across, edges[1], shades, cmap=_DENSITY, norm=LogNorm(), rasterized=True)
