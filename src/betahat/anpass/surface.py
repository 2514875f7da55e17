"""The least-squares polynomial through the energies, and its expansion about any origin."""

import math
from typing import NamedTuple

import numpy as np

from betahat.anpass.points import Points
from betahat.core.values import Array, Mask
from betahat.linalg.normal import factor
from betahat.linalg.refinement import solve_sparse
from betahat.linalg.sparse import Sparse


class Origin(NamedTuple):
    """A geometry and an energy to measure from: ANPASS's bias, or "long line"."""

    point: Array
    energy: float


class Surface:
    """The fit of the terms, taken about an origin, to the points.

    Wherever the table of terms allows the origin to move, the fit is made about the middle of the
    grid instead and re-expanded afterwards. There the design matrix is sparse and well conditioned,
    and on a symmetric grid its columns are orthogonal unless their powers have the same parities.
    """

    def __init__(self, points: Points, origin: Origin) -> None:
        self.points, self.terms = points, points.terms
        self._constant = self.terms.degrees == 0
        used = points.in_use
        self.low: Array = used.min(axis=0)
        self.high: Array = used.max(axis=0)
        self.middle = _medians(used)
        lowest = float(points.energies[points.weights > 0].min())
        self.centre = Origin(
            np.where(self.terms.shiftable, self.middle, origin.point),
            lowest if self._constant.any() else origin.energy,
        )
        self.design = self.terms.design(points.displacements - self.centre.point)
        unweighted = (points.weights == 1).all()
        weighted = self.design if unweighted else self.design.scaled_rows(np.sqrt(points.weights))
        self.normal = factor(weighted, self.terms.parities)
        self.coefficients, self.residuals = self.solve(points.energies)
        self.rss = float(points.weights @ self.residuals**2)
        self.dof: int = len(used) - self.terms.size + len(self.normal.dependencies)

    @property
    def noise(self) -> float:
        """The estimated standard deviation of an energy of weight 1."""
        return math.sqrt(self.rss / self.dof) if self.dof else math.nan

    def solve(self, energies: Array) -> tuple[Array, Array]:
        """Return the coefficients about the centre, and the residuals, for any energies."""
        heights, weights = energies - self.centre.energy, self.points.weights
        refined = solve_sparse(self.design, self.normal, heights, weights)
        return refined.solution[0], refined.residuals

    def reaches(self, origin: Origin) -> bool:
        """Whether a fit about this origin would give the same polynomial."""
        moved = origin.point != self.centre.point
        same_level = self._constant.any() or origin.energy == self.centre.energy
        return bool(self.terms.shiftable[moved].all() and same_level)

    def outside(self, point: Array) -> Mask:
        """Return the coordinates in which a point lies beyond the grid."""
        return (point < self.low) | (point > self.high)

    def at(self, point: Array) -> tuple[float, Array, Array]:
        """Return the energy, its gradient and its Hessian."""
        offset = point - self.centre.point
        height, gradient, hessian = self.terms.derivatives(self.coefficients, offset)
        return self.centre.energy + height, gradient, hessian

    def expansion(self, origin: Origin) -> Array:
        """Return the coefficients about an origin that the surface `reaches`."""
        coefficients = self._shift(origin).times(self.coefficients)
        coefficients[self._constant] += self.centre.energy - origin.energy
        return coefficients

    def errors(self, origin: Origin) -> Array:
        """Return the standard errors of the `expansion`: infinite where it is not determined."""
        shift = self._shift(origin)
        errors = self.noise * np.sqrt(self.normal.variances(shift))
        errors[shift.times(self.undetermined.astype(float)) != 0] = np.inf
        return errors

    @property
    def undetermined(self) -> Mask:
        """The terms that take part in a combination which vanishes at every point."""
        involved = np.zeros(self.terms.size, bool)
        for columns, _ in self.normal.dependencies.values():
            involved[columns] = True
        return involved

    def _shift(self, origin: Origin) -> Sparse:
        return self.terms.shift(origin.point - self.centre.point)


def _medians(x: Array) -> Array:
    """Return a middle value of each column, one that occurs in it."""
    if (2 * np.maximum((x < 0).sum(axis=0), (x > 0).sum(axis=0)) < len(x)).all():
        return np.zeros(x.shape[1])  # the usual grid, found without sorting
    return np.asarray(np.sort(x, axis=0)[len(x) // 2])
