"""A function of a fit's parameters, with its uncertainty."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from betahat.core.values import Array
from betahat.inference.estimate import Estimate
from betahat.inference.uncertainty.intervals import Request, quantity_limits
from betahat.inference.uncertainty.quantities import read_quantity


class Derived:
    """What `Fit.derive` returns. Each figure is an array if the quantity is one.

    Attributes:
        value: at the estimates.
        stderr: by first-order propagation of their covariance.
        interval: (low, high), found on first use.
    """

    def __init__(self, estimate: Estimate, quantity: str | Callable[..., Any], request: Request):
        self._estimate, self._request = estimate, request
        function = self._quantity = read_quantity(quantity, estimate.layout)
        self._text = function.text
        self.value = _plain(function(estimate.params))
        self.stderr = _plain(function.errors(estimate))

    @cached_property
    def _limits(self) -> tuple[Array, str]:
        return quantity_limits(self._estimate, self._quantity, self._request)

    @property
    def interval(self) -> tuple[Any, Any]:
        low, high = map(_plain, self._limits[0])
        return low, high

    @property
    def method(self) -> str:
        """How the interval was found: "profile", "bootstrap" or "wald"."""
        return self._limits[1]

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the figures alone, as the function and machine code behind them cannot be."""
        names = "value", "stderr", "_limits", "_request", "_text"
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        def show(number: Any, digits: int) -> str:
            return np.array2string(np.array(number), formatter={"all": f"{{:.{digits}g}}".format})

        low, high = (show(limit, 5) for limit in self.interval)
        interval = f"{100 * self._request.level:g}% {self.method} interval {low} to {high}"
        return f"{self._text} = {show(self.value, 5)} +- {show(self.stderr, 3)} ({interval})"


def _plain(values: Array) -> Any:
    return values if values.ndim else float(values)
