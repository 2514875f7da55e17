"""`fit`: nonlinear least squares for a function or a formula."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.records import Step
from betahat.core.values import Array
from betahat.estimators.nonlinear import Problem
from betahat.inference.estimate import Description
from betahat.inference.minimum import settings
from betahat.models.calls import CurveCall
from betahat.models.curves import FunctionCurve
from betahat.models.observations import Observations, observe
from betahat.models.parameters import Parameters
from betahat.models.signature import by_position, signature_of
from betahat.models.snapshot import arrays_in, floats, predictors
from betahat.results.fit import Fit


def fit(
    model: Callable[..., Any] | str,
    x: Any = None,
    y: Any = None,
    start: Any = None,
    *,
    data: Any = None,
    sigma: Any = None,
    weights: Any = None,
    bounds: Any = None,
    fixed: Mapping[str, Any] | None = None,
    search: bool | None = None,
    method: str = "lm",
    jacobian: Callable[..., Any] | str | None = None,
    callback: Callable[[Step], Any] | None = None,
    max_steps: int | None = None,
    lambda0: float = 0.01,
    nu: float = 10.0,
) -> Fit:
    """Fit a curve by least squares: `fit(f, x, y, start=...)` or `fit("y ~ a*exp(-k*t)", data)`.

    Args:
        model: a function f(x, a, b, ...), or a formula whose names are columns and parameters.
        data: a path, a pandas or polars frame, or a dict of arrays. With a function, `x` and `y`
            then name its columns.
        start: a dict, or a sequence in the order of the parameters. What is left out is sought.
        sigma: known standard deviations, or the covariance matrix of y. Errors are then absolute.
        weights: multiply the squared residuals. The noise level is then estimated.
        bounds: {name: (low, high)}, with None for an open side.
        fixed: {name: value} for parameters that are not to be estimated.
        search: True takes the best minimum that a search finds, and False stays with the one that
            the start leads to. By default there is a search only if that one is plainly poor.
        method: "lm" (trust-region Levenberg-Marquardt), "gauss-newton", "gradient" or "marquardt".
        jacobian: "finite" for differences, or a function like f that returns (rows, parameters).
        callback: is given each `Step`, and stops the fit by returning True.
        lambda0, nu: the first damping of "marquardt", and the factor by which it changes.

    Raises:
        InputError: the data, the model or an option cannot be used.
        ConvergenceError: no minimum was reached. Its `result` is the best point.
    """
    problem: Problem
    if isinstance(model, str):
        from betahat.estimators.formula_fit import FormulaFit

        if y is not None or (x is None) == (data is None):
            raise InputError("A formula takes one table: fit(formula, data, start=...).")
        problem = FormulaFit(
            model, x if data is None else data, start, sigma, weights, bounds, fixed
        )
    else:
        if data is not None:
            from betahat.estimators.formula_fit import named_columns

            x, y, sigma, weights = named_columns(data, x, y, sigma, weights)
        problem = _FunctionFit(model, x, y, start, sigma, weights, bounds, fixed)
    return problem.solve(jacobian, settings(method, max_steps, callback, lambda0, nu, search))


class CurveFit(Problem):
    """A problem whose call is f(x, *parameters), and whose data are known before it is called."""

    call: CurveCall
    data: Observations

    def observations(self, shape: tuple[int, ...]) -> Observations:
        data, free = self.data, self.call.parameters.start
        if shape != data.shape and shape and not _same_but_for_layout(shape, data.shape):
            raise self._mismatch(f"the model returns {_values(shape)}")
        if data.nobs < len(free):
            left_out = f" {data.notes[0]}" if data.notes else ""
            raise InputError(
                f"Too few rows: {data.nobs} cannot determine the {len(free)} parameters "
                f"{listing(self.call.parameters.free.names)}.{left_out}"
            )
        return data

    def _mismatch(self, fact: str) -> InputError:
        sizes = [f"{name} has {_values(x.shape)}" for name, x in self.predictors]
        return InputError(
            f"The lengths do not match: {self.labels.response} has {_values(self.data.shape)}, "
            f"but {listing([*sizes, fact])}."
        )

    def derivatives(self, jacobian: Callable[..., Any]) -> Callable[[Array], Any]:
        return CurveCall(jacobian, self.call.parameters, None, self.call.x).plain


def _values(shape: tuple[int, ...]) -> str:
    return f"{shape[0]:,} values" if len(shape) == 1 else f"shape {shape}"


def _same_but_for_layout(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    """Say whether two shapes differ only in axes of length 1, or in that one is flattened."""
    a, b = (tuple(length for length in shape if length != 1) for shape in (a, b))
    return a == b or (math.prod(a) == math.prod(b) and min(len(a), len(b)) == 1)


class _FunctionFit(CurveFit):
    def __init__(
        self,
        function: Callable[..., Any],
        x: Any,
        y: Any,
        start: Any,
        sigma: Any,
        weights: Any,
        bounds: Any,
        fixed: Mapping[str, Any] | None,
    ) -> None:
        signature = signature_of(function, 1)
        if y is None:
            raise InputError("A function needs both x and y: fit(f, x, y, start=...).")
        layout, values, positional = signature.match(function, start, fixed)
        parameters = Parameters(layout, values, bounds, fixed)
        self._function, self._positional, self._given_y = function, positional, y
        x = predictors(x)
        self.predictors = list(arrays_in(x, signature.data))
        self.data = observe(floats(y, "y"), sigma, weights, self.predictors)
        self.call = CurveCall(
            by_position(function, layout.names, positional), parameters, signature, x
        )
        self.curve = FunctionCurve(function, positional, parameters, x)

    def derivatives(self, jacobian: Callable[..., Any]) -> Callable[[Array], Any]:
        names = self.call.parameters.layout.names
        return super().derivatives(by_position(jacobian, names, self._positional))

    def describe(self) -> Description:
        name = getattr(self._function, "__name__", type(self._function).__name__)
        arguments = ", ".join([self.call.identity.data, *self.call.parameters.layout.names])
        response = str(getattr(self._given_y, "name", None) or "y")
        model = f"{response} ~ {name.replace('<lambda>', 'f')}({arguments})"
        return Description("Nonlinear least squares", model, response, tuple(self.predictors))
