"""From a model and its rows to a `Batch`: the rounds of fitting, and the way back to one row."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from betahat.compiler.tape import UntraceableError
from betahat.core.errors import InputError
from betahat.core.notes import Note, warn
from betahat.core.values import Array
from betahat.estimators.batches.row_fits import fit_one_by_one, full_estimate
from betahat.inference.batches.fitting import POISSON, Method
from betahat.inference.batches.machine import Machine
from betahat.inference.batches.outcome import Outcome, status_note
from betahat.inference.batches.profiles import profile_limits
from betahat.inference.batches.ranges import flag_outside
from betahat.inference.batches.runner import Runner
from betahat.inference.batches.search import first_starts, search_where_needed
from betahat.models.batches.rows import Chunk, Rows, checksums, row_of
from betahat.models.compiled import compile_call, python_note
from betahat.results.batch import Batch
from betahat.results.fit import Fit
from betahat.solvers.batch.records import Records, new_records
from betahat.solvers.squares.losses import Loss


def fitted_batch(method: Method, rows: Rows, runner: Runner, notes: tuple[Note, ...]) -> Batch:
    """Fit the rows that have a start, search where that is not enough, and judge them all."""
    model, first = method.model, rows.read(np.arange(1))
    obstacle = _obstacle(method, first)
    records = new_records(rows.count, len(model.parameters.start))
    job = partial(_first_round, method, bool(obstacle), rows.borrowed)
    runner.run(job, rows, None, records, compiled=not obstacle)
    if not obstacle:
        index = search_where_needed(method, rows, records, runner)
        runner.run(partial(_alone, method), rows, index, records, compiled=False, records=records)
    alone = bool(records["alone"].any())
    if alone:
        traced = compile_call(model.call(row_of(first, 0)))
        notes += (python_note(traced) if isinstance(traced, str) else _slow_note(obstacle),)
    loss = "Poisson likelihood" if method.loss == POISSON else Loss(method.loss).name.lower()
    outcome = Outcome(
        "Nonlinear least squares, row by row",
        model.text,
        model.parameters,
        rows,
        records,
        "python" if notes and notes[-1].code == "python_model" else "compiled",
        _Source(method, alone, runner.threads, runner.progress),
        "wald" if method.loss > 0 else "profile",
        method.known_noise,
        (("Loss", loss),) * bool(method.loss),
        flag_outside(model, rows, records),
    )
    outcome.notes = notes + status_note(outcome, "fits")
    warn(outcome.notes)
    return Batch(outcome)


def _obstacle(method: Method, chunk: Chunk) -> str:
    """Return what keeps the rows from sharing machine code, if anything does."""
    if method.model.covariance is not None:
        return "a covariance matrix as sigma"
    try:
        Machine(method.model, chunk)
    except UntraceableError as error:
        return str(error)
    return ""


def _slow_note(obstacle: str) -> Note:
    cause = f"the model uses {obstacle}" if obstacle else "their model could not be traced as one"
    return Note("one_by_one", (), f"Rows were fitted one at a time, which is slower, as {cause}.")


def _first_round(method: Method, alone: bool, borrowed: bool, chunk: Chunk) -> Records:
    records = None
    if not alone:
        with suppress(UntraceableError):
            records = method.fit(chunk, first_starts(method, chunk))
    if records is None:
        records = fit_one_by_one(method, chunk)
        records["alone"] = 1
    if borrowed:
        records["checksum"] = checksums(chunk)
    return records


def _alone(method: Method, chunk: Chunk) -> Records:
    records = fit_one_by_one(method, chunk)
    records["checksum"] = chunk["records"]["checksum"]
    return records


@dataclass(frozen=True)
class _Source:
    method: Method
    alone: bool
    threads: int | None
    progress: bool

    def result(self, outcome: Outcome, position: int) -> Fit:
        chunk = outcome.rows.read(np.array([position]))
        _check_unchanged(outcome.rows, chunk, outcome.records[[position]])
        row = {key: np.copy(values) for key, values in row_of(chunk, 0).items()}
        return Fit(full_estimate(self.method, outcome, position, row))

    def profile(self, outcome: Outcome, j: int, level: float) -> Array:
        rows, records = outcome.rows, outcome.records
        found, index = np.full((rows.count, 2), math.nan), np.flatnonzero(outcome.converged)
        if self.alone:
            label = outcome.parameters.free.labels[j]
            for i in index.tolist():
                found[i] = self.result(outcome, i).confint(level, names=label)[label]
            return found

        def job(chunk: Chunk) -> Array:
            _check_unchanged(rows, chunk, chunk["records"])
            return profile_limits(self.method, j, chunk)

        more = {"records": records, "reach": outcome.reach(level)}
        Runner(self.threads, None, self.progress).run(
            job, rows, index, found, compiled=True, **more
        )
        return found


def _check_unchanged(rows: Rows, chunk: Chunk, records: Records) -> None:
    if rows.borrowed and (checksums(chunk) != records["checksum"]).any():
        raise InputError(
            "The data have been changed since this batch was fitted. Large arrays are not copied, "
            "so pass a copy of any that you will overwrite."
        )
