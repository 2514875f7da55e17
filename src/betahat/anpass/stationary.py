"""Find and classify the stationary point of a fitted surface."""

from typing import NamedTuple

import numpy as np

from betahat.anpass.surface import Origin, Surface
from betahat.core.errors import ConvergenceError
from betahat.core.values import Array

MOST_STEPS = 200

#: A Newton step this short, as a fraction of the grid's width, leaves only rounding error.
CONVERGED = 1e-11


class Stationary(NamedTuple):
    """A stationary point, with its Hessian's eigenvalues (ascending) and eigenvectors (columns)."""

    origin: Origin
    eigenvalues: Array
    eigenvectors: Array

    @property
    def kind(self) -> str:
        negative = np.count_nonzero(self.eigenvalues < 0)
        if negative in (0, len(self.eigenvalues)):
            return "maximum" if negative else "minimum"
        return "saddle point" if negative == 1 else "higher-order saddle point"


def find_stationary(surface: Surface, start: Array) -> Stationary:
    """Return the stationary point, of whatever kind, to which Newton's method leads from `start`.

    Raises:
        ConvergenceError: if it leads to none.
    """
    point = surface.middle if surface.outside(start).any() else start
    width = np.where(surface.high > surface.low, surface.high - surface.low, 1)
    for _ in range(MOST_STEPS):
        _, gradient, hessian = surface.at(point)
        step = _newton_step(hessian, gradient)
        size = np.abs(step / width).max()
        if size <= CONVERGED * max(1, np.abs((point - surface.middle) / width).max()):
            return _classified(surface, point + step)
        # Damp until the next step, taken with the same Hessian, is shorter. This keeps to the path
        # that leads from the start (Deuflhard, Newton Methods for Nonlinear Problems, 2004).
        for damping in 0.5 ** np.arange(30):
            trial = point + damping * step
            following = _newton_step(hessian, surface.at(trial)[1])
            if np.abs(following / width).max() <= (1 - damping / 2) * size:
                break
        else:
            break
        point = trial
    steepest = np.abs(gradient).argmax()
    raise ConvergenceError(
        "The fitted surface has no stationary point near the grid: the search stopped with a "
        f"slope of {gradient[steepest]:.3g} in coordinate {steepest + 1}."
    )


def _newton_step(hessian: Array, gradient: Array) -> Array:
    # Elimination, unlike an eigensolver, leaves exact zeros in the coordinates that symmetry fixes.
    try:
        return -np.linalg.solve(hessian, gradient).astype(float, copy=False)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(hessian)
        flat = np.abs(vectors[:, np.abs(values).argmin()]).argmax()
        raise ConvergenceError(
            f"The fitted surface has no curvature along coordinate {flat + 1}, "
            "so it has no single stationary point."
        ) from None


def _classified(surface: Surface, point: Array) -> Stationary:
    energy, _, hessian = surface.at(point)
    values, vectors = np.linalg.eigh(hessian)
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))]
    return Stationary(Origin(point + 0.0, energy), values, vectors * np.sign(largest))
