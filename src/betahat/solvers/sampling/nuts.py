"""The no-U-turn sampler (Hoffman and Gelman, 2014), with multinomial draws (Betancourt, 2017).

Momenta and forces are in the coordinates that the factor whitens, where the mass is the identity.
The whole trajectory is kept, in a ring of points numbered from the start in both directions. So a
subtree is a range of numbers, and nothing is copied until the draw is chosen.
"""

from __future__ import annotations

import math

import numpy as np

from betahat.core.values import Array
from betahat.solvers.jit import inline, kernel, two_way, vector_kernel
from betahat.solvers.sampling.chain import Chain, displace, keep, tune
from betahat.solvers.sampling.model import Model, fill_normal, gradient

MAX_DEPTH = 10
#: A trajectory whose energy has risen by this much has left the true path for good.
_DIVERGED = 1000.0

_RING = 2**MAX_DEPTH - 1
#: A point's vectors. TRAVEL sums the momenta from point 0; FORCE has the density in its last cell.
_POSITION, _MOMENTUM, _TRAVEL, _FORCE = range(4)


def new_path(size: int) -> Array:
    """Return room for the longest trajectory. Only the part that is used takes memory."""
    return np.empty((_RING + 1, 4, size + 1))


@two_way
@inline
def advance(
    model: Model,
    s: Chain,
    factor: Array,
    path: Array,
    record: Array,
    chain: int,
    stop: int,
    thin: int,
) -> None:
    """Take steps until there have been `stop` of them."""
    gradient(model, s.x, s.slope)
    _place(s, factor, path[0])
    while s.steps < stop:
        s.steps += 1
        fill_normal(model, s.noise)
        before = s.evaluations
        chosen, acceptances = _explore(model, s, factor, path)
        _settle(s, path, chosen, acceptances / (s.evaluations - before))
        if s.steps == (s.kept + 1) * thin:
            _keep(s, path[0], record, chain)


@two_way
@inline
def _explore(model: Model, s: Chain, factor: Array, path: Array) -> tuple[int, float]:
    """Double the trajectory until it turns back.

    Returns the point drawn from it, and the sum of the chances that each would be accepted.
    """
    energy = _launch(s, path[0])
    left = right = chosen = 0
    weight, acceptances = 1.0, 0.0
    for depth in range(MAX_DEPTH):
        way = 1 if model.rng.random() < 0.5 else -1
        far, edge = (left, right) if way > 0 else (right, left)
        candidate, new_weight, i = edge, 0.0, edge
        for count in range(1, 2**depth + 1):
            i += way
            _drift(s, factor, path, i, way)
            gradient(model, path[i & _RING, _POSITION, :-1], s.slope)
            error = _kick(s, factor, path, i, way) - energy
            if s.target and _DIVERGED + s.size < s.slope[0] - s.density < math.inf:
                return i, acceptances + 1  # a burn-in that is so far out need only climb
            if not -math.inf < error < _DIVERGED:
                _count_failure(s)
                return chosen, acceptances
            share = math.exp(min(-error, 600))
            acceptances += min(share, 1.0)
            new_weight += share
            if count == 1 or model.rng.random() * new_weight < share:
                candidate = i
            if count % 2 == 0 and _ends_a_turned_subtree(path, i, count, way):
                return chosen, acceptances
        if model.rng.random() * weight < new_weight:  # which favours the newer half
            chosen = candidate
        weight += new_weight
        if _halves_turned(path, far, edge, i, way):
            return chosen, acceptances
        left, right = min(left, i), max(right, i)
    s.saturated += 1
    return chosen, acceptances


@vector_kernel
@inline
def _feel_force(s: Chain, factor: Array, point: Array) -> None:
    size, slope = s.size, s.slope
    if len(factor) == 1:
        for j in range(size):
            point[_FORCE, j] = factor[0, j] * slope[j + 1]
    else:
        for k in range(size):
            total = 0.0
            for j in range(size):
                total += factor[k, j] * slope[j + 1]
            point[_FORCE, k] = total
    for j in range(size):  # as at the tip of a cone. Any force that depends on x alone is valid.
        point[_FORCE, j] = point[_FORCE, j] if abs(point[_FORCE, j]) < math.inf else 0.0
    point[_FORCE, size] = slope[0]


