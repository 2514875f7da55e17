"""The response of a linear model, the options that have a value for each row, and the rows used."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note, listing
from betahat.core.values import Array, Mask
from betahat.data.factors import Factor
from betahat.data.table import Table, as_table
from betahat.formulas.binding import column_for
from betahat.formulas.operands import Value, missing
from betahat.models.observations import Labels, Observations, set_weights
from betahat.models.regression.families import Family
from betahat.models.regression.links import Link
from betahat.models.regression.model import Wording
from betahat.models.regression.responses import check_response, merged_levels, numeric_response
from betahat.models.snapshot import floats
from betahat.solvers.scans import all_finite

_NO_ROWS = np.zeros(0, bool)


class Options(NamedTuple):
    """Each of the first three is a column's name, a value for each row, or None."""

    weights: Any
    offset: Any
    cluster: Any
    family: Family
    link: Link


class Rows:
    """Call `leave_out`, and then `observe`.

    Attributes:
        missing: marks the rows that lack a value, and is empty if none does.
        complete: selects the others.
    """

    def __init__(
        self, response: Value, table: Table | None, options: Options, wording: Wording
    ) -> None:
        self._response, self._table, self.options, self.wording = response, table, options, wording
        self.count = len(response.codes if isinstance(response, Factor) else response)
        if not self.count:
            raise InputError("There are no data to fit.")
        wording.weights = options.weights if isinstance(options.weights, str) else ""
        wording.offset = options.offset if isinstance(options.offset, str) else ""
        self.labels = Labels(wording.response, wording.weights, *([table.locate] if table else []))
        self._weights = self._numbers(options.weights, "weights")
        self.offset = self._numbers(options.offset, "offset")
        self.missing, self.complete = _NO_ROWS, slice(None)
        self._gaps: dict[str, Mask] = {}
        self.notes: tuple[Note, ...] = ()

    def leave_out(self, gaps: dict[str, Mask]) -> None:
        """Mark the rows in `gaps`, and those that lack the response, a weight or an offset."""
        names = (
            self.wording.response,
            self.wording.weights or "weights",
            self.wording.offset or "offset",
        )
        for name, values in zip(names, (self._response, self._weights, self.offset), strict=True):
            if isinstance(values, Factor) or not (values is None or all_finite(values.ravel())):
                gaps[name] = missing(values)
        self._gaps = {name: rows for name, rows in gaps.items() if rows.any()}
        if self._gaps:
            self.missing = np.logical_or.reduce(list(self._gaps.values()))
            self.complete = ~self.missing
            if self.missing.all():
                raise InputError(f"No row is left to fit: each lacks {listing(self._gaps)}.")

    def note_undefined(self, columns: dict[str, Mask], variables: dict[str, Mask]) -> None:
        """Warn of variables that are missing where no column is, as the log of a negative is."""
        if not self._gaps:
            return
        absent = np.logical_or.reduce([np.zeros(self.count, bool), *columns.values()])
        for label, rows in ({self.wording.response: missing(self._response)} | variables).items():
            if (rows & ~absent).any():
                place = self.labels.rows(rows & ~absent)
                message = f"{label} is undefined, and so counts as missing, at {place}."
                self.notes += (Note("undefined", (label,), message, True),)

    def observe(self) -> tuple[Observations, Array, Array]:
        """Check the response against the family. Return it, the prior weights and the trials."""
        family, labels, weights = self.options.family, self.labels, self._weights
        y, trials, event = numeric_response(self._response, family, self.complete, labels)
        self.wording.event, data = event, Observations(y, y.shape, self.count, self.count)
        if self._gaps or weights is not None:
            set_weights(data, None, weights, dict(self._gaps), labels)
        if trials.size:
            weights = trials if weights is None else weights * trials
            set_weights(data, None, np.where(np.isnan(data.y), 0, weights), {}, labels)
            data.nobs = int(data.used.sum())
        if not data.nobs:
            raise InputError("No row is left to fit: each has a missing value or no weight.")
        prior = data.scatter
        if data.nobs < self.count:
            prior = np.where(data.used, prior if prior.size else 1.0, 0)
        data.notes += self.notes + merged_levels(self._response, self.complete, labels, event)
        data.notes += check_response(data.y, prior, family, labels)
        return data, prior, trials

    def clusters(self, data: Observations) -> Factor | None:
        given = self.options.cluster
        if given is None:
            return None
        if isinstance(given, str):
            table, column = self._column(given, "cluster")
        else:
            table, column = as_table({"cluster": given}, ()), "cluster"
        groups = table.groups(column)
        if len(groups.codes) != self.count:
            raise InputError(f"cluster has {len(groups.codes):,} values for {self.count:,} rows.")
        if (unknown := (groups.codes < 0) & data.used).any():
            raise InputError(f"The cluster is missing at {self.labels.rows(unknown)}.")
        return groups

    def _column(self, name: str, role: str) -> tuple[Table, str]:
        if self._table is None:
            raise InputError(f"{role} is {name!r}, but with a matrix there is no such column.")
        return self._table, column_for(name, self._table.names) or name

    def _numbers(self, given: Any, role: str) -> Array | None:
        if given is None:
            return None
        if isinstance(given, str):
            table, column = self._column(given, role)
            given = table.numbers(column)
        values = floats(given, role)
        if values.shape not in ((), (self.count,), (self.count, 1)):
            raise InputError(f"{role} has shape {values.shape}, but there are {self.count:,} rows.")
        return values.reshape(-1) if values.ndim else np.full(self.count, values)
