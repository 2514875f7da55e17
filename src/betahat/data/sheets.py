"""Workbooks. calamine reads the cells, and a sheet is then read as the CSV file that it makes."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.data import text
from betahat.data.files import TextFile
from betahat.data.header import find_header, names_among
from betahat.data.sources import Source


class Sheet(TextFile):
    """A sheet, in which each cell has its place, so that a remark may stand beside the table."""

    unit = "row"

    def _sniff(self, head: list[str], wanted: Sequence[str]) -> str:
        return ","

    def _check_cells(self) -> None:
        pass


def read_sheet(source: Source, wanted: Sequence[str]) -> Sheet:
    """Return the sheet that was asked for, or else the only one with the wanted columns."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(source.content))
        name = _asked_for(book, source) if source.sheet else _choose(book, source, wanted)
        content = _as_csv(book, name)
    except CalamineError as error:
        raise InputError(f"{source.name} cannot be read as a spreadsheet: {error}.") from None
    return Sheet(Source(f"sheet {name!r} of {source.name}", content), wanted)


def _asked_for(book: CalamineWorkbook, source: Source) -> str:
    for name in book.sheet_names:
        if names_among([name], [str(source.sheet)]):
            return name
    known = listing(map(repr, book.sheet_names), limit=20)
    raise InputError(f"{source.name} has no sheet {source.sheet!r}. Its sheets are {known}.")


def _choose(book: CalamineWorkbook, source: Source, wanted: Sequence[str]) -> str:
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    names = [each.name for each in book.sheets_metadata if (each.typ, each.visible) == shown]
    if len(names) == 1:
        return names[0]
    found: dict[str, frozenset[str]] = {}
    for name in names:
        head = text.first_lines(_as_csv(book, name, text.HEAD_LINES), wanted)
        rows = list(text.split_rows(head, ","))
        if rows:
            header = find_header(rows, wanted)
            found[name] = header.names if header and header.first_data else frozenset()
    if not found:
        raise InputError(f"{source.name} is empty.")
    # A sheet of results may hold the names of the parameters, but not that of the response.
    enough = min(2, max(map(len, found.values())))
    likely = [name for name, held in found.items() if len(held) >= enough]
    likely = [name for name in likely if names_among(found[name], wanted[:1])] or likely
    if len(likely) > 1:
        raise InputError(
            f"The data could be on any of the sheets {listing(map(repr, likely), limit=20)} of "
            f'{source.name}. Name one after the path, as in "{source.name}#{likely[0]}".'
        )
    return likely[0]


def _as_csv(book: CalamineWorkbook, name: str, count: int | None = None) -> bytes:
    """Write a line for each row, with all the digits of its numbers."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    rows = sheet.to_python(skip_empty_area=False, nrows=count, preserve_errors=True)
    lines = io.StringIO()
    csv.writer(lines, lineterminator="\n").writerows(map(_as_text, row) for row in rows)
    return lines.getvalue().encode()


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, CellError):
        return cell.value
    return " ".join(str(cell).splitlines())
