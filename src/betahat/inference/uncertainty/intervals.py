"""Confidence limits for parameters and for functions of them, by whichever method."""

from __future__ import annotations

import math
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.options import check_level, check_names
from betahat.core.values import Array, Layout
from betahat.inference.estimate import Estimate
from betahat.inference.uncertainty import bootstrap, constraints
from betahat.inference.uncertainty.profiles import Walk, objective_of, parameter_profiles
from betahat.inference.uncertainty.quantities import Quantity, positions
from betahat.inference.uncertainty.wald import quantile, wald_table

_METHODS = ("profile", "bootstrap", "wald")
_MAX_DRAWS = 1_000_000


class Request(NamedTuple):
    """How limits are to be found. `draws` and `seed` are the bootstrap's."""

    level: float
    method: str
    draws: int = 2000
    seed: Any = 0


def request(
    estimate: Estimate, level: float, method: str | None, draws: int = 2000, seed: Any = 0
) -> Request:
    """Check the user's options, and choose the method if they did not."""
    check_level(level)
    if method is None:
        method = estimate.interval_method() if estimate.converged else "wald"
    if (method := str(method).lower()) not in _METHODS:
        raise InputError(f"method is {method!r}, but the methods are {listing(_METHODS)}.")
    least = math.ceil(round(2 / (1 - level), 6))
    if method == "bootstrap" and not (isinstance(draws, Integral) and least <= draws <= _MAX_DRAWS):
        raise InputError(
            f"draws is {draws!r}, but at this level it must be a whole number from {least:,} to "
            f"{_MAX_DRAWS:,}."
        )
    exact = method == "profile" and estimate.converged and _all_but_exact(estimate)
    return Request(level, "wald" if exact else method, draws, seed)


def _all_but_exact(estimate: Estimate) -> bool:
    """Say whether the noise is so small that rounding would swamp a profile, which is straight."""
    data, errors = estimate.observations, estimate.errors()
    if ((errors > 0) & (errors < 1e-12 * abs(estimate.params))).any():
        return True
    if estimate.known_noise or not data.y.size or estimate.misfit_kind() != "squares":
        return False
    return bool(estimate.rss < 1e-20 * np.sum(data.weighted(np.zeros(data.count)) ** 2))


def chosen_places(layout: Layout, names: str | Iterable[str] | None) -> dict[str, Any]:
    """Return the positions of the parameters that the user named, or of all."""
    places = positions(layout)
    names = layout.names if names is None else names
    chosen = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    check_names("names", chosen, places)
    return {name: places[name] for name in chosen}


def limits(estimate: Estimate, how: Request, places: Iterable[Any]) -> Array:
    """Return rows of low and of high limits. Only those at these positions are meant."""
    if how.method == "wald":
        return np.array(wald_table(estimate, estimate.errors(), how.level).limits)
    if how.method == "bootstrap":
        replicates = bootstrap.replicates(estimate, how.draws, how.seed)
        return bootstrap.percentiles(estimate, replicates, estimate.unit_errors, how.level)
    wanted = [int(j) for place in places for j in np.ravel(place)]
    found = _profile_limits(estimate, how.level, wanted)
    for j in set(wanted).difference(objective_of(estimate).parameters.free_places.tolist()):
        if estimate.unit_errors[j]:  # it is tied
            element = Quantity(estimate.layout.labels[j], lambda values: values[""], {"": j})
            found[:, j] = quantity_limits(estimate, element, how)[0]
    return found


def _profile_limits(estimate: Estimate, level: float, places: list[int]) -> Array:
    target, found = quantile(estimate, level, "profile"), np.tile(estimate.params, (2, 1))
    for place, profile in parameter_profiles(estimate, places):
        value = estimate.params[place]
        for side, sign in enumerate((-1, 1)):
            if not math.isnan(value) and value != sign * math.inf:
                found[side, place] = Walk(profile, sign).limit(target)
        if any(n.code == "step_position" and profile.label in n.names for n in estimate.notes):
            # A step's profile is jagged, and first passes the target too soon.
            wald = np.clip(value + target * profile.error * np.array([-1, 1]), *profile.bounds)
            found[:, place] = min(found[0, place], wald[0]), max(found[1, place], wald[1])
    return found


def quantity_limits(estimate: Estimate, quantity: Quantity, how: Request) -> tuple[Array, str]:
    """Return the low and high limits, and the method: "wald" if a profile cannot be had."""
    if how.method == "bootstrap":
        replicates = bootstrap.replicates(estimate, how.draws, how.seed)
        values = np.array([quantity(params) for params in replicates])
        return bootstrap.percentiles(
            estimate, values, quantity.errors(estimate), how.level
        ), how.method
    value = quantity(estimate.params)
    if how.method == "profile":
        objective = objective_of(estimate)
        sources = objective.parameters.sources(quantity.places)
        if len(sources) == 1:
            ends = _profile_limits(estimate, how.level, sources)[:, sources[0]]
            return constraints.image(estimate, quantity, sources[0], ends), how.method
        if sources and getattr(objective, "rise_where", None):
            target = quantile(estimate, how.level, "profile")
            found = [p.limits(target) for p in constraints.quantity_profiles(estimate, quantity)]
            return np.transpose(found).reshape(2, *value.shape), how.method
    reach = quantile(estimate, how.level) * quantity.errors(estimate)
    return np.array([value - reach, value + reach]), "wald"
