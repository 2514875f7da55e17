"""The plot of a fit: data, curves and residuals."""

from __future__ import annotations

import math
import textwrap
from itertools import cycle, groupby
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.inference.estimate import Estimate
from betahat.reports.series import Chart, Line, Points, Series, Wishes

DATA, CURVE = "#1f5fa8", "#c8401e"
#: Okabe and Ito's colours, which stay distinct for most kinds of colour blindness.
_DISTINCT = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_DENSITY = LinearSegmentedColormap.from_list("density", ["#7fa9dc", DATA, "#0b2545"])
#: With more points than these they lose their error bars, leave no gap for a legend, become an
#: image in a PDF, and are shown by their density.
_CROWDED, _NO_ROOM, _VECTORS, _DENSE = 300, 1500, 5000, 20_000


class _Look(NamedTuple):
    """How many points a panel has, the level of its bands, and the name of a lone curve."""

    points: int
    level: float
    curve: str


def plot_fit(
    estimate: Estimate, ax: Axes | None, wishes: Wishes, xlabel: str | None, ylabel: str | None
) -> Figure:
    """Draw a panel for each response, or all of them in `ax`."""
    if not (ax is None or isinstance(ax, Axes)):
        raise InputError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    chart = Chart(estimate, wishes)
    series = list(chart.series())
    panels = [series] if ax else [list(own) for _, own in groupby(series, lambda s: s.response)]
    axes = [(ax, None)] if ax else _new_axes(len(panels), residuals=bool(series[0].line))
    figure: Figure = axes[0][0].figure.figure  # the root, if `ax` is in a subfigure
    for own, (main, below) in zip(panels, axes, strict=False):
        if wishes.logx:
            main.set_xscale("log")
        curve = "fit" if estimate.converged else "not converged"
        _draw(main, below, own, _Look(sum(len(s.points.x) for s in own), wishes.level, curve))
        if not ax:
            _keep_data_in_view(main, own)
        responses = ", ".join(dict.fromkeys(s.response for s in own)).replace("`", "")
        # Names come from the user's data, so a dollar sign in one must not start mathematics.
        main.set_ylabel(ylabel or responses, parse_math=bool(ylabel))
        (below or main).set_xlabel(xlabel or chart.x_label, parse_math=bool(xlabel))
        if below:
            below.set_ylabel(chart.residual_label)
            figure.align_ylabels([main, below])
    if series[0].line and len(panels[0]) <= len(_DISTINCT):
        _legend(axes[0][0], crowded=sum(len(s.points.x) for s in panels[0]) > _NO_ROOM)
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


def _draw(main: Axes, below: Axes | None, series: list[Series], look: _Look) -> None:
    if look.points > _DENSE:
        x, y, residuals = _joined(series)
        _density(main, x, y, 300)
        if below:
            _density(below, x, residuals, 100)
    if len(series) > len(_DISTINCT):
        _draw_together(main, below, series, look)
    elif len(series) > 1:
        mixed = len({s.response for s in series}) > 1
        for own, colour in zip(series, _DISTINCT, strict=False):
            name = _listed(f"{own.response * mixed} {own.group}".strip())
            _draw_points(main, below, own.points, colour, look.points, name)
            if own.line:
                _draw_line(main, own.line, colour, look, name if look.points > _DENSE else None)
    else:
        _draw_points(main, below, series[0].points, DATA, look.points, "data")
        if series[0].line:
            _draw_line(main, series[0].line, CURVE, look, look.curve)
    if below:
        below.axhline(0, color=CURVE if len(series) == 1 else "0.3", linewidth=1, zorder=4)
        below.set_ylim(np.array([-1.1, 1.1]) * max(map(abs, below.get_ylim())))


def _joined(series: list[Series]) -> list[Array]:
    """Return the x, y and residuals of all the series."""
    return [np.concatenate(column) for column in zip(*(s.points[:3] for s in series), strict=True)]


def _draw_together(main: Axes, below: Axes | None, series: list[Series], look: _Look) -> None:
    """Draw more series than can be named, in a few artists, as each costs a millisecond."""
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(series)))
    if look.points <= _CROWDED:
        for own, colour in zip(series, colours, strict=True):
            _draw_points(main, below, own.points, colour, look.points, None)
    elif look.points <= _DENSE:
        x, y, residuals = _joined(series)
        shades = colours.repeat([len(s.points.x) for s in series], axis=0)
        style: Any = {"linewidths": 0, "rasterized": look.points > _VECTORS}
        for ax, values in ((main, y), (below, residuals)):
            if ax:
                ax.scatter(x, values, _marker_size(look.points) ** 2, shades, **style)
    lines = [s.line for s in series if s.line]
    paths = [np.column_stack(line[:2]) for line in lines]
    main.add_collection(LineCollection(paths, colors=colours, linewidths=0.6, zorder=4))
    main.autoscale_view()
    for line, colour in zip(lines, colours, strict=False):
        _draw_bands_and_parts(main, line, colour, look._replace(points=0))


