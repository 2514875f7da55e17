"""Confidence limits for the parameters, by whichever method."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array, Layout
from betahat.inference.estimate import Estimate
from betahat.inference.profiles import Walk, parameter_profiles
from betahat.inference.wald import quantile, wald_table
from betahat.models.parameters import check_names

_METHODS = ("profile", "wald")


def chosen_names(layout: Layout, names: str | Iterable[str] | None) -> Sequence[str]:
    """Return the parameters that the user named, or all."""
    if names is None:
        return layout.names
    chosen = [names] if isinstance(names, str) else list(names)
    check_names("names", chosen, layout.places)
    return chosen


def chosen_method(estimate: Estimate, method: str | None) -> str:
    """Return the method that the user named, or the one that suits the fit."""
    if method is None:
        return estimate.interval_method() if estimate.converged else "wald"
    if str(method).lower() not in _METHODS:
        raise InputError(f"method is {method!r}, but the methods are {listing(_METHODS)}.")
    return method.lower()


def places_of(layout: Layout, names: Iterable[str]) -> list[int]:
    """Return the positions of these parameters' elements in the vector of all."""
    positions = np.arange(layout.size)
    return [int(j) for name in names for j in np.ravel(positions[layout.places[name]])]


def limits(estimate: Estimate, level: float, method: str | None, names: Iterable[str]) -> Array:
    """Return rows of low and of high limits. Only those of the named parameters are meant."""
    if chosen_method(estimate, method) == "wald":
        return np.array(wald_table(estimate, estimate.errors(), level).limits)
    return profile_limits(estimate, level, places_of(estimate.layout, names))


def profile_limits(estimate: Estimate, level: float, places: list[int]) -> Array:
    """Return rows of low and of high limits, of which those at `places` are filled in."""
    target, found = quantile(estimate, level, "profile"), np.tile(estimate.params, (2, 1))
    for place, profile in parameter_profiles(estimate, places):
        value = estimate.params[place]
        for side, sign in enumerate((-1, 1)):
            if not math.isnan(value) and value != sign * math.inf:
                found[side, place] = Walk(profile, sign).limit(target)
    return found
