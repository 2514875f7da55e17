"""Confidence limits by profiling (Bates and Watts, 1988, chapter 6).

One quantity is held at a value and all else is optimised. The root of the resulting rise in
-2 log L, in units of the noise, is called tau. It is the distance from the estimate in standard
errors if the model is linear, and is seldom far from straight in others. The limits are where it
reaches the quantile of Student's t or of the normal.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note, warn
from betahat.core.values import Array
from betahat.inference.estimate import Estimate, Objective

#: A tau this near its target, relatively, is near enough to interpolate from.
_TOLERANCE = 1e-4
#: A profile that is level after this many first steps has no limit, nor has any after that many.
_LEVEL_AFTER, _ENDLESS_AFTER = 1e3, 1e13
#: A fall of more than this, in units of the noise variance, shows that there is a better fit.
_CLEARLY_BETTER = 0.01
#: A value under this share of the estimate cannot be told from 0 by its distance.
_NEXT_TO_ZERO = 1e-14
#: A parameter that has grown so many times is on its way to infinity, and is about to overflow.
_RUNAWAY, _OVERFLOWING = 1e6, 1e100
#: With more parameters than this, their covariance would cost more than it saves as a guide.
_MANY = 200


class Point(NamedTuple):
    """A point of a profile: how far out it is, its tau, and the free parameters there."""

    distance: float
    tau: float
    params: Array


class Profile(NamedTuple):
    """The profile of one quantity.

    Attributes:
        rise: optimises from a point with the quantity held at a value, as `Objective.rise` does.
        origin: the free parameters at the estimate.
        slope: how they are expected to change with the quantity.
        noise: the standard deviation by whose square a rise is divided.
    """

    label: str
    value: float
    error: float
    bounds: tuple[float, float]
    rise: Callable[[float, Array], tuple[float, Array]]
    origin: Array
    slope: Array
    noise: float

    def limits(self, target: float) -> tuple[float, float]:
        """Return the values on either side at which tau reaches `target`."""
        return Walk(self, -1).limit(target), Walk(self, 1).limit(target)


class Walk:
    """A search along one side of a profile.

    Attributes:
        inside: the points found under the target, outwards from the estimate.
    """

    def __init__(self, profile: Profile, sign: int) -> None:
        self._profile, self._sign = profile, sign
        self._bound = profile.bounds[sign > 0]
        self._room = abs(self._bound - profile.value)
        self._warned = False
        self.inside = [Point(0.0, 0.0, profile.origin)]

    def value_at(self, distance: float) -> float:
        """Return the quantity's value this far from its estimate."""
        if distance >= self._room:
            return self._bound
        return self._profile.value + self._sign * distance

    def limit(self, target: float) -> float:
        """Return the value at which tau reaches `target`, or the bound if it never does."""
        profile = self._profile
        if not target * profile.noise > 0:  # an exact fit, or no degrees of freedom
            return profile.value if target * profile.noise == 0 else math.nan
        first = target * profile.error if 0 < profile.error < math.inf else abs(profile.value) or 1
        distance = first
        while self.inside[-1].distance < self._room:
            point = self._visit(min(distance, self._room, self._short_of_zero()))
            if not point.tau < target * (1 - _TOLERANCE):
                if (found := self._close_in(point, target)) is not None:
                    return self._bound if self._has_grown(_OVERFLOWING) else found
            else:
                self.inside.append(point)
            before, last = self.inside[-2:]
            gain, lacking = last.tau - before.tau, target - last.tau
            level = last.tau > 1e-3 and abs(gain) < 1e-3 * lacking
            if last.distance > first * (_LEVEL_AFTER if level else _ENDLESS_AFTER):
                break
            # Secant steps never pass a profile that flattens, so they are doubled while it does.
            ahead = (last.distance - before.distance) * lacking / gain if gain > 0 else math.inf
            ahead *= 2 if lacking > gain / 2 else 1
            distance = last.distance + min(ahead, max(3 * last.distance, first))
        return self._bound

    def scan(self, reach: float, count: int = 12) -> tuple[Array, Array]:
        """Return evenly spaced values out to a distance, and their taus."""
        for distance in np.linspace(0, min(reach, self._room), count + 1)[1:].tolist():
            if distance and (point := self._visit(distance)).tau < math.inf:
                self.inside.append(point)
        values = [self.value_at(point.distance) for point in self.inside]
        return np.array(values), np.array([point.tau for point in self.inside])

    def _short_of_zero(self) -> float:
        """Return the farthest next distance. A model often degenerates at zero, and beyond that
        may fit well again, so a profile creeps up to zero unless it has shown itself straight.
        """
        profile, last = self._profile, self.inside[-1]
        left = -self._sign * profile.value - last.distance
        straight = last.distance and abs(last.tau * profile.error / last.distance - 1) < 0.1
        if straight or left <= _NEXT_TO_ZERO * abs(profile.value):
            return math.inf
        return last.distance + 0.7 * left

    def _close_in(self, outside: Point, target: float) -> float | None:
        """Find the limit short of a point past the target. Return None if it lies farther out."""
        previous, latest, doubts = self.inside[-1], outside, 0
        for attempt in range(200):
            inner = self.inside[-1]
            distance = _secant(previous, latest, target)
            if abs(latest.tau - target) <= _TOLERANCE * target:
                return self.value_at(distance if math.isfinite(distance) else latest.distance)
            width = outside.distance - inner.distance
            ends = self.value_at(inner.distance), self.value_at(outside.distance)
            if width <= max(1e-9 * min(outside.distance, abs(ends[0])), 1e-15 * outside.distance):
                return self._at_break(ends, target)
            if not inner.distance < distance < outside.distance or attempt % 5 == 4:
                distance = inner.distance + width / 2
            previous, latest = latest, self._visit(distance)
            if not latest.tau < target:
                outside = latest
                continue
            self.inside.append(latest)
            # A long step may have landed in another valley, so it is taken again from nearer.
            if (doubts := doubts + 1) % 4 == 0:
                outside = self._visit(outside.distance)
                if outside.tau < target:
                    self.inside.append(outside)
                    return None
        return math.nan

    def _at_break(self, ends: tuple[float, float], target: float) -> float | None:
        """Return the limit where tau jumps between two values, or the model's domain ends."""
        # If a parameter has run away, it is rounding that ends the profile.
        runaway, size = self._has_grown(_RUNAWAY), abs(self._profile.value)
        if min(ends) <= 0 <= max(ends) or (runaway and abs(ends[0]) < 1e-3 * size):
            return self._across_zero(target)
        return self._bound if runaway else ends[0]

    def _has_grown(self, factor: float) -> bool:
        origin = abs(self._profile.origin)
        return bool((abs(self.inside[-1].params) / factor > origin)[origin > 0].any())

    def _across_zero(self, target: float) -> float | None:
        """A profile may break at zero and go on beyond, as a's does where only a*b is known."""
        path, self.inside = self.inside, self.inside[:1]
        distance = 2 * abs(self._profile.value)
        if 0 < distance <= self._room and (mirror := self._visit(distance)).tau < target:
            self.inside.append(mirror)
            return None
        self.inside = path
        return 0.0

    def _visit(self, distance: float) -> Point:
        """Optimise from where the path so far leads or, failing that, from its last point."""
        profile, last = self._profile, self.inside[-1]
        slope = self._sign * profile.slope
        if len(self.inside) > 1 and (before := self.inside[-2]).distance < last.distance:
            slope = (last.params - before.params) / (last.distance - before.distance)
        value = self.value_at(distance)
        for start in (last.params + (distance - last.distance) * slope, last.params):
            rise, params = profile.rise(value, start)
            if rise < math.inf:
                break
        excess = rise / profile.noise**2
        if excess < -_CLEARLY_BETTER and not self._warned:
            self._warned = True
            message = (
                f"The fit is better at {profile.label} = {value:g} than at its estimate, which is "
                "thus only a local optimum. Fit again from there."
            )
            warn([Note("better_optimum", (profile.label,), message, True)])
        return Point(distance, math.sqrt(max(excess, 0)), params)


