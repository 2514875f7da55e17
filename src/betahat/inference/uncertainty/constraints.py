"""Profiles of functions of the parameters. Like the likelihood, they follow any change of scale."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from betahat.core.values import Array
from betahat.inference.estimate import Estimate
from betahat.inference.uncertainty.profiles import Profile, objective_of
from betahat.inference.uncertainty.quantities import Quantity

#: A quantity is tried at so many values, and its extreme is closed in on so many times.
_GRID, _ZOOMS = 17, 14


def image(estimate: Estimate, quantity: Quantity, place: int, ends: Array) -> Array:
    """Return the least and greatest values of a quantity as one parameter goes between `ends`."""
    parameters = objective_of(estimate).parameters
    point, j = estimate.origin().copy(), parameters.free_places.tolist().index(place)
    centre, unit = point[j], estimate.errors()[place]
    unit = unit if 0 < unit < math.inf else abs(centre) or 1

    def on(grid: Array) -> Array:
        rows = []
        for value in grid:
            point[j] = value
            rows.append(quantity(parameters.expand(point)))
        return np.array(rows)

    if np.isnan(ends).any():
        return on(ends)
    # The values are even near the estimate and spread out from it, as an end may be infinite.
    span = np.arcsinh(np.clip((ends - centre) / unit, -1e12, 1e12))
    inner = centre + unit * np.sinh(np.linspace(span[0], span[1], _GRID)[1:-1])
    # Zero is where most poles and edges of domains are.
    grid = np.unique([*ends, *inner, centre, np.clip(0, *ends)])
    values = on(grid)
    if values.ndim > 1:
        return np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    return np.array([sign * _greatest(on, sign, grid, values) for sign in (-1, 1)])


def _greatest(function: Callable[[Array], Array], sign: int, grid: Array, values: Array) -> float:
    """Close in on the greatest of sign * function, which is infinite if it grows and grows."""
    found = []
    for _ in range(_ZOOMS):
        best = int(np.argmax(np.nan_to_num(sign * values, nan=-math.inf, posinf=math.inf)))
        found.append(float(sign * values[best]))
        if best in (0, len(grid) - 1) or math.isinf(grid[best + 1] - grid[best - 1]):
            return max(found)
        values = function(grid := np.linspace(grid[best - 1], grid[best + 1], _GRID))
    return math.inf if found[-1] > 100 * abs(found[_ZOOMS // 2]) else max(found)


def quantity_profiles(estimate: Estimate, quantity: Quantity) -> Iterator[Profile]:
    """Yield the profile of each element of a quantity of several parameters.

    It is held at a value by solving for one parameter, given the others. The objective must have
    `rise_where(j, solve, point)`, in which `solve` returns the j-th parameter for a point.
    """
    objective: Any = objective_of(estimate)
    parameters, origin, noise = objective.parameters, estimate.origin(), estimate.noise_level()
    places = parameters.free_places
    root, errors = estimate.spread().root[:, places], estimate.errors()[places]
    steps = np.where((errors > 0) & (errors < math.inf), errors, abs(origin) + (origin == 0)) / 100

    def element(i: Any, point: Array) -> Any:
        return quantity(parameters.expand(point)).ravel()[i]

    def rise(i: int, j: int, value: float, point: Array) -> tuple[float, Array]:
        solve = partial(_solve, partial(element, i), value, j, steps[j])
        return objective.rise_where(j, solve, point)  # type: ignore[no-any-return]

    values = element(..., origin)
    ahead, behind = (
        np.array([element(..., origin + s * m) for m in np.diag(steps)]) for s in (1, -1)
    )
    for i, value in enumerate(values.tolist()):
        changes = (ahead[:, i] - behind[:, i]) / 2
        j = _easiest(changes, ahead[:, i] + behind[:, i] - 2 * value)
        along = root @ (changes / steps)
        variance = float(along @ along)
        slope = root.T @ along / (variance or 1)
        error, bounds = noise * math.sqrt(variance), (-math.inf, math.inf)
        yield Profile(
            quantity.text, value, error, bounds, partial(rise, i, j), origin, slope, noise
        )


def _easiest(changes: Array, bends: Array) -> int:
    """Choose the parameter in which a quantity is straightest, of those that clearly affect it."""
    sizes = np.nan_to_num(abs(changes))
    with np.errstate(all="ignore"):
        crookedness = np.maximum(abs(bends) / sizes, 1e-8) * (2 - sizes / sizes.max())
    return int(np.argmin(np.where(sizes > 1e-3 * sizes.max(), crookedness, math.inf)))


def _solve(
    function: Callable[[Array], Any], target: float, j: int, step: float, point: Array
) -> float:
    """Return the j-th parameter at which the function meets its target, by the secant method."""
    point = point.copy()
    previous, miss = point.item(j), float(function(point)) - target
    point[j] += step
    for _ in range(40):
        latest, new_miss = point.item(j), float(function(point)) - target
        if not math.isfinite(new_miss):
            point[j] = (previous + latest) / 2
            continue
        if new_miss == miss:
            break
        point[j] -= new_miss * (latest - previous) / (new_miss - miss)
        if abs(point[j] - latest) <= 1e-9 * step + 1e-15 * abs(latest):
            return point.item(j)
        previous, miss = latest, new_miss
    return math.nan if miss else previous
