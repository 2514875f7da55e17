"""The data of a fit, checked and copied."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.linalg.monomials import Monomials

DEGREE = 4


class Points(NamedTuple):
    """Energies on a grid, and the terms to fit to them."""

    displacements: Array
    energies: Array
    weights: Array
    terms: Monomials

    @property
    def in_use(self) -> Array:
        """The displacements that have a weight."""
        return self.displacements if self.weights.all() else self.displacements[self.weights > 0]


def checked_points(
    displacements: ArrayLike,
    energies: ArrayLike | None,
    exponents: ArrayLike,
    weights: ArrayLike | None,
) -> Points:
    x = checked_numbers(displacements, "displacements")
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2 or x.size == 0:
        raise InputError(f"The displacements have shape {x.shape}; give a row for each point.")
    if energies is None:
        raise InputError("There are no energies: this is a template, still to be filled in.")
    y = checked_numbers(energies, "energies", len(x))
    w = np.ones(len(x)) if weights is None else checked_numbers(weights, "weights", len(x))
    if w.min() < 0:
        raise InputError(f"The weight of point {w.argmin() + 1} is negative: {w.min():g}.")
    if not w.any():
        raise InputError("Every weight is zero, which leaves no point to fit.")
    return Points(x, y, w, checked_terms(exponents, x.shape[1]))


def checked_terms(exponents: ArrayLike, coordinates: int) -> Monomials:
    terms = Monomials.checked(exponents, coordinates)
    if terms.degree > DEGREE:
        raise InputError(
            f"Term {terms.degrees.argmax() + 1} has degree {terms.degree}, "
            f"but a quartic force field stops at {DEGREE}."
        )
    if terms.repeats:
        repeat = terms.repeats[0]
        raise InputError(
            f"Terms {terms.first_copies[repeat] + 1} and {repeat + 1} are both "
            f"{term_names(terms)[repeat]}, so no grid can determine them. Remove one."
        )
    return terms


def term_names(terms: Monomials) -> list[str]:
    """Return names such as F(3,1,1), with the indices of fort.9903. The constant is F(0)."""
    rows = terms.factors.tolist()
    return [f"F({','.join(str(index) for index in row if index) or 0})" for row in rows]


def checked_numbers(values: ArrayLike, name: str, count: int | None = None) -> Array:
    """Return real numbers as an array of floats, which must be `count` long if that is given."""
    try:
        array = np.asarray(values).astype(float, order="C", casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"The {name} are not an array of real numbers.") from None
    if count is not None and array.shape != (count,):
        raise InputError(f"There are {count} points, but the {name} have shape {array.shape}.")
    if array.ndim and not np.isfinite(array).all():
        place = tuple(np.argwhere(~np.isfinite(array))[0])
        raise InputError(f"The {name} hold {array[place]} at point {place[0] + 1}.")
    return array
