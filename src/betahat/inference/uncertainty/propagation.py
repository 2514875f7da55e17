"""The standard errors of functions of the parameters, to first order (the delta method)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from betahat.core.values import Array
from betahat.inference.estimate import Estimate, scaled

#: Differences move this many standard errors: few enough that the function is straight, and
#: enough to outweigh the noise of an integrator.
_STEP = 0.01


class Slopes(NamedTuple):
    """A row of a function's derivatives for each of these places in the parameter vector."""

    places: Any
    rows: Array | None


def propagated(
    estimate: Estimate, function: Callable[[Array], Any], slopes: Slopes | None = None
) -> Array:
    """Return the standard errors of `function(params)`: infinite where it is undetermined."""
    with np.errstate(all="ignore"):
        values = np.asarray(function(estimate.params), float)
        if not estimate.converged:
            return np.full(values.shape, math.nan)
        noise, (root, null) = estimate.noise_level(), estimate.spread()
        if slopes and slopes.rows is not None and slopes.rows.shape[1] == values.size:
            changes = root[:, slopes.places] @ slopes.rows
        else:
            step = _STEP * (noise if noise > 0 else 1e-6)
            changes = _differences(function, estimate.params, values, step * root) / step
        errors = scaled(np.sqrt(np.einsum("ij,ij->j", changes, changes)), noise)
        drift = abs(_differences(function, estimate.params, values, 1e-4 * null))
        errors[(drift > 1e-10 * abs(values).ravel()).any(axis=0)] = math.inf
    return np.where(np.isnan(values), math.nan, errors.reshape(values.shape))


def _differences(
    function: Callable[[Array], Any], params: Array, values: Array, moves: Array
) -> Array:
    """Return the change that each move makes: central, or one-sided at the edge of the domain."""
    changes = np.empty((len(moves), values.size))
    for change, move in zip(changes, moves, strict=True):
        ahead = np.ravel(function(params + move) - values)
        behind = np.ravel(values - function(params - move))
        change[:] = np.where(np.isnan(ahead + behind), np.fmax(ahead, behind), (ahead + behind) / 2)
    return changes
