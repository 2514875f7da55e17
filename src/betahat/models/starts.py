"""Read the start or the fixed value of one parameter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array


def real_numbers(value: Any, subject: str) -> Array:
    array = np.asarray(value)
    if array.dtype.kind not in "fiub":
        raise InputError(f"{subject} must be a real number, not {value!r}.")
    return array.astype(float)


def default_start(low: Any, high: Any) -> Any:
    """Return 1 if that is inside the bounds, or else a point well inside them."""
    if np.all((low < 1) & (high > 1)):
        return 1.0
    if np.isfinite(low).all() and np.isfinite(high).all():
        return (low + high) / 2
    return low + abs(low) if np.isfinite(low).all() else high - np.maximum(abs(high), 0.5)


def as_given(given: Any, value: Any) -> Any:
    """Keep whole numbers so, as the function may count or index with them."""
    if isinstance(given, float) or np.asarray(given).dtype.kind not in "iub":
        return value
    return np.array(given) if value.ndim else given


def by_level(value: Any, levels: Sequence[str], subject: str) -> Any:
    """Return a value for each group, from one for all, a sequence, or a dict by group."""
    if hasattr(value, "keys"):
        from betahat.data.factors import label

        named = {label(key): item for key, item in value.items()}
        if absent := [level for level in levels if level not in named]:
            raise InputError(f"{subject} has no value for {listing(absent)}.")
        return [named[level] for level in levels]
    if np.shape(value) not in ((), (len(levels),)):
        raise InputError(
            f"{subject} must be one number, or one for each of the groups {listing(levels)}."
        )
    return np.broadcast_to(value, len(levels))


def checked(subject: str, given: Any, low: Any, high: Any) -> Any:
    """Return a start or a fixed value as float64, having checked it against its bounds."""
    plain = isinstance(given, float | int) and type(low) is type(high) is float
    if plain and low <= given <= high and math.isfinite(given):
        return np.float64(given)
    value = real_numbers(given, subject)
    if not np.all(low <= high):
        raise InputError(f"{subject} cannot lie between its bounds, {low} and {high}.")
    if not np.isfinite(value).all():
        raise InputError(f"{subject} is {value}, but it must be finite.")
    if {np.shape(low), np.shape(high)} - {(), value.shape}:
        raise InputError(f"{subject} has shape {value.shape}, but its bounds do not.")
    if np.any((value < low) | (value > high)):
        raise InputError(f"{subject}, {value}, is outside its bounds, {low} to {high}.")
    return value[()]
