"""Read ANPASS input files and fort.9903."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from betahat.anpass.points import DEGREE, checked_terms
from betahat.anpass.scanner import Block, Scanner, excerpt, heading
from betahat.anpass.surface import Origin
from betahat.core.errors import InputError
from betahat.core.values import Array, Index

FIT, SEARCH, EVALUATE, END = "!FIT", "!STA", "!EVA", "!END"


@dataclass
class Input:
    """The contents of an input file.

    Attributes:
        energies: None in a template that has no such column.
        origin: the section STATIONARY POINT of a second-pass file: coordinates and an energy.
        probe: the section POINT, at which !EVALUATE gives the energy.
        directives: the first four characters of those that follow END OF DATA.
    """

    displacements: Array
    energies: Array | None
    exponents: Index
    weights: Array | None = None
    title: str = ""
    origin: Origin | None = None
    probe: Array | None = None
    print_level: int = 0
    directives: list[str] = field(default_factory=list)
    end_line: int = 0


def read(path: str | PathLike[str]) -> Input:
    """Read an input file or a template.

    Raises:
        InputError: with the line at fault, if the file is cut short or its counts are wrong.
    """
    return parse_one(text_of(path), str(path))


def read_force_constants(path: str | PathLike[str]) -> tuple[Index, Array]:
    """Return the indices, shaped (u, 4), and the values in a fort.9903 from any of the programs."""
    scanner = Scanner(text_of(path).rstrip() + "\n" + END, str(path))
    count = scanner.integers(1, "a count")[0] if scanner.ahead().strip().isdigit() else None
    block = scanner.block()
    for line in block.lines[block.counts != DEGREE + 1]:
        raise scanner.error("expected four indices and a force constant.", line)
    table = block.values.reshape(-1, DEGREE + 1)
    if not len(table) or count not in (None, len(table)):
        expected = "" if count is None else f", but its count is {count}"
        raise scanner.error(f"the file ends after {len(table)} force constants{expected}.")
    is_index = (table >= 0) & (table < 2**31) & (table % 1 == 0)
    valid = is_index | (np.arange(DEGREE + 1) == DEGREE)
    scanner.require(block, valid.ravel(), "is not the index of a coordinate")
    return table[:, :DEGREE].astype(np.intp), table[:, DEGREE]


def text_of(path: str | PathLike[str]) -> str:
    try:
        return decode(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def decode(content: bytes) -> str:
    return "\n".join(content.decode("utf-8-sig", "replace").splitlines())


def parse_one(text: str, name: str) -> Input:
    first, *others = parse(text, name)
    if others:
        raise InputError(
            f"{name}, line {others[0].end_line}: a second !INPUT ends here. Split the file, "
            "or pass it to `betahat anpass` on standard input."
        )
    return first


def parse(text: str, name: str) -> list[Input]:
    """Return an Input for each !INPUT of the job. Later ones inherit the sections they omit."""
    scanner = Scanner(text, name)
    sections, inputs = _Sections(scanner), list[Input]()
    while not scanner.finished:
        line = scanner.take()
        word = heading(line)
        if word == "!SKI":
            while not scanner.finished and heading(scanner.take()) != END:
                pass
        elif word == "!INP":
            inputs.append(sections.read())
        elif inputs and word in (FIT, SEARCH, EVALUATE, END):
            inputs[-1].directives.append(word)
            if word == END:
                break
        elif inputs and line.strip():
            raise scanner.error(f"expected a directive such as !FIT, but found {excerpt(line)}.")
    if not inputs:
        raise scanner.error("the file ends with no line !INPUT. Is it ANPASS input, in UTF-8?")
    return inputs


class _Sections:
    """The keyword sections read so far, as the fields of an Input."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._fields: dict[str, Any] = {}
        self._counts: dict[str, int] = {}

    def read(self) -> Input:
        """Read up to END OF DATA."""
        scanner = self._scanner
        while True:
            scanner.ahead()
            line = scanner.take()
            match heading(line):
                case "END OF":
                    return self._finish()
                case "TITLE":
                    self._fields["title"] = scanner.take().rstrip()
                case "PRINT":
                    given = not heading(scanner.ahead())
                    self._fields["print_level"] = scanner.integers(1, "a level")[0] if given else 0
                case "INDEPE":
                    self._read_count("INDEPENDENT VARIABLES")
                case "UNKNOW":
                    self._read_count("UNKNOWNS")
                case "DATA P":
                    self._read_points()
                case "FUNCTI":
                    self._read_exponents()
                case "STATIO":
                    numbers = self._read_list(self._coordinates + 1, "coordinates and energy", 20)
                    self._fields["origin"] = Origin(numbers[:-1], float(numbers[-1]))
                case "POINT":
                    self._fields["probe"] = self._read_list(self._coordinates, "coordinates", 10)
                case _:
                    raise scanner.error(f"expected a keyword or END OF DATA, not {excerpt(line)}.")

    @property
    def _coordinates(self) -> int:
        return self._count("INDEPENDENT VARIABLES")

    def _count(self, keyword: str) -> int:
        if keyword not in self._counts:
            raise self._scanner.error(f"{keyword} must come before this section.")
        return self._counts[keyword]

    def _read_count(self, keyword: str) -> None:
        (count,) = self._scanner.integers(1, f"the number of {keyword}")
        if count < 1:
            raise self._scanner.error(f"the number of {keyword} is {count}.")
        self._counts[keyword] = count

    def _read_list(self, count: int, what: str, field_width: int) -> Array:
        line, values = self._scanner.line + 1, self._scanner.block(field_width).values
        if len(values) != count:
            problem = f"expected {count} numbers ({what}), but found {len(values)}."
            raise self._scanner.error(problem, line)
        return values

    def _read_points(self) -> None:
        scanner, m = self._scanner, self._coordinates
        count, flag = scanner.integers(2, "the number of points and a flag such as -2")
        count_line = scanner.line
        if scanner.ahead().lstrip().startswith("("):
            scanner.take()  # the format, which real files do not keep to
        block = scanner.block()
        columns = (
            "displacements, an energy and a weight" if flag >= 0 else "displacements and an energy"
        )
        width = m + 1 + (flag >= 0)
        if _is_template(block, count, m, width):
            width = m
        table = self._rows(block, width, f"{m} {columns}")
        if len(table) != count or count == 0:
            problem = (
                f"the count is {count}, but {len(table)} points follow, to line {scanner.line}."
            )
            raise scanner.error(problem, count_line)
        energies, weights = (table[:, k].copy() if k < width else None for k in (m, m + 1))
        self._fields.update(displacements=table[:, :m].copy(), energies=energies, weights=weights)
        if weights is not None:
            valid = (table >= 0) | (np.arange(width) <= m)
            scanner.require(block, valid.ravel(), "is negative, and so not a weight")

    def _rows(self, block: Block, width: int, what: str) -> Array:
        """Cut a block into rows. A row may wrap, but then the next starts on a new line."""
        stops = block.counts.cumsum()
        starts = stops - block.counts
        straddles = starts // width != (stops - 1) // width
        broken = straddles | ((stops == stops[-1:]) & (stops % width > 0))
        # Or else every line is as long as the first, and that is no row with a number out.
        streamed = len(set(block.counts[:-1])) == 1 and len(block.values) % width == 0
        if broken.any() and not (streamed and abs(block.counts[0] - width) > 1):
            row_start = np.searchsorted(starts, starts[broken.argmax()] // width * width)
            problem = f"expected {width} numbers ({what}), but found {block.counts[row_start]}."
            raise self._scanner.error(problem, block.lines[row_start])
        return block.values.reshape(-1, width)

    def _read_exponents(self) -> None:
        scanner, m, count = self._scanner, self._coordinates, self._count("UNKNOWNS")
        line, block = scanner.line, scanner.block()
        values = block.values
        scanner.require(block, (values >= 0) & (values % 1 == 0), "is not an exponent")
        if len(values) != m * count:
            problem = (
                f"{count} UNKNOWNS in {m} coordinates need {m * count} exponents, "
                f"but {len(values)} follow, to line {scanner.line}."
            )
            raise scanner.error(problem, line)
        try:
            self._fields["exponents"] = checked_terms(values.reshape(m, count), m).exponents
        except InputError as error:
            raise scanner.error(str(error), line) from None

    def _finish(self) -> Input:
        for name, keyword in (("displacements", "DATA POINTS"), ("exponents", "FUNCTION")):
            if name not in self._fields:
                raise self._scanner.error(f"the input ends without a section {keyword}.")
        found = Input(**self._fields, end_line=self._scanner.line)
        lists = (found.displacements.T, found.exponents, found.probe, (found.origin or [None])[0])
        if any(each is not None and len(each) != self._coordinates for each in lists):
            raise self._scanner.error(
                f"there are now {self._coordinates} INDEPENDENT VARIABLES, but an earlier section "
                "has another number of coordinates. Give that section again."
            )
        return found


def _is_template(block: Block, count: int, m: int, width: int) -> bool:
    """Whether the rows hold m numbers, with no energies."""
    if len(block.values) == count * m:
        return bool(np.isin(np.arange(1, count + 1) * m, block.counts.cumsum()).all())
    return len(block.values) != count * width and set(block.counts) == {m}
