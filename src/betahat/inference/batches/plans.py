"""Plans of a search, each made once for all the rows whose predictors lie in about one range."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from betahat.compiler.gauss_newton import SteppingRoutine
from betahat.core.values import Array, Index
from betahat.inference.batches.machine import observations
from betahat.inference.batches.runner import Runner
from betahat.inference.search.explorer import Explorer
from betahat.models.batches.curves import RowModel, parts_of
from betahat.models.batches.rows import Chunk, Rows, row_of
from betahat.models.compiled import compile_call
from betahat.models.snapshot import arrays_in
from betahat.models.squares.residuals import CompiledModel
from betahat.solvers.search.hunt import LOTS, Plan

#: A pool is drawn from at most this many rows, and from one for each so many.
_SAMPLES = 8


class Strategy(NamedTuple):
    """A plan, and a 1 for each parameter that enters the model linearly."""

    plan: Plan
    linear: Array


def alike(model: RowModel, rows: Rows, index: Index) -> Iterator[Index]:
    """Divide some rows into those whose predictors have about the same middle and span."""
    varying = [key for key, part in parts_of(model.x).items() if part is None]

    def ranges(chunk: Chunk) -> Array:
        found = []
        for key in varying:
            x = chunk[key].reshape(len(chunk[key]), -1)
            low, high = np.fmin.reduce(x, axis=1), np.fmax.reduce(x, axis=1)
            with np.errstate(all="ignore"):
                scale = np.ceil(np.log2(np.where(high > low, high - low, abs(high))) / 2)
                found += [scale, np.round((low + high) / 2 / 4**scale)]
        return np.asarray(np.nan_to_num(np.column_stack(found)))

    if not (varying and index.size):
        yield from [index] if index.size else ()
        return
    keys = np.empty((rows.count, 2 * len(varying)))
    Runner(1, progress=False).run(ranges, rows, index, keys, compiled=True)
    _, kinds, counts = np.unique(keys[index], axis=0, return_inverse=True, return_counts=True)
    yield from np.split(index[np.argsort(kinds.ravel(), kind="stable")], np.cumsum(counts)[:-1])


def plan_for(model: RowModel, rows: Rows, index: Index, effort: int) -> Strategy | None:
    """Return a plan whose pool is drawn from a few of these rows, spread over them all."""
    count = min(len(index) // _SAMPLES + 1, _SAMPLES)
    explorers: list[Explorer] = []
    with np.errstate(all="ignore"):
        for i in index[(2 * np.arange(count) + 1) * len(index) // (2 * count)]:
            chunk = rows.read(np.array([i]))
            call = model.call(row_of(chunk, 0))
            compiled = compile_call(call, SteppingRoutine)
            if isinstance(compiled, str):
                return None
            own = CompiledModel(compiled, observations(model, chunk))
            predictors = [x for _, x in arrays_in(call.x)]
            seed = _SAMPLES * (effort - 1) + len(explorers)
            explorers.append(Explorer(own, predictors, call.parameters.given_start(), seed))
        first = explorers[0]
        first.study(first.clues.count)
    size = len(first.linear)
    pools = np.stack([explorer.pool.reshape(-1, LOTS, size) for explorer in explorers], axis=1)
    pool = pools.reshape(-1, size)[: len(first.pool)]
    return Strategy(first.plan(effort)._replace(pool=pool), first.linear)
