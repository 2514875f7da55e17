"""The samplers on a density, and on the user's moves, in machine code."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from betahat.compiler.variates import Variate
from betahat.core.values import Array
from betahat.solvers.jit import allocating_kernel, call, implements, inline, kernel
from betahat.solvers.sampling import metropolis, model, nuts
from betahat.solvers.sampling.chain import Chain

Table = NDArray[np.int64]


class Moves(NamedTuple):
    """Routines of (x, trial, variates), one for each conditional, or a proposal and its ratio.

    Attributes:
        routines: rows of (prepare, rows, inputs, outputs, first variate, last, place, count). The
            first `count` outputs replace the coordinates from `place` on.
        variates: rows of `compiler.variates.Request`.
        point, scratch: working space.
        out: a row for each routine, with the outputs of its last evaluation.
    """

    routines: Table
    variates: Table
    point: Array
    scratch: Array
    out: Array


class Machine(NamedTuple):
    """A routine for a total, with working space, and the moves."""

    rng: Generator
    total: int
    inputs: bytes
    scratch: Array
    value: Array
    moves: Moves


#: A machine without its generator. Numba is slow to tell the type of a tuple that holds one.
Parts = tuple[int, bytes, Array, Array, Moves]


@implements(model.density, Machine)
@inline
def _density(m: Machine, x: Array) -> float:
    call(m.total, (m.inputs, x, m.scratch, m.value))
    return float(m.value[0])


@implements(model.gradient, Machine)
@inline
def _gradient(m: Machine, x: Array, out: Array) -> None:
    call(m.total, (m.inputs, x, m.scratch, out))


@implements(model.fill_normal, Machine)
@inline
def _fill_normal(m: Machine, out: Array) -> None:
    for j in range(len(out)):
        out[j] = m.rng.standard_normal()


@kernel
@inline
def evaluate(moves: Moves, move: int) -> None:
    """Set a move's row of `out` to its outputs at `point`."""
    row = moves.routines[move]
    arguments = row[2], moves.point, moves.scratch
    call(row[0], arguments)
    call(row[1], (*arguments, 0, row[3], moves.out[move], moves.out.shape[1]))


@kernel
@inline
def _variate(rng: Generator, kind: int, a: float, b: float) -> float:
    if kind == Variate.UNIFORM:
        return rng.random()
    if kind == Variate.NORMAL:
        return rng.standard_normal()
    if kind == Variate.EXPONENTIAL:
        return rng.standard_exponential()
    if not (0 < a < math.inf and 0 < b < math.inf):  # a rejection loop would never end
        return math.nan
    return rng.standard_gamma(a) if kind == Variate.GAMMA else rng.beta(a, b)


@implements(model.draw, Machine)
@inline
def _draw(m: Machine, move: int, x: Array, out: Array) -> bool:
    moves, outputs = m.moves, m.moves.out[move]
    first, last, place, count = moves.routines[move, 4:]
    for j in range(len(x)):
        moves.point[j] = x[j]
    for row in range(first, last):
        kind, slot, number, a, b, traced = moves.variates[row]
        if traced:  # its shape depends on the point, or on earlier variates
            evaluate(moves, move)
        for i in range(number):
            moves.point[slot + i] = _variate(m.rng, kind, outputs[a + i], outputs[b + i])
    evaluate(moves, move)
    for i in range(count):
        if not abs(outputs[i]) < math.inf:
            return False
    for i in range(count):
        out[place + i] = outputs[i]
    return True


@implements(model.hastings, Machine)
@inline
def _hastings(m: Machine, s: Chain) -> float:
    for j in range(s.size):
        m.moves.point[s.size + j] = s.trial[j]
    evaluate(m.moves, 1)
    return float(m.moves.out[1, 0])


@allocating_kernel
def densities(total: int, inputs: bytes, cells: int, points: Array) -> Array:
    """Return the value of a routine at each point. It may write a gradient too."""
    found, scratch, out = np.empty(len(points)), np.empty(cells), np.empty(points.shape[1] + 1)
    for i in range(len(points)):
        call(total, (inputs, points[i], scratch, out))
        found[i] = out[0]
    return found


@kernel
def advance_metropolis(
    rng: Generator,
    parts: Parts,
    s: Chain,
    factor: Array,
    record: Array,
    chain: int,
    stop: int,
    thin: int,
) -> None:
    m: Any = Machine(rng, *parts)
    metropolis.advance(m, s, factor, record, chain, stop, thin)


@kernel
def advance_nuts(
    rng: Generator,
    parts: Parts,
    s: Chain,
    factor: Array,
    path: Array,
    record: Array,
    chain: int,
    stop: int,
    thin: int,
) -> None:
    m: Any = Machine(rng, *parts)
    nuts.advance(m, s, factor, path, record, chain, stop, thin)
