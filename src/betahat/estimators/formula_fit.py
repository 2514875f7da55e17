"""The part of `fit` that reads formulas and tables, apart so that a function does not load it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array, Layout
from betahat.data.table import Table, as_table
from betahat.estimators.fit import CurveFit
from betahat.formulas.binding import bind
from betahat.formulas.parser import Formula, parse_model
from betahat.inference.estimate import Description
from betahat.models.calls import CurveCall
from betahat.models.formula import FormulaCurve, column_named
from betahat.models.observations import Labels, observe
from betahat.models.parameters import Parameters, starts_for
from betahat.models.snapshot import floats


class FormulaFit(CurveFit):
    """A formula, bound to the columns of a table."""

    def __init__(
        self,
        text: str,
        data: Any,
        start: Any,
        sigma: Any,
        weights: Any,
        bounds: Any,
        fixed: Mapping[str, Any] | None,
    ) -> None:
        formula = self._formula = parse_model(text)
        scatter = weights if sigma is None else sigma
        label = scatter if isinstance(scatter, str) else ""
        names = formula.response.names + formula.model.names
        table = as_table(data, (*names, label) if label else names)
        declared = [name for o in (start, bounds, fixed) if isinstance(o, Mapping) for name in o]
        self._columns, layout = _bound(formula, table.names, tuple(declared), label)
        parameters = Parameters(layout, starts_for(layout, start, fixed), bounds, fixed)
        columns = {name: floats(table.numbers(c), c) for name, c in self._columns.items()}
        self.labels = Labels(formula.response.text, label, table.locate)
        x = {name: columns[name] for name in formula.model.names if name in columns}
        self.predictors = [(self._columns[name], values) for name, values in x.items()]
        sigma, weights = _looked_up(table, sigma), _looked_up(table, weights)
        self.data = observe(self._response(columns), sigma, weights, self.predictors, self.labels)
        self.curve = FormulaCurve(formula.model, {n: self._columns[n] for n in x}, parameters)
        self.call = CurveCall(self.curve.evaluate, parameters, formula.model, x)

    def _response(self, columns: dict[str, Array]) -> Array:
        response = self._formula.response
        if response.text in columns:
            return columns[response.text]
        with np.errstate(all="ignore"):
            y = floats(response(columns), response.text)
        undefined = np.isnan(y) & ~np.isnan([columns[name] for name in response.names]).any(axis=0)
        if undefined.any():
            raise InputError(f"{response.text} is undefined at {self.labels.rows(undefined)}.")
        return y

    def describe(self) -> Description:
        columns = [c if c == name else f"{c} (as {name})" for name, c in self._columns.items()]
        details = (("Columns", listing(columns, 30)),)
        text, response = self._formula.text, self._formula.response.text
        title = "Nonlinear least squares"
        return Description(title, text, response, tuple(self.predictors), details)


@lru_cache(maxsize=256)
def _bound(
    formula: Formula, available: tuple[str, ...], declared: tuple[str, ...], scatter: str
) -> tuple[dict[str, str], Layout]:
    """Return the column for each name that is one, and the layout of the parameters."""
    names = formula.response.names + formula.model.names
    # The column of sigma or weights is in use, so a name that resembles it is no slip.
    candidates = tuple(name for name in available if name != scatter or name in names)
    columns, parameters = bind(names, candidates, declared)
    if absent := [name for name in formula.response.names if name not in columns]:
        raise InputError(
            f"{listing(map(repr, absent))}, on the left of the formula, must be a column. "
            f"The columns are {listing(map(repr, available), 20)}."
        )
    others = [name for name in available if name not in columns.values() and name != scatter]
    guesses = [name for name in parameters if name not in declared]
    if others and guesses and len(parameters) > 1 and not columns.keys() & formula.model.names:
        raise InputError(
            f"None of {listing(map(repr, guesses))}, on the right of the formula, is a column. "
            f"The columns are {listing(map(repr, available), 20)}."
        )
    return columns, Layout(parameters)


def _looked_up(table: Table, option: Any) -> Any:
    return column_named(table, option) if isinstance(option, str) else option


def named_columns(data: Any, x: Any, y: Any, sigma: Any, weights: Any) -> tuple[Any, ...]:
    """Replace each name of a column by the column. `x` may be several."""
    several = isinstance(x, list | tuple) and all(isinstance(name, str) for name in x)
    options = [*(x if several else [x]), y, sigma, weights]
    table = as_table(data, tuple(name for name in options if isinstance(name, str)))
    *xs, y, sigma, weights = (_looked_up(table, option) for option in options)
    return tuple(xs) if several else xs[0], y, sigma, weights
