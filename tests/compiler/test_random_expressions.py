"""Random expressions in machine code: values against NumPy, and derivatives against mpmath."""

import operator

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose
from scipy import special

from betahat.compiler.routine import Routine
from betahat.compiler.tracing import Trace, record
from betahat.models.calls import CurveCall
from betahat.models.compiled import Compiled
from betahat.models.parameters import Parameters
from betahat.models.signature import unnamed


def squashed(u):
    return u / (1 + u * u)


def positive(u):
    return 0.5 + squashed(u) ** 2


#: Each function in NumPy and in mpmath, and a map that takes any number into its domain.
UNARY = {
    name: (getattr(np, name, None) or getattr(special, name), getattr(mpmath, exact), domain)
    for domain, names in {
        squashed: "exp expm1 log1p tan sinh cosh arcsin:asin arccos:acos arctanh:atanh",
        positive: "log log10 sqrt cbrt gamma gammaln:loggamma exp1:e1",
        operator.pos: "sin cos tanh arctan:atan arcsinh:asinh erf erfc j0 ndtr:ncdf expit:sigmoid",
    }.items()
    for name, exact in ((word.split(":") * 2)[:2] for word in names.split())
}
BINARY = {
    "add": lambda a, b, exact: a + b,
    "subtract": lambda a, b, exact: a - b,
    "multiply": lambda a, b, exact: a * b,
    "divide": lambda a, b, exact: a / positive(b),
    "power": lambda a, b, exact: positive(a) ** squashed(b),
    "cube": lambda a, b, exact: a**3 - b**2,
    "hypot": lambda a, b, exact: (mpmath.hypot if exact else np.hypot)(a, positive(b)),
    "arctan2": lambda a, b, exact: (mpmath.atan2 if exact else np.arctan2)(a, positive(b)),
    "maximum": lambda a, b, exact: (max if exact else np.maximum)(a, b + 0.123),
    "where": lambda a, b, exact: (a if a > 0.37 else b) if exact else np.where(a > 0.37, a, b),
}
TREES = st.recursive(
    st.sampled_from(["x", "a", "b", "c", 0.75, -2]),
    lambda trees: (
        st.tuples(st.sampled_from(sorted(UNARY)), trees)
        | st.tuples(st.sampled_from(sorted(BINARY)), trees, trees)
    ),
    max_leaves=8,
)


def evaluate(tree, names, exact):
    if not isinstance(tree, tuple):
        return names.get(tree, tree)
    op, *operands = tree
    values = [evaluate(operand, names, exact) for operand in operands]
    if op in BINARY:
        return BINARY[op](*values, exact)
    return UNARY[op][exact](UNARY[op][2](*values))


def linearisation(function, x, point, width):
    call = CurveCall(function, Parameters(unnamed(len(point)), point), None, x)
    result = record(call.traced, len(point))
    tape = result.tape
    routine = Routine(tuple(tape.steps), result.index, len(tape.sizes), width)
    return Compiled(call, Trace(routine, tape, result.shape)).linearisation(np.array(point))


@pytest.mark.parametrize("width", [2, 4, 8])
@settings(max_examples=50)
@given(tree=TREES, rows=st.integers(2, 19), seed=st.integers(0, 1000))
def test_values_and_derivatives(width, tree, rows, seed):
    def function(*values, exact=False):
        names = dict(zip("xabc", values, strict=True))
        return evaluate(tree, names, exact) + names["x"] * names["a"]

    rng = np.random.default_rng(seed)
    x, point = rng.uniform(-2, 2, rows), rng.uniform(-2, 2, 3)
    *slopes, values = linearisation(function, x, point, width)
    assert_allclose(values, function(x, *point), rtol=1e-11, atol=1e-12)
    with mpmath.workdps(30):
        for row in (0, rows - 1):
            for slope, order in zip(slopes, np.eye(4, dtype=int)[1:].tolist(), strict=True):
                exact = mpmath.diff(lambda *v: function(*v, exact=True), (x[row], *point), order)
                assert slope[row] == pytest.approx(float(exact), rel=1e-10, abs=1e-11)


@pytest.mark.parametrize(
    ("function", "slopes"),
    [
        (lambda x, a, b: a * x**b, [0, 0]),
        (lambda x, a, b: np.sqrt(a * x) + b, [0, 1]),
        (lambda x, a, b: a / (1 + (x / b) ** a), [1, 0]),
        (lambda x, a, b: np.where(x > 0, a * np.log(b * x), b), [0, 1]),
        (lambda x, a, b: a * np.exp(-b / x), [0, 0]),
    ],
)
def test_derivatives_at_zero_are_their_limits(function, slopes):
    with np.errstate(all="ignore"):
        assert linearisation(function, np.array([0.0, 1]), [1.5, 0.5], 2)[:2, 0].tolist() == slopes
