"""Rows of a batch as fits of their own, where machine code cannot serve them together."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.estimators.squares.curves import CurveFit
from betahat.estimators.squares.poisson import poisson
from betahat.estimators.squares.reweighted import reweighted
from betahat.inference.batches.fitting import FLATTENING_STEPS, POISSON, Fitter
from betahat.inference.batches.machine import as_deviance, tallied
from betahat.inference.batches.verdicts import invert_factors
from betahat.inference.estimate import Description, Estimate
from betahat.inference.squares.minimum import Settings
from betahat.inference.squares.reweighting import Reweighting
from betahat.models.batches.curves import RowModel, parts_of
from betahat.models.batches.rows import Chunk, length, row_of
from betahat.models.calls import real_values
from betahat.models.observations import observe
from betahat.models.snapshot import arrays_in
from betahat.models.squares.residuals import PythonModel
from betahat.solvers.batch.fits import write_record
from betahat.solvers.batch.records import Records, Status, cells
from betahat.solvers.squares.descent import LOG_LENGTH, Descent
from betahat.solvers.squares.survey import Findings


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


def estimate_of(fitter: Fitter, row: Chunk) -> Estimate:
    """Fit one row as `fit` does, with no warnings, and return whatever point it reaches."""
    problem = RowFit(fitter.model, row)
    settings = Settings(max_steps=fitter.max_steps, search=fitter.search)
    if fitter.loss == POISSON:
        return poisson(problem, None, settings)
    return reweighted(problem, fitter.loss, (), None, settings)


def fit_one_by_one(fitter: Fitter, chunk: Chunk) -> Records:
    """Return the records that `Fitter.fit` would, from a call of the solver for each row."""
    model, chunk = fitter.model, dict(chunk)
    records = tallied(*(as_deviance(model, chunk) if fitter.loss == POISSON else (model, chunk)))
    records["x"] = model.parameters.start
    pseudo = np.full((2, length(chunk), chunk["y"][0].size), math.nan)
    for i in np.flatnonzero(records["status"] == Status.OK).tolist():
        estimate = _record(fitter, row_of(chunk, i), records[i])
        if estimate and isinstance(estimate.objective, Reweighting):
            squares = estimate.objective.squares
            data, records["misfit"][i] = squares.observations, squares.cost
            pseudo[:, i, : data.count] = data.y, data.scatter
    if fitter.robust:
        model = replace(model, scatter="weights")
        chunk["y"], chunk["scatter"] = pseudo.reshape(2, *chunk["y"].shape)
        sums = ["mean", "total", "squares"]
        records[sums] = tallied(model, chunk)[sums]
    fitter.judge(model, chunk, records, _descend_briefly)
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


def _record(fitter: Fitter, row: Chunk, record: Any) -> Estimate | None:
    """Fit a row, and write down how that ended, whatever its model may raise."""
    try:
        estimate = estimate_of(fitter, row)
    except Exception as error:
        record["status"] = _status_for(error)
        record["rss"], record["cov"] = math.inf, math.nan
        return None
    free = fitter.model.parameters.free_places
    record["x"] = estimate.params[free]
    record["cov"] = estimate.unit_covariance()[np.ix_(free, free)]
    record["rss"] = record["misfit"] = estimate.rss
    record["rank"], record["evaluations"] = estimate.rank, estimate.evaluations
    codes = [note.code for note in estimate.notes]
    if not estimate.converged:
        on_plateau = codes[0] == "zero_gradient"
        record["status"] = Status.ZERO_GRADIENT if on_plateau else Status.NO_CONVERGENCE
    elif np.isinf(estimate.unit_errors).any():
        record["status"] = Status.UNDETERMINED
    elif "other_minimum" in codes and "searched" not in codes and not fitter.search:
        record["status"], record["surpassed"] = Status.UNDETERMINED, 1
    return estimate


def _status_for(error: Exception) -> Status:
    if not isinstance(error, InputError):
        return Status.MODEL_ERROR
    return Status.TOO_FEW_POINTS if str(error).startswith("Too few") else Status.BAD_START
