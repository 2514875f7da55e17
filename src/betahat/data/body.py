"""The lines below a file's header, split into cells by polars."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property, reduce
from operator import or_
from typing import Any, NamedTuple

import polars as pl

from betahat.core.errors import InputError
from betahat.data import text
from betahat.data.sources import Source


class Layout(NamedTuple):
    """What the top of a file shows about the rest.

    Attributes:
        width: the number of names.
        marks: the likely decimal marks.
        plain: for each column that starts with plain numbers, how it writes a missing one.
    """

    separator: str
    lines_above: int
    width: int
    marks: str
    plain: Mapping[int, str]


class Body:
    """The rows that are not blank. They have one more cell than there are names.

    Plain columns are converted as they are split, unless some cell needs more care. The columns
    that are not `wanted` are split only if they are asked for after all.
    """

    def __init__(self, source: Source, layout: Layout, wanted: Collection[int]) -> None:
        content, self._layout, self._separator = source.content, layout, layout.separator
        start = max(text.start_of_line(content, layout.lines_above) - 1, 0)
        # A quotation mark that opens no cell stands for inches or seconds.
        self._quoted = any(text.holds(content, f'{c}"', start) for c in (self._separator, "\n"))
        self._commas = layout.marks == ","
        # Told of decimal commas, polars would take points too.
        self._plain = {} if self._commas and text.holds(content, ".", start) else layout.plain
        if self._separator == " " and self._quoted:
            source = source.holding(text.squeeze_spaces(content))
        elif self._separator == " ":
            source = source.holding(text.mark_ends_of_words(content))
            self._separator = text.END_OF_WORD
        self._source, self._all = source, range(layout.width + 1)
        # A stray quotation mark in any column can swallow rows, so none is then passed over.
        first = self._all if self._quoted else sorted({*wanted, layout.width})
        self._frame = self._split(first, numeric=wanted)
        self._kept = self._filled_rows()

    def __len__(self) -> int:
        return self._frame.height if self._kept is None else int(self._kept.sum())

    def column(self, position: int) -> pl.Series:
        """Return the cells of one column, as floats or as text."""
        if str(position) not in self._frame.columns:
            self._frame = self._split(self._all, numeric=self._all)
        return self._unless_blank(self._frame[str(position)])

    def text_column(self, position: int) -> pl.Series:
        """Return the cells of one column as they are written."""
        return self._unless_blank(self._as_text[str(position)])

    def line_of(self, row: int) -> int:
        """Return the number of the line on which a row starts."""
        index = row if self._kept is None else self._kept.arg_true()[row]
        above = self._frame.head(index).select(pl.col(pl.String)) if self._quoted else ()
        breaks = sum(int(cells.str.count_matches("\n").sum()) for cells in above)
        return int(self._layout.lines_above + 1 + index + breaks)

    def _unless_blank(self, cells: pl.Series) -> pl.Series:
        return cells if self._kept is None else cells.filter(self._kept)

    @cached_property
    def _as_text(self) -> pl.DataFrame:
        return self._split(self._all, numeric=())

    def _filled_rows(self) -> pl.Series | None:
        """Return which rows are not blank, or None if none is."""
        if any(cells.dtype.is_float() and not cells.null_count() for cells in self._frame):
            return None
        filled = _any_filled(self._frame)
        if filled.all():
            return None
        ending = text.empty_lines_at_end(self._source.content)
        if not filled.head(len(filled) - ending).all():  # an NA, or another column, may fill some
            doubtful = (~filled).arg_true()
            filled.scatter(doubtful, _any_filled(self._as_text[doubtful]))
        return filled

    def _split(self, positions: Collection[int], numeric: Collection[int]) -> pl.DataFrame:
        plain = {str(i): gap for i, gap in self._plain.items() if i in numeric}
        try:
            return self._read(positions, plain)
        except pl.exceptions.PolarsError:
            if plain:
                return self._split(positions, numeric=())
        lines = list(enumerate(bytes(self._source.content).split(b"\n"), 1))
        odd = (n for n, line in lines[self._layout.lines_above :] if line.count(b'"') % 2)
        place = next((f"Line {n} of " for n in odd), "")
        raise InputError(
            f'{place}{self._source.name} has a stray quotation mark ("). Remove it, or double it '
            "and put the whole cell in quotation marks."
        )

    def _read(self, positions: Collection[int], plain: dict[str, str]) -> pl.DataFrame:
        schema: Any = {str(i): pl.Float64 if str(i) in plain else pl.String for i in self._all}
        if plain:  # the spare cells should be empty, and take the least room as truth values
            schema[str(self._layout.width)] = pl.Boolean
        query = pl.scan_csv(
            self._source.readable,
            schema=schema,
            skip_lines=self._layout.lines_above,
            has_header=False,
            separator=self._separator,
            quote_char='"' if self._quoted else None,
            decimal_comma=self._commas,
            # Between spaces, a null must mean that the row is short.
            null_values=None if self._layout.separator == " " else plain or None,
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            raise_if_empty=False,
            glob=False,
        )
        return (query if positions is self._all else query.select(map(str, positions))).collect()


def is_filled(cells: pl.Series) -> pl.Series:
    """Say which cells hold anything."""
    if cells.dtype != pl.String or not cells.count():
        return cells.is_not_null()
    return (cells.str.strip_chars() != "").fill_null(False)


def _any_filled(frame: pl.DataFrame) -> pl.Series:
    """Say which rows hold anything. The first column settles most of them, so it goes alone."""
    first = frame.to_series()
    filled = first.is_not_null() if first.dtype.is_float() else (first >= "!").fill_null(False)
    if filled.all():
        return filled
    doubtful = (~filled).arg_true()
    return filled.scatter(doubtful, reduce(or_, map(is_filled, frame[doubtful])))
