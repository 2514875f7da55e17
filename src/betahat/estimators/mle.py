"""`mle`: maximum likelihood for a function or a formula."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.records import Step
from betahat.estimators.likelihood.fitting import LikelihoodProblem
from betahat.inference.estimate import Description
from betahat.inference.likelihood.runs import settings
from betahat.models.likelihood.loglik import LogLikelihood, some_rows, without_response
from betahat.models.observations import NOTHING, Observations, observe
from betahat.models.parameters import Parameters
from betahat.models.signature import by_position, signature_of
from betahat.models.snapshot import arrays_in, predictors
from betahat.results.fit import Fit
from betahat.solvers.scans import all_finite

_NO_DATA: Any = type("NoData", (), {"__repr__": lambda self: "<none>"})()


def mle(
    model: Callable[..., Any] | str,
    x: Any = _NO_DATA,
    start: Any = None,
    *,
    data: Any = None,
    weights: Any = None,
    truncate: tuple[Any, Any] | None = None,
    bounds: Any = None,
    fixed: Mapping[str, Any] | None = None,
    search: bool | None = None,
    method: str | None = None,
    callback: Callable[[Step], Any] | None = None,
    max_steps: int | None = None,
) -> Fit:
    """Maximise a likelihood: `mle(loglik, x, start=...)` or `mle("y ~ gamma(shape, rate)", data)`.

    Args:
        model: a function loglik(x, a, b, ...) that returns the log-likelihood of each row, or their
            total; a formula with a distribution on the right; or a formula without "~" for one
            row's log-likelihood. If no x is given, a function takes the parameters alone.
        data: a path, a pandas or polars frame, or a dict of arrays. With a function, `x` then
            names its column or columns.
        start: a dict, or a sequence in the order of the parameters. What is left out is sought.
        weights: multiply each row's log-likelihood, as if it had been seen so many times.
        truncate: (low, high), the window in which a distribution was observed, inclusive. Each is
            a number, an array, the name of a column, or None for an open side.
        bounds: {name: (low, high)}, with None for an open side.
        fixed: {name: value} for parameters that are not to be estimated.
        search: True always tries other starts, and False never does. By default they are tried if
            a start is missing, or leads nowhere.
        method: "trust-newton", "quasi-newton", or "newton" with no safeguards.
        callback: is given each `Step`, whose cost is -log L, and stops the fit by returning True.

    Raises:
        InputError: the data, the model or an option cannot be used.
        ConvergenceError: no maximum was reached, or there is none. Its `result` is the best point.
    """
    problem: LikelihoodProblem
    chosen = settings(method, max_steps, callback)
    if isinstance(model, str):
        from betahat.estimators.likelihood.formula import FormulaProblem

        if (x is _NO_DATA) == (data is None):
            raise InputError("A formula takes one table: mle(formula, data, start=...).")
        table = x if data is None else data
        problem = FormulaProblem(model, table, start, weights, truncate, bounds, fixed)
        return problem.solve(chosen, search)
    if truncate is not None:
        raise InputError(
            'truncate needs a formula such as "y ~ normal(mu, sigma)". In a function, write '
            "bh.distributions.normal(mu, sigma).truncated(low, high).logpdf(x)."
        )
    if data is not None or isinstance(x, str | os.PathLike) or isinstance(weights, str):
        x, weights = _from_table(data, x, weights)
    return _FunctionProblem(model, x, start, weights, bounds, fixed).solve(chosen, search)


def _from_table(data: Any, x: Any, weights: Any) -> tuple[Any, Any]:
    """Replace each name of a column by the column. With no such name, x is the whole table."""
    from betahat.estimators.squares.formula import named_columns

    x = data if x is _NO_DATA else x
    if isinstance(x, str | os.PathLike) and (data is None or x is data):
        raise InputError('With a function and a file, name the columns: mle(f, "x", data=path).')
    x, _, weights, _ = named_columns(x if data is None else data, x, None, weights)
    return x, weights


class _FunctionProblem(LikelihoodProblem):
    def __init__(
        self,
        function: Callable[..., Any],
        x: Any,
        start: Any,
        weights: Any,
        bounds: Any,
        fixed: Mapping[str, Any] | None,
    ) -> None:
        self._function, self._has_data = function, x is not _NO_DATA
        signature = signature_of(function, int(self._has_data))
        layout, values, positional = signature.match(function, start, fixed)
        parameters = Parameters(layout, values, bounds, fixed)
        ordered = by_position(function, layout.names, positional)
        ordered = ordered if self._has_data else partial(_without_data, ordered)
        x = predictors(x) if self._has_data else {}
        self._columns = arrays_in(x, signature.data)
        self.model = LogLikelihood(ordered, x, parameters, _rows(x), None, signature)
        if not all(column.size for _, column in self._columns):
            raise InputError(f"{signature.data} is empty.")
        self._data: Observations | None = None
        if weights is not None or not all(all_finite(c.reshape(-1)) for _, c in self._columns):
            self._weigh(weights)

    def _weigh(self, weights: Any) -> None:
        """Rows are weighted and left out after the function has run, as it may need them all."""
        shape = self.shape()
        if shape:
            data = some_rows(observe(np.zeros(shape), None, weights, self._columns))
            self._data = without_response(data)
            if self._data.scatter.size:
                self.model.weights = self._data.scatter.reshape(shape)
        elif weights is not None:
            raise InputError("To be weighted, the function must return a value for each row.")

    def observations(self, shape: tuple[int, ...]) -> Observations:
        count = math.prod(shape) if shape else self.model.rows or 1
        return self._data or Observations(NOTHING, shape or (count,), count, count)

    def _bad_start(self) -> InputError:
        for name, column in self._columns if self._data is None else ():
            if np.isnan(column).any():
                return InputError(
                    f"{name} is missing at {self.labels.rows(np.isnan(column).ravel())}. Return a "
                    "value for each row, and not their total, so that those can be left out."
                )
        return super()._bad_start()

    def describe(self) -> Description:
        name = getattr(self._function, "__name__", type(self._function).__name__)
        data = self.model.identity.data
        arguments = ", ".join([data] * self._has_data + [*self.model.parameters.layout.names])
        model = f"{name.replace('<lambda>', 'loglik')}({arguments})"
        return Description(
            "Maximum likelihood", model, self._columns[0][0] if self._columns else data
        )


def _without_data(function: Callable[..., Any], _: object, *arguments: Any) -> Any:
    return function(*arguments)


def _rows(x: Any) -> int:
    """Return the length of the longest array in the data, which is taken to count the rows."""
    if isinstance(x, tuple | dict):
        return max(map(_rows, x.values() if isinstance(x, dict) else x), default=0)
    shape = getattr(x, "shape", ())
    return 0 if 0 in shape else max(shape, default=0)
