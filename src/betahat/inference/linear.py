"""The uncertainty and the predictions of a linear least-squares fit."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from betahat.core.notes import Note, listing
from betahat.core.values import Array
from betahat.inference.estimate import Estimate
from betahat.models.linear import LinearModel
from betahat.models.observations import NOTHING, Observations
from betahat.solvers.linear.solution import Solved
from betahat.solvers.triangular import length


class LinearCurve:
    """A linear model with its solutions, for one response or for the columns of one.

    Attributes:
        parts: one solution for all the responses, or one each if their rows or weights differ.
        shape: that of one row of the response: () or (k,).
        norms, dofs: each response's weighted residual norm, and degrees of freedom.
        known_noise: whether weighted residuals are known to have variance 1.
    """

    __slots__ = ("dofs", "known_noise", "model", "norms", "parts", "shape")

    def __init__(self, model: LinearModel, shape: tuple[int, ...], known_noise: bool) -> None:
        self.model, self.shape, self.known_noise = model, shape, known_noise
        self.parts: list[Solved] = []
        self.norms: list[float] = []
        self.dofs: list[int] = []

    def add(self, solved: Solved, weights: Array = NOTHING) -> None:
        """Take in the solution for the next responses."""
        residuals = solved.residuals * np.sqrt(weights) if len(weights) else solved.residuals
        self.parts.append(solved)
        for side in range(len(residuals)):
            self.norms.append(length(residuals[side]))
            self.dofs.append(residuals.shape[1] - solved.rank)

    def params(self) -> Array:
        """Return the coefficients, with the response varying fastest, and NaN where aliased."""
        first = self.parts[0]
        if not (self.shape or first.dependencies):
            return first.coefficients.reshape(-1)
        return np.vstack([_marked(p.coefficients.copy(), p) for p in self.parts]).T.ravel()

    def predict(self, new: Any, params: Array) -> Any:
        """Evaluate in the solver's basis, since the user's coefficients may cancel."""
        rows, shape = self.model.new_rows(new)
        values = np.vstack([part.values_at(rows) for part in self.parts]).T
        change = np.nan_to_num(params - self.params())
        if change.any():
            values += self.model.matrix(rows) @ change.reshape(-1, len(self.norms))
        return values.reshape(shape + self.shape)[()]

    def along(self, x: Array, params: Array) -> Any:
        return self.predict(x, params)

    def unit_errors(self, new: Any) -> Any:
        """Return the errors of `predict` at a noise level of 1; infinite where it is arbitrary."""
        rows, shape = self.model.new_rows(new)
        errors = [part.spread.errors_at(rows) for part in self.parts]
        for part, part_errors in zip(self.parts, errors, strict=True):
            matrix = self.model.matrix(rows) if part.dependencies else rows
            for columns, null in part.dependencies.values():
                terms = matrix[:, columns] * null
                part_errors[abs(terms.sum(axis=1)) > 1e-7 * abs(terms).sum(axis=1)] = math.inf
        return (np.transpose(errors) * self.relative_noise()).reshape(shape + self.shape)[()]

    def coefficient_errors(self) -> Array:
        """Return the errors of `params` at a noise level of 1."""
        errors = [_marked(part.spread.errors(), part) for part in self.parts]
        return (np.transpose(errors) * self.relative_noise()).ravel()

    def covariance(self, correlations: Array) -> Array:
        """Return that of `params` at a noise level of 1, given the responses' correlations."""
        noise, size = self.relative_noise(), self.model.layout.size
        between = correlations * noise * noise[:, None]
        matrix: Array = np.zeros((size, len(noise), size, len(noise)))
        for k, part in enumerate(self.parts):
            own = part.spread.covariance()
            if len(self.parts) == 1:
                matrix = np.multiply.outer(own, between).transpose(0, 2, 1, 3)
            else:
                matrix[:, k, :, k] = own * between[k, k]
        matrix = matrix.reshape(size * len(noise), -1)
        errors = self.coefficient_errors()
        unknown = np.flatnonzero(~np.isfinite(errors))
        matrix[unknown] = matrix[:, unknown] = math.nan
        matrix[unknown, unknown] = errors[unknown]
        return matrix

    def noise_level(self) -> float:
        """Return the noise level, pooled over the responses."""
        if self.known_noise:
            return 1.0
        dof = sum(self.dofs)
        return math.hypot(*self.norms) / math.sqrt(dof) if dof else math.nan

    def relative_noise(self) -> Array:
        """Return each response's own noise level, as a multiple of the pooled one."""
        if self.known_noise or not self.noise_level() > 0:
            return np.ones(len(self.norms))
        own = np.array(self.norms) / np.sqrt([dof or math.nan for dof in self.dofs])
        # An error of exactly zero would mark a parameter as fixed.
        return np.asarray(np.maximum(own / self.noise_level(), 1e-150))


