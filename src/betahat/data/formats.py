"""A file as a table. Its first bytes, and not its name, say what kind it is."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from betahat.core.errors import InputError
from betahat.data import text
from betahat.data.files import TextFile
from betahat.data.sources import Source, load
from betahat.data.table import Table

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(path: Path, wanted: Sequence[str]) -> Table:
    """Read delimited text, a workbook or a Parquet file."""
    source = load(path)
    mark = source.content[:4]
    if mark == b"PAR1":
        return _parquet(source)
    if mark in _WORKBOOKS:
        from betahat.data.sheets import read_sheet

        file: TextFile = read_sheet(source, wanted)
    else:
        file = TextFile(text.as_utf8(source), wanted)
    return Table(file.labels, file.column, file.to_numbers, file.locate, file.to_variable)


def _parquet(source: Source) -> Table:
    """Each column is decoded when it is asked for."""

    def collect(query: pl.LazyFrame) -> pl.DataFrame:
        try:
            return query.collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"{source.name} is not a sound Parquet file: {reason}") from None

    scan = pl.scan_parquet(source.readable, glob=False)
    return Table(
        tuple(collect(scan.head(0)).columns),
        lambda position: collect(scan.select(pl.nth(position))).to_series().alias(""),
        locate=lambda row: f"row {row + 1} of {source.name}",
    )
