"""Read a program's outputs by a regular expression."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.models.external.parts import FailedRunError

#: Fortran writes 1.5D+02, and drops the letter from a long exponent: 1.5-102.
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])(?:[DdQq]|(?=[+-]\d{3}$))")


class Pattern:
    """Reads the `count` numbers that a pattern's groups, or its whole matches, find in a file.

    With `relative_to`, that one of them (counting from 1) is left out and subtracted from the rest.
    """

    def __init__(self, file: str, pattern: str, count: int, relative_to: int | None = None) -> None:
        try:
            self._pattern = re.compile(pattern, re.MULTILINE)
        except re.error as error:
            raise InputError(
                f"The pattern {pattern} is not a regular expression: {error}."
            ) from None
        self.file, self.count, self.relative_to = file, count, relative_to

    def __call__(self, folder: Path) -> Array:
        if not (folder / self.file).is_file():
            raise FailedRunError(f"it did not write {self.file}")
        text = (folder / self.file).read_text(encoding="utf-8", errors="replace")
        found = (match.groups() or (match[0],) for match in self._pattern.finditer(text))
        values = np.array([self._number(w) for words in found for w in words if w is not None])
        if len(values) != self.count:
            raise FailedRunError(
                f"the pattern found {len(values):,} numbers in {self.file}, but the target has "
                f"{self.count:,} rows"
            )
        if self.relative_to is None:
            return values
        return np.asarray(np.delete(values - values[self.relative_to - 1], self.relative_to - 1))

    def _number(self, word: str) -> float:
        try:
            return float(_FORTRAN_EXPONENT.sub("e", word.strip()))
        except ValueError:
            raise FailedRunError(f"the pattern found {word[:40]!r} in {self.file}") from None
