"""Say what is wrong with a formula that does not parse, and what was probably meant."""

# ruff: noqa: RUF001 (symbols that resemble ASCII are the point here)

from __future__ import annotations

import re
from collections.abc import Sequence

from lark import Token

from betahat.core.errors import InputError
from betahat.formulas.functions import FUNCTIONS
from betahat.formulas.tree import error_at

ENDS_OF_VALUES = frozenset(
    {"NUMBER", "NAME", "INDEXED", "DOT", "TEXT", "QUOTED", "RPAR", "SUPERSCRIPT"}
)
_START_OF_VALUE = re.compile(r"\.?\w[\w.]*|`[^`]+`|\(")
BACKTICKS = "Put a column's name in backticks if it is not a plain word, as in `dose (mg)`."
_ADVICE = {
    "[]{}": "Use round brackets.",
    "\"'‘’“”": f"Quotation marks come in pairs, around the name of a level. {BACKTICKS}",
    "`": "Backticks come in pairs, with a name between them.",
    "?:": "For a choice, write ifelse(condition, yes, no).",
    "%": "For a remainder, write mod(a, b).",
    "$": "Write the column's name alone.",
    "√": "Write sqrt(x).",
    "\\": "Write plain text, such as a/b and exp(x), not LaTeX.",
    ",": "Commas only separate a function's arguments; write decimals with a point, as in 0.5.",
    "~": 'A formula has one "~", with the response on its left: y ~ a*x + b.',
    "=": 'A formula has one "~" or "=", between its two sides. To compare, write "==".',
    "<>": "Compare two things at a time, as in (0 < x) & (x < 1).",
    "!": 'For a factorial, write gamma(n + 1). "!" as "not" goes before a condition, in brackets.',
}


def explain(source: str, position: int, accepted: Sequence[Token]) -> InputError:
    """Return the error for a formula that reads well, as `accepted`, up to `position`."""
    previous = accepted[-1] if accepted else None
    after_value = previous is not None and previous.type in ENDS_OF_VALUES
    unclosed = _unclosed_brackets(accepted)
    found = source[position : position + 1]
    if not found and previous is None:
        return InputError("The formula is empty.")
    if unclosed and after_value and found in ("", "~"):
        return error_at(source, unclosed[-1], 'This "(" in the formula is never closed.')
    if not found:
        problem = f'The formula ends after "{previous}", where a value should follow.'
    elif found == ")" and not unclosed:
        problem = 'This ")" in the formula has no "(" to match it.'
    elif previous and after_value and (value := _START_OF_VALUE.match(source, position)):
        problem = _missing_operator(previous, value[0])
    elif found in ")*/^&|,<>" and not after_value:
        problem = f'The formula lacks a value before this "{found}".'
    else:
        advice = next((text for marks, text in _ADVICE.items() if found in marks), BACKTICKS)
        problem = f"The formula cannot have {found!r} here. {advice}"
    return error_at(source, position, problem)


def _unclosed_brackets(tokens: Sequence[Token]) -> list[int]:
    positions = []
    for token in tokens:
        if token == "(":
            positions.append(token.start_pos or 0)
        elif token == ")":
            positions.pop()
    return positions


def _missing_operator(left: Token, right: str) -> str:
    problem = f'The formula lacks an operator between "{left}" and "{right}".'
    if right in ("and", "or") or left == "not":
        return f'{problem} Write "&" for and, "|" for or, and "!" for not.'
    if right == "if":
        return f"{problem} {_ADVICE['?:']}"
    if left in FUNCTIONS:
        return f"{problem} A function needs brackets: {left}({right})."
    advice = f"To multiply, write {left}*{right}{'...)' if right == '(' else ''}."
    if left.type == "NAME":
        advice += f" If it is one column's name, write `{left} {right}`."
    return f"{problem} {advice}"
