"""A function of the parameters, such as a half-life or a ratio of areas, and its uncertainty."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array, Layout, Values
from betahat.formulas.parser import parse_expression
from betahat.inference.estimate import Estimate
from betahat.inference.intervals import chosen_method, profile_limits
from betahat.inference.propagation import propagated
from betahat.inference.wald import check_level, quantile
from betahat.models.calls import real_values


class Quantity:
    """A formula, or a function that takes parameters by name, as a function of their vector."""

    def __init__(self, quantity: str | Callable[..., Any], layout: Layout) -> None:
        self._layout = layout
        self._function: Callable[[dict[str, Any]], Any]
        if isinstance(quantity, str):
            self._function = expression = parse_expression(quantity)
            self.text, self.names = expression.text, expression.names
        elif callable(quantity):
            self._function = lambda values: quantity(**values)
            self.text = getattr(quantity, "__name__", "quantity").strip("<>")
            self.names = _argument_names(quantity, layout)
        else:
            raise InputError(f'Give a formula such as "log(2)/k", or a function, not {quantity!r}.')
        self._elements = dict(zip(layout.labels, range(layout.size), strict=True))
        unknown = [name for name in self.names if name not in layout.places | self._elements]
        if unknown:
            raise InputError(
                f"{self.text} uses {listing(map(repr, unknown))}, but the parameters are "
                f"{listing(layout.labels, 30)}."
            )

    def __call__(self, params: Array) -> Array:
        named, elements = Values(self._layout, params), self._elements
        values = {n: params[elements[n]] if n in elements else named[n] for n in self.names}
        with np.errstate(all="ignore"):
            return real_values(self._function(values))

    def places(self) -> list[int]:
        """Return the positions in the vector of all that it uses."""
        positions, places = np.arange(self._layout.size), self._layout.places | self._elements
        return sorted({int(j) for name in self.names for j in np.ravel(positions[places[name]])})


def _argument_names(function: Callable[..., Any], layout: Layout) -> tuple[str, ...]:
    arguments = inspect.signature(function).parameters.values()
    if any(argument.kind is argument.VAR_KEYWORD for argument in arguments):
        return layout.names
    return tuple(a.name for a in arguments if a.default is a.empty or a.name in layout.places)


class Derived:
    """A function of a fit's parameters.

    Attributes:
        value, stderr: at the estimates, and by first-order propagation of their covariance.
        interval: (low, high), found on first use.
    """

    def __init__(
        self, estimate: Estimate, quantity: str | Callable[..., Any], level: float, method: Any
    ) -> None:
        check_level(level)
        self._estimate, self._quantity = estimate, Quantity(quantity, estimate.layout)
        self.level, self.method = level, chosen_method(estimate, method)
        self.value = _plain(self._quantity(estimate.params))
        self.stderr = _plain(propagated(estimate, self._quantity))

    @cached_property
    def interval(self) -> tuple[Any, Any]:
        estimate = self._estimate
        places = [j for j in self._quantity.places() if estimate.unit_errors[j]]
        if self.method == "profile" and len(places) == 1:
            return self._image(places[0])
        reach = quantile(estimate, self.level) * self.stderr
        return self.value - reach, self.value + reach

    def _image(self, place: int) -> tuple[Any, Any]:
        """Return the least and greatest values over the interval of the one parameter used."""
        low, high = profile_limits(self._estimate, self.level, [place])[:, place]
        params, values = self._estimate.params.copy(), []
        for params[place] in (low, high):
            values.append(self._quantity(params))
        return _plain(np.min(values, axis=0)), _plain(np.max(values, axis=0))

    def __repr__(self) -> str:
        low, high = self.interval
        interval = f"{100 * self.level:g}% {self.method} interval {low:.6g} to {high:.6g}"
        return f"{self._quantity.text} = {self.value:.6g} ± {self.stderr:.3g} ({interval})"


def _plain(values: Array) -> Any:
    return values if values.ndim else float(values)