def _marked(values: Array, part: Solved) -> Array:
    values[..., list(part.dependencies)] = math.nan
    return values


class LinearEstimate(Estimate):
    """Each response has a noise level of its own. Errors are found only when they are needed,
    since for a large sparse matrix they cost far more than the solution."""

    curve: LinearCurve

    @cached_property
    def unit_errors(self) -> Array:  # type: ignore[override]
        return self.curve.coefficient_errors()

    @property
    def dof(self) -> int:
        return min(self.curve.dofs)

    def noise_level(self) -> float:
        return self.curve.noise_level()

    def r2(self) -> float:
        self.fitted()  # which checks that the data are unchanged
        total = sum(data.total_squares() for data in responses(self.observations))
        return 1 - self.rss / total if total else math.nan

    def loglik(self) -> float:
        pairs = zip(responses(self.observations), self.curve.norms, strict=True)
        return sum(Estimate.loglik(replace(self, observations=d, rss=r * r)) for d, r in pairs)

    def aic(self) -> float:
        return 2 * (self.rank + len(self.curve.norms) * (not self.known_noise) - self.loglik())


def responses(data: Observations) -> list[Observations]:
    """Return the observations in each column of the response."""
    if len(data.shape) == 1 or data.shape[1] == 1:
        return [data]
    rows, sides = data.shape
    counts = data.used.reshape(data.shape).sum(axis=0).tolist()
    columns = ((data.y[k::sides].copy(), data.scatter[k::sides].copy()) for k in range(sides))
    return [
        Observations(y, (rows,), rows, nobs, scatter, data.weighting)
        for (y, scatter), nobs in zip(columns, counts, strict=True)
    ]


def linear_notes(curve: LinearCurve) -> Iterator[Note]:
    """Say what the data do not determine."""
    names = curve.model.layout.names
    dependencies = {k: v for part in curve.parts for k, (v, _) in part.dependencies.items()}
    if dependencies:
        yield _aliased_note(names, dependencies)
    if free := sorted({k for part in curve.parts for k in part.undetermined.tolist()}):
        concerned = tuple(names[k] for k in free)
        message = (
            f"There are more columns than rows, so the data do not determine {listing(concerned)}. "
            "Of all the solutions, this is the shortest."
        )
        yield Note("undetermined", concerned, message, True)
    if not min(curve.dofs):
        message = "The fit passes through every row, so nothing is left to judge it by."
        yield Note("no_degrees_of_freedom", (), message)


def _aliased_note(names: tuple[str, ...], dependencies: dict[int, Any]) -> Note:
    causes = []
    for k, involved in sorted(dependencies.items()):
        others = listing(names[j] for j in involved if j != k)
        relation = "a combination of those" if len(involved) > 2 else "a multiple of that"
        causes.append(f"that of {names[k]} is " + (f"{relation} of {others}" if others else "zero"))
    shown = "; ".join(causes[:4]) + "; and so on" * (len(causes) > 4)
    aliased = tuple(names[k] for k in sorted(dependencies))
    message = (
        f"The columns are dependent: {shown}. So {listing(aliased)} "
        f"{'were' if aliased[1:] else 'was'} left out, and the others take up the effect."
    )
    return Note("aliased", aliased, message, True)
