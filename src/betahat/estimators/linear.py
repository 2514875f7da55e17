"""What `lstsq` and `polyfit` share: from a linear model and its data to a `Fit`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import warn
from betahat.core.values import Array
from betahat.inference.linear.estimate import LstsqEstimate
from betahat.models.linear.model import LinearModel
from betahat.models.observations import Labels, Observations, set_weights
from betahat.models.snapshot import floats
from betahat.results.fit import Fit
from betahat.solvers.scans import all_finite
from betahat.solvers.squares.weighting import Weighting

_COVARIANCE = int(Weighting.COVARIANCE)


def fit_linear(model: LinearModel, rows: Any, response: Any, sigma: Any, weights: Any) -> Fit:
    """Fit the model to a response, or to each of its columns."""
    estimate = LstsqEstimate(model, rows, _observe(model, rows, response, sigma, weights))
    if estimate.notes:
        warn(estimate.notes)
    return Fit(estimate)


def _observe(
    model: LinearModel, rows: Any, response: Any, sigma: Any, weights: Any
) -> Observations:
    """Check the data, and leave out the rows in which anything is missing."""
    x_name, y_name = model.arguments
    y, count = floats(response, y_name), rows.shape[0]
    if y.shape[:1] != (count,) or y.ndim > 2:
        raise InputError(
            f"{x_name} has {count:,} rows, so {y_name} must have shape ({count},), or ({count}, k) "
            f"for k responses, and not {y.shape}."
        )
    if not y.size:
        raise InputError("There are no data to fit.")
    flat = y.reshape(-1) if y.ndim > 1 else y
    data = Observations(flat, y.shape, y.size, y.size)
    complete = all_finite(rows.ravel("K") if type(rows) is np.ndarray else rows.data)
    if complete and sigma is None and weights is None and all_finite(flat):
        return data
    sides = y.size // count
    labels = Labels(y_name, row=lambda i: f"row {i // sides}")
    per_row = {y_name: flat} | ({} if complete else {x_name: np.repeat(_flaws(rows), sides)})
    for name, values in per_row.items():
        if np.isinf(values).any():
            raise InputError(f"{name} is infinite at {labels.rows(np.isinf(values))}.")
    gaps = {name: mask for name, values in per_row.items() if (mask := np.isnan(values)).any()}
    sigma, weights = (v if v is None else _by_row(v, y) for v in (sigma, weights))
    set_weights(data, sigma, weights, gaps, labels)
    if data.weighting == _COVARIANCE and sides > 1:
        raise InputError(f"A covariance matrix as sigma needs {y_name} to have a single column.")
    return data


def _flaws(rows: Any) -> Array:
    """Return infinity for each row that holds one, else NaN for each that holds that, else 0."""
    if type(rows) is np.ndarray:
        places, columns = np.nonzero(~np.isfinite(rows))
        values = rows[places, columns]
    else:
        places, values = rows.tocoo().row, rows.data
    flaws = np.zeros(rows.shape[0])
    flaws[places[np.isnan(values)]] = math.nan
    flaws[places[np.isinf(values)]] = math.inf
    return flaws


def _by_row(scatter: Any, y: Array) -> Any:
    """Make a vector of sigmas or weights run down the rows of a response with several columns."""
    if y.ndim == 2 and np.shape(scatter) == y.shape[:1]:
        return floats(scatter, "sigma or weights")[:, None]
    return scatter
