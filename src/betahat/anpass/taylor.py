"""The terms of a quartic force field and the grid that determines them, as `taylor` makes them.

Thackston and Fortenberry, J. Math. Chem. 56 (2018) 103.
"""

from collections.abc import Iterable
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from betahat.anpass.points import DEGREE, checked_numbers, checked_terms
from betahat.core.errors import InputError
from betahat.core.values import Array, Index
from betahat.linalg.monomials import Monomials
from betahat.linalg.sparse import runs

STEP = 0.005

#: Without symmetry, the grid for this many takes 1.8 GB.
MOST_COORDINATES = 50


def terms(coordinates: int, groups: Iterable[Iterable[int]] = ()) -> Index:
    """Return the exponents, shaped (m, u), of the totally symmetric terms up to degree 4.

    Args:
        coordinates: their number, m.
        groups: the coordinates, counted from 1, of each symmetry species but the totally symmetric
            one: a single group for Cs or C2, and up to three (b2, b1, a2) for C2v.
    """
    if not isinstance(coordinates, Integral) or not 1 <= coordinates <= MOST_COORDINATES:
        raise InputError(
            f"The number of coordinates must be from 1 to {MOST_COORDINATES}, not {coordinates!r}."
        )
    table = Monomials.up_to(DEGREE, coordinates).exponents
    odd = (_membership(coordinates, groups) @ table) % 2
    return table[:, odd.sum(axis=0) % 3 == 0]  # the product of all three species is symmetric


def grid(exponents: ArrayLike, step: ArrayLike = STEP) -> Array:
    """Return the displacements, shaped (n, m), that central differences need for these terms.

    A coordinate with exponent e takes the values -e, -e + 2, ..., e, times its step. `step` is one
    number, or one for each coordinate.
    """
    table = checked_terms(exponents, len(np.atleast_2d(exponents))).exponents
    steps = checked_numbers(step, "steps")
    if steps.shape not in ((), (len(table),)) or not (np.isfinite(steps) & (steps > 0)).all():
        raise InputError(f"The step must be one positive number or {len(table)}, not {step!r}.")
    points = table.T.astype(np.min_scalar_type(-2 * table.max() - 1))
    for coordinate in range(len(table)):
        source, offset = runs(points[:, coordinate].astype(np.intp) + 1)
        points = points[source]
        points[:, coordinate] -= 2 * offset
    points = points[np.lexsort(points.T[::-1])]
    first = np.append(True, (points[1:] != points[:-1]).any(axis=1))
    displacements: Array = points[first] * steps
    return displacements.round(15)  # so that 3 * 0.1 is the 0.3 that a file will hold


def _membership(coordinates: int, groups: Iterable[Iterable[int]]) -> Index:
    """Return a row of zeros and ones for each group."""
    try:
        lists = [list(group) for group in groups]
    except TypeError:
        raise InputError("Give the groups as lists of coordinates: [[5, 6, 7], [8]].") from None
    if len(lists) > 3:
        raise InputError(f"There can be three symmetry groups at most, not {len(lists)}.")
    table = np.zeros((3, coordinates), np.intp)
    for row, group in zip(table, lists, strict=False):
        for member in group:
            if not isinstance(member, Integral) or not 1 <= member <= coordinates:
                raise InputError(f"A group holds {member!r}; coordinates are 1 to {coordinates}.")
            if table[:, member - 1].any():
                raise InputError(f"Coordinate {member} is listed twice in the symmetry groups.")
            row[member - 1] = 1
    return table
