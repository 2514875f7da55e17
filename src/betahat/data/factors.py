"""Columns of categories, with their levels named and ordered as R would."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Sequence
from datetime import date, datetime
from itertools import filterfalse
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat.core.values import Array
from betahat.data.columns import as_vector, to_numbers
from betahat.data.names import canonical

Codes = NDArray[np.intp]

LOGICAL = ("FALSE", "TRUE")

_TRUTHS = {"FALSE": "FALSE", "F": "FALSE", "TRUE": "TRUE", "T": "TRUE"}
#: A level is named by 15 digits of its number, so from here on whole numbers would share a name.
_LONG = 1e15

#: The order in which the Unicode collation algorithm puts these, all before digits and letters.
_PUNCTUATION = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_PUNCTUATION_FIRST = {ord(mark): place for place, mark in enumerate(_PUNCTUATION)}
_LIKE_A_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[\d.,' ]*\d[.,]?([eEdD][-+]?\d+)?")


class Factor(NamedTuple):
    """For each row, the position of its category in `levels`, or -1 if it is missing."""

    codes: Codes
    levels: tuple[str, ...]
    ordered: bool = False

    def with_levels(self, levels: Sequence[str]) -> Factor:
        """Return the same rows with these levels. Any other category becomes missing."""
        if tuple(levels) == self.levels:
            return self
        places = {level: i for i, level in enumerate(levels)}
        recoded = np.array([*(places.get(level, -1) for level in self.levels), -1])
        return Factor(recoded[self.codes], tuple(levels), self.ordered)

    def counts(self, rows: Any = slice(None)) -> Codes:
        """Return how many of these rows each level has."""
        return np.bincount(self.codes[rows] + 1, minlength=len(self.levels) + 1)[1:]

    def present(self, rows: Any = slice(None)) -> tuple[str, ...]:
        """Return the levels that occur in these rows."""
        counts = self.counts(rows).tolist()
        return tuple(level for level, count in zip(self.levels, counts, strict=True) if count)

    def spread(self, values: Any) -> Array:
        """Return for each row its level's entry in `values`, or NaN."""
        return np.asarray(np.append(np.asarray(values, float), np.nan)[self.codes])

    def lookalikes(self) -> tuple[str, str] | None:
        """Return two levels that are probably one, typed in two ways. "Aa" and "aa" are not."""
        seen: dict[str, str] = {}
        for level in filterfalse(str.isdecimal, self.levels):
            bare = canonical(level).removesuffix(".")
            key = bare.casefold() if len(bare) > 2 else bare
            if seen.setdefault(key, level) != level:
                return seen[key], level
        return None

    def is_mostly_numbers(self) -> bool:
        """Whether most rows look like numbers. Labels that are all like "1" and "2" do not."""
        numeric = [bool(_LIKE_A_NUMBER.fullmatch(level)) for level in self.levels]
        if not any(numeric) or all(map(str.isdecimal, self.levels)):
            return False
        counts = self.counts()
        return bool(2 * counts[numeric].sum() > counts.sum())

    def as_logical(self) -> Factor:
        """Return words for true and false as TRUE and FALSE, if there are no other levels."""
        words = tuple(_TRUTHS.get(level.upper(), "") for level in self.levels)
        return self._replace(levels=words).with_levels(LOGICAL) if all(words) else self


