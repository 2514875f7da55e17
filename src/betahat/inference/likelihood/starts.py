"""Starting values for a likelihood that has none, or whose own led nowhere.

Nothing is assumed of the model. A parameter is likely to be a value of the data, a spread, a rate,
a slope, a count or the like, so values of each kind are drawn from the data. Each start is
improved one parameter at a time, and then by a short descent. Some starts are fresh, and others
redraw a part of the best so far, which is how a missing peak is found.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from betahat.core.values import Array
from betahat.inference.covariance import Mask
from betahat.inference.likelihood.pools import plausible_values, within
from betahat.inference.likelihood.runs import Run, Settings
from betahat.models.costs import Cost
from betahat.models.parameters import Parameters
from betahat.solvers.minimize.valley import End

#: A search ends early once this many fresh starts, and most of all, have led to the best point.
_AGREEMENT = 6
#: A gain in log L that is small enough to be a fluke.
_DOUBT = 10


class Budget(NamedTuple):
    """How many starts to try, values to try for each parameter in a sweep, and steps to take."""

    starts: int
    draws: int
    steps: int


_COMPILED, _PYTHON = Budget(60, 40, 80), Budget(12, 20, 40)


class Candidate(NamedTuple):
    """Where a short descent ended.

    Attributes:
        regular: whether that is a minimum with curvature all round.
        oddness: breaks ties, by the distance from any start that the user gave, and then by the
            digits and signs that it takes to write. An aliased frequency takes more.
    """

    cost: float
    regular: bool
    oddness: tuple[float, float]
    point: Array


def unstarted(parameters: Parameters) -> Mask:
    """Return which elements of the free parameters the user gave no start for."""
    mask = np.zeros(len(parameters.start), bool)
    for name in parameters.unstarted:
        mask[parameters.free.places[name]] = True
    return mask


class Search:
    """Descents from many starts, in which the `open` parameters are drawn afresh."""

    def __init__(
        self,
        cost: Cost,
        parameters: Parameters,
        unit: float,
        open: Mask,
        columns: Sequence[Array],
        rows: int,
    ) -> None:
        self._cost, self._parameters, self._unit = cost, parameters, unit
        self._open, self._budget = np.flatnonzero(open), _COMPILED if cost.quick else _PYTHON
        self._given = ~unstarted(parameters)
        self._rng = np.random.default_rng(0)
        self._found: list[Candidate] = []
        self._fresh: list[float] = []
        pool = plausible_values(columns, rows, self._rng)
        limits = parameters.limits()
        self._pools = {j: within(pool, limits[0, j], limits[1, j], self._rng) for j in self._open.tolist()}

    def _draw(self, j: int, count: int) -> Array:
        pool = self._pools[j]
        return pool[(self._rng.random(count) * len(pool)).astype(int)]  # type: ignore[no-any-return]

    def _redrawn(self, point: Array, chosen: Sequence[int] | Array) -> Array | None:
        """Return a point with new values for some parameters, at which the cost is finite."""
        for count in (4, 10 * self._budget.draws):
            points = np.tile(point, (count, 1))
            for j in chosen:
                points[:, j] = self._draw(int(j), count)
            costs = self._cost.values(points)
            if costs.min() < math.inf:
                return points[costs.argmin()]  # type: ignore[no-any-return]
        return None

    def _sweep(self, point: Array, order: Sequence[int] | Array) -> Array:
        """Give each parameter in turn the best of some new values, or leave it."""
        points = np.tile(point, (self._budget.draws, 1))
        for j in order:
            points[1:, j] = self._draw(int(j), len(points) - 1)
            points[:, j] = points[self._cost.values(points).argmin(), j]
        return points[0]  # type: ignore[no-any-return]

    def _descend(self, start: Array) -> Candidate:
        steps = self._budget.steps + 2 * len(start)
        run = Run(self._cost, self._parameters, self._unit, Settings(max_steps=steps))
        run.tolerance = 1e-6 * self._unit
        s = run.descend(start)
        cost = s.cost if s.end != End.BAD_START and math.isfinite(s.cost) else math.inf
        regular, x = s.end == End.MINIMUM and not s.shift, s.x
        if not regular and cost < math.inf:
            self._restrain_fractions(x)
        given, ours = self._parameters.start[self._given], x[self._given]
        distance = np.sum(abs(ours - given) / (abs(ours) + abs(given) + 1e-300))
        digits = np.log1p(abs(x) * s.scales).sum() + (x < 0).sum()
        return Candidate(cost, regular, (float(f"{distance:.3g}"), round(digits, 1)), x)

    def _restrain_fractions(self, point: Array) -> None:
        """A parameter in which the cost falls for ever is a share that was left without bounds."""
        points = np.tile(point, (len(self._open), 2, 1))
        points[np.arange(len(self._open)), :, self._open] *= (1e20, 1e40)
        near, far = self._cost.values(points.reshape(-1, len(point))).reshape(-1, 2).T
        for j in self._open[(far < near - self._unit) & (near < math.inf)].tolist():
            low, high = self._parameters.limits()[:, j]
            if low <= 0 and high >= 1:
                self._pools[j] = self._rng.uniform(size=256)

    def _attempt(self, number: int) -> None:
        given, order = self._parameters.start, self._rng.permutation(self._open)
        best = self._credible()[:1]
        fresh = number < 2 * _AGREEMENT or number % 2 == 0 or not best
        if not fresh:
            order = order[: self._rng.integers(1, 4)]
        start = self._redrawn(given if fresh else best[0].point, order) if number else given
        if start is not None:
            # Sweeps put a wild start in scale, but too many would lead all starts to one place.
            self._found.append(
                self._descend(self._sweep(start, np.tile(order, 1 + number % 3 % 2)))
            )
            self._fresh += [self._found[-1].cost] * fresh

    def _hits(self, candidate: Candidate) -> int:
        """Count the fresh starts that led to the same cost."""
        return sum(abs(cost - candidate.cost) < 0.05 * self._unit for cost in self._fresh)

    def _credible(self) -> list[Candidate]:
        """Return the candidates, the best first. Of equals, the simplest and then the earliest.

        One that lies far below every regular minimum may be on its way down a spike, or out to
        where the model is no longer a density. It counts only if several starts have reached it.
        Where there are spikes there are also narrow maxima, on chance clusters of two or three
        values, so one that is seldom reached must then win by a margin.
        """
        finite, margin = [c for c in self._found if c.cost < math.inf], _DOUBT * self._unit
        floor = min((c.cost for c in finite if c.regular), default=-math.inf) - margin
        credible = [c for c in finite if c.cost > floor or self._hits(c) > 1]
        spiky = len(credible) < len(finite)

        def rank(c: Candidate) -> tuple[float, ...]:
            handicap = margin * (spiky and self._hits(c) < 3)
            return round((c.cost + handicap) / self._unit, 2), *c.oddness

        return sorted(credible, key=rank)

    def explore(self, hint: Callable[[], Array | None]) -> None:
        """Try starts until enough agree. If they never do, ask for a hint and try that too."""
        self._found.append(self._descend(self._parameters.start))
        for number in range(self._budget.starts):
            self._attempt(number)
            best = [c for c in self._credible()[:1] if c.regular]
            if best and self._hits(best[0]) >= max(_AGREEMENT, 0.7 * len(self._fresh)):
                return
        if (start := hint()) is not None:
            others = self._open[start[self._open] == self._parameters.start[self._open]]
            self._found.append(self._descend(self._sweep(start, np.tile(others, 2))))

    def finalists(self, margin: float) -> list[Array]:
        """Return the distinct points whose cost is within `margin` of the best."""
        ranked, chosen = self._credible(), list[Candidate]()
        for c in ranked:
            if not chosen or chosen[-1].cost + 0.01 * self._unit < c.cost < chosen[0].cost + margin:
                chosen.append(c)
        chosen = chosen[:3]
        if not any(c.regular for c in chosen):
            chosen += [c for c in ranked if c.regular][:1]
        return [c.point for c in chosen]

    def lowest(self) -> Candidate:
        """Return the lowest point that was met, credible or not."""
        return min(self._found, key=lambda c: c.cost)
