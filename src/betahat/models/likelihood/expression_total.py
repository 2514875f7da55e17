"""A log density or a cost as text: an expression of parameters, and perhaps of columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note, listing
from betahat.core.values import Array, Layout
from betahat.formulas.binding import bind
from betahat.formulas.expression import Expression
from betahat.formulas.parser import parse_expression
from betahat.models.calls import Call
from betahat.models.observations import Labels, observe
from betahat.models.parameters import Parameters, starts_for


@dataclass
class _Total:
    """The sum of an expression over the rows."""

    expression: Expression
    columns: dict[str, Array]
    names: tuple[str, ...]

    def __call__(self, *arguments: Any) -> Any:
        return np.sum(self.expression(self.columns | dict(zip(self.names, arguments, strict=True))))


def expression_total(
    text: str, data: Any, start: Any, bounds: Any, fixed: Any, prior: Any = None, args: Any = ()
) -> tuple[Call, tuple[Note, ...]]:
    """Return the call for an expression, and a note of any rows that are left out."""
    if not isinstance(args, tuple | list) or args:
        raise InputError(
            'args is for a function. Give an expression its constants as fixed={"a": 2}.'
        )
    expression, options = parse_expression(text), (start, bounds, fixed, prior)
    declared = tuple(name for option in options if isinstance(option, Mapping) for name in option)
    if data is None:
        names, columns, notes = bind(expression.names, (), declared).parameters, {}, ()
    else:
        names, columns, notes = _with_table(expression, data, declared)
    layout = Layout(names)
    parameters = Parameters(layout, starts_for(layout, start, fixed), bounds, fixed)
    return Call(_Total(expression, columns, names), parameters, expression), notes


def _with_table(expression: Expression, data: Any, declared: tuple[str, ...]) -> tuple[Any, ...]:
    from betahat.data.table import as_table

    table = as_table(data, expression.names)
    found, names = bind(expression.names, table.names, declared)
    if not found:
        raise InputError(
            f"The density uses none of the columns: {listing(map(repr, table.names), 20)}."
        )
    columns = {name: table.numbers(column) for name, column in found.items()}
    labelled = [(found[name], values) for name, values in columns.items()]
    rows = observe(
        np.zeros(len(labelled[0][1])), predictors=labelled, labels=Labels(row=table.locate)
    )
    if not rows.nobs:
        raise InputError(f"No row has a value in each of {listing(found.values())}.")
    used = Note(
        "columns",
        tuple(found.values()),
        f"The density is summed over {rows.nobs:,} rows of {listing(found.values(), 30)}.",
    )
    return names, {name: values[rows.used] for name, values in columns.items()}, (*rows.notes, used)
