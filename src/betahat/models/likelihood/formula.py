"""Likelihoods as formulas: "y ~ gamma(shape, rate)", or one row's log-likelihood."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import methodcaller
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.formulas.expression import Expression
from betahat.formulas.grammar import read_sides
from betahat.models.distributions.density import Distribution
from betahat.models.distributions.formula import DistributionFormula
from betahat.models.squares.formula import FormulaCurve

#: Keys among a formula's columns, which no name in it can clash with.
RESPONSE, LOW, HIGH = "`response", "`low", "`high"


class LikelihoodFormula:
    """One row's log-likelihood as an `expression`, or else a response and its `distribution`.

    Attributes:
        grouped: for each name such as "a[run]", its two parts.
        right: the names in the distribution, if there is one, and else in the expression.
        names: all of them. In both, "a[run]" counts as "a".
    """

    def __init__(self, text: str) -> None:
        first, *others = read_sides(text)
        self.text, self.expression = text.strip(), Expression(first.text, first.tree, text)
        self.distribution = DistributionFormula(others[0], text) if others else None
        if self.distribution and not self.expression.names:
            raise InputError(f"The left side of the formula, {first.text!r}, must name a column.")
        written = (self.distribution or self.expression).names
        parts = {n: n[:-1].partition("[") for n in written if n[-1] == "]" and f"`{n}`" not in text}
        self.grouped = {name: (left, right.strip(" `")) for name, (left, _, right) in parts.items()}
        self.right = tuple(self.grouped.get(name, (name,))[0] for name in written)
        for name, (parameter, _) in self.grouped.items():
            if self.right.count(parameter) > 1:
                raise InputError(f"Write {name} wherever {parameter} stands, or rename the others.")
        self.names = self.expression.names * bool(self.distribution) + self.right


@lru_cache(maxsize=256)
def parse_likelihood(text: str) -> LikelihoodFormula:
    """Read a formula. Each text is parsed once."""
    return LikelihoodFormula(text)


@dataclass(slots=True)
class FormulaTerms:
    """The log-likelihood of each row, given the columns and then the parameters in `names`.

    `grouped` and the columns are as for a `FormulaCurve`.
    """

    text: str
    names: tuple[str, ...]
    grouped: dict[str, tuple[str, str]]

    def __call__(self, columns: dict[str, Any], *arguments: Any) -> Any:
        formula = parse_likelihood(self.text)
        values = columns | dict(zip(self.names, arguments, strict=True))
        for name, (parameter, column) in self.grouped.items():
            values[name] = values[parameter][columns[f"[{column}]"]]
        with np.errstate(all="ignore"):
            if not formula.distribution:
                return formula.expression(values)
            distribution = formula.distribution(values)
            if LOW in columns or HIGH in columns:
                distribution = distribution.truncated(columns.get(LOW), columns.get(HIGH))
            return distribution.logpdf(columns[RESPONSE])


@dataclass(slots=True)
class DistributionCurve:
    """The centre of a formula's distribution, before any truncation, as a fitted curve.

    Attributes:
        frame: a curve with no expression, which knows the predictors and the parameters.
    """

    text: str
    frame: FormulaCurve

    @property
    def x(self) -> dict[str, Any]:
        """The predictors that were fitted."""
        return self.frame.x

    def of(self, feature: Callable[[Distribution], Any]) -> FormulaCurve:
        """Return the curve of some feature of the distribution."""
        formula = parse_likelihood(self.text).distribution
        assert formula
        expressions: Any = (lambda values: feature(formula(values)),)
        return replace(self.frame, expressions=expressions)

    def predict(self, new: Any, params: Array) -> Any:
        return self.of(methodcaller("centre")).predict(new, params)

    along = predict

    def new_at(self, x: Array, group: int) -> Any:
        return self.frame.new_at(x, group)
