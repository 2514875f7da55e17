"""A fitted function, ready to be evaluated at new predictors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from betahat.core.values import Array
from betahat.models.calls import real_values
from betahat.models.parameters import Parameters
from betahat.models.signature import by_position
from betahat.models.snapshot import predictors, spare


class FunctionCurve:
    """f(x, a, b, ...), of which the first `positional` parameters go by position."""

    __slots__ = ("_function", "_parameters", "_positional", "_x")

    def __init__(
        self, function: Callable[..., Any], positional: int, parameters: Parameters, x: Any
    ) -> None:
        self._function, self._positional = function, positional
        self._parameters, self._x = parameters, x

    def predict(self, new: Any, params: Array) -> Any:
        """Return the function's values at a new x."""
        parameters = self._parameters
        function = by_position(self._function, parameters.layout.names, self._positional)
        arguments = parameters.arguments(parameters.select(params))
        return real_values(function(spare(predictors(new)), *arguments))[()]

    def along(self, x: Array, params: Array) -> Any:
        """Return the function's values at x, which is passed as a Series if the original was."""
        return self.predict(type(self._x)(x) if hasattr(self._x, "iloc") else x, params)
