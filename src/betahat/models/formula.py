"""The right side of a formula as a model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array
from betahat.data.table import Table, as_table
from betahat.formulas.expression import Expression
from betahat.models.parameters import Parameters
from betahat.models.snapshot import floats


def column_named(table: Table, name: str) -> Array:
    """Return the column with this name, or the only one that has it in another letter case."""
    alike = [other for other in table.names if other.casefold() == name.casefold()]
    return table.numbers(alike[0] if len(alike) == 1 else name)


class FormulaCurve:
    """An expression of some columns, which map its names to theirs, and some parameters."""

    __slots__ = ("_columns", "_expression", "_parameters")

    def __init__(
        self, expression: Expression, columns: dict[str, str], parameters: Parameters
    ) -> None:
        self._expression, self._columns, self._parameters = expression, columns, parameters

    def evaluate(self, x: dict[str, Any], *arguments: Any) -> Any:
        """Return the expression's value. `x` must be the caller's own, as it is added to."""
        x.update(zip(self._parameters.layout.names, arguments, strict=True))
        with np.errstate(all="ignore"):
            return self._expression(x)

    def predict(self, new: Any, params: Array) -> Any:
        """Return the values at the rows of a table, or at values of the only predictor."""
        if isinstance(new, Mapping):
            # Numbers and grids may stand beside columns, so they are left to broadcast.
            x = {name: self._entry(new, name) for name in self._columns}
        elif isinstance(new, str | os.PathLike) or hasattr(new, "columns") or _has_fields(new):
            table = as_table(new, tuple(self._columns.values()))
            x = {name: column_named(table, column) for name, column in self._columns.items()}
        elif len(self._columns) <= 1:
            return self.along(floats(new, "new"), params)
        else:
            raise InputError(f"Give a table or a dict with {listing(self._columns.values())}.")
        return self._values(x, params, np.broadcast_shapes(*map(np.shape, x.values())))

    def along(self, x: Array, params: Array) -> Any:
        """Return the values at these values of the only predictor."""
        return self._values(dict.fromkeys(self._columns, x), params, x.shape)

    def _entry(self, new: Mapping[str, Any], name: str) -> Array:
        for key in (self._columns[name], name):
            if key in new:
                return floats(new[key], key)
        raise InputError(f"The new data have no column {self._columns[name]!r}.")

    def _values(self, x: dict[str, Array], params: Array, shape: tuple[int, ...]) -> Any:
        arguments = self._parameters.arguments(self._parameters.select(params))
        return np.array(np.broadcast_to(self.evaluate(x, *arguments), shape), float)[()]


def _has_fields(data: Any) -> bool:
    return isinstance(data, np.ndarray) and bool(data.dtype.names)
