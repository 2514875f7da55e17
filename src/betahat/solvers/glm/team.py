"""Sweeps of a large problem, shared among threads.

The rows are cut by the problem's shape alone and the parts are added in order, so the result does
not depend on the number of threads.
"""

from __future__ import annotations

from concurrent.futures import Executor

import numpy as np

from betahat.core.values import Array
from betahat.solvers.glm.sweeps import Sums, Task, new_sweeper, sweep_rows
from betahat.solvers.jit import allocating_kernel

#: A part has at least this many rows, and cells, so that handing it over costs next to nothing.
_LEAST_ROWS, _LEAST_CELLS = 5000, 1_000_000
_MOST_PARTS = 16


def parts_for(rows: int, columns: int) -> int:
    """Return into how many parts to cut a problem. Fewer than two means that it is small."""
    return min(rows // _LEAST_ROWS, rows * (columns + 16) // _LEAST_CELLS, _MOST_PARTS)


class Team:
    """Stands in for a `Sweeper` while the interpreter runs the steps."""

    def __init__(self, task: Task, pool: Executor, parts: int) -> None:
        self._task, self._pool = task, pool
        self._cuts = np.linspace(0, task[0].rows, parts + 1).astype(int).tolist()

    def sweep(self, g: Array, kind: int, anchor: Array, sums: Sums) -> float:
        sums.gram[:], sums.extents[-1], total = 0, 0, 0.0
        known = sums.extents.copy()

        def part(start: int, stop: int) -> tuple[float, Sums]:
            own = Sums(np.empty(sums.gram.shape), known.copy())
            return _sweep_part(self._task, start, stop, g, kind, anchor, own), own

        for deviance, (gram, extents) in self._pool.map(part, self._cuts[:-1], self._cuts[1:]):
            total += deviance
            sums.gram[:] += gram
            np.maximum(sums.extents, extents, out=sums.extents)
        return total


@allocating_kernel
def _sweep_part(
    task: Task, start: int, stop: int, g: Array, kind: int, anchor: Array, sums: Sums
) -> float:
    return sweep_rows(new_sweeper(task), start, stop, g, kind, anchor, sums)
