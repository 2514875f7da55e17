"""Numbers from cells of text: missing values, decimal commas, and the reason when there is none."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import polars as pl

from betahat.core.values import Array
from betahat.data.columns import DATES_ADVICE, ColumnError

#: In lower case. "n.d." and "<0.1" are not here: they say that a value is small, not unknown.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing", ".", "-", "--", "?")

_SIGN = "[-+\N{MINUS SIGN}]?"
_DECIMAL = re.compile(rf"{_SIGN}\d*([.,])\d+([eE]{_SIGN}\d+)?")
#: 1,250 and 1.250 may be a little over one, or a little over a thousand.
_MAYBE_THOUSANDS = re.compile(rf"{_SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}")
_GROUPED = re.compile(rf"{_SIGN}\d{{1,3}}([.,'\s]\d{{3}})+([.,]\d+)?")
_DATE = re.compile(r"\d+[-/.]\w+[-/.]\d+\b.*|.*\d:\d\d.*")
_MARK_NAMES = {".": "point", ",": "comma"}
_CELLS_AS_EVIDENCE = 200


def decimal_marks(cells: Iterable[str]) -> str:
    """Return those of "." and "," that some cell uses as a decimal mark beyond doubt."""
    numbers = (_DECIMAL.fullmatch(c) for c in cells if not _MAYBE_THOUSANDS.fullmatch(c))
    return "".join(sorted({number[1] for number in numbers if number}, reverse=True))


def parse_numbers(column: pl.Series | Sequence[str], likely_marks: str = ".") -> Array:
    """Return the numbers in some text, with NaN for missing cells.

    `likely_marks` are the decimal marks to accept if the column does not show which it uses.
    """
    cells = pl.Series(column, dtype=pl.String)
    numbers = cells.cast(pl.Float64, strict=False)
    if "." not in likely_marks or numbers.null_count() > cells.null_count():
        numbers = _parse_untidy(cells.str.strip_chars(), likely_marks)
    return numbers.to_numpy(writable=True)


def _parse_untidy(cells: pl.Series, likely_marks: str) -> pl.Series:
    mark = _decimal_mark(cells, likely_marks)
    # Swapped, so that the other mark spoils the number and is reported.
    swaps = {",": ".", ".": ","} if mark == "," else {}
    tidy = cells.str.replace_many(swaps) if swaps else cells
    numbers = tidy.cast(pl.Float64, strict=False)
    rows = (numbers.is_null() & cells.is_not_null()).arg_true()
    rows = rows.filter(~cells.gather(rows).str.to_lowercase().is_in(MISSING))
    respelled = tidy.gather(rows).str.replace_many(
        {"\N{MINUS SIGN}": "-", "D": "e", "d": "e", '"': ""}  # D is Fortran's exponent
    )
    rescued = respelled.cast(pl.Float64, strict=False)
    if rescued.has_nulls():
        row = rows.filter(rescued.is_null())[0]
        raise ColumnError(_diagnose(cells[row], mark), row)
    return numbers.scatter(rows, rescued)


def _decimal_mark(cells: pl.Series, likely_marks: str) -> str:
    samples = [
        cells.filter(cells.str.contains(mark, literal=True)).head(_CELLS_AS_EVIDENCE).to_list()
        for mark in ".,"
    ]
    if shown := decimal_marks(samples[0] + samples[1]):
        return shown[0]
    return "," if likely_marks == "," or ("," in likely_marks and samples[1]) else "."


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
    if _DATE.fullmatch(cell):
        return f"{shown} is a date or a time. {DATES_ADVICE}"
    return f"{shown} is not a number. Correct it, or leave it empty or NA if the value is missing."
