"""Flag the rows whose peak or midpoint lies beyond their data."""

from __future__ import annotations

import math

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


def flag_outside(model: RowModel, rows: Rows, records: Records) -> tuple[str, ...]:
    """Set the field "outside", make those rows undetermined, and name the model's locations."""
    status = records["status"].copy()
    good = np.flatnonzero(status == Status.OK)[:_CANDIDATES]
    if not good.size:
        return ()
    with np.errstate(all="ignore"):
        best = good[[np.argmax(records["total"][good] / records["misfit"][good])]]
    row = row_of(rows.read(best), 0)
    found = list(locations(model.call(row), records["x"][best[0]].copy(), row["y"].size))[
        :_MAX_LOCATIONS
    ]
    if not found:
        return ()

    def bits(chunk: Chunk) -> Array:
        total = np.zeros(len(chunk["point"]))
        for bit, location in enumerate(found):
            x = _in_use(model, chunk, location)
            total += 2.0**bit * location.is_outside(chunk["point"][:, location.place], x)
        return total

    # Complete rows of a shared x all have one range, so only the others need be read again.
    index, flags = np.flatnonzero(status <= Status.UNDETERMINED), np.zeros(len(records))
    if not any(location.part in row for location in found):
        flags = bits({"point": records["x"], "y": np.zeros((1, row["y"].size))})
        index = index[records["nobs"][index] < row["y"].size]
    Runner(1, None, False).run(bits, rows, index, flags, compiled=True, point=records["x"])
    index = np.flatnonzero((flags > 0) & (status <= Status.UNDETERMINED))
    index = index[records["flat"][index] == 0]
    records["outside"][index], records["status"][index] = flags[index], Status.UNDETERMINED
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
