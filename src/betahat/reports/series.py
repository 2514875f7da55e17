"""What the plot of a fit shows: the points, and a curve with its bands and components."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.inference.estimate import Description, Estimate
from betahat.inference.uncertainty.bands import components
from betahat.solvers.squares.weighting import Weighting

#: A curve passes through an even grid, and through at most so many of the data's own x.
_GRID, _OWN = 500, 2000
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
        if wishes.interval not in _BANDS:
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
            for group, name in enumerate(names):
                own = rows if codes is None else rows[codes[rows] == group]
                if own.size:
                    own = own * self._width + column
                    line = self._line(own, column, group) if data.y.size else None
                    yield Series(response, name, self._points.at(own), line)

    def _line(self, rows: Any, column: int, group: int) -> Line:
        """Return a smooth curve, or the fitted values joined if the model needs its original x."""
        x, fitted, curve = self._points.x, self._fitted, self._estimate.curve
        ends = rows[[x[rows].argmin(), x[rows].argmax()]]
        if not self._single:
            return Line(x[ends], x[ends], {}, {})
        rows = np.union1d(rows[:: 1 + len(rows) // _OWN], ends)
        rows = rows[np.argsort(x[rows])]
        # Several responses may come from an ODE, whose first time says when it starts.
        span = self.about.predictors[0][1] if self._width > 1 else x[ends]
        span = span[span > 0] if self._wishes.logx else span
        even = (np.geomspace if self._wishes.logx else np.linspace)(
            np.nanmin(span), np.nanmax(span), _GRID
        )
        grid = np.union1d(x[rows], even)
        new, picks = None, rows

        def pick(values: Any) -> Any:
            return np.ravel(values)[picks]

        # A model may use x.mean(), or hold arrays of the data's length, and so fail or differ.
        with suppress(Exception), np.errstate(all="ignore"):
            assert curve
            if hasattr(curve, "new_at"):
                values = curve.predict(there := curve.new_at(grid, group), self._estimate.params)
            else:
                values = curve.along(there := grid, self._estimate.params)
            cells = np.arange(len(grid)) * self._width + column
            values = np.ravel(values)[cells]
            slack = 1e-3 * np.ptp(fitted[rows])
            if np.allclose(values[np.searchsorted(grid, x[rows])], fitted[rows], 1e-3, slack):
                new, picks = there, cells
        wishes = self._wishes
        bands = {kind: wishes.predict(new, kind, wishes.level) for kind in _BANDS[wishes.interval]}
        parts = components(self._estimate, new) if wishes.components else {}
        return Line(
            x[rows] if new is None else grid,
            fitted[rows] if new is None else values,
            {kind: (pick(low), pick(high)) for kind, (_, low, high) in bands.items()},
            {name: pick(part) for name, part in parts.items()},
        )
