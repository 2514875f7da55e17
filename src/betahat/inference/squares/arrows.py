"""The arrow-shaped factor of a grouped fit's Jacobian, and the covariance that it gives."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from betahat.core.values import Array
from betahat.inference.uncertainty.covariance import covariance
from betahat.models.observations import Observations
from betahat.models.squares.groups import Groups
from betahat.solvers.squares import arrow

#: A unit column this near to the span of those before it depends on them.
DEPENDENT = 1e-11


class Arrow:
    """The factor R of [J r] at the point x. Rows and parameters are in the order of `Groups`.

    Attributes:
        norms, gradient: the lengths of J's columns, and J^T r.
    """

    def __init__(self, groups: Groups, data: Observations, x: Array) -> None:
        self._groups, self.x, code = groups, x, groups.compiled
        self._heads, self._square = np.empty(groups.shape), np.empty(groups.shape[2:] * 2)
        self.values = np.empty(data.count)
        self.cost = arrow.factorise(
            (code.routine.prepare, code.routine.rows, code.inputs, code.cells),
            (data.y, data.scatter, data.weighting),
            groups.cells,
            *(x, self._heads, self._square, self.values),
        )
        self.norms, self.gradient = np.empty((2, len(x)))
        arrow.measure(self._heads, self._square, self.norms, self.gradient)

    def _restrained(self, stiffness: Array) -> tuple[Array, Array]:
        heads, square = self._heads.copy(), self._square.copy()
        arrow.restrain(heads, square, stiffness)
        return heads, square

    def step(self, stiffness: Array) -> Array:
        """Return the step that minimises |J step + r|^2 + |stiffness * step|^2."""
        step = np.empty(len(stiffness))
        arrow.solve(*self._restrained(stiffness), step)
        return step

    def fall(self, step: Array) -> float:
        """Return the fall in cost that the linear model expects of a step."""
        return arrow.predicted_fall(self._heads, self._square, step)

    def inverse(self) -> Inverse | None:
        """Invert R, or return None if the shared parameters are not all determined."""
        (count, own, _), outer = self._groups.shape, self._groups.unsorted
        shared_norms = self.norms[count * own :]
        held, unknown = self._undetermined()
        stiffness: Any = np.append(np.where(held, math.inf, 0), 0 * shared_norms)
        heads, square = self._restrained(stiffness)
        tail = square[own:-1, own:-1]
        if not (abs(tail.diagonal()) > 1e3 * DEPENDENT * shared_norms).all():
            return None
        blocks, shared = np.linalg.inv(heads[:, :, :own]) * ~held[:, :, None], np.linalg.inv(tail)
        coupling = -(blocks @ heads[:, :, own:-1]).reshape(count * own, len(shared)) @ shared
        spine = np.concatenate([coupling, shared]).T
        variances = np.append(
            np.where(unknown, math.inf, (blocks**2).sum(axis=2)), 0 * shared_norms
        )
        errors = np.sqrt(variances + (spine**2).sum(axis=0))
        places = self._groups.places[: count * own].reshape(count, own)
        return Inverse(outer(errors), len(errors) - int(held.sum()), blocks, places, outer(spine))

    def _undetermined(self) -> tuple[Any, Any]:
        """Mark the groups' own parameters that add nothing to the rank, and all those tangled."""
        count, own, _ = self._groups.shape
        x, norms = (v[: count * own].reshape(count, own) for v in (abs(self.x), self.norms))
        idle = (norms < 1e-150) | ((x > 0) & (norms * x < 1e-20 * math.sqrt(self.cost)))
        held = idle | (abs(self._heads.diagonal(0, 1, 2)) <= DEPENDENT * norms)
        unknown = held.copy()
        for group in np.flatnonzero((held & ~idle).any(axis=1)):
            r = self._heads[group, :, :own]
            unknown[group] |= covariance(r, norms[group], idle[group], DEPENDENT).tangled
        return held, unknown


class Inverse(NamedTuple):
    """R^-1, in the order of the free parameters.

    Attributes:
        blocks, places: its triangle for each group, and where that group's parameters are.
        spine: its columns for the shared parameters, as rows.
    """

    errors: Array
    rank: int
    blocks: Array
    places: Any
    spine: Array

    def moves(self, sizes: Array, apart: Any) -> tuple[Array, Array]:
        """Return the rows of R^-T, and moves of these sizes in the undetermined parameters.

        Only the groups with a parameter at the places `apart` have rows of their own. The others
        share theirs, which is the same to any value that depends on just one group.
        """
        own = self.places.shape[1]
        kept = np.isin(self.places, apart).any(axis=1)
        rows = (own * kept * np.cumsum(kept))[:, None] + np.arange(own)
        root, null = np.zeros((2, rows.max() + 1, len(self.errors)))
        root[rows[:, None, :], self.places[:, :, None]] = self.blocks
        null[rows, self.places] = np.where(np.isinf(self.errors), sizes, 0)[self.places]
        return np.concatenate([root, self.spine]), null[null.any(axis=1)]

    def covariance(self) -> Array:
        """Return (J^T J)^-1, with infinite variances for the parameters that are undetermined."""
        matrix, unknown = self.spine.T @ self.spine, np.flatnonzero(np.isinf(self.errors))
        matrix[self.places[:, :, None], self.places[:, None, :]] += self.blocks @ self.blocks.mT
        matrix[unknown] = matrix[:, unknown] = math.nan
        matrix[unknown, unknown] = math.inf
        return matrix
