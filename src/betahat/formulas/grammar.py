"""The one grammar of formulas, and the reading of text into trees. Precedence follows R."""

# ruff: noqa: RUF001 (symbols that resemble ASCII are the point here)

from __future__ import annotations

import unicodedata
from functools import cache
from typing import Any

import numpy as np
from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from betahat.core.errors import InputError
from betahat.formulas.mistakes import ENDS_OF_VALUES, explain
from betahat.formulas.tree import Call, Chain, Name, Node, Prefix, Side, Text, children

MAX_LENGTH = 20_000
#: Trees are walked by recursion, which this keeps well inside Python's own limit.
MAX_DEPTH = 100

_GRAMMAR = r"""
start: either ((TILDE | EQUALS) either)?

?either: both | both (OR both)+                     -> chain
?both: negation | negation (AND negation)+          -> chain
?negation: comparison | NOT negation                -> prefix
?comparison: sum | sum COMPARE sum                  -> chain
?sum: product | product (SIGN product)+             -> chain
?product: member | member (TIMES member)+           -> chain
?member: crossed | crossed (PERCENT crossed)+       -> chain
?crossed: signed | signed (COLON signed)+           -> chain
?signed: power | SIGN signed                        -> prefix
?power: atom
      | atom POWER signed                           -> chain
      | atom SUPERSCRIPT                            -> superscript
?atom: NUMBER                                       -> number
     | (NAME | INDEXED | DOT)                       -> name
     | TEXT                                         -> text
     | QUOTED                                       -> quoted
     | NAME LPAR (argument ("," argument)*)? ")"    -> call
     | LPAR either ")"                              -> bracketed
argument: [NAME EQUALS] either

TILDE: /[~∼˜]/
EQUALS: "="
OR: /\|\|?/
AND: /&&?/
NOT: "!"
COMPARE.2: /[<>=!]=|[<>≤≥≠]/
SIGN: /[-+−–—‐‑]/
TIMES: /[*\/×·⋅∙∗÷∕]/
PERCENT: /%(in|\/)?%/
LPAR: "("
COLON: ":"
POWER.2: /\*\*|\^/
SUPERSCRIPT.2: /⁻?[⁰¹²³⁴-⁹]+/
NUMBER.2: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+−–]?[0-9]+)?/
NAME: /\.?[^\W\d⁰¹²³⁴-⁹]([^\W⁰¹²³⁴-⁹]|[.\u0300-\u036f])*/
INDEXED.3: NAME /\[[^\[\]]+\]/
DOT: "."
TEXT: /"[^"]*"|'[^']*'|“[^”]*”|‘[^’]*’/
QUOTED: /`[^`]+`/
%ignore /[\s\u200b\u2060\ufeff]+/
"""

#: Other spellings of operators, most of them as they arrive from papers and word processors.
_SPELLINGS = {
    spelling: operator
    for operator, spellings in {
        "-": "−–—‐‑",
        "*": "×·⋅∙∗",
        "/": "÷∕",
        "<=": "≤",
        ">=": "≥",
        "!=": "≠",
        "^": ["**"],
        "&": ["&&"],
        "|": ["||"],
    }.items()
    for spelling in spellings
}


def _operator(token: str) -> str:
    return _SPELLINGS.get(token, str(token))


def _number(text: str) -> float:
    return float("".join(map(_operator, unicodedata.normalize("NFKC", text))))


