"""Find the row of column names among the titles, settings and units at the top of a file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from betahat.data.cells import MISSING

#: Digits and no letters. Loose, so that a faulty number is reported, not skipped as a unit.
_NUMERIC = re.compile(r"[\W\d]*\d[\W\d]*([eEdD]\W?\d+)?|[-+]?(inf|Inf)\w*")
#: Instruments and Origin write a row of units under the names, and sometimes one of remarks.
_MAX_UNIT_ROWS = 2
_ROWS_AS_EVIDENCE = 100


class Row(NamedTuple):
    """The cells of a row that is not blank, and the number of the line on which it ends."""

    cells: list[str]
    line: int
    commented: bool

    @property
    def has_number(self) -> bool:
        return not self.commented and any(map(_NUMERIC.fullmatch, self.cells))

    @property
    def is_data(self) -> bool:
        words = {cell.lower() for cell in self.cells if cell.strip("-")}  # "-" is "no unit"
        return self.has_number or (bool(words) and words.issubset(MISSING))

    @property
    def starts_with_number(self) -> bool:
        return not self.commented and bool(re.match(r"[-+.]?\d", self.cells[0]))

    @property
    def width(self) -> int:
        """The number of cells, without the empty ones with which spreadsheets pad a row."""
        return max(i for i, cell in enumerate(self.cells) if cell) + 1


class _Candidate(NamedTuple):
    """A row that may be the header."""

    row: Row
    names: frozenset[str]  # the wanted names that it holds
    units: list[Row]
    first_data: Row | None

    @property
    def merit(self) -> tuple[bool, int, bool]:
        data, row = self.first_data, self.row
        fits = data is not None and (len(data.cells) == len(row.cells) or data.width == row.width)
        # A title may mention more of the names than the header does, but has another shape.
        return fits and bool(self.names), len(self.names), fits


def find_header(rows: Sequence[Row], wanted: Sequence[str]) -> tuple[Row, int] | None:
    """Return the header, and the number of the last line before the data.

    The header is the row that holds the most of the `wanted` names and has data beneath it.
    """
    folded = frozenset(name.casefold() for name in wanted)
    best: _Candidate | None = None
    for i, row in enumerate(rows):
        names = folded.intersection(cell.casefold() for cell in row.cells)
        if not names and (row.is_data or (best and best.names)):
            continue
        candidate = _Candidate(row, names, *_what_follows(rows[i + 1 :]))
        if best is None or candidate.merit > best.merit or _repeats(candidate, best):
            best = candidate
    return None if best is None else (best.row, [best.row, *best.units][-1].line)


def _what_follows(rows: Sequence[Row]) -> tuple[list[Row], Row | None]:
    """Return the rows of units and the first row of data, if these rows begin that way."""
    units: list[Row] = []
    for i, row in enumerate(rows):
        if row.commented:
            continue
        if row.is_data or _has_category(row, rows[i + 1 :]):
            return units, row
        units.append(row)
        if len(units) > _MAX_UNIT_ROWS:
            break
    return [], None


def _has_category(row: Row, below: Sequence[Row]) -> bool:
    """Whether a word of this row recurs beneath it, which no unit would."""
    words = [(i, cell) for i, cell in enumerate(row.cells) if cell.lower() not in MISSING]
    return any(
        other.cells[i] == word
        for other in below[:_ROWS_AS_EVIDENCE]
        if len(other.cells) == len(row.cells)
        for i, word in words
    )


def _repeats(later: _Candidate, earlier: _Candidate) -> bool:
    """Whether the earlier row was only a title that names the same columns of the same data."""
    same = (later.names, later.first_data) == (earlier.names, earlier.first_data)
    return same and later.merit == earlier.merit and bool(later.names or earlier.row.commented)
