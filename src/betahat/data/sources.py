"""The bytes of a file or of standard input."""

from __future__ import annotations

import mmap
import re
import sys
from pathlib import Path
from typing import NamedTuple

from betahat.core.errors import InputError

#: Search it with `find`: a mapped file takes `in` for a loop over its bytes.
Content = bytes | mmap.mmap

_WORTH_MAPPING = 1_000_000
_SHEET = re.compile(r"(.+?\.(?:xls[xmb]?|ods))#(.+)", re.I)


class Source(NamedTuple):
    """What a file holds, and its name for messages.

    Attributes:
        path: where a library can map the same bytes for itself, if anywhere.
        sheet: the one that was asked for, as in "book.xlsx#Run 2".
    """

    name: str
    content: Content
    path: Path | None = None
    sheet: str | None = None

    @property
    def readable(self) -> Path | bytes:
        """The content, in the form in which a library reads it soonest."""
        return self.path or bytes(self.content)

    def holding(self, content: Content) -> Source:
        """Return the source with this content in place of its own."""
        return self if content is self.content else self._replace(content=content, path=None)


def load(path: Path) -> Source:
    """Return a file, or standard input for "-". A large file is mapped: a copy is slow."""
    if str(path) == "-":
        return Source("standard input", sys.stdin.buffer.read())
    try:
        if (parts := _SHEET.fullmatch(str(path))) and not path.expanduser().exists():
            return load(Path(parts[1]))._replace(sheet=parts[2])
        place = path.expanduser().absolute()
        with place.open("rb") as file:
            if place.stat().st_size < _WORTH_MAPPING:
                return Source(path.name, file.read())
            return Source(path.name, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), place)
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"The data file {str(path)!r} cannot be read: {reason}.") from None
