"""The syntax tree of a formula. It records what was written, and gives it no meaning."""

from __future__ import annotations

from typing import NamedTuple

from betahat.core.errors import InputError


class Name(NamedTuple):
    """A column, a parameter or a constant. `quoted` says that it was in backticks."""

    text: str
    position: int
    quoted: bool = False


class Chain(NamedTuple):
    """Operators of one precedence, applied from the left. Flat, so that a long sum is not deep.

    `bracket` is the position of the "(" that encloses just this, if one does.
    """

    operators: tuple[str, ...]
    operands: tuple[Node, ...]
    bracket: int | None = None


class Prefix(NamedTuple):
    """A sign or a negation, and what follows it."""

    operator: str
    operand: Node


class Call(NamedTuple):
    """A function and its arguments, each with its keyword or None."""

    function: Name
    keywords: tuple[str | None, ...]
    operands: tuple[Node, ...]


class Text(NamedTuple):
    """What stands between quotation marks."""

    text: str
    position: int


Node = float | Name | Text | Chain | Prefix | Call


class Side(NamedTuple):
    """The part of a formula on one side of "~" or "=", or the whole of one that has neither."""

    text: str
    tree: Node


def children(node: Node) -> tuple[Node, ...]:
    """Return the nodes directly beneath this one, in the order written."""
    if isinstance(node, Prefix):
        return (node.operand,)
    return node.operands if isinstance(node, Chain | Call) else ()


def error_at(source: str, position: int, problem: str) -> InputError:
    """Return an error that shows the formula, with a caret under the given character."""
    start, stop = max(position - 50, 0), position + 30
    before = ("..." if start else "") + source[start:position]
    after = source[position:stop] + ("..." if stop < len(source) else "")
    line = "".join(c if c.isprintable() else " " for c in before + after)
    return InputError(f"{problem}\n    {line}\n    {' ' * len(before)}^")
