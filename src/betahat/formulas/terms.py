"""The terms of a linear model, from the notation of Wilkinson and Rogers (1973) as R reads it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from betahat.core.errors import InputError
from betahat.core.notes import Note
from betahat.formulas.binding import as_written, column_for
from betahat.formulas.grammar import as_r_prints, read_sides
from betahat.formulas.tree import Call, Chain, Name, Node, Prefix, Side, Text, children, error_at
from betahat.formulas.variables import Variable

MAX_TERMS = 5000
#: Crossing two long lists may give few distinct terms, and still take long.
MAX_PAIRS = 250_000
_UNSUPPORTED = {
    **dict.fromkeys(("rcs", "s", "te", "lo"), "For a smooth curve, use ns(), bs() or poly()."),
    "cbind": 'Join columns with "+".',
    "Error": "Fit the strata as factors, or allow for them in the errors with cluster=.",
}

_OF_TERMS = frozenset({"+", "-", "*", "/", ":", "%in%", "^"})

#: The positions of the variables that are multiplied together, in increasing order.
Term = tuple[int, ...]


class Terms(NamedTuple):
    """A formula's parts. They are cached and shared, so do not change them.

    Attributes:
        variables: the names and calls on the right side, in order of appearance.
        terms: main effects first, then interactions of two variables, and so on.
        offsets: the positions of the variables that are added with no coefficient.
        predictors: the columns that the right side names.
    """

    response: Variable
    variables: tuple[Variable, ...]
    terms: tuple[Term, ...]
    offsets: tuple[int, ...]
    intercept: bool
    predictors: tuple[str, ...]
    notes: tuple[Note, ...]


@lru_cache(maxsize=256)
def names_in(formula: str) -> tuple[str, ...]:
    """Return the names in a formula that may be columns."""
    return tuple(name for side in _sides(formula) for name in _names(side.tree) if name != ".")


@lru_cache(maxsize=256)
def parse_terms(formula: str, columns: tuple[str, ...]) -> Terms:
    """Expand a formula. `columns` are those of the data, for which "." may stand."""
    left, right = _sides(formula)
    responses = {column_for(name, columns) for name in _names(left.tree)}
    expander = _Expander(formula, [column for column in columns if column not in responses])
    terms = sorted(expander.expand(right.tree), key=len)
    variables = tuple(expander.variables)
    offsets = tuple(i for i, each in enumerate(variables) if each.label.startswith("offset("))
    for term in terms:
        if len(term) > 1 and set(term).intersection(offsets):
            raise InputError("An offset has no coefficient, so it cannot be in an interaction.")
        if len(term) == 1 and variables[term[0]].label == left.text:
            raise InputError(f"The response {left.text} is on both sides of the formula.")
    kept = tuple(term for term in terms if term[0] not in offsets)
    named = dict.fromkeys(column_for(name, columns) for name in _names(right.tree))
    response, predictors = Variable(left.text, left.tree, formula), tuple(filter(None, named))
    return Terms(response, variables, kept, offsets, expander.intercept, predictors, expander.notes)


@lru_cache(maxsize=256)
def _sides(formula: str) -> list[Side]:
    sides = read_sides(formula)
    if len(sides) == 1 or not any(_names(sides[0].tree)):
        raise InputError(
            f'The formula {formula!r} has no response. Name its column before a "~", '
            'as in "y ~ x + g".'
        )
    return sides


def _names(node: Node) -> Iterator[str]:
    if isinstance(node, Name):
        yield node.text
    for child in children(node):
        yield from _names(child)


class _Expander:
    """Turns nodes into lists of terms, and notes the variables and the intercept as it goes."""

    def __init__(self, source: str, others: list[str]) -> None:
        self._source, self._others, self._removing = source, others, False
        self._places: dict[str, int] = {}
        self.variables: list[Variable] = []
        self.intercept = True
        self.notes: tuple[Note, ...] = ()

    def expand(self, node: Node) -> list[Term]:
        match node:
            case Name(".", position, False):
                names = [(as_written(c), Name(c, position, quoted=True)) for c in self._others]
                return [self._variable(label, name) for label, name in names]
            case Call(Name(name, position, _), _, _) if name in _UNSUPPORTED:
                problem = f"{name}() is not supported as a term. {_UNSUPPORTED[name]}"
                raise error_at(self._source, position, problem)
            case Name(_, position, _) | Call(Name(_, position, _), _, _):
                return [self._variable(as_r_prints(self._source[position:]), node)]
            case 0.0 | 1.0:
                self.intercept = bool(node) != self._removing
                return []
            case Prefix("+" | "-" as sign, operand):
                return self._combine(sign, [], operand)
            case Chain(operators, operands) if _OF_TERMS.issuperset(operators):
                terms = self.expand(operands[0])
                for operator, operand in zip(operators, operands[1:], strict=True):
                    terms = self._combine(operator, terms, operand)
                return terms
            case Chain(operators, _, int(bracket)) if "|" not in operators:  # as in (x > 0)
                return [self._variable(as_r_prints(self._source[bracket:])[1:-1], node)]
        raise self._refusal(node)

    def _variable(self, label: str, node: Node) -> Term:
        if label not in self._places:
            self._places[label] = len(self.variables)
            self.variables.append(Variable(label, node, self._source))
        return (self._places[label],)

    def _combine(self, operator: str, left: list[Term], node: Node) -> list[Term]:
        if operator == "^":
            return self._power(left, node)
        self._removing ^= operator == "-"
        right = self.expand(node)
        self._removing ^= operator == "-"
        match operator:
            case "+":
                return _distinct(left + right)
            case "-":
                removed = set(right)
                return [term for term in left if term not in removed]
            case ":":
                return _interactions(left, right)
            case "*":
                return _distinct(left + right + _interactions(left, right))
            case "/":
                return _distinct(left + _interactions([sum(left, ())], right))
        return _interactions(left, [sum(right, ())])  # %in%

    def _power(self, base: list[Term], exponent: Node) -> list[Term]:
        if not (isinstance(exponent, float) and exponent.is_integer() and exponent >= 1):
            raise InputError(
                'In the terms of a model, "^" crosses terms with themselves, and takes a whole '
                "number, as in (a + b + c)^2. For a power of a column, write I(x^0.5)."
            )
        if exponent > 1 and list(map(len, base)) == [1]:
            label = self.variables[base[0][0]].label
            power = f"{label}^{exponent:g}"
            message = f"As in R, the term {power} is just {label}. For the power, write I({power})."
            self.notes += (Note("not_a_power", (label,), message, True),)
        terms = base
        for _ in range(min(int(exponent), len(base)) - 1):
            terms = _interactions(base, terms)
        return terms

    def _refusal(self, node: Node) -> InputError:
        match node:
            case Chain(("|", *_), _, bracket):
                term = '"|"' if bracket is None else self._source[bracket:].partition(")")[0] + ")"
                problem = (
                    f"{term} is a random effect, and mixed models are not supported. Fit the group "
                    "as a factor, or allow for it in the errors with cluster=."
                )
                return error_at(self._source, self._source.index("|", bracket), problem)
            case Text(_, position):
                problem = "Text is not a term. Put a column's name in backticks, as in `dose (mg)`."
                return error_at(self._source, position, problem)
            case float():
                return InputError(
                    f"{node:g} is not a term: only 0 and 1, for the intercept, may stand alone. "
                    f"Put arithmetic inside I(), as in I({node:g}*x)."
                )
        return InputError("A comparison, a test or a remainder must be inside I(), as in I(x > 0).")


def _interactions(left: list[Term], right: list[Term]) -> list[Term]:
    if len(left) * len(right) > MAX_PAIRS:
        raise InputError(
            f"The formula crosses {len(left):,} terms with {len(right):,}, but the limit is "
            f"{MAX_PAIRS:,} pairs."
        )
    return _distinct(tuple(sorted({*a, *b})) for a in left for b in right)


def _distinct(terms: Iterable[Term]) -> list[Term]:
    found: dict[Term, None] = {}
    for term in filter(None, terms):
        found[term] = None
        if len(found) > MAX_TERMS:
            raise InputError(f"The formula has more than {MAX_TERMS:,} terms, which is the limit.")
    return list(found)
