"""The noise of observations that have yet to be made, for a prediction band."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.inference.estimate import Estimate
from betahat.models.snapshot import floats


def scatter_of_new(
    estimate: Estimate, new: Any, shape: tuple[int, ...], sigma: Any, weights: Any
) -> Any:
    """Return the standard deviation of each new observation about the curve."""
    data = estimate.observations
    if sigma is not None and weights is not None:
        raise InputError("Give the sigma or the weights of the new observations, but not both.")
    if sigma is not None:
        return _for_new_rows(sigma, "sigma", new, shape)
    if weights is not None and data.absolute:
        raise InputError("This fit was made with sigma, so give the new observations a sigma too.")
    noise = estimate.response_noise()
    if weights is not None:
        with np.errstate(divide="ignore"):
            return noise / np.sqrt(_for_new_rows(weights, "weights", new, shape))
    return noise * _like_the_data(estimate, new, shape) if data.scatter.size else noise


def _like_the_data(estimate: Estimate, new: Any, shape: tuple[int, ...]) -> Any:
    """Return the new rows' deviations at a noise level of 1, from the data's sigma or weights."""
    data, about = estimate.observations, estimate.describe()
    option, power = ("sigma", 1) if data.absolute else ("weights", -0.5)
    with np.errstate(divide="ignore"):
        own = np.reshape(data.scatter**power if data.sigma is None else data.sigma, data.shape)
        if new is None:
            return own
        width = len(about.responses) or 1
        columns = np.where(data.used, own.ravel(), math.nan).reshape(-1, width).T
        if (np.fmin.reduce(columns, 1) == (constant := np.fmax.reduce(columns, 1))).all():
            return constant if width > 1 else constant[0]
        if about.scatter and about.scatter in _names(new):
            return _for_new_rows(about.scatter, option, new, shape) ** power
    if [x.size * width for _, x in about.predictors] != [data.count]:
        raise InputError(
            f"A prediction band needs the {option} of the new observations, since those of the "
            f"data vary. Give {option}=... to predict."
        )
    (name, x), rows = about.predictors[0], shape[:-1] if width > 1 else shape
    at = _for_new_rows(name if _names(new) else new, name, new, rows, signed=True)
    between = np.full((*rows, width), math.nan)
    for old, now in _by_group(estimate, new, rows):
        for j, column in enumerate(columns):
            between[..., j][now] = _interpolated(x.ravel()[old], column[old], at[now])
    return between.reshape(shape)


def _by_group(estimate: Estimate, new: Any, rows: tuple[int, ...]) -> list[tuple[Any, Any]]:
    """Return the fitted rows and the new ones of each group among the latter, or else all."""
    curve: Any = estimate.curve
    if not (groups := estimate.describe().groups):
        return [(..., ...)]
    (column,) = curve.levels
    codes = np.broadcast_to(curve.call_at(new, estimate.params).x[f"[{column}]"], rows)
    return [(groups[1] == code, codes == code) for code in np.unique(codes) if code >= 0]


def _names(new: Any) -> Any:
    fields = getattr(getattr(new, "dtype", None), "names", None)
    return list(new if isinstance(new, Mapping) else fields or getattr(new, "columns", ()))


def _for_new_rows(
    given: Any, role: str, new: Any, shape: tuple[int, ...], *, signed: bool = False
) -> Array:
    """Return an option that is a number, an array or the name of a column, for each new row."""
    if isinstance(given, str):
        from betahat.data.table import as_table

        direct = isinstance(new, Mapping) and given in new
        given = new[given] if direct else as_table(new, (given,)).numbers(given)
    values = floats(given, role)
    if not signed and (values < 0).any():
        raise InputError(f"{role} must not be negative.")
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise InputError(
            f"{role} has shape {values.shape}, but the predictions have shape {shape}."
        ) from None


def _interpolated(x: Array, deviations: Array, at: Array) -> Array:
    """Return deviations between those of the nearest rows, and NaN where x is."""
    x, deviations = (column[~np.isnan(deviations)] for column in (x, deviations))
    if not x.size:
        return at * math.nan
    distinct, group, counts = np.unique(x, return_inverse=True, return_counts=True)
    variances = np.bincount(group, deviations**2) / counts
    return np.where(np.isnan(at), math.nan, np.sqrt(np.interp(at, distinct, variances)))
