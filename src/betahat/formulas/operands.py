"""What the operators and functions in a linear model's variables take, and how it is checked."""

from __future__ import annotations

from typing import Any

import numpy as np

from betahat.core.notes import listing
from betahat.core.values import Array
from betahat.data.factors import LOGICAL, Factor, of_numbers

#: A number, True or False, text, a list of those, a vector, a matrix with a row for each row of
#: data, or a Factor.
Value = Any

LONGEST_LIST = 10_000


class UnsuitableError(Exception):
    """Why a function cannot take its arguments. The variable adds its own name."""


def as_numbers(value: Value) -> Any:
    """Return a number or an array of them. TRUE is 1 and FALSE is 0."""
    if isinstance(value, Factor):
        if value.levels == LOGICAL:
            return value.spread([0, 1])
        raise UnsuitableError(f"the categories {listing(map(repr, value.levels))} are not numbers.")
    if isinstance(value, str | list):
        raise UnsuitableError(f"{value!r} is not a number.")
    if np.ndim(value) > 1:
        raise UnsuitableError("what makes several columns, as poly() does, must stand alone.")
    return value if isinstance(value, np.ndarray) else np.float64(value)


def as_vector(value: Value) -> Array:
    """Return a column of numbers."""
    numbers: Array = as_numbers(value)
    if numbers.ndim != 1:
        raise UnsuitableError("a column was expected, with one value for each row.")
    return numbers


def as_factor(value: Value) -> Factor:
    """Return a column as categories."""
    return value if isinstance(value, Factor) else of_numbers(as_vector(value))


def as_number(value: Value) -> float:
    """Return a single number."""
    if not isinstance(value, float | bool):
        raise UnsuitableError("a single number was expected, or TRUE or FALSE.")
    return float(value)


def as_whole(value: Value, role: str, least: int, greatest: int) -> int:
    """Return a single whole number within limits."""
    if not (isinstance(value, float) and value.is_integer() and least <= value <= greatest):
        raise UnsuitableError(f"{role} must be a whole number from {least} to {greatest:,}.")
    return int(value)


def as_list(*values: Value) -> list[Any]:
    """Join single values and lists of them, as R's c() does."""
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    if not all(isinstance(item, str | float | bool) for item in items):
        raise UnsuitableError("numbers or text in quotation marks were expected, not a column.")
    if not 0 < len(items) <= LONGEST_LIST:
        raise UnsuitableError(f"a list must have from 1 to {LONGEST_LIST:,} values.")
    return items


def as_points(value: Value) -> Array:
    """Return one number or a list of them, in increasing order."""
    points = np.sort([as_number(item) for item in as_list(value)])
    if np.isnan(points).any():
        raise UnsuitableError("a list of numbers was expected, with none missing.")
    return points


def known(value: Value) -> Array:
    """Return the numbers of a column that are not missing."""
    values = as_vector(value)
    present = values[~np.isnan(values)]
    if not (present.size and np.isfinite(present).all()):
        raise UnsuitableError("the values must be finite, and not all missing.")
    return present


def missing(value: Value) -> Any:
    """Say which rows of a vector, a matrix or a factor are missing."""
    if isinstance(value, Factor):
        return value.codes < 0
    return np.isnan(value) if value.ndim == 1 else np.isnan(value).any(axis=1)
