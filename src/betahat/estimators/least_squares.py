"""`least_squares`: minimise the sum of squares of whatever a function returns."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from betahat.core.errors import InputError
from betahat.core.records import Step
from betahat.core.values import Array
from betahat.estimators.squares.nonlinear import Problem
from betahat.inference.estimate import Description
from betahat.inference.squares.minimum import settings
from betahat.models.calls import call_on_unknowns
from betahat.models.observations import NOTHING, Observations, set_weights
from betahat.models.slopes import through_ties
from betahat.results.fit import Fit


def least_squares(
    residuals: Callable[..., Any],
    start: Any,
    *,
    args: Any = (),
    sigma: Any = None,
    weights: Any = None,
    bounds: Any = None,
    fixed: Mapping[str, Any] | None = None,
    loss: str | None = None,
    search: bool | None = None,
    method: str = "lm",
    jacobian: Callable[..., Any] | str | None = None,
    callback: Callable[[Step], Any] | None = None,
    max_steps: int | None = None,
    lambda0: float = 0.01,
    nu: float = 10.0,
) -> Fit:
    """Minimise the sum of squares of `residuals(vector)`, or of `residuals(**start)` for a dict.

    `args` are passed on to the function. The other options are those of `fit`. The result's
    `residuals` are the function's values.
    """
    problem = _Residuals(residuals, start, args, sigma, weights, bounds, fixed)
    how = settings(method, max_steps, callback, lambda0, nu, search)
    if loss is None:
        return problem.solve(jacobian, how)
    from betahat.estimators.squares.reweighted import loss_named, reweighted
    from betahat.estimators.squares.variants import concluded

    return concluded(reweighted(problem, loss_named(loss), (), jacobian, how))


class _Residuals(Problem):
    #: Data to use in place of those that sigma and weights define.
    data: Observations | None = None

    def __init__(
        self,
        function: Callable[..., Any],
        start: Any,
        args: Any,
        sigma: Any,
        weights: Any,
        bounds: Any,
        fixed: Mapping[str, Any] | None,
    ) -> None:
        self._bind = partial(call_on_unknowns, start=start, bounds=bounds, fixed=fixed, args=args)
        self._function, self._sigma, self._weights = function, sigma, weights
        self.call = self._bind(function)

    def observations(self, shape: tuple[int, ...]) -> Observations:
        if self.data:
            return self.data
        count = math.prod(shape)
        found = Observations(NOTHING, shape, count, count)
        if self._sigma is not None or self._weights is not None:
            set_weights(found, self._sigma, self._weights, {}, self.labels)
        if not found.nobs:
            raise InputError("The function gives no residuals to minimise.")
        return found

    def derivatives(self, jacobian: Callable[..., Any]) -> Callable[[Array], Any]:
        return through_ties(self._bind(jacobian).plain, self.call.parameters)

    def describe(self) -> Description:
        name = getattr(self._function, "__name__", type(self._function).__name__)
        return Description("Nonlinear least squares", name.replace("<lambda>", "f"), "residual")
