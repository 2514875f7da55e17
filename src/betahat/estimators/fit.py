"""`fit`: nonlinear least squares for a function or a formula."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from betahat.core.errors import InputError
from betahat.core.records import Step
from betahat.estimators.squares.curves import CurveFit, FunctionFit
from betahat.inference.squares.minimum import settings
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
