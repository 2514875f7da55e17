"""From a model and its rows to a `Batch`: the rounds of fitting, and the way back to one row."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from betahat.compiler.gauss_newton import SteppingRoutine
from betahat.compiler.tape import UntraceableError
from betahat.core.errors import InputError
from betahat.core.notes import Note, warn
from betahat.core.values import Array
from betahat.estimators.batches.row_fits import fit_one_by_one
from betahat.estimators.batches.row_results import full_estimate
from betahat.inference.batches.fitting import POISSON, Fitter
from betahat.inference.batches.outcome import Outcome, status_note
from betahat.inference.batches.profiles import profile_limits
from betahat.inference.batches.ranges import flag_outside
from betahat.inference.batches.runner import Runner
from betahat.inference.batches.search import (
    finish_singly,
    first_starts,
    search_where_needed,
    unexplained,
)
from betahat.models.batches.code import obstacle_in, slow_note
from betahat.models.batches.rows import Chunk, Rows, checksums, row_of
from betahat.models.compiled import DISAGREES
from betahat.results.batch import Batch
from betahat.results.fit import Fit
from betahat.solvers.batch.records import Records, Status, new_records
from betahat.solvers.squares.losses import Loss


def fitted_batch(fitter: Fitter, rows: Rows, runner: Runner, notes: tuple[Note, ...]) -> Batch:
    """Fit the rows that have a start, search where that is not enough, and judge them all."""
    model, first = fitter.model, rows.read(np.arange(1))
    obstacle = "a covariance matrix as sigma"
    if model.covariance is None:
        obstacle = obstacle_in(model.call, first, SteppingRoutine)
    records = new_records(rows.count, len(model.parameters.start))
    job = partial(_first_round, fitter, bool(obstacle), rows.borrowed)
    runner.run(job, rows, None, records, compiled=not obstacle)
    if not obstacle:
        searched = search_where_needed(fitter, rows, records, runner)
        job = partial(_last_round, fitter)
        fit = partial(runner.run, job, rows, out=records, compiled=False, records=records)
        finish_singly(records, searched, fit)
    alone = bool(records["alone"].any())
    if alone:
        notes += (slow_note(model.call, first, SteppingRoutine, obstacle or DISAGREES),)
    loss = "Poisson likelihood" if fitter.loss == POISSON else Loss(fitter.loss).name.lower()
    outcome = Outcome(
        "Nonlinear least squares, row by row",
        model.text,
        model.parameters,
        rows,
        records,
        _Source(fitter, alone, runner.threads, runner.progress),
        notes,
        interval_method="wald" if fitter.robust else "profile",
        known_noise=fitter.known_noise,
        details=(("Loss", loss),) if fitter.loss else (),
        locations=flag_outside(model, rows, records),
    )
    outcome.notes += status_note(outcome, "fits")
    warn(outcome.notes)
    return Batch(outcome)


def _first_round(fitter: Fitter, alone: bool, borrowed: bool, chunk: Chunk) -> Records:
    records = None
    if not alone:
        with suppress(UntraceableError):
            records = fitter.fit(chunk, first_starts(fitter, chunk))
    if records is None:
        records = fit_one_by_one(fitter, chunk)
        records["alone"] = 1
    if borrowed:
        records["checksum"] = checksums(chunk)
    return records


def _last_round(fitter: Fitter, chunk: Chunk) -> Records:
    """Return each row's single fit, unless the answer that it has is better."""
    old, new = chunk["records"], fit_one_by_one(fitter, chunk)
    new["checksum"], spent = old["checksum"], old["evaluations"] + new["evaluations"]
    worse = (new["status"] > Status.UNDETERMINED) | (unexplained(new) > 1.001 * unexplained(old))
    kept = worse & (old["status"] <= Status.UNDETERMINED)
    new[kept], new["evaluations"] = old[kept], spent
    return new


@dataclass(frozen=True)
class _Source:
    """Goes back to the rows, which were fitted one at a time if `alone`."""

    fitter: Fitter
    alone: bool
    threads: int | None
    progress: bool

    def result(self, outcome: Outcome, position: int) -> Fit:
        chunk = outcome.rows.read(np.array([position]))
        _check_unchanged(outcome.rows, chunk, outcome.records[[position]])
        row = {key: np.copy(values) for key, values in row_of(chunk, 0).items()}
        return Fit(full_estimate(self.fitter, outcome, position, row))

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
            return profile_limits(self.fitter, j, chunk)

        more = {"records": records, "reach": outcome.reach(level)}
        runner = Runner(self.threads, progress=self.progress)
        runner.run(job, rows, index, found, compiled=True, **more)
        return found


def _check_unchanged(rows: Rows, chunk: Chunk, records: Records) -> None:
    if rows.borrowed and (checksums(chunk) != records["checksum"]).any():
        raise InputError(
            "The data have been changed since this batch was fitted. Large arrays are not copied, "
            "so pass a copy of any that you will overwrite."
        )
