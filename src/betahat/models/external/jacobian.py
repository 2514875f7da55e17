"""A Jacobian with known errors: what it can tell apart, and how it is carried along a step."""

from __future__ import annotations

import numpy as np

from betahat.core.values import Array, Mask

#: A singular value under this many times the Jacobian's own error may well be zero.
RESOLVED = 2.0


class Jacobian:
    """The weighted derivatives, less the directions that their errors could explain.

    Attributes:
        rows: one for each parameter.
        measured: `rows` as they were found, with all directions.
        errors: the norm of the error in each row.
        sizes: how far each parameter would have to move to have changed much.
        effects: the change in the outputs that such a move would make.
        idle: the parameters that had no effect.
        null: rows of joint moves of the others that have none.
        rank, firm_rank: how many directions are kept, and how many of those are beyond doubt.
        blur: the relative error of the weakest direction that is kept.
    """

    def __init__(self, x: Array, rows: Array, errors: Array, steps: Array, sizes: Array) -> None:
        """The differences were taken at `x`, with these `steps`."""
        self._x, self.measured, self.steps, self.sizes = x, rows, steps, sizes
        self.effects: Array = np.linalg.norm(rows, axis=1) * sizes
        self.idle: Mask = self.effects == 0
        self.errors = np.where(self.idle, 1, errors)
        # With every row scaled to an error of 1, so is every combination of unit length.
        scaled = (rows / self.errors[:, None])[~self.idle]
        directions, singular, _ = np.linalg.svd(scaled, full_matrices=len(scaled) > rows.shape[1])
        self.rank = int((singular > RESOLVED).sum())
        self.firm_rank = int((singular > 10 * RESOLVED).sum())
        self.blur = 1 / singular[self.rank - 1] if self.rank else 0.0
        self.null = np.zeros((len(scaled) - self.rank, len(rows)))
        self.null[:, ~self.idle] = directions.T[self.rank :] / self.errors[~self.idle]
        self.rows = self._without_null(rows)

    def _without_null(self, rows: Array) -> Array:
        return np.asarray(rows - (self.null * self.errors**2).T @ (self.null @ rows))

    def roughness(self) -> float:
        """Return the largest relative error of a row."""
        return float(max((self.errors * self.sizes)[~self.idle] / self.effects[~self.idle]))

    def spans(self, x: Array) -> bool:
        """Say whether a point is so near that the differences hold for it just as well."""
        return bool((abs(x - self._x) <= self.steps).all())

    def update(self, step: Array, change: Array) -> None:
        """Make the least change that reproduces a step (Broyden, 1965)."""
        share = np.where(self.idle, 0, step / self.sizes**2)
        miss = change - step @ self.rows
        self.rows = self._without_null(self.rows + np.outer(share / (share @ step), miss))

    def correction(self, residuals: Array) -> Array:
        """Return the shortest Gauss-Newton step for these residuals, or for each row of them."""
        left, singular, right = np.linalg.svd(self.rows * self.sizes[:, None], full_matrices=False)
        kept = slice(self.rank)
        return np.asarray(-(residuals @ right[kept].T / singular[kept]) @ left.T[kept] * self.sizes)

    def tethers(self) -> Array:
        """Return more columns, each a weak penalty on a step's part along one null direction.

        Of all the steps that do equally well, the solver then takes the shortest, and so nothing
        drifts. They are weak so as not to hinder a step that a bound forces out of its way.
        """
        if not (self.rank and len(self.null)):
            return np.empty((len(self.rows), 0))
        weakest = np.linalg.svd(self.rows * self.sizes[:, None], compute_uv=False)[self.rank - 1]
        basis = np.linalg.qr((self.null / self.sizes).T)[0] * ~self.idle[:, None]
        return np.asarray(0.03 * weakest * basis / self.sizes[:, None])
