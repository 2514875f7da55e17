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
#: Groups come only in formulas, which have no noise.
_FORMULA_STEP = 1e-3


class Slopes(NamedTuple):
    """A row of a function's derivatives for each of these places in the parameter vector."""

    places: Any
    rows: Array | None


def propagated(
    estimate: Estimate,
    function: Callable[[Array], Any],
    slopes: Callable[[], Slopes | None] = lambda: None,
    places: Any = (),
) -> Array:
    """Return the standard errors of `function(params)`: infinite where it is undetermined.

    Args:
        slopes: gives its exact derivatives, if there are any to be had.
        places: of the parameters that it uses, unless each value depends on one group's alone.
    """
    with np.errstate(all="ignore"):
        values = np.asarray(function(estimate.params), float)
        if not estimate.converged:
            return np.full(values.shape, math.nan)
        noise = estimate.noise_level()
        squares = getattr(estimate.objective, "squares", estimate.objective)
        if compact := getattr(squares, "compact_spread", None):
            (root, null), exact = compact(places), slopes() if len(places) else None
        else:
            (root, null), exact = estimate.spread(), slopes()
        if exact and exact.rows is not None and exact.rows.shape[1] == values.size:
            changes = root[:, exact.places] @ exact.rows
        else:
            step = (_FORMULA_STEP if compact else _STEP) * (noise if noise > 0 else 1e-6)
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
