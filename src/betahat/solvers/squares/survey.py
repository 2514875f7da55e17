"""Look around a point where derivatives are not to be trusted.

A zero derivative may mean a minimum, a saddle, a plateau, or a parameter with no effect at all.
Only finite moves can tell these apart.
"""

from __future__ import annotations

import math
from typing import Any

from betahat.core.values import Array
from betahat.solvers.jit import implements, two_way
from betahat.solvers.squares.descent import Descent, Stop
from betahat.solvers.squares.streaming import Stream, fill, set_point
from betahat.solvers.triangular import add_multiple, clear, copy, dot
from betahat.solvers.workspace import Vector, Workspace

_SHARES = (1e-3, 1e-2, 0.03, 0.1, 0.2, 0.35, 0.5, 0.75)
_FACTORS = (2.0, 4.0, 10.0, 30.0, 1e2, 1e3, 1e5)
#: A run is restarted from at most this many better points.
MAX_RESTARTS = 20


class Findings(Workspace):
    """What finite moves from the end of a run have shown."""

    settled: Vector  # 1 for a parameter that is known to be right, and is not looked along
    improved: bool  # whether a point with a clearly lower cost was found
    better: Vector
    idle: Vector  # 1 for a parameter whose derivative says nothing of its effect
    flat: Vector  # 1 for those of them that are on a plateau, and have an effect farther away

    noticeable: float  # the least change of the cost that counts
    lowest: float
    matters: bool  # whether any move of the current parameter has made such a change
    direction: Vector


def cost_at(model: Any, point: Array) -> float:
    """Return the cost at a point. A model in Python is a function that gives it."""
    return float(model(point))


@implements(cost_at, Stream)
def _cost_at(m: Stream, point: Array) -> float:
    set_point(m, 0, point)
    cost = 0.0
    for first in range(0, m.total, len(m.roots)):
        residuals = m.blocks[0, len(point), : fill(m, 0, point, first)]
        cost += dot(residuals, residuals)
    return cost


@two_way
def survey(m: Any, s: Descent, v: Findings) -> None:
    """Add to findings that are blank."""
    v.noticeable = max(1e-7 * s.spread**2, 10 * s.resolution)
    v.lowest = s.cost - v.noticeable
    for j in range(s.size):
        if not v.settled[j]:
            _look_along(m, s, v, j)
    for j in range(s.size):
        if s.held[j] and not v.idle[j] and s.lower[j] < s.x[j] < s.upper[j] and s.norms[j] > 1e-300:
            _find_null_direction(s, j, v.direction)
            for share in _SHARES:
                for move in (share, -share):
                    copy(s.trial, s.x)
                    add_multiple(s.trial, move, v.direction)
                    _rise(m, s, v)


@two_way
def _rise(m: Any, s: Descent, v: Findings) -> float:
    """Return how much higher the cost is at the trial point, and keep that if it is the best."""
    for j in range(s.size):
        s.trial[j] = min(max(s.trial[j], s.lower[j]), s.upper[j])
    cost = cost_at(m, s.trial)
    s.evaluations += 1
    if cost < v.lowest:
        v.lowest, v.improved = cost, True
        copy(v.better, s.trial)
    v.matters |= bool(abs(cost - s.cost) > v.noticeable)
    return cost - s.cost


@two_way
def _rise_at(m: Any, s: Descent, v: Findings, j: int, value: float) -> float:
    copy(s.trial, s.x)
    s.trial[j] = value
    return _rise(m, s, v)


@two_way
def _look_both_ways(m: Any, s: Descent, v: Findings, j: int, move: float) -> None:
    _rise_at(m, s, v, j, s.x[j] + move)
    _rise_at(m, s, v, j, s.x[j] - move)


@two_way
def _look_along(m: Any, s: Descent, v: Findings, j: int) -> None:
    x, size = s.x[j], max(abs(s.x[j]), abs(s.start[j]))
    level = max(s.spread, 30 * math.sqrt(s.resolution))
    reach = level / s.norms[j]  # the move that should raise the cost by level^2
    if s.stop == Stop.CONVERGED:
        effect = s.norms[j] * abs(x)
        clear_effect = s.spread < 1e3 * effect and 30 * math.sqrt(s.resolution) < effect
        if clear_effect or _is_quadratic(m, s, v, j, reach, level):
            return
        v.idle[j] = 1.0
    v.matters = False
    if size:
        for share in _SHARES:
            _look_both_ways(m, s, v, j, size * share)
    if v.idle[j] and s.cost <= v.noticeable and not v.matters:
        return  # the fit is exact, so far moves could only magnify a term that is rounding error
    if size:
        for factor in _FACTORS:
            _look_both_ways(m, s, v, j, size * factor)
    for power in range(-15, 16 if not size else -15):
        _look_both_ways(m, s, v, j, 10.0**power)
    for power in range(-3, 4 if s.norms[j] > 1e-300 else -3):
        _look_both_ways(m, s, v, j, reach * 10.0**power)
    for factor in _FACTORS + (-1.0, math.inf):  # noqa: RUF005
        _rise_at(m, s, v, j, x / factor)
    if v.idle[j] and v.matters and size:
        for value in (x - 1e-2 * size, x + 1e-2 * size):
            inside = s.lower[j] <= value <= s.upper[j]
            if inside and abs(_rise_at(m, s, v, j, value)) <= v.noticeable:
                v.flat[j] = 1.0


@two_way
def _is_quadratic(m: Any, s: Descent, v: Findings, j: int, reach: float, level: float) -> bool:
    """Say whether the cost rises on both sides as the derivative says it should."""
    x = s.x[j]
    if s.norms[j] <= 1e-300:
        return False
    if not s.lower[j] < x < s.upper[j]:
        return _rise_at(m, s, v, j, x + (reach if x <= s.lower[j] else -reach)) > 0
    for move in (reach, -reach):
        if not 0.1 * level**2 < _rise_at(m, s, v, j, x + move) < 10 * level**2:
            return False
    return True


@two_way
def _find_null_direction(s: Descent, j: int, direction: Array) -> None:
    """Set the joint move by which the free parameters mimic the j-th, as large as they are."""
    p, largest = s.size, 0.0
    for k in range(p):
        s.work[k] = 0.0
        for i in range(0 if s.held[k] else min(j, k) + 1):
            s.work[k] += s.factor[i, k] / s.norms[k] * (s.factor[i, j] / s.norms[j])
    clear(direction)
    for i in range(p):
        add_multiple(direction, -dot(s.work, s.inverse[i]), s.inverse[i])
    direction[j] = 1.0
    for k in range(p):
        direction[k] /= s.norms[k]
        largest = max(largest, abs(direction[k]) / max(abs(s.x[k]), s.spread / s.norms[k]))
    for k in range(p):
        direction[k] /= largest
