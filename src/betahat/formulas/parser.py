"""Text to models, equations and expressions. Each text is parsed once."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from betahat.core.errors import InputError
from betahat.formulas.expression import Expression
from betahat.formulas.grammar import read_sides
from betahat.formulas.tree import Chain


class Formula(NamedTuple):
    """A model for a response: "y ~ a*exp(-k*t)"."""

    text: str
    response: Expression
    model: Expression


@lru_cache(maxsize=256)
def parse_model(text: str) -> Formula:
    """Read "response ~ model" or "response = model"."""
    sides = read_sides(text)
    if len(sides) == 1:
        raise InputError(
            f'The formula {text!r} has no response. Name the column to be fitted before a "~", '
            'as in "y ~ a*x + b".'
        )
    response, model = (Expression(side.text, side.tree, text) for side in sides)
    if not response.names:
        raise InputError(f"The left side of the formula, {response.text!r}, must name a column.")
    return Formula(text.strip(), response, model)


@lru_cache(maxsize=1024)
def parse_equation(text: str) -> Expression:
    """Read "left = right" as left - right, the value to make zero. No "=" means "= 0"."""
    trees = tuple(side.tree for side in read_sides(text))
    match trees:
        case [Chain(("==",), operands)]:  # as a test, it would be zero wherever it does not hold
            trees = operands
        case [Chain((("<" | "<=" | ">" | ">=" | "!="),), _)]:
            raise InputError(f'{text!r} is an inequality, but an equation needs "=".')
    return Expression(text.strip(), Chain(("-",) * (len(trees) - 1), trees), text)


@lru_cache(maxsize=256)
def parse_expression(text: str) -> Expression:
    """Read arithmetic that has no "~" or "=", such as "log(2)/k"."""
    side, *others = read_sides(text)
    if others:
        raise InputError(f'{text!r} must be a plain expression, without "~" or "=".')
    return Expression(side.text, side.tree, text)
