"""The part of `mle` that reads formulas and tables, apart so that a function does not load it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array, Layout
from betahat.data.table import Table, as_table
from betahat.estimators.likelihood import LikelihoodProblem
from betahat.formulas.binding import bind
from betahat.inference.estimate import Description
from betahat.models.formula import column_named
from betahat.models.likelihood import LogLikelihood, some_rows, without_response
from betahat.models.likelihood_formula import (
    HIGH,
    LOW,
    RESPONSE,
    DistributionCurve,
    FormulaTerms,
    LikelihoodFormula,
    parse_likelihood,
)
from betahat.models.observations import Labels, Mask, Observations, observe
from betahat.models.parameters import Parameters, starts_for
from betahat.models.samples import check_sample, guessed_starts, narrowed_bounds
from betahat.models.snapshot import floats


class FormulaProblem(LikelihoodProblem):
    """A formula, bound to the columns of a table."""

    def __init__(
        self,
        text: str,
        data: Any,
        start: Any,
        weights: Any,
        truncate: Any,
        bounds: Any,
        fixed: Mapping[str, Any] | None,
    ) -> None:
        formula = self._formula = parse_likelihood(text)
        self._window = _window(formula, truncate)
        options = tuple(o for o in (weights, *self._window.values()) if isinstance(o, str))
        table = as_table(_as_columns(formula, data), formula.names + options)
        declared = [name for o in (start, bounds, fixed) if isinstance(o, Mapping) for name in o]
        self._names, layout = _bound(formula, table.names, tuple(declared), options)
        weights_name = weights if isinstance(weights, str) else ""
        self.labels = Labels(formula.expression.text, weights_name, table.locate)
        columns = self._read(table, column_named(table, weights) if weights_name else weights)
        used = self._data.used if self._data.nobs < self._data.count else slice(None)
        columns = {key: c[used] if np.ndim(c) else c for key, c in columns.items()}
        starts = dict(zip(layout.names, starts_for(layout, start, fixed), strict=True))
        parameters = Parameters(layout, list(starts.values()), bounds, fixed)
        if distribution := formula.distribution:
            check_sample(distribution, columns, parameters, self._name_rows, self.labels.response)
            parameters = Parameters(
                layout, list(starts.values()), narrowed_bounds(distribution, parameters), fixed
            )
            self.guessed = guessed_starts(distribution, columns, parameters)
            self.curve = DistributionCurve(text, {n: self._names[n] for n in self._x}, parameters)
        scatter = self._data.scatter[used] if self._data.scatter.size else None
        terms = FormulaTerms(text, layout.names)
        self.model = LogLikelihood(terms, columns, parameters, self._data.nobs, scatter, formula)

    def _read(self, table: Table, weights: Any) -> dict[str, Any]:
        """Set the observations, and return every column that the likelihood needs."""
        formula = self._formula
        found = {name: floats(table.numbers(c), c) for name, c in self._names.items()}
        names = formula.distribution.names if formula.distribution else formula.names
        self._x = {name: found[name] for name in names if name in found}
        columns: dict[str, Any] = dict(self._x)
        predictors = [(self._names[name], values) for name, values in self._x.items()]
        y = self._response(found) if formula.distribution else np.zeros(len(predictors[0][1]))
        for key, end in self._window.items():
            values = column_named(table, end) if isinstance(end, str) else floats(end, "truncate")
            if values.shape not in ((), y.shape):
                raise InputError(
                    f"truncate has {values.size:,} values, but there are {len(y):,} rows."
                )
            columns[key] = values if values.ndim else values.item()
            predictors += [(end if isinstance(end, str) else "truncate", values)] * values.ndim
        data = some_rows(observe(y, None, weights, predictors, self.labels))
        self._data = data if formula.distribution else without_response(data)
        return columns | {RESPONSE: y} if formula.distribution else columns

    def _response(self, columns: dict[str, Array]) -> Array:
        response = self._formula.expression
        with np.errstate(all="ignore"):
            y = columns.get(response.text)
            if y is not None:
                return y
            y = floats(response(columns), response.text)
        undefined = np.isnan(y) & ~np.isnan([columns[name] for name in response.names]).any(axis=0)
        if undefined.any():
            raise InputError(f"{response.text} is undefined at {self.labels.rows(undefined)}.")
        return y

    def observations(self, shape: tuple[int, ...]) -> Observations:
        return self._data

    def in_all_rows(self, mask: Mask) -> Mask:
        rows = np.zeros(self._data.count, bool)
        rows[self._data.used] = mask
        return rows

    def _name_rows(self, mask: Mask) -> str:
        return self.labels.rows(self.in_all_rows(mask))

    def fitted(self, data: Observations, params: Array) -> Array:
        if self.curve is None:
            return super().fitted(data, params)
        return np.array(np.broadcast_to(self.curve.predict(self._x, params), data.count))

    def describe(self) -> Description:
        formula, distribution = self._formula, self._formula.distribution
        columns = [c if c == name else f"{c} (as {name})" for name, c in self._names.items()]
        details = [("Columns", listing(columns, 30))]
        if distribution:
            roles = ", ".join(distribution.arguments)
            details.insert(0, ("Distribution", f"{distribution.kind.__name__}({roles})"))
        if self._window:
            ends = (
                self._window.get(key, limit) for key, limit in ((LOW, -math.inf), (HIGH, math.inf))
            )
            details.append(
                ("Truncated", " to ".join("each row's own" if np.ndim(e) else str(e) for e in ends))
            )
        predictors = tuple((self._names[name], values) for name, values in self._x.items())
        response = formula.expression.text if distribution else predictors[0][0]
        return Description("Maximum likelihood", formula.text, response, predictors, tuple(details))


def _window(formula: LikelihoodFormula, truncate: Any) -> dict[str, Any]:
    """Return the ends of the window that are given."""
    if truncate is None:
        return {}
    if not formula.distribution:
        raise InputError('truncate needs a distribution, as in "y ~ exponential(rate)".')
    if not (isinstance(truncate, tuple | list | np.ndarray) and len(truncate) == 2):
        raise InputError("truncate must be (low, high), with None for an open side.")
    return {key: end for key, end in zip((LOW, HIGH), truncate, strict=True) if end is not None}


def _as_columns(formula: LikelihoodFormula, data: Any) -> Any:
    """A sample alone is the response: mle("x ~ normal(mu, sigma)", values)."""
    alone = isinstance(data, list) or len(getattr(data, "shape", ())) == 1
    if alone and formula.distribution and not getattr(getattr(data, "dtype", None), "names", None):
        return {formula.expression.names[0]: data}
    return data


@lru_cache(maxsize=256)
def _bound(
    formula: LikelihoodFormula,
    available: tuple[str, ...],
    declared: tuple[str, ...],
    options: tuple[str, ...],
) -> tuple[dict[str, str], Layout]:
    """Return the column for each name that is one, and the layout of the parameters."""
    # A column that an option names is in use, so a name that resembles it is no slip.
    candidates = tuple(name for name in available if name not in options or name in formula.names)
    columns, parameters = bind(formula.names, candidates, declared)
    known = f"The columns are {listing(map(repr, available), 20)}."
    absent = [name for name in formula.expression.names if name not in columns]
    if formula.distribution and absent:
        raise InputError(
            f"{listing(map(repr, absent))}, on the left of the formula, must be a column. {known}"
        )
    if not columns:
        raise InputError(f"None of the formula's names is a column. {known}")
    return columns, Layout(parameters)