@v_args(inline=True)
class _TreeBuilder(Transformer[Token, Node]):
    """One method for each rule. Lark calls them as it parses, so nothing recurses."""

    def start(self, *parts: Node | Token) -> tuple[Node | Token, ...]:
        return parts

    def chain(self, *parts: Node | Token) -> Chain:
        operators = tuple(_operator(part) for part in parts if isinstance(part, Token))
        return Chain(operators, tuple(part for part in parts if not isinstance(part, Token)))

    def bracketed(self, bracket: Token, inside: Node) -> Node:
        if isinstance(inside, Chain) and inside.bracket is None:
            return inside._replace(bracket=bracket.start_pos)
        return inside

    def prefix(self, operator: Token, operand: Node) -> Prefix:
        return Prefix(_operator(operator), operand)

    def superscript(self, base: Node, exponent: Token) -> Chain:
        return Chain(("^",), (base, _number(exponent)))

    def number(self, token: Token) -> float:
        return _number(token)

    def name(self, token: Token) -> Name:
        return Name(str(token), token.start_pos or 0)

    def quoted(self, token: Token) -> Name:
        return Name(token[1:-1], token.start_pos or 0, quoted=True)

    def text(self, token: Token) -> Text:
        return Text(token[1:-1], token.start_pos or 0)

    def argument(self, keyword: Token | None, _: object, value: Node) -> tuple[str | None, Node]:
        return keyword and str(keyword), value

    def call(self, function: Token, _: Token, *arguments: tuple[str | None, Node]) -> Call:
        keywords = tuple(keyword for keyword, _ in arguments)
        return Call(self.name(function), keywords, tuple(value for _, value in arguments))


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_TreeBuilder())


def read_sides(source: str) -> list[Side]:
    """Return the two sides of "left ~ right" or "left = right", or the only one."""
    if not isinstance(source, str):
        raise InputError(f"A formula must be text, not {type(source).__name__}.")
    if len(source) > MAX_LENGTH:
        raise InputError(
            f"The formula has {len(source):,} characters; the limit is {MAX_LENGTH:,}."
        )
    try:
        parts: Any = _parser().parse(source)  # what `_TreeBuilder.start` returns
    except UnexpectedInput:
        raise _syntax_error(source) from None
    _check_depth(list(parts[::2]))
    if len(parts) == 1:
        return [Side(source.strip(), parts[0])]
    left, relation, right = parts
    return [
        Side(source[: relation.start_pos].strip(), left),
        Side(source[relation.end_pos :].strip(), right),
    ]


def as_r_prints(source: str) -> str:
    """Return the expression that opens `source`, spaced as R spaces the name of a coefficient.

    It ends with its first operand: a name, a call with all of its arguments, or a bracket.
    """
    words: list[str] = []
    depth, after_value = 0, False
    for token in _parser().lex(source):
        if words and not depth and token != "(":
            break
        depth += (token == "(") - (token == ")")
        words.append(_printed(token, after_value=after_value))
        after_value = token.type in ENDS_OF_VALUES
    return "".join(words)


def _printed(token: Token, *, after_value: bool) -> str:
    match token.type:
        case "NUMBER" | "SUPERSCRIPT":
            number = float(f"{_number(token):.15g}")
            fixed = np.format_float_positional(number, trim="-")
            shortest = min(fixed, np.format_float_scientific(number, trim="-"), key=len)
            return "^" * (token.type == "SUPERSCRIPT") + shortest
        case "TEXT":
            return f'"{token[1:-1]}"'
        case "QUOTED":
            return token[1:-1] if token[1:-1].replace(".", "_").isidentifier() else str(token)
    word = _operator(token)
    if word == ",":
        return ", "
    tight = word in ("(", ")", "/", "^", ":", "%%", "%/%")
    return f" {word} " if after_value and not tight else word


def _syntax_error(source: str) -> InputError:
    """Parse again token by token, to learn what was accepted before the fault."""
    accepted: list[Token] = []
    try:
        for token in _parser().parse_interactive(source).iter_parse():
            accepted.append(token)
    except UnexpectedInput as error:
        position = error.pos_in_stream or 0
        return explain(source, position, [t for t in accepted if t.start_pos != position])
    return explain(source, len(source), accepted)


def _check_depth(level: list[Node]) -> None:
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in children(node)]
    if level:
        raise InputError(f"The formula is nested more than {MAX_DEPTH} deep, which is the limit.")
