"""Distributions as text: "poisson(a*exp(-k*t))" in a formula, or "lognormal(0, 1)" as a prior."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.formulas.expression import Expression
from betahat.formulas.grammar import read_sides
from betahat.formulas.tree import Call, Name, Node, Side, error_at
from betahat.models import distributions
from betahat.models.distributions.density import Distribution

_KINDS = {name: getattr(distributions, name) for name in distributions.__all__ if name.islower()}
_OTHER_NAMES = {
    "normal": "norm gaussian gauss",
    "lognormal": "lnorm lognorm",
    "student_t": "t student",
    "cauchy": "lorentz breitwigner",
    "logistic": "logis",
    "exponential": "exp expon",
    "gev": "extremevalue",
    "uniform": "unif",
    "poisson": "pois",
    "binomial": "binom",
    "negative_binomial": "negbin negbinom negbinomial",
}
_LOCATION_SCALE = {"location": "mu loc mean", "scale": "sigma sd"}
_NEGATIVE_BINOMIAL = {"size": "theta", "prob": "p", "mu": "mean"}
#: Other words for arguments. They go by distribution, as the same word may mean another thing.
_OTHER_KEYWORDS = {
    "normal": {"mean": "mu loc location", "sd": "sigma scale"},
    "lognormal": {"meanlog": "mu mean", "sdlog": "sigma sd"},
    **dict.fromkeys(("cauchy", "logistic", "gumbel"), _LOCATION_SCALE),
    "student_t": {**_LOCATION_SCALE, "df": "nu"},
    "gev": {**_LOCATION_SCALE, "shape": "xi"},
    "exponential": {"rate": "lambda", "scale": "mean"},
    "poisson": {"mu": "lambda rate mean"},
    "binomial": {"size": "n", "prob": "p"},
    "bernoulli": {"prob": "p"},
    **dict.fromkeys(("nbinom", "negative_binomial"), _NEGATIVE_BINOMIAL),
}


def _plain(name: str) -> str:
    return name.casefold().replace(".", "").replace("_", "")


_BY_NAME = {
    prefix + _plain(spelling): kind
    for name, kind in _KINDS.items()
    for spelling in (name, *_OTHER_NAMES.get(name, "").split())
    for prefix in ("", "d")  # as R's densities are named: dnorm, dgamma
    if prefix + spelling != "exp"  # which is a function, and seldom meant otherwise
}


class DistributionFormula:
    """A distribution whose arguments are expressions.

    Attributes:
        arguments: the expression for each argument that was given, by the distribution's keyword.
        bare: for each of those that is just a name, that name.
        names: the columns and parameters of the expressions, in the order written.
    """

    def __init__(self, side: Side, source: str) -> None:
        call = side.tree
        if not isinstance(call, Call) or _plain(call.function.text) not in _BY_NAME:
            raise InputError(_not_a_distribution(side))
        self.text, self.kind = side.text, _BY_NAME[_plain(call.function.text)]
        trees = _match(call, self.kind, source)
        self.arguments = {key: Expression(key, tree, source) for key, tree in trees.items()}
        self.bare = {
            key: e.names[0]
            for key, e in self.arguments.items()
            if isinstance(trees[key], Name) and e.names
        }
        self.names = tuple(dict.fromkeys(n for e in self.arguments.values() for n in e.names))

    def __call__(self, values: Mapping[str, Any]) -> Distribution:
        """Return the distribution, given the value of each name."""
        found: Distribution = self.kind(**{key: e(values) for key, e in self.arguments.items()})
        return found


def read_distribution(text: str) -> Distribution:
    """Return the distribution that text such as "lognormal(0, 1)" names."""
    side, *others = read_sides(text)
    if others:
        raise InputError(f'{text!r} must be a distribution alone, such as "normal(0, 1)".')
    formula = DistributionFormula(side, text)
    if formula.names:
        raise InputError(
            f"The arguments of {text!r} must be numbers, not {listing(formula.names)}."
        )
    found = formula({})
    for name, value in found.arguments.items():
        low, high = found.ranges[name]
        if not low < value < high:
            raise InputError(f"In {text!r}, {name} must be between {low:g} and {high:g}.")
    if not np.less(*found.support):
        raise InputError(f"In {text!r}, the lower limit must be below the upper one.")
    return found


def _not_a_distribution(side: Side) -> str:
    name = side.tree.function.text if isinstance(side.tree, Call) else side.text
    similar = difflib.get_close_matches(name.casefold(), _KINDS, n=1, cutoff=0.5)
    guess = f" Did you mean {similar[0]}?" if similar else ""
    return (
        f'{side.text!r} is not a distribution, such as "normal(mu, sigma)".{guess} '
        f"The distributions are {listing(_KINDS, 30)}."
    )


def _match(call: Call, kind: type[Distribution], source: str) -> dict[str, Node]:
    """Give each operand its keyword, and keep them in the order written.

    An operand that is itself the name of an argument is that argument wherever it stands, so
    gamma(shape, scale) has a scale, though R's second argument is the rate.
    """
    signature = inspect.signature(kind)
    keywords = list(signature.parameters)
    others = _OTHER_KEYWORDS.get(kind.__name__, {})
    meanings = {word: key for key in keywords for word in (key, *others.get(key, "").split())}
    keys = [word and meanings.get(word, word) for word in call.keywords]
    for i, operand in enumerate(call.operands):
        own = meanings.get(operand.text) if isinstance(operand, Name) else None
        if own and not keys[i] and own not in keys:
            keys[i] = own
    positional = [key for key, p in signature.parameters.items() if p.kind != p.KEYWORD_ONLY]
    unfilled = iter([key for key in positional if key not in keys])
    trees = {key or next(unfilled, ""): tree for key, tree in zip(keys, call.operands, strict=True)}
    try:
        if len(trees) < len(keys):
            raise TypeError
        kind(**dict.fromkeys(trees, 0.5))
    except (TypeError, InputError):
        usage = " or ".join([", ".join(positional), *keywords[len(positional) :]])
        problem = f"These arguments do not suit {kind.__name__}, which takes ({usage})."
        raise error_at(source, call.function.position, problem) from None
    return trees
