"""`solve_many`: one system of equations, solved for each of many sets of constants."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from betahat.compiler.gauss_newton import SteppingSystem
from betahat.compiler.tape import UntraceableError
from betahat.core.errors import ConvergenceError, InputError
from betahat.core.notes import Note, warn
from betahat.core.values import Array, Values
from betahat.estimators.solve import MAX_UNKNOWNS, RootProblem
from betahat.inference.batches.outcome import STATUSES, Outcome, status_note
from betahat.inference.batches.runner import Runner
from betahat.inference.roots import Options, options
from betahat.models.batches.code import ChunkCode
from betahat.models.batches.options import bounds_of, starts_of
from betahat.models.batches.rows import Chunk, length, row_of
from betahat.models.batches.systems import RowSystem, read_system
from betahat.models.compiled import compile_call, python_note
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
        args: numbers, which the rows share, and arrays, whose leading axes are the batch's. For
            text they are a dict.
        bounds, fixed: as for `solve`, but any value may be an array with one for each row.
        method, max_steps, step_tol, residual_tol: as for `solve`.
        threads, executor, progress: as for `fit_many`.

    Raises:
        InputError: the equations, an option or the shapes of the arrays cannot be used.
    """
    runner, settings = (
        Runner(threads, executor, progress),
        options(method, max_steps, step_tol, residual_tol),
    )
    system, rows = read_system(f, start, args, bounds, fixed)
    size, first = len(system.parameters.start), rows.read(np.arange(1))
    if size > MAX_UNKNOWNS:
        raise InputError(f"There are more than {MAX_UNKNOWNS:,} unknowns, which is the limit.")
    notes: tuple[Note, ...] = ()
    try:
        ChunkCode(system.call, first, SteppingSystem)
    except UntraceableError as error:
        traced = compile_call(system.call(row_of(first, 0)), SteppingSystem)
        message = f"Rows were solved one at a time, which is slower, as f uses {error}."
        notes = (
            python_note(traced) if isinstance(traced, str) else Note("one_by_one", (), message),
        )
    source, records = _Source(system, settings), roots.new_records(rows.count, size)
    runner.run(partial(source.solve, bool(notes)), rows, None, records, compiled=not notes)
    backend = "python" if notes and notes[0].code == "python_model" else "compiled"
    outcome = Outcome(
        "Equations, row by row", system.text, system.parameters, rows, records, backend, source
    )
    outcome.notes = notes + status_note(outcome, "systems")
    warn(outcome.notes)
    return Batch(outcome)


@dataclass(frozen=True)
class _Source:
    system: RowSystem
    settings: Options

    def solve(self, alone: bool, chunk: Chunk) -> Records:
        """Return the record of each row."""
        records = roots.new_records(length(chunk), len(self.system.parameters.start))
        if not alone:
            with suppress(UntraceableError):
                self._solve_together(chunk, records)
                return records
        for i, record in enumerate(records):
            solution, record["status"] = self._solution(row_of(chunk, i))
            record["x"] = self.system.parameters.select(np.asarray(solution.params))
            record["rss"], record["evaluations"] = np.sum(solution.value**2), solution.evaluations
        return records

    def _solve_together(self, chunk: Chunk, records: Records) -> None:
        code, unknowns = (
            ChunkCode(self.system.call, chunk, SteppingSystem),
            self.system.parameters,
        )
        records["x"] = starts_of(chunk, unknowns)
        size = len(unknowns.start)
        blank = self.settings.applied(Roots.of_size(size)).memory
        routine = code.compiled.routine
        assert isinstance(routine, SteppingSystem)
        roots.solve_rows(
            (routine.prepare, routine.rows, *routine.bounds),
            routine.step,
            code.inputs,
            code.pitch,
            (blank.copy(), np.empty(code.compiled.cells), np.empty((2, size + 8))),
            blank,
            bounds_of(chunk, unknowns),
            cells(records),
        )
        code.confirm(records["x"], records["status"] == Status.OK)

    def _solution(self, row: Chunk) -> tuple[Solution, Status]:
        """Solve one row as `solve` does, whatever its function may raise."""
        call = self.system.call(row)
        try:
            return RootProblem(
                call, self.system.labels, self.settings, None, None
            ).solve(), Status.OK
        except ConvergenceError as error:
            return error.result, Status.NO_ROOT_FOUND
        except Exception as error:
            ours = isinstance(error, InputError)
            status = Status.BAD_START if ours else Status.MODEL_ERROR
            note = Note(
                str(STATUSES[status]), (), str(error) if ours else f"f raised {error!r}.", True
            )
        params = Values(call.parameters.layout, np.full(call.parameters.layout.size, math.nan))
        return Solution(
            "Equations", params, math.nan, "none", "python", 0, tuple, (note,), False
        ), status

    def profile(self, outcome: Outcome, j: int, level: float) -> Array:
        """A root is exact, so both its limits are itself."""
        return np.repeat(outcome.records["x"][:, j, None], 2, axis=1)

    def result(self, outcome: Outcome, position: int) -> Solution:
        return self._solution(row_of(outcome.rows.read(np.array([position])), 0))[0]
