"""`solve_many`: one system of equations, solved for each of many sets of constants."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from betahat.compiler.emitter import PADDING
from betahat.compiler.gauss_newton import SteppingSystem
from betahat.compiler.tape import UntraceableError
from betahat.core.errors import ConvergenceError, InputError
from betahat.core.notes import Note, warn
from betahat.core.values import Array, Values
from betahat.estimators.roots import RootProblem
from betahat.inference.batches.outcome import STATUSES, Outcome, status_note
from betahat.inference.batches.runner import Runner
from betahat.inference.roots.run import Options, options
from betahat.inference.roots.uniqueness import NEAREST, other_roots
from betahat.models.batches.code import ChunkCode, obstacle_in, slow_note
from betahat.models.batches.options import ParameterOptions, bounds_of, starts_of
from betahat.models.batches.rows import Chunk, length, row_of, take
from betahat.models.batches.systems import RowSystem, read_system
from betahat.results.batch import Batch
from betahat.results.solution import Solution
from betahat.solvers.batch import roots
from betahat.solvers.batch.records import Records, Status, cells
from betahat.solvers.roots.state import Roots


def solve_many(
    f: Callable[..., Any] | str | Sequence[str],
    start: Any = None,
    *,
    args: Any = (),
    bounds: Any = None,
    fixed: Mapping[str, Any] | None = None,
    method: str = "auto",
    max_steps: int = 1000,
    step_tol: float | None = None,
    residual_tol: float | None = None,
    threads: int | None = None,
    executor: Any = None,
    progress: bool = True,
) -> Batch:
    """Find a root of f(unknowns, a[i], b[i]) for each i: `solve_many(f, start, args=(a, b))`.

    A row that has no root gets a status that says so, and stops no other.

    Args:
        f: a function or equations as text, as for `solve`.
        start: as for `solve`. It may also be an array with a value or a vector for each row, or a
            dict of arrays.
        args: numbers, which the rows share, and arrays, whose leading axes are the batch's. They
            go in order, or by name from a dict or a frame.
        bounds, fixed: as for `solve`, but any value may be an array with one for each row.
        method, max_steps, step_tol, residual_tol: as for `solve`.
        threads, executor, progress: as for `fit_many`.

    Raises:
        InputError: the equations, an option or the shapes of the arrays cannot be used.
    """
    runner = Runner(threads, executor, progress)
    settings = options(method, max_steps, step_tol, residual_tol)
    system, rows = read_system(f, args, ParameterOptions(start, bounds, fixed))
    first = rows.read(np.arange(1))
    obstacle = obstacle_in(system.call, first, SteppingSystem)
    source = _Source(system, settings)
    records = roots.new_records(rows.count, len(system.parameters.start))
    runner.run(partial(source.solve, bool(obstacle)), rows, None, records, compiled=not obstacle)
    notes = (slow_note(system.call, first, SteppingSystem, obstacle),) if obstacle else ()
    title = "Equations, row by row"
    outcome = Outcome(title, system.text, system.parameters, rows, records, source, notes)
    outcome.notes += status_note(outcome, "systems")
    warn(outcome.notes)
    return Batch(outcome)


@dataclass(frozen=True)
class _Source:
    system: RowSystem
    settings: Options

    def solve(self, alone: bool, chunk: Chunk) -> Records:
        """Return the record of each row."""
        if not alone:
            with suppress(UntraceableError):
                return self._solve_together(chunk)
        records = roots.new_records(length(chunk), len(self.system.parameters.start))
        for i, record in enumerate(records):
            solution, record["status"] = self._solution(row_of(chunk, i))
            record["x"] = self.system.parameters.select(np.asarray(solution.params))
            record["rss"], record["evaluations"] = np.sum(solution.value**2), solution.evaluations
        return records

    def _solve_together(self, chunk: Chunk) -> Records:
        starts = starts_of(chunk, self.system.parameters)
        records = self._run(chunk, self.settings, starts)
        if (rows := np.flatnonzero(records["singular"])).size:
            singular = take(chunk, rows)

            def nearest(starts: Array) -> Array:
                ends = self._run(singular, NEAREST, starts)
                records["evaluations"][rows] += ends["evaluations"]
                return np.where(ends["status"][:, None] == Status.OK, ends["x"], math.nan)

            bounds = bounds_of(singular, self.system.parameters)
            others = other_roots(records["x"][rows], starts[rows], bounds, nearest)
            records["status"][rows[~np.isnan(others[:, 0])]] = Status.UNDETERMINED
        return records

    def _run(self, chunk: Chunk, settings: Options, starts: Array) -> Records:
        """Solve each row in machine code."""
        code, size = ChunkCode(self.system.call, chunk, SteppingSystem), starts.shape[1]
        records, routine = roots.new_records(len(starts), size), code.compiled.routine
        assert isinstance(routine, SteppingSystem)
        records["x"], blank = starts, settings.applied(Roots.of_size(size)).memory
        roots.solve_rows(
            (routine.prepare, routine.rows, *routine.bounds),
            routine.step,
            code.inputs,
            code.pitch,
            (blank.copy(), np.empty(code.compiled.cells), np.empty((2, size + PADDING))),
            blank,
            bounds_of(chunk, self.system.parameters),
            cells(records),
        )
        code.confirm(records["x"], records["status"] == Status.OK)
        return records

    def _solution(self, row: Chunk) -> tuple[Solution, Status]:
        """Solve one row as `solve` does, whatever its function may raise."""
        call = self.system.call(row)
        try:
            solution = RootProblem(call, self.system.labels, self.settings).solve()
        except ConvergenceError as error:
            return error.result, Status.NO_ROOT_FOUND
        except InputError as error:
            status, cause = Status.BAD_START, str(error)
        except Exception as error:
            status, cause = Status.MODEL_ERROR, f"f raised {error!r}."
        else:
            doubted = any(note.serious for note in solution.notes)
            return solution, Status.UNDETERMINED if doubted else Status.OK
        params = Values(call.parameters.layout, np.full(call.parameters.layout.size, math.nan))
        notes = (Note(str(STATUSES[status]), (), cause, True),)
        nothing = Solution("Equations", params, math.nan, "none", "python", 0, tuple, notes, False)
        return nothing, status

    def result(self, outcome: Outcome, position: int) -> Solution:
        return self._solution(row_of(outcome.rows.read(np.array([position])), 0))[0]
