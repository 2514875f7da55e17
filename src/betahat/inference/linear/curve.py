"""A linear model with its data and solutions: its coefficients, predictions and their errors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from betahat.core.values import Array
from betahat.inference.linear.responses import Responses
from betahat.models.linear.model import LinearModel
from betahat.models.observations import Observations
from betahat.models.snapshot import LARGE, Seal
from betahat.solvers.linear.solution import Solved

#: A new row breaks a dependency among the columns if this share of its terms fails to cancel.
_ESTIMABLE = 1e-7


class LinearCurve:
    """Errors are at a pooled noise level of 1. In `params` the response varies fastest.

    Attributes:
        x: the rows that were fitted.
    """

    __slots__ = ("_seal", "model", "responses", "x")

    def __init__(self, model: LinearModel, rows: Any, data: Observations) -> None:
        self.model, self.x, self.responses = model, rows, Responses(model, rows, data)
        self._seal = None
        if type(rows) is not np.ndarray:  # a sparse matrix is always a copy
            self._seal = Seal([data.y, data.scatter])
        elif rows.size > LARGE or data.count > LARGE:
            self._seal = Seal([data.y, data.scatter, rows.ravel("K")])

    def check(self) -> None:
        """Raise an error if the data, being too large to copy, have since been changed."""
        if self._seal:
            self._seal.check()

    def params(self) -> Array:
        """Return the coefficients, with NaN for those that are aliased."""
        parts = self.responses.parts
        if len(self.responses.norms) == 1 and not parts[0].dependencies:
            return parts[0].coefficients[0]  # type: ignore[no-any-return]
        return np.vstack([_marked(part.coefficients.copy(), part) for part in parts]).T.ravel()

    def errors(self) -> Array:
        errors = [_marked(part.spread.errors(), part) for part in self.responses.parts]
        return (np.transpose(errors) * self.responses.relative_noise()).ravel()

    def covariance(self) -> Array:
        self.check()
        parts, noise = self.responses.parts, self.responses.relative_noise()
        between, size = self.responses.correlations() * noise * noise[:, None], len(noise)
        if len(parts) == 1:
            matrix = np.kron(parts[0].spread.covariance(), between)
        else:
            matrix = np.zeros((self.model.layout.size * size,) * 2)
            for k, part in enumerate(parts):
                matrix[k::size, k::size] = part.spread.covariance() * between[k, k]
        errors = self.errors()
        unknown = np.flatnonzero(~np.isfinite(errors))
        matrix[unknown] = matrix[:, unknown] = math.nan
        matrix[unknown, unknown] = errors[unknown]
        return np.asarray(matrix, float)

    def predict(self, new: Any, params: Array) -> Any:
        """Evaluate in the solver's basis, since the user's coefficients may cancel."""
        rows, shape = self.model.new_rows(new)
        values = np.vstack([part.values_at(rows) for part in self.responses.parts]).T
        change = np.nan_to_num(params - self.params())
        if change.any():
            values += self.model.matrix(rows) @ change.reshape(-1, values.shape[1])
        return values.reshape(shape + self.responses.data.shape[1:])[()]

    along = predict

    def unit_errors(self, new: Any, params: Array) -> Array:
        """Return the errors of `predict`, which are infinite where its value is arbitrary."""
        rows, shape = self.model.new_rows(new)
        with np.errstate(over="ignore", invalid="ignore"):  # at a row that is not finite
            errors = np.transpose([self._errors_at(rows, p) for p in self.responses.parts])
        errors = errors * self.responses.relative_noise()
        return errors.reshape(shape + self.responses.data.shape[1:])

    def _errors_at(self, rows: Any, part: Solved) -> Array:
        errors = part.errors_at(rows)
        if not part.dependencies:
            return errors
        matrix = self.model.matrix(rows)
        matrix = matrix if type(matrix) is np.ndarray else matrix.tocsc()
        for columns, null in part.dependencies.values():
            involved = matrix[:, columns]
            errors[abs(involved @ null) > _ESTIMABLE * (abs(involved) @ abs(null))] = math.inf
        return errors


def _marked(values: Array, part: Solved) -> Array:
    values[..., list(part.dependencies)] = math.nan
    return values
