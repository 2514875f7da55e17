"""One search of one model: draw a pool of points, learn the model's structure, and hunt."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from betahat.compiler.tape import to_graph
from betahat.compiler.tracing import record
from betahat.core.values import Array
from betahat.inference.search import structure
from betahat.inference.search.clues import Clues
from betahat.inference.search.dimensions import dimensions
from betahat.inference.search.scales import Scales
from betahat.models.squares.exploration import PythonTables, guarded, thinned
from betahat.models.squares.residuals import CompiledModel, Model
from betahat.solvers.search import hunt
from betahat.solvers.search.hunt import ALIKE, LOTS, Plan, new_finds
from betahat.solvers.search.separable import Separation, tabulate_stream
from betahat.solvers.search.symmetries import make_canonical
from betahat.solvers.squares import least_squares
from betahat.solvers.squares.descent import Descent
from betahat.solvers.triangular import length

#: Each lot of the pool has this many points.
_LOT = 256
#: The most evaluations of a model in Python, for up to six parameters, and the most rows times
#: columns of a compiled one.
_PYTHON_BUDGET, _COMPILED_BUDGET = 2500, 4e7
#: Points of the pool are tried until enough make the model vary, or so many have, or have not.
_MAX_TRIED, _MAX_FLAT = 100, 20


def draw_pool(model: Model, clues: Clues, given: Array) -> Array:
    """Return rows of plausible parameters. Those with a value in `given` mostly keep it.

    If all are given, some rows are near them instead, and the rest are fresh.
    """
    limits, lots, whole = model.parameters.limits(), [], not np.isnan(given).any()
    graph, powers = None, np.full(limits.T.shape, math.nan)
    if not isinstance(model, CompiledModel):
        powers = dimensions(model, clues)
    elif not isinstance(traced := record(model.compiled.call.traced, len(given)), str):
        graph = to_graph(traced.tape.steps, traced.index), traced.tape
    for lot in range(LOTS):
        points = np.tile(given * math.nan if whole or lot == LOTS - 1 else given, (_LOT, 1))
        if graph:
            Scales(*graph, clues, points, limits).draw()
        for j, column in enumerate(points.T):
            if whole and lot == 0:
                values = given[j] * clues.spread(_LOT, -1, 1)
            elif np.isnan(column[0]):
                # One lot ignores the units, which say nothing of a large constant in the model.
                values = clues.guesses(_LOT, *(powers[j] if lot != 1 else ()))
            else:
                continue
            column[:, None] = clues.confined(values, *limits[:, j])
        lots.append(points)
    return np.stack(lots, axis=1).reshape(-1, len(given))


def separation(model: Model, linear: Array) -> Separation:
    """Return the solver's states for a search."""
    parameters, data = model.parameters, model.observations
    signal = length(data.weighted(np.zeros(data.count))[0])
    outer, inner = states = [Descent.of_size(len(linear)) for _ in range(2)]
    for s in states:
        least_squares.set_task(s, np.zeros_like(linear), parameters.bounds, data.nobs, 1)
        s.signal = signal
    inner.precision = outer.precision = ALIKE
    if not isinstance(model, CompiledModel):
        outer.precision = 1e-7
    return Separation(outer, inner, linear, np.ones_like(linear))


