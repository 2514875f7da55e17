"""Starting values for a likelihood that has none, or whose own led nowhere.

Nothing is assumed of the model. Each start is drawn from values that the data suggest, improved one
parameter at a time, and then by a short descent. Some starts are fresh, and others redraw a part of
the best so far, which is how a missing peak is found.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from betahat.core.values import Array, Mask
from betahat.inference.likelihood.pools import plausible_values, within
from betahat.inference.likelihood.rough import is_drowned
from betahat.inference.likelihood.runs import Run, Settings
from betahat.models.likelihood.costs import FEW_PARAMETERS, Cost
from betahat.models.likelihood.loglik import LogLikelihood
from betahat.models.parameters import Parameters
from betahat.solvers.minimize.valley import End

#: A search ends early once this many fresh starts, and most of all, have led to the best point.
_AGREEMENT = 6
#: A gain in log L that is small enough to be a fluke.
_DOUBT = 10
#: The elements of a longer array all start at one value.
_SHORT_ARRAY = 8


class Budget(NamedTuple):
    """How many starts to try, and steps to take from each.

    Attributes:
        draws, redraws, scan: values for a parameter in a fresh start, a redrawn one and the scan.
    """

    starts: int
    steps: int
    draws: int
    redraws: int
    scan: int


_AMPLE, _TIGHT = Budget(60, 80, 40, 80, 8000), Budget(16, 40, 20, 40, 100)


class Candidate(NamedTuple):
    """Where a short descent ended.

    Attributes:
        regular: whether that is a minimum with curvature all round.
        drowned: whether its cost is lost in rounding, and so may be low by accident.
        oddness: breaks ties, by the distance from any start that the user gave, and then by the
            digits and signs that it takes to write. An aliased frequency takes more.
    """

    cost: float
    regular: bool
    drowned: bool
    oddness: tuple[float, float]
    point: Array


class Unknown(NamedTuple):
    """Places in the vector that are drawn together, and the values to draw from."""

    places: Any
    pool: Array


def unstarted(parameters: Parameters) -> Mask:
    """Return which elements of the free parameters the user gave no start for."""
    mask = np.zeros(len(parameters.start), bool)
    for name in parameters.unstarted:
        mask[parameters.free.places[name]] = True
    return mask


class Search:
    """Descents from many starts, in which the `unknown` parameters are drawn afresh."""

    def __init__(
        self, model: LogLikelihood, cost: Cost, unknown: Mask, columns: Sequence[Array]
    ) -> None:
        parameters = self._parameters = model.parameters
        self._cost, self._unit, self._given = cost, model.unit, ~unstarted(parameters)
        self._budget = _AMPLE if cost.quick and len(unknown) <= FEW_PARAMETERS else _TIGHT
        rng = self._rng = np.random.default_rng(0)
        pool, (low, high) = plausible_values(columns, model.rows, rng), parameters.limits()
        whole = (
            np.arange(len(unknown))[place].reshape(-1) for place in parameters.free.places.values()
        )
        self._unknowns = [
            Unknown(part, within(pool, low[part].max(), high[part].min(), rng))
            for places in whole
            for part in ([places] if len(places) > _SHORT_ARRAY else places[:, None])
            if unknown[part].any()
        ]
        self._rows = model.rows or 1
        self._found: list[Candidate] = []
        self._fresh: list[float] = []

    def explore(self, hint: Callable[[], Array | None]) -> None:
        """Try starts until enough agree. If they never do, scan each parameter, and take a hint."""
        given = self._parameters.start
        self._descend(given)
        for number in range(self._budget.starts):
            self._attempt(number)
            best = [c for c in self._credible()[:1] if c.regular]
            if best and self._hits(best[0]) >= max(_AGREEMENT, 0.7 * len(self._fresh)):
                return
        for regular in [c for c in self._credible() if c.regular][:1]:
            for unknown in self._unknowns:
                self._scan(regular.point, unknown)
        if (start := hint()) is not None:
            others = [u for u in self._unknowns if (start == given)[u.places].all()]
            self._descend(self._sweep(start, others * 2, self._budget.draws))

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

    def lowest(self) -> float:
        """Return the lowest cost that was met, credible or not."""
        return min(c.cost for c in self._found)

    def _attempt(self, number: int) -> None:
        given, best = self._parameters.start, self._credible()[:1]
        order = [self._unknowns[i] for i in self._rng.permutation(len(self._unknowns))]
        fresh = number < self._budget.starts // 5 or number % 2 == 0 or not best
        order = order if fresh else order[: self._rng.integers(1, 4)]
        start = self._redrawn(given if fresh else best[0].point, order) if number else given
        if start is not None:
            # Sweeps put a wild start in scale, but too many would lead all starts to one place.
            draws = self._budget.draws if fresh else self._budget.redraws
            self._descend(self._sweep(start, order * (1 + (number % 3 == 1)), draws))
            self._fresh += [self._found[-1].cost] * fresh

    def _draw(self, points: Array, unknown: Unknown) -> None:
        picks = (self._rng.random((len(points), 1)) * len(unknown.pool)).astype(int)
        points[:, unknown.places] = unknown.pool[picks]

    def _redrawn(self, point: Array, chosen: list[Unknown]) -> Array | None:
        """Return a point with new values for some parameters, at which the cost is finite."""
        for count in (4, 10 * self._budget.draws):
            points = np.tile(point, (count, 1))
            for unknown in chosen:
                self._draw(points, unknown)
            costs = self._cost.values(points)
            if costs.min() < math.inf:
                return np.array(points[costs.argmin()])
        return None

    def _sweep(self, point: Array, order: list[Unknown], draws: int) -> Array:
        """Give each parameter in turn the best of some new values, or leave it."""
        points = np.tile(point, (draws, 1))
        for unknown in order:
            self._draw(points[1:], unknown)
            points[:] = points[self._cost.values(points).argmin()].copy()
        return np.array(points[0])

    def _scan(self, point: Array, unknown: Unknown) -> None:
        """Go down from the best of many values of one parameter, as a frequency needs."""
        values = unknown.pool[: self._budget.scan, None]
        points = np.tile(point, (len(values), 1))
        points[:, unknown.places] = values
        self._descend(points[self._cost.values(points).argmin()])

    def _descend(self, start: Array) -> None:
        steps = self._budget.steps + 2 * len(start)
        run = Run(self._cost, self._parameters, self._unit, Settings(max_steps=steps))
        run.tolerance = 1e-6 * self._unit
        s = run.descend(start)
        cost = s.cost if s.end != End.BAD_START and math.isfinite(s.cost) else math.inf
        x, drowned = s.x, cost < math.inf and is_drowned(run)
        regular = s.end == End.MINIMUM and not s.shift and not drowned
        if not regular and cost < math.inf:
            self._unknowns = [self._restrained(unknown, x) for unknown in self._unknowns]
        given, ours = self._parameters.start[self._given], x[self._given]
        distance = np.sum(abs(ours - given) / (abs(ours) + abs(given) + 1e-300))
        digits = np.log1p(abs(x) * s.scales).sum() + (x < 0).sum()
        oddness = float(f"{distance:.3g}"), round(digits, 1)
        self._found.append(Candidate(cost, regular, drowned, oddness, x))

    def _restrained(self, unknown: Unknown, point: Array) -> Unknown:
        """A parameter in which the cost falls for ever is a share that was left without bounds."""
        points = np.tile(point, (3, 1))
        points[:, unknown.places] *= [[1.0], [1e20], [1e40]]
        falls = -np.diff(self._cost.values(points))
        shares = unknown.pool[(unknown.pool > 0.02) & (unknown.pool < 1)]
        endless = ((falls > self._rows * self._unit) & (falls < math.inf)).all()
        return unknown._replace(pool=shares) if endless and shares.size else unknown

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
        resolved = [c for c in finite if not c.drowned] or finite
        floor = min((c.cost for c in finite if c.regular), default=-math.inf) - margin
        credible = [c for c in resolved if c.cost > floor or self._hits(c) > 1]
        spiky = len(credible) < len(finite)

        def rank(c: Candidate) -> tuple[float, ...]:
            handicap = margin * (spiky and self._hits(c) < 3)
            return round((c.cost + handicap) / self._unit, 2), *c.oddness

        return sorted(credible, key=rank)
