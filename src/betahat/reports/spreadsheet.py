"""Write a table as CSV that is safe to open in a spreadsheet."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import polars as pl

from betahat.core.files import replacing

#: A spreadsheet takes text that begins so for a formula, even within quotes (OWASP, CSV injection).
_FORMULA = r"^(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])"
#: Where the separator is another, it may begin a cell in the middle of the text.
_INNER_FORMULA = r'([;\t\r\n][\s"]*)([=+\-@])'


def write_csv(columns: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Write the file whole or not at all. NaN becomes an empty cell."""
    names = _as_text(list(columns))
    frame = pl.DataFrame(dict(zip(names, map(_series, columns.values()), strict=True)))
    # Excel reads UTF-8 only after a byte-order mark, which other readers may not expect.
    texts = names, *frame.select(pl.col(pl.String)).get_columns()
    foreign = any(cells.str.contains(r"[^\x00-\x7f]").any() for cells in texts)
    with replacing(path) as draft, draft.open("wb") as file:
        frame.write_csv(file, include_bom=foreign)


def _series(values: Any) -> pl.Series:
    if values.dtype.kind in "OU":
        return _as_text(values.tolist()).replace("", None)
    return pl.Series(np.ascontiguousarray(values), nan_to_null=True)


def _as_text(cells: list[str]) -> pl.Series:
    """Return text that no spreadsheet would evaluate. An apostrophe marks it as text."""
    inner = pl.Series(cells, dtype=pl.String).str.replace_all(_INNER_FORMULA, "${1}'${2}")
    return inner.str.replace(_FORMULA, "'${1}")
