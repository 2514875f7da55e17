"""The kernels of least squares, set to work on one chunk."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from betahat.compiler.gauss_newton import SteppingRoutine
from betahat.core.values import Array
from betahat.inference.batches.verdicts import invert_factors
from betahat.models.batches.code import ChunkCode
from betahat.models.batches.curves import RowModel
from betahat.models.batches.options import bounds_of
from betahat.models.batches.rows import Chunk, length
from betahat.models.observations import Observations
from betahat.models.squares.poisson import DevianceResiduals
from betahat.solvers.batch import fits, robust
from betahat.solvers.batch.records import Records, Status, cells, new_records, tally
from betahat.solvers.batch.starts import Hunter, hunt_rows
from betahat.solvers.search.hunt import ALIKE, Plan, new_finds
from betahat.solvers.search.separable import Separation
from betahat.solvers.squares.descent import Descent
from betahat.solvers.squares.reweighting import new_balance
from betahat.solvers.squares.survey import Findings
from betahat.solvers.squares.weighting import Weighting

_WEIGHTINGS = {"": Weighting.NONE, "sigma": Weighting.SIGMA, "weights": Weighting.WEIGHTS}


def _data(model: RowModel, chunk: Chunk) -> tuple[Array, Array, int]:
    scatter = chunk["scatter"].reshape(length(chunk), -1) if model.scatter else np.empty((1, 0))
    return model.data(chunk), scatter, _WEIGHTINGS[model.scatter].value


def tallied(model: RowModel, chunk: Chunk) -> Records:
    """Return new records that hold the sums of the data, and a status for those that are unfit."""
    size = len(model.parameters.start)
    records = new_records(length(chunk), size)
    tally(*_data(model, chunk), size, cells(records))
    return records


def observations(model: RowModel, chunk: Chunk) -> Observations:
    """Return the data of a chunk of one row, in the form that a single fit takes."""
    y, scatter, weighting = _data(model, chunk)
    nobs = int(tallied(model, chunk)["nobs"][0])
    return Observations(
        y[0], chunk["y"].shape[1:], y.size, nobs, scatter[0], weighting or Weighting.GAPS.value
    )


def as_deviance(model: RowModel, chunk: Chunk) -> tuple[RowModel, Chunk]:
    """Return the problem whose sum of squares is the Poisson deviance of this one."""
    y = model.data(chunk)
    zeros = np.where((y < 0) | (y == math.inf), math.inf, np.where(np.isnan(y), y, 0))
    counts = {"observed": np.where(zeros == 0, y, 0), "y": zeros.reshape(chunk["y"].shape)}
    return replace(model, through=DevianceResiduals), chunk | counts


class CompiledChunk:
    """A chunk with its machine code."""

    def __init__(self, model: RowModel, chunk: Chunk) -> None:
        self._model, self._chunk, self._size = model, chunk, len(model.parameters.start)
        code = self._code = ChunkCode(model.call, chunk, SteppingRoutine)
        (y, scatter, weighting), compiled = _data(model, chunk), code.compiled
        routine, width = compiled.routine, y.shape[1]
        assert isinstance(routine, SteppingRoutine)
        self.sheet = fits.Sheet(
            routine.prepare,
            routine.rows,
            routine.step,
            code.inputs,
            code.pitch,
            fits.new_room(compiled.cells, self._size, compiled.stride(width)),
            chunk["counts"] if "counts" in chunk else np.full(len(y), width),
            y,
            scatter,
            weighting,
            bounds_of(chunk, model.parameters),
            model.keys(chunk),
        )

    def descend(self, starts: Array, max_steps: int, *, surveyed: bool = True) -> Records:
        """Fit each row from its start."""
        records = self._fit(starts, max_steps, surveyed)
        records["misfit"] = records["rss"]
        invert_factors(records)
        return records

    def minima(self, starts: Array, max_steps: int) -> tuple[Array, Array]:
        """Return only the cost and the point that each row reaches."""
        records = self._fit(starts, max_steps, surveyed=False)
        return records["rss"], records["x"]

    def _fit(self, starts: Array, max_steps: int, surveyed: bool) -> Records:
        records, size = tallied(self._model, self._chunk), self._size
        records["x"] = starts
        states = Descent.of_size(size).memory, Findings.of_size(size)
        fits.fit_rows(self.sheet, *states, max_steps, surveyed, cells(records))
        self._code.confirm(records["x"], records["status"] == Status.OK)
        return records

    def hunt(self, plan: Plan, linear: Array, given: Array, seeds: Array) -> Records:
        """Return records whose points are the best that a hunt finds, or are NaN."""
        records, size = tallied(self._model, self._chunk), self._size
        records["x"] = seeds
        outer, inner = Descent.of_size(size), Descent.of_size(size)
        outer.precision = inner.precision = ALIKE
        hunter = Hunter(
            Separation(outer, inner, linear, np.ones(size)),
            (outer.memory, inner.memory),
            plan._replace(pool=plan.pool.copy()),
            new_finds(size),
            plan.pool,
            np.empty((2, size)),
        )
        hunt_rows(self.sheet, hunter, given, cells(records))
        return records

    def reweigh(self, loss: int, starts: Array, records: Records) -> tuple[RowModel, Chunk]:
        """Move the records to the minima of a robust loss, and return the equivalent problem."""
        y, memory = self.sheet.y, Descent.of_size(self._size).memory
        pseudo, width = np.full((2, *y.shape), math.nan), y.shape[1]
        best, rival = new_balance(starts[0], width), new_balance(starts[0], width)
        room = best, rival, np.empty(width), np.empty(width)
        robust.reweigh_rows(self.sheet, memory, loss, starts.copy(), cells(records), pseudo, room)
        y, weights = pseudo.reshape(2, *self._chunk["y"].shape)
        return replace(self._model, scatter="weights"), self._chunk | {"y": y, "scatter": weights}
