"""Reading two columns of a million rows, beside pandas."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.timing import compare
from betahat.data.table import as_table

ROWS = 1_000_000


def read(path):
    table = as_table(path, ("y", "x"))
    return table.numbers("x"), table.numbers("y")


def cases():
    """Yield a label, how to write the file, and how pandas reads it when told its layout."""
    values = np.random.default_rng(0).normal(size=(ROWS, 8))
    wide = pl.DataFrame(values, schema=["x", "y", *"abcdef"])
    frame = wide.select("x", "y")
    short = partial(frame.write_csv, float_precision=4)
    yield "CSV, 4 decimals", short, pd.read_csv
    yield "CSV, 17 digits", frame.write_csv, pd.read_csv
    yield "CSV, 17 digits, 2 of 8 columns", wide.write_csv, pd.read_csv
    gaps = frame.with_columns(y=pl.when(pl.col.x < 3).then("y"))
    yield "CSV, 17 digits, with NA", partial(gaps.write_csv, null_value="NA"), pd.read_csv
    yield (
        "semicolons and decimal commas",
        partial(short, separator=";", decimal_comma=True),
        partial(pd.read_csv, sep=";", decimal=","),
    )
    top = "\N{BYTE ORDER MARK}# Run 7\n# at 20 °C\n"
    yield (
        "Windows, comments, an empty last line",
        lambda path: path.write_text(f"{top}{short()}\n", "utf-8", newline="\r\n"),
        partial(pd.read_csv, skiprows=2),
    )
    labelled = frame.with_columns(
        g=pl.when(pl.col.x < 0).then(pl.lit("low")).otherwise(pl.lit("high"))
    )
    yield (
        "quoted text, as R writes it",
        partial(labelled.write_csv, quote_style="non_numeric"),
        pd.read_csv,
    )
    yield (
        "aligned with spaces",
        partial(np.savetxt, X=values[:, :2], fmt="%12.5f", header="x y", comments=""),
        partial(pd.read_csv, sep=r"\s+"),
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.txt"
        for label, write, peer in cases():
            write(path)
            compare(label, {"betahat": partial(read, path), "pandas": partial(peer, path)})
