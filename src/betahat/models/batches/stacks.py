"""Read the arrays of `fit_many(f, x, Y)`: which axes hold the points, and what differs by row."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.models.batches.curves import parts_of, with_parts
from betahat.models.batches.rows import Rows
from betahat.models.observations import Labels, Observations, set_weights
from betahat.models.snapshot import floats, predictors


class Scatter(NamedTuple):
    """The user's "sigma" or "weights", or a `kind` of "" for neither."""

    kind: str
    values: Any

    @classmethod
    def of(cls, sigma: Any, weights: Any) -> Scatter:
        if sigma is not None and weights is not None:
            raise InputError(
                "Give sigma (known standard deviations) or weights (relative ones), but not both."
            )
        if sigma is not None:
            return cls("sigma", sigma)
        return cls("" if weights is None else "weights", weights)


def as_array(values: Any, name: str) -> Any:
    """Return an array as it is, whatever its size and type, and anything else as floats."""
    if isinstance(values, list | tuple) and len(set(map(_shape, values))) > 1:
        raise InputError(
            f"The rows of {name} differ in length. Pad them with NaN, or give a table and by."
        )
    return values if isinstance(values, np.ndarray) else floats(values, name)


def readings(x: Any, y: Any, axes: int | None) -> Iterator[tuple[Rows, Any]]:
    """Yield the ways in which the arrays might be meant, the likeliest first.

    Each has its rows, and the predictors with None for every part that differs by row.
    """
    if y.ndim < 2 or not y.size:
        raise InputError(
            f"Y has shape {y.shape}, but it must hold one or more rows of points. For a single "
            "curve, use fit."
        )
    if axes is not None and axes not in range(1, y.ndim):
        raise InputError(
            f"axes is {axes!r}, but Y has shape {y.shape}, so it must be from 1 to {y.ndim - 1}."
        )
    plain = isinstance(x, tuple) and all(map(np.isscalar, x))
    x = predictors(x) if plain or isinstance(x, list) else x
    parts = {key: getattr(part, "shape", None) or _shape(part) for key, part in parts_of(x).items()}
    choices = [axes] if axes else sorted(range(1, y.ndim), key=lambda k: k != _grid_axes(x, y))
    for by_row, count in product((True, False), choices):
        lead, points = y.shape[:-count], y.shape[-count:]
        varying = [key for key, shape in parts.items() if by_row and _varies(shape, lead, points)]
        # If every part were one number for each row, nothing would vary from point to point.
        pointwise = any(len(shape) > len(lead) or k not in varying for k, shape in parts.items())
        if (varying and pointwise) or not by_row:
            yield _divided(x, y, lead, varying)


def _divided(x: Any, y: Any, lead: tuple[int, ...], varying: list[Hashable]) -> tuple[Rows, Any]:
    rows, shared = Rows(lead), {}
    rows.add("y", y, "Y")
    for key, part in parts_of(x).items():
        shared[key] = None if key in varying else predictors(part)
        if key in varying:
            rows.add(key, as_array(part, "x"), "x")
    return rows, with_parts(x, shared)


def _shape(part: Any) -> tuple[int, ...]:
    try:
        return tuple(np.shape(part))
    except ValueError:
        return ()


def _varies(shape: tuple[int, ...], lead: tuple[int, ...], points: tuple[int, ...]) -> bool:
    """A part that could be the same for every row is taken to be so."""
    return shape[: len(lead)] == lead and shape != points and shape != (math.prod(points),)


def _grid_axes(x: Any, y: Any) -> int:
    """Return 2 if x holds the coordinates of a small image for each row, and otherwise 1."""
    grids = [p for p in parts_of(x).values() if y.ndim > 2 and getattr(p, "shape", ()) == y.shape]
    firsts = [grid[(0,) * (y.ndim - 2)] for grid in grids]
    along = [{axis for axis in (0, 1) if not np.ptp(first, axis=axis).any()} for first in firsts]
    return 2 if {0} in along and {1} in along else 1


def add_scatter(rows: Rows, scatter: Scatter) -> tuple[str, Any]:
    """Give the rows their sigma or weights. Returns which it is, or else a covariance matrix."""
    if not (name := scatter.kind):
        return "", None
    shape = rows.arrays["y"].shape
    points = shape[len(rows.shape) :]
    given, count = as_array(scatter.values, name), math.prod(points)
    if given.shape == rows.shape != points:
        given = given.reshape(rows.shape + (1,) * len(points))
    square = given.shape == (count, count) != shape and name == "sigma"
    if square or given.ndim <= len(points):
        # What every row shares is checked as a single fit would check it.
        shared = Observations(np.zeros(count), points, count, count)
        sigma, weights = (given, None) if name == "sigma" else (None, given)
        set_weights(shared, sigma, weights, {}, Labels())
        if square and given.shape != points:
            return "", np.array(given, float)
        given = np.array(shared.scatter).reshape(points)
    if given.shape != shape:
        try:
            rows.arrays["scatter"] = np.broadcast_to(np.array(floats(given, name)), shape)
        except ValueError:
            raise InputError(f"{name} has shape {given.shape}, but Y has shape {shape}.") from None
    else:
        rows.add("scatter", given, name)
    return name, None
