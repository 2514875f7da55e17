"""From a file's bytes to its text, its separator and its first rows."""

from __future__ import annotations

import csv
import re
import unicodedata
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from betahat.core.errors import InputError
from betahat.data.header import ROWS_AS_EVIDENCE, Row, by_position
from betahat.data.names import folded
from betahat.data.sources import Content, Source, load

#: In order of preference. One "°C" in a file of digits is too little to choose among more.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
HEAD_LINES, _HEAD_BYTES = 500, 1_000_000
_SEPARATORS, _LINES_TO_SNIFF = ",;\t| ", 30
_LINES_BELOW = ROWS_AS_EVIDENCE + 5  # with room for the names and their units
#: So many bytes stay in the processor's cache, and take no time to copy.
_FEW_BYTES = 2**17
#: ASCII's unit separator, which comes just before the space.
END_OF_WORD = "\x1f"

_HASH = r"[ \t]*#(?![A-Z/0]+[!?]|N/A)"  # "#N/A" and "#DIV/0!" are a spreadsheet's cells
_NOT_A_LABEL = r"(?!\w+[,;\t|])"  # "#3,0.5" may be a row about sample #3
_FENCE = r"[ \t]*```"  # around a table that was pasted from Markdown
_WORD = re.compile(r"[\w.]+")
_COMMENT = re.compile(f"{_HASH}{_NOT_A_LABEL}|{_FENCE}")
_SPACED_CELL = r"([^ ,]+|\W?\d+,\d+([eE]\W?\d+)?)"  # with no comma but a decimal one
_SPACED_ROW = re.compile(rf" *{_SPACED_CELL}( +{_SPACED_CELL})+ *")


def read_utf8(path: Path) -> bytes:
    """Return a file's text as UTF-8 with line feeds."""
    return bytes(as_utf8(load(path)).content)


def as_utf8(source: Source) -> Source:
    """Return the text as UTF-8 with line feeds. It is copied only if it is anything else."""
    raw = source.content
    if raw[:2] == b"\x1f\x8b":
        raise InputError(f"{source.name} is compressed. Unpack it first.")
    # Where only the names are more than ASCII, as is usual, only the top needs decoding.
    plain_below = np.frombuffer(raw, np.uint8)[_FEW_BYTES:].max(initial=0) < 128
    top = raw[: _FEW_BYTES if plain_below and raw.find(b"\0", 0, _FEW_BYTES) < 0 else None]
    decoded = top if top.isascii() else _to_utf8(top)
    if decoded is None or decoded.find(b"\0", 0, _HEAD_BYTES) >= 0:
        raise InputError(f"{source.name} is not text in a known encoding. Save it as UTF-8 CSV.")
    text = raw if decoded == top else b"".join([decoded, memoryview(raw)[len(top) :]])
    if b"\r" in (head := text[:_FEW_BYTES]) and re.search(rb"\r[^\n]", head):
        text = bytes(text).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return source.holding(text)


def holds(text: Content, part: str, start: int) -> bool:
    """Whether the text holds this part. The search for its last character alone is far quicker."""
    return text.find(part[-1].encode(), start) >= 0 and text.find(part.encode(), start) >= 0


def start_of_line(text: Content, lines_above: int) -> int:
    """Return the position after so many lines."""
    position = 0
    for _ in range(lines_above):
        position = text.find(b"\n", position) + 1 or len(text)
    return position


def last_line(text: Content) -> str:
    """Return the last line that is not blank, or nothing if that is far from the end."""
    _, found, line = text[-_FEW_BYTES:].rstrip(b',;|" \t\r\n').rpartition(b"\n")
    return line.decode(errors="replace") if found else ""


def empty_lines_at_end(text: Content) -> int:
    """Return how many lines at the end have no character at all."""
    tail = text[-_FEW_BYTES:]
    return max(tail.count(b"\n", len(tail.rstrip(b"\r\n"))) - 1, 0)


