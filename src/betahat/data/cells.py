"""Numbers from cells of text: missing values, decimal commas, and the reason when there is none."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import polars as pl

from betahat.core.values import Array
from betahat.data.columns import DATE, DATES_ADVICE, ColumnError

#: In lower case. "n.d." and "<0.1" are not here: they say that a value is small, not unknown.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing", ".", "-", "--", "?")

#: What may surround a cell of a file without being part of it.
PADDING = ' \t\r\n\N{NO-BREAK SPACE}"'

_SIGN = "[-+\N{MINUS SIGN}]?"
_DECIMAL = re.compile(rf"{_SIGN}\d*([.,])\d+([eE]{_SIGN}\d+)?")
#: 1,250 and 1.250 may be a little over one, or a little over a thousand.
_MAYBE_THOUSANDS = re.compile(rf"{_SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}")
_GROUPED = re.compile(rf"{_SIGN}\d{{1,3}}([.,'\s]\d{{3}})+([.,]\d+)?")
#: For each decimal mark, the numbers whose other marks can only separate thousands.
_SURELY_GROUPED = {
    mark: rf"^{_SIGN}[1-9]\d{{0,2}}(([{other}]\d{{3}})+[{mark}]\d+|(['\s]\d{{3}})+([{mark}]\d+)?)$"
    for mark, other in (".,", ",.")
}
_MARK_NAMES = {".": "point", ",": "comma"}
_OTHER_SPELLINGS = {"\N{MINUS SIGN}": "-", "D": "e", "d": "e"}  # D is Fortran's exponent
_OTHER_SPELLINGS |= {chr(ord(c) + 0xFEE0): c for c in "0123456789.+-"}  # their full-width forms
_CELLS_AS_EVIDENCE = 100


def decimal_marks(cells: Iterable[str]) -> str:
    """Return those of "." and "," that some cell uses as a decimal mark beyond doubt."""
    certain = (cell for cell in map(str.strip, cells) if not _MAYBE_THOUSANDS.fullmatch(cell))
    return "".join(sorted(set(map(_mark_of, certain)), reverse=True))


def _mark_of(cell: str) -> str:
    if number := _DECIMAL.fullmatch(cell):
        return number[1]
    return next((mark for mark, form in _SURELY_GROUPED.items() if re.match(form, cell)), "")


def parse_numbers(column: pl.Series | Sequence[str], likely_marks: str = ".") -> Array:
    """Return the numbers in some text, with NaN for missing cells.

    `likely_marks` are the decimal marks to accept if the column does not show which it uses.
    """
    cells = pl.Series(column, dtype=pl.String)
    mark = _decimal_mark(cells, likely_marks)
    numbers = _parse_plain(cells, mark)
    if numbers.null_count() > cells.null_count():
        rows = (numbers.is_null() & cells.is_not_null()).arg_true()
        # Text shows in the first few, which spares tidying a whole column of it.
        for some in (rows.head(_CELLS_AS_EVIDENCE), rows.slice(_CELLS_AS_EVIDENCE)):
            if len(some):
                numbers.scatter(some, _parse_untidy(cells, some, mark))
    return numbers.to_numpy(writable=True)


def _parse_plain(cells: pl.Series, mark: str) -> pl.Series:
    """Return the numbers, and null for each cell that is not simply one with this decimal mark."""
    cell = pl.first()
    if cells.head(_CELLS_AS_EVIDENCE).str.contains("^ | $").any():
        cell = cell.str.strip_chars()
    if mark == ",":
        pointed = pl.first().str.contains(".", literal=True)
        cell = pl.when(~pointed).then(cell.str.replace(",", ".", literal=True))
    # As a lazy query, the work is shared among threads.
    query = cells.to_frame().lazy().select(cell.cast(pl.Float64, strict=False))
    return query.collect(engine="streaming").to_series()


def _parse_untidy(column: pl.Series, rows: pl.Series, mark: str) -> pl.Series:
    """Return the numbers in the rows that needed more care, or say why one of them has none."""
    cells = column.gather(rows).str.strip_chars(PADDING)
    missing = cells.str.to_lowercase().is_in(MISSING)
    tidy = cells.str.replace_many(_OTHER_SPELLINGS)
    ungrouped = tidy.str.replace_all(rf"[^-+\d{mark}]", "")
    numbers = _parse_plain(ungrouped.zip_with(tidy.str.contains(_SURELY_GROUPED[mark]), tidy), mark)
    faulty = (numbers.is_null() & ~missing).arg_true()
    if len(faulty):
        raise ColumnError(_diagnose(cells[faulty[0]], mark), rows[faulty[0]])
    return numbers


def _decimal_mark(cells: pl.Series, likely_marks: str) -> str:
    """Choose one mark for a column. A cell that has the other is then an error, never a guess."""
    if shown := decimal_marks(cells.head(_CELLS_AS_EVIDENCE).drop_nulls()):
        return shown[0]
    with_commas = cells.filter(cells.str.contains(",", literal=True)).head(_CELLS_AS_EVIDENCE)
    if with_commas.is_empty():
        return likely_marks[0]
    return "," if "," in likely_marks + decimal_marks(with_commas) else "."


def _diagnose(cell: str, mark: str) -> str:
    shown = repr(cell if len(cell) <= 40 else cell[:37] + "...")
    if _MAYBE_THOUSANDS.fullmatch(cell):
        whole, other, rest = re.split("([.,])", cell)
        return (
            f"{shown} is ambiguous, as its {_MARK_NAMES[other]} may mark decimals or thousands. "
            f"Write {whole}{mark}{rest} or {whole}{rest}."
        )
    if _DECIMAL.fullmatch(cell):
        return f"{shown} lacks the decimal {_MARK_NAMES[mark]} that the other rows use."
    if _GROUPED.fullmatch(cell):
        return f"{shown} has a thousands separator. Save the numbers without one."
    if DATE.fullmatch(cell):
        return f"{shown} is a date or a time. {DATES_ADVICE}"
    return f"{shown} is not a number. Correct it, or leave it empty or NA if the value is missing."
