"""A root for each row of constants."""

from __future__ import annotations

import numpy as np

from betahat.core.values import Array
from betahat.solvers.batch.records import EVALUATIONS, RSS, STATUS, Records, Status
from betahat.solvers.jit import allocating_kernel
from betahat.solvers.roots import loop
from betahat.solvers.roots.model import Machine
from betahat.solvers.roots.state import LOG_LENGTH, Outcome, Roots
from betahat.solvers.triangular import copy, dot

#: The unknowns begin here in a record.
POINT = 3


def new_records(count: int, size: int) -> Records:
    """Return zeros for `count` systems of `size` unknowns."""
    return np.zeros(
        count, [("status", float), ("evaluations", float), ("rss", float), ("x", float, (size,))]
    )


@allocating_kernel
def solve_rows(
    addresses: tuple[int, int, int, int],
    inputs: bytes,
    pitch: int,
    cells: int,
    blank: Array,
    bounds: Array,
    out: Array,
) -> None:
    """Solve each row from the point in its record. `blank` is the memory of a new `Roots`."""
    memory = blank.copy()
    s = Roots(memory)
    scratch, values = np.empty(cells), np.empty((2, s.size + 8))
    for i in range(len(out)):
        record, machine = out[i], Machine(*addresses, inputs[i * pitch :], scratch, values)
        copy(memory, blank)
        loop.set_task(s, record[POINT:], bounds[i % len(bounds)])
        loop.begin(machine, s)
        while not s.stop:
            loop.advance(machine, s, LOG_LENGTH)
        failure = Status.BAD_START if s.stop == Outcome.BAD_START else Status.NO_ROOT_FOUND
        record[STATUS] = Status.OK.value if s.stop == Outcome.ROOT else failure.value
        record[EVALUATIONS], record[RSS] = s.evaluations, dot(s.value, s.value)
        copy(record[POINT:], s.x)
