"""The full result of one row: `batch[key]`."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note, listing
from betahat.core.values import Array
from betahat.estimators.batches.row_fits import RowFit, estimate_of
from betahat.inference.batches.fitting import FIRST_STEPS, Fitter
from betahat.inference.batches.outcome import STATUSES, Outcome
from betahat.inference.estimate import Description, Estimate, Settled
from betahat.inference.squares.adjusted import AdjustedEstimate
from betahat.models.batches.curves import RowModel
from betahat.models.batches.rows import Chunk
from betahat.models.observations import NOTHING, Observations
from betahat.models.slopes import full_covariance
from betahat.solvers.batch.records import Status


def full_estimate(fitter: Fitter, outcome: Outcome, position: int, row: Chunk) -> Estimate:
    """Return all that a single fit knows of a row, with the batch's verdict on it."""
    record, parameters = outcome.records[position], fitter.model.call(row).parameters
    status, point = int(record["status"]), record["x"].copy()
    again = replace(fitter, search=False, max_steps=min(fitter.max_steps, FIRST_STEPS))
    try:
        estimate = estimate_of(again, row | {"start": point})
    except Exception as error:
        if status <= Status.UNDETERMINED:
            raise
        return _no_estimate(fitter.model, outcome, status, row, error)
    estimate.evaluations = int(record["evaluations"])
    if status > Status.UNDETERMINED:
        if estimate.converged:  # it needed only more steps, which the batch did not give it
            message = "The fit did not converge within the batch. Fit this row by itself."
            estimate.converged = False
            estimate.notes = (Note(str(STATUSES[status]), (), message, True), *estimate.notes)
        return estimate
    estimate.notes = _doubts(outcome, position) + estimate.notes[0 if estimate.converged else 1 :]
    matrix = full_covariance(parameters, point, record["cov"])
    estimate.params, estimate.converged = parameters.expand(point), True
    estimate.unit_errors, estimate.unit_covariance = np.sqrt(matrix.diagonal()), matrix.copy
    estimate.rss, estimate.rank = float(record["rss"]), int(record["rank"])
    if record["flat"]:
        estimate.fitted = partial(_values, RowFit(fitter.model, row), point)
    if isinstance(estimate, AdjustedEstimate):
        estimate.level = float(record["level"])
    return estimate


def _values(problem: RowFit, point: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.resize(np.asarray(problem.call.plain(point), float), problem.data.count)


def _doubts(outcome: Outcome, position: int) -> tuple[Note, ...]:
    notes, record = [], outcome.records[position]
    labels = np.array(outcome.parameters.free.labels)
    if record["flat"]:
        names = tuple(labels[np.isinf(record["cov"].diagonal())].tolist())
        message = (
            f"A constant fits these data about as well, so they do not determine {listing(names)}."
        )
        notes.append(Note("undetermined", names, message, True))
    if record["surpassed"]:
        message = "Another minimum fits far better than this one. search=True takes it."
        notes.append(Note("other_minimum", tuple(labels.tolist()), message, True))
    if names := tuple(name for name, beyond in outcome.outside(position).items() if beyond):
        message = f"The estimate of {listing(names)} lies outside the range of the data."
        notes.append(Note("outside_range", names, message, True))
    return tuple(notes)


def _no_estimate(
    model: RowModel, outcome: Outcome, status: int, row: Chunk, error: Exception
) -> Estimate:
    """Return the result for a row whose fit could not begin."""
    y, size = row["y"], outcome.layout.size
    cause = str(error) if isinstance(error, InputError) else f"The model raised {error!r}."
    return AdjustedEstimate(  # whose likelihood is NaN
        outcome.layout,
        np.full(size, math.nan),
        np.full(size, math.nan),
        Settled(np.full((size, size), math.nan)),
        math.nan,
        0,
        Observations(NOTHING, y.shape, y.size, int(np.isfinite(y).sum())),
        Settled(np.full(y.size, math.nan)),
        Settled(Description("Nonlinear least squares", model.text, model.labels.response)),
        None,
        outcome.backend,
        "lm",
        0,
        notes=(Note(str(STATUSES[status]), (), cause, True),),
        converged=False,
        level=math.nan,
        noise=math.nan,
    )
