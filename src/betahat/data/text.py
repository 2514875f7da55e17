"""From a file's bytes to its text, its separator and its first rows."""

from __future__ import annotations

import csv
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
_HEAD_LINES, _HEAD_BYTES = 500, 1_000_000
_LINES_TO_SNIFF = 30

_HASH = r"[ \t]*#(?![A-Z/0]+[!?]|N/A)"  # "#N/A" and "#DIV/0!" are a spreadsheet's cells
_NOT_A_LABEL = r"(?!\w+[,;\t|])"  # "#3,0.5" may be a row about sample #3


def read_utf8(path: Path) -> bytes:
    """Return a file's text as UTF-8 with line feeds. Copies would take as long as parsing it."""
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
    text = raw if raw.isascii() else _to_utf8(raw)  # ASCII is UTF-8 already
    if text is None or b"\0" in text:
        raise InputError(f"{path.name} is not text in a known encoding. Save it as UTF-8 CSV.")
    if re.search(rb"\r[^\n]", text[:_HEAD_BYTES]):
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text


def _to_utf8(raw: bytes) -> bytes | None:
    # The threshold and the ranking are made for prose, and a table looks like noise to them.
    readings = charset_normalizer.from_bytes(raw, cp_isolation=_ENCODINGS, threshold=10)
    reading = min(readings, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    return None if reading is None else str(reading).encode()


def first_lines(text: bytes) -> list[str]:
    """Return the lines among which the header must be."""
    lines = text[:_HEAD_BYTES].split(b"\n", _HEAD_LINES)[:_HEAD_LINES]
    return [line.decode(errors="replace").removesuffix("\r") for line in lines]


def sniff_separator(lines: Sequence[str], wanted: Sequence[str]) -> str:
    """Return the separator of the last lines, from the one that best names the columns."""
    lines = [line for line in lines if line.strip(",;\t ") and not _is_comment(line)]
    names = {name.casefold() for name in wanted}
    mentions = [len(names.intersection(re.findall(r"[\w.]+", line.casefold()))) for line in lines]
    table = lines[mentions.index(max(mentions)) :] if lines else []
    sample = "\n".join(
        re.sub(" +", " ", line[:2000].strip(" ")) for line in table[-_LINES_TO_SNIFF:]
    )
    unpadded = re.sub(" ?([,;|\t]) ?", r"\1", sample)
    dialect = clevercsv.Sniffer().sniff(unpadded, delimiters=",;\t| ")
    return (dialect and dialect.delimiter) or ","


def split_rows(lines: Sequence[str], separator: str) -> Iterator[Row]:
    """Yield the rows that are not blank. Comments count, as np.savetxt writes its header in one."""
    bare = (re.sub(rf"^{_HASH}(?!\d)#*", "", line) if "#" in line else line for line in lines)
    reader = csv.reader((f"{line}\n" for line in bare), delimiter=separator, skipinitialspace=True)
    for padded in reader:
        cells = [" ".join(cell.split()) for cell in padded]
        if any(cells):
            yield Row(cells, reader.line_num, _is_comment(lines[reader.line_num - 1]))


def _is_comment(line: str) -> bool:
    return "#" in line and bool(re.match(_HASH + _NOT_A_LABEL, line))


def blank_comments(text: bytes, *, labels_possible: bool) -> bytes:
    """Empty the comment lines after the first line, so that the others keep their numbers."""
    comment = rf"\n{_HASH}{_NOT_A_LABEL if labels_possible else ''}.*"
    return re.sub(comment.encode(), b"\n", text) if b"#" in text else text


def squeeze_spaces(text: bytes) -> bytes:
    """Leave one space between words, and none after a line feed."""
    squeezed = pl.Series([text]).cast(pl.String).str.replace_all("  +", " ")
    return bytes(squeezed.str.replace_all("\n ", "\n", literal=True).cast(pl.Binary).item())
