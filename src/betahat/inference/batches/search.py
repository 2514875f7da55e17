"""Search for the rows that have no start or end badly, by the policy of `search.policy`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from betahat.compiler.tape import UntraceableError
from betahat.core.values import Array, Index, Mask
from betahat.inference.batches.fitting import POISSON, Fitter
from betahat.inference.batches.machine import CompiledChunk
from betahat.inference.batches.plans import Strategy, alike, plan_for
from betahat.inference.batches.runner import Runner
from betahat.inference.batches.verdicts import is_constant
from betahat.inference.search.policy import MAX_PARAMETERS
from betahat.inference.squares.minimum import DEFAULTS
from betahat.models.batches.curves import RowModel
from betahat.models.batches.options import starts_of
from betahat.models.batches.rows import Chunk, Rows, length
from betahat.models.squares.poisson import START_OFFSET
from betahat.solvers.batch.records import Fault, Records, Status
from betahat.solvers.squares.appraisal import PATTERNED
from betahat.solvers.squares.losses import running_medians

#: A row with more points than this is searched by itself, on a part of them.
_MANY_POINTS = 1000
#: Where a model is somewhat wrong for every row, searching them all would be in vain. So of the
#: rows whose only fault is an ordinary misfit this many are tried, and the rest if any gains.
_TRIALS = 64
#: So many of the rows that have been searched are tried again as single fits.
_SINGLE_TRIALS = 8
#: Residuals with less pattern than the first, over at least so many points, are white.
_WHITE, _ENOUGH = 1.5, 40
#: Noise seems to have a pattern in well under this share of rows, which need no search.
_FALSE_ALARMS = 0.005
#: Gains in the misfit, in variances of the noise.
_NOTICEABLE, _DECISIVE = 1e-3, 10.0


def _searches(fitter: Fitter) -> bool:
    return fitter.search is not False and len(fitter.model.parameters.start) <= MAX_PARAMETERS


def _given(model: RowModel, chunk: Chunk) -> Array:
    shared = model.parameters.given_start()
    return chunk["start"] if "start" in chunk else np.tile(shared, (length(chunk), 1))


def first_starts(fitter: Fitter, chunk: Chunk) -> Array:
    """Return each row's start, which is NaN for a row that is left to the search."""
    parameters = fitter.model.parameters
    starts = starts_of(chunk, parameters)
    if _searches(fitter) and (parameters.unstarted or "start" in chunk):
        return np.where(np.isnan(_given(fitter.model, chunk)), math.nan, starts)
    return starts


def _wanted(fitter: Fitter, records: Records, index: Index) -> Index:
    """Return those of some rows that a search might serve."""
    own = records[index]
    wanted = own["status"] <= Status.BAD_START
    if fitter.max_steps != DEFAULTS.max_steps:  # the user has set a budget
        wanted &= (own["status"] != Status.NO_CONVERGENCE) | (own["evaluations"] < fitter.max_steps)
    if not fitter.search:  # a constant, or white noise, holds nothing to find
        white = (abs(own["pattern"]) < _WHITE) & (own["outliers"] == 0) & (own["nobs"] >= _ENOUGH)
        empty = (white & (own["flat"] > 0)) | is_constant(own)
        wanted &= (own["fault"] > 0) & ~(empty & (own["status"] <= Status.UNDETERMINED))
    return np.extract(wanted, index)


