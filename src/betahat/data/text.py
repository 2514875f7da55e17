"""From a file's bytes to its text, its separator and its first rows."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import charset_normalizer
import clevercsv
import polars as pl

from betahat.core.errors import InputError
from betahat.data.header import Row

#: In order of preference. One "°C" in a file of digits is too little to choose among more.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_OTHER_FORMATS = {
    b"PK\x03\x04": "a spreadsheet or a zip archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"PAR1": "a Parquet file",
    b"\x1f\x8b": "compressed",
}
_LINES_TO_SNIFF = 30

_HASH = r"[ \t]*#(?![A-Z/0]+[!?]|N/A)"  # "#N/A" and "#DIV/0!" are a spreadsheet's cells
_NOT_A_LABEL = r"(?!\w+[,;\t|])"  # "#3,0.5" may be a row about sample #3


def read_text(path: Path) -> str:
    """Return a file's text, with a line feed at the end of every line."""
    if str(path) == "-":
        raise InputError("Data cannot be read from standard input. Give the path of a file.")
    try:
        raw = path.expanduser().read_bytes()
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"The data file {str(path)!r} cannot be read: {reason}.") from None
    kind = next((kind for mark, kind in _OTHER_FORMATS.items() if raw.startswith(mark)), None)
    if kind:
        raise InputError(f"{path.name} is {kind}. Save it as CSV, or load it into a data frame.")
    # The threshold and the ranking are made for prose, and a table looks like noise to them.
    readings = charset_normalizer.from_bytes(raw, cp_isolation=_ENCODINGS, threshold=10)
    reading = min(readings, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if reading is None or "\0" in (text := str(reading)):
        raise InputError(f"{path.name} is not text in a known encoding. Save it as UTF-8 CSV.")
    if "\r" in text:
        text = io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
    return text if text.endswith("\n") else text + "\n"


def sniff_separator(lines: Sequence[str], wanted: Sequence[str]) -> str:
    """Return the separator of the last lines, from the one that best names the columns."""
    lines = [line for line in lines if line.strip(",;\t ") and not _is_comment(line)]
    names = {name.casefold() for name in wanted}
    mentions = [len(names.intersection(re.findall(r"[\w.]+", line.casefold()))) for line in lines]
    table = lines[mentions.index(max(mentions)) :] if lines else []
    sample = squeeze_spaces("".join(f"\n{line[:2000]}" for line in table[-_LINES_TO_SNIFF:]))
    unpadded = re.sub(" ?([,;|\t]) ?", r"\1", sample[1:])
    dialect = clevercsv.Sniffer().sniff(unpadded, delimiters=",;\t| ")
    return (dialect and dialect.delimiter) or ","


def split_rows(lines: Sequence[str], separator: str) -> Iterator[Row]:
    """Yield the rows that are not blank. Comments count, as np.savetxt writes its header in one."""
    bare = (re.sub(f"^{_HASH}#*", "", line) if "#" in line else line for line in lines)
    reader = csv.reader((f"{line}\n" for line in bare), delimiter=separator, skipinitialspace=True)
    for padded in reader:
        cells = [" ".join(cell.split()) for cell in padded]
        if any(cells):
            yield Row(cells, reader.line_num, _is_comment(lines[reader.line_num - 1]))


def _is_comment(line: str) -> bool:
    return "#" in line and bool(re.match(_HASH + _NOT_A_LABEL, line))


def blank_comments(body: str) -> str:
    """Empty the comment lines after the first line, which keeps the others' numbers."""
    if "#" not in body:
        return body
    starts_with_numbers = re.search(r"\n *[-+.]?\d", body[:10_000])
    return re.sub(rf"\n{_HASH}{'' if starts_with_numbers else _NOT_A_LABEL}.*", "\n", body)


def squeeze_spaces(text: str) -> str:
    """Leave one space between words, and none after a line feed."""
    squeezed = pl.Series([text]).str.replace_all("  +", " ")
    return str(squeezed.str.replace_all("\n ", "\n", literal=True).item())
