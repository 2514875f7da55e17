"""Find the points whose energies look wrong.

A wrong energy spreads into its neighbours' residuals, and hides other wrong ones by inflating the
noise. So points are deleted one by one, worst first, and all are kept as suspects up to the last
whose deletion was significant (Rosner, Technometrics 25 (1983) 165). Even good energies miss a
quartic by the terms of fifth order, by up to 60 standard deviations at the edge of a real grid, so
a suspect must also be off by more than those could explain.
"""

import math

import numpy as np

from betahat.anpass.surface import Surface
from betahat.core.values import Array, Index
from betahat.linalg.triangular import EPS

#: The largest residuals that one round looks at, and the most rounds.
CANDIDATES, MOST_ROUNDS = 48, 10

#: How many other points may share the blame for one wrong energy.
MOST_TWINS = 8

#: A point that keeps less than this of its error as a residual is one that the fit passes through.
FORCED = 1e-6

#: Standard deviations by which an energy must be off. Chance gives this once in 10^9 points.
SIGNIFICANT = 6.0

#: No electronic structure program converges its energies much further, in hartree.
NEGLIGIBLE = 1e-10

#: A row and by how much its energy exceeds what the others imply. Where the grid cannot tell which
#: of several points is the wrong one, there is an entry for each.
Suspect = dict[int, float]


def find_suspects(surface: Surface) -> list[Suspect]:
    """Return the energies that look wrong, worst first."""
    energies = surface.points.energies
    excess = np.zeros(len(energies))
    coefficients, residuals = surface.coefficients, surface.residuals
    for _ in range(MOST_ROUNDS):
        rows, errors, deviations = _outliers(surface, residuals)
        rounding = NEGLIGIBLE + 100 * EPS * np.abs(energies[rows])
        explained = SIGNIFICANT * deviations + rounding + _truncation(surface, coefficients, rows)
        wrong = np.abs(errors) > explained
        if not wrong.any():
            break
        excess[rows[wrong]] += errors[wrong]
        coefficients, residuals = surface.solve(energies - excess)
    worst_first = sorted(np.flatnonzero(excess), key=lambda row: -abs(excess[row]))
    return [_with_twins(surface, int(row), float(excess[row])) for row in worst_first]


def _with_twins(surface: Surface, row: int, excess: float) -> Suspect:
    """Add the points at which an error would leave the same residuals as one at `row`."""
    weights = surface.points.weights
    unit = np.arange(len(weights)) == row
    pattern = unit - surface.design.times(
        surface.normal.solve(surface.design.transposed_times(unit * weights))
    )
    others = [k for k in _largest(pattern * np.sqrt(weights), MOST_TWINS) if k != row]
    rows = np.array([row, *others])
    projector = _projector(surface, rows)
    freedom = projector.diagonal()
    alike = (projector[0] ** 2 > 0.99 * freedom[0] * freedom) & (freedom > FORCED)
    errors = excess * pattern[rows[alike]] / freedom[alike]
    return dict(zip(rows[alike].tolist(), errors.tolist(), strict=True))


def _largest(values: Array, count: int) -> Index:
    count = min(count, len(values))
    return np.argpartition(np.abs(values), -count)[-count:]


def _projector(surface: Surface, rows: Index) -> Array:
    """Return part of P = I - X (X^T X)^-1 X^T, which takes weighted energies to their residuals."""
    design = surface.design.dense_rows(rows) * np.sqrt(surface.points.weights[rows, None])
    return np.asarray(np.eye(len(rows)) - design @ surface.normal.solve(design.T))


def _outliers(surface: Surface, residuals: Array) -> tuple[Index, Array, Array]:
    """Return the outlying rows, their errors against a fit without them, and those errors' own."""
    root_weights = np.sqrt(surface.points.weights)
    scaled = residuals * root_weights
    rows = _largest(scaled, CANDIDATES)
    projector = _projector(surface, rows)
    chosen, variance = _delete(projector, scaled[rows], float(scaled @ scaled), surface.dof)
    inverse, rows = np.linalg.inv(projector[np.ix_(chosen, chosen)]), rows[chosen]
    deviations = np.sqrt(variance * inverse.diagonal())
    return rows, inverse @ scaled[rows] / root_weights[rows], deviations / root_weights[rows]


def _delete(projector: Array, residuals: Array, rss: float, dof: int) -> tuple[list[int], float]:
    """Return the candidates worth deleting and the noise variance that is left without them.

    Deleting point i lowers the sum of squares by r_i^2 / P_ii, and is a step of Gaussian
    elimination on P and r.
    """
    deleted: list[int] = []
    count, variance, resolution = 0, 0.0, 1e-12 * rss
    while rss > resolution and len(deleted) < min(CANDIDATES // 2, dof // 4):
        freedom = projector.diagonal()
        gains = residuals**2 / np.where(freedom > FORCED, freedom, np.inf)
        worst = int(gains.argmax())
        if gains[worst] == 0:
            break
        deleted.append(worst)
        before, rss = rss, max(rss - gains[worst], resolution)
        if (dof - len(deleted)) * math.log(before / rss) > SIGNIFICANT**2:  # a likelihood ratio
            count, variance = len(deleted), rss / (dof - len(deleted))
        multipliers = projector[worst] / freedom[worst]
        residuals = residuals - multipliers * residuals[worst]
        projector = projector - multipliers[:, None] * projector[worst]
    return deleted[:count], variance


def _truncation(surface: Surface, coefficients: Array, rows: Index) -> Array:
    """Bound the first neglected order at some points, by continuing the series geometrically."""
    terms = surface.terms
    reach = np.maximum(surface.high - surface.centre.point, surface.centre.point - surface.low)
    largest = np.abs(coefficients) * np.append(1, reach)[terms.factors].prod(axis=1)
    last, previous = (largest[terms.degrees == terms.degree - k].max(initial=0) for k in (0, 1))
    ratio = min(3 * last / previous, 0.2) if previous else 0.2
    last_order = np.abs(coefficients) * (terms.degrees == terms.degree)
    return np.asarray(ratio * (np.abs(surface.design.dense_rows(rows)) @ last_order))