def _draw_line(ax: Axes, line: Line, colour: Any, look: _Look, label: str | None) -> None:
    ax.plot(line.x, line.y, color=colour, zorder=4, label=label, linewidth=1.5)
    _draw_bands_and_parts(ax, line, colour, look)


def _draw_bands_and_parts(ax: Axes, line: Line, colour: Any, look: _Look) -> None:
    """They are named only for a lone curve, which has the colour `CURVE`."""
    alone = colour is CURVE
    for kind, (low, high) in line.bands.items():
        label = f"{100 * look.level:g}% {kind}" if alone else None
        alpha = 0.3 if kind == "confidence" else 0.12
        ax.fill_between(line.x, low, high, color=colour, alpha=alpha, linewidth=0, label=label)
        if look.points > _CROWDED:  # the points hide the shading
            ax.plot(line.x, np.transpose([low, high]), color=colour, linewidth=0.6, zorder=4)
    for (name, values), own in zip(line.parts.items(), cycle(_DISTINCT[2:] + _DISTINCT[:2])):
        short = textwrap.shorten(name.replace("`", ""), 40, placeholder=" ...")
        label = _listed(short) if alone else None
        ax.plot(line.x, values, "--", color=own if alone else colour, linewidth=1, label=label)


def _keep_data_in_view(ax: Axes, series: list[Series]) -> None:
    """Cut off a curve that leaves the data far behind, as it does at a pole."""
    if any(s.line and s.line.parts for s in series):  # a background may lie far from a peak
        return
    low, high = min(s.points.y.min() for s in series), max(s.points.y.max() for s in series)
    curves = np.concatenate([s.line.y if s.line else [low] for s in series])
    span, (bottom, top) = high - low, ax.get_ylim()
    if span and (abs(curves - (low + high) / 2) > 2.5 * span).any():
        ax.set_ylim(max(bottom, low - span / 2), min(top, high + span / 2))


def _listed(name: str) -> str:
    """Matplotlib leaves a label out of the legend if its first character is an underscore."""
    return "\N{ZERO WIDTH SPACE}" * name.startswith("_") + name


def _legend(ax: Axes, *, crowded: bool) -> None:
    """A long legend goes above the axes, where it hides nothing."""
    _, labels = ax.get_legend_handles_labels()
    if crowded or len(labels) > 8 or (len(labels) > 4 and max(map(len, labels)) > 16):
        place: Any = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0.2}
        room = 12 * ax.bbox.width / ax.figure.dpi  # in small letters
        columns = int(np.clip(room // (0.85 * max(map(len, labels)) + 5), 1, 4))
        legend = ax.legend(frameon=False, fontsize="small", ncols=columns, **place)
    else:
        legend = ax.legend(frameon=False)
    for handle in legend.legend_handles:
        if isinstance(handle, Line2D):
            handle.set_markersize(4)
    for text in legend.get_texts():
        text.set_parse_math(False)


def _draw_points(
    main: Axes, below: Axes | None, points: Points, colour: Any, count: int, name: str | None
) -> None:
    if count <= _DENSE:
        _markers(main, points, colour, count, name)
        if below:
            _markers(below, points._replace(y=points.residuals, x_sigma=None), colour, count, None)


def _marker_size(count: int) -> float:
    return min(max(60 / math.sqrt(count), 1), 4)


def _markers(ax: Axes, points: Points, colour: Any, count: int, name: str | None) -> None:
    (x, y, _, sigma, x_sigma, out), size = points, _marker_size(count)
    style: dict[str, Any] = {"color": colour, "markersize": size, "rasterized": count > _VECTORS}
    if count <= _CROWDED and not (sigma is None and x_sigma is None):
        ax.errorbar(x, y, sigma, x_sigma, "none", ecolor=colour, elinewidth=0.8, zorder=1.5)
    ax.plot(x[~out], y[~out], "o", markeredgewidth=0, label=name, **style)
    if out.any():
        style |= {"markerfacecolor": "white", "markersize": max(size, 3), "markeredgewidth": 0.8}
        ax.plot(x[out], y[out], "o", label="outliers" if name == "data" else None, **style)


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
