"""What the plot of a fit shows: the points, and a curve with its bands and components."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array, Index
from betahat.inference.estimate import Description, Estimate
from betahat.inference.uncertainty.bands import components
from betahat.solvers.squares.weighting import Weighting

#: A curve passes through an even grid, and through at most so many of the data's own x.
_GRID, _OWN = 500, 2000
#: All the grids together have about this many points, unless that leaves each under the second.
_ALL_GRIDS, _COARSEST = 20_000, 50
_BANDS = {
    None: (),
    "confidence": ("confidence",),
    "prediction": ("prediction",),
    "both": ("prediction", "confidence"),
}


class Wishes(NamedTuple):
    """What the user asked for, and the fit's own `predict`."""

    predict: Callable[..., Any]
    logx: bool = False
    interval: str | None = None
    level: float = 0.95
    components: bool = False


class Points(NamedTuple):
    """Rows of the data. The deviations are None unless they were given."""

    x: Array
    y: Array
    residuals: Array
    sigma: Array | None
    x_sigma: Array | None
    outliers: Any

    def at(self, rows: Any) -> Points:
        return Points(*(None if column is None else column[rows] for column in self))  # type: ignore[arg-type]


class Line(NamedTuple):
    """A curve, its bands by kind as (low, high), and its components by name."""

    x: Array
    y: Array
    bands: dict[str, tuple[Array, Array]]
    parts: dict[str, Array]


class Series(NamedTuple):
    """The rows of one response in one group, and their curve."""

    response: str
    group: str
    points: Points
    line: Line | None


class Chart:
    """A fit laid out against its only predictor, or else against its fitted values."""

    def __init__(self, estimate: Estimate, wishes: Wishes) -> None:
        if wishes.interval not in list(_BANDS):
            raise InputError(
                f'interval is {wishes.interval!r}, but it must be "confidence", "prediction" or '
                '"both".'
            )
        self._estimate, self._wishes = estimate, wishes
        self.about: Description = estimate.describe()
        data, self._fitted = estimate.observations, estimate.fitted()
        self._width = len(self.about.responses) or 1
        predictors = self.about.predictors
        self._single = len(predictors) == 1 and predictors[0][1].size * self._width == data.count
        if self._single:
            self.x_label, x = predictors[0][0], predictors[0][1].ravel().repeat(self._width)
        elif wishes.interval or wishes.components:
            raise InputError("Bands and components can be drawn only against a single predictor.")
        elif data.y.size:
            self.x_label, x = "fitted", self._fitted
        else:
            self.x_label, x = "index", np.arange(data.count, dtype=float)
        residuals, self.residual_label = estimate.residuals(), "residual"
        y = data.y if data.y.size else residuals
        if data.weighting == Weighting.WEIGHTS and self._width == 1:
            residuals, self.residual_label = residuals * data.scatter**0.5, "weighted\nresidual"
        self._points = Points(x, y, residuals, data.sigma, self.about.x_sigma, estimate.outliers())

    def series(self) -> Iterator[Series]:
        """Yield a series for each response and each group."""
        about, data, x = self.about, self._estimate.observations, self._points.x
        shown = data.used & (x > 0 if self._wishes.logx else np.isfinite(x))
        if not shown.any():
            raise InputError(f"No value of {self.x_label} is positive, as logx needs.")
        names, codes = about.groups or (("",), None)
        for column, response in enumerate(about.responses or (about.response,)):
            rows = np.flatnonzero(shown[column :: self._width])
            for group, own in _by_group(rows, codes, len(names)):
                own = own * self._width + column
                line = self._line(own, column, group) if data.y.size else None
                yield Series(response, names[group], self._points.at(own), line)

    def _line(self, rows: Any, column: int, group: int) -> Line:
        """Return a smooth curve, or the fitted values joined if the model needs its original x."""
        x, fitted, wishes = self._points.x, self._fitted, self._wishes
        ends = rows[[x[rows].argmin(), x[rows].argmax()]]
        if not self._single:
            return Line(x[ends], x[ends], {}, {})
        rows = np.union1d(rows[:: 1 + len(rows) // _OWN], ends)
        rows = rows[np.argsort(x[rows])]
        grid = np.union1d(x[rows], self._even_grid(x[ends]))
        cells = np.arange(len(grid)) * self._width + column
        new, values = self._evaluated(grid, group, cells)
        at_rows = values[np.searchsorted(grid, x[rows])]
        if not np.allclose(at_rows, fitted[rows], 1e-3, 1e-3 * np.ptp(fitted[rows])):
            new, grid, cells, values = None, x[rows], rows, fitted[rows]
        bands = {}
        for kind in _BANDS[wishes.interval]:
            _, low, high = wishes.predict(new, kind, wishes.level)
            bands[kind] = np.ravel(low)[cells], np.ravel(high)[cells]
        parts = components(self._estimate, new) if wishes.components else {}
        return Line(grid, values, bands, {name: np.ravel(v)[cells] for name, v in parts.items()})

    def _even_grid(self, ends: Array) -> Array:
        # Several responses may come from an ODE, whose first time says when it starts.
        span = self.about.predictors[0][1] if self._width > 1 else ends
        span, space = (span[span > 0], np.geomspace) if self._wishes.logx else (span, np.linspace)
        curves = len(self.about.groups[0]) if self.about.groups else 1
        count = min(max(_ALL_GRIDS // curves, _COARSEST), _GRID)
        return space(np.nanmin(span), np.nanmax(span), count)

    def _evaluated(self, grid: Array, group: int, cells: Index) -> tuple[Any, Array]:
        """Return the grid as new predictors, and these cells of the model's values there.

        They are NaN if the model fails, as it may if it holds arrays of the data's length.
        """
        curve: Any = self._estimate.curve
        with suppress(Exception), np.errstate(all="ignore"):
            new = curve.new_at(grid, group) if hasattr(curve, "new_at") else grid
            predict = curve.along if new is grid else curve.predict
            return new, np.ravel(predict(new, self._estimate.params))[cells]
        return None, np.full(len(grid), np.nan)


def _by_group(rows: Index, codes: Any, count: int) -> Iterator[tuple[int, Index]]:
    """Yield the number and the rows of each group that has any."""
    parts = [rows]
    if codes is not None:
        rows = rows[np.argsort(codes[rows], kind="stable")]
        parts = np.split(rows, np.searchsorted(codes[rows], np.arange(1, count)))
    return ((group, own) for group, own in enumerate(parts) if own.size)
