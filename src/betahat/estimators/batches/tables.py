"""The part of `fit_many` that reads tables, apart so that a stack of arrays does not load it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note
from betahat.core.values import Array
from betahat.data.table import Table, as_table
from betahat.estimators.squares.formula import bind_system, looked_up, named_options, read_system
from betahat.models.batches.curves import RowModel, function_model, parts_of, with_parts
from betahat.models.batches.options import ParameterOptions, RowOptions, entries, starts_in_order
from betahat.models.batches.rows import Groups
from betahat.models.batches.stacks import Scatter
from betahat.models.observations import Labels
from betahat.models.squares.formula import FormulaCurve


def from_table(
    model: Any, x: Any, y: Any, data: Any, by: Any, scatter: Scatter, options: ParameterOptions
) -> tuple[RowModel, Groups, tuple[Note, ...]]:
    """Return the model and the groups, and a note if some rows belong to none."""
    keys = (by,) if isinstance(by, str) else tuple(by) if isinstance(by, list | tuple) else ()
    if not (keys and all(isinstance(key, str) for key in keys)):
        raise InputError('Name the columns that tell the groups apart: by="well", or a list.')
    others = named_options(scatter.values) + keys
    if callable(model):
        if data is None or not (named_options(x) and isinstance(y, str)):
            raise InputError('With by, a function takes columns: fit_many(f, "x", "y", data=...).')
        table = as_table(data, named_options(x, y) + others)
    elif not isinstance(model, str) or y is not None or (x is None) == (data is None):
        raise InputError(
            "Give a function, or one formula and a table: fit_many(formula, data, by=...)."
        )
    else:
        table = as_table(x if data is None else data, read_system(model).names + others)
    keys = tuple(map(table.spelling, keys))
    groups = Groups({key: table.groups(key) for key in keys})
    if callable(model):
        form = _of_function(model, x, y, table, groups, options)
    else:
        form = _of_formula(model, named_options(scatter.values) + keys, table, groups, options)
    if scatter.kind:
        groups.add_column("scatter", looked_up(table, scatter.values), scatter.kind)
        form = replace(form, scatter=scatter.kind)
    if not (lost := groups.unlabelled).any():
        return form, groups, ()
    where = Labels(row=table.locate).rows(lost)
    message = f"{lost.sum():,} of {lost.size:,} rows were left out, as they name no group: {where}."
    return form, groups, (Note("missing_data", keys, message, True),)


def _of_function(
    function: Any, x: Any, y: str, table: Table, groups: Groups, options: ParameterOptions
) -> RowModel:
    columns = looked_up(table, x)
    names = dict(zip(parts_of(columns), named_options(x), strict=True))
    for key, column in parts_of(columns).items():
        groups.add_column(key, column, names[key])
    groups.add_column("y", looked_up(table, y), y)
    form = function_model(function, with_parts(columns, dict.fromkeys(names)), groups, options)
    return replace(form, names=names, labels=Labels(y), text=y + form.text[1:])


def _of_formula(
    text: str, others: tuple[str, ...], table: Table, groups: Groups, options: ParameterOptions
) -> RowModel:
    """`others` names the columns that the other options use."""
    system, start = read_system(text), entries(options.start, groups)
    if system.grouped:
        raise InputError(
            f"{next(iter(system.grouped))} is for fit. In a batch, every parameter differs by "
            "group."
        )
    given = options._replace(start=start)
    declared = [name for option in given if isinstance(option, Mapping) for name in option]
    columns, layout = bind_system(system, table.names, tuple(declared), others)
    values = {name: table.numbers(column) for name, column in columns.items()}
    used = {name: columns[name] for name in system.right if name in columns}
    for name, column in used.items():
        groups.add_column(("x", name), values[name], column)
    (formula,) = system.formulas
    groups.add_column("y", _response(formula.response, values), formula.response.text)
    starts = starts_in_order(layout, start, options.fixed)
    parameters = RowOptions(groups).parameters(layout, starts, options)
    curve = FormulaCurve(system.models, used, parameters, {}, {}, {})
    parts: Any = {("x", name): column for name, column in used.items()}
    labels = Labels(formula.response.text)
    return RowModel(
        curve, layout.size, parameters, dict.fromkeys(used), parts, formula.text, labels
    )


def _response(expression: Any, values: dict[str, Array]) -> Array:
    """Where it is undefined, as the log of a negative number is, it is made infinite: bad data."""
    with np.errstate(all="ignore"):
        y = expression(values)
    missing = np.isnan([values[name] for name in expression.names]).any(axis=0)
    return np.where(np.isnan(y) & ~missing, math.inf, y)
