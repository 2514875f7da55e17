"""Bounds with a (low, high) for each unknown, as `scipy.optimize.minimize` takes them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from betahat.core.errors import InputError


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
