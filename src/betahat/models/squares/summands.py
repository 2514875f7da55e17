"""Split a model into the terms that it adds up, such as peaks and a background."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.formulas.expression import Expression
from betahat.formulas.parser import parse_expression
from betahat.formulas.tree import Chain
from betahat.models.calls import real_values

#: The parameters that a term depends on, and its values.
Term = tuple[frozenset[str], Any]


def formula_terms(expression: Expression) -> list[Expression]:
    """Return the parts of a sum as they were written. What is in brackets stays together."""
    text, tree = expression.text, expression.tree
    if not (isinstance(tree, Chain) and tree.operators[0] in "+-"):
        return [expression]
    terms, first = [], 0
    for i, mark in enumerate(text):
        # A sign divides two terms just where what comes before it is a whole expression.
        if mark in "+-\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}\N{HYPHEN}\N{NON-BREAKING HYPHEN}":
            with suppress(InputError):
                terms.append(parse_expression(text[first:i]))
                first = i + (mark == "+")
    return [*terms, parse_expression(text[first:])]


class _Sum(np.ndarray[Any, Any]):
    """An array that remembers which parameters it came from and, if it is a sum, its terms."""

    names: frozenset[str]
    terms: list[Term] | None

    def __array_finalize__(self, source: Any) -> None:
        self.names, self.terms = getattr(source, "names", frozenset()), None

    def __getitem__(self, key: Any) -> Any:
        return _tracked(np.asarray(self)[key], self.names)

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        options.pop("out", None)  # `total += peak` rebinds its name, which is enough
        result = _tracked(getattr(ufunc, method)(*map(_bare, inputs), **options), _names(inputs))
        if method == "__call__" and ufunc in (np.add, np.subtract):
            left, right = map(_terms, inputs)
            result.terms = left + [(names, ufunc(0, values)) for names, values in right]
        return result

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        result = function(*map(_bare, args), **{k: _bare(v) for k, v in options.items()})
        if not isinstance(result, np.ndarray | np.floating):
            return result
        return _tracked(result, _names([*args, *options.values()]))


def _tracked(value: Any, names: frozenset[str]) -> _Sum:
    tracked = np.asarray(value).view(_Sum)
    tracked.names = names
    return tracked


def _bare(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_bare, value))
    return np.asarray(value) if isinstance(value, _Sum) else value


def _names(value: Any) -> frozenset[str]:
    if type(value) in (list, tuple):
        return frozenset().union(*map(_names, value))
    return value.names if isinstance(value, _Sum) else frozenset()


def _terms(value: Any) -> list[Term]:
    if isinstance(value, _Sum):
        return value.terms or [(value.names, np.asarray(value))]
    return [(frozenset(), np.asarray(value))]


def function_terms(
    function: Callable[..., Any], arguments: dict[str, Any], total: Any
) -> dict[str, Array]:
    """Return the terms of `total`, which is function(*arguments), by the parameters in each.

    The function is run on arrays that remember sums. If it cannot be, it is a single term.
    """
    total = real_values(total)
    terms: list[Term] = [(frozenset(arguments), total)]
    with suppress(Exception), np.errstate(all="ignore"):
        tracked = [_tracked(value, frozenset([name])) for name, value in arguments.items()]
        found = [
            (names, np.broadcast_to(v, total.shape)) for names, v in _terms(function(*tracked))
        ]
        slack = 1e-9 * np.nanmax(np.abs([values for _, values in found]))
        if np.allclose(sum(values for _, values in found), total, 0, slack, equal_nan=True):
            terms = [(names, values) for names, values in found if names or values.any()]
    named: dict[str, Array] = {}
    for names, values in terms:
        label = ", ".join(name for name in arguments if name in names) or "constant"
        repeats = sum(other.partition(" (")[0] == label for other in named)
        named[f"{label} ({repeats + 1})" if repeats else label] = np.array(values, float)[()]
    return named
