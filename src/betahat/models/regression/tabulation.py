"""From a formula and a table, or from a matrix, to a checked `Model`."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array, Layout
from betahat.data.factors import Factor
from betahat.data.table import as_table
from betahat.formulas.columns import fill_rows, is_best_sparse
from betahat.formulas.design import MAX_CELLS, MAX_COLUMNS, Coding, Frame, expand, settle_levels
from betahat.formulas.operands import missing
from betahat.formulas.terms import names_in, parse_terms
from betahat.formulas.variables import Scope
from betahat.models.linear.rows import as_rows, column_names, dense
from betahat.models.observations import NOTHING, Labels, Observations
from betahat.models.regression.model import Model, Wording
from betahat.models.regression.responses import as_response
from betahat.models.regression.rows import Options, Rows
from betahat.solvers.glm.matrices import Matrix, cells_of, compressed, is_sparse
from betahat.solvers.scans import all_finite


class Tabulated(NamedTuple):
    """A model, with what only the fitting of it needs."""

    model: Model
    observations: Observations
    labels: Labels
    clusters: Factor | None


def of_formula(formula: str, data: Any, options: Options) -> Tabulated:
    """Evaluate a formula as R would."""
    by_row = options.weights, options.offset, options.cluster
    named = tuple(option for option in by_row if isinstance(option, str))
    table = as_table(data, names_in(formula) + named)
    terms, scope = parse_terms(formula, table.names), Scope(table)
    with np.errstate(all="ignore"):
        response = terms.response(scope)
    frame, wording = Frame(terms, scope), Wording(formula.strip(), terms.response.label)
    rows, gaps = Rows(response, table, options, wording), frame.gaps()
    rows.leave_out(gaps | frame.gaps_of_removed())
    rows.note_undefined(scope.gaps, gaps)
    rows.notes += terms.notes
    coding = settle_levels(frame, formula, rows.complete)
    x, names, wording.terms = expand(frame, rows.count)
    if rows.missing.size:
        fill_rows(x, rows.missing, 0)
    if not all_finite(cells_of(x)):
        _refuse_infinite(x, names, rows.labels)
    return _assemble(rows, _layout(names), x, frame.offset(), coding)


def of_matrix(matrix: Any, response: Any, options: Options) -> Tabulated:
    """Take the columns of a matrix as they are."""
    x = as_rows(matrix, "X")
    x = x.reshape(-1, 1) if x.ndim == 1 else x
    if x.ndim != 2 or not x.shape[1]:
        raise InputError(f"X must be a matrix with at least one column, not of shape {x.shape}.")
    if x.shape[1] > MAX_COLUMNS:
        raise InputError(f"X has {x.shape[1]:,} columns, but the limit is {MAX_COLUMNS:,}.")
    names = column_names(matrix) if hasattr(matrix, "columns") else ()
    layout = _layout(names) if names else _unnamed(x.shape[1])
    rows = Rows(as_response(response), None, options, Wording("y ~ X", "y"))
    if rows.count != x.shape[0]:
        raise InputError(f"X has {x.shape[0]:,} rows, but y has {rows.count:,}.")
    finite = all_finite(cells_of(x))
    if is_sparse(x):
        x = _best_held(x, finite=finite)
    if finite:
        rows.leave_out({})
    else:
        rows.leave_out({"X": missing(x)})
        x = np.where(rows.missing[:, None], 0, x) if rows.missing.size else x
        _refuse_infinite(x, layout.names, rows.labels)
    return _assemble(rows, layout, x, None, None)


def _best_held(x: Any, *, finite: bool) -> Matrix:
    """Return a sparse matrix as it is best fitted. Missing values are handled only densely."""
    count, width = x.shape
    if finite and is_best_sparse(count, width, x.size / count):
        return compressed(x)
    if count * width > MAX_CELLS:
        cause = "has too few zeros to be kept sparse" if finite else "holds NaN or infinity"
        raise InputError(f"X {cause}, and a dense matrix may have only {MAX_CELLS:,} cells.")
    return x.toarray()


def _assemble(
    rows: Rows, layout: Layout, x: Matrix, own_offset: Array | None, coding: Coding | None
) -> Tabulated:
    options, (data, weights, trials) = rows.options, rows.observe()
    offset, offsets = NOTHING, [each for each in (own_offset, rows.offset) if each is not None]
    if offsets:
        offset = np.where(rows.missing if rows.missing.size else False, 0, sum(offsets))
        _refuse_infinite(offset[:, None], ("The offset",), rows.labels)
    model = Model(
        layout=layout,
        x=x,
        y=data.y,
        weights=weights,
        offset=offset,
        trials=trials,
        missing=rows.missing,
        family=options.family,
        link=options.link,
        wording=rows.wording,
        coding=coding,
        extra_offset=rows.offset is not None,
    )
    return Tabulated(model, data, rows.labels, rows.clusters(data))


@lru_cache(maxsize=64)
def _layout(names: tuple[str, ...]) -> Layout:
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"Two coefficients would be called {twice!r}. Rename a column or a level.")
    return Layout(names)


@lru_cache(maxsize=16)
def _unnamed(width: int) -> Layout:
    return Layout(f"p{k}" for k in range(width))


def _refuse_infinite(x: Matrix, names: tuple[str, ...], labels: Labels) -> None:
    with np.errstate(all="ignore"):
        suspects = np.flatnonzero(~np.isfinite(x.sum(axis=0)))
    for j in suspects:
        name, column = names[j], dense(x[:, [j]])[:, 0]
        if not np.isfinite(column).all():
            raise InputError(f"{name} is infinite at {labels.rows(~np.isfinite(column))}.")
