"""Text files of columns, as people and instruments save them.

charset-normalizer decodes, CleverCSV finds the separator and polars splits the cells. A column
that is not plainly numbers stays text until it is asked for.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import or_
from typing import Any

import polars as pl

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array
from betahat.data import text
from betahat.data.cells import decimal_marks, parse_numbers
from betahat.data.columns import ColumnError
from betahat.data.factors import Factor, of_polars_text
from betahat.data.header import Heading, Row, by_position, find_heading, names_among
from betahat.data.names import folded
from betahat.data.sources import Content, Source

_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|avg|median|sd|stdev|std)\W*", re.I)
#: A whole number of 16 digits is not plain: it may be an identifier, which a float would round.
_PLAIN_NUMBER = re.compile(r"[-+]?(?![0-9]{16,}$)[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?")
#: Fewer than for numbers, since "none", "-" and "Na" may well be categories.
_MISSING_LABELS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", ".")


class TextFile:
    """The header and the cells of a file.

    Attributes:
        labels: the cells of the header.
        unit: what messages call a line.
    """

    unit = "line"

    def __init__(self, source: Source, wanted: Sequence[str]) -> None:
        self._name = source.name
        head = text.first_lines(source.content)
        self._separator = self._sniff(head, wanted)
        rows = self._split_head(head)
        self.labels, self._header_line, self._lines_above = self._heading(rows, wanted)
        sample = [row for row in rows if row.line > self._lines_above][:50]
        self._marks = self._likely_marks(sample)
        numbered = any(row.starts_with_number for row in sample)
        body = text.blank_comments(source.content, labels_possible=not numbered)
        self._all_rows = self._split_body(source.holding(body), self._plain(sample, wanted))
        self._kept = _filled_rows(self._all_rows)
        if not self._kept.any():
            raise InputError(f"{self._name} has no data below {self._names()}.")
        self._check_cells()
        self._check_no_summary()

    def column(self, position: int) -> pl.Series:
        """Return the cells of one column."""
        cells = self._all_rows.to_series(position)
        return cells if self._kept.all() else cells.filter(self._kept)

    def to_numbers(self, cells: pl.Series) -> Array:
        """Convert a column, taking the decimal mark from the rest of the file if need be."""
        if cells.dtype.is_float():
            return cells.to_numpy()
        return parse_numbers(cells, self._marks)

    def to_variable(self, cells: pl.Series) -> Array | Factor:
        """Convert a column to numbers if they are all that it holds, and else to categories."""
        try:
            return self.to_numbers(cells)
        except ColumnError:
            factor = of_polars_text(
                cells.str.strip_chars(' \t\r\N{NO-BREAK SPACE}"'), _MISSING_LABELS
            )
        # Alone, an F is more likely to be "female" than "false".
        initials = min(map(len, factor.levels), default=0) == 1 and factor.levels != ("F", "T")
        return factor if initials else factor.as_logical()

    def locate(self, row: int) -> str:
        """Say on which line a row of data starts."""
        index = self._kept.arg_true()[int(row)]
        above = self._all_rows.head(index).select(pl.col(pl.String))
        quoted_breaks = sum(int(cells.str.count_matches("\n").sum()) for cells in above)
        return f"{self.unit} {self._lines_above + 1 + index + quoted_breaks} of {self._name}"

    def _sniff(self, head: list[str], wanted: Sequence[str]) -> str:
        return text.sniff_separator(head, wanted)

    def _heading(self, rows: list[Row], wanted: Sequence[str]) -> Heading:
        heading = find_heading(rows, wanted)
        if heading is None:
            raise InputError(f"{self._name} is empty.")
        if heading.line is None and not by_position(wanted):
            raise InputError(
                f"{self._name} has no row of column names above its data, which start on "
                f"{self.unit} {heading.lines_above + 1}. Add one, or call the columns by their "
                f"positions: {listing(heading.labels)}."
            )
        return heading

    def _names(self) -> str:
        if self._header_line is None:
            return f"the {len(self.labels)} in other rows"
        return f"the {len(self.labels)} names on {self.unit} {self._header_line}"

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

    def _plain(self, sample: list[Row], wanted: Sequence[str]) -> set[int]:
        """Return the positions of the wanted columns that start with nothing but plain numbers."""
        names = names_among(self.labels, wanted)
        return {
            i
            for i, label in enumerate(self.labels)
            if folded(label) in names
            and all(
                _PLAIN_NUMBER.fullmatch(cell) for row in sample for cell in row.cells[i : i + 1]
            )
        }

    def _split_body(self, source: Source, plain: set[int]) -> pl.DataFrame:
        """Return a row for each line below the header, with one more cell than there are names."""
        content, separator = source.content, self._separator
        # A quotation mark that opens no cell stands for inches or seconds.
        quoted = text.holds(content, f'{separator}"') or text.holds(content, '\n"')
        if separator == " " and quoted:
            source = source.holding(text.squeeze_spaces(content))
        elif separator == " ":
            source, separator = source.holding(text.mark_ends_of_words(content)), text.END_OF_WORD

        split = partial(
            pl.read_csv,
            source.readable,
            skip_lines=self._lines_above,
            has_header=False,
            separator=separator,
            quote_char='"' if quoted else None,
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            raise_if_empty=False,
            glob=False,
        )
        schema = {str(i): pl.String for i in range(len(self.labels) + 1)}
        if (frame := self._with_numbers(split, schema, plain, content)) is not None:
            return frame
        try:
            return split(schema=schema)
        except pl.exceptions.PolarsError:
            lines = list(enumerate(bytes(content).split(b"\n"), 1))[self._lines_above :]
            place = next((f"Line {n} of " for n, line in lines if line.count(b'"') % 2), "")
            raise InputError(
                f'{place}{self._name} has a stray quotation mark ("). Remove it, or double it '
                "and put the whole cell in quotation marks."
            ) from None

    def _with_numbers(
        self, split: Callable[..., pl.DataFrame], schema: Any, plain: set[int], content: Content
    ) -> pl.DataFrame | None:
        """Convert the plain columns as they are split. Return None if any cell needs more care."""
        commas = self._marks == ","
        if not plain or (commas and text.holds(content, ".")):  # polars would take both marks
            return None
        gaps = None if self._separator == " " else dict.fromkeys(map(str, plain), "NA")
        schema = schema | {str(i): pl.Float64 for i in plain}
        try:
            frame = split(schema=schema, decimal_comma=commas, null_values=gaps)
        except pl.exceptions.PolarsError:
            return None
        # A row of NA is not a blank row.
        return frame if _filled_rows(frame).all() or not text.holds(content, "NA") else None

    def _check_cells(self) -> None:
        """Refuse rows whose cells cannot be matched to the names with certainty."""
        names = len(self.labels)
        if self._all_rows.to_series(names).count():
            self._refuse(
                _is_filled(self.column(names)),
                f"more cells than {self._names()}. Name every column, and put any cell that "
                f"holds a {self._separator!r} in quotation marks.",
            )
        if self._separator == " ":
            self._refuse(
                ~_is_filled(self.column(names - 1)),
                f"fewer cells than {self._names()}. Where spaces separate the columns, write NA "
                "for a missing value and quote any name of several words.",
            )

    def _check_no_summary(self) -> None:
        """Refuse a spreadsheet's closing row of totals, which would be fitted as one more point."""
        last_row = self._all_rows.row(-1 if self._kept[-1] else self._kept.arg_true()[-1])
        for position, cell in enumerate(last_row):
            if isinstance(cell, str) and _SUMMARY.fullmatch(cell.strip()):
                labelled = self.column(position).str.strip_chars() == cell.strip()
                if labelled.sum() == 1:
                    self._refuse(
                        labelled, f"the label {cell.strip()!r}. If it is a summary, remove it."
                    )

    def _refuse(self, faulty: pl.Series, problem: str) -> None:
        if faulty.any():
            place = self.locate(faulty.arg_true()[0])
            raise InputError(f"{place[0].upper()}{place[1:]} has {problem}")


def _is_filled(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        return cells.is_not_null()
    return (cells.str.strip_chars() != "").fill_null(False)


def _filled_rows(frame: pl.DataFrame) -> pl.Series:
    """Return which rows are not blank. One column settles most of them."""
    numbers = next((cells for cells in frame if cells.dtype.is_float()), None)
    filled = (frame[:, 0] >= "!").fill_null(False) if numbers is None else numbers.is_not_null()
    if filled.all():
        return filled
    doubtful = (~filled).arg_true()
    return filled.scatter(doubtful, reduce(or_, map(_is_filled, frame[doubtful])))
