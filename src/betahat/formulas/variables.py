"""The variables of a linear model: columns, and expressions of numbers and categories."""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.data.factors import LOGICAL, Factor, of_truths
from betahat.data.table import Table
from betahat.formulas import categories, transforms
from betahat.formulas.binding import as_written, column_for
from betahat.formulas.expression import function_for
from betahat.formulas.functions import BINARY, PREFIX
from betahat.formulas.operands import (
    UnsuitableError,
    Value,
    as_factor,
    as_number,
    as_numbers,
    missing,
)
from betahat.formulas.tree import Call, Chain, Name, Node, Prefix, Text

_CONSTANTS = {"pi": math.pi, "π": math.pi, "Inf": math.inf, "NA": math.nan}
_CONSTANTS |= {"TRUE": True, "T": True, "True": True, "FALSE": False, "F": False, "False": False}
#: R's keywords that Python's functions spell otherwise, beyond having "_" for ".".
_KEYWORDS = {"from": "from_", "Boundary.knots": "boundary_knots"}
_TESTS = frozenset({"<", "<=", ">", ">=", "==", "!=", "&", "|"})


class Scope:
    """A table, and what the variables learned from the table that was fitted.

    Attributes:
        memory: the levels of each factor and the basis of each transformation, as JSON values.
        gaps: for each column read, which of its rows are missing, if any are.
    """

    def __init__(self, table: Table, memory: dict[str, Any] | None = None) -> None:
        """With `memory`, the table holds new data."""
        self.table, self._learning = table, memory is None
        self.memory = {} if memory is None else memory
        self.gaps: dict[str, Any] = {}
        self.count = 0

    def look_up(self, name: Name, *, as_categories: bool) -> Value:
        """Return the column or the constant with this name."""
        column = column_for(name.text, self.table.names)
        if column is None:
            if name.quoted or name.text not in _CONSTANTS:
                raise InputError(self._no_column(name.text))
            return _CONSTANTS[name.text]
        key = f"factor({name.text})" if as_categories else name.text
        values: Value
        if as_categories or key in self.memory:
            values = self.table.factor(column)
        else:
            values = self.table.variable(column) if self._learning else self.table.numbers(column)
        gaps = missing(values)
        self.count = len(gaps)
        if gaps.any():
            self.gaps[column] = gaps
        return self.settle(key, column, values) if isinstance(values, Factor) else values

    def settle(self, key: str, subject: str, factor: Factor) -> Factor:
        """Remember a factor's levels, or give it those that were remembered."""
        if self._learning:
            self.memory[key] = factor.levels, factor.ordered
            return factor
        levels, ordered = self.memory[key]
        return Factor(with_known_levels(factor, levels, subject).codes, tuple(levels), ordered)

    def recall(self, key: str, learn: Callable[..., Any], operands: list[Value]) -> Any:
        """Return what `learn` made of the data that were fitted."""
        if key not in self.memory:
            self.memory[key] = learn(*operands)
        learned = self.memory[key]
        return list(learned) if isinstance(learned, tuple) else learned  # as a saved list returns

    def _no_column(self, name: str) -> str:
        names = self.table.names
        similar = difflib.get_close_matches(name, names, n=1)
        similar += [other for other in names if other.casefold().startswith(name.casefold())]
        guess = f" Did you mean {as_written(similar[0])}?" if similar else ""
        return (
            f"The {'' if self._learning else 'new '}data have no column {name!r}.{guess} "
            f"Their columns are {listing(map(repr, names), limit=20) or 'none'}."
        )


def with_known_levels(factor: Factor, levels: tuple[str, ...], subject: str) -> Factor:
    """Give new data the levels that were fitted, and refuse any other."""
    factor, fitted = factor.as_logical() if tuple(levels) == LOGICAL else factor, set(levels)
    unseen = [level for level in factor.present() if level not in fitted]
    if unseen:
        raise InputError(
            f"{subject} has the level{'s' * (len(unseen) > 1)} {listing(map(repr, unseen))} in "
            f"the new data, but the fit knows only {listing(map(repr, levels), limit=20)}."
        )
    return factor.with_levels(levels)


Evaluator = Callable[[Scope], Value]


