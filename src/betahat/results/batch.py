"""The result of `fit_many` and of `solve_many`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from betahat.core.notes import Note
from betahat.core.records import Report
from betahat.core.values import Array, Values
from betahat.inference.batches.outcome import STATUSES, Outcome, RowValues
from betahat.models.batches.rows import role
from betahat.results.fit import can_pickle
from betahat.results.reported import Reported

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from betahat.inference.batches.derived import DerivedRows


class Batch(Reported):
    """An answer and a status for each row. Every array has the `shape` of the batch.

    `batch[key]` is one row's full result, and iterating gives the keys. Printing gives a report.
    """

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome

    @property
    def shape(self) -> tuple[int, ...]:
        """The leading shape of the data, or the number of groups."""
        return self._outcome.rows.shape

    @cached_property
    def params(self) -> Values:
        """The estimates by name, which are NaN in a row that failed."""
        return RowValues(self._outcome.layout, self._outcome.shaped(self._outcome.params()))

    @cached_property
    def stderr(self) -> Values:
        """The standard errors: 0 if fixed, and infinite where the data do not determine one."""
        return RowValues(self._outcome.layout, self._outcome.shaped(self._outcome.errors()))

    @cached_property
    def status(self) -> NDArray[np.str_]:
        """For each row "ok", "undetermined", or the reason why it failed."""
        status: NDArray[np.str_] = self._outcome.shaped(STATUSES[self._field("status").astype(int)])
        status.flags.writeable = False
        return status

    @property
    def converged(self) -> NDArray[np.bool_]:
        """Which rows have estimates."""
        return np.array(self._outcome.shaped(self._outcome.converged))

    @property
    def counts(self) -> dict[str, int]:
        """How many rows have each status."""
        return self._outcome.counts()

    @property
    def rss(self) -> Array:
        """The weighted sum of squared residuals, which for `loss="poisson"` is the deviance."""
        return np.asarray(self._outcome.shaped(self._outcome.unless_failed(self._field("rss"))))

    @property
    def nobs(self) -> NDArray[np.intp]:
        """The number of points used, or of equations."""
        fitted = "nobs" in (self._outcome.records.dtype.names or ())
        counts = self._field("nobs") if fitted else np.full(len(self), len(self._field("x")[0]))
        return counts.astype(np.intp).reshape(self.shape)

    @property
    def outside(self) -> dict[str, NDArray[np.bool_]]:
        """For each parameter that is a place along x, the rows in which it is beyond the data."""
        return {name: mask.reshape(self.shape) for name, mask in self._outcome.outside().items()}

    @property
    def evaluations(self) -> int:
        """How many times the model was evaluated, over all the rows."""
        return int(self._field("evaluations").sum())

    @property
    def backend(self) -> str:
        """How the model was run: "compiled" or "python"."""
        return self._outcome.backend

    @property
    def notes(self) -> tuple[Note, ...]:
        """What else there is to know."""
        return self._outcome.notes

    def _field(self, name: str) -> Array:
        return self._outcome.records[name]

    def __len__(self) -> int:
        return self._outcome.rows.count

    def __iter__(self) -> Iterator[Any]:
        return map(self._outcome.rows.key, range(len(self)))

    def keys(self) -> list[Any]:
        """Return each row's label or position, in the order of the flattened arrays."""
        return list(self)

    def __getitem__(self, key: Any) -> Any:
        """Return one row's `Fit` or `Solution`. If the row failed, its notes say why."""
        from betahat.inference.batches.derived import source_of

        return source_of(self._outcome).result(self._outcome, self._outcome.rows.position(key))

    def confint(
        self,
        level: float = 0.95,
        method: str | None = None,
        names: str | Iterable[str] | None = None,
    ) -> dict[str, tuple[Array, Array]]:
        """Return arrays (low, high) for each parameter, or for those named.

        Args:
            method: "profile", which is the default except under a robust loss, or "wald", which
                needs no more fits.
        """
        from betahat.inference.batches.derived import chosen_method, limits
        from betahat.inference.uncertainty.intervals import chosen_places

        outcome = self._outcome
        method = chosen_method(outcome, level, method)
        return limits(outcome, chosen_places(outcome.layout, names), level, method)

    def derive(
        self, quantity: str | Callable[..., Any], level: float = 0.95, method: str | None = None
    ) -> DerivedRows:
        """Return arrays of the `value`, `stderr` and `interval` of a function of the parameters.

        It is a formula such as "log(2)/k", or a function that takes parameters by name.
        """
        from betahat.inference.batches.derived import DerivedRows

        return DerivedRows(self._outcome, quantity, level, method)

    def to_dict(self) -> dict[str, NDArray[Any]]:
        """Return a table as flat columns: each row's labels, status, estimates and errors."""
        from betahat.reports.batch import columns

        return columns(self._outcome)

    def to_frame(self) -> DataFrame:
        """Return that table as a pandas frame."""
        from pandas import DataFrame

        return DataFrame(self.to_dict())

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write that table, with any text in a form that a spreadsheet cannot run."""
        from betahat.reports.spreadsheet import write_csv

        write_csv(self.to_dict(), path)

    def plot(self, count: int = 9, logx: bool = False) -> Figure:
        """Draw the worst fits: the failures, and those that leave the largest residuals."""
        from betahat.reports.batch_plots import plot_worst

        return plot_worst(self._outcome, count, logx, self.__getitem__)

    def _report(self) -> Report:
        from betahat.reports.batch import batch_report

        return batch_report(self._outcome)

    def __reduce__(self) -> tuple[Any, ...]:
        """Drop the data if they are a file's, or if the function cannot be pickled."""
        outcome = self._outcome
        mapped = any(isinstance(array, np.memmap) for array in outcome.rows.arrays.values())
        if mapped or not can_pickle(outcome.source):
            rows = copy(outcome.rows)
            rows.arrays = {key: array for key, array in rows.arrays.items() if role(key) == "fixed"}
            outcome = replace(outcome, rows=rows, source=None)
        return type(self), (outcome,)
