"""A root for each row of constants."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from betahat.core.values import Array
from betahat.solvers.batch.records import EVALUATIONS, RSS, STATUS, Records, Status
from betahat.solvers.jit import call, inline, kernel, two_way
from betahat.solvers.roots import loop
from betahat.solvers.roots.model import Machine, measure
from betahat.solvers.roots.state import LOG_LENGTH, Roots, Rule, Stop
from betahat.solvers.triangular import copy, dot

#: In a record, the flag of that name in `Roots` follows the sum of squares, and then the unknowns.
SINGULAR, POINT = 3, 4
#: A run that takes this many steps is no easy one.
_PATIENCE = 12
#: A step of this share of each unknown leaves an error of its square, which is rounding.
_FINAL = 1e-8


def new_records(count: int, size: int) -> Records:
    """Return zeros for `count` systems of `size` unknowns."""
    numbers = [(name, float) for name in ("status", "evaluations", "rss", "singular")]
    return np.zeros(count, [*numbers, ("x", float, (size,))])


@kernel
def solve_rows(
    addresses: tuple[int, int, int, int],
    step: int,
    inputs: bytes,
    pitch: int,
    room: tuple[Array, Array, Array],
    blank: Array,
    bounds: Array,
    out: Array,
) -> None:
    """Solve each row from the point in its record.

    Args:
        step: the address of a `GaussNewton.step`, or 0.
        room: the memory of a `Roots`, and the scratch and the output of a `Machine`.
        blank: the memory of a new `Roots`, with its options set.
    """
    memory, scratch, values = room
    s = Roots(memory)
    for i in range(len(out)):
        record = out[i]
        machine: Any = Machine(*addresses, inputs[i * pitch :], scratch, values)
        copy(memory, blank)
        loop.set_task(s, record[POINT:], bounds[i % len(bounds)])
        loop.begin(machine, s)
        easy = step and s.rule == Rule.LINE_SEARCH and not (s.step_tol or s.residual_tol)
        while not s.stop:
            easy = easy and not s.attempt and s.steps < min(_PATIENCE, s.max_steps - _PATIENCE)
            s.logged = 0
            if easy and _sprint(machine, step, s):
                easy, s.regular = False, True
                measure(machine, s)
                loop.move(s)
                loop.take_jacobian(machine, s)
            loop.advance(machine, s, 1 if easy else LOG_LENGTH)
        failure = Status.BAD_START if s.stop == Stop.BAD_START else Status.NO_ROOT_FOUND
        record[STATUS] = Status.OK.value if s.stop == Stop.ROOT else failure.value
        record[SINGULAR], record[EVALUATIONS] = s.singular, s.evaluations
        record[RSS] = dot(s.value, s.value)
        copy(record[POINT:], s.x)


@two_way
@inline
def _sprint(m: Machine, step: int, s: Roots) -> bool:
    """Say whether whole Newton steps converge at once, and if so leave the trial point there.

    They are taken by unrolled machine code. Each must halve the sum of squares and be shorter
    than the last by more than the line search asks. The solver alone judges where they end.
    """
    # Fields that are idle here stand in for the data, which are zeros, and for the sums.
    zeros, sums, last, cost = s.grown, s.row, math.inf, math.inf
    for j in range(s.size):
        s.trial[j], zeros[j] = s.x[j], 0.0
    for _ in range(_PATIENCE):
        arrays = zeros, s.first_weights, s.work, s.step, sums
        call(step, (m.inputs, s.trial, m.scratch, s.size, *arrays))
        s.evaluations += 1
        extent, final = 0.0, True
        for j in range(s.size):
            extent += (s.step[j] / max(abs(s.x[j]), s.typical[j])) ** 2
            s.trial[j] += s.step[j]
            final &= abs(s.step[j]) <= _FINAL * abs(s.trial[j])
            if not s.lower[j] < s.trial[j] < s.upper[j]:
                return False
        if final:
            return True
        if not (extent < 0.4 * last and sums[0] < 0.5 * cost):
            return False
        last, cost = extent, sums[0]
    return False
