"""Flag the rows whose peak or midpoint lies beyond their data."""

from __future__ import annotations

import math
from itertools import islice

import numpy as np

from betahat.core.values import Array
from betahat.inference.batches.runner import Runner
from betahat.models.batches.curves import RowModel, parts_of
from betahat.models.batches.locations import Location, locations
from betahat.models.batches.rows import Chunk, Rows, row_of
from betahat.solvers.batch.records import Records, Status

#: The model is studied at the clearest fit among this many.
_CANDIDATES = 1000
#: A float holds a bit for each of this many.
_MAX_LOCATIONS = 50
#: Rows are judged so many at a time, which bounds the memory.
_BLOCK = 2**14


def flag_outside(model: RowModel, rows: Rows, records: Records) -> tuple[str, ...]:
    """Set the field "outside", make those rows undetermined, and name the model's locations."""
    blocks = [(first, records[first : first + _BLOCK]) for first in range(0, len(records), _BLOCK)]
    passed = (first + np.flatnonzero(block["status"] == Status.OK) for first, block in blocks)
    good = next((index[:_CANDIDATES] for index in passed if index.size), np.empty(0, int))
    if not good.size:
        return ()
    with np.errstate(all="ignore"):
        best = good[[np.argmax(records["total"][good] / records["misfit"][good])]]
    row = row_of(rows.read(best), 0)
    point, count = records["x"][best[0]].copy(), row["y"].size
    found = list(islice(locations(model.call(row), point, count), _MAX_LOCATIONS))
    if not found:
        return ()

    def bits(chunk: Chunk) -> Array:
        total = np.zeros(len(chunk["point"]))
        for bit, location in enumerate(found):
            x = _in_use(model, chunk, location)
            total += 2.0**bit * location.is_outside(chunk["point"][:, location.place], x)
        return total

    for first, block in blocks:
        judged = (block["status"] <= Status.UNDETERMINED) & (block["flat"] == 0)
        if not any(location.part in row for location in found):
            # Complete rows of a shared x have one range, so only the others need be read again.
            block["outside"] = judged * bits({"point": block["x"], "y": np.zeros((1, count))})
            judged &= block["nobs"] < count
        index, flags = first + np.flatnonzero(judged), records["outside"]
        Runner(1, progress=False).run(bits, rows, index, flags, compiled=True, point=records["x"])
        block["status"][block["outside"] > 0] = Status.UNDETERMINED
    return tuple(model.parameters.free.labels[location.place] for location in found)


def _in_use(model: RowModel, chunk: Chunk, location: Location) -> Array:
    """Return a location's predictor for each row, with NaN at the points that are missing."""
    y = chunk["y"].reshape(len(chunk["y"]), -1)
    shared = parts_of(model.x)[location.part]
    x = chunk[location.part] if shared is None else np.asarray(shared)[None]
    x = x[:, *location.within]
    if x[0].size != y.shape[1]:  # it is broadcast, as an axis of a grid is
        return x.reshape(len(x), -1)
    return np.where(np.isnan(y), math.nan, x.reshape(len(x), -1))
