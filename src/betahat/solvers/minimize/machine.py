"""The methods of this package, run on a cost in machine code."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from betahat.core.values import Array
from betahat.solvers.jit import allocating_kernel, call, implements
from betahat.solvers.minimize import newton, quasi_newton, valley
from betahat.solvers.minimize.valley import Valley


class Machine(NamedTuple):
    """A total from the compiler, whose multiple by `sign` is the cost."""

    address: int
    inputs: bytes
    scratch: Array
    sign: float
    out: Array


@implements(valley.measure, Machine)
def _measure(m: Machine, s: Valley) -> None:
    """The derivatives share most of their work with the value, so they are found at every trial."""
    call(m.address, (m.inputs, s.trial, m.scratch, m.out))
    s.trial_cost = m.sign * m.out[0]
    s.evaluations += 1


@implements(valley.differentiate, Machine)
def _differentiate(m: Machine, s: Valley, hessian: Array) -> None:
    for j in range(s.size):
        s.trial_gradient[j] = m.sign * m.out[1 + j]
    for j in range(hessian.size):
        hessian.flat[j] = m.sign * m.out[1 + s.size + j]


@allocating_kernel
def advance_newton(
    address: int, inputs: bytes, scratch: Array, sign: float, s: Valley, room: Array, log_limit: int
) -> None:
    """Run `newton.advance` on code for the value, the gradient and the Hessian."""
    out = np.empty(1 + s.size + s.size**2)
    newton.advance(Machine(address, inputs, scratch, sign, out), s, room, log_limit)


@allocating_kernel
def advance_quasi_newton(
    address: int, inputs: bytes, scratch: Array, sign: float, s: Valley, room: Array, log_limit: int
) -> None:
    """Run `quasi_newton.advance` on code for the value and the gradient."""
    model = Machine(address, inputs, scratch, sign, np.empty(1 + s.size))
    quasi_newton.advance(model, s, room, np.empty((0, 0)), log_limit)


@allocating_kernel
def costs_at(address: int, inputs: bytes, scratch: Array, sign: float, points: Array) -> Array:
    """Return the cost at each point, from code for the value. It is infinite where undefined."""
    costs = np.empty(len(points))
    for i in range(len(points)):
        call(address, (inputs, points[i], scratch, costs[i:]))
        costs[i] = sign * costs[i] if abs(costs[i]) < math.inf else math.inf
    return costs
