"""Text files of columns, as people and instruments save them.

charset-normalizer decodes, CleverCSV finds the separator and polars splits the cells. They stay
text until their column is asked for.
"""

from __future__ import annotations

import csv
import os
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.data.cells import decimal_marks, parse_numbers
from betahat.data.header import Row, find_header
from betahat.data.text import blank_comments, read_text, sniff_separator, split_rows, squeeze_spaces

#: The header must lie within so many lines and characters of the top.
_HEAD_LINES, _HEAD_CHARACTERS = 500, 1_000_000


class TextFile:
    """The header and the cells of a file.

    Attributes:
        labels: the cells of the header.
    """

    def __init__(self, path: str | os.PathLike[str], wanted: Sequence[str]) -> None:
        self._name = Path(path).name
        text = read_text(Path(path))
        head = text[:_HEAD_CHARACTERS].split("\n", _HEAD_LINES)[:-1]
        self._separator = sniff_separator(head, wanted)
        rows = self._split_head(head)
        found = find_header(rows, wanted)
        if found is None:
            problem = "has no row of column names above its data" if text.strip() else "is empty"
            raise InputError(f"{self._name} {problem}.")
        header, self._lines_above = found
        self.labels = tuple(header.cells[: header.width])
        self._marks = self._likely_marks([row for row in rows if row.line > self._lines_above])
        start = sum(len(line) + 1 for line in head[: self._lines_above])
        self._all_rows = self._split_body(text[start - 1 :])
        self._kept = _filled_rows(self._all_rows)
        self._check_shape(header.line)

    def column(self, position: int) -> pl.Series:
        """Return the cells of one column."""
        return self._all_rows.to_series(position).filter(self._kept)

    def to_numbers(self, cells: pl.Series) -> Array:
        """Convert a column, taking the decimal mark from the rest of the file if need be."""
        return parse_numbers(cells, self._marks)

    def locate(self, row: int) -> str:
        """Say on which line a row of data starts."""
        index = self._kept.arg_true()[int(row)]
        above = self._all_rows.head(index)
        quoted_breaks = sum(int(cells.str.count_matches("\n").sum()) for cells in above)
        return f"line {self._lines_above + 1 + index + quoted_breaks} of {self._name}"

    def _likely_marks(self, rows: list[Row]) -> str:
        if self._separator == ",":
            return "."
        shown = decimal_marks(cell for row in rows[:50] for cell in row.cells)
        return shown if len(shown) == 1 else ".," if self._separator == ";" else "."

    def _split_head(self, head: list[str]) -> list[Row]:
        try:
            return list(split_rows(head, self._separator))
        except csv.Error as error:
            raise InputError(f"{self._name} is not a table: {error}.") from None

    def _split_body(self, body: str) -> pl.DataFrame:
        """Return a row for each line after the first, and one more column than there are names."""
        body = blank_comments(body)
        if self._separator == " ":
            body = squeeze_spaces(body)
        # A quotation mark that opens no cell stands for inches or seconds.
        quoted = '"' in body and (f'{self._separator}"' in body or '\n"' in body)
        header = self._separator.join(map(str, range(len(self.labels) + 1)))
        try:
            return pl.read_csv(
                (header + body).encode(),
                separator=self._separator,
                quote_char='"' if quoted else None,
                infer_schema=False,
                truncate_ragged_lines=True,
            )
        except pl.exceptions.PolarsError:
            lines = enumerate(body.split("\n"), self._lines_above)
            place = next((f"Line {n} of " for n, line in lines if line.count('"') % 2), "")
            raise InputError(
                f'{place}{self._name} has a stray quotation mark ("). Remove it, or double it '
                "and put the whole cell in quotation marks."
            ) from None

    def _check_shape(self, header_line: int) -> None:
        """Refuse rows whose cells cannot be matched to the names with certainty."""
        if not self._kept.any():
            raise InputError(f"{self._name} has no data below the names on line {header_line}.")
        names = len(self.labels)
        self._refuse(
            _is_filled(self.column(names)),
            f"more cells than the {names} names on line {header_line}. Name every column, and "
            f"put any cell that holds a {self._separator!r} in quotation marks.",
        )
        if self._separator == " ":
            self._refuse(
                self.column(names - 1).is_null(),
                f"fewer cells than the {names} names on line {header_line}. Where spaces separate "
                "the columns, write NA for a missing value and quote any name of several words.",
            )

    def _refuse(self, faulty: pl.Series, problem: str) -> None:
        if faulty.any():
            raise InputError(f"The row on {self.locate(faulty.arg_true()[0])} has {problem}")


def _is_filled(cells: pl.Series) -> pl.Series:
    return (cells.str.strip_chars() != "").fill_null(False)


def _filled_rows(frame: pl.DataFrame) -> pl.Series:
    """Return which rows are not blank."""
    filled = _is_filled(frame.to_series(0))
    for cells in frame.get_columns()[1:]:
        if not filled.all():
            filled |= _is_filled(cells)
    return filled
