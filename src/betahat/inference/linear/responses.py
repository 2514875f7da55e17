"""Solve a linear model for each column of its response, on the rows that each one has."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array, Mask
from betahat.models.linear.model import LinearModel
from betahat.models.observations import NOTHING, Observations
from betahat.solvers.linear.solution import Solved
from betahat.solvers.squares.weighting import Weighting
from betahat.solvers.triangular import length


class Responses:
    """The solutions, and how far each response lies from its own.

    Attributes:
        parts: one solution for all the responses, or one each if their rows or weights differ.
        norms, dofs: each response's weighted residual norm, and its degrees of freedom.
    """

    __slots__ = ("_fitted", "data", "dofs", "norms", "parts")

    def __init__(self, model: LinearModel, rows: Any, data: Observations) -> None:
        self.data = data
        self.parts: list[Solved] = []
        self.norms: list[float] = []
        self.dofs: list[int] = []
        #: Kept only where the solutions' residuals do not give it.
        self._fitted: Array | None = None
        right = _sides(data.y, data)
        if not data.weighting:
            self._add(model.solve(rows, right, NOTHING), NOTHING)
        elif data.weighting == Weighting.COVARIANCE:
            used = _some(data.used)
            lower = data.scatter.reshape(data.count, -1)[np.ix_(used, used)]
            self._add(model.solve_correlated(rows[used], right[:, used], lower), NOTHING)
            self._fitted = self.parts[0].values_at(rows)
        else:
            self._solve_weighted(model, rows, right, _sides(_weights(data), data))

    def _solve_weighted(self, model: LinearModel, rows: Any, right: Array, weights: Array) -> None:
        shared = len(weights) == 1 or (weights == weights[0]).all()
        if shared and self.data.nobs == self.data.count:
            self._add(model.solve(rows, right, weights[0]), weights[0])
            return
        self._fitted = np.empty(right.shape)
        for first in range(1 if shared else len(right)):
            sides, used = slice(first, None if shared else first + 1), _some(weights[first] > 0)
            kept, own = right[sides].compress(used, axis=1), weights[first, used]
            solved = model.solve(rows[used], kept, own)
            self._add(solved, own)
            self._fitted[sides, used] = kept - solved.residuals
            self._fitted[sides, ~used] = solved.values_at(rows[~used])

    def _add(self, solved: Solved, weights: Array) -> None:
        residuals = solved.residuals * np.sqrt(weights) if len(weights) else solved.residuals
        self.parts.append(solved)
        for side in range(len(residuals)):
            self.norms.append(length(residuals[side]))
            self.dofs.append(residuals.shape[1] - solved.rank)

    def fitted(self) -> Array:
        if self._fitted is not None:
            return self._fitted.T.ravel()
        return self.data.y - np.vstack([part.residuals for part in self.parts]).T.ravel()

    def noise_level(self) -> float:
        """Return the noise level, pooled over the responses."""
        if self.data.absolute:
            return 1.0
        dof = sum(self.dofs)
        return math.hypot(*self.norms) / math.sqrt(dof) if dof else math.nan

    def relative_noise(self) -> Array:
        """Return each response's own noise level, as a multiple of the pooled one."""
        if self.data.absolute or not self.noise_level() > 0:
            return np.ones(len(self.norms))
        own = np.array(self.norms) / np.sqrt([dof or math.nan for dof in self.dofs])
        # An error of exactly zero would mark a parameter as fixed.
        return np.asarray(np.maximum(own / self.noise_level(), 1e-150))

    def correlations(self) -> Array:
        """Responses measured on the same rows are taken to share noise as their residuals do."""
        if len(self.parts) == len(self.norms) or self.data.absolute:
            return np.eye(len(self.norms))
        residuals = _sides(self.data.weighted(self.fitted())[0], self.data)
        directions = residuals / np.array([norm or 1.0 for norm in self.norms])[:, None]
        matrix: Array = directions @ directions.T
        np.fill_diagonal(matrix, 1)
        return matrix

    def observations(self) -> list[Observations]:
        """Return the data of each response."""
        data, rows, sides = self.data, self.data.shape[0], len(self.norms)
        if sides == 1:
            return [data]
        counts = data.used.reshape(data.shape).sum(axis=0).tolist()
        columns = ((data.y[k::sides].copy(), data.scatter[k::sides].copy()) for k in range(sides))
        return [
            Observations(y, (rows,), rows, nobs, scatter, data.weighting)
            for (y, scatter), nobs in zip(columns, counts, strict=True)
        ]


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
