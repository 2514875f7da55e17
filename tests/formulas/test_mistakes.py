# ruff: noqa: RUF001 (symbols that resemble ASCII are the point here)

import contextlib
import re

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from betahat.core.errors import InputError
from betahat.formulas.parser import parse_equation, parse_expression, parse_model


@pytest.mark.parametrize(
    ("marked", "advice"),
    [
        ("y ~ 2@x", "write 2*x"),
        ("y ~ 2@(x + 1)", "write 2*(...)"),
        ("y ~ @a(x + 1)", "write a*(...)"),
        ("y ~ (a + b)@(x + 1)", "lacks an operator"),
        ("y ~ a*body @mass", "`body mass`"),
        ("y ~ sin @x", "sin(x)"),
        ("y ~ @epx(x)", "mean exp?"),
        ("y ~ @Exp(x)", "mean exp?"),
        ("y ~ a*exp@(-k*(x + 1)", "never closed"),
        ("log@(y ~ x", "never closed"),
        ("y ~ a*x@)", 'no "(" to match'),
        ("y ~ a*x +@", 'ends after "+"'),
        ("y ~ a*@/x", "lacks a value"),
        ("y ~ exp@[x]", "round brackets"),
        ("y ~ 0@,5*x", "with a point"),
        ("y ~ a*@'dose'", "backticks"),
        ("y ~ a*@`dose", "pairs"),
        ("y ~ x < 1 @? a : b", "ifelse"),
        ("y ~ a @if x else b", "ifelse"),
        ("y ~ (x > 0 @and x < 1)", '"&"'),
        ("y ~ (0 < x @< 1)", "(0 < x) & (x < 1)"),
        ("y ~ x @~ z", 'one "~"'),
        ("@~ x", "response on its left"),
        ("y ~ @np.e^x", "exp(1)"),
        ("y ~ @exp(x, y)", "takes (x)"),
        ("y ~ @exp()", "takes (x)"),
        ("y ~ @max(x)", "takes (a, b, ...)"),
        ("y ~ @log(x, bse=2)", "takes (x, [base])"),
        ("y ~ @log(base=2, x)", "takes (x, [base])"),
        ("y ~ @log(x, base=2, base=3)", "takes (x, [base])"),
        ("y ~ @__import__(os)", "no function"),
    ],
)
def test_errors_point_at_the_place_and_suggest_a_fix(marked, advice):
    with pytest.raises(InputError) as error:
        parse_model(marked.replace("@", ""))
    problem, _, caret = str(error.value).split("\n")
    assert advice in problem
    assert caret == " " * (4 + marked.index("@")) + "^"


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (parse_model, " ", "empty"),
        (parse_model, "a*x + b", "no response"),
        (parse_model, "1 ~ a*x", "must name a column"),
        (parse_model, 3, "must be text"),
        (parse_equation, "x < 3", "inequality"),
        (parse_expression, "y = x", "plain expression"),
        (parse_expression, "x+" * 10**6 + "x", "limit is 20,000"),
        (parse_expression, "-" * 10_000 + "x", "more than 100 deep"),
        (parse_expression, "x^" * 5000 + "x", "more than 100 deep"),
        (parse_expression, "exp(" * 3000 + "x" + ")" * 3000, "more than 100 deep"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_refusals(parse, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse(text)


PIECES = [*"xy12.e+-*/^()~=,<!&|` ²−", "log(", "max(", "pnorm(", "base=", "a=", "pi", "np.", "\0"]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.text(max_size=8))
@settings(max_examples=500)
def test_any_text_gives_a_number_or_an_input_error(text):
    with contextlib.suppress(InputError), np.errstate(all="ignore"):
        equation = parse_equation(text)
        assert equation(dict.fromkeys(equation.names, np.float64(-0.5))).dtype == np.float64
