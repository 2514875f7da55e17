"""Functions of the parameters, such as a half-life or a ratio of areas."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array, Layout
from betahat.formulas.parser import parse_expression
from betahat.inference.estimate import Estimate
from betahat.inference.uncertainty.propagation import Slopes, propagated
from betahat.models.calls import Call, real_values
from betahat.models.parameters import Parameters
from betahat.models.slopes import exact_slopes


class Quantity:
    """A function of some named values, as a function of the vector of all the parameters.

    Attributes:
        places: the positions in that vector of what it uses.
    """

    def __init__(
        self, text: str, function: Callable[[dict[str, Any]], Any], places: dict[str, Any]
    ) -> None:
        """`places` has, for each name, the position of a number or an array of positions."""
        self.text, self._function, self._places = text, function, places
        self.places = np.array([j for place in places.values() for j in np.ravel(place)], int)

    def __call__(self, params: Array) -> Array:
        with np.errstate(all="ignore"):
            return real_values(self._function({n: params[j] for n, j in self._places.items()}))

    def errors(self, estimate: Estimate) -> Array:
        """Return the standard errors of its values at the estimates."""
        return propagated(estimate, self, lambda: self._slopes(estimate.params), self.places)

    def _slopes(self, params: Array) -> Slopes | None:
        names, point = tuple(self._places), params[self.places]
        if not (point.size and np.isfinite(point).all()):
            return None
        parameters = Parameters(Layout(names), [params[j] for j in self._places.values()])

        def function(*values: Any) -> Any:
            return self._function(dict(zip(names, values, strict=True)))

        call = Call(function, parameters, self._function)
        return Slopes(self.places, exact_slopes(call, point))


def read_quantity(quantity: str | Callable[..., Any], layout: Layout) -> Quantity:
    """Read a formula, or a function that takes parameters by name."""
    function: Callable[[dict[str, Any]], Any]
    if isinstance(quantity, str):
        function = expression = parse_expression(quantity)
        text, names = expression.text, expression.names
    elif callable(quantity):
        function = lambda values: quantity(**values)  # noqa: E731
        text = getattr(quantity, "__name__", "quantity").replace("<lambda>", "quantity")
        names = _argument_names(quantity, layout)
    else:
        raise InputError(f'Give a formula such as "log(2)/k", or a function, not {quantity!r}.')
    places = positions(layout)
    if unknown := [name for name in names if name not in places]:
        raise InputError(
            f"{text} uses {listing(map(repr, unknown))}, but the parameters are "
            f"{listing(layout.labels, 30)}."
        )
    return Quantity(text, function, {name: places[name] for name in names})


def positions(layout: Layout) -> dict[str, Any]:
    """Return where each parameter lies in the vector, and each element of one, such as "a[2]"."""
    places = np.arange(layout.size)
    shaped = zip(layout.names, layout.shapes, strict=True)
    whole = {name: places[layout.places[name]].reshape(shape)[()] for name, shape in shaped}
    return whole | dict(zip(layout.labels, places, strict=True))


def _argument_names(function: Callable[..., Any], layout: Layout) -> tuple[str, ...]:
    arguments = inspect.signature(function).parameters.values()
    if any(argument.kind is argument.VAR_KEYWORD for argument in arguments):
        return layout.names
    return tuple(a.name for a in arguments if a.default is a.empty or a.name in layout.places)
