"""Arithmetic from a syntax tree, as closures built once and called on every fit."""

from __future__ import annotations

import difflib
import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from betahat.formulas.functions import BINARY, FUNCTIONS, PREFIX, Function, look_up
from betahat.formulas.mistakes import BACKTICKS
from betahat.formulas.tree import Call, Chain, Name, Node, Prefix, Text, error_at

Evaluator = Callable[[Mapping[str, Any]], Any]
#: What depends on no name is computed at once. It is kept as a Python float, because those defer
#: to the other operand's arithmetic at no cost.
Term = Evaluator | float

_MODULE_PREFIX = re.compile(r"^(np|numpy|math|(scipy\.)?special)\.")
_NO_OTHERS: Mapping[str, Function] = {}
_SQUARE_CALL = re.compile(r"(exp|ln|log|log10|sqrt|sin|cos|tan|tanh|abs)\[", re.I)


class Expression:
    """A formula's arithmetic, as a function of the values of its names.

    The values must be float64 arrays or scalars, or tracers of them. NumPy's warnings about
    overflow and the like are the caller's to silence.

    Attributes:
        text: the expression as it was written.
        names: its columns and parameters, in order of first appearance.
        tree, source: its syntax, and the whole formula to which the positions in that refer.
    """

    __slots__ = ("_evaluate", "names", "source", "text", "tree")

    def __init__(self, text: str, tree: Node, source: str) -> None:
        builder = _Builder(source)
        term = builder.build(tree)
        self._evaluate = _evaluator(np.float64(term) if isinstance(term, float) else term)
        self.tree, self.source = tree, source
        self.text, self.names = text, tuple(builder.names)

    def __call__(self, values: Mapping[str, Any]) -> Any:
        return self._evaluate(values)

    def __reduce__(self) -> tuple[type[Expression], tuple[str, Node, str]]:
        return Expression, (self.text, self.tree, self.source)

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"


class _Builder:
    """Turns nodes into terms, and notes the names that it meets."""

    def __init__(self, source: str) -> None:
        self._source = source
        self.names: dict[str, None] = {}

    def build(self, node: Node) -> Term:
        match node:
            case Name():
                return self._name(node)
            case Prefix(operator, operand):
                return _apply(PREFIX[operator], self.build(operand))
            case Text():
                raise error_at(self._source, node.position, f"Text is not a number. {BACKTICKS}")
            case Chain(operators) if ":" in operators or "%in%" in operators:
                operator = ":" if ":" in operators else "%in%"
                problem = f'"{operator}" belongs in the formulas of lm and glm. Here, write a*b.'
                raise error_at(self._source, self._source.index(operator), problem)
            case Chain(operators, operands):
                return _fold([BINARY[op] for op in operators], list(map(self.build, operands)))
            case Call():
                return _apply(function_for(node, self._source), *map(self.build, node.operands))
            case _:
                return node

    def _name(self, name: Name) -> Term:
        bare = _MODULE_PREFIX.sub("", name.text)
        if not name.quoted and bare in ("pi", "π"):
            return math.pi
        if not name.quoted and bare != name.text and bare in ("e", "inf", "nan"):
            problem = f"A formula has no {name.text}: pi is the only constant. For e, write exp(1)."
            raise error_at(self._source, name.position, problem)
        if not name.quoted and (call := _SQUARE_CALL.match(name.text)):
            problem = "A function's argument goes in round brackets."
            raise error_at(self._source, name.position + call.end(1), problem)
        if not name.quoted and name.text == ".":
            problem = '"." stands for the other columns only in the formulas of lm and glm.'
            raise error_at(self._source, name.position, problem)
        self.names[name.text] = None
        return itemgetter(name.text)


def function_for(call: Call, source: str, table: Mapping[str, Function] = _NO_OTHERS) -> Function:
    """Return the function called, as one that takes the operands in the order written.

    `table` holds further functions, which come before the usual ones.
    """
    name, keywords = call.function, call.keywords
    function = table.get(name.text) or look_up(_MODULE_PREFIX.sub("", name.text))
    if function is None:
        raise error_at(source, name.position, _unknown_function(name.text))
    signature = _signature(function)
    if not _accepts(signature, keywords):
        problem = f"These arguments do not suit {name.text}, which takes {_usage(signature)}."
        raise error_at(source, name.position, problem)
    if not any(keywords):
        return function
    order, unnamed = list(signature.parameters), keywords.count(None)
    names = [*order[:unnamed], *map(str, keywords[unnamed:])]
    return lambda *operands: function(**dict(zip(names, operands, strict=True)))


def _unknown_function(name: str) -> str:
    bare = _MODULE_PREFIX.sub("", name).lower()
    similar = difflib.get_close_matches(bare, FUNCTIONS, n=1, cutoff=0.65) if len(bare) > 2 else []
    guess = f" Did you mean {similar[0]}?" if similar else ""
    return f"A formula has no function {name!r}.{guess} To multiply, write {name}*(...)."


def _signature(function: Function) -> inspect.Signature:
    if not isinstance(function, np.ufunc):
        return inspect.signature(function)
    # A ufunc would take one more argument as the array to overwrite.
    kind = inspect.Parameter.POSITIONAL_ONLY
    return inspect.Signature([inspect.Parameter(name, kind) for name in "xy"[: function.nin]])


def _accepts(signature: inspect.Signature, keywords: Sequence[str | None]) -> bool:
    unnamed = keywords.count(None)
    named = {keyword: 0 for keyword in keywords[unnamed:] if keyword}
    try:
        signature.bind(*range(unnamed), **named)
    except TypeError:
        return False
    return unnamed + len(named) == len(keywords)  # none is repeated, and the named come last


def _usage(signature: inspect.Signature) -> str:
    words = [
        "..." if p.kind is p.VAR_POSITIONAL else p.name if p.default is p.empty else f"[{p.name}]"
        for p in signature.parameters.values()
    ]
    return f"({', '.join(words)})"


def _evaluator(term: Term) -> Evaluator:
    return term if callable(term) else lambda values: term


def _apply(function: Function, *terms: Term) -> Term:
    """Return the term for function(*terms). The usual shapes get closures with no loop."""
    if not any(map(callable, terms)):
        with np.errstate(all="ignore"):
            return float(function(*np.array(terms)))
    evaluators = [_evaluator(term) for term in terms]
    first, last = evaluators[0], evaluators[-1]
    match terms:
        case [_]:
            return lambda values: function(first(values))
        case [float(number), _]:
            return lambda values: function(number, last(values))
        case [_, float(number)]:
            return lambda values: function(first(values), number)
        case [_, _]:
            return lambda values: function(first(values), last(values))
    return lambda values: function(*[evaluate(values) for evaluate in evaluators])


def _fold(functions: Sequence[Function], terms: Sequence[Term]) -> Term:
    """Combine terms from the left, in a loop where nested closures would go too deep."""
    total, steps = terms[0], list(zip(functions, terms[1:], strict=True))
    while steps and (len(terms) <= 4 or not callable(total)):
        function, term = steps.pop(0)
        total = _apply(function, total, term)
    if not steps:
        return total
    first, rest = _evaluator(total), [(function, _evaluator(term)) for function, term in steps]

    def evaluate(values: Mapping[str, Any]) -> Any:
        result = first(values)
        for function, operand in rest:
            result = function(result, operand(values))
        return result

    return evaluate
