"""One view of the user's data, whatever holds it. A column is converted only when asked for."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array
from betahat.data.columns import DATE, DATES_ADVICE, ColumnError, to_numbers
from betahat.data.factors import Factor, of_numeric_column, to_variable
from betahat.data.names import folded

Column = TypeVar("Column", bound=Array | Factor)

_IF_CATEGORIES = "If the column holds categories, put its name in factor()."


def _row_number(row: int) -> str:
    return f"row {row + 1}"


class Table:
    """Named columns. A name may be in another letter case, if only one column then has it.

    Attributes:
        names: the columns' names, as text without padding.
        locate: says where the row with this index is, as "line 12 of data.csv" or "row 11".
    """

    __slots__ = ("_classify", "_column", "_convert", "_first_read", "_positions", "locate", "names")

    def __init__(
        self,
        labels: tuple[object, ...],
        column: Callable[[int], Any],
        convert: Callable[[Any], Array] = to_numbers,
        locate: Callable[[int], str] = _row_number,
        classify: Callable[[Any], Array | Factor] = to_variable,
    ) -> None:
        """`column` fetches cells. `convert` makes numbers of them, and `classify` what suits."""
        self.names, self._positions = _index(labels)
        self._column, self._convert, self.locate = column, convert, locate
        self._classify = classify
        self._first_read: tuple[str, int] | None = None

    def spelling(self, name: str) -> str:
        """Return a name as the data spell it, or as it is if that is in doubt."""
        alike = [other for other in self._positions if folded(other) == folded(name)]
        return alike[0] if len(alike) == 1 else name

    def numbers(self, name: str) -> Array:
        """Return a column as contiguous float64, with NaN for missing cells.

        This may be the user's own array, so it must not be changed.
        """
        return self._read(name, self._convert)

    def variable(self, name: str) -> Array | Factor:
        """Return text, categories and truth values as a factor, and other columns as `numbers`.

        Text that is mostly numbers is refused, since one slip would give each number a
        coefficient. So are dates, and text with two spellings of one category.
        """
        return self._read(name, self._as_variable)

    def factor(self, name: str) -> Factor:
        """Return any column as categories, each as it is written."""
        return self._read(name, self._as_factor)

    def groups(self, name: str) -> Factor:
        """Return any column as categories, but refuse text with two spellings of one."""
        return self._read(name, self._as_groups)

    def _as_factor(self, cells: Any) -> Factor:
        values = self._classify(cells)
        return values if isinstance(values, Factor) else of_numeric_column(cells, values)

    def _as_groups(self, cells: Any) -> Factor:
        factor = self._as_factor(cells)
        if not _is_categorical(cells):
            _refuse_lookalikes(factor, "If they do differ, rename one or use a categorical column.")
        return factor

    def _as_variable(self, cells: Any) -> Array | Factor:
        values = self._classify(cells)
        if isinstance(values, Factor) and not _is_categorical(cells):
            _refuse_dates(values)
            _refuse_lookalikes(values, "If they do differ, put the column's name in factor().")
            if values.is_mostly_numbers():
                try:
                    self._convert(cells)
                except ColumnError as error:
                    raise ColumnError(f"{error} {_IF_CATEGORIES}", error.row) from None
                raise ColumnError(f"it holds numbers as text. Convert them. {_IF_CATEGORIES}")
        return values

    def _read(self, name: str, convert: Callable[[Any], Column]) -> Column:
        try:
            values = convert(self._column(self._position(name)))
        except ColumnError as error:
            place = "" if error.row is None else f", {self.locate(error.row)}"
            raise InputError(f"Column {name!r}{place}: {error}") from None
        count = len(values.codes if isinstance(values, Factor) else values)
        if self._first_read is None:
            self._first_read = name, count
        elif count != self._first_read[1]:
            other, rows = self._first_read
            raise InputError(
                f"The columns differ in length: {other!r} has {rows:,} rows "
                f"and {name!r} has {count:,}."
            )
        return values

    def _position(self, name: str) -> int:
        positions = self._positions.get(name) or self._positions.get(self.spelling(name))
        if positions is None:
            known = listing(map(repr, self.names), limit=20) or "none"
            raise InputError(f"The data have no column {name!r}. Their columns are {known}.")
        if len(positions) > 1:
            raise InputError(
                f"Columns {listing(p + 1 for p in positions)} of the data are all called {name!r}. "
                "Give them different names."
            )
        return positions[0]


def _is_categorical(cells: Any) -> bool:
    """Whether the user has declared the categories, which are then taken as they are."""
    return hasattr(getattr(cells, "dtype", None), "categories")


def _refuse_dates(factor: Factor) -> None:
    dates = [bool(DATE.fullmatch(level)) for level in factor.levels]
    if 2 * sum(dates) > len(dates):
        row = int(np.argmax(factor.spread(dates) > 0))
        example = factor.levels[factor.codes[row]]
        raise ColumnError(f"{example!r} is a date or a time. {DATES_ADVICE} {_IF_CATEGORIES}", row)


def _refuse_lookalikes(factor: Factor, advice: str) -> None:
    if pair := factor.lookalikes():
        usual, rare = sorted(map(factor.levels.index, pair), key=(-factor.counts()).item)
        raise ColumnError(
            f"{factor.levels[usual]!r} and {factor.levels[rare]!r} would be two categories. "
            f"Spell them alike. {advice}",
            int(np.argmax(factor.codes == rare)),
        )


@lru_cache(maxsize=64)
def _index(labels: tuple[object, ...]) -> tuple[tuple[str, ...], dict[str, list[int]]]:
    """Return the names for these labels, and the positions at which each stands."""
    names = tuple(str(label).strip() for label in labels)
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(name, []).append(position)
    return tuple(filter(None, names)), positions


def as_table(data: object, wanted: tuple[str, ...]) -> Table:
    """Return a path, a pandas or polars frame, a mapping or a structured array as a table.

    `wanted` are names that may be columns. They serve to find the header row of a file.
    """
    if isinstance(data, dict):
        return Table(tuple(data), tuple(data.values()).__getitem__)
    # Whoever holds a frame has imported its library, so there is no need to do so here.
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        # A Series takes 15 times as long to get as this private array, which may one day go.
        column = getattr(data, "_get_column_array", None) or (lambda i: data.iloc[:, i])
        return Table(tuple(data.columns.tolist()), column)
    if (polars := sys.modules.get("polars")) and isinstance(data, polars.DataFrame):
        return Table(tuple(data.columns), data.to_series)
    if isinstance(data, str | os.PathLike):
        from betahat.data.formats import read_table

        return read_table(Path(data), wanted)
    if isinstance(data, Mapping):
        return _by_label(data, tuple(data))
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _by_label(data, data.dtype.names)
    raise InputError(
        "The data must have named columns: a file's path, a pandas or polars DataFrame, a dict of "
        f"arrays or a structured array, not {type(data).__name__}."
    )


def _by_label(data: Any, labels: tuple[object, ...]) -> Table:
    return Table(labels, lambda position: data[labels[position]])