def _secant(a: Point, b: Point, target: float) -> float:
    slope = (b.tau - a.tau) / (b.distance - a.distance) if a.distance != b.distance else 0.0
    return b.distance + (target - b.tau) / slope if 0 < slope < math.inf else math.nan


def objective_of(estimate: Estimate, method: str = "rise") -> Objective:
    """Return what a fit optimised, which must have the given method."""
    if estimate.objective is None or not hasattr(estimate.objective, method):
        raise InputError("This kind of fit does not offer that method. Leave method out.")
    if not estimate.converged:
        raise InputError("This fit did not converge, so it has no optimum to set out from.")
    estimate.fitted()  # which checks that the data are unchanged
    if hasattr(estimate.objective, "check"):
        estimate.objective.check()
    return estimate.objective


def parameter_profiles(estimate: Estimate, wanted: list[int]) -> Iterator[tuple[int, Profile]]:
    """Yield the place and profile of each free parameter among these places in `params`."""
    objective = objective_of(estimate)
    parameters, origin, labels = objective.parameters, estimate.origin(), estimate.layout.labels
    places, (lower, upper) = parameters.free_places, parameters.limits()
    errors, slopes = estimate.errors(), np.broadcast_to(0.0, (len(places),) * 2)
    if len(places) <= _MANY:
        covariance = estimate.unit_covariance()[np.ix_(places, places)]
        with np.errstate(all="ignore"):
            slopes = np.nan_to_num(covariance / covariance.diagonal()[:, None], posinf=0, neginf=0)

    def rise(j: int, value: float, point: Array) -> tuple[float, Array]:
        point = np.minimum(np.maximum(point, lower), upper)
        point[j] = value
        return objective.rise(j, point)

    for j in np.flatnonzero(np.isin(places, wanted)).tolist():
        place, sides = int(places[j]), (lower.item(j), upper.item(j))
        facts = labels[place], origin.item(j), errors.item(place), sides
        yield place, Profile(*facts, partial(rise, j), origin, slopes[j], estimate.noise_level())
