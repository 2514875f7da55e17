"""The right sides of formulas as a model."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array, Layout
from betahat.data.table import Table, as_table
from betahat.formulas.expression import Expression
from betahat.models.calls import CurveCall
from betahat.models.observations import Labels
from betahat.models.parameters import Parameters
from betahat.models.snapshot import floats
from betahat.models.squares.several import side_by_side
from betahat.models.squares.summands import formula_terms


def check_scalars(layout: Layout, grouped: list[str]) -> None:
    """Refuse several values for a parameter of a formula, unless it differs by group."""
    for name, shape in zip(layout.names, layout.shapes, strict=True):
        if math.prod(shape) > 1 and name not in grouped:
            raise InputError(
                f"{name} is given {math.prod(shape)} values, but in a formula it is one number. "
                f"For one in each group, write {name}[column]."
            )


def response_values(response: Expression, columns: dict[str, Array], labels: Labels) -> Array:
    """Return the left side of a formula, which must be defined wherever its columns are."""
    if response.text in columns:
        return columns[response.text]
    with np.errstate(all="ignore"):
        y = floats(response(columns), response.text)
    undefined = np.isnan(y) & ~np.isnan([columns[name] for name in response.names]).any(axis=0)
    if undefined.any():
        raise InputError(f"{response.text} is undefined at {labels.rows(undefined)}.")
    return y


@dataclass(slots=True)
class FormulaCurve:
    """An expression for each response, as a function of the predictors and the parameters.

    The predictors are a dict with an array for each name in `columns`, and under the key
    "[column]" the number of each row's group in each column of `levels`.

    Attributes:
        columns: for each name that is a column, its name in the data.
        grouped: for each name such as "a[run]", the parameter and the column of its groups.
        levels: the names of the groups in each such column.
        x: the predictors that were fitted.
    """

    expressions: tuple[Expression, ...]
    columns: dict[str, str]
    parameters: Parameters
    grouped: dict[str, tuple[str, str]]
    levels: dict[str, tuple[str, ...]]
    x: dict[str, Any]

    def __call__(self, x: dict[str, Any], *arguments: Any) -> Any:
        """Return the values. `x` must be the caller's own, as it is added to."""
        x.update(zip(self.parameters.layout.names, arguments, strict=True))
        for name, (parameter, column) in self.grouped.items():
            groups = x.get(f"[{column}]")  # without them, the value is that of every row
            x[name] = x[parameter] if groups is None else _by_group(x[parameter], groups)
        with np.errstate(all="ignore"):
            if len(self.expressions) == 1:
                return self.expressions[0](x)
            return side_by_side([expression(x) for expression in self.expressions])

    def call_at(self, new: Any, params: Array) -> CurveCall:
        """Return the model at new predictors, as a function of the free parameters."""
        return CurveCall(self, self.parameters, self.expressions, self._predictors(new)[0])

    def predict(self, new: Any, params: Array) -> Any:
        """Return the values at the rows of a table, or at values of the only predictor."""
        x, shape = self._predictors(new)
        values = self(x, *self.parameters.arguments(self.parameters.select(params)))
        shape += (len(self.expressions),) * (len(self.expressions) > 1)
        return np.array(np.broadcast_to(values, shape), float)[()]

    along = predict

    def new_at(self, x: Array, group: int) -> Any:
        """Return `new` for these values of the only predictor, in one group."""
        groups = {f"[{column}]": np.array(group) for column in self.levels}
        return dict.fromkeys(self.columns.values(), x) | groups

    def components(self, new: Any, params: Array) -> dict[str, Any]:
        """Return the values of each term of the sum, by its text."""
        if len(self.expressions) > 1:
            raise InputError("A fit of several responses has no components.")
        found: dict[str, Any] = {}
        for term in formula_terms(self.expressions[0]):
            part = replace(self, expressions=(term,))
            found[term.text] = found.get(term.text, 0) + part.predict(new, params)
        return found

    def _predictors(self, new: Any) -> tuple[dict[str, Any], tuple[int, ...]]:
        """Return new predictors in the form that a call takes, and the shape of their rows."""
        needed = (*self.columns.values(), *self.levels)
        if new is self.x:
            x = dict(new)
        elif isinstance(new, Mapping):
            # Numbers and grids may stand beside columns, so they are left to broadcast.
            x = {n: floats(_entry(new, c, n), c) for n, c in self.columns.items()}
            x |= {f"[{column}]": self._groups_in(new, column) for column in self.levels}
        elif isinstance(new, str | os.PathLike) or hasattr(new, "columns") or _has_fields(new):
            table = as_table(new, needed)
            x = {name: table.numbers(column) for name, column in self.columns.items()}
            x |= {f"[{column}]": self._groups(table, column) for column in self.levels}
        elif len(needed) <= 1 and not self.levels:
            values = floats(new, "new")
            return dict.fromkeys(self.columns, values), values.shape
        else:
            raise InputError(f"Give a table or a dict with {listing(needed)}.")
        try:
            return x, np.broadcast_shapes(*map(np.shape, x.values()))
        except ValueError:
            raise InputError(f"The new values of {listing(needed)} differ in length.") from None

    def _groups_in(self, new: Mapping[str, Any], column: str) -> Any:
        if f"[{column}]" in new:  # they are numbers already
            return new[f"[{column}]"]
        labels = _entry(new, column, column)
        table = as_table({column: np.ravel(np.asarray(labels, object))}, ())
        return self._groups(table, column).reshape(np.shape(labels))

    def _groups(self, table: Table, column: str) -> Any:
        factor, levels = table.factor(column), self.levels[column]
        codes = factor.with_levels(levels).codes
        if (unknown := factor.codes[(codes < 0) & (factor.codes >= 0)]).size:
            raise InputError(
                f"The new data have {factor.levels[unknown[0]]!r} for {column}, but the groups "
                f"that were fitted are {listing(levels)}."
            )
        return codes


def _by_group(values: Any, groups: Any) -> Any:
    """Return each row's value, which is NaN for a row with no group."""
    return (np.append(values, np.nan) if np.min(groups, initial=0) < 0 else values)[groups]


def _entry(new: Mapping[str, Any], column: str, name: str) -> Any:
    for key in (column, name):
        if key in new:
            return new[key]
    raise InputError(f"The new data have no column {column!r}.")


def _has_fields(data: Any) -> bool:
    return isinstance(data, np.ndarray) and bool(data.dtype.names)
