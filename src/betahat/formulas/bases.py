"""Polynomials and splines in a column. Each is learned from the fitted data, as JSON values."""

from __future__ import annotations

from typing import Any

import numpy as np

from betahat.core.values import Array
from betahat.formulas.operands import (
    UnsuitableError,
    Value,
    as_number,
    as_points,
    as_vector,
    as_whole,
    known,
)

HIGHEST_DEGREE = 100
_CUBIC = 3


def learn_polynomials(x: Value, degree: Value = 1.0, raw: Value = 0.0) -> list[list[float]]:
    """Return (a, b, c) for each degree, such that p[k+1] = ((x - a) p[k] - b p[k-1]) / c.

    Unless `raw`, the polynomials are orthonormal over x, by Stieltjes' procedure.
    """
    values, degree = known(x), as_whole(degree, "the degree", 1, HIGHEST_DEGREE)
    if as_number(raw):
        return [[0.0, 0.0, 1.0]] * degree
    # The first rows nearly always settle it, which spares sorting them all.
    if degree >= len(np.unique(values[:1000])) and degree >= len(np.unique(values)):
        raise UnsuitableError("the degree must be less than the number of distinct values.")
    origin, steps, b = values.mean(), [], 0.0
    centred, previous, current = values - origin, np.zeros(len(values)), np.ones(len(values))
    for _ in range(degree):
        a = current @ (centred * current) / (current @ current)
        following = (centred - a) * current - b * previous
        c = float(np.linalg.norm(following))
        steps.append([float(origin + a), b, c])
        previous, current, b = current, following / c, c / float(current @ current)
    return steps


def polynomials(x: Value, steps: list[list[float]]) -> Array:
    """Return a column for each step from `learn_polynomials`."""
    values = as_vector(x)
    table = np.zeros((len(steps) + 2, len(values)))
    table[1] = 1
    for k, (a, b, c) in enumerate(steps):
        table[k + 2] = ((values - a) * table[k + 1] - b * table[k]) / c
    return table[2:].T


def learn_b_splines(
    x: Value,
    df: Value = None,
    knots: Value = None,
    degree: Value = 3.0,
    intercept: Value = 0.0,
    boundary_knots: Value = None,
) -> list[Any]:
    """Return the knots, the degree, and the B-splines' coefficients in each column."""
    degree, first = as_whole(degree, "the degree", 1, 10), not as_number(intercept)
    points = _knots(x, df, knots, boundary_knots, least=degree + 1 - first)
    return [np.pad(points, degree, "edge").tolist(), degree, _identity(points, degree, first)]


def learn_natural_splines(
    x: Value,
    df: Value = None,
    knots: Value = None,
    intercept: Value = 0.0,
    boundary_knots: Value = None,
) -> list[Any]:
    """As `learn_b_splines`, for the cubic splines that have no curvature at the boundary knots.

    Householder's QR of those two constraints gives the rest of the space in R's basis.
    """
    first = not as_number(intercept)
    points = _knots(x, df, knots, boundary_knots, least=2 - first)
    padded, every = np.pad(points, _CUBIC, "edge").tolist(), _identity(points, _CUBIC, first)
    curvatures = _spline(padded, _CUBIC, every)(points[[0, -1]], nu=2)
    free = np.linalg.qr(curvatures.T, "complete").Q[:, 2:]
    return [padded, _CUBIC, (every @ free).tolist()]


def _knots(x: Value, df: Value, knots: Value, boundary: Value, *, least: int) -> Array:
    """Return the boundary knots and those between. With none between, there are `least` columns."""
    values = known(x)
    ends = np.array([values.min(), values.max()]) if boundary is None else as_points(boundary)
    inner = np.empty(0) if knots is None else as_points(knots)
    if knots is None and df is not None:
        count = as_whole(df, "df", least, HIGHEST_DEGREE) - least
        inside = values[(values >= ends[0]) & (values <= ends[-1])]
        inner = np.quantile(inside if inside.size else values, np.linspace(0, 1, count + 2)[1:-1])
    points = np.concatenate([ends[:1], inner, ends[1:]])
    spaced = len(ends) == 2 and points[0] < points[1] and points[-2] < points[-1]
    if not (spaced and np.isfinite(ends).all() and len(inner) <= HIGHEST_DEGREE):
        raise UnsuitableError(
            f"there may be {HIGHEST_DEGREE} knots, all between two boundary knots. If many values "
            "are at one end, lower df or give the knots."
        )
    return points


def _identity(points: Array, degree: int, first: int) -> Any:
    """Return the coefficients that give each B-spline itself, from the `first` on."""
    return np.eye(len(points) + degree - 1)[:, int(first) :].tolist()


def _spline(knots: list[float], degree: int, coefficients: Any) -> Any:
    from scipy.interpolate import BSpline  # too slow to import for every formula

    return BSpline(knots, coefficients, degree)


def b_splines(x: Value, learned: list[Any]) -> Array:
    """Return the columns. Beyond the boundary knots, the last polynomials go on."""
    return np.asarray(_spline(*learned)(as_vector(x)))


def natural_splines(x: Value, learned: list[Any]) -> Array:
    """Return the columns, which are straight beyond the boundary knots."""
    values, spline = as_vector(x), _spline(*learned)
    inside = np.clip(values, spline.t[0], spline.t[-1])
    columns: Array = spline(inside)
    beyond = np.flatnonzero(values != inside)
    columns[beyond] += (values - inside)[beyond, None] * spline(inside[beyond], nu=1)
    return columns
