"""What `lstsq` and `polyfit` share: from a linear model and its data to a `Fit`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import warn
from betahat.core.values import Array, Layout
from betahat.inference.estimate import Description
from betahat.inference.linear import LinearCurve, LinearEstimate, linear_notes
from betahat.models.linear import LinearModel, Polynomial
from betahat.models.observations import NOTHING, Labels, Mask, Observations, set_weights
from betahat.models.snapshot import LARGE, Seal, floats
from betahat.results.fit import Fit
from betahat.solvers.scans import all_finite
from betahat.solvers.weighting import Weighting

_COVARIANCE = int(Weighting.COVARIANCE)


def fit_linear(model: LinearModel, rows: Any, response: Any, sigma: Any, weights: Any) -> Fit:
    """Fit the model to a response, or to each of its columns."""
    data = _observe(model, rows, response, sigma, weights)
    outcome = _Outcome(model, rows, data)
    curve, layout, first = outcome.curve, model.layout, outcome.curve.parts[0]
    if curve.shape:
        layout = Layout(layout.names, [curve.shape] * layout.size)
    norm, rank = math.hypot(*curve.norms), data.nobs - sum(curve.dofs)
    estimate = LinearEstimate(
        layout,
        curve.params(),
        NOTHING,
        outcome.covariance,
        norm * norm,
        rank,
        data,
        outcome.fitted,
        outcome.describe,
        curve,
        "compiled",
        first.method,
    )
    del estimate.unit_errors  # until they are asked for
    if data.notes or rank < layout.size or 0 in curve.dofs:
        estimate.notes = (*data.notes, *linear_notes(curve))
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


class _Outcome:
    """Solves, and then works out on request what most callers never ask for."""

    __slots__ = ("_data", "_fitted", "_seal", "_x", "curve")

    def __init__(self, model: LinearModel, rows: Any, data: Observations) -> None:
        self.curve, self._data = LinearCurve(model, data.shape[1:], data.absolute), data
        self._x = rows if type(model) is Polynomial and rows.shape[1] == 1 else NOTHING
        self._seal = Seal([data.y, data.scatter, self._x]) if data.count > LARGE else None
        #: Kept only where the solutions' residuals do not give it.
        self._fitted: Array | None = None
        right = _sides(data.y, data)
        if not data.weighting:
            self.curve.add(model.solve(rows, right, NOTHING))
        elif data.weighting == _COVARIANCE:
            used = _some(data.used)
            lower = data.scatter.reshape(data.count, -1)[np.ix_(used, used)]
            self.curve.add(model.solve_correlated(rows[used], right[:, used], lower))
            self._fitted = self.curve.parts[0].values_at(rows)
        else:
            self._solve_weighted(rows, right, _sides(_weights(data), data))

    def _solve_weighted(self, rows: Any, right: Array, weights: Array) -> None:
        model, shared = self.curve.model, (weights[1:] == weights[0]).all()
        if shared and weights[0].all():
            self.curve.add(model.solve(rows, right, weights[0]), weights[0])
            return
        self._fitted = np.empty(right.shape)
        for first in range(1 if shared else len(right)):
            sides, used = slice(first, None if shared else first + 1), _some(weights[first] > 0)
            kept, own = right[sides].compress(used, axis=1), weights[first, used]
            solved = model.solve(rows[used], kept, own)
            self.curve.add(solved, own)
            self._fitted[sides, used] = kept - solved.residuals
            self._fitted[sides, ~used] = solved.values_at(rows[~used])

    def fitted(self) -> Array:
        if self._seal:
            self._seal.check()
        if self._fitted is not None:
            return self._fitted.T.ravel()
        return self._data.y - np.vstack([part.residuals for part in self.curve.parts]).T.ravel()

    def covariance(self) -> Array:
        curve, data = self.curve, self._data
        correlations = np.eye(len(curve.norms))
        if len(curve.norms) > len(curve.parts) and not data.absolute:
            # Responses measured on the same rows share their noise as their residuals do.
            residuals = _sides(data.weighted(self.fitted())[0], data)
            directions = residuals / np.array([norm or 1.0 for norm in curve.norms])[:, None]
            correlations = directions @ directions.T
            np.fill_diagonal(correlations, 1)
        return curve.covariance(correlations)

    def describe(self) -> Description:
        model = self.curve.model
        x_name, y_name = model.arguments
        predictors = ((x_name, self._x[:, 0]),) if self._x.size else ()
        return Description(model.title, model.formula(), y_name, predictors)


def _sides(values: Array, data: Observations) -> Array:
    """Return values that are laid out as the flat response is, with a row for each response."""
    if len(data.shape) == 1:
        return values[None]
    return np.ascontiguousarray(values.reshape(data.shape).T)


def _weights(data: Observations) -> Array:
    """Return the weight of each observation, which is zero for one that is left out."""
    weights = data.scatter if data.scatter.size else np.ones(data.count)
    if data.absolute:
        with np.errstate(all="ignore"):
            weights = 1 / (weights * weights)
    if data.nobs < data.count:
        weights = np.where(data.used, weights, 0.0)
    if data.absolute and np.count_nonzero((weights > 0) & (weights < math.inf)) < data.nobs:
        raise InputError("sigma is too large or too small to square. Change the data's units.")
    return weights


def _some(used: Mask) -> Mask:
    if not used.any():
        raise InputError("No row is left to fit: each has a missing value or no weight.")
    return used
