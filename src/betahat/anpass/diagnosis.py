"""What a user should know before trusting a force field."""

from collections.abc import Iterator

import numpy as np

from betahat.anpass.points import term_names
from betahat.anpass.stationary import Stationary
from betahat.anpass.surface import Surface
from betahat.anpass.suspects import Suspect
from betahat.core.notes import Note, listing
from betahat.linalg.triangular import EPS


def notes_on_fit(surface: Surface, suspects: list[Suspect]) -> Iterator[Note]:
    if surface.normal.dependencies:
        every = term_names(surface.terms)
        names = tuple(every[k] for k in np.flatnonzero(surface.undetermined))
        aliased = listing(every[k] for k in sorted(surface.normal.dependencies))
        message = (
            f"The grid cannot determine {listing(names)}. Add the points that are missing, or "
            f"remove {aliased} from the terms."
        )
        yield Note("undetermined", names, message, serious=True)
    if suspects:
        points = listing(
            " or ".join(f"point {row + 1} ({error:+.1e})" for row, error in suspect.items())
            for suspect in suspects
        )
        message = (
            f"The energy looks wrong at {points}, by the amount shown against the other points. "
            "Compute it again, or give it weight 0."
        )
        if len(suspects) > 4:
            message += " So many may instead mean that a term is missing from the table."
        names = tuple(str(row + 1) for suspect in suspects for row in suspect)
        yield Note("outlier", names, message, serious=True)
    if surface.dof == 0:
        message = "There are no more points than terms, so errors cannot be estimated."
        yield Note("no_degrees_of_freedom", (), message)


def notes_on_stationary(surface: Surface, stationary: Stationary) -> Iterator[Note]:
    point = stationary.origin.point
    outside = np.flatnonzero(surface.outside(point))
    if outside.size:
        places = listing(
            f"coordinate {j + 1} is {point[j]:.4g} (grid {surface.low[j]:g} to {surface.high[j]:g})"
            for j in outside
        )
        message = (
            f"The stationary point is outside the grid: {places}. The force constants there are "
            "extrapolated; compute a new grid about that geometry."
        )
        yield Note("outside_grid", tuple(str(j + 1) for j in outside), message, serious=True)
    # The energy that each curvature accounts for, from the middle of the grid to its edge.
    reach = (surface.high - surface.low) / 2 @ np.abs(stationary.eigenvectors)
    rises = np.abs(stationary.eigenvalues) * reach**2 / 2
    noise = np.fmax(surface.noise, 100 * EPS * np.abs(surface.points.energies).max())
    if rises.min() < 3 * noise:
        along = np.abs(stationary.eigenvectors[:, rises.argmin()]).argmax() + 1
        message = (
            f"The curvature along coordinate {along} is lost in the noise of the energies, so "
            "neither the place nor the kind of the stationary point is certain."
        )
        yield Note("flat", (str(along),), message, serious=True)
