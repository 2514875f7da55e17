"""One row of a batch as a fit of its own: for `batch[key]`, and where machine code cannot serve."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note, listing
from betahat.core.values import Array
from betahat.estimators.squares.curves import CurveFit
from betahat.estimators.squares.poisson import poisson
from betahat.estimators.squares.reweighted import reweighted
from betahat.inference.batches.fitting import FLATTENING_STEPS, POISSON, Method
from betahat.inference.batches.machine import as_deviance, tallied
from betahat.inference.batches.outcome import STATUSES, Outcome
from betahat.inference.batches.verdicts import invert_factors
from betahat.inference.estimate import Description, Estimate, Settled
from betahat.inference.squares.adjusted import AdjustedEstimate
from betahat.inference.squares.minimum import Settings
from betahat.models.batches.curves import RowModel, parts_of
from betahat.models.batches.rows import Chunk, length, row_of
from betahat.models.calls import real_values
from betahat.models.observations import NOTHING, Observations, observe
from betahat.models.slopes import full_covariance
from betahat.models.snapshot import arrays_in
from betahat.models.squares.residuals import PythonModel
from betahat.solvers.batch.fits import write_record
from betahat.solvers.batch.records import Records, Status, cells
from betahat.solvers.squares.descent import LOG_LENGTH, Descent
from betahat.solvers.squares.survey import Findings

_FAILURES = {"zero_gradient": Status.ZERO_GRADIENT}


class RowFit(CurveFit):
    """The problem of one row."""

    def __init__(self, model: RowModel, row: Chunk) -> None:
        self._model, self.call, self.labels = model, model.call(row), model.labels
        self.curve = model.curve(self.call)
        self.predictors = [
            found
            for key, x in parts_of(self.call.x).items()
            for found in arrays_in(x, model.names[key])
        ]
        scatter = {model.scatter: row.get("scatter")}
        sigma, weights = scatter.get("sigma", model.covariance), scatter.get("weights")
        self.data = observe(row["y"].copy(), sigma, weights, self.predictors, self.labels)

    def describe(self) -> Description:
        return self.description(self._model.text)


def estimate_of(method: Method, row: Chunk) -> Estimate:
    """Fit one row as `fit` does, with no warnings, and return whatever point it reaches."""
    problem = RowFit(method.model, row)
    settings = Settings(max_steps=method.max_steps, search=method.search)
    if method.loss == POISSON:
        return poisson(problem, None, settings)
    return reweighted(problem, method.loss, (), None, settings)


def fit_one_by_one(method: Method, chunk: Chunk) -> Records:
    """Return the records that `Method.fit` would, from a call of the solver for each row."""
    model, chunk = method.model, dict(chunk)
    records = tallied(*(as_deviance(model, chunk) if method.loss == POISSON else (model, chunk)))
    records["x"] = model.parameters.start
    pseudo = np.full((2, length(chunk), chunk["y"][0].size), math.nan)
    for i in np.flatnonzero(records["status"] == Status.OK).tolist():
        estimate = _record(method, row_of(chunk, i), records[i])
        if (
            estimate
            and (squares := getattr(estimate.objective, "squares", None))
            and method.loss > 0
        ):
            data, records["misfit"][i] = squares.observations, squares.cost
            pseudo[:, i, : data.count] = data.y, data.scatter
    if method.loss > 0:
        model = replace(model, scatter="weights")
        chunk["y"], chunk["scatter"] = pseudo.reshape(2, *chunk["y"].shape)
        sums = ["mean", "total", "squares"]
        records[sums] = tallied(model, chunk)[sums]
    method.judge(model, chunk, records, _descend_briefly)
    return records


def _descend_briefly(model: RowModel, chunk: Chunk, starts: Array) -> Records:
    records, size = tallied(model, chunk), starts.shape[1]
    records["cov"] = math.nan
    for i, start in enumerate(starts):
        with np.errstate(all="ignore"), suppress(Exception):  # nobody asked for these points
            problem, s = RowFit(model, row_of(chunk, i) | {"start": start}), Descent.of_size(size)
            solver = PythonModel(problem.call, problem.data, real_values(problem.call.plain(start)))
            while not solver.advance(s, start.copy(), FLATTENING_STEPS, LOG_LENGTH):
                pass
            write_record(s, Findings.of_size(size), cells(records)[i])
    invert_factors(records)
    return records


def _record(method: Method, row: Chunk, record: Any) -> Estimate | None:
    """Fit a row, and write down how that ended, whatever its model may raise."""
    try:
        estimate = estimate_of(method, row)
    except Exception as error:
        ours = isinstance(error, InputError)
        few = ours and str(error).startswith("Too few")
        record["status"] = (
            Status.TOO_FEW_POINTS if few else Status.BAD_START if ours else Status.MODEL_ERROR
        )
        record["rss"], record["cov"] = math.inf, math.nan
        return None
    free = method.model.parameters.free_places
    record["x"], record["cov"] = (
        estimate.params[free],
        estimate.unit_covariance()[np.ix_(free, free)],
    )
    record["rss"] = record["misfit"] = estimate.rss
    record["rank"], record["evaluations"] = estimate.rank, estimate.evaluations
    if not estimate.converged:
        record["status"] = _FAILURES.get(estimate.notes[0].code, Status.NO_CONVERGENCE)
    elif np.isinf(estimate.unit_errors).any():
        record["status"] = Status.UNDETERMINED
    return estimate


def full_estimate(method: Method, outcome: Outcome, position: int, row: Chunk) -> Estimate:
    """Return all that a single fit knows of a row, with the batch's verdict on it."""
    record, parameters = outcome.records[position], method.model.call(row).parameters
    status, point = int(record["status"]), record["x"].copy()
    again = replace(method, search=False, max_steps=min(method.max_steps, 200))
    try:
        estimate = estimate_of(again, row | {"start": point})
    except Exception as error:
        if status <= Status.UNDETERMINED:
            raise
        return _no_estimate(method.model, outcome, status, row, error)
    estimate.evaluations = int(record["evaluations"])
    if status > Status.UNDETERMINED:
        if estimate.converged:  # it needed only more steps, which the batch did not give it
            message = "The fit did not converge within the batch. Fit this row by itself."
            estimate.converged = False
            estimate.notes = (Note(str(STATUSES[status]), (), message, True), *estimate.notes)
        return estimate
    estimate.notes = _doubts(outcome, record) + estimate.notes[not estimate.converged :]
    matrix = full_covariance(parameters, point, record["cov"])
    estimate.params, estimate.rank, estimate.converged = (
        parameters.expand(point),
        int(record["rank"]),
        True,
    )
    estimate.unit_errors, estimate.unit_covariance = np.sqrt(matrix.diagonal()), matrix.copy
    estimate.rss = float(record["rss"])
    if record["flat"]:
        estimate.fitted = partial(_values, RowFit(method.model, row), point)
    if isinstance(estimate, AdjustedEstimate):
        estimate.level = float(record["level"])
    return estimate


def _values(problem: RowFit, point: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.resize(np.asarray(problem.call.plain(point), float), problem.data.count)


def _doubts(outcome: Outcome, record: Any) -> tuple[Note, ...]:
    notes, labels = [], np.array(outcome.parameters.free.labels)
    if record["flat"]:
        names = tuple(labels[np.isinf(record["cov"].diagonal())].tolist())
        message = (
            f"A constant fits these data about as well, so they do not determine {listing(names)}."
        )
        notes.append(Note("undetermined", names, message, True))
    if names := tuple(
        n for bit, n in enumerate(outcome.locations) if int(record["outside"]) >> bit & 1
    ):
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
