"""The Jacobian of a noisy program, in as few evaluations and batches as its noise allows.

Let N be the norm of the noise, g that of a column, and L the distance over which the column
changes by as much as itself. With a step h, a forward difference is off by about
1.4 N / h + g h / (2 L), and a central one by 0.7 N / h + g h^2 / (6 L^2). Each step is chosen to
make that least (Gill, Murray, Saunders and Wright, 1983).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.core.values import Array

#: A change in the outputs of less than this many times the noise is no change.
_SIGNAL = 4.0
#: After a failure a difference is taken on the other side, and then nearer.
_FALLBACKS = (1.0, -1.0, 0.5, -0.5, 0.1, -0.1, 0.01, -0.01)

#: Asks for the outputs at moves of one parameter, and is sent their changes.
Search = Generator[list[float], list[Array], "Column | None"]


class Column(NamedTuple):
    """A derivative, its weighted norm and that of its error, and the step that gave it."""

    slope: Array
    norm: float
    error: float
    step: float


@dataclass
class Axis:
    """What is known of one parameter. It lasts from one Jacobian to the next.

    Attributes:
        effect: the norm of its column: a guess at first, and 0 if it was seen to have none.
        curving: L, once central differences have measured it.
    """

    start: float
    lower: float
    upper: float
    effect: float = math.nan
    curving: float = math.nan


class Point(NamedTuple):
    """Where a Jacobian is wanted, and how.

    Attributes:
        variation: how far the weighted outputs may change before they surely curve.
    """

    x: Array
    values: Array
    norm: Callable[[Array], float]
    noise: float
    variation: float
    central: bool


def differentiate(
    evaluate: Callable[[Array], Array], at: Point, axes: list[Axis]
) -> list[Column | None]:
    """Return each column, or None where every run failed.

    All the evaluations go in one batch. Only columns that need another try make a second.
    """
    searches = {j: _Difference(at, at.x[j], axis).search() for j, axis in enumerate(axes)}
    asked = {j: next(search) for j, search in searches.items()}
    columns: list[Column | None] = [None] * len(axes)
    while asked:
        moves = [(j, move) for j, own in asked.items() for move in own]
        points = np.tile(at.x, (len(moves), 1))
        for point, (j, move) in zip(points, moves, strict=True):
            point[j] = min(max(point[j] + move, axes[j].lower), axes[j].upper)
        changes = iter(evaluate(points) - at.values)
        for j, own in list(asked.items()):
            try:
                asked[j] = searches[j].send([next(changes) for _ in own])
            except StopIteration as finished:
                columns[j] = finished.value
                del asked[j]
    return columns


class _Difference:
    """The search for one column."""

    def __init__(self, at: Point, x: float, axis: Axis) -> None:
        self._at, self._x, self._axis = at, x, axis
        self._size = max(abs(x), abs(axis.start))
        self._room = axis.lower - x, axis.upper - x
        # A start of zero says nothing of a parameter's scale, and a small one says little.
        widest = max(self._size, 1) / 2 if self._size else 1e9
        self._widest = min(widest, max(map(abs, self._room)) / 2)

    def search(self) -> Search:
        """Adjust the step until its error is near the least that the noise allows."""
        axis = self._axis
        step = self._best_step(axis.effect) if axis.effect else self._widest
        found, silent = None, 0.0
        for _ in range(8):
            column = yield from self._difference(step)
            if column is None:
                break
            if column.norm * column.step < _SIGNAL * self._at.noise:
                silent = column.step
                if found or step >= self._widest:
                    break
                step = min(1000 * step, self._widest)
                continue
            found, step = column, max(self._best_step(column.norm), 2 * silent)
            if column.error < max(3 * self._error(column.norm, step), 1e-5 * column.norm):
                break
        if found is None and silent:
            found = Column(np.zeros_like(self._at.values), 0.0, 0.0, silent)
        if found:
            axis.effect = found.norm
        return found

    def _difference(self, step: float) -> Search:
        """Take one difference. A parameter that may have no effect is tried on both sides."""
        central = self._at.central or step >= self._widest
        moves = [(self._x + share * step) - self._x for share in _FALLBACKS]
        moves = [move for move in moves if move and self._room[0] <= move <= self._room[1]]
        taken: list[tuple[float, Array]] = []
        while len(taken) < 1 + central and moves:
            batch, moves = moves[: 1 + central - len(taken)], moves[1 + central - len(taken) :]
            changes = yield batch
            taken += [
                (h, d / h) for h, d in zip(batch, changes, strict=True) if np.isfinite(d).all()
            ]
        if len(taken) < 1 + central:
            return None
        if central:
            return self._parabola(*taken[0], *taken[1])
        move, slope = taken[0]
        norm = self._at.norm(slope)
        return Column(slope, norm, self._error(norm, abs(move)), abs(move))

    def _parabola(self, a: float, secant_a: Array, b: float, secant_b: Array) -> Column:
        """Return the slope of the parabola with these secants over the moves a and b."""
        at, half_curvature = self._at, (secant_b - secant_a) / (b - a)
        slope = secant_a - a * half_curvature
        weights = b / (a * (b - a)), -a / (b * (b - a))
        scatter = at.noise * math.hypot(*weights, sum(weights))
        norm, curvature = at.norm(slope), 2 * at.norm(half_curvature)
        if norm:
            self._axis.curving = norm / max(curvature, at.noise / abs(a * b))
        error = scatter + norm * abs(a * b) / (6 * self._length(norm) ** 2)
        return Column(slope, norm, error, min(abs(a), abs(b)))

    def _length(self, effect: float) -> float:
        """Return L: as measured, or else the parameter's size or the move that varies the most."""
        at = self._at
        if not effect:
            return math.inf
        size = max(self._size, 1e4 * at.noise / effect) if self._size else math.inf
        if self._axis.curving > 0:
            return min(self._axis.curving, size)
        return max(min(size, at.variation / effect), 1e-9 * abs(self._x))

    def _best_step(self, effect: float) -> float:
        blur, length = self._at.noise / effect, self._length(effect)
        step = (2 * blur * length**2) ** (1 / 3) if self._at.central else 2 * (blur * length) ** 0.5
        return min(max(step, 1e-13 * abs(self._x)), self._widest)

    def _error(self, effect: float, step: float) -> float:
        noise, share = self._at.noise / step, step / self._length(effect)
        if self._at.central:
            return 0.7 * noise + effect * share**2 / 6
        return 1.4 * noise + effect * share / 2
