"""The minimum of a grouped fit, at a cost in proportion to the number of groups."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.records import Step
from betahat.core.values import Array, Values
from betahat.inference.estimate import Estimate, Settled, Spread
from betahat.inference.squares.arrows import DEPENDENT, Arrow, Inverse
from betahat.inference.squares.objective import MAX_STEPS, MODEST, NEAR, Minimum, SumOfSquares
from betahat.models.observations import Observations
from betahat.models.parameters import Parameters
from betahat.models.slopes import expanded, full_covariance
from betahat.models.squares.groups import Groups
from betahat.solvers.triangular import length

#: Distances from the minimum in standard errors: where a fit ends, unless rounding stops it
#: first, and what will do if no step helps.
_FINAL, _CLOSE_ENOUGH = 1e-9, 1e-3


class GroupedRun:
    """A descent by Levenberg-Marquardt, with the damping of Nielsen (1999).

    The test for the end is the relative offset, as in `solvers.squares.verdict`.

    Attributes:
        arrow: at the point reached.
        signal: the norm of the weighted data.
    """

    def __init__(
        self,
        groups: Groups,
        data: Observations,
        start: Array,
        bounds: Array,
        max_steps: int,
        tolerance: float = _FINAL,
    ) -> None:
        self._groups, self._data, self._rows = groups, data, groups.sorted(data)
        self._lower, self._upper = bounds[:, groups.places]
        self.arrow = Arrow(groups, self._rows, start[groups.places])
        self.signal = length(self._rows.weighted(np.zeros(self._rows.count))[0])
        self.converged, self.evaluations = False, 1
        self._log: list[tuple[float, float, Array]] = []
        self._damping, self._peaks = 0.0, self.arrow.norms
        self._newton, self._offset = 0 * start, 0.0
        if self.cost < math.inf and max_steps:
            self.converged = self._descend(max_steps, tolerance)

    def _descend(self, max_steps: int, tolerance: float) -> bool:
        noise, last = 1e-14 * self.signal, math.inf
        for _ in range(max_steps):
            here, spread = self.arrow, math.sqrt(self.cost / self._rows.nobs)
            held = np.where(here.gradient > 0, here.x <= self._lower, here.x >= self._upper)
            held |= (here.norms < 1e-150) | (self._lower == self._upper)
            least = np.where(held, math.inf, DEPENDENT * here.norms)
            newton = here.step(least)
            offset = math.sqrt(max(here.fall(newton), 0))
            # Below this the cost cannot judge a step, so steps go on for as long as they shrink.
            resolution = 1e-13 * self.cost + noise * (spread + noise)
            blind = offset**2 <= resolution
            if offset <= tolerance * spread + noise or (blind and offset >= last):
                self._newton = np.where(abs(newton) <= MODEST * abs(here.x), newton, 0)
                self._offset = offset
                return True
            if not self._step(newton, least, resolution if blind else 0.0):
                return offset <= _CLOSE_ENOUGH * spread
            last = offset
        return False

    def _step(self, newton: Array, least: Array, slack: float) -> bool:
        """Try shorter and shorter steps until the cost is below what it was plus `slack`."""
        here, growth = self.arrow, 2.0
        self._peaks = np.maximum(self._peaks, here.norms)
        damping = 0.0 if slack else self._damping
        while damping < 1e12:
            step = here.step(least + math.sqrt(damping) * self._peaks) if damping else newton
            trial = Arrow(self._groups, self._rows, self._inside(here.x + step))
            self.evaluations += 1
            if (fall := here.cost - trial.cost) > -slack:
                gain = min(max(fall, 0) / max(here.fall(trial.x - here.x), 1e-300), 1)
                self.arrow, self._damping = trial, damping * max(0.1, 1 - (2 * gain - 1) ** 3)
                self._log.append((trial.cost, damping, trial.x))
                return True
            damping, growth = damping * growth or 1e-3, 2 * growth
        return False

    def _inside(self, x: Array) -> Any:
        return np.minimum(np.maximum(x, self._lower), self._upper)

    @property
    def cost(self) -> float:
        """The sum of squares, which is infinite if the model is undefined at the start."""
        return self.arrow.cost if self.arrow.cost < math.inf else math.inf

    @property
    def point(self) -> Any:
        """The free parameters."""
        return self._groups.unsorted(self.arrow.x)

    @property
    def values(self) -> Array:
        """The model's values, which are NaN in the rows that are left out."""
        values = np.full(self._data.count, math.nan)
        values[self._groups.order] = self.arrow.values
        return values

    def minimum(self) -> Minimum:
        """Return where a last step would lead. Each error is as if all else were known."""
        arrow, unsorted = self.arrow, self._groups.unsorted
        point, errors = self._inside(arrow.x + self._newton), 1 / np.maximum(arrow.norms, 1e-300)
        return Minimum(arrow.cost - self._offset**2, unsorted(point), unsorted(errors))

    def history(self, parameters: Parameters) -> tuple[Step, ...]:
        """Return the steps that led here. Their angles are not measured."""
        layout, unsorted = parameters.layout, self._groups.unsorted
        return tuple(
            Step(cost, damping, math.nan, Values(layout, parameters.expand(unsorted(x))))
            for cost, damping, x in self._log
        )


@dataclass(slots=True)
class GroupedSquares(SumOfSquares):
    """The sum of squares of a grouped formula."""

    groups: Groups | None = None
    inverse: Inverse | None = None

    rise_where = None  # type: ignore[assignment]  # it would take a difference in every parameter

    def _run_groups(
        self, data: Observations, start: Array, bounds: Array, steps: int
    ) -> GroupedRun:
        self.groups = self.groups or Groups.of(self.call, self.observations)
        assert self.groups
        return GroupedRun(self.groups, data, start, bounds, steps, NEAR)

    def in_python(self) -> bool:
        return False

    def values(self, point: Array) -> Array:
        return self._run_groups(self.observations, point, self.parameters.limits(), 0).values

    def descend(self, observations: Observations, start: Array, bounds: Array) -> Minimum:
        return self._run_groups(observations, start, bounds, MAX_STEPS).minimum()

    def spread(self, estimate: Estimate) -> Spread:
        return self.compact_spread(range(self.parameters.layout.size))

    def compact_spread(self, places: Any) -> Spread:
        """Return a spread for values that each depend on one group, or on these parameters."""
        parameters = self.parameters
        if self.inverse is None:
            run = self._run_groups(self.observations, self.best, parameters.limits(), 0)
            self.inverse = run.arrow.inverse()
        assert self.inverse
        apart = np.searchsorted(parameters.free_places, parameters.sources(places))
        return spread_of(self.inverse, parameters, self.best, apart)


def spread_of(inverse: Inverse, parameters: Parameters, point: Array, apart: Any) -> Spread:
    """Return `Inverse.moves` as moves of all the parameters."""
    moves = inverse.moves(np.where(point == 0, 1, point), apart)
    return Spread(*(expanded(parameters, point, rows) for rows in moves))


class GroupedCovariance(Settled):
    """The covariance, which is too large to store, as its `Inverse`, parameters and point."""

    __slots__ = ()

    def __call__(self) -> Array:
        inverse, parameters, point = self.value
        return full_covariance(parameters, point, inverse.covariance())
