"""Input files with parameters' values in them. A template can hold nothing but values."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from pathlib import Path
from string import Formatter

from betahat.core.errors import InputError
from betahat.core.notes import listing

_FORMAT = re.compile(r"[<>^]?[+ ]?\d{0,2}(\.\d{1,2})?[eEfgG]?")


class Template:
    """Text in which `{name}`, or `{name:24.16e}` for fixed columns, stands for a value."""

    def __init__(self, name: str, text: str) -> None:
        self.name, self.text = name, text
        if not isinstance(text, str):
            raise InputError(f"The template {name} must be the text of the file, not {text!r}.")
        try:
            self._pieces = list(Formatter().parse(text))
        except ValueError as error:
            raise InputError(f"The template {name}: {error}. Write {{{{ for a brace.") from None
        self._fields = [(key, form or "") for _, key, form, _ in self._pieces if key is not None]
        for _, key, form, conversion in self._pieces:
            if key is not None and (conversion or not _FORMAT.fullmatch(form or "")):
                raise InputError(
                    f"The template {name} has more than a name and a number's format in "
                    f"{{{key}...}}. Write {{{{ and }}}} for braces that are meant as text."
                )

    @property
    def names(self) -> set[str]:
        return {key for key, _ in self._fields}

    def check(self, values: Mapping[str, float]) -> None:
        """Refuse a name that is no parameter, and a format that would blur small steps."""
        for key, form in self._fields:
            if key not in values:
                raise InputError(
                    f"The template {self.name} has {{{key}}}, but the parameters are "
                    f"{listing(values, 30)}. Write {{{{ and }}}} for braces that are meant as text."
                )
            probe = (values[key] or 1) * math.pi / 3
            if not math.isclose(float(format(probe, form)), probe, rel_tol=1e-9):
                raise InputError(
                    f"{{{key}:{form}}} in the template {self.name} keeps too few digits for the "
                    f"small steps of a fit. Write {{{key}}}, or a format with ten digits or more."
                )

    def write(self, folder: Path, values: Mapping[str, float]) -> None:
        text = "".join(
            literal + ("" if key is None else format(values[key], form or ""))
            for literal, key, form, _ in self._pieces
        )
        path = folder / self.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="surrogateescape"))
