"""Arrays, lists and series as float64."""

from __future__ import annotations

import re
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.core.values import Array

DATES_ADVICE = "Convert dates and times to numbers first, such as seconds or days since the start."

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(\d\d){1,2}|(19|20)\d\d-(0\d|1[012])"
    rf"|(\d\d?\.?[-/ ])?{_MONTH}[-/ ](\d\d?,? )?(\d\d){{1,2}}|\d\d?[-/ ]{_MONTH}"
)
_TIME = r"\d\d?:[0-5]\d(:[0-5]\d([.,]\d+)?)? ?([ap]m|Z|UTC|[-+][\d:]+)?"
#: A date, a time or both. 1:10 is more often a dilution.
DATE = re.compile(rf"(?:{_DAY})([T, ]+{_TIME})?|(?!1:\d\d$){_TIME}", re.I)

_FLOAT64 = np.dtype(np.float64)


class ColumnError(Exception):
    """Why a column, or its cell in one row, is not a number. The table adds the place."""

    def __init__(self, problem: str, row: int | None = None) -> None:
        super().__init__(problem)
        self.row = row


def to_numbers(column: Any) -> Array:
    """Return a contiguous float64 vector, with NaN for missing cells. Copies only if it must."""
    if type(column) is np.ndarray and column.dtype is _FLOAT64 and column.ndim == 1:
        return np.ascontiguousarray(column)
    cells = as_vector(column)
    if cells.dtype.kind in "fiub":
        return np.ascontiguousarray(cells, dtype=np.float64)
    if cells.dtype.kind in "Mm":
        raise ColumnError(f"it holds dates or times. {DATES_ADVICE}")
    if cells.dtype.kind == "c":
        raise ColumnError("it holds complex numbers. Take their real parts or their moduli.")
    return _from_objects(cells.tolist())


def as_vector(column: Any) -> NDArray[Any]:
    """Return a column as an array with one dimension, whatever its cells hold."""
    if np.ma.isMaskedArray(column) and column.dtype.kind in "fiub":
        column = np.where(column.mask, np.nan, column)
    try:
        cells = np.asarray(column.to_numpy() if hasattr(column, "to_numpy") else column)
        if cells.dtype.kind == "U" and isinstance(column, list | tuple):
            cells = np.array(column, object)  # lest a NaN among the text be spelled out
    except ValueError:
        raise ColumnError("its cells must be single numbers, not sequences.") from None
    if cells.ndim == 2 and cells.shape[1] == 1:
        return cells[:, 0]
    if cells.ndim != 1:
        found = f"shape {cells.shape}" if cells.ndim else f"a single {type(column).__name__}"
        raise ColumnError(f"it must have one value for each row, but it has {found}.")
    return cells


def _from_objects(cells: list[Any]) -> Array:
    if all(cell is None or isinstance(cell, Real) for cell in cells):
        return np.array(cells, dtype=np.float64)
    from betahat.data.cells import parse_numbers  # which imports polars

    return parse_numbers([_as_text(cell) for cell in cells])


def _as_text(cell: object) -> str:
    if isinstance(cell, bool | np.bool_):
        return str(int(cell))
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