def _to_utf8(raw: bytes) -> bytes | None:
    import charset_normalizer  # too slow to import for every file

    # The threshold and the ranking are made for prose, and a table looks like noise to them.
    readings = charset_normalizer.from_bytes(raw, cp_isolation=_ENCODINGS, threshold=10)
    reading = min(readings, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if reading is None:
        return None
    return raw.removeprefix(BOM_UTF8) if reading.encoding == "utf_8" else str(reading).encode()


def first_lines(text: Content, wanted: Sequence[str]) -> list[str]:
    """Return the lines among which the header must be, and enough below it to judge by."""
    lines = text[:_HEAD_BYTES].split(b"\n", HEAD_LINES)[:HEAD_LINES]
    head = b"\n".join(lines).decode(errors="replace")
    last = None if by_position(wanted) else _last_mention(head, wanted)
    count = HEAD_LINES if last is None else last + _LINES_BELOW
    if count < len(lines) and not _is_content(lines[count - 1].decode(errors="replace")):
        count = HEAD_LINES
    return [line.removesuffix("\r") for line in head.split("\n", count)[:count]]


def _last_mention(head: str, wanted: Sequence[str]) -> int | None:
    """Return the index of the last line that may hold one of the names."""
    words = {re.escape(word) for name in wanted for word in folded(name).split()}
    lowered = unicodedata.normalize("NFKC", head).casefold()
    # A pattern that opens with plain text is searched for many times sooner.
    found = [m.end() for w in words for m in re.finditer(rf"{w}(?!\w)(?<!\w{w})", lowered)]
    return lowered.count("\n", 0, max(found)) if found else None


def sniff_separator(lines: Sequence[str], wanted: Sequence[str]) -> str:
    """Return the separator of the last lines, from the one that best names the columns."""
    lines = list(filter(_is_content, lines))
    names = {name.casefold() for name in wanted}
    mentions = [len(names.intersection(_WORD.findall(line.casefold()))) for line in lines]
    table = lines[mentions.index(max(mentions)) :] if lines else []
    sample = "\n".join(line[:2000].strip(" ") for line in table[-_LINES_TO_SNIFF:])
    if len(marks := [mark for mark in _SEPARATORS if mark in sample]) == 1 and marks != [" "]:
        return marks[0]
    unpadded = re.sub(" ?([,;|\t]) ?", r"\1", re.sub(" +", " ", sample))
    separator = _steady_mark(table[:1] + unpadded.split("\n"), marks) or _sniffed(unpadded)
    return " " if separator == "," and table and _commas_are_decimal(table) else separator


def _steady_mark(lines: list[str], marks: list[str]) -> str:
    """Return the only mark that each line has equally often. A space counts only if it is alone."""
    counts = {mark: {line.count(mark) for line in lines} for mark in marks if mark != " "}
    counts = counts or {" ": {len(line.split()) - 1 for line in lines}}
    steady = [mark for mark, seen in counts.items() if len(seen) == 1 and seen != {0}]
    return steady[0] if marks and len(steady) == 1 else ""


def _sniffed(sample: str) -> str:
    import clevercsv  # too slow to import for every file

    dialect = clevercsv.Sniffer().sniff(sample, delimiters=_SEPARATORS)
    return (dialect and dialect.delimiter) or ","


def _commas_are_decimal(table: list[str]) -> bool:
    """Whether rows such as "0,5 1,25" lie beneath no header that their commas would match."""
    above = next((line for line in reversed(table) if not _SPACED_ROW.fullmatch(line)), "")
    return 0 < table[-1].count(",") != above.count(",")


def split_rows(lines: Sequence[str], separator: str) -> Iterator[Row]:
    """Yield the rows that are not blank. Comments count, as np.savetxt writes its header in one."""
    bare = (re.sub(rf"^{_HASH}(?!\d)#*", "", line) if "#" in line else line for line in lines)
    reader = csv.reader((f"{line}\n" for line in bare), delimiter=separator, skipinitialspace=True)
    for padded in reader:
        cells = [" ".join(cell.split()) for cell in padded]
        if any(cells):
            yield Row(cells, reader.line_num, _is_comment(lines[reader.line_num - 1]))


def _is_content(line: str) -> bool:
    return bool(line.strip(",;\t\r ")) and not _is_comment(line)


def _is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def blank_comments(text: Content, lines_above: int, *, labels_possible: bool) -> Content:
    """Empty any comment lines below the header, so that the others keep their numbers."""
    comment = rf"\n({_HASH}{_NOT_A_LABEL if labels_possible else ''}|{_FENCE}).*"
    marked = holds(text, "#", start_of_line(text, lines_above)) or b"`" in text[-_FEW_BYTES:]
    return re.sub(comment.encode(), b"\n", text) if marked else text


def squeeze_spaces(text: Content) -> bytes:
    """Leave one space between words, and none after a line feed."""
    squeezed = pl.Series([bytes(text)]).cast(pl.String).str.replace_all("  +", " ")
    return bytes(squeezed.str.replace_all("\n ", "\n", literal=True).cast(pl.Binary).item())


def mark_ends_of_words(text: Content) -> bytes:
    """Turn the space after each word into `END_OF_WORD`, which is quicker than squeezing them."""
    codes, space = np.frombuffer(text, np.uint8), ord(" ")
    parts: list[Any] = [codes[:1]]
    for start in range(0, len(codes), _FEW_BYTES):
        block = codes[start : start + _FEW_BYTES + 1]
        after_word = (block[:-1] != space) & (block[:-1] != ord("\n"))
        parts.append(block[1:] - ((block[1:] == space) & after_word).view(np.uint8))
    return b"".join(parts)
