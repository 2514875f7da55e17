"""The problem of fitting a curve f(x, *parameters) to data, and its form for a function."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array
from betahat.estimators.squares.nonlinear import Problem
from betahat.inference.estimate import Description
from betahat.models.calls import CurveCall
from betahat.models.observations import Labels, Observations, observe
from betahat.models.parameters import Parameters
from betahat.models.signature import by_position, signature_of
from betahat.models.slopes import through_ties
from betahat.models.snapshot import arrays_in, floats, predictors
from betahat.models.squares.curves import FunctionCurve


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
        self.predictors = arrays_in(x, signature.data)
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
