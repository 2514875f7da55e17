"""Predictions, their components, and bands for the curve or for new observations."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.inference.estimate import Curve, Estimate, scaled
from betahat.inference.uncertainty.propagation import Slopes, propagated
from betahat.inference.uncertainty.wald import quantile
from betahat.models.slopes import exact_slopes
from betahat.models.snapshot import floats


def predict(
    estimate: Estimate, new: Any, interval: str | None, level: float, sigma: Any, weights: Any
) -> Any:
    """Return the model's values, or with `interval` those and the low and high ends of a band."""
    if interval not in (None, "confidence", "prediction"):
        raise InputError(f'interval is {interval!r}, but it must be "confidence" or "prediction".')
    if interval != "prediction" and not (sigma is None and weights is None):
        raise InputError('sigma and weights are those of new observations: interval="prediction".')
    if interval is None:
        return _curve(estimate).predict(new, estimate.params)
    values, errors = with_errors(estimate, new)
    if interval == "prediction":
        errors = np.hypot(errors, scatter_of_new(estimate, new, np.shape(values), sigma, weights))
    reach = quantile(estimate, level) * errors
    return values, values - reach, values + reach


def with_errors(estimate: Estimate, new: Any) -> tuple[Any, Any]:
    """Return the model's values and their standard errors, at the fitted rows if `new` is None."""
    curve = _curve(estimate)
    if new is None:
        new = _fitted_predictors(estimate)
    values = curve.predict(new, estimate.params)
    if hasattr(curve, "unit_errors"):
        return values, scaled(curve.unit_errors(new, estimate.params), estimate.noise_level())[()]
    slopes = None
    if hasattr(curve, "call_at"):
        call = curve.call_at(new, estimate.params)
        point = call.parameters.select(estimate.params)
        slopes = Slopes(call.parameters.free_places, exact_slopes(call, point))
    return values, propagated(estimate, lambda params: curve.predict(new, params), slopes)[()]


def components(estimate: Estimate, new: Any) -> dict[str, Any]:
    """Return the model's additive terms, at the fitted rows if `new` is None."""
    curve = _curve(estimate)
    if not hasattr(curve, "components"):
        raise InputError("Only a fit of a formula or a function by `fit` has components.")
    return curve.components(_fitted_predictors(estimate) if new is None else new, estimate.params)  # type: ignore[no-any-return]


def _curve(estimate: Estimate) -> Curve:
    if estimate.curve is None:
        raise InputError(
            "This fit has no function of x to predict with: it was made from residuals, or "
            "its function could not be stored with it."
        )
    return estimate.curve


def _fitted_predictors(estimate: Estimate) -> Any:
    estimate.fitted()  # which checks that the data are unchanged
    own = getattr(estimate.curve, "x", None)
    return dict(estimate.describe().predictors) if own is None else own


def scatter_of_new(
    estimate: Estimate, new: Any, shape: tuple[int, ...], sigma: Any, weights: Any
) -> Any:
    """Return the standard deviation of each new observation about the curve."""
    data, about = estimate.observations, estimate.describe()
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
    if not data.scatter.size:
        return noise
    with np.errstate(divide="ignore"):
        own = np.reshape(data.scatter**-0.5 if data.sigma is None else data.sigma, data.shape)
    if new is None:
        return noise * own
    width = len(about.responses) or 1
    columns = np.where(data.used, own.ravel(), math.nan).reshape(-1, width).T
    if (np.fmin.reduce(columns, 1) == (constant := np.fmax.reduce(columns, 1))).all():
        return noise * (constant if width > 1 else constant[0])
    option = "sigma" if data.absolute else "weights"
    if about.scatter and about.scatter in _names(new):
        options = {"sigma": None, "weights": None, option: about.scatter}
        return scatter_of_new(estimate, new, shape, **options)
    if (
        not about.groups
        and len(about.predictors) == 1
        and about.predictors[0][1].size * width == data.count
    ):
        (name, x), rows = about.predictors[0], shape[:-1] if width > 1 else shape
        at = _for_new_rows(name if _names(new) else new, name, new, rows, signed=True)
        between = [_interpolated(x.ravel(), column, at) for column in columns]
        return noise * np.stack(between, axis=-1).reshape(shape)
    raise InputError(
        f"A prediction band needs the {option} of the new observations, since those of the data "
        f"vary. Give {option}=... to predict."
    )


def _names(new: Any) -> Any:
    fields = getattr(getattr(new, "dtype", None), "names", None)
    return list(new if isinstance(new, Mapping) else fields or getattr(new, "columns", ()))


def _for_new_rows(
    given: Any, role: str, new: Any, shape: tuple[int, ...], *, signed: bool = False
) -> Array:
    """Return an option that is a number, an array or the name of a column, for each new row."""
    if isinstance(given, str):
        from betahat.data.table import as_table
        from betahat.models.squares.formula import column_named

        direct = isinstance(new, Mapping) and given in new
        given = new[given] if direct else column_named(as_table(new, (given,)), given)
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
    distinct, group, counts = np.unique(x, return_inverse=True, return_counts=True)
    variances = np.bincount(group, deviations**2) / counts
    return np.where(np.isnan(at), math.nan, np.sqrt(np.interp(at, distinct, variances)))
