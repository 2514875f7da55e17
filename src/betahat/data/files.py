"""Text files of columns, as people and instruments save them.

charset-normalizer decodes, CleverCSV finds the separator and polars splits the cells. They stay
text until their column is asked for.
"""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Sequence
from functools import reduce
from operator import or_
from pathlib import Path

import polars as pl

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.data import text
from betahat.data.cells import decimal_marks, parse_numbers
from betahat.data.columns import ColumnError
from betahat.data.factors import LOGICAL, Factor, of_polars_text
from betahat.data.header import Row, find_header

_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|avg|median|sd|stdev|std)\W*", re.I)
#: Fewer than for numbers, since "none", "-" and "Na" may well be categories.
_MISSING_LABELS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", ".")


class TextFile:
    """The header and the cells of a file.

    Attributes:
        labels: the cells of the header.
    """

    def __init__(self, path: str | os.PathLike[str], wanted: Sequence[str]) -> None:
        self._name = Path(path).name
        content = text.read_utf8(Path(path))
        head = text.first_lines(content)
        self._separator = text.sniff_separator(head, wanted)
        rows = self._split_head(head)
        found = find_header(rows, wanted)
        if found is None:
            problem = "has no row of column names above its data" if content.strip() else "is empty"
            raise InputError(f"{self._name} {problem}.")
        header, self._lines_above = found
        self.labels = tuple(header.cells[: header.width])
        sample = [row for row in rows if row.line > self._lines_above][:50]
        self._marks = self._likely_marks(sample)
        self._all_rows = self._split_body(self._tidy(content, sample))
        self._kept = _filled_rows(self._all_rows)
        self._check_shape(header.line)
        self._check_no_summary()

    def column(self, position: int) -> pl.Series:
        """Return the cells of one column."""
        return self._all_rows.to_series(position).filter(self._kept)

    def to_numbers(self, cells: pl.Series) -> Array:
        """Convert a column, taking the decimal mark from the rest of the file if need be."""
        return parse_numbers(cells, self._marks)

    def to_variable(self, cells: pl.Series) -> Array | Factor:
        """Convert a column to numbers if they are all that it holds, and else to categories."""
        try:
            return self.to_numbers(cells)
        except ColumnError:
            factor = of_polars_text(
                cells.str.strip_chars(' \t\r\N{NO-BREAK SPACE}"'), _MISSING_LABELS
            )
        capitals = LOGICAL if factor.levels == ("F", "T") else tuple(map(str.upper, factor.levels))
        if set(capitals) <= set(LOGICAL):
            return Factor(factor.codes, capitals).with_levels(LOGICAL)
        return factor

    def locate(self, row: int) -> str:
        """Say on which line a row of data starts."""
        index = self._kept.arg_true()[int(row)]
        above = self._all_rows.head(index)
        quoted_breaks = sum(int(cells.str.count_matches("\n").sum()) for cells in above)
        return f"line {self._lines_above + 1 + index + quoted_breaks} of {self._name}"

    def _likely_marks(self, rows: list[Row]) -> str:
        if self._separator == ",":
            return "."
        shown = decimal_marks(cell for row in rows for cell in row.cells)
        return shown if len(shown) == 1 else ".," if self._separator == ";" else "."

    def _split_head(self, head: list[str]) -> list[Row]:
        try:
            return list(text.split_rows(head, self._separator))
        except csv.Error as error:
            raise InputError(f"{self._name} is not a table: {error}.") from None

    def _tidy(self, content: bytes, sample: list[Row]) -> bytes:
        numbered = any(row.starts_with_number for row in sample)
        content = text.blank_comments(content, labels_possible=not numbered)
        return text.squeeze_spaces(content) if self._separator == " " else content

    def _split_body(self, content: bytes) -> pl.DataFrame:
        """Return a row for each line below the header, with one more cell than there are names."""
        # A quotation mark that opens no cell stands for inches or seconds.
        openings = (f'{self._separator}"'.encode(), b'\n"')
        quoted = b'"' in content and any(opening in content for opening in openings)
        try:
            return pl.read_csv(
                content,
                skip_lines=self._lines_above,
                has_header=False,
                separator=self._separator,
                quote_char='"' if quoted else None,
                schema={str(i): pl.String for i in range(len(self.labels) + 1)},
                missing_columns="insert",
                extra_columns="ignore",
                truncate_ragged_lines=True,
                raise_if_empty=False,
            )
        except pl.exceptions.PolarsError:
            lines = list(enumerate(content.split(b"\n"), 1))[self._lines_above :]
            place = next((f"Line {n} of " for n, line in lines if line.count(b'"') % 2), "")
            raise InputError(
                f'{place}{self._name} has a stray quotation mark ("). Remove it, or double it '
                "and put the whole cell in quotation marks."
            ) from None

    def _check_shape(self, header_line: int) -> None:
        """Refuse rows whose cells cannot be matched to the names with certainty."""
        if not self._kept.any():
            raise InputError(f"{self._name} has no data below the names on line {header_line}.")
        names = len(self.labels)
        if self._all_rows.to_series(names).count():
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

    def _check_no_summary(self) -> None:
        """Refuse a spreadsheet's closing row of totals, which would be fitted as one more point."""
        last_row = self._all_rows.row(self._kept.arg_true()[-1])
        for position, cell in enumerate(last_row):
            if cell and _SUMMARY.fullmatch(cell.strip()):
                labelled = self.column(position) == cell
                if labelled.sum() == 1:
                    self._refuse(labelled, f"the label {cell!r}. If it is a summary, remove it.")

    def _refuse(self, faulty: pl.Series, problem: str) -> None:
        if faulty.any():
            raise InputError(f"The row on {self.locate(faulty.arg_true()[0])} has {problem}")


def _is_filled(cells: pl.Series) -> pl.Series:
    return (cells.str.strip_chars() != "").fill_null(False)


def _filled_rows(frame: pl.DataFrame) -> pl.Series:
    """Return which rows are not blank."""
    filled = (frame.to_series(0) >= "!").fill_null(False)  # settles most rows, ten times as fast
    doubtful = (~filled).arg_true()
    return filled.scatter(doubtful, reduce(or_, map(_is_filled, frame[doubtful])))
