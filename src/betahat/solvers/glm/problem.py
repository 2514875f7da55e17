"""A generalised linear model as the solvers see it, and what they return."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from betahat.core.values import Array, Mask
from betahat.linalg.triangular import Dependencies, Root
from betahat.solvers.glm.matrices import Matrix, root_of
from betahat.solvers.glm.sweeps import DEVIANCE, PEARSON, tabulate

EMPTY = np.empty(0)


class Law(NamedTuple):
    """A family with its link.

    Attributes:
        code: the addresses of `prepare` and `rows`, and the cells of scratch that they need.
        owner: keeps that code alive.
        unit: the natural size of a change in eta, or 0 if it is that of eta itself.
        means, etas: the least and greatest means, and the values of eta that give them.
        anchor: turns responses and their weights into values of eta that would nearly fit them.
        linear: whether this is least squares.
    """

    code: tuple[int, int, int]
    owner: object
    theta: float
    canonical: bool
    unit: float
    means: tuple[float, float]
    etas: tuple[float, float]
    anchor: Callable[[Array, Array], Array]
    linear: bool

    def inside(self, eta: Array) -> Array:
        """Bring back any eta that is infinite, or that rounding has put on or over an edge."""
        low, high = np.clip(sorted(self.etas), -1e300, 1e300)
        return np.clip(eta, low + 2e-16 * abs(low) + 1e-100, high - 2e-16 * abs(high) - 1e-100)

    def output(self, which: int, eta: Array, y: Array) -> Array:
        """Return one of the outputs that `sweeps` lists, at a prior weight of 1."""
        return np.asarray(tabulate(self.code, self.theta, eta, y, EMPTY, np.array([which]))[0])


class Problem(NamedTuple):
    """Every entry of `x` and `offset` is finite. A row of no weight is left out, whatever its y.

    `weights` and `offset` may be empty.
    """

    x: Matrix
    y: Array
    weights: Array
    offset: Array
    law: Law

    def prior(self) -> Array:
        return self.weights if self.weights.size else np.ones(len(self.y))

    def eta(self, coefficients: Array) -> Array:
        product: Array = self.x @ coefficients
        return product + self.offset if self.offset.size else product

    def weighted(self, values: Array) -> Array:
        """Return values for each row times its weight, and zero where that is zero."""
        if not self.weights.size:
            return values
        return np.where(self.weights > 0, values, 0) * self.weights

    def without(self, rows: Mask) -> Problem:
        """Return the problem with these rows left out."""
        return self._replace(weights=np.where(rows, 0, self.prior()))

    def table(self, eta: Array, *wanted: int) -> Array:
        """Return some of the outputs that `sweeps` lists, each `weighted`."""
        return tabulate(self.law.code, self.law.theta, eta, self.y, self.weights, np.array(wanted))

    def totals(self, eta: Array) -> tuple[float, float]:
        """Return the deviance and Pearson's statistic."""
        deviance, pearson = self.table(eta, DEVIANCE, PEARSON).sum(axis=1).tolist()
        return deviance, pearson

    def extremes(self, *, reachable: bool) -> Array:
        """Return -1 for rows that want the least mean, 1 for the greatest, and 0 for the others.

        A mean is `reachable` if a finite eta gives it.
        """
        (low, high), sides = self.law.means, np.zeros(len(self.y))
        if math.isfinite(self.law.etas[0]) == reachable:
            sides[self.y <= low] = -1
        if math.isfinite(self.law.etas[1]) == reachable:
            sides[self.y >= high] = 1
        return np.where(self.weights > 0, sides, 0) if self.weights.size else sides

    def plain_root(self) -> Root:
        """Factor the rows of X that are in use, without their weights."""
        return self.root(self.prior() > 0)

    def root(self, weights: Array | Mask, basis: Array | None = None) -> Root:
        """Factor X, or X times a basis, with these weights on its rows."""
        return root_of(self.x, np.asarray(weights, float), basis)


class Separation(NamedTuple):
    """How the likelihood rises without limit.

    Attributes:
        rows: those that are fitted perfectly in the limit.
        direction: of the coefficients. It moves all of those rows, and no other.
        null: has a column for each way in which the other rows leave the coefficients free.
        causes: marks a few columns that are enough to separate the rows.
    """

    rows: Mask
    direction: Array
    null: Array
    causes: Mask


@dataclass(slots=True)
class Optimum:
    """The best point found.

    Attributes:
        coefficients: all finite. Aliased ones are zero, and with `separation` they are one of the
            best fits to the other rows.
        root: W, with W W^T the covariance at a dispersion of 1.
        failure: why this is not the optimum, if it is not.
        at_edge: the rows whose means are at a limit that finite coefficients reach.
        residuals: exact ones, from least squares.
        rival: the deviance at a lesser optimum, if the usual start leads to one.
    """

    coefficients: Array
    root: Array
    deviance: float
    pearson: float
    passes: int
    failure: str = ""
    dependencies: Dependencies = field(default_factory=dict)
    separation: Separation | None = None
    at_edge: Mask | None = None
    residuals: Array | None = None
    rival: float | None = None

    @property
    def rank(self) -> int:
        return len(self.coefficients) - len(self.dependencies)
