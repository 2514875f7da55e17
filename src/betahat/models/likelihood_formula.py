"""Likelihoods as formulas: "y ~ gamma(shape, rate)", or one row's log-likelihood."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.formulas.expression import Expression
from betahat.formulas.grammar import read_sides
from betahat.models.density import Distribution
from betahat.models.distribution_formula import DistributionFormula
from betahat.models.formula import FormulaCurve
from betahat.models.parameters import Parameters

#: Keys among a formula's columns, which no name in it can clash with.
RESPONSE, LOW, HIGH = "`response", "`low", "`high"


class LikelihoodFormula:
    """Either a `response` and its `distribution`, or else an `expression`."""

    def __init__(self, text: str) -> None:
        first, *others = read_sides(text)
        self.text, self.expression = text.strip(), Expression(first.text, first.tree, text)
        self.distribution = DistributionFormula(others[0], text) if others else None
        self.names = self.expression.names + (self.distribution.names if self.distribution else ())
        if self.distribution and not self.expression.names:
            raise InputError(f"The left side of the formula, {first.text!r}, must name a column.")


@lru_cache(maxsize=256)
def parse_likelihood(text: str) -> LikelihoodFormula:
    """Read a formula. Each text is parsed once."""
    return LikelihoodFormula(text)


@dataclass(slots=True)
class FormulaTerms:
    """The log-likelihood of each row, given the columns and then the parameters in `names`."""

    text: str
    names: tuple[str, ...]

    def __call__(self, columns: dict[str, Any], *arguments: Any) -> Any:
        formula = parse_likelihood(self.text)
        values = columns | dict(zip(self.names, arguments, strict=True))
        with np.errstate(all="ignore"):
            if not formula.distribution:
                return formula.expression(values)
            distribution = formula.distribution(values)
            if LOW in columns or HIGH in columns:
                distribution = distribution.truncated(columns.get(LOW), columns.get(HIGH))
            return distribution.logpdf(columns[RESPONSE])


@dataclass(slots=True)
class DistributionCurve:
    """The centre of a formula's distribution, before any truncation, as a fitted curve."""

    text: str
    columns: dict[str, str]
    parameters: Parameters

    def of(self, feature: Callable[[Distribution], Any]) -> FormulaCurve:
        """Return the curve of some feature of the distribution."""
        formula = parse_likelihood(self.text).distribution
        assert formula
        expression: Any = lambda values: feature(formula(values))  # noqa: E731
        return FormulaCurve((expression,), self.columns, self.parameters, {}, {}, {})

    def predict(self, new: Any, params: Array) -> Any:
        return self.of(_centre).predict(new, params)

    def along(self, x: Array, params: Array) -> Any:
        return self.of(_centre).along(x, params)


def _centre(distribution: Distribution) -> Any:
    return distribution.centre()
