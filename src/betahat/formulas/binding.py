"""Decide which of a formula's names are columns of the data, and which are parameters."""

from __future__ import annotations

import difflib
from functools import lru_cache
from typing import NamedTuple

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.data.names import canonical
from betahat.formulas.spelling import is_near_miss

_HOW_TO_DECLARE = "if it is a parameter, give it a starting value"


class Binding(NamedTuple):
    """What each name stands for. Bindings are cached and shared, so do not change one.

    Attributes:
        columns: for each name that stands for a column, the column's name in the data.
        parameters: the other names, in order of appearance.
    """

    columns: dict[str, str]
    parameters: tuple[str, ...]


@lru_cache(maxsize=256)
def bind(names: tuple[str, ...], columns: tuple[str, ...], declared: tuple[str, ...]) -> Binding:
    """Sort the names of a whole formula, its response included.

    `declared` are the names given in `start`, `bounds` or `fixed`, which must be parameters.
    """
    names, columns = tuple(dict.fromkeys(names)), tuple(dict.fromkeys(columns))
    for name in declared:
        _check_declared(name, names, columns)
    undeclared = [name for name in names if name not in declared]
    found = {name: column for name in undeclared if (column := column_for(name, columns))}
    _check_one_spelling(found)
    unused = [column for column in columns if column not in found.values()]
    for name in undeclared:
        if name not in found:
            _check_not_mistyped(name, unused, column_needed=len(found) < 2)
    return Binding(found, tuple(name for name in names if name not in found))


def _check_declared(name: str, names: tuple[str, ...], columns: tuple[str, ...]) -> None:
    if name in columns:
        raise InputError(
            f"{name!r} is given as a parameter, but it is also a column of the data. "
            "Rename one of them, or leave it out of start, bounds and fixed."
        )
    if name not in names:
        parameters = {other.casefold(): other for other in names if other not in columns}
        similar = difflib.get_close_matches(str(name).casefold(), parameters, n=1)
        guess = f" Did you mean {parameters[similar[0]]!r}?" if similar else ""
        raise InputError(
            f"{name!r} is given as a parameter, but it is not one of the formula's names, "
            f"which are {listing(map(repr, names), limit=20)}.{guess}"
        )


def column_for(name: str, columns: tuple[str, ...]) -> str | None:
    """Return the column that a name stands for, if there is one."""
    if name in columns:
        return name
    key = canonical(name)
    matches = [column for column in columns if canonical(column) == key]
    if not matches and len(key) > 1:
        matches = [column for column in columns if canonical(column).casefold() == key.casefold()]
    if len(matches) > 1:
        raise InputError(
            f"{name!r} in the formula could be any of the columns {listing(map(repr, matches))}. "
            f"Write the one that you mean exactly or, {_HOW_TO_DECLARE}."
        )
    return matches[0] if matches else None


def _check_one_spelling(found: dict[str, str]) -> None:
    """Refuse "rate ~ Rate*x", in which ignoring case would fit a column to itself."""
    for name, column in found.items():
        if name != column and list(found.values()).count(column) > 1:
            raise InputError(
                f"The formula spells the column {column!r} in more than one way. If {name!r} is "
                f"that column, write {as_written(column)}; {_HOW_TO_DECLARE}."
            )


def _check_not_mistyped(name: str, unused: list[str], *, column_needed: bool) -> None:
    near = [column for column in unused if is_near_miss(name, column, column_needed=column_needed)]
    if near:
        column = difflib.get_close_matches(name, near, n=1, cutoff=0)[0]
        raise InputError(
            f"{name!r} in the formula is not a column, but the data have an unused column "
            f"{column!r}. If you meant that, write {as_written(column)}; {_HOW_TO_DECLARE}."
        )


def as_written(column: str) -> str:
    """Return a column's name as a formula must spell it."""
    return column if column.replace(".", "_").isidentifier() else f"`{column}`"
