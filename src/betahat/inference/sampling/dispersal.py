"""Where chains begin, and the scale of their first steps."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from betahat.core.values import Array
from betahat.inference.sampling.task import Task, no_density
from betahat.models.target import tentatively

Density = Callable[[Array], float]

#: Chains begin up to this many scales from the start, but within the second on a log scale.
_REACH, _LOG_REACH = 6.0, 2.0
#: A point this far below the start shows only that the bounds were not meant as a range.
_ABSURD = 1e12
_PROPOSALS = 100


def scales(task: Task, density: Density, height: float) -> Array:
    """Return, for each coordinate, how far it goes from the start as the log density bends by 1/2.

    For a normal density that is the conditional standard deviation, wherever the start may be.
    """
    start, logarithmic = task.target.start, task.target.transform.bounded
    if task.target.call.function is no_density:
        return np.asarray(0.1 * np.maximum(abs(start), 1))

    def bend(j: int, distance: float) -> float:
        point, changes = start.copy(), []
        for side in (-distance, distance):
            point[j] = start[j] + side
            changes.append(density(point) - height)
        defined = [change for change in changes if math.isfinite(change)]
        return abs(sum(defined) / len(defined)) if defined else math.inf

    def scale(j: int) -> float:
        usual = 1.0 if logarithmic[j] else max(abs(start[j]), 1.0)
        distance, short, long = (
            0.1 * (usual if logarithmic[j] else abs(start[j]) or 1),
            0.0,
            math.inf,
        )
        for _ in range(40):
            found = bend(j, distance)
            short, long = (distance, long) if found < 0.5 else (short, distance)
            if 0.1 < found < 2.5 or long < 3 * short:
                return distance
            if short >= usual * (1 if logarithmic[j] else 1e30):
                break
            distance *= min(max(math.sqrt(0.5 / found), 1e-3), 1e3) if found else 1e3
            distance = min(distance, usual) if logarithmic[j] else distance
            distance = distance if short < distance < long else math.sqrt(short * long)
        return usual

    return np.array([scale(j) for j in range(len(start))])


def disperse(
    task: Task,
    density: Density,
    height: float,
    factor: Array,
    across: bool,
    count: int,
    rng: Generator,
) -> list[Array]:
    """Return points around the start, or `across` the bounds where both are finite.

    They form a Latin hypercube, so that even three lie low, middling and high in each coordinate.
    """
    target = task.target
    strata = rng.permuted(np.tile(np.arange(count), (len(target.start), 1)), axis=1).T
    points = []
    for shares in (strata + rng.random(strata.shape)) / count:
        offset = _REACH * (2 * shares - 1)
        offset = offset * factor[0] if len(factor) == 1 else offset @ factor / 2
        aim = target.start + np.where(
            target.transform.bounded, offset.clip(-_LOG_REACH, _LOG_REACH), offset
        )
        if across:
            natural = target.low + shares * (target.high - target.low)
            aim = np.where(np.isfinite(natural), target.transform.inverse(natural), aim)
        find = _by_proposals if task.proposes else _by_retreat
        points.append(find(task, density, height, aim, rng))
    return points


def _by_retreat(task: Task, density: Density, height: float, aim: Array, rng: Generator) -> Array:
    """Go back from `aim` towards the start, until a chain can run from there."""
    target = task.target
    # What is reflected in its only bound stays as far from the start as it can.
    low, high = np.where(
        target.transform.bounded, [[-math.inf], [math.inf]], [target.low, target.high]
    )
    offset = (
        np.where(aim < low, 2 * low - aim, np.where(aim > high, 2 * high - aim, aim)) - target.start
    )
    for attempt in range(60):
        point = target.start + offset
        drop = height - density(point)
        if -math.inf < drop < _ABSURD and _can_sweep(task, point, rng):
            return point
        # The start may be on the edge of the support, where only some directions lead inside.
        offset *= 0.03 if _ABSURD <= drop < math.inf else 0.7
        offset *= rng.choice([-1, 1], len(offset)) if attempt > 2 else 1
    return target.start.copy()


def _can_sweep(task: Task, point: Array, rng: Generator) -> bool:
    def sweep(u: Array) -> float:
        for move in task.moves:
            u[move.place : move.place + move.count] = move(rng, u)
        return float(u.sum())

    return math.isfinite(tentatively(sweep, point.copy()))


def _by_proposals(task: Task, density: Density, height: float, aim: Array, rng: Generator) -> Array:
    """Approach `aim` by the user's own moves, which may keep to whole numbers or to a surface."""
    point = task.target.start.copy()
    unit = abs(aim - point) + 1e-300
    distance = float(len(point))
    for _ in range(_PROPOSALS):
        candidate = np.ravel(task.moves[0](rng, point)).astype(float)
        remaining = float(np.sum(((candidate - aim) / unit) ** 2))
        if remaining < distance and -math.inf < height - density(candidate) < _ABSURD:
            point, distance = candidate, remaining
        if distance < 0.02 * len(point):
            break
    return point