class Variable:
    """A name or an expression, as closures built once and called on every table."""

    __slots__ = ("_evaluate", "_source", "label", "plain")

    def __init__(self, label: str, tree: Node, source: str) -> None:
        self.label, self._source, self.plain = label, source, isinstance(tree, Name)
        self._evaluate = self._build(tree)

    def __call__(self, scope: Scope) -> Value:
        """Return a vector, a matrix or a factor. NumPy's warnings are the caller's to silence."""
        try:
            value = self._evaluate(scope)
        except UnsuitableError as error:
            raise InputError(f"In {self.label}: {error}") from None
        if not isinstance(value, Factor) and (type(value) is not np.ndarray or not value.ndim):
            raise InputError(f"{self.label} does not depend on the rows of the data.")
        return value

    def _build(self, node: Node) -> Evaluator:
        match node:
            case Name():
                return lambda scope: scope.look_up(node, as_categories=False)
            case Text(text, _):
                return lambda scope: text
            case Prefix(operator, operand):
                evaluate = self._build(operand)
                return lambda scope: _prefix(operator, evaluate(scope))
            case Chain(operators, operands):
                return _fold(operators, list(map(self._build, operands)))
            case Call():
                return self._call(node)
        return lambda scope: node

    def _call(self, call: Call) -> Evaluator:
        name, key = call.function.text, f"@{call.function.position}"
        row_by_row = name in ("min", "max") and call.keywords.count(None) > 1
        summary = name in transforms.SUMMARIES and not row_by_row
        table = transforms.SUMMARIES if summary else transforms.FUNCTIONS
        keywords = tuple(k and _KEYWORDS.get(k, k.replace(".", "_")) for k in call.keywords)
        function = function_for(call._replace(keywords=keywords), self._source, table)
        operands = list(map(self._build, call.operands))
        x = keywords.index("x") if "x" in keywords else 0
        if name in transforms.OF_CATEGORIES:
            operands[x] = self._categories(call.operands[x], key)
        if name not in table:
            return lambda scope: function(*[as_numbers(each(scope)) for each in operands])
        if not summary and name not in transforms.LEARNED:
            return lambda scope: function(*[each(scope) for each in operands])

        def evaluate(scope: Scope) -> Value:
            values = [each(scope) for each in operands]
            learned = scope.recall(key, function, values)
            return learned if summary else transforms.LEARNED[name](values[x], learned)

        return evaluate

    def _categories(self, node: Node, key: str) -> Evaluator:
        if isinstance(node, Name):
            return lambda scope: scope.look_up(node, as_categories=True)
        evaluate = self._build(node)
        return lambda scope: scope.settle(key, self.label, as_factor(evaluate(scope)))


def _prefix(operator: str, operand: Value) -> Value:
    numbers = as_numbers(operand)
    return _binary("==", numbers, 0.0) if operator == "!" else PREFIX[operator](numbers)


def _fold(operators: tuple[str, ...], operands: list[Evaluator]) -> Evaluator:
    def evaluate(scope: Scope) -> Value:
        total = operands[0](scope)
        for operator, operand in zip(operators, operands[1:], strict=True):
            total = _binary(operator, total, operand(scope))
        return total

    return evaluate


def _binary(operator: str, left: Value, right: Value) -> Value:
    if operator == ":":
        return transforms.sequence(left, right)
    if operator == "%in%":
        return categories.among(left, right)
    if operator not in _TESTS and isinstance(left, list):  # as in 0:4/4
        return [BINARY[operator](as_numbers(each), as_number(right)) for each in left]
    if operator not in _TESTS:
        return BINARY[operator](as_numbers(left), as_numbers(right))
    a, b = categories.comparable(left, right, in_order=operator not in ("==", "!="))
    truth, unknown = BINARY[operator](a, b), np.isnan(a) | np.isnan(b)
    if operator == "&":  # which a false side settles, whatever the other is
        unknown &= (a != 0) & (b != 0)
    elif operator == "|":
        unknown &= ~((abs(a) > 0) | (abs(b) > 0))
    return of_truths(np.where(unknown, np.nan, truth)) if np.ndim(truth) else truth
