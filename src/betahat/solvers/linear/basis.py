"""A dense solution in the design's own columns, where predictions suffer no cancellation."""

from typing import Any, NamedTuple

import numpy as np

from betahat.core.values import Array
from betahat.linalg.sparse import PANEL_SIZE
from betahat.solvers.linear.design import Design, at, columns_to_user_basis, panel
from betahat.solvers.linear.passes import residuals_at


class Basis(NamedTuple):
    """New rows hold what the design was made from: a matrix's entries, or the variables.

    Attributes:
        x: for each right-hand side, the high parts, the low parts, and the user's coefficients.
        root: W, with W W^T the covariance.
    """

    design: Design
    x: Array
    root: Array

    def user_root(self) -> Array:
        """Return W for the user's coefficients. It has a column for each unit of rank."""
        return columns_to_user_basis(self.design, self.root)

    def covariance(self) -> Array:
        root = self.user_root()
        return np.asarray(root @ root.T)

    def errors(self) -> Array:
        return np.asarray(np.hypot.reduce(self.user_root(), axis=1))

    def values_at(self, rows: Array) -> Array:
        """Return the fitted values at new rows, for each right-hand side."""
        design, zeros = at(self.design, rows), np.zeros(len(rows))
        if not len(rows):
            return np.empty((len(self.x), 0))
        return 0.0 - np.array([residuals_at(design, zeros, x[0], x[1]) for x in self.x])

    def errors_at(self, rows: Array) -> Array:
        design, errors = at(self.design, rows), np.empty(len(rows))
        height = PANEL_SIZE // len(self.root) + 1
        for first in range(0, len(rows), height):
            part = panel(design, first, min(height, len(rows) - first)) @ self.root
            errors[first : first + height] = np.linalg.norm(part, axis=1)
        return errors

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave the data behind."""
        return Basis, (at(self.design, np.empty((0, 0))), self.x, self.root)
