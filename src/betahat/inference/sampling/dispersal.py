"""Where chains begin, and the scale of their first steps."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.random import Generator

from betahat.core.values import Array
from betahat.inference.sampling.task import Task, no_density
from betahat.models.sampling.target import Target, tentatively

Density = Callable[[Array], float]

#: Chains begin up to this many scales from the start, but within the second on a log scale.
_REACH, _LOG_REACH = 6.0, 2.0
#: A point this far below the start shows only that the bounds were not meant as a range.
_ABSURD = 1e12
#: So does a range of this many scales.
_BOUNDLESS = 1e8
#: How many of the user's proposals may disperse a chain, and how many numbers a scan may hold.
_PROPOSALS, _SCAN_CELLS = 100, 100_000


def scales(task: Task, density: Density) -> Array:
    """Return, for each coordinate, how far it goes from the start as the log density bends by 1/2.

    For a normal density that is the conditional standard deviation, wherever the start may be.
    """
    start, logarithmic = task.target.start, task.target.transform.bounded
    sizes = np.where(logarithmic | (start == 0), 1, abs(start))
    if task.target.call.function is no_density:
        return 0.1 * sizes
    height, point = density(start), start.copy()

    def bend(j: int, distance: float) -> float:
        changes = []
        for side in (-distance, distance):
            point[j] = start[j] + side
            changes.append(density(point) - height)
        point[j] = start[j]
        defined = [change for change in changes if math.isfinite(change)]
        return abs(sum(defined) / len(defined)) if defined else math.inf

    return np.array(
        [
            _distance(partial(bend, j), size, size if logarithmic[j] else 1e30 * size)
            for j, size in enumerate(sizes.tolist())
        ]
    )


def _distance(bend: Callable[[float], float], size: float, limit: float) -> float:
    """Return roughly where `bend` is 1/2, or `size` if that is not before the limit."""
    distance, short, long = 0.1 * size, 0.0, math.inf
    for _ in range(40):
        found = bend(distance)
        short, long = (distance, long) if found < 0.5 else (short, distance)
        if 0.1 < found < 2.5 or long < 3 * short:
            return distance
        if short >= limit:
            break
        ratio = math.sqrt(0.5 / found) if found else math.inf
        distance = min(distance * min(max(ratio, 1e-3), 1e3), limit)
        distance = distance if short < distance < long else math.sqrt(short * long)
    return size


def aims(target: Target, factor: Array, across: bool, count: int, rng: Generator) -> Array:
    """Return points around the start, or `across` the bounds where both are finite.

    They form a Latin hypercube, so that even three lie low, middling and high in each coordinate.
    """
    strata = rng.permuted(np.tile(np.arange(count), (len(target.start), 1)), axis=1).T
    shares = (strata + rng.random(strata.shape)) / count
    offsets, logarithmic = _REACH * (2 * shares - 1), target.transform.bounded
    offsets = offsets * factor if len(factor) == 1 else offsets @ factor / 2
    points = target.start + np.where(logarithmic, offsets.clip(-_LOG_REACH, _LOG_REACH), offsets)
    # Bounds that no transform looks after act as mirrors.
    points = np.where(~logarithmic & (points < target.low), 2 * target.low - points, points)
    points = np.where(~logarithmic & (points > target.high), 2 * target.high - points, points)
    spread = target.low + shares * (target.high - target.low)
    unit = np.linalg.norm(factor, axis=0) * np.exp(target.transform.forward(target.start)[1])
    ranged = across & (target.high - target.low < _BOUNDLESS * unit)
    return np.where(ranged, target.transform.inverse(spread), points)


def scan(target: Target, centre: Array, reach: Array, count: int, rng: Generator) -> Array:
    """Return points across the finite bounds, and in other coordinates up to `reach` from `centre`.

    Every other one differs from `centre` in a single coordinate, as a mode that differs only in
    a frequency or a position is found much sooner that way.
    """
    ranged = np.isfinite(target.high - target.low)
    varied = np.flatnonzero(ranged | (reach > 0))
    count = min(count, _SCAN_CELLS // len(centre)) if varied.size else 0
    changed = np.zeros((count, len(centre)), bool)
    changed[::2] = ranged if ranged.any() else True
    changed[np.arange(1, count, 2), np.resize(varied, count // 2)] = True
    shares = rng.random(changed.shape)
    across = target.transform.inverse(target.low + shares * (target.high - target.low))
    # Most lie near, and ever fewer further out, since nothing says how far a mode may be.
    around = centre + reach * np.sinh(10 * shares - 5) / math.sinh(5)
    return np.where(changed, np.where(ranged, across, around), centre)


def approach(task: Task, density: Density, points: Array, rng: Generator) -> list[Array]:
    """Return, for each point, one as near to it as can be found from which a chain can run."""
    height, find = density(task.target.start), _by_proposals if task.proposes else _by_retreat
    return [find(task, lambda u: height - density(u), aim, rng) for aim in points]


def _by_retreat(task: Task, drop: Density, aim: Array, rng: Generator) -> Array:
    start = task.target.start
    offset = aim - start
    for attempt in range(60):
        for point in _with_rounded(task.target, start + offset):
            fall = drop(point)
            if -math.inf < fall < _ABSURD and _can_sweep(task, point.copy(), rng):
                return point
        offset *= 0.03 if _ABSURD <= fall < math.inf else 0.7
        # The start may be on the edge of the support, where only some directions lead inside.
        if attempt > 2 and not math.isfinite(fall):
            offset *= rng.choice([-1, 1], len(offset))
    return start


def _with_rounded(target: Target, point: Array) -> Iterator[Array]:
    """A start that is given as an integer may or may not have to be one."""
    yield point
    if target.counts:
        for name in target.counts:
            place = target.parameters.free.places[name]
            point[place] = np.rint(point[place])
        yield point


def _can_sweep(task: Task, point: Array, rng: Generator) -> bool:
    def sweep(u: Array) -> float:
        for move in task.moves:
            u[move.place : move.place + move.count] = move(rng, u)
        return float(u.sum())

    return math.isfinite(tentatively(sweep, point))


def _by_proposals(task: Task, drop: Density, aim: Array, rng: Generator) -> Array:
    """Approach `aim` by the user's own moves, which may keep to whole numbers or to a surface."""
    point = task.target.start
    unit, distance = abs(aim - point) + 1e-300, 1.0
    for _ in range(_PROPOSALS):
        candidate = np.ravel(task.moves[0](rng, point)).astype(float)
        remaining = float(np.mean(((candidate - aim) / unit) ** 2))
        if remaining < distance and -math.inf < drop(candidate) < _ABSURD:
            point, distance = candidate, remaining
        if distance < 0.02:
            break
    return point
