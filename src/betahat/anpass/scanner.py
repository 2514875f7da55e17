"""Take lists of numbers from the lines of an ANPASS file, and know where each one was."""

import re
from typing import NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array, Index

#: Keywords are known by their first six characters, and directives by their first four.
_HEADING = re.compile(
    r"\s*(TITLE|PRINT|INDEPE|DATA\sP|UNKNOW|FUNCTI|STATIO|POINT|END\sOF|!.{,3})", re.I
)

_FORTRAN_SPELLING = str.maketrans("dD", "ee")


class Block(NamedTuple):
    """The numbers up to the next heading, with the number and the count of each line of them."""

    values: Array
    lines: Index
    counts: Index

    def line_of(self, position: int) -> int:
        return int(self.lines[np.searchsorted(self.counts.cumsum(), position, "right")])


class Scanner:
    """A position in a text. `line` counts the lines taken, and so is the number of the last."""

    def __init__(self, text: str, name: str) -> None:
        self._lines, self._name, self.line = text.rstrip().split("\n"), name, 0

    @property
    def finished(self) -> bool:
        return self.line >= len(self._lines)

    def error(self, problem: str, line: int | None = None) -> InputError:
        return InputError(f"{self._name}, line {line or self.line}: {problem}")

    def take(self) -> str:
        if self.finished:
            raise self.truncated()
        self.line += 1
        return self._lines[self.line - 1]

    def truncated(self) -> InputError:
        return self.error("the file ends before END OF DATA. It seems cut short.", len(self._lines))

    def ahead(self) -> str:
        """Skip blank lines, and return the next line without taking it; "" at the end."""
        while not self.finished and not self._lines[self.line].strip():
            self.line += 1
        return "" if self.finished else self._lines[self.line]

    def integers(self, count: int, what: str) -> list[int]:
        """Take whole numbers. As in Fortran, a remark may follow the last on its line."""
        words: list[str] = []
        while len(words) < count:
            self.ahead()
            line = self.take()
            words += line.replace(",", " ").split()[: count - len(words)]
            if not all(re.fullmatch(r"[+-]?[0-9]{1,9}", word) for word in words):
                raise self.error(f"expected {what}, but found {excerpt(line)}.")
        return [int(word) for word in words]

    def block(self, field_width: int | None = None) -> Block:
        """Take the numbers up to the next heading. With `field_width`, they may touch."""
        first, lines = self.line, self._lines
        stop = next((k for k in range(first, len(lines)) if _HEADING.match(lines[k])), None)
        if stop is None:
            raise self.truncated()
        self.line = stop
        filled = [k for k in range(first, stop) if lines[k].strip()]
        numbers = np.array(filled, np.intp) + 1
        try:
            values, counts = _plain_numbers([lines[k] for k in filled])
        except ValueError:
            rows = [self._row(k, field_width) for k in filled]
            values, counts = np.concatenate(rows), np.array([len(row) for row in rows])
        block = Block(values, numbers, counts)
        self.require(block, np.isfinite(block.values), "is not a finite number")
        return block

    def require(self, block: Block, valid: np.typing.NDArray[np.bool_], problem: str) -> None:
        """Raise an error at the first value of a block that is not valid."""
        if not valid.all():
            position = int(valid.argmin())
            raise self.error(f"{block.values[position]:g} {problem}.", block.line_of(position))

    def _row(self, index: int, field_width: int | None) -> Array:
        line = self._lines[index].rstrip()
        try:
            return np.array([_number(word) for word in line.split()])
        except ValueError as error:
            if field_width is None:
                raise self.error(str(error), index + 1) from None
        starts = range(0, len(line), field_width)
        self._lines[index] = " ".join(line[k : k + field_width].strip() or "0" for k in starts)
        return self._row(index, None)


def heading(line: str) -> str:
    """Return the part of a keyword or directive by which it is known, or "" for any other line."""
    match = _HEADING.match(line)
    return " ".join(match[1].upper().split()) if match else ""


def excerpt(text: str) -> str:
    text = text.strip()
    return repr(text if len(text) <= 40 else text[:37] + "...")


def _plain_numbers(lines: list[str]) -> tuple[Array, Index]:
    """Return the numbers in some lines, and how many each holds. NumPy reads them fastest."""
    if not lines:
        return np.zeros(0), np.zeros(0, np.intp)
    try:
        table = np.loadtxt(lines, ndmin=2, comments=None)
    except ValueError:  # perhaps only because rows wrap
        counts = np.array([len(line.split()) for line in lines])
        return np.loadtxt([" ".join(lines)], ndmin=1, comments=None), counts
    return table.ravel(), np.full(len(lines), table.shape[1])


def _number(word: str) -> float:
    try:
        return float(word.translate(_FORTRAN_SPELLING))
    except ValueError:
        raise ValueError(
            f"{excerpt(word)} is neither a number nor a keyword. "
            "Numbers take a decimal point and are separated by spaces."
        ) from None
