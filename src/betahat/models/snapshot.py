"""Keep a fit's data as they were, whatever the caller or the model does to them afterwards."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import date, time, timedelta
from types import SimpleNamespace
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.solvers.scans import address, checksum

#: An array larger than this is kept by reference, with a checksum, and not copied.
LARGE = 100_000

_DOUBLE = np.dtype(np.float64)


def floats(data: Any, name: str) -> Array:
    """Return data as a contiguous float64 array with NaN for missing values, copied if small."""
    if type(data) is np.ndarray and data.dtype is _DOUBLE:
        return data.copy() if data.size <= LARGE else _alias(data)
    try:
        array = np.asarray(data)
        if array.dtype.kind in "cmM":
            raise TypeError("they are complex" if array.dtype.kind == "c" else "they are times")
        if array.dtype == object and hasattr(data, "isna"):
            array = np.where(data.isna(), np.nan, array)
        array = np.asarray(array, _DOUBLE)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be real numbers: {str(error).rstrip('.')}.") from None
    if isinstance(data, np.ndarray) and hasattr(data, "mask"):
        array = np.where(data.mask, np.nan, array)
    return floats(array.view(_DOUBLE), name)


def _alias(data: Array) -> Array:
    """Return the array as one that passes for writable, or each kernel would compile twice."""
    data = np.require(data, requirements=["C", "A"])
    if data.flags.writeable:
        return data
    interface = {**data.__array_interface__, "data": (data.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=data))


def predictors(x: Any) -> Any:
    """Return a private x for the model: float64 if it is plain numbers, else of its own kind."""
    if type(x) is np.ndarray:
        if x.dtype is _DOUBLE and x.size <= LARGE:
            return x.copy()
        return floats(x, "x") if x.dtype.kind in "fiu" else x.copy()
    if isinstance(x, dict):
        return map_parts(predictors, x)
    if isinstance(x, np.ndarray | list | tuple | range):
        if isinstance(x, tuple) and not all(map(np.isscalar, x)):
            return map_parts(predictors, x)
        try:
            return floats(x, "x")
        except InputError:  # labels, dates, or parts of different lengths
            return x
    if hasattr(x, "iloc"):
        # Single precision would cost the model half its digits, and small integers overflow.
        numeric = x.ndim == 1 and x.dtype.kind in "fiu"
        return (x.astype(_DOUBLE) if numeric else x).copy(deep=len(x) <= LARGE)
    if type(x).__module__.startswith("polars.series"):
        if x.dtype.is_temporal():  # polars would do arithmetic on them, in units of its own
            return x.to_numpy()
        return x.to_numpy().astype(_DOUBLE) if x.dtype.is_numeric() else x
    return x


def holds_dates(x: Any) -> bool:
    """Whether any part of `predictors(x)` is dates or times."""
    if isinstance(x, dict):
        return any(map(holds_dates, x.values()))
    if isinstance(x, tuple | list):
        return any(map(holds_dates, x))
    dtype = getattr(x, "dtype", None)
    if isinstance(x, np.ndarray) and x.dtype.kind == "O":
        return any(map(holds_dates, x.flat))
    return getattr(dtype, "kind", "") in ("M", "m") or isinstance(x, date | time | timedelta)


def spare(x: Any) -> Any:
    """Return a copy of `predictors(x)` that the model may overwrite."""
    if isinstance(x, np.ndarray) or hasattr(x, "iloc"):
        return x.copy()
    return map_parts(spare, x) if isinstance(x, tuple | dict) else x


def lend(x: Any) -> Any:
    """Return `spare(x)`, except that a large array is not copied but made read-only."""
    if isinstance(x, np.ndarray):
        return x.copy() if x.size <= LARGE else np.broadcast_to(x, x.shape)
    if hasattr(x, "iloc"):
        return x.copy(deep=len(x) <= LARGE)
    return map_parts(lend, x) if isinstance(x, tuple | dict) else x


def map_parts(function: Any, x: Any) -> Any:
    """Return a tuple or dict of predictors with `function` applied to each."""
    if isinstance(x, dict):
        return {name: function(part) for name, part in x.items()}
    return getattr(x, "_make", tuple)(map(function, x))


def arrays_in(x: Any, name: str = "x") -> list[tuple[str, Array]]:
    """Return the name and the values of each array of floats in `predictors(x)`."""
    if type(x) is np.ndarray:
        return [(name, x)] if x.dtype is _DOUBLE else []
    if isinstance(x, tuple):
        return [found for i, part in enumerate(x) for found in arrays_in(part, f"{name}[{i}]")]
    if isinstance(x, dict) or (hasattr(x, "iloc") and x.ndim == 2):
        return [found for key, part in x.items() for found in arrays_in(part, str(key))]
    if getattr(x, "dtype", object) == _DOUBLE:
        return [(str(getattr(x, "name", None) or name), _alias(np.asarray(x)))]
    return []


class Seal:
    """Notices if large arrays, which were not copied, have changed."""

    def __init__(self, arrays: Iterable[Array]) -> None:
        flat = [array.reshape(-1) for array in arrays if array.size > LARGE]
        large = {(address(array), array.size): array for array in flat}  # views may repeat
        self._sums = [(array, checksum(array)) for array in large.values()]

    def check(self) -> None:
        """Raise an error if the data are no longer those that were fitted."""
        if any(checksum(array) != original for array, original in self._sums):
            raise InputError(
                f"The data have been changed since this fit. Arrays of more than {LARGE:,} values "
                "are not copied, so pass a copy of any that you will overwrite."
            )
