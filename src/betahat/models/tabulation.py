"""From a formula and a table, or from a matrix, to a checked `Model`."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note, listing
from betahat.core.values import Array, Layout
from betahat.data.factors import Factor
from betahat.data.table import Table, as_table
from betahat.formulas.binding import column_for
from betahat.formulas.design import Frame, expand, settle_levels
from betahat.formulas.terms import names_in, parse_terms
from betahat.formulas.transforms import Value, missing
from betahat.formulas.variables import Scope
from betahat.models.families import Family
from betahat.models.linear_rows import as_rows, column_names, dense
from betahat.models.links import Link
from betahat.models.observations import NOTHING, Labels, Mask, Observations, set_weights
from betahat.models.regression import Model, Wording
from betahat.models.responses import as_response, check_response, numeric_response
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


class Tabulated(NamedTuple):
    """A model, with what only the fitting of it needs."""

    model: Model
    observations: Observations
    labels: Labels
    clusters: Factor | None


def of_formula(formula: str, data: Any, options: Options) -> Tabulated:
    """Evaluate a formula as R would."""
    named = tuple(option for option in options[:3] if isinstance(option, str))
    table = as_table(data, names_in(formula) + named)
    terms, scope = parse_terms(formula, table.names), Scope(table)
    with np.errstate(all="ignore"):
        response = terms.response(scope)
    frame, wording = Frame(terms, scope), Wording(formula.strip(), terms.response.label)
    rows = _Rows(response, table, options, wording, frame.offset())
    rows.leave_out(frame.gaps() | frame.gaps_of_removed())
    rows.note_undefined(scope.gaps, {terms.response.label: missing(response), **frame.gaps()})
    coding = settle_levels(frame, formula, rows.complete)
    x, names, wording.terms = expand(frame, rows.count)
    if rows.missing.size:
        x[rows.missing] = 0
    if not all_finite(x.ravel("K")):
        _refuse_infinite(x, names, rows.labels)
    return rows.finish(_layout(names), x, coding)


def of_matrix(matrix: Any, response: Any, options: Options) -> Tabulated:
    """Take the columns of a matrix as they are."""
    x = dense(as_rows(matrix, "X"))
    x = x.reshape(-1, 1) if x.ndim == 1 else x
    if x.ndim != 2 or not x.shape[1]:
        raise InputError(f"X must be a matrix with at least one column, not of shape {x.shape}.")
    names = column_names(matrix) if hasattr(matrix, "columns") else ()
    layout = _layout(names) if names else _unnamed(x.shape[1])
    rows = _Rows(as_response(response), None, options, Wording("y ~ X", "y"), None)
    if rows.count != len(x):
        raise InputError(f"X has {len(x):,} rows, but y has {rows.count:,}.")
    if all_finite(x.ravel("K")):
        rows.leave_out({})
    else:
        rows.leave_out({"X": missing(x)})
        x = np.where(rows.missing[:, None], 0, x) if rows.missing.size else x
        _refuse_infinite(x, layout.names, rows.labels)
    return rows.finish(layout, x, None)


@lru_cache(maxsize=64)
def _layout(names: tuple[str, ...]) -> Layout:
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"Two coefficients would be called {twice!r}. Rename a column or a level.")
    return Layout(names)


@lru_cache(maxsize=16)
def _unnamed(width: int) -> Layout:
    return Layout(f"p{k}" for k in range(width))


def _refuse_infinite(x: Array, names: tuple[str, ...], labels: Labels) -> None:
    for name, column in zip(names, x.T, strict=True):
        if not np.isfinite(column).all():
            raise InputError(f"{name} is infinite at {labels.rows(~np.isfinite(column))}.")


class _Rows:
    """The response and the options that go with it, and which rows can be used."""

    def __init__(
        self, response: Value, table: Table | None, options: Options, wording: Wording, offset: Any
    ) -> None:
        self._response, self._table, self._options = response, table, options
        self.count = len(response.codes if isinstance(response, Factor) else response)
        if not self.count:
            raise InputError("There are no data to fit.")
        if isinstance(options.weights, str):
            wording.weights = options.weights
        if isinstance(options.offset, str):
            wording.offset = options.offset
        self.labels = Labels(wording.response, wording.weights, *([table.locate] if table else []))
        self._wording, self._weights = wording, self._numbers(options.weights, "weights")
        extra = self._numbers(options.offset, "offset")
        self._offset = extra if offset is None else offset if extra is None else offset + extra
        self.missing, self.complete = _NO_ROWS, slice(None)
        self._gaps: dict[str, Mask] = {}
        self._notes: tuple[Note, ...] = ()

    def _column(self, name: str, role: str) -> tuple[Table, str]:
        if self._table is None:
            raise InputError(f"{role} is {name!r}, but with a matrix there is no such column.")
        return self._table, column_for(name, self._table.names) or name

    def _numbers(self, given: Any, role: str) -> Array | None:
        if given is None:
            return None
        if isinstance(given, str):
            given = Table.numbers(*self._column(given, role))
        values = floats(given, role)
        if values.shape not in ((), (self.count,), (self.count, 1)):
            raise InputError(f"{role} has shape {values.shape}, but there are {self.count:,} rows.")
        return values.reshape(-1) if values.ndim else np.full(self.count, values)

    def leave_out(self, gaps: dict[str, Mask]) -> None:
        """Mark the rows in which anything is missing."""
        own = {
            self.labels.response: self._response,
            self.labels.scatter or "weights": self._weights,
            self._wording.offset or "offset": None
            if self._options.offset is None
            else self._offset,
        }
        for name, values in own.items():
            if values is not None and (
                isinstance(values, Factor) or not all_finite(values.ravel())
            ):
                gaps[name] = missing(values)
        self._gaps = {name: rows for name, rows in gaps.items() if rows.any()}
        if self._gaps:
            self.missing = np.logical_or.reduce(list(self._gaps.values()))
            self.complete = ~self.missing
            if self.missing.all():
                raise InputError(f"No row is left to fit: each lacks {listing(self._gaps)}.")

    def note_undefined(self, sources: dict[str, Mask], variables: dict[str, Mask]) -> None:
        """Warn of rows that are left out though the data are there, as by the log of a negative."""
        if not self._gaps:
            return
        absent = np.logical_or.reduce([np.zeros(self.count, bool), *sources.values()])
        for label, rows in variables.items():
            if (rows & ~absent).any():
                place = self.labels.rows(rows & ~absent)
                message = f"{label} is undefined, and so counts as missing, at {place}."
                self._notes += (Note("undefined", (label,), message, True),)

    def finish(self, layout: Layout, x: Array, coding: Any) -> Tabulated:
        """Check the response against the family, and put the parts together."""
        family, link = self._options.family, self._options.link
        y, trials, self._wording.event = numeric_response(
            self._response, family, self.complete, self.labels
        )
        data = Observations(y, y.shape, self.count, self.count)
        weights, offset = self._weights, self._offset
        if self._gaps or weights is not None:
            set_weights(data, None, weights, dict(self._gaps), self.labels)
        if trials.size:
            notes, weights = data.notes, trials if weights is None else weights * trials
            set_weights(data, None, np.where(np.isnan(data.y), 0, weights), {}, self.labels)
            data.notes, data.nobs = notes, int(data.used.sum())
        prior = data.scatter
        if data.nobs < self.count:
            prior = np.where(data.used, prior if prior.size else 1.0, 0)
        if not data.nobs:
            raise InputError("No row is left to fit: each has a missing value or no weight.")
        if offset is not None:
            offset = (
                np.where(self.missing, 0, offset) if self.missing.size else floats(offset, "offset")
            )
            _refuse_infinite(offset[:, None], ("The offset",), self.labels)
        data.notes += self._notes + check_response(data.y, prior, family, self.labels)
        arrays = x, data.y, prior, NOTHING if offset is None else offset, trials, self.missing
        model = Model(
            layout, *arrays, family, link, self._wording, coding, self._options.offset is not None
        )
        return Tabulated(model, data, self.labels, self._clusters(model))

    def _clusters(self, model: Model) -> Factor | None:
        given = self._options.cluster
        if given is None:
            return None
        if isinstance(given, str):
            groups = Table.factor(*self._column(given, "cluster"))
        else:
            groups = as_table({"cluster": given}, ()).factor("cluster")
        if len(groups.codes) != self.count:
            raise InputError(f"cluster has {len(groups.codes):,} values for {self.count:,} rows.")
        if (unknown := (groups.codes < 0) & model.used()).any():
            raise InputError(f"The cluster is missing at {self.labels.rows(unknown)}.")
        return groups
