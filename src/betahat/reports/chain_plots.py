"""Plots of chains: their paths, their histograms, and the parameters in pairs."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.options import check_names
from betahat.core.values import Array
from betahat.inference.sampling.figures import Figures

#: Unless they are named, only so many parameters are shown, those in the warnings first.
_USUAL, _MOST = 8, 40
_PATH_POINTS, _BINS = 2000, 50
_COLOUR = "#1f5fa8"

#: Draws shaped (chain, draw), by label.
Shown = dict[str, Array]


def plot_chains(figures: Figures, kind: str, names: str | Sequence[str] | None) -> Figure:
    """Return a new figure of the given kind."""
    if kind not in _KINDS:
        raise InputError(f"kind is {kind!r}, but the plots are {listing(map(repr, _KINDS))}.")
    labels = figures.chains.parameters.layout.labels
    figure = _KINDS[kind]({labels[j]: figures.rows[j] for j in _chosen(figures, names)})
    if not figures.chains.converged:
        figure.suptitle("Not converged", color="#c8401e")
    return figure


def _chosen(figures: Figures, names: str | Sequence[str] | None) -> list[int]:
    layout, notes = figures.chains.parameters.layout, figures.chains.notes
    if names is None:
        suspects = {name for note in notes if note.serious for name in note.names}
        cleared = [label not in suspects for label in layout.labels]
        return sorted(sorted(figures.rows, key=cleared.__getitem__)[:_USUAL])
    places = {label: j for j, label in enumerate(layout.labels)} | layout.places
    names = [names] if isinstance(names, str) else names
    check_names("names", names, places)
    named = (j for name in names for j in np.ravel(np.arange(layout.size)[places[name]]).tolist())
    chosen = [j for j in named if j in figures.rows]
    if not 0 < len(chosen) <= _MOST:
        raise InputError(f"names chooses {len(chosen)} that vary, but a plot shows 1 to {_MOST}.")
    return chosen


def _edges(draws: Array) -> Array:
    """Return bins for all but the farthest draws, which in a heavy tail would squeeze the rest."""
    low, high = np.quantile(draws, [0.0005, 0.9995])
    if np.all(draws == np.rint(draws)) and high - low <= _BINS and abs(high) < 1e15:
        return np.arange(math.floor(low) - 0.5, math.ceil(high) + 1)
    margin = max(0, 1e-12 * abs(high) - (high - low))
    return np.linspace(low - margin, high + margin, _BINS + 1)


def _label(ax: Axes, x: str = "", y: str = "") -> None:
    """Names are the user's, so a dollar sign in one must not start mathematics."""
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)


def _histogram(ax: Axes, draws: Array) -> None:
    ax.hist(
        draws.ravel(), _edges(draws).tolist(), density=True, histtype="stepfilled", color=_COLOUR
    )
    ax.set_yticks([])


def _traces(shown: Shown) -> Figure:
    size = (9, 0.6 + 1.5 * len(shown))
    figure, axes = pyplot.subplots(
        len(shown), 2, squeeze=False, figsize=size, width_ratios=(3, 1), layout="constrained"
    )
    for (left, right), (label, draws) in zip(axes, shown.items(), strict=True):
        steps = np.arange(0, draws.shape[1], 1 + draws.shape[1] // _PATH_POINTS)
        edges = _edges(draws)
        for chain in draws:
            left.plot(steps, chain[steps], linewidth=0.5, alpha=0.75)
            right.stairs(np.histogram(chain, edges)[0], edges, orientation="horizontal")
        _label(left, y=label)
        right.set(xticks=[], yticks=[], ylim=left.get_ylim())
    axes[-1, 0].set_xlabel("draw")
    return figure


def _histograms(shown: Shown) -> Figure:
    columns = min(len(shown), 4)
    rows = -(-len(shown) // columns)
    figure = pyplot.figure(figsize=(3 * columns, 2.5 * rows), layout="constrained")
    for number, (label, draws) in enumerate(shown.items(), 1):
        _histogram(ax := figure.add_subplot(rows, columns, number), draws)
        _label(ax, x=label)
    return figure


def _pairs(shown: Shown) -> Figure:
    count, labels = len(shown), list(shown)
    edges = {label: _edges(draws) for label, draws in shown.items()}
    figure = pyplot.figure(figsize=(1.5 + 1.7 * count,) * 2, layout="constrained")
    for i, j in zip(*np.tril_indices(count), strict=True):
        ax, x, y = figure.add_subplot(count, count, int(i * count + j + 1)), labels[j], labels[i]
        if i == j:
            _histogram(ax, shown[x])
        else:
            ax.hist2d(
                shown[x].ravel(), shown[y].ravel(), (edges[x], edges[y]), cmin=1, cmap="Blues"
            )
        ax.set_xlim(edges[x][0], edges[x][-1])
        ax.tick_params(labelbottom=i == count - 1, labelleft=j == 0)
        _label(ax, x if i == count - 1 else "", y if j == 0 < i else "")
    return figure


_KINDS = {"trace": _traces, "histogram": _histograms, "pairs": _pairs}
