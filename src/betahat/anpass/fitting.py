"""ANPASS's two passes: fit and find the stationary point, then expand about it."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from betahat.anpass.diagnosis import notes_on_fit, notes_on_stationary
from betahat.anpass.force_field import ForceField
from betahat.anpass.points import Points, checked_points
from betahat.anpass.stationary import find_stationary
from betahat.anpass.surface import Origin, Surface
from betahat.anpass.suspects import find_suspects
from betahat.core.errors import ConvergenceError, InputError
from betahat.core.notes import warn


def fit(
    displacements: ArrayLike,
    energies: ArrayLike | None,
    exponents: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    refit: bool = True,
) -> ForceField:
    """Fit a quartic force field, and return its force constants at the stationary point.

    Args:
        displacements: a row of m coordinates for each of n points.
        energies: n energies in hartree, relative or absolute.
        exponents: shape (m, u); column k holds the powers of the coordinates in term k.
        weights: multiply the squared residuals.
        refit: False skips the stationary point, and gives the constants at zero displacement.

    Raises:
        InputError: if the arrays do not make a problem.
        ConvergenceError: if there is no stationary point. Its `result` is the fit about zero.
    """
    points = checked_points(displacements, energies, exponents, weights)
    field = expand(points, Origin(np.zeros(points.terms.variables), 0.0))
    if refit:
        field = recentre(locate(field))
    warn(field.notes)
    return field


def expand(points: Points, origin: Origin) -> ForceField:
    """Fit the terms about an origin."""
    if not points.energies.any():
        raise InputError("Every energy is zero: this is a template, still to be filled in.")
    surface = Surface(points, origin)
    suspects = find_suspects(surface)
    excesses = {row: excess for suspect in suspects for row, excess in suspect.items()}
    return ForceField(surface, origin, None, excesses, tuple(notes_on_fit(surface, suspects)))


def locate(field: ForceField, start: Origin | None = None) -> ForceField:
    """Add the stationary point that is found from `start`, by default the field's origin."""
    try:
        stationary = find_stationary(field.surface, (start or field.origin).point)
    except ConvergenceError as error:
        advice = "For the constants at zero displacement, use refit=False or --no-refit."
        message = " ".join([str(error), *map(str, field.notes), advice])
        raise ConvergenceError(message, replace(field, converged=False)) from None
    notes = (*field.notes, *notes_on_stationary(field.surface, stationary))
    return replace(field, stationary=stationary, notes=notes)


def recentre(field: ForceField) -> ForceField:
    """Move the origin to the stationary point, fitting again only if the terms demand it."""
    origin = Origin(field.point, field.energy)
    if field.surface.reaches(origin):
        return replace(field, origin=origin)
    again = expand(field.surface.points, origin)
    codes = {note.code for note in field.notes}
    notes = (*field.notes, *(note for note in again.notes if note.code not in codes))
    return replace(field, surface=again.surface, origin=origin, notes=notes)
