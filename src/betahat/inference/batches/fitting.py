"""Fit the rows of a chunk in machine code, under any loss, and judge them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.values import Array
from betahat.inference.batches.machine import CompiledChunk, as_deviance, tallied
from betahat.inference.batches.verdicts import judge_flatness, leave_undetermined, variances
from betahat.models.batches.curves import RowModel
from betahat.models.batches.rows import Chunk, take
from betahat.models.squares.poisson import Stabilised
from betahat.solvers.batch.records import Fault, Records, Status
from betahat.solvers.squares.appraisal import PATTERNED
from betahat.solvers.squares.losses import EFFICIENCY, Loss

#: The number of the Poisson likelihood among the losses.
POISSON = -1
#: A fit to noise can go on for ever, so a row gets more steps than this only if it is not flat.
FIRST_STEPS = 200
#: A constant is reached in one step where heights enter linearly, and in a few where they do not.
FLATTENING_STEPS = 20
#: A chi-squared this many of its standard deviations too high is a misfit.
_IMPLAUSIBLE = 6


@dataclass(frozen=True)
class Fitter:
    """How each row is fitted."""

    model: RowModel
    loss: int
    search: bool | None
    max_steps: int

    @property
    def robust(self) -> bool:
        return self.loss not in (Loss.SQUARES, POISSON)

    @property
    def known_noise(self) -> bool:
        model = self.model
        return model.scatter == "sigma" or model.covariance is not None or self.loss == POISSON

    def fit(self, chunk: Chunk, starts: Array) -> Records:
        """Return the record of each row's fit from its start, which if NaN is a bad one."""
        records = self._attempt(chunk, starts, min(self.max_steps, FIRST_STEPS))
        again = records["status"] == Status.NO_CONVERGENCE
        again &= records["evaluations"] >= FIRST_STEPS
        if self.max_steps > FIRST_STEPS and again.any():
            records[again] = self._attempt(take(chunk, again), starts[again], self.max_steps)
        return records

    def _attempt(self, chunk: Chunk, starts: Array, max_steps: int) -> Records:
        model = self.model
        if self.loss == POISSON:
            records = self._count(chunk, starts, max_steps)
        elif self.robust:
            model, chunk, records = self._reweigh(chunk, starts, max_steps)
        else:
            records = CompiledChunk(model, chunk).descend(starts, max_steps)
        self._find_faults(records)
        self.judge(model, chunk, records, _descend_briefly)
        return records

    def _reweigh(
        self, chunk: Chunk, starts: Array, max_steps: int
    ) -> tuple[RowModel, Chunk, Records]:
        """Return the plain problem that stands for the robust one, and its records."""
        compiled = CompiledChunk(self.model, chunk)
        first = compiled.descend(starts, max_steps)
        model, chunk = compiled.reweigh(self.loss, starts, first)
        records = CompiledChunk(model, chunk).descend(first["x"], max_steps)
        records["rss"] = first["rss"]
        records["evaluations"] += first["evaluations"]
        records["status"] = np.where(first["status"], first["status"], records["status"])
        # A peak that the fit has missed passes for outliers, and shows only in least squares.
        records["pattern"] = np.fmax(records["pattern"], first["pattern"])
        return model, chunk, records

    def _find_faults(self, records: Records) -> None:
        status, misfit = records["status"], records["pattern"] > PATTERNED
        if self.known_noise and not self.robust:
            dof = np.maximum(records["nobs"] - records["rank"], 1)
            misfit |= records["misfit"] > dof + _IMPLAUSIBLE * np.sqrt(2 * dof)
        kinds = status > Status.UNDETERMINED, status == Status.UNDETERMINED, misfit
        records["fault"] = np.select(kinds, (Fault.FAILED, Fault.UNDETERMINED, Fault.MISFIT))

    def _count(self, chunk: Chunk, starts: Array, max_steps: int) -> Records:
        """Minimise the deviance, and take the errors from Fisher's information there."""
        model, zeros = as_deviance(self.model, chunk)
        records = CompiledChunk(model, zeros).descend(starts, max_steps)
        information = CompiledChunk(replace(model, through=Stabilised), zeros)
        unknown = np.isinf(variances(records))
        records["cov"] = information.descend(records["x"], 0, surveyed=False)["cov"]
        unknown |= np.isinf(variances(records))
        if (rows := np.flatnonzero(unknown.any(axis=1))).size:
            leave_undetermined(records, rows, unknown[rows])
        return records

    def judge(
        self,
        model: RowModel,
        chunk: Chunk,
        records: Records,
        descend: Callable[[RowModel, Chunk, Array], Records],
    ) -> None:
        """Find the flat rows and the noise levels, given the problem that the records solve."""
        if self.loss == POISSON:
            _set_null_deviance(model, chunk, records)

        def refit(rows: Any, levels: Array) -> Records:
            flat = take(chunk, rows)
            levels = levels.reshape(-1, *[1] * (flat["y"].ndim - 1))
            flat["y"] = 0 * flat["y"] + levels
            if self.loss != POISSON:
                return descend(model, flat, records["x"][rows])
            flat["scatter"] = np.sqrt(flat["y"] + 1e-6)
            return descend(replace(model, scatter="sigma"), flat, records["x"][rows])

        robust = self.robust
        if model.covariance is None:
            judge_flatness(records, self.known_noise and not robust, model.parameters.start, refit)
        dof = records["nobs"] - records["rank"]
        with np.errstate(all="ignore"):
            level: Any = np.where(dof > 0, np.sqrt(records["misfit"] / dof), math.nan)
        if self.known_noise:
            # Under a robust loss the errors are at least those that sigma implies.
            level = np.fmax(level, EFFICIENCY**-0.5) if robust else 1.0
        records["level"] = level


def _descend_briefly(model: RowModel, chunk: Chunk, starts: Array) -> Records:
    return CompiledChunk(model, chunk).descend(starts, FLATTENING_STEPS, surveyed=False)


def _set_null_deviance(model: RowModel, chunk: Chunk, records: Records) -> None:
    """Put the deviance about the mean count in place of the sum of squares about it."""
    y, mean = model.data(chunk), tallied(model, chunk)["mean"]
    with np.errstate(all="ignore"):
        terms = np.where(y > 0, y * np.log(y / mean[:, None]), 0)
    records["mean"], records["total"] = mean, 2 * terms.sum(axis=1)
    records["squares"] = 1e10  # no count is compatible with a mean of zero
