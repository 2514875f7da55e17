"""Maps from the real line onto what lies between bounds, in NumPy that can be traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.core.values import Array

Map = Callable[[Any, Any, Any], Any]


def _above(u: Any, low: Any, high: Any) -> tuple[Any, Any]:
    return low + np.exp(u), u


def _below(u: Any, low: Any, high: Any) -> tuple[Any, Any]:
    return high - np.exp(u), u


def _between(u: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """The logistic function, measured from the nearer bound so as to keep its digits there."""
    small = np.exp(-abs(u))
    gap = (high - low) * (small / (1 + small))
    return np.where(u < 0, low + gap, high - gap), np.log(high - low) - abs(u) - 2 * np.log1p(small)


def _around_zero(u: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """The same map, keeping its digits near 0: people write (-1e30, 1e30) to mean no bounds."""
    return high * np.tanh(u / 2), _between(u, low, high)[1]


_INVERSES: dict[Map, Map] = {
    _above: lambda x, low, high: np.log(x - low),
    _below: lambda x, low, high: np.log(high - x),
    _between: lambda x, low, high: np.log(x - low) - np.log(high - x),
    _around_zero: lambda x, low, high: 2 * np.arctanh(x / high),
}


class Transform:
    """For each element, the map onto its bounds. It is the identity where both are infinite."""

    def __init__(self, low: Any, high: Any) -> None:
        below, above = np.isfinite(low), np.isfinite(high)
        self.bounded = below | above
        both, even = below & above, low == -high
        # Every map is applied to every element, so infinite bounds must not get into them.
        finite_low = np.where(below, low, np.where(above, high - 1, 0))
        self._limits = finite_low[()], np.where(above, high, finite_low + 1)[()]
        kinds = (below & ~above, above & ~below, both & ~even, both & even)
        self._maps = [
            (function, None if mask.all() else mask)
            for function, mask in zip(_INVERSES, kinds, strict=True)
            if mask.any()
        ]

    def __bool__(self) -> bool:
        return bool(self._maps)

    def forward(self, u: Any) -> tuple[Any, Any]:
        """Return x, and log |dx/du| for each element."""
        x, log_slope = u, np.zeros(())[()]
        for function, mask in self._maps:
            found: tuple[Any, Any] = function(u, *self._limits)
            if mask is None:
                return found
            x, log_slope = np.where(mask, found[0], x), np.where(mask, found[1], log_slope)
        return x, log_slope

    def inverse(self, x: Array) -> Array:
        """Return u."""
        u = x
        with np.errstate(all="ignore"):
            for function, mask in self._maps:
                found = _INVERSES[function](x, *self._limits)
                u = found if mask is None else np.where(mask, found, u)
        return u
