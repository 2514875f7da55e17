"""Which parameters enter a model linearly, and which share a term with each of those.

Both are found from the model's values, so they are found alike for every kind of model.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import islice

import numpy as np

from betahat.core.values import Array

Function = Callable[[Array], Array]


def linear_parameters(values: Function, points: Array, limits: Array) -> Array:
    """Return 1 for each of a set of parameters in which the model is linear, all at once."""
    linear, bases = np.zeros(points.shape[1]), [values(point) for point in points]
    for j in range(len(linear)):
        linear[j] = 1
        tests = (
            _is_straight(values, *at, linear, j, limits) for at in zip(points, bases, strict=True)
        )
        verdicts = list(islice((verdict for verdict in tests if verdict is not None), 2))
        linear[j] = bool(verdicts) and all(verdicts)
    return linear


def _is_straight(
    values: Function, point: Array, base: Array, linear: Array, j: int, limits: Array
) -> bool | None:
    """Move the parameters through zero if bounds allow. Returns None if the j-th has no effect."""
    # Each moves by a different share of itself, so that their effects cannot cancel.
    wanted = np.where(point == 0, 1, point * -(0.6 + np.arange(len(point)) % 7 / 5))
    wanted = np.where(np.clip(wanted, *limits) == point, -wanted, wanted)
    for _ in range(3):
        move = (np.clip(wanted, *limits) - point) * linear
        effect = abs(values(point + move * (np.arange(len(point)) == j)) - base).max()
        if not effect <= 1e-7 * abs(base).max():
            between, end = (values(point + share * move) - base for share in (0.37, 1))
            noise = 1e-13 * (abs(base).max() + abs(end).max())
            return bool(abs(between - 0.37 * end).max() <= 1e-7 * effect + noise < math.inf)
        wanted[j] *= 1e12  # its term may be far smaller than the others
    return None


def terms(values: Function, points: Array, linear: Array) -> dict[int, Array]:
    """Return, for linear parameters, 1 for each nonlinear one that shapes what it multiplies."""
    found = {}
    for height in np.flatnonzero(linear).tolist():

        def term(point: Array, height: int = height) -> Array:
            others_off = point * (1 - linear)
            return values(others_off + np.eye(len(point))[height] * point) - values(others_off)

        shapers = np.zeros(len(linear))
        shown = ((point, own) for point in points if (own := term(point)).any())
        for point, own in islice(shown, 2):
            for j in np.flatnonzero(linear + shapers == 0):
                moved = term(point * np.where(np.arange(len(point)) == j, 0.99, 1))
                shapers[j] = not abs(moved - own).max() <= 1e-9 * abs(own).max()
        if shapers.any():
            found[shapers.tobytes()] = height, shapers
    return dict(found.values()) if len(found) > 1 else {}
