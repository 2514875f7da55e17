"""A fitted function, ready to be evaluated at new predictors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from betahat.core.values import Array
from betahat.models.calls import CurveCall, real_values
from betahat.models.parameters import Parameters
from betahat.models.signature import by_position, signature_of
from betahat.models.snapshot import predictors, spare


class FunctionCurve:
    """f(x, a, b, ...), of which the first `positional` parameters go by position."""

    __slots__ = ("_function", "_parameters", "_positional", "x")

    def __init__(
        self, function: Callable[..., Any], positional: int, parameters: Parameters, x: Any
    ) -> None:
        self._function, self._positional = function, positional
        self._parameters, self.x = parameters, x

    def call_at(self, new: Any, params: Array) -> CurveCall:
        """Return the function at a new x, as one of the free parameters."""
        function = by_position(self._function, self._parameters.layout.names, self._positional)
        identity = signature_of(self._function, 1)
        return CurveCall(function, self._parameters, identity, predictors(new))

    def predict(self, new: Any, params: Array) -> Any:
        """Return the function's values at a new x."""
        return real_values(self.call_at(new, params).plain(self._parameters.select(params)))[()]

    def components(self, new: Any, params: Array) -> dict[str, Any]:
        """Return the terms that the function adds up, each named by the parameters in it."""
        from betahat.models.squares.summands import function_terms

        call, point = self.call_at(new, params), self._parameters.select(params)
        arguments = zip(
            self._parameters.layout.names, self._parameters.arguments(point), strict=True
        )
        # Arithmetic with a Series would forget what its other operand remembers.
        x = call.x.to_numpy(copy=True) if hasattr(call.x, "to_frame") else spare(call.x)
        return function_terms(partial(call.function, x), dict(arguments), call.plain(point))

    def new_at(self, x: Array, group: int) -> Any:
        """Return values of the only predictor in the form that it had: as a Series, if it was."""
        return type(self.x)(x) if hasattr(self.x, "iloc") else x

    def along(self, x: Array, params: Array) -> Any:
        return self.predict(self.new_at(x, 0), params)
