"""Predictions, their components, and bands for the curve or for new observations."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.options import check_level
from betahat.inference.estimate import Curve, Estimate, scaled
from betahat.inference.uncertainty.new_noise import scatter_of_new
from betahat.inference.uncertainty.propagation import Slopes, propagated
from betahat.inference.uncertainty.wald import quantile
from betahat.models.slopes import exact_slopes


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
        if sigma is weights is None and (
            own := getattr(estimate.objective, "prediction_limits", None)
        ):
            check_level(level)
            return values, *own(values, errors, level)
        errors = np.hypot(errors, scatter_of_new(estimate, new, np.shape(values), sigma, weights))
    reach = quantile(estimate, level) * errors
    return values, values - reach, values + reach


def with_errors(estimate: Estimate, new: Any) -> tuple[Any, Any]:
    """Return the model's values and their standard errors, at the fitted rows if `new` is None."""
    curve = _curve(estimate)
    if new is None:
        values, errors = with_errors(estimate, _fitted_predictors(estimate))
        if np.ndim(values):
            return values, errors
        shape = estimate.observations.shape  # of a model with no predictor
        return np.full(shape, values), np.full(shape, errors)
    values = curve.predict(new, estimate.params)
    if hasattr(curve, "unit_errors"):
        return values, scaled(curve.unit_errors(new, estimate.params), estimate.noise_level())[()]

    def slopes() -> Slopes | None:
        if not hasattr(curve, "call_at"):
            return None
        call = curve.call_at(new, estimate.params)
        point = call.parameters.select(estimate.params)
        return Slopes(call.parameters.free_places, exact_slopes(call, point))

    return values, propagated(estimate, partial(curve.predict, new), slopes)[()]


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
