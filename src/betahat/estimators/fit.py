"""`fit`: nonlinear least squares for a function or a formula."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.records import Step
from betahat.core.values import Array
from betahat.estimators.squares.nonlinear import Problem
from betahat.inference.estimate import Description
from betahat.inference.squares.minimum import settings
from betahat.models.calls import CurveCall
from betahat.models.observations import Labels, Observations, observe
from betahat.models.parameters import Parameters
from betahat.models.signature import by_position, signature_of
from betahat.models.slopes import through_ties
from betahat.models.snapshot import arrays_in, floats, predictors
from betahat.models.squares.curves import FunctionCurve
from betahat.results.fit import Fit


def fit(
    model: Callable[..., Any] | str | list[str] | tuple[str, ...],
    x: Any = None,
    y: Any = None,
    start: Any = None,
    *,
    data: Any = None,
    sigma: Any = None,
    weights: Any = None,
    bounds: Any = None,
    fixed: Mapping[str, Any] | None = None,
    loss: str | None = None,
    sigma_x: Any = None,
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
            In a formula, a[run] is a parameter with a value for each group of the column run.
        y: an array, or a dict or frame of several responses, each with its own noise level. For
            those, a function returns a dict, a tuple or an array, and formulas come as a list.
        data: a path, a pandas or polars frame, or a dict of arrays. With a function, `x` and `y`
            then name its columns.
        start: a dict, or a sequence in the order of the parameters. What is left out is sought.
        sigma: known standard deviations, or the covariance matrix of y. Errors are then absolute.
        weights: multiply the squared residuals. The noise level is then estimated.
        bounds: {name: (low, high)}, with None for an open side.
        fixed: {name: value} for parameters that are not to be estimated. A value may be a formula
            in other parameters, such as "c1 + 1.2", which ties it to them.
        loss: "huber", "soft_l1" or "cauchy", to lessen the pull of outliers; or "poisson", for the
            likelihood of counts.
        sigma_x: known standard deviations of x, or a dict of them by predictor.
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
    problem: CurveFit
    if isinstance(model, (str, list, tuple)):
        from betahat.estimators.squares.formula import FormulaFit

        if y is not None or (x is None) == (data is None):
            raise InputError("A formula takes one table: fit(formula, data, start=...).")
        table = x if data is None else data
        problem = FormulaFit(model, table, start, sigma, weights, bounds, fixed, sigma_x)
    else:
        names = None
        if data is not None:
            from betahat.estimators.squares.formula import named_columns

            x, y, sigma, weights, sigma_x, names = named_columns(
                data, x, y, sigma, weights, sigma_x
            )
        problem = FunctionFit(model, x, y, start, sigma, weights, bounds, fixed, names)
    how = settings(method, max_steps, callback, lambda0, nu, search)
    if loss is None and sigma_x is None and not problem.responses:
        return problem.solve(jacobian, how, alone=True)
    from betahat.estimators.squares.reweighted import loss_named, reweighted
    from betahat.estimators.squares.variants import concluded

    if sigma_x is None and str(loss).lower() == "poisson":
        from betahat.estimators.squares.poisson import poisson

        return concluded(poisson(problem, jacobian, how))
    if sigma_x is None:
        return concluded(reweighted(problem, loss_named(loss), problem.responses, jacobian, how))
    from betahat.estimators.squares.orthogonal import with_errors_in_x

    sigma_x = sigma_x if problem.sigma_x is None else problem.sigma_x
    return concluded(with_errors_in_x(problem, sigma_x, loss_named(loss), jacobian, how))


class CurveFit(Problem):
    """A problem whose call is f(x, *parameters), and whose data are known before it is called.

    Attributes:
        responses: their names, if there are several.
        sigma_x: that option, if names of columns in it have been replaced by the columns.
    """

    call: CurveCall
    data: Observations
    responses: tuple[str, ...] = ()
    sigma_x: Any = None

    def observe_several(self, y: Any, sigma: Any, weights: Any, needed: Any) -> None:
        """Set `data` from a dict or a frame of responses, and the arrays that each row needs."""
        from betahat.models.squares.several import for_each_response, response_columns

        self.responses, columns = response_columns(y)
        rows, width, row = *columns.shape, self.labels.row
        sigma, weights = (
            for_each_response(option, role, self.responses, rows)
            for option, role in ((sigma, "sigma"), (weights, "weights"))
        )
        self.labels = Labels(" or ".join(self.responses), "", lambda cell: row(cell // width))
        self.data = observe(columns, sigma, weights, needed, self.labels)

    def description(self, model: str, details: tuple[tuple[str, str], ...] = ()) -> Description:
        """Return what `describe` does, given the model as text."""
        response, predictors = (
            ", ".join(self.responses) or self.labels.response,
            tuple(self.predictors),
        )
        title = "Nonlinear least squares"
        return Description(
            title, model, response, predictors, details, self.labels.scatter, self.responses
        )

    def observations(self, shape: tuple[int, ...]) -> Observations:
        data, free = self.data, self.call.parameters.start
        if shape != data.shape and shape and not same_but_for_layout(shape, data.shape):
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
        parameters = self.call.parameters
        return through_ties(CurveCall(jacobian, parameters, None, self.call.x).plain, parameters)


def _values(shape: tuple[int, ...]) -> str:
    return f"{shape[0]:,} values" if len(shape) == 1 else f"shape {shape}"


def same_but_for_layout(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    """Say whether two shapes differ only in axes of length 1, or in that one is flattened."""
    a, b = (tuple(length for length in shape if length != 1) for shape in (a, b))
    return a == b or (math.prod(a) == math.prod(b) and min(len(a), len(b)) == 1)


class FunctionFit(CurveFit):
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
        names: tuple[tuple[str, ...], str] | None,
    ) -> None:
        """`names` are those of the columns that x and y came from, if they did."""
        signature = signature_of(function, 1)
        if y is None:
            raise InputError("A function needs both x and y: fit(f, x, y, start=...).")
        layout, values, positional = signature.match(function, start, fixed)
        parameters = Parameters(layout, values, bounds, fixed)
        self._function, self._positional, self._given_y = function, positional, y
        x = predictors(x)
        self.predictors = list(arrays_in(x, signature.data))
        if names:
            self.labels = Labels(names[1] or "y")
            if len(names[0]) == len(self.predictors):
                self.predictors = [
                    (n, x) for n, (_, x) in zip(names[0], self.predictors, strict=True)
                ]
        if type(y) is np.ndarray or not (isinstance(y, Mapping) or hasattr(y, "columns")):
            self.data = observe(floats(y, "y"), sigma, weights, self.predictors, self.labels)
        else:
            from betahat.models.squares.several import Stacked

            self.observe_several(y, sigma, weights, self.predictors)
            function = Stacked(function, self.responses)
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
        about = self.description("")
        if not self.responses:
            about.response = str(getattr(self._given_y, "name", None) or about.response)
        about.model = f"{about.response} ~ {name.replace('<lambda>', 'f')}({arguments})"
        return about