class Explorer:
    """A model and what is known of its form.

    Attributes:
        linear: 1 for each parameter that is solved for exactly.
        rounding: a difference in cost that rounding can explain.
        terms: for each additive term, its linear parameter and 1 for each of its others.
    """

    def __init__(self, model: Model, predictors: Sequence[Array], given: Array, seed: int) -> None:
        self.model, self.clues = model, Clues(model.observations, predictors, seed)
        self.pool = draw_pool(model, self.clues, given)
        self.evaluations, self.linear = 0, np.zeros_like(given)
        self.terms: dict[int, Array] = {}
        self.rounding = 1e-24 * separation(model, self.linear).outer.signal ** 2
        self._use(model)

    def _use(self, model: Model) -> None:
        self._part, self._values = model, guarded(model, model.parameters.start)

    def _weighted(self, point: Array) -> Array:
        self.evaluations += 1
        return self._part.observations.weighted_changes(self._values(point)).ravel()

    def _lively(self, count: int) -> list[Array]:
        """Return some points of the pool at which the model is finite, and if possible varies."""
        varying: list[Array] = []
        flat: list[Array] = []
        for point in self.pool[:_MAX_TRIED]:
            if (variation := np.ptp(self._weighted(point))) < 1e150:
                (varying if variation else flat).append(point)
            if len(varying) == count or len(flat) > _MAX_FLAT:
                break
        return [*varying, *flat, self.pool[0]][:count]

    def study(self, rows: int) -> None:
        """Find the linear parameters and the terms. Work on about `rows` rows from now on."""
        order = self.clues.order
        if len(order) > 2 * rows:
            places = (np.arange(rows) + self.clues.random.random(rows)) * len(order) / rows
            part = thinned(self.model, order[places.astype(int)], self._lively(1)[0])
            self._use(part or self.model)
        points = np.array(self._lively(8))
        limits = self.model.parameters.limits()
        if isinstance(self._part, CompiledModel):
            # Machine code is safe beyond the bounds, where abs(a*x) shows that it is not linear.
            limits[0], limits[1] = -math.inf, math.inf
        self.linear = structure.linear_parameters(self._weighted, points, limits)
        if 1 < self.linear.sum() < len(self.linear) - 1:
            self.terms = structure.terms(self._weighted, points, self.linear)

    def on_all_rows(self, minima: Array) -> Array:
        """Go back to all the rows, and rank again the minima that may be the best there."""
        if self._part is self.model:
            return minima
        self._use(self.model)
        close = minima[minima[:, 0] <= 1.1 * minima[0, 0]][:3]
        rows = self.project(close[:, 1:], 3 if len(close) > 1 else 0)
        return rows[np.argsort(rows[:, 0])]

    def plan(self, effort: int) -> Plan:
        """Return the plan of a hunt. An `effort` of 1 suits most models."""
        nonlinear, size = 1 - self.linear, len(self.linear)
        singles = np.diag(nonlinear)[nonlinear * nonlinear.sum() > 1]
        parts = np.array([nonlinear, *self.terms.values(), *singles])
        if isinstance(self._part, CompiledModel):
            draws, budget = 20, _COMPILED_BUDGET / (self._part.observations.count + 50) / (size + 1)
        else:
            draws, budget = 12, _PYTHON_BUDGET * max(size / 6, 1)
        heights = np.array(list(self.terms), float)
        return Plan(self.pool, parts, heights, draws, 3 * effort, int(max(budget, 300) * effort))

    def hunt(self, seeds: Sequence[Array], effort: int) -> Array:
        """Return rows of a cost and a minimum, the best first. Some may be reached from `seeds`."""
        finds = new_finds(len(self.linear))
        hunt.forget(finds.minima)
        if seeds or self.linear.all():
            reached = self.project(seeds or self.pool[:1], 100 if seeds else 0)
            reached = reached[np.argsort(reached[:, 0])]
            finds.minima[: len(reached)] = reached
        if not self.linear.all():
            with self._work() as work:
                if isinstance(self._part, CompiledModel):
                    hunt.hunt_compiled(self._part.stream(), work, self.plan(effort), finds)
                else:
                    hunt.hunt(self._tables(), work, self.plan(effort), finds)
        return finds.minima[finds.minima[:, 0] < math.inf]

    def project(self, points: Any, max_steps: int = 0) -> Array:
        """Return a row of a cost and a point for each point, projected and moved some steps."""
        rows = np.column_stack([np.zeros(len(points)), points])
        with self._work() as work:
            hunt.project_all(self._tables(), work, rows, max_steps)
        return rows

    def canonical(self, point: Array, given: Array) -> Array:
        """Return the point that gives the same curve and is most like the starts."""
        point, room = point.copy(), np.empty((2, len(point)))
        with self._work() as work:
            make_canonical(self._tables(), work, self.plan(1), point, given, room)
        return point

    def _tables(self) -> Any:
        """Return the model in the form that the solvers take when the interpreter runs them."""
        if isinstance(self._part, CompiledModel):
            return SimpleNamespace(tabulate=partial(tabulate_stream, self._part.stream()))
        return PythonTables(self._values, self._part.observations, self.linear)

    @contextmanager
    def _work(self) -> Iterator[Separation]:
        """Lend the solver's states, and count the evaluations that are made with them."""
        yield (work := separation(self._part, self.linear))
        self.evaluations += work.outer.evaluations + work.inner.evaluations
