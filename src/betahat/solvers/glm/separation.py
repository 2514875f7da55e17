"""Find the rows that infinite coefficients would fit perfectly (Albert and Anderson, 1984).

Give a row the sign s = 1 if its fit improves without end as eta rises, -1 if as eta falls, and 0
if neither. A direction d separates if s x.d >= 0 in every row, and x.d = 0 where s = 0. The rows
that some such d moves are found by linear programming, as in Konis (2007).
"""

from __future__ import annotations

import numpy as np

from betahat.core.values import Array, Index, Mask
from betahat.solvers.glm.matrices import column_squares, whole_product
from betahat.solvers.glm.problem import Problem, Separation
from betahat.solvers.glm.programs import TOLERANCE, minimise

_MOVED = 100 * TOLERANCE


def signs_of(problem: Problem) -> Array:
    """Return each row's sign s."""
    low, high = problem.law.etas
    return problem.extremes(reachable=False) * (1 if high > low else -1)


def separated_rows(problem: Problem, signs: Array) -> Mask:
    """Return the rows that can be separated. Those with a sign of 0 are held where they are."""
    used, found = problem.prior() > 0, np.zeros(len(signs), bool)
    null = _free_directions(problem, used & (signs == 0), used)
    if not (null.size and signs.any()):
        return found
    candidates = np.flatnonzero(signs)
    rows = _moves(problem, null, signs, candidates)
    while len(rows):
        # What one direction has moved can be ignored, since any multiple of it may be added.
        direction = minimise(-rows.mean(axis=0), rows, np.zeros(len(rows)), (-1, 1))
        if direction is None or not (moved := rows @ direction > _MOVED).any():
            break
        found[candidates[moved]] = True
        candidates, rows = candidates[~moved], rows[~moved]
    return found


def describe(problem: Problem, rows: Mask, reached: Array) -> Separation | None:
    """Return how some rows are separated, given the coefficients that Newton's method reached."""
    used, signs = problem.prior() > 0, signs_of(problem)
    null = _free_directions(problem, used & ~rows, used)
    if not null.size:
        return None
    lengths = np.sqrt(column_squares(problem.x))
    scaled = null * lengths[:, None]
    null[abs(scaled) <= 1e-8 * abs(scaled).max(axis=0)] = 0
    moves = whole_product(problem.x[rows], null) * signs[rows, None]
    sparse = _sparsest(moves, null * lengths[:, None])
    if sparse is None:
        return None
    sizes = abs(null @ sparse) * lengths
    # Coefficients that could go either way take the side that the iteration was taking.
    leaning = np.linalg.lstsq(null * lengths[:, None], reached * lengths)[0]
    share = (moves @ sparse).min() / 2 / (abs(moves @ leaning).max() or 1)
    return Separation(rows, null @ (sparse + share * leaning), null, sizes > 1e-7 * sizes.max())


def _free_directions(problem: Problem, held: Mask, used: Mask) -> Array:
    """Return the directions that move no held row, scaled to be orthonormal over the used rows."""
    aliased, root = problem.plain_root().aliased, problem.root(held)
    null = root.null[:, ~np.isin(root.aliased, aliased)]
    return null @ problem.root(used, null).inverse if null.size else null


def _moves(problem: Problem, null: Array, signs: Array, chosen: Index) -> Array:
    """Return s x.d for the chosen rows and each direction, with rows of unit length or zero."""
    x = problem.x[chosen]
    moves = whole_product(x, null) * signs[chosen, None]
    lengths = np.linalg.norm(moves, axis=1)
    lengths[lengths <= 1e-10 * (abs(x) @ abs(null).max(axis=1) + lengths.max())] = np.inf
    return np.asarray(moves / lengths[:, None])


def _sparsest(moves: Array, coefficients: Array) -> Array | None:
    """Return the u that moves every row and has the least sum of |coefficients @ u|."""
    involved = coefficients[coefficients.any(axis=1)]
    (count, size), bound = involved.shape, np.eye(len(involved))
    rows = moves / np.linalg.norm(moves, axis=1)[:, None]
    constraints = np.block(
        [[involved, bound], [-involved, bound], [rows, np.zeros((len(rows), count))]]
    )
    floors = np.repeat([0.0, 1.0], [2 * count, len(rows)])
    limits = [(None, None)] * size + [(0, None)] * count
    found = minimise(np.repeat([0.0, 1.0], [size, count]), constraints, floors, limits)
    return None if found is None else found[:size]
