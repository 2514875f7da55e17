"""The function or formula that every row of a batch is fitted with."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.values import Array
from betahat.models.batches.options import ParameterOptions, RowOptions, entries, parameters_of
from betahat.models.batches.rows import Chunk, Rows, length, role
from betahat.models.calls import CurveCall
from betahat.models.observations import Labels
from betahat.models.parameters import Parameters
from betahat.models.signature import by_position, signature_of
from betahat.models.snapshot import arrays_in, predictors
from betahat.models.squares.curves import FunctionCurve
from betahat.solvers.scans import all_finite


def parts_of(x: Any) -> dict[Hashable, Any]:
    """Return the parts of the predictors, by their keys in a chunk."""
    if not isinstance(x, dict | tuple):
        return {("x", None): x}
    return {("x", key): part for key, part in (x.items() if isinstance(x, dict) else enumerate(x))}


def with_parts(x: Any, parts: Chunk) -> Any:
    """Return the predictors, with some parts replaced."""
    values = [parts.get(key, part) for key, part in parts_of(x).items()]
    if isinstance(x, dict):
        return dict(zip(x, values, strict=True))
    return getattr(x, "_make", tuple)(values) if isinstance(x, tuple) else values[0]


@dataclass(frozen=True)
class RowModel:
    """f(x, *parameters), of which the first `positional` go by position.

    Attributes:
        function: the user's own, or a `FormulaCurve`.
        x: the predictors, with None for each part that differs by row.
        names: what the user calls each part.
        scatter: "sigma", "weights" or "", for what a chunk holds under that key.
        covariance: of every row's y, if sigma is a matrix.
        gaps: a mask of the points at which a shared part of x is missing, if there are any.
        through: turns the function, and the entry "observed" of a row, into another function.
    """

    function: Any
    positional: int
    parameters: Parameters
    x: Any
    names: dict[Hashable, str]
    text: str
    labels: Labels = Labels()  # noqa: RUF009
    scatter: str = ""
    covariance: Any = None
    gaps: Any = None
    through: Callable[..., Any] | None = None

    def call(self, row: Chunk) -> CurveCall:
        """Return the model of one row."""
        parameters, function = parameters_of(row, self.parameters), self.function
        identity = getattr(function, "expressions", None) or signature_of(function, 1)
        function = by_position(function, parameters.layout.names, self.positional)
        if self.through:
            function = self.through(function, row.get("observed"))
        return CurveCall(function, parameters, identity, predictors(with_parts(self.x, row)))

    def curve(self, call: CurveCall) -> Any:
        """Return what predicts for one row."""
        if hasattr(self.function, "expressions"):
            return replace(self.function, parameters=call.parameters, x=call.x)
        return FunctionCurve(self.function, self.positional, call.parameters, call.x)

    def keys(self, chunk: Chunk) -> Array:
        """Return the only predictor, with a row for each row or one for all, or else nothing."""
        (key, x), *others = parts_of(self.x).items() or [(None, None)]
        shared = [part[None] for _, part in arrays_in(predictors(x))]
        found = [chunk[key]] if key in chunk else shared
        if others or len(found) != 1 or found[0][0].size != chunk["y"][0].size:
            return np.empty((1, 0))
        return np.reshape(found[0], (len(found[0]), -1))

    def data(self, chunk: Chunk) -> Array:
        """Return a flat row of y for each row, with NaN wherever a predictor is missing."""
        y: Array = chunk["y"].reshape(length(chunk), -1)
        for key, x in chunk.items():
            if role(key) == "x" and not all_finite(x.reshape(-1)):
                y = np.where(_points_lacking(np.isnan(x), chunk["y"].shape), np.nan, y)
        return y if self.gaps is None else np.where(self.gaps, np.nan, y)


def _points_lacking(missing: Any, shape: tuple[int, ...]) -> Any:
    """Return the points of each row that lack a coordinate, whose axis may come last or first."""
    rows, points = shape[0], math.prod(shape[1:])
    if missing.shape[: len(shape)] == shape:
        return missing.reshape(rows, points, -1).any(axis=2)
    if missing.shape[1 - len(shape) :] == shape[1:]:
        return missing.reshape(rows, -1, points).any(axis=1)
    return False


def _name(key: Any, argument: str) -> str:
    part = key[1]
    return argument if part is None else part if isinstance(part, str) else f"{argument}[{part}]"


def function_model(
    function: Callable[..., Any], x: Any, rows: Rows, options: ParameterOptions
) -> RowModel:
    """Return the model for f(x, a, b, ...), having given the rows their own options."""
    signature = signature_of(function, 1)
    start = entries(options.start, rows)
    layout, starts, positional = signature.match(function, start, options.fixed)
    parameters = RowOptions(rows).parameters(layout, starts, options)
    names = {key: _name(key, signature.data) for key in parts_of(x)}
    name = getattr(function, "__name__", type(function).__name__).replace("<lambda>", "f")
    text = f"y ~ {name}({', '.join([signature.data, *layout.names])})"
    return RowModel(function, positional, parameters, x, names, text)
