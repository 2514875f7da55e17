"""Find the deepest valley: try many draws, follow the best few, then vary the best so far.

A sum of like terms has too many valleys for fresh draws alone. So each term of the best point is
also drawn again by itself, and is replaced by half of another, which parts overlapping peaks.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from betahat.core.values import Array
from betahat.solvers.jit import kernel, two_way
from betahat.solvers.search.separable import Separation, descend, project, tabulate
from betahat.solvers.squares.descent import Descent
from betahat.solvers.squares.streaming import Stream
from betahat.solvers.triangular import copy, dot, length

#: How many distinct minima are remembered, and how many draws of a round can be followed.
MINIMA, SHORTLIST = 6, 12
#: The rows of a pool come from this many lots in turn. The last pays no heed to a partial start.
LOTS = 4
#: Terms that are alike to this share would take huge heights that cancel, so they count as one.
ALIKE = 1e-11
_FIRST_STEPS, _FURTHER_STEPS = 6, 100
#: Costs that differ by less than this share belong to the same minimum.
_SAME = 1e-6
#: A variation of the best point is followed to its end if it soon comes within this factor of it.
_PROMISING = 3


class Plan(NamedTuple):
    """What is known of a model before its search.

    Attributes:
        pool: rows of drawn parameters.
        parts: rows with 1 for the nonlinear parameters that are drawn together. The first has
            all of them. Each of the next `len(heights)` has those of one term.
        heights: the linear parameter that multiplies each term.
        draws: how many a round tries for each parameter that it varies.
        patience: how many rounds without a gain end the search, if it has not ended already
            because fresh draws led to the best point twice.
        budget: of evaluations.
    """

    pool: Array
    parts: Array
    heights: Array
    draws: int
    patience: int
    budget: int


class Finds(NamedTuple):
    """Rows of a cost and its point, in order of cost. `point` is working space."""

    minima: Array
    shortlist: Array
    point: Array


def new_finds(size: int) -> Finds:
    """Return the room for a hunt over `size` parameters."""
    return Finds(np.empty((MINIMA, size + 1)), np.empty((SHORTLIST, size + 1)), np.empty(size))


@two_way
def hunt(model: Any, work: Separation, plan: Plan, finds: Finds) -> None:
    """Fill `finds.minima`. Any that it holds already count as found."""
    drawn = quiet = agreed = 0  # draws; rounds with no gain; those whose fresh draws met the best
    while quiet < plan.patience and agreed < (plan.patience + 1) // 2:
        before = finds.minima[0, 0]
        fresh = math.inf
        for k in range(len(plan.parts)):
            count = int(plan.draws * dot(plan.parts[k], plan.parts[k])) // (2 if k else 1)
            if work.outer.evaluations + work.inner.evaluations > plan.budget:
                return
            reached = _vary(model, work, plan, finds, k, drawn, count)
            drawn, fresh = drawn + count, (fresh if k else reached)
        for a in range(len(plan.heights)):
            for b in range(len(plan.heights)):
                if a != b and work.outer.evaluations + work.inner.evaluations < plan.budget:
                    _exchange(model, work, plan, finds, a, b, drawn)
        if _is_lower(work.outer, finds.minima[0, 0], before):
            quiet = agreed = 0
        else:
            quiet += 1
            agreed += not _is_lower(work.outer, finds.minima[0, 0], fresh)


@two_way
def _vary(
    model: Any, work: Separation, plan: Plan, finds: Finds, part: int, first: int, count: int
) -> float:
    """Draw a part of the best point again, and return the least cost to which that leads."""
    point, listed = finds.point, finds.shortlist[: max(min(count // 6, SHORTLIST), 1)]
    forget(listed)
    for k in range(first, first + count):
        _mix(point, finds.minima[0, 1:], plan.pool[k % len(plan.pool)], plan.parts[part], part == 0)
        _enter(listed, project(model, work, point), point)
    leader = 0
    for k in range(len(listed)):
        if listed[k, 0] < math.inf:
            listed[k, 0] = descend(model, work, listed[k, 1:], listed[k, 0], _FIRST_STEPS)
            leader = k if listed[k, 0] < listed[leader, 0] else leader
    promising = part == 0 or listed[leader, 0] < _PROMISING * finds.minima[0, 0]
    return _finish(model, work, finds, listed[leader, 1:], listed[leader, 0], promising)


@two_way
def _exchange(
    model: Any, work: Separation, plan: Plan, finds: Finds, a: int, b: int, k: int
) -> None:
    """Split term a in two at the cost of term b, if they are alike in form. Then swap them."""
    best, first, second = finds.minima[0], plan.parts[1 + a], plan.parts[1 + b]
    if not (best[0] < math.inf and dot(first, first) == dot(second, second)):
        return
    copy(work.outer.x, best[1:])
    tabulate(model, work.outer, work.every)
    for swap in range(1 + (a < b)):
        _pair_off(work.outer, finds.point, best[1:], first, second, plan.heights[a], k, swap == 1)
        cost = project(model, work, finds.point)
        if cost < math.inf and not (swap and abs(cost - best[0]) <= _SAME * cost):
            cost = descend(model, work, finds.point, cost, 2 * _FIRST_STEPS)
            _finish(model, work, finds, finds.point, cost, cost < _PROMISING * best[0])


@two_way
def _finish(
    model: Any, work: Separation, finds: Finds, point: Array, cost: float, promising: bool
) -> float:
    if promising and cost < math.inf:
        cost = descend(model, work, point, cost, _FURTHER_STEPS)
        _remember(work.outer, finds.minima, cost, point)
    return cost


@kernel
def _mix(point: Array, best: Array, drawn: Array, part: Array, whole: bool) -> None:
    for j in range(len(point)):
        point[j] = drawn[j] if whole or part[j] or math.isnan(best[j]) else best[j]


@kernel
def _pair_off(
    s: Descent, point: Array, best: Array, a: Array, b: Array, height: float, k: int, swap: bool
) -> None:
    """Swap two terms, or make both copies of the first that differ by about a third of it."""
    copy(point, best)
    term = abs(best[int(height)]) * _column_norm(s, int(height))
    other = -1
    for j in range(s.size):
        if a[j]:
            other += 1
            while not b[other]:
                other += 1
            jitter = math.sin(7.0 * k + 3.0 * j * j + other)  # in place of a random number
            move = 0.3 * jitter * term / _column_norm(s, j)
            if swap:
                point[j], point[other] = best[other], best[j]
            elif other != j and abs(move) < math.inf:
                point[j], point[other] = best[j] + move, best[j] - move


@kernel
def _column_norm(s: Descent, j: int) -> float:
    for i in range(s.size):
        s.work[i] = s.factor[i, j]
    return length(s.work)


@kernel
def _is_lower(s: Descent, cost: float, other: float) -> bool:
    return cost * (1 + _SAME) + (1e-11 * s.signal) ** 2 < other


@kernel
def forget(ranking: Array) -> None:
    """Empty a list of finds."""
    for k in range(len(ranking)):
        for j in range(ranking.shape[1]):
            ranking[k, j] = math.nan if j else math.inf


@kernel
def _enter(ranking: Array, cost: float, point: Array) -> None:
    """Put a point in its place, unless its cost is that of another, as on a plateau."""
    place = len(ranking)
    while place and cost < ranking[place - 1, 0]:
        place -= 1
    if place < len(ranking) and not (place and cost <= ranking[place - 1, 0] * (1 + 1e-9)):
        for k in range(len(ranking) - 1, place, -1):
            copy(ranking[k], ranking[k - 1])
        ranking[place, 0] = cost
        copy(ranking[place, 1:], point)


@kernel
def _remember(s: Descent, minima: Array, cost: float, point: Array) -> None:
    for k in range(len(minima)):
        if not (_is_lower(s, cost, minima[k, 0]) or _is_lower(s, minima[k, 0], cost)):
            return
    _enter(minima, cost, point)


@two_way
def project_all(model: Any, work: Separation, rows: Array, max_steps: int) -> None:
    """Set the cost that begins each row, after a projection of its point and some steps."""
    for k in range(len(rows)):
        cost = project(model, work, rows[k, 1:])
        rows[k, 0] = descend(model, work, rows[k, 1:], cost, max_steps if cost < math.inf else 0)


@kernel
def hunt_compiled(m: Stream, work: Separation, plan: Plan, finds: Finds) -> None:
    """`hunt` for machine code."""
    hunt(m, work, plan, finds)