@kernel
def _place(s: Chain, factor: Array, point: Array) -> None:
    _feel_force(s, factor, point)
    for j in range(s.size):
        point[_POSITION, j] = s.x[j]


@vector_kernel
@inline
def _launch(s: Chain, point: Array) -> float:
    """Give the point the momentum in `noise`, and return its energy."""
    squares = 0.0
    for j in range(s.size):
        point[_MOMENTUM, j], point[_TRAVEL, j] = s.noise[j], 0.0
        squares += s.noise[j] ** 2
    return float(squares / 2 - point[_FORCE, s.size])


@vector_kernel
@inline
def _drift(s: Chain, factor: Array, path: Array, i: int, way: int) -> None:
    """The first part of the leapfrog step to point i: half a kick, and the move."""
    old, new, step = path[(i - way) & _RING], path[i & _RING], way * s.step
    for j in range(s.size):
        new[_MOMENTUM, j] = old[_MOMENTUM, j] + step / 2 * old[_FORCE, j]
    displace(new[_POSITION], old[_POSITION], step, new[_MOMENTUM], factor)


@vector_kernel
@inline
def _kick(s: Chain, factor: Array, path: Array, i: int, way: int) -> float:
    """Finish the step to point i with the gradient there, and return the energy."""
    old, new, step = path[(i - way) & _RING], path[i & _RING], way * s.step
    _feel_force(s, factor, new)
    s.evaluations += 1
    squares = 0.0
    for j in range(s.size):
        momentum = new[_MOMENTUM, j] + step / 2 * new[_FORCE, j]
        new[_MOMENTUM, j] = momentum
        new[_TRAVEL, j] = old[_TRAVEL, j] + way / 2 * (old[_MOMENTUM, j] + momentum)
        squares += momentum**2
    return float(squares / 2 - s.slope[0])


@kernel
def _count_failure(s: Chain) -> None:
    """To run into the edge of the support is no divergence: the path up to there was true."""
    if abs(s.slope[0]) < math.inf:
        s.divergences += 1
    elif s.slope[0] != -math.inf:
        s.undefined += 1


@vector_kernel
@inline
def _turned(path: Array, first: int, last: int, way: int) -> bool:
    """Say whether the momentum at either end opposes the sum of those from one to the other."""
    a, b = path[first & _RING], path[last & _RING]
    along_first = along_last = 0.0
    for j in range(path.shape[2] - 1):
        total = way * (b[_TRAVEL, j] - a[_TRAVEL, j]) + (a[_MOMENTUM, j] + b[_MOMENTUM, j]) / 2
        along_first += total * a[_MOMENTUM, j]
        along_last += total * b[_MOMENTUM, j]
    return along_first <= 0 or along_last <= 0


@kernel
@inline
def _halves_turned(path: Array, first: int, middle: int, last: int, way: int) -> bool:
    """Test a tree, and each half with one point more, which catches a turn through a full circle.

    `middle` is the last point of the first half.
    """
    if _turned(path, first, last, way):
        return True
    return first != middle and (
        _turned(path, first, middle + way, way) or _turned(path, middle, last, way)
    )


@kernel
@inline
def _ends_a_turned_subtree(path: Array, i: int, count: int, way: int) -> bool:
    """Test each subtree that point i completes. It is number `count` of the new half."""
    size = 2
    while count & (size - 1) == 0:
        if _halves_turned(path, i - way * (size - 1), i - way * (size // 2), i, way):
            return True
        size *= 2
    return False


@kernel
@inline
def _settle(s: Chain, path: Array, chosen: int, acceptance: float) -> None:
    """Make the chosen point the chain's position, and the start of the next trajectory."""
    point = path[chosen & _RING]
    for j in range(s.size):
        s.x[j] = path[0, _POSITION, j] = point[_POSITION, j]
        path[0, _FORCE, j] = point[_FORCE, j]
    s.density = path[0, _FORCE, s.size] = point[_FORCE, s.size]
    s.accepted += acceptance
    if s.target:
        tune(s, acceptance)


@kernel
@inline
def _keep(s: Chain, point: Array, record: Array, chain: int) -> None:
    record[s.size + 1, chain, s.kept], s.divergences = s.divergences, 0
    for j in range(len(record) - s.size - 2):
        record[s.size + 2 + j, chain, s.kept] = point[_FORCE, j]
    keep(s, record, chain)
