"""The derivatives of a call at one point, for propagating errors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.compiler.tracer import lift
from betahat.core.values import Array
from betahat.models.calls import Call, real_values
from betahat.models.compiled import compile_call
from betahat.models.parameters import Parameters

#: With more free parameters than this, a few differences cost far less than all the derivatives.
_MANY = 200


def exact_slopes(call: Call, point: Array) -> Array | None:
    """Return a row of derivatives for each free parameter, or None if it cannot be compiled."""
    compiled = compile_call(call)
    if isinstance(compiled, str) or not compiled.confirm(point):
        return None
    return compiled.linearisation(point)[:-1]


def _flattened(*values: Any) -> Any:
    if any(getattr(value, "shape", ()) for value in values):
        return np.concatenate([np.ravel(value) for value in values])
    return lift(list(values))


def expanded(parameters: Parameters, point: Array, moves: Array) -> Array:
    """Turn rows of small moves of the free parameters into moves of them all."""
    if not parameters.ties:
        whole = np.zeros((len(moves), parameters.layout.size))
        whole[:, parameters.free_places] = moves
        return whole
    if len(point) <= max(len(moves), _MANY):
        slopes = exact_slopes(Call(_flattened, parameters, _flattened), point)
        if slopes is not None:
            return moves @ slopes
    changes = np.zeros((len(moves), parameters.layout.size))
    for change, move in zip(changes, moves, strict=True):
        if move.any():
            step = 1e-6 * np.median(abs(np.where(point, point, 1)[move != 0] / move[move != 0]))
            ahead, behind = (parameters.expand(point + side * move) for side in (step, -step))
            change[:] = (ahead - behind) / (2 * step)
    return changes


def full_covariance(parameters: Parameters, point: Array, free: Array) -> Array:
    """Return the covariance of all the parameters, given that of the free ones at a point.

    A fixed one has zeros. One that depends on a variance that is infinite or NaN has that too.
    """
    if not parameters.ties:
        matrix = np.zeros((parameters.layout.size,) * 2)
        matrix[parameters.free_places[:, None], parameters.free_places] = free
        return matrix
    slopes, variances = expanded(parameters, point, np.eye(len(point))), free.diagonal()
    matrix = slopes.T @ np.where(np.isfinite(free), free, 0) @ slopes
    for j in np.flatnonzero(~np.isfinite(variances)):
        affected = np.flatnonzero(slopes[j])
        diagonal = matrix.diagonal().copy()
        matrix[affected] = matrix[:, affected] = math.nan
        diagonal[affected] = variances[j]
        np.fill_diagonal(matrix, diagonal)
    return matrix


def through_ties(
    jacobian: Callable[[Array], Any], parameters: Parameters
) -> Callable[[Array], Any]:
    """Make a Jacobian with a column for every parameter into one for the free ones."""

    def of_free(point: Array) -> Any:
        given = real_values(jacobian(point))
        if given.shape[-1:] != (parameters.layout.size,):
            return given
        return given @ expanded(parameters, point, np.eye(len(point))).T

    return of_free if parameters.ties else jacobian