def label(value: object) -> str:
    """Return the name of the level for a value."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool | np.bool_):
        return LOGICAL[int(value)]
    if isinstance(value, float | np.floating):
        return f"{value + 0.0:.15g}"
    if isinstance(value, np.datetime64) or (isinstance(value, datetime) and not value.tzinfo):
        return str(np.datetime_as_string(np.datetime64(value), "auto"))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def of_numbers(values: Array) -> Factor:
    """Return a level for each distinct number, in increasing order."""
    low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
    close = low > -_LONG and high < min(low + len(values), _LONG)
    if close and values.size and (np.rint(values) == values).all():  # no need to sort
        steps = (values - low).astype(np.intp)
        taken = np.bincount(steps) > 0
        levels = map(label, (low + np.flatnonzero(taken)).tolist())
        return Factor((np.cumsum(taken) - 1)[steps], tuple(levels))
    distinct, codes = np.unique(values, return_inverse=True)
    every = Factor(codes, tuple(map(label, distinct.tolist())))
    return every.with_levels([level for level in dict.fromkeys(every.levels) if level != "nan"])


def of_numeric_column(cells: Any, values: Array) -> Factor:
    """Return `of_numbers(values)`, but name long identifiers by all the digits in their cells."""
    if not (abs(values) >= _LONG).any():
        return of_numbers(values)
    words = [label(cell).strip(' "') for cell in cells]
    known = {word for word, gap in zip(words, np.isnan(values).tolist(), strict=True) if not gap}
    if not all(word.removeprefix("-").isdecimal() for word in known):
        return of_numbers(values)
    return Factor(np.arange(len(words)), tuple(words)).with_levels(sorted(sorted(known), key=int))


def of_truths(values: Array) -> Factor:
    """Return zeros, ones and NaN as FALSE, TRUE and missing."""
    return Factor(np.where(np.isnan(values), -1, values).astype(np.intp), LOGICAL)


def of_labels(codes: Codes, labels: Sequence[str], missing: Collection[str] = ("",)) -> Factor:
    """Return the labels at some positions, with the levels in alphabetical order."""
    labels = [unicodedata.normalize("NFC", text) for text in labels]  # two encodings of one accent
    levels = sorted({text for text in labels if text not in missing}, key=_collation)
    return Factor(codes, tuple(labels)).with_levels(levels)


def _collation(text: str) -> tuple[str, str, str]:
    """Order text as R does in an English locale: by letters, then by accents, then by case."""
    folded = unicodedata.normalize("NFD", text.casefold())
    letters = folded if folded.isascii() else "".join(filterfalse(unicodedata.combining, folded))
    return letters.translate(_PUNCTUATION_FIRST), folded, text.swapcase()


def factorize_polars(cells: Any) -> tuple[Codes, list[str]]:
    """Return the distinct texts of a polars series, after each row's position among them."""
    import polars as pl

    labels = cells.drop_nulls().unique().to_list()
    return _polars_codes(cells.cast(pl.Enum(labels))), labels


def _polars_codes(cells: Any) -> Codes:
    return np.asarray(cells.to_physical().cast(int).fill_null(-1).to_numpy(), np.intp)


def to_variable(column: Any) -> Array | Factor:
    """Return text, categories, dates and truth values as a factor, and anything else as numbers."""
    if type(column) is np.ndarray and column.dtype.kind == "f":
        return to_numbers(column)
    kind = getattr(column, "dtype", None)
    if hasattr(kind, "ordered"):  # pandas' categorical
        column = getattr(column, "array", column)
        levels = tuple(map(label, column.categories.tolist()))
        return Factor(column.codes.astype(np.intp), levels, bool(column.ordered))
    if type(column).__module__.startswith("polars"):
        if type(kind).__name__ == "Enum":
            return Factor(_polars_codes(column), tuple(column.dtype.categories))
        if type(kind).__name__ in ("String", "Categorical"):
            return of_labels(*factorize_polars(column.cast(str)))
    if hasattr(kind, "storage") and column.dtype.type is str:  # pandas' text
        codes, labels = column.factorize()
        return of_labels(codes, labels.tolist())
    cells = as_vector(column)
    if cells.dtype.kind == "b":
        return Factor(cells.astype(np.intp), LOGICAL)
    if cells.dtype.kind == "M":
        moments, codes = np.unique(cells, return_inverse=True)
        return of_labels(codes, np.datetime_as_string(moments, "auto").tolist(), ["NaT"])
    return _of_objects(cells.tolist()) if cells.dtype.kind in "OUST" else to_numbers(cells)


def _of_objects(cells: list[Any]) -> Array | Factor:
    try:
        places = {cell: i for i, cell in enumerate(dict.fromkeys(cells))}
    except TypeError:
        return to_numbers(cells)  # which says what is wrong
    codes = np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))
    if all(type(cell) is str for cell in places):
        return of_labels(codes, list(places))
    known = [cell for cell in places if not _is_missing(cell)]
    logical = known and all(isinstance(cell, bool | np.bool_) for cell in known)
    if logical or any(isinstance(cell, str | bytes | date) for cell in known):
        factor = of_labels(codes, ["" if _is_missing(cell) else label(cell) for cell in places])
        return factor.with_levels(LOGICAL) if logical else factor
    return to_numbers(cells)


def _is_missing(cell: object) -> bool:
    if isinstance(cell, Real):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")
