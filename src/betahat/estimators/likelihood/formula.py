"""The part of `mle` that reads formulas and tables, apart so that a function does not load it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array, Layout, Mask
from betahat.data.table import Table, as_table
from betahat.estimators.likelihood.fitting import LikelihoodProblem
from betahat.formulas.binding import bind
from betahat.inference.estimate import Description
from betahat.models.likelihood.formula import (
    HIGH,
    LOW,
    RESPONSE,
    DistributionCurve,
    FormulaTerms,
    LikelihoodFormula,
    parse_likelihood,
)
from betahat.models.likelihood.loglik import LogLikelihood, some_rows, without_response
from betahat.models.likelihood.samples import Sample
from betahat.models.observations import Labels, Observations, observe
from betahat.models.parameters import Grouped, Parameters, starts_for
from betahat.models.snapshot import floats
from betahat.models.squares.formula import FormulaCurve, check_scalars, response_values


class FormulaProblem(LikelihoodProblem):
    """A formula, bound to the columns of a table. Rows that are left out are dropped at once."""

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
        keys = tuple(key for _, key in formula.grouped.values())
        table = as_table(_as_columns(formula, data), formula.names + keys + options)
        declared = [name for o in (start, bounds, fixed) if isinstance(o, Mapping) for name in o]
        self._names, layout = _bound(formula, table.names, tuple(declared), options)
        columns = self._read(table, weights)
        used = self._data.used if self._data.nobs < self._data.count else slice(None)
        columns = {key: c[used] if np.ndim(c) else c for key, c in (self._x | columns).items()}
        grouped = {n: (p, self._names[key]) for n, (p, key) in formula.grouped.items()}
        if grouped:
            layout = Grouped(layout.names, (), {p: self._levels[c] for p, c in grouped.values()})
            bounds = {} if bounds is None else bounds  # which has each start spread over its groups
        starts = starts_for(layout, start, fixed)
        parameters = Parameters(layout, starts, bounds, fixed)
        check_scalars(parameters.layout, [parameter for parameter, _ in grouped.values()])
        if formula.distribution:
            sample = Sample(formula, columns, parameters)
            sample.check(lambda mask: self.labels.rows(self.in_all_rows(mask)))
            parameters = Parameters(layout, starts, sample.bounds(), fixed)
            self.guessed = sample.guess(parameters)
            frame = FormulaCurve((), self._predictors, parameters, grouped, self._levels, self._x)
            self.curve = DistributionCurve(text, frame)
        scatter = self._data.scatter[used] if self._data.scatter.size else None
        terms = FormulaTerms(text, layout.names, grouped)
        self.model = LogLikelihood(terms, columns, parameters, self._data.nobs, scatter, formula)

    def _read(self, table: Table, weights: Any) -> dict[str, Any]:
        """Set the observations and the predictors, and return the response and the window."""
        formula, names = self._formula, self._names
        self.labels = Labels(
            formula.expression.text, weights if isinstance(weights, str) else "", table.locate
        )
        found = {n: floats(table.numbers(c), c) for n, c in names.items() if n in formula.names}
        self._predictors = {name: names[name] for name in formula.right if name in found}
        self._x: dict[str, Any] = {name: found[name] for name in self._predictors}
        factors = {names[key]: table.groups(names[key]) for _, key in formula.grouped.values()}
        needed = [(names[name], values) for name, values in self._x.items()]
        needed += [(c, np.where(factor.codes < 0, np.nan, 0)) for c, factor in factors.items()]
        if formula.distribution:
            y = response_values(formula.expression, found, self.labels)
        else:
            y = np.zeros(len(needed[0][1]))
        ends = {key: _end(table, end, len(y)) for key, end in self._window.items()}
        needed += [("truncate", end) for end in ends.values() if np.ndim(end)]
        weights = table.numbers(weights) if isinstance(weights, str) else weights
        data = some_rows(observe(y, None, weights, needed, self.labels))
        self._data = data if formula.distribution else without_response(data)
        self._levels: dict[str, tuple[str, ...]] = {}
        for column, factor in factors.items():
            present = factor.with_levels(factor.present(data.used))
            self._levels[column], self._x[f"[{column}]"] = present.levels, present.codes
        return ends | {RESPONSE: y} if formula.distribution else {}

    def observations(self, shape: tuple[int, ...]) -> Observations:
        return self._data

    def hint(self, model: LogLikelihood) -> Array | None:
        from betahat.estimators.likelihood.location import located

        return located(self._formula.distribution, model) if self._formula.distribution else None

    def in_all_rows(self, mask: Mask) -> Mask:
        rows = np.zeros(self._data.count, bool)
        rows[self._data.used] = mask
        return rows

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
            ends = self._window.get(LOW, "-inf"), self._window.get(HIGH, "inf")
            words = ("each row's own" if np.ndim(end) else str(end) for end in ends)
            details.append(("Truncated", " to ".join(words)))
        predictors = tuple((column, self._x[name]) for name, column in self._predictors.items())
        response = formula.expression.text if distribution else next(iter(self._names.values()))
        about = Description(
            "Maximum likelihood", formula.text, response, predictors, tuple(details)
        )
        if len(self._levels) == 1:
            ((column, levels),) = self._levels.items()
            about.groups = tuple(f"{column} {level}" for level in levels), self._x[f"[{column}]"]
        return about


def _window(formula: LikelihoodFormula, truncate: Any) -> dict[str, Any]:
    """Return the ends of the window that are given."""
    if truncate is None:
        return {}
    if not formula.distribution:
        raise InputError('truncate needs a distribution, as in "y ~ exponential(rate)".')
    if not (isinstance(truncate, tuple | list | np.ndarray) and len(truncate) == 2):
        raise InputError("truncate must be (low, high), with None for an open side.")
    return {key: end for key, end in zip((LOW, HIGH), truncate, strict=True) if end is not None}


def _end(table: Table, end: Any, rows: int) -> Any:
    """Return an end of the window as a number, or as one for each row."""
    values = floats(table.numbers(end) if isinstance(end, str) else end, "truncate")
    if values.shape not in ((), (rows,)):
        raise InputError(f"truncate has {values.size:,} values, but there are {rows:,} rows.")
    return values if values.ndim else values.item()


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
    keys = tuple(key for _, key in formula.grouped.values())
    declared += tuple(parameter for parameter, _ in formula.grouped.values())
    # A column that an option names is in use, so a name that resembles it is no slip.
    candidates = tuple(name for name in available if name not in options or name in formula.names)
    columns, parameters = bind(formula.names + keys, candidates, declared)
    known = f"The columns are {listing(map(repr, available), 20)}."
    needed = formula.expression.names * bool(formula.distribution) + keys
    if absent := [name for name in needed if name not in columns]:
        raise InputError(f"The formula needs a column {listing(map(repr, absent))}. {known}")
    if not columns:
        raise InputError(f"None of the formula's names is a column. {known}")
    return columns, Layout(parameters)
