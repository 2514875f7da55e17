"""Read bounds: by name, or in either of the forms that SciPy takes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.options import check_names
from betahat.models.starts import real_numbers


def named_bounds(bounds: Any, names: list[str]) -> dict[str, tuple[Any, Any]]:
    """Read {name: (low, high)}, or SciPy's (lows, highs). None is an open side."""
    if bounds is None:
        return {}
    try:
        if not isinstance(bounds, Mapping):
            lows, highs = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
            sides = np.broadcast_to(lows, len(names)), np.broadcast_to(highs, len(names))
            bounds = dict(zip(names, zip(*sides, strict=True), strict=True))
        pairs = {name: (low, high) for name, (low, high) in bounds.items()}
    except (TypeError, ValueError):
        raise InputError(
            f"bounds must look like {{{names[0]!r}: (low, high)}}, with None for an open side."
        ) from None
    check_names("bounds", pairs, names)
    return {
        name: (
            _bound(-math.inf if low is None else low, f"The lower bound of {name}"),
            _bound(math.inf if high is None else high, f"The upper bound of {name}"),
        )
        for name, (low, high) in pairs.items()
    }


def _bound(value: Any, subject: str) -> Any:
    array = real_numbers(value, subject)
    return array if array.ndim else float(array)


def as_lows_and_highs(bounds: Any, start: Any) -> Any:
    """Turn a pair for each unknown into (lows, highs), and leave any other form as it is.

    With two unknowns the two forms look alike, so the one that surrounds the start is taken.
    """
    if not isinstance(bounds, list | tuple | np.ndarray):
        return bounds
    start = list(start.values()) if isinstance(start, Mapping) else start
    try:
        table, point = np.array(bounds, float), np.array(start, float).ravel()
    except (TypeError, ValueError):
        return bounds
    if table.shape != (point.size, 2):
        return bounds
    pairs, sides = _closed(table.T), _closed(table) if point.size == 2 else None
    if sides is None or not _surround(sides, point):
        return pairs
    if _surround(pairs, point) and (pairs != sides).any():
        raise InputError(
            f"bounds is {bounds}, which could be (lows, highs) or a (low, high) for each unknown. "
            'Give them by name, as in {"p0": (0, 1)}.'
        )
    return sides


def _closed(sides: Any) -> Any:
    """None, which NumPy has made NaN, is an open side."""
    return np.where(np.isnan(sides), [[-math.inf], [math.inf]], sides)


def _surround(sides: Any, point: Any) -> bool:
    low, high = sides
    return bool(((low <= point) & (point <= high) & (low < high)).all())
