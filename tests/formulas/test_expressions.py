# ruff: noqa: RUF001 (symbols that resemble ASCII are the point here)

import math
import pickle
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from betahat.formulas.functions import FUNCTIONS
from betahat.formulas.parser import parse_equation, parse_expression, parse_model


def value(text, **values):
    return parse_expression(text)({name: np.float64(v) for name, v in values.items()})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", -9),
        ("-x**2", -9),
        ("2^-x", 0.125),
        ("2^x^2", 512),
        ("2^-x*8", 1),
        ("24/x/2", 4),
        ("1 - x - 1 - 1 - x - 1", -8),
        ("1/2", 0.5),
        ("+x - -x", 6),
        ("1e-1*x + .5 + 5. + 1E2", 105.8),
        ("2*pi + np.pi + π", 4 * math.pi),
        ("(x > 1) + (x > 2)", 2),
        ("(x > 1) - (x >= 4) - (x == 3)", 0),
        ("-(x != 2)", -1),
        ("x > 1 & x < 2 | x <= 3", 1),
        ("x > 1 && x < 2 || x < 0", 0),
        ("!x > 4", 1),
        ("exp(x > 1)", math.e),
        ("x<-1", 0),
        ("−2×x ÷ 4 – 1e−1", -1.6),
        ("2·x² + x⁻¹ + (x ≥ 3)", 19 + 1 / 3),
        ("x\u00a0+\n\t1\u200b", 4),
        ("log(x, 3) + log(100, base=10) + log(base=2, x=8)", 6),
        ("ifelse(x < 2, 1, 5) + np.where(x, 1, 2)", 6),
        ("min(x, 2) + pmax(1, x, 7) + clip(x, 0, 1)", 10),
        ("pnorm(x, sd=2, mean=3) + plogis(x, 3)", 1),
        ("dnorm(x, 1, 2)", math.exp(-0.5) / math.sqrt(8 * math.pi)),
        ("mod(-x, 2) + fmod(-x, 2) + I(x)", 3),
    ],
)
def test_arithmetic(text, expected):
    assert value(text, x=3) == pytest.approx(expected, rel=1e-15)


@pytest.mark.parametrize(
    ("spellings", "reference"),
    [
        ("log ln np.log math.log", math.log),
        ("abs fabs absolute", abs),
        ("asin arcsin", math.asin),
        ("acos arccos", math.acos),
        ("atan arctan", math.atan),
        ("asinh arcsinh", math.asinh),
        ("atanh arctanh", math.atanh),
        ("ceil ceiling", math.ceil),
        ("erf scipy.special.erf", math.erf),
        ("gamma", math.gamma),
        ("lgamma gammaln", math.lgamma),
        ("digamma psi", mpmath.digamma),
        ("plogis expit", mpmath.sigmoid),
        ("qlogis logit", lambda p: math.log(p / (1 - p))),
        ("pnorm ndtr", mpmath.ncdf),
        ("qnorm invnorm ndtri", lambda p: math.sqrt(2) * mpmath.erfinv(2 * p - 1)),
        ("besj0 j0", mpmath.j0),
        ("sgn sign", mpmath.sign),
    ],
)
def test_spellings_of_functions(spellings, reference):
    for name in spellings.split():
        assert value(f"{name}(x)", x=0.3) == pytest.approx(float(reference(0.3)), rel=1e-14)


def test_the_manual_lists_every_function(pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "formulas.md").read_text(encoding="utf-8")
    assert [
        name for name in FUNCTIONS if f"`{name}`" not in manual and f"`{name}(" not in manual
    ] == []


def test_literals_are_float64():
    assert value("1/0") == value("9^9^9") == value("1e999") == math.inf
    assert np.isnan(value("(-8)^(1/3)"))
    with np.errstate(all="ignore"):
        assert np.isnan(value("(-8)^x", x=1 / 3))
        assert value("1/0*x*x*x*x", x=1) == value("1/x", x=0) == value("1/(x > 1)", x=0) == math.inf


ARITHMETIC = st.recursive(
    st.sampled_from(["x", "y", "(x + 0.5)"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from(["+", "-", "*", "/", "**"]), inner).map(" ".join),
        inner.map("-{}".format),
        inner.map("({})".format),
        inner.map("np.sin({})".format),
    ),
    max_leaves=12,
)


@given(ARITHMETIC)
@settings(max_examples=150)
def test_arithmetic_reads_as_in_python(text):
    values = {"x": np.array([0.3, 1.7, -2.0]), "y": np.float64(1.3)}
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(
            parse_expression(text)(values), eval(text, {"np": np}, values)
        )


def test_names_come_in_order_of_appearance():
    text = "b*Solar.R + `dose (mg)`^τ₀ - lambda*exp(b) + gamma*e*pi + `pi` + _u + .v + np.x"
    expected = ("b", "Solar.R", "dose (mg)", "τ₀", "lambda", "gamma", "e", "pi", "_u", ".v", "np.x")
    assert parse_expression(text).names == expected


@pytest.mark.parametrize("relation", ["~", "="])
def test_a_model_has_two_sides(relation):
    formula = parse_model(f" log(`a~b`, base=2) {relation} a + (x == 1) ")
    assert (formula.response.text, formula.model.text) == ("log(`a~b`, base=2)", "a + (x == 1)")
    assert (formula.response.names, formula.model.names) == (("a~b",), ("a", "x"))


@pytest.mark.parametrize("text", ["x^2 = 1 + y", "x^2 - 1 - y", "x^2 == 1 + y"])
def test_an_equation_is_left_minus_right(text):
    assert parse_equation(text)({"x": np.float64(3), "y": np.float64(2)}) == 6


def test_long_and_deep_formulas_evaluate_and_pickle():
    for text, expected in [("+".join(["x"] * 5000), 5000), ("abs(" * 99 + "x" + ")" * 99, 1)]:
        copy = pickle.loads(pickle.dumps(parse_model(f"y ~ {text}")))
        assert copy.model({"x": np.float64(1)}) == expected


def test_scipy_is_imported_only_when_used():
    code = (
        "import sys; from betahat.formulas.parser import parse_model;"
        "parse_model('y ~ exp(x)'); assert 'scipy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
