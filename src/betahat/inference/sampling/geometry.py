"""The shape of the steps, learnt from a window of the burn-in.

Arrays are stacked by chain. A factor F gives steps the covariance F^T F, and has one row if that is
diagonal. Each estimate is made in the coordinates that the present factor whitens, so that a shape
too extreme to be found at once is reached over several windows.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.core.values import Array, Mask

#: With more coordinates than these, NUTS and Metropolis keep to diagonal factors.
_MAX_DENSE_NUTS, MAX_DENSE_METROPOLIS = 500, 60


def _transposed(stack: Any) -> Any:
    return stack.swapaxes(-1, -2)


def centred(record: Array) -> Array:
    """Return rows of a record as (chain, row, draw), about the mean of each chain."""
    rows = record.transpose(1, 0, 2) - record[:, :, :1].transpose(1, 0, 2)  # exactly 0 if stuck
    rows -= rows.mean(axis=2, keepdims=True)
    return rows


def square(factors: Array) -> Array:
    """Return factors as full matrices."""
    size = factors.shape[-1]
    return factors if factors.shape[-2] == size else factors * np.eye(size)


def log_volumes(factors: Array) -> Array:
    """Return the logarithm of each factor's determinant."""
    if factors.shape[-2] == 1:
        return np.asarray(np.log(factors).sum(axis=(1, 2)))
    return np.asarray(np.linalg.slogdet(factors)[1])


def from_gradients(factors: Array, positions: Array, forces: Array) -> Array:
    """Return the factors for NUTS, given centred draws and their gradients, already whitened.

    The covariance is the geometric mean of that of the draws and the inverse of that of the
    gradients. It minimises the Fisher divergence from a standard normal, and for a normal density
    it is exact from any draws that span the space, even those of a chain still on its way.
    """
    size, count = positions.shape[1:]
    dense = factors.shape[1] > 1
    columns = _transposed(factors)
    z = np.linalg.solve(columns, positions) if dense else positions / columns
    spread, stiffness = np.linalg.norm(z, axis=2), np.linalg.norm(forces, axis=2)
    moved = (spread > 0) & (spread < math.inf)
    # Where the gradient does not vary the draws must speak for themselves.
    curved = stiffness > 1e-6 * np.minimum(spread, 1)
    scale = np.where(curved, np.sqrt(spread / stiffness), spread / math.sqrt(count))
    scale = np.where(moved, scale, 1).clip(1e-6, 1e3)[:, :, None]
    diagonal: Array = scale * factors if dense else _transposed(scale) * factors
    if not (1 < size <= min(count / 1.25, _MAX_DENSE_NUTS) and moved.all()):
        return diagonal
    roots = _geometric_mean_root(z / scale, forces * scale)
    if not dense:  # a dense factor costs more, so it must do better than chance would suggest
        lengths, noise = np.linalg.svd(roots, compute_uv=False), math.sqrt(size / count)
        if np.mean(lengths[:, 0] / lengths[:, -1] > 1.3 * (1 + noise) / (1 - noise)) < 0.5:
            return diagonal
    return np.asarray(roots @ square(diagonal))


def _geometric_mean_root(z: Array, forces: Array) -> Array:
    """Return R with S = R^T R and S B S = A, where A and B are the two covariances."""
    a, b = z @ _transposed(z), forces @ _transposed(forces)
    ridge = 1e-7 * (a + b).diagonal(0, 1, 2).mean(axis=1)[:, None, None] * np.eye(z.shape[1])
    lower = np.linalg.cholesky(b + ridge)
    values, vectors = np.linalg.eigh(_transposed(lower) @ (a + ridge) @ lower)
    values = np.maximum(values, 1e-15 * values[:, -1:])
    return np.asarray(values[:, :, None] ** 0.25 * (_transposed(vectors) @ np.linalg.inv(lower)))


def from_draws(guesses: Array, positions: Array, pooling: Mask, moves: Array) -> Array:
    """Return triangular factors for Metropolis: between the guesses and the centred draws' own.

    `pooling[i, j]` is 1 if chain i is to learn from chain j, which accepted `moves[j]` steps. A
    random walk gives about one independent draw for each `size` of those.
    """
    size, count = positions.shape[1:]
    shares, effective = pooling / pooling.sum(axis=1, keepdims=True), pooling @ moves / size
    if guesses.shape[1] < size:
        ratios = (shares @ positions.var(axis=2))[:, None] / guesses**2
        return np.asarray(guesses * _tempered(ratios, effective / (effective + 5)))
    covariances = np.tensordot(shares, positions @ _transposed(positions) / count, 1)
    inverses = np.linalg.inv(guesses)
    ratios, vectors = np.linalg.eigh(
        np.nan_to_num(_transposed(inverses) @ covariances @ inverses).clip(-1e12, 1e12)
    )
    stretch = _tempered(ratios[:, :, None], effective / (effective + 2 * size))
    return np.asarray(np.linalg.qr(stretch * _transposed(vectors) @ guesses, "r"))


def _tempered(variance_ratios: Array, trust: Array) -> Any:
    return variance_ratios.clip(1e-4, 1e8) ** (trust[:, None, None] / 2)


def from_curvature(rises: Callable[[Array], Array], factor: Array) -> Array | None:
    """Return the factor of the normal density with the same second differences, if they exist.

    `rises(steps)` gives the change in the log density for each. It takes a random walk thousands
    of steps to learn what these size (size + 1) evaluations tell.
    """
    rows, columns = np.triu_indices(len(factor))
    steps = factor[rows] + factor[columns] * (rows != columns)[:, None]
    bends = np.empty_like(factor)
    bends[rows, columns] = bends[columns, rows] = -(rises(steps) + rises(-steps))
    if not np.isfinite(bends).all():
        return None
    alone = bends.diagonal().copy()
    bends = (bends - alone - alone[:, None]) / 2
    np.fill_diagonal(bends, alone)
    values, vectors = np.linalg.eigh(bends)
    return np.asarray((vectors / np.sqrt(abs(values).clip(1e-2, 1e6))).T @ factor)