def search_where_needed(fitter: Fitter, rows: Rows, records: Records, runner: Runner) -> Index:
    """Improve the records by a hunt, and by a longer one where that also ends badly.

    Returns the rows that were searched, and the long ones, which are left to single fits.
    """

    def search(index: Index, effort: int) -> None:
        searched.append(index)
        for kind in alike(fitter.model, rows, index):
            if strategy := plan_for(fitter.model, rows, kind, effort):
                job = partial(_search_rows, fitter, strategy)
                runner.run(job, rows, kind, records, compiled=True, records=records)

    if not _searches(fitter):
        return np.empty(0, np.intp)
    faulty = np.arange(len(records)) if fitter.search else np.flatnonzero(records["fault"] > 0)
    wanted = _wanted(fitter, records, faulty)
    long = records["nobs"][wanted] > _MANY_POINTS
    index, searched = wanted[~long], [wanted[long]]
    for effort in (1, 2):
        ordinary = _ordinary_misfits(fitter, records, index)
        index = np.setdiff1d(index, ordinary, assume_unique=True)
        if len(ordinary) < _FALSE_ALARMS * len(records):
            ordinary = ordinary[:0]
        trials = ordinary[:: len(ordinary) // _TRIALS + 1]
        before = records["rss"][trials]
        search(np.sort(np.r_[index, trials]), effort)
        if (records["rss"][trials] != before).any() or records["surpassed"][trials].any():
            search(np.setdiff1d(ordinary, trials, assume_unique=True), effort)
        own = records[index]  # a flat fit that leaves a pattern has missed something
        index = index[(own["fault"] > 0) & ((own["flat"] == 0) | (own["pattern"] > PATTERNED))]
    return np.unique(np.concatenate(searched))


def finish_singly(records: Records, searched: Index, fit: Callable[[Index], None]) -> None:
    """Have `fit` take one at a time the rows that a shared hunt could not serve.

    They are long, or have a true step, or a frequency that the rows behind the pool lacked. What
    the last leave may look like noise, so the noisiest rows are tried for as long as any gains.
    """
    own = records[searched]
    certain = (own["nobs"] > _MANY_POINTS) | (own["status"] == Status.ZERO_GRADIENT)
    if certain.any():
        fit(searched[certain])
    index = searched[~certain & (own["nobs"] >= _ENOUGH)]
    index = index[np.argsort(-records["rss"][index] / records["nobs"][index], kind="stable")]
    count = _SINGLE_TRIALS
    while index.size:
        trials, index = np.sort(index[:count]), index[count:]
        before = unexplained(records[trials])
        fit(trials)
        after = records[trials]
        if not ((after["status"] == Status.OK) & (unexplained(after) < 0.8 * before)).any():
            break
        count *= 2


def unexplained(records: Records) -> Array:
    """Return the share of the data's variation that each fit leaves."""
    with np.errstate(all="ignore"):
        return np.asarray(records["misfit"] / records["total"])


def _ordinary_misfits(fitter: Fitter, records: Records, index: Index) -> Index:
    """Return the rows whose only fault is a misfit that is no larger than usual in the batch."""
    index = np.extract((records["fault"][index] == Fault.MISFIT) & (not fitter.search), index)
    if not index.size:
        return index
    sample = records[:: len(records) // 1000 + 1]
    sample = np.r_[sample[sample["status"] == Status.OK], records[index[:1]]]
    usual = np.median(sample["rss"] / sample["nobs"])
    return np.extract(records["rss"][index] / records["nobs"][index] < 2 * usual, index)


def _search_rows(fitter: Fitter, strategy: Strategy, chunk: Chunk) -> Records:
    """Return for each row the better of its record and the fit from what a hunt finds."""
    old: Records = chunk["records"].copy()
    model = fitter.model
    given, usual = _given(model, chunk), starts_of(chunk, model.parameters)
    seeds = usual if strategy.linear.all() else old["x"]
    try:
        found = CompiledChunk(*_plainly(fitter, chunk)).hunt(*strategy, given, seeds)
        new = fitter.fit(chunk, np.where(np.isnan(found["x"]), usual, found["x"]))
    except UntraceableError:
        return old
    spent = old["evaluations"] + found["evaluations"] + new["evaluations"]
    new["checksum"] = old["checksum"]
    better, decisive = _compare(fitter, new, old)
    surpassed = decisive & (old["status"] == Status.OK) & (new["status"] == Status.OK)
    old["surpassed"][surpassed], old["status"][surpassed] = 1, Status.UNDETERMINED
    new[~better], new["evaluations"] = old[~better], spent
    return new


def _compare(fitter: Fitter, new: Records, old: Records) -> tuple[Mask, Mask]:
    """Return the rows in which the new fit is to be taken, and those in which it is far lower.

    A sound fit gives way only to one whose residuals look like noise: it may be on purpose. An
    answer gives way to a failure only if that is far lower.
    """
    with np.errstate(all="ignore"):
        ratio = unexplained(old) / unexplained(new)
    gain = (ratio - 1) * np.maximum(old["nobs"] - old["x"].shape[1], 1)
    lower = (gain > _NOTICEABLE) & (old["misfit"] > 1e-26 * old["squares"])
    decisive = lower & (gain > _DECISIVE)
    had, has = old["fault"] < Fault.FAILED, new["fault"] < Fault.FAILED
    rescued = has & ~had & ~(gain < -_NOTICEABLE)
    unsound = (old["fault"] > Fault.MISFIT) | (old["flat"] > 0)
    allowed = (unsound | (new["fault"] == 0) | bool(fitter.search)) & (has | ~had | decisive)
    return (old["status"] == Status.BAD_START) | rescued | (lower & allowed), decisive


def _plainly(fitter: Fitter, chunk: Chunk) -> tuple[RowModel, Chunk]:
    """Return a problem of plain least squares whose minimum is near that of the loss."""
    model = fitter.model
    if fitter.loss == POISSON:
        y = chunk["y"] + START_OFFSET
        return replace(model, scatter="weights"), chunk | {"y": y, "scatter": 1 / (y + 1)}
    if fitter.robust and (keys := model.keys(chunk)).size:
        y = model.data(chunk)
        order = np.argsort(np.where(np.isnan(y), math.inf, keys), axis=1, kind="stable")
        smooth = running_medians(y, order)
        return model, chunk | {"y": smooth.reshape(chunk["y"].shape)}
    return model, chunk
