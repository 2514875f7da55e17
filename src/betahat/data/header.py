"""Find the row of column names among the titles, settings and units at the top of a file."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from betahat.data.cells import MISSING
from betahat.data.names import folded

#: Digits and no letters. Loose, so that a faulty number is reported, not skipped as a unit.
_NUMERIC = re.compile(r"[\W\d]*\d[\W\d]*([eEdD]\W?\d+)?|[-+]?(inf|Inf)\w*")
#: Instruments and Origin write a row of units under the names, and sometimes one of remarks.
_MAX_UNIT_ROWS = 2
ROWS_AS_EVIDENCE = 50
_BY_POSITION = re.compile(r"[Vv][1-9][0-9]*")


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
        if self.has_number:
            return True
        words = {cell.lower() for cell in self.cells if cell.strip("-")}  # "-" is "no unit"
        return bool(words) and words.issubset(MISSING)

    @property
    def starts_with_number(self) -> bool:
        return not self.commented and bool(re.match(r"[-+.]?\d", self.cells[0]))

    @property
    def width(self) -> int:
        """The number of cells, without the empty ones with which spreadsheets pad a row."""
        return max(i for i, cell in enumerate(self.cells) if cell) + 1


class Header(NamedTuple):
    """A row that may hold the names of the columns."""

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


class Heading(NamedTuple):
    """The names of the columns, and the number of lines above the data.

    Attributes:
        line: that of the names, or None if the file has none.
    """

    labels: tuple[str, ...]
    line: int | None
    lines_above: int


def names_among(cells: Iterable[str], wanted: Iterable[str]) -> frozenset[str]:
    """Return the wanted names that these cells hold, in any letter case."""
    return frozenset(map(folded, wanted)).intersection(map(folded, cells))


def find_heading(rows: Sequence[Row], wanted: Sequence[str]) -> Heading | None:
    """Return the header's names or, if there is none, V1, V2 and so on, as R calls them."""
    header = find_header(rows, wanted)
    doubtful = header is None or not _is_convincing(header, by_position(wanted))
    bare = _without_header(rows) if doubtful else None
    if bare or header is None:
        return bare
    row = header.row
    return Heading(tuple(row.cells[: row.width]), row.line, [row, *header.units][-1].line)


def by_position(wanted: Sequence[str]) -> bool:
    """Whether any of these names is one for a column of a file that has no header."""
    return any(map(_BY_POSITION.fullmatch, wanted))


def _is_convincing(header: Header, by_position: bool) -> bool:
    """Whether a row is more than a title, or a row of data with a label such as "a"."""
    row, data = header.row, header.first_data
    if by_position:
        return len(header.names) > row.has_number
    return bool(header.names) or (data is not None and data.width <= row.width)


def _without_header(rows: Sequence[Row]) -> Heading | None:
    """Skip comments and titles, but nothing with the shape or the numbers of a row of data."""
    width = max((row.width for row in rows if row.is_data), default=0)
    kept = (row for row in rows if not row.commented and (row.is_data or row.width == width))
    first = next(kept, None)
    if first is None or not first.is_data:
        return None
    return Heading(tuple(f"V{i + 1}" for i in range(width)), None, first.line - 1)


def find_header(rows: Sequence[Row], wanted: Sequence[str]) -> Header | None:
    """Return the row that holds the most of the `wanted` names and has data beneath it."""
    sought = frozenset(map(folded, wanted))
    best: Header | None = None
    for i, row in enumerate(rows):
        if best and best.names and len(row.cells) <= len(best.names) and row.has_number:
            continue  # the usual row of data, which cannot hold as many names
        names = sought.intersection(map(folded, row.cells))
        if not names and (row.is_data or (best and best.names)):
            continue
        candidate = Header(row, names, *_what_follows(rows[i + 1 :]))
        if best is None or candidate.merit > best.merit or _repeats(candidate, best):
            best = candidate
    return best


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
        for other in below[:ROWS_AS_EVIDENCE]
        if len(other.cells) == len(row.cells)
        for i, word in words
    )


def _repeats(later: Header, earlier: Header) -> bool:
    """Whether the earlier row was only a title that names the same columns of the same data."""
    same = (later.names, later.first_data) == (earlier.names, earlier.first_data)
    return same and later.merit == earlier.merit and bool(later.names or earlier.row.commented)
