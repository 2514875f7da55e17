"""Whatever is typed as a formula gives a result or an InputError."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from betahat.core.errors import InputError
from betahat.data.table import as_table
from betahat.formulas import transforms
from betahat.formulas.binding import bind
from betahat.formulas.design import Frame, expand, settle_levels
from betahat.formulas.functions import FUNCTIONS
from betahat.formulas.parser import parse_equation, parse_model
from betahat.formulas.terms import parse_terms
from betahat.formulas.variables import Scope
from betahat.models.distributions.formula import read_distribution
from betahat.models.likelihood.formula import parse_likelihood

DATA = {
    "y": np.arange(6.0),
    "x": np.array([-1, 0, 0.5, 2, 3, np.nan]),
    "g": ["a", "b", "c", "a", "b", None],
    "a b": np.arange(6) > 2,
}
NUMBERS = st.sampled_from(["0", "1", "2", "-1", ".5", "1e999", "1e-320", "99999", "0/0", "pi"])
ATOMS = NUMBERS | st.sampled_from(
    ["x", "g", "x", "g", "y", "k", ".", "`a b`", "'a'", "k[g]", "TRUE", "NA", "1:3", "c()", "x²"]
)
OPERATORS = st.sampled_from([*"++--**/^:<&|", "**", "==", ">=", " %in% "])
KEYWORDS = st.sampled_from(
    [""] * 20 + [f"{word}=" for word in ("x", "levels", "labels", "raw", "na.rm", "sd", "scale")]
)
LAWS = st.sampled_from(
    "normal gamma beta uniform poisson binomial nbinom student_t gev weibull lognormal".split()  # noqa: SIM905
)
DEBRIS = st.sampled_from([*"()[],~=`'\"!. \n\\", "e", "⁻", "\0"]) | st.characters()


def calls(functions, operands):
    arguments = st.lists(st.tuples(KEYWORDS, operands).map("".join), max_size=3).map(", ".join)
    return st.builds("{}({})".format, functions, arguments)


def expressions(*tables):
    functions = st.sampled_from(sorted(name for table in tables for name in table))
    return st.recursive(
        ATOMS,
        lambda inner: (
            st.tuples(inner, OPERATORS, inner).map("".join)
            | st.builds(str.format, st.sampled_from(["({})", "-{}", "!{}"]), inner)
            | st.builds("{}({})".format, functions, inner)
            | calls(functions, inner)
        ),
        max_leaves=6,
    )


@st.composite
def mistyped(draw, texts):
    """One text in four has a character added or replaced."""
    text = draw(texts)
    if draw(st.integers(0, 3)) < 3:
        return text
    place = draw(st.integers(0, len(text)))
    return text[:place] + draw(DEBRIS) + text[place + draw(st.booleans()) :]


def values_for(names):
    return {name: DATA["x"] if name in "xy" else np.float64(0.5) for name in names}


def model(text):
    formula = parse_model(text)
    bind(formula.response.names + formula.model.names, tuple(DATA), ())
    assert np.result_type(formula.model(values_for(formula.model.names))) == np.float64


def equation(text):
    difference = parse_equation(text)
    assert np.result_type(difference(values_for(difference.names))) == np.float64


def terms(text):
    parsed, scope = parse_terms(text, tuple(DATA)), Scope(as_table(DATA, ()))
    parsed.response(scope)
    frame = Frame(parsed, scope)
    frame.gaps_of_removed()
    complete = ~np.logical_or.reduce([np.zeros(6, bool), *frame.gaps().values()])
    if complete.any():
        coding = settle_levels(frame, text, complete)
        design = expand(frame, 6)
        assert design.x.shape == (6, len(design.names))
        np.testing.assert_array_equal(coding.apply(DATA)[0][complete], design.x[complete])


def likelihood(text):
    if law := parse_likelihood(text).distribution:
        assert law(values_for(law.names)).logpdf(DATA["y"]).shape == (6,)


def prior(text):
    assert read_distribution(text).logpdf(DATA["y"]).shape == (6,)


ARITHMETIC = expressions(FUNCTIONS)
TERMS = expressions(transforms.FUNCTIONS, transforms.SUMMARIES, ["log", "pmax"])
TEXTS = {
    model: ARITHMETIC.map("y ~ {}".format),
    equation: st.builds("{} = {}".format, ARITHMETIC, ARITHMETIC),
    terms: TERMS.map("y ~ {}".format),
    likelihood: calls(LAWS, ARITHMETIC).map("y ~ {}".format),
    prior: calls(LAWS, NUMBERS),
}


@pytest.mark.parametrize("read", TEXTS)
@given(st.data())
@settings(max_examples=200)
def test_any_formula_gives_a_result_or_an_input_error(read, data):
    text = data.draw(mistyped(TEXTS[read]))
    with contextlib.suppress(InputError), np.errstate(all="ignore"):
        read(text)
