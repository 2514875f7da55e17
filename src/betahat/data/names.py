"""When two spellings are one name."""

from __future__ import annotations

import unicodedata


def canonical(name: str) -> str:
    """Return one spelling for names that look alike, as the micro sign and Greek mu do."""
    return " ".join(unicodedata.normalize("NFKC", name).split())


def folded(name: str) -> str:
    """Return the same for any letter case, and with or without a formula's backticks."""
    return canonical(name.strip("`")).casefold()
