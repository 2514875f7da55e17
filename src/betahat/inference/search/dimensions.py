"""The units of the parameters of a function that has no graph, found from its values.

If the j-th parameter has the units of x^d y^e, a change of units leaves the model as it was. By
Euler's theorem on homogeneous functions, x df/dx + sum d p df/dp = 0 and sum e p df/dp = f. These
are linear in the powers, and hold at any x and p, so they are solved where all are near 1.
"""

from __future__ import annotations

import numpy as np

from betahat.core.values import Array
from betahat.inference.search.clues import Clues
from betahat.models.squares.exploration import at_predictor
from betahat.models.squares.residuals import PythonModel

#: The equations are taken in so many rows, at so many points: at one they may be all but dependent.
_ROWS, _POINTS = 200, 4
#: The relative step of the differences, which is long enough for an integrator's noise.
_STEP = 1e-4
#: Powers are believed if they leave less than this share of their equations unexplained.
_MISS = 0.02


def dimensions(model: PythonModel, clues: Clues) -> Array:
    """Return a row for each parameter: the powers of x and y in its units, or NaN if unknown.

    A constant with units, as in `x - 273.15`, leaves the powers of x unknown.
    """
    limits = model.parameters.limits()
    powers = np.full(limits.T.shape, np.nan)
    if len(clues.predictors) != 1:
        return powers
    points = np.hstack([clues.confined(clues.spread(_POINTS, -0.3, 0.3), *b) for b in limits.T])
    ordinary, stretched = (at_predictor(model, f, points[0]) for f in (1, 1 + _STEP))
    in_parameters, targets, rows = [], [], clues.order[:: len(clues.order) // _ROWS + 1]
    for point in points:
        values = ordinary(point)
        moved = np.clip(point + _STEP * np.diag(point), *limits)
        block = np.array([*map(ordinary, moved), 2 * values - stretched(point)]) - values
        used = rows[np.isfinite(block[:, rows]).all(axis=0)]
        size = _STEP * (np.linalg.norm(values[used]) or 1)
        in_parameters.append(block[:-1, used].T / size)
        targets.append(np.column_stack([block[-1, used], _STEP * values[used]]) / size)
    slopes, wanted = np.concatenate(in_parameters), np.concatenate(targets)
    if len(slopes) <= len(powers) or not np.isfinite(slopes).all():
        return powers
    found = np.linalg.lstsq(slopes, wanted, rcond=10 * _STEP)[0]
    misses = np.linalg.norm(slopes @ found - wanted, axis=0)
    return np.where(
        misses < _MISS * np.linalg.norm(wanted, axis=0), np.round(2 * found) / 2, np.nan
    )
