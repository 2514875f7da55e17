"""Remarks attached to a result."""

import sys
import warnings
from collections.abc import Iterable
from typing import NamedTuple

from betahat.core.errors import FitWarning


class Note(NamedTuple):
    """Something to know about a result.

    Attributes:
        code: a stable word for programs to test, such as "undetermined".
        names: the parameters or columns concerned.
        serious: whether it changes what may be concluded, and so is raised as a warning too.
    """

    code: str
    names: tuple[str, ...]
    message: str
    serious: bool = False

    def __str__(self) -> str:
        return self.message


def warn(notes: Iterable[Note]) -> None:
    """Raise the serious notes as warnings, at the user's line that called betahat."""
    for note in notes:
        if note.serious:
            frame, level = sys._getframe(), 1
            while frame.f_back and frame.f_globals.get("__name__", "").startswith("betahat."):
                frame, level = frame.f_back, level + 1
            warnings.warn(note.message, FitWarning, stacklevel=level)


def listing(items: Iterable[object], limit: int = 8) -> str:
    """Return "a, b and c", or the first few and a count of the rest."""
    words = [str(item) for item in items]
    if len(words) > limit:
        words[limit - 1 :] = [f"{len(words) - limit + 1:,} more"]
    return " and ".join([", ".join(words[:-1]), words[-1]]) if len(words) > 1 else "".join(words)
