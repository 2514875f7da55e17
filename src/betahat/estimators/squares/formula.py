"""The part of `fit` that reads formulas and tables, apart so that a function does not load it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array, Layout
from betahat.data.table import Table, as_table
from betahat.estimators.squares.curves import CurveFit
from betahat.formulas.binding import bind
from betahat.formulas.expression import Expression
from betahat.formulas.parser import Formula, parse_expression, parse_model
from betahat.inference.estimate import Description
from betahat.inference.squares.minimum import Settings
from betahat.models.calls import CurveCall
from betahat.models.observations import Labels, observe
from betahat.models.parameters import Grouped, Parameters, starts_for
from betahat.models.snapshot import floats
from betahat.models.squares.formula import FormulaCurve, check_scalars, response_values
from betahat.results.fit import Fit


class FormulaFit(CurveFit):
    """A formula, or one for each response, bound to the columns of a table."""

    curve: FormulaCurve

    def __init__(
        self,
        text: str | Sequence[str],
        data: Any,
        start: Any,
        sigma: Any,
        weights: Any,
        bounds: Any,
        fixed: Mapping[str, Any] | None,
        sigma_x: Any,
    ) -> None:
        system = self._system = read_system(text if isinstance(text, str) else tuple(text))
        options = (
            () if sigma is weights is sigma_x is None else named_options(sigma, weights, sigma_x)
        )
        table = as_table(data, system.names + options)
        declared = [
            str(name) for o in (start, bounds, fixed) if isinstance(o, Mapping) for name in o
        ]
        self._columns, layout = bind_system(system, table.names, tuple(declared), options)
        factors = {c: table.groups(self._columns[c]) for _, c in system.grouped.values()}
        columns = {
            n: floats(table.numbers(c), c) for n, c in self._columns.items() if n in system.numeric
        }
        x: dict[str, Any] = {name: columns[name] for name in system.right if name in columns}
        used = {name: self._columns[name] for name in x}
        self.predictors = [(used[name], values) for name, values in x.items()]
        if sigma_x is not None:
            self.sigma_x = looked_up(table, sigma_x)
        self._observe(table, columns, sigma, weights, factors)
        grouped, levels = {}, {}
        for name, (parameter, key) in system.grouped.items():
            column = self._columns[key]
            present = factors[key].with_levels(factors[key].present(self._rows_in_use()))
            grouped[name], levels[column] = (parameter, column), present.levels
            x[f"[{column}]"] = present.codes
        if grouped:
            _check_ties(dict(grouped.values()), fixed or {})
            layout = Grouped(layout.names, (), {p: levels[c] for p, c in grouped.values()})
        parameters = Parameters(layout, starts_for(layout, start, fixed), bounds, fixed)
        if not parameters.simple:
            check_scalars(parameters.layout, [parameter for parameter, _ in grouped.values()])
        self.curve = FormulaCurve(system.models, used, parameters, grouped, levels, x)
        self.call = CurveCall(self.curve, parameters, system.models, x)

    def _observe(
        self, table: Table, columns: dict[str, Array], sigma: Any, weights: Any, factors: Any
    ) -> None:
        formulas, scatter = self._system.formulas, weights if sigma is None else sigma
        self.labels = Labels(
            formulas[0].response.text, scatter if isinstance(scatter, str) else "", table.locate
        )
        needed = self.predictors
        if factors:
            needed = needed + [(c, np.where(f.codes < 0, np.nan, 0)) for c, f in factors.items()]
        if scatter is not None:
            sigma, weights = looked_up(table, sigma), looked_up(table, weights)
        if len(formulas) == 1:
            y = response_values(formulas[0].response, columns, self.labels)
            self.data = observe(y, sigma, weights, needed, self.labels)
        else:
            responses = {
                f.response.text: response_values(f.response, columns, self.labels) for f in formulas
            }
            self.observe_several(responses, sigma, weights, needed)

    def _rows_in_use(self) -> Any:
        return self.data.used.reshape(-1, len(self.responses) or 1).any(axis=1)

    def solve(self, jacobian: Any, settings: Settings, *, alone: bool = False) -> Fit:
        if not self.curve.grouped:
            return super().solve(jacobian, settings, alone=alone)
        from betahat.estimators.squares.grouped import solve_by_groups

        return solve_by_groups(self, jacobian, settings)

    def describe(self) -> Description:
        columns = [c if c == name else f"{c} (as {name})" for name, c in self._columns.items()]
        text = "; ".join(formula.text for formula in self._system.formulas)
        about = self.description(text, (("Columns", listing(columns, 30)),))
        if len(self.curve.levels) == 1:
            ((column, levels),) = self.curve.levels.items()
            about.groups = (
                tuple(f"{column} {level}" for level in levels),
                self.call.x[f"[{column}]"],
            )
        return about


@dataclass(eq=False)
class _System:
    """Formulas and their names, in which "a[run]" counts as "a" and "run".

    Attributes:
        names, right, numeric: all of them, those on the right, and those that stand for numbers.
        grouped: for each name such as "a[run]", its two parts.
    """

    formulas: tuple[Formula, ...]
    models: tuple[Expression, ...]
    names: tuple[str, ...]
    right: tuple[str, ...]
    numeric: frozenset[str]
    grouped: dict[str, tuple[str, str]]


@lru_cache(maxsize=256)
def read_system(texts: str | tuple[str, ...]) -> _System:
    formulas = tuple(map(parse_model, [texts] if isinstance(texts, str) else texts))
    if len({formula.response.text for formula in formulas}) != (len(formulas) or 1):
        raise InputError("Give one formula for each response.")
    written = dict.fromkeys(name for formula in formulas for name in formula.model.names)
    quoted = "".join(formula.text for formula in formulas)
    parts = {
        name: name[:-1].partition("[")
        for name in written
        if name.endswith("]") and f"`{name}`" not in quoted
    }
    grouped = {name: (left, right.strip(" `")) for name, (left, _, right) in parts.items()}
    first_use: dict[str, str] = {}
    for name in written:
        other = first_use.setdefault(grouped.get(name, (name,))[0], name)
        if grouped.get(other) != grouped.get(name):
            raise InputError(f"{other} and {name} are different things: rename one of them.")
    left = tuple(name for formula in formulas for name in formula.response.names)
    right = tuple(grouped.get(name, (name,))[0] for name in written)
    names = left + right + tuple(column for _, column in grouped.values())
    models = tuple(formula.model for formula in formulas)
    return _System(formulas, models, names, right, frozenset(left + right), grouped)


@lru_cache(maxsize=256)
def bind_system(
    system: _System, available: tuple[str, ...], declared: tuple[str, ...], options: tuple[str, ...]
) -> tuple[dict[str, str], Layout]:
    """Return the column for each name that is one, and the layout of the parameters."""
    for name in declared:
        if name.endswith("]") and (bare := name.partition("[")[0]) in dict(system.grouped.values()):
            raise InputError(
                f"In start, bounds and fixed, write {bare!r}, not {name!r}. Its value may be one "
                "number, or a dict or a sequence with one for each group."
            )
    declared += tuple(parameter for parameter, _ in system.grouped.values())
    # The column of sigma or weights is in use, so a name that resembles it is no slip.
    candidates = tuple(name for name in available if name not in options or name in system.names)
    columns, parameters = bind(system.names, candidates, declared)
    places = {
        "on the left of the formula": [n for f in system.formulas for n in f.response.names],
        "in square brackets": [column for _, column in system.grouped.values()],
    }
    for place, names in places.items():
        if absent := [name for name in names if name not in columns]:
            raise InputError(
                f"{listing(map(repr, absent))}, {place}, must be a column. "
                f"The columns are {listing(map(repr, available), 20)}."
            )
    others = [name for name in available if name not in (*columns.values(), *options)]
    guesses = [name for name in parameters if name not in declared]
    has_predictor = columns.keys() & system.right or system.grouped
    if others and guesses and len(parameters) > 1 and not has_predictor:
        raise InputError(
            f"None of {listing(map(repr, guesses))}, on the right of the formula, is a column. "
            f"The columns are {listing(map(repr, available), 20)}."
        )
    return columns, Layout(parameters)


def _check_ties(columns: dict[str, str], fixed: Mapping[str, Any]) -> None:
    """Refuse a tie to a parameter that goes by other groups. `columns` has those of each."""
    for name, text in fixed.items():
        for other in parse_expression(text).names if isinstance(text, str) else ():
            if columns.get(other) not in (None, columns.get(name)):
                raise InputError(
                    f"{name} is tied to {other}, which differs by {columns[other]}. "
                    f"Write {name}[{columns[other]}] in the formula."
                )


def named_options(*options: Any) -> tuple[str, ...]:
    """Return the names of columns among some options, each of which may hold several."""
    parts = (
        o.values() if isinstance(o, Mapping) else o if type(o) in (list, tuple) else [o]
        for o in options
    )
    return tuple(name for part in parts for name in part if isinstance(name, str))


def looked_up(table: Table, option: Any) -> Any:
    """Return an option with each name of a column replaced by that column."""
    if isinstance(option, Mapping):
        return {key: looked_up(table, value) for key, value in option.items()}
    if type(option) in (list, tuple) and named_options(option):
        return tuple(looked_up(table, part) for part in option)
    return table.numbers(option) if isinstance(option, str) else option


def named_columns(data: Any, x: Any, y: Any, *options: Any) -> tuple[Any, ...]:
    """Replace each name of a column by the column. `x` and `y` may be several.

    The names of x and y come last, for the labels of a plot.
    """
    table = as_table(data, named_options(x, y, *options))
    if type(y) in (list, tuple) and named_options(y):
        y = dict(zip(y, y, strict=True))
    names = named_options(x) if not isinstance(x, Mapping) else (), y if isinstance(y, str) else ""
    return *(looked_up(table, option) for option in (x, y, *options)), names
