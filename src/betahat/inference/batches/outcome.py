"""What a batch found, in the form that `Batch` presents."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, Protocol, runtime_checkable

import numpy as np

from betahat.core.notes import Note, listing
from betahat.core.values import Array, Layout, Values
from betahat.inference.batches.verdicts import variances
from betahat.models.batches.rows import Rows
from betahat.models.parameters import Parameters
from betahat.solvers.batch.records import Records, Status

#: Quantities are propagated for this many rows at a time.
_BLOCK = 2**15
STATUSES = np.array([status.name.lower() for status in Status])

#: A function of the parameters by name, whose last axis is the row.
RowFunction = Callable[[dict[str, Any]], Any]


class RowValues(Values):
    """An array for each parameter. `np.asarray` gives them all, along the last axis."""

    __slots__ = ()

    def __getitem__(self, name: str) -> Any:
        layout, table = self.layout, self._vector
        if name in layout.places:
            shape = layout.shapes[layout.names.index(name)]
            return table[..., layout.places[name]].reshape(table.shape[:-1] + shape).copy()
        if name in layout.labels:
            return table[..., layout.labels.index(name)].copy()
        raise KeyError(f"{name!r} is not one of the parameters {list(self)}")


class Source(Protocol):
    """Goes back to the data and the model."""

    def result(self, outcome: Outcome, position: int) -> Any:
        """Return the full result of one row."""


@runtime_checkable
class FitSource(Source, Protocol):
    """The source of a batch that has errors."""

    def profile(self, outcome: Outcome, j: int, level: float) -> Array:
        """Return for each row the profile limits of the j-th free parameter."""


@dataclass
class Outcome:
    """The record of each row, and what it takes to read them.

    Attributes:
        source: is None if it could not be pickled.
        interval_method: how limits are found by default. It is "" if there are no errors.
        locations: the free parameters for the bits of the field "outside".
    """

    title: str
    model: str
    parameters: Parameters
    rows: Rows
    records: Records
    source: Source | None
    notes: tuple[Note, ...]
    interval_method: str = ""
    known_noise: bool = False
    details: tuple[tuple[str, str], ...] = ()
    locations: tuple[str, ...] = ()

    @property
    def layout(self) -> Layout:
        return self.parameters.layout

    @property
    def backend(self) -> str:
        return "python" if any(note.code == "python_model" for note in self.notes) else "compiled"

    def outside(self, rows: Any = slice(None)) -> dict[str, Any]:
        """Return for each location a mask of the rows in which it lies beyond the data."""
        return {
            name: self.records["outside"][rows].astype(np.int64) >> bit & 1 > 0
            for bit, name in enumerate(self.locations)
        }

    @cached_property
    def converged(self) -> Any:
        return self.records["status"] <= Status.UNDETERMINED

    def counts(self) -> dict[str, int]:
        """Return how many rows have each status that occurs."""
        counts = np.bincount(self.records["status"].astype(np.intp)).tolist()
        return {str(STATUSES[code]): count for code, count in enumerate(counts) if count}

    def shaped(self, values: Any) -> Any:
        """Return an entry for each row in the shape of the batch."""
        return values.reshape(self.rows.shape + values.shape[1:])

    def unless_failed(self, values: Array) -> Array:
        values = values.copy()
        values[~self.converged] = math.nan
        return values

    def params(self) -> Array:
        """Return a row of all the parameters for each row."""
        if not self.parameters.fixed:
            return self.unless_failed(self.records["x"])
        named = self._named(self.records["x"].T, slice(None))
        columns = [np.broadcast_to(named[label], self.rows.count) for label in self.layout.labels]
        return self.unless_failed(np.column_stack(columns).astype(float))

    def errors(self) -> Array:
        """Return their standard errors."""
        if not self.interval_method:
            return np.full((self.rows.count, self.layout.size), math.nan)
        errors = _scaled(np.sqrt(variances(self.records)), self.records["level"][:, None].copy())
        if self.parameters.fixed:
            free, errors = errors, np.zeros((self.rows.count, self.layout.size))
            errors[:, self.parameters.free_places] = free
            for j, label in enumerate(self.layout.labels):
                if label.partition("[")[0] in self.parameters.ties:
                    errors[:, j] = self.propagate(itemgetter(label))[1]
        return self.unless_failed(errors)

    def reach(self, level: float) -> Array:
        """Return how many standard errors each row's intervals reach: about 2 at 95%."""
        from scipy.special import stdtrit

        dof = self.records["nobs"] - self.records["rank"]
        dof += math.inf if self.known_noise else 0
        distinct, places = np.unique(dof, return_inverse=True)
        return -np.asarray(stdtrit(distinct, (1 - level) / 2))[places]

    def _named(self, free: Array, rows: slice) -> dict[str, Any]:
        """Return each parameter and each element of one, given a row for each free element."""
        parameters, layout = self.parameters, self.parameters.free
        named = {name: np.asarray(value)[..., None] for name, value in parameters.fixed.items()}
        for name in parameters.fixed:
            if (values := self.rows.arrays.get(("fixed", name))) is not None:
                flat = values.reshape(self.rows.count, *values.shape[len(self.rows.shape) :])
                named[name] = np.moveaxis(flat[rows], 0, -1)
        for name, shape in zip(layout.names, layout.shapes, strict=True):
            named[name] = free[layout.places[name]].reshape(*shape, -1)
        with np.errstate(all="ignore"):
            for name, tie in parameters.ties.items():
                named[name] = np.atleast_1d(tie(named))
        elements = (
            e for name in self.layout.names for e in named[name].reshape(-1, named[name].shape[-1])
        )
        return dict(zip(self.layout.labels, elements, strict=True)) | named

    def evaluate(self, function: RowFunction, free: Array, rows: slice = slice(None)) -> Array:
        """Return a function's value for each row of free parameters."""
        with np.errstate(all="ignore"):
            return np.broadcast_to(function(self._named(free.T, rows)), len(free)).astype(float)

    def propagate(self, function: RowFunction) -> Array:
        """Return a function's values and their standard errors, by the delta method."""
        found = np.full((2, self.rows.count), math.nan)
        for first in range(0, self.rows.count, _BLOCK):
            rows = slice(first, first + _BLOCK)
            found[0, rows] = self.evaluate(function, self.records["x"][rows], rows)
            if self.interval_method:
                with np.errstate(all="ignore"):
                    found[1, rows] = self._propagated(function, rows)
        return np.where(self.converged & ~np.isnan(found[0]), found, math.nan)

    def _propagated(self, function: RowFunction, rows: slice) -> Array:
        records = self.records[rows]
        x, unknown = records["x"], np.isinf(variances(records))
        errors = np.sqrt(variances(records)) * records["level"][:, None]
        errors = np.where((errors > 0) & ~unknown, errors, np.where(x, abs(x), 1))
        # Short enough for the function to be straight, and long enough to outweigh rounding.
        steps = np.maximum(np.clip(1e-6 * abs(x), 1e-6 * errors, 1e-2 * errors), 1e-9 * abs(x))
        slopes = np.empty_like(x)
        for j, axis in enumerate(np.eye(x.shape[1])):
            ahead, behind = x + axis * steps, x - axis * steps
            change = self.evaluate(function, ahead, rows) - self.evaluate(function, behind, rows)
            slopes[:, j] = change / (ahead - behind)[:, j]
        covariance = np.nan_to_num(records["cov"], posinf=0)
        unit = np.sqrt(np.einsum("ij,ijk,ik->i", slopes, covariance, slopes).clip(0))
        unit[(unknown & (slopes != 0)).any(axis=1)] = math.inf
        return _scaled(unit, records["level"])


def _scaled(unit: Array, level: Array) -> Array:
    """Errors that are zero or infinite stay so, whatever the noise level is."""
    if ((level > 0) & (level < math.inf)).all():
        return unit * level
    return unit * np.where((unit == 0) | (unit == math.inf), 1, level)


def status_note(outcome: Outcome, noun: str) -> tuple[Note, ...]:
    """Return a warning that counts the rows which are not "ok", if there are any."""
    counts = {status: count for status, count in outcome.counts().items() if status != "ok"}
    if not counts:
        return ()
    kinds = listing(f'{count:,} "{status}"' for status, count in counts.items())
    message = (
        f"Of {outcome.rows.count:,} {noun}, the status of {sum(counts.values()):,} is not "
        f'"ok": {kinds}. The result of each, batch[key], says why.'
    )
    if outcome.interval_method and (surpassed := int(outcome.records["surpassed"].sum())):
        message += f" In {surpassed:,}, another minimum fits far better: search=True takes it."
    return (Note("rows_not_ok", (), message, True),)
