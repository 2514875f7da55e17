"""The standard errors of functions of the parameters, to first order (the delta method)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from betahat.core.values import Array
from betahat.inference.estimate import Estimate, scaled
from betahat.models.calls import Call
from betahat.models.compiled import compile_call

#: Differences move this many standard errors: few enough that the function is straight, and
#: enough to outweigh the noise of an integrator.
_STEP = 0.01


class Spread(NamedTuple):
    """Independent ways in which the estimates may be off, as rows.

    Attributes:
        root: moves of one standard error at a noise level of 1, so root^T root is the covariance.
        null: moves that the data cannot detect.
    """

    root: Array
    null: Array


def spread_of(estimate: Estimate) -> Spread:
    """Factor the covariance, which may be singular. Correlations make that free of units."""
    errors, size = estimate.unit_errors, estimate.layout.size
    finite = np.flatnonzero((errors > 0) & (errors < math.inf))
    variances, directions = np.linalg.eigh(estimate.correlations()[np.ix_(finite, finite)])
    kept = variances > 0
    root = np.zeros((kept.sum(), size))
    root[:, finite] = (directions[:, kept] * np.sqrt(variances[kept])).T * errors[finite]
    sizes = np.where(np.isfinite(estimate.params) & (estimate.params != 0), estimate.params, 1)
    return Spread(root, np.diag(sizes)[np.isinf(errors)])


def propagated(
    estimate: Estimate, function: Callable[[Array], Any], call: Call | None = None
) -> Array:
    """Return the standard errors of `function(params)`. They are infinite if it is undetermined.

    `call` is the same function in a form that may be compiled, for exact derivatives.
    """
    with np.errstate(all="ignore"):
        values = np.asarray(function(estimate.params), float)
        if not estimate.converged:
            return np.full(values.shape, math.nan)
        noise = estimate.noise_level()
        root, null = spread_of(estimate)
        changes = _exact_changes(call, estimate.params, root) if call else None
        if changes is None or changes.shape[1] != values.size:
            step = _STEP * (noise if noise > 0 else 1e-6)
            changes = _differences(function, estimate.params, values, step * root) / step
        errors = scaled(np.sqrt(np.einsum("ij,ij->j", changes, changes)), noise)
        drift = abs(_differences(function, estimate.params, values, 1e-4 * null))
        errors[(drift > 1e-10 * abs(values).ravel()).any(axis=0)] = math.inf
    return np.where(np.isnan(values), math.nan, errors.reshape(values.shape))


def _exact_changes(call: Call, params: Array, moves: Array) -> Array | None:
    point, compiled = call.parameters.select(params), compile_call(call)
    if isinstance(compiled, str) or not compiled.confirm(point):
        return None
    return moves[:, call.parameters.free_places] @ compiled.linearisation(point)[:-1]


def _differences(
    function: Callable[[Array], Any], params: Array, values: Array, moves: Array
) -> Array:
    """Return the change that each move makes: central, or one-sided at the edge of the domain."""
    changes = np.empty((len(moves), values.size))
    for change, move in zip(changes, moves, strict=True):
        ahead, behind = (
            np.ravel(sign * (function(params + sign * move) - values)) for sign in (1, -1)
        )
        change[:] = np.where(np.isnan(ahead + behind), np.fmax(ahead, behind), (ahead + behind) / 2)
    return changes
