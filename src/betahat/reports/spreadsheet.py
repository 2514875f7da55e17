"""Write a table as CSV that is safe to open in a spreadsheet."""

from __future__ import annotations

import os
import re
from typing import Any

import numpy as np
import polars as pl

from betahat.core.files import replacing

#: A spreadsheet takes text that begins so for a formula, even within quotes (OWASP, CSV injection).
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
#: Where the separator is another, it may begin a cell in the middle of the text.
_INNER_FORMULA = re.compile(r"([;\t\r\n][\s\"]*)(?=[=+\-@])")


def as_text(cell: str) -> str:
    """Return text that no spreadsheet would evaluate. An apostrophe marks it as text."""
    return "'" * bool(_FORMULA.match(cell)) + _INNER_FORMULA.sub(r"\1'", cell)


def write_csv(columns: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Write the file whole or not at all. NaN becomes an empty cell."""
    frame = pl.DataFrame([_series(as_text(name), values) for name, values in columns.items()])
    # Excel reads UTF-8 only after a byte-order mark, which other readers may not expect.
    foreign = any(not text.isascii() for text in _texts(frame))
    with replacing(path) as draft, draft.open("wb") as file:
        frame.write_csv(file, include_bom=foreign)


def _series(name: str, values: Any) -> pl.Series:
    if values.dtype.kind not in "OU":
        return pl.Series(name, np.ascontiguousarray(values), nan_to_null=True)
    series = pl.Series(name, values.tolist(), pl.String)
    return series.replace({text: as_text(text) or None for text in series.unique()})


def _texts(frame: pl.DataFrame) -> list[str]:
    textual = frame.select(pl.col(pl.String)).get_columns()
    return [*frame.columns, *(text for series in textual for text in series.drop_nulls().unique())]
