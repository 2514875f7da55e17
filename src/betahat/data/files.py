"""Text files of columns, as people and instruments save them.

charset-normalizer decodes, CleverCSV finds a separator that is in doubt, and polars splits the
cells. A column that is not plainly numbers stays text until it is asked for.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from itertools import filterfalse

import polars as pl

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array
from betahat.data import text
from betahat.data.body import Body, Layout, is_filled
from betahat.data.cells import PADDING, decimal_marks, parse_numbers
from betahat.data.columns import ColumnError
from betahat.data.factors import Factor, factorize_polars, of_labels
from betahat.data.header import (
    ROWS_AS_EVIDENCE,
    Heading,
    Row,
    by_position,
    find_heading,
    names_among,
)
from betahat.data.names import folded
from betahat.data.sources import Source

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
        head = text.first_lines(source.content, wanted)
        self._separator = self._sniff(head, wanted)
        rows = self._split_head(head)
        self.labels, self._header_line, lines_above = self._heading(rows, wanted)
        sample = [row for row in rows if row.line > lines_above][:ROWS_AS_EVIDENCE]
        self._marks = self._likely_marks(sample)
        numbered = any(row.starts_with_number for row in sample)
        content = text.blank_comments(source.content, lines_above, labels_possible=not numbered)
        width = len(self.labels)
        layout = Layout(self._separator, lines_above, width, self._marks, _plain(sample, width))
        self._body = Body(source.holding(content), layout, self._positions(wanted))
        if not self._body:
            raise InputError(f"{self._name} has no data below {self._names()}.")
        self._check_cells()
        if not (last := text.last_line(content)) or _SUMMARY.search(last):
            self._check_no_summary()

    def column(self, position: int) -> pl.Series:
        """Return the cells of one column."""
        return self._body.column(position)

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
            codes, labels = factorize_polars(cells)
        factor = of_labels(codes, [label.strip(PADDING) for label in labels], _MISSING_LABELS)
        # Alone, an F is more likely to be "female" than "false".
        initials = min(map(len, factor.levels), default=0) == 1 and factor.levels != ("F", "T")
        return factor if initials else factor.as_logical()

    def locate(self, row: int) -> str:
        """Say on which line a row of data starts."""
        return f"{self.unit} {self._body.line_of(int(row))} of {self._name}"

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

    def _positions(self, wanted: Sequence[str]) -> list[int]:
        """Return the wanted columns and, between spaces, the last, which shows a short row."""
        names, last = names_among(self.labels, wanted), len(self.labels) - 1
        found = [i for i, label in enumerate(self.labels) if folded(label) in names]
        return [*found, last] if self._separator == " " or not found else found

    def _check_cells(self) -> None:
        """Refuse rows whose cells cannot be matched to the names with certainty."""
        names = len(self.labels)
        if (spare := self.column(names)).count():
            self._refuse(
                is_filled(spare),
                f"more cells than {self._names()}. Name every column, and put any cell that "
                f"holds a {self._separator!r} in quotation marks.",
            )
        if self._separator == " ":
            self._refuse(
                ~is_filled(self.column(names - 1)),
                f"fewer cells than {self._names()}. Where spaces separate the columns, write NA "
                "for a missing value and quote any name of several words.",
            )

    def _check_no_summary(self) -> None:
        """Refuse a spreadsheet's closing row of totals, which would be fitted as one more point."""
        for cells in map(self._body.text_column, range(len(self.labels) + 1)):
            if _SUMMARY.fullmatch(last := (cells[-1] or "").strip()):
                labelled = cells.str.strip_chars() == last
                if labelled.sum() == 1:
                    self._refuse(labelled, f"the label {last!r}. If it is a summary, remove it.")

    def _refuse(self, faulty: pl.Series, problem: str) -> None:
        if faulty.any():
            place = self.locate(faulty.arg_true()[0])
            raise InputError(f"{place[0].upper()}{place[1:]} has {problem}")


def _plain(sample: list[Row], width: int) -> dict[int, str]:
    """Return the columns that hold plain numbers here, each with its word for a missing one."""
    found = {}
    for i in range(width):
        cells = (cell for row in sample for cell in row.cells[i : i + 1] if cell)
        words = set(filterfalse(_PLAIN_NUMBER.fullmatch, cells)) or {"NA"}
        if len(words) == 1 and (word := words.pop()) in _MISSING_LABELS:
            found[i] = word
    return found
