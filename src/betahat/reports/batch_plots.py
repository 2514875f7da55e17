"""The plot of a batch: its worst fits."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from betahat.core.errors import InputError
from betahat.inference.batches.outcome import STATUSES, Outcome
from betahat.reports.plots import panel_grid
from betahat.solvers.batch.records import Status

_MAX_PANELS = 100


def worst(outcome: Outcome, count: int) -> list[int]:
    """Return the rows with the largest misfit for each point.

    Failures take up to a third of the places first, and so do rows that are undetermined.
    """
    records = outcome.records
    status = records["status"]
    misfit = np.nan_to_num(records["rss"] / np.maximum(records["nobs"] - records["rank"], 1))
    order = np.argsort(-misfit, kind="stable")
    order = order[(status[order] <= Status.BAD_START) | (status.min() > Status.BAD_START)]
    kinds = status[order] > Status.UNDETERMINED, status[order] == Status.UNDETERMINED
    first = [row for kind in kinds for row in order[kind][: -(-count // 3)].tolist()]
    return list(dict.fromkeys([*first, *order[:count].tolist()]))[:count]


def plot_worst(outcome: Outcome, count: int, logx: bool, result: Callable[[Any], Any]) -> Figure:
    """Draw a panel for each of the worst rows. `result` gives the fit for a key."""
    if not outcome.interval_method:
        raise InputError("A batch of equations has no fits to plot.")
    if not (isinstance(count, Integral) and 1 <= count <= _MAX_PANELS):
        raise InputError(f"count is {count!r}, but it must be a whole number up to {_MAX_PANELS}.")
    rows = worst(outcome, count)
    fits = [result(outcome.rows.key(row)) for row in rows]
    figure, places = panel_grid(len(rows), 3.4, 2.7)
    for row, fit, place in zip(rows, fits, places, strict=True):
        ax, status = figure.add_subplot(place), int(outcome.records["status"][row])
        if status <= Status.BAD_START:
            fit.plot(ax, logx)
        if legend := ax.get_legend():
            legend.remove()
        title = f"{outcome.rows.key(row)}: {STATUSES[status]}"
        ax.set_title(title, fontsize="medium", parse_math=False)
    return figure
