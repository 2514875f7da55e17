"""What the solver asks of a system of equations, and how machine code answers."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from betahat.core.values import Array
from betahat.solvers.jit import call, implements, inline
from betahat.solvers.roots.state import Roots
from betahat.solvers.squares.descent import EPSILON


class System(Protocol):
    """A system in Python, which has the solver run in the interpreter."""

    def measure(self, s: Roots) -> None:
        """Set `trial_value` and `trial_noise`."""

    def linearise(self, s: Roots) -> None:
        """Set `slopes` at the current point."""

    def updates(self, s: Roots) -> bool:
        """Carry `slopes` over to the trial point, if they are too dear to find afresh."""

    def sharpen(self, s: Roots) -> bool:
        """Take more care over `noise` and `slopes` at this point, if that can be done."""


def measure(model: System, s: Roots) -> None:
    model.measure(s)


def linearise(model: System, s: Roots) -> None:
    model.linearise(s)


def updates(model: System, s: Roots) -> bool:
    return model.updates(s)


def sharpen(model: System, s: Roots) -> bool:
    return model.sharpen(s)


class Machine(NamedTuple):
    """A `BoundedRoutine` by its addresses, with its inputs and two rows of room for its output."""

    prepare: int
    rows: int
    prepare_bounds: int
    bounds: int
    inputs: bytes
    scratch: Array
    out: Array


@implements(measure, Machine)
@inline
def _measure(m: Machine, s: Roots) -> None:
    call(m.prepare_bounds, (m.inputs, s.trial, m.scratch))
    call(m.bounds, (m.inputs, s.trial, m.scratch, 0, s.size, m.out, m.out.shape[1]))
    for i in range(s.size):
        s.trial_noise[i], s.trial_value[i] = EPSILON / 2 * m.out[0, i], m.out[1, i]
    s.evaluations += 1


@implements(linearise, Machine)
@inline
def _linearise(m: Machine, s: Roots) -> None:
    call(m.prepare, (m.inputs, s.x, m.scratch))
    call(m.rows, (m.inputs, s.x, m.scratch, 0, s.size, s.slopes, s.slopes.shape[1]))


@implements(updates, Machine)
@implements(sharpen, Machine)
@inline
def _needless(m: Machine, s: Roots) -> bool:
    return False
