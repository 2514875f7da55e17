import ctypes
import itertools
import math
import sys
from functools import cache

import mpmath
import numpy as np
import pytest
from scipy import special

from betahat.compiler.elementwise import OPERATIONS
from betahat.compiler.routine import Routine
from betahat.compiler.vector_math import FUNCTIONS

WIDTHS = (2, 4, 8)
POINTS = 600  # in each of a function's ranges
TINY, HUGE = 5e-324, sys.float_info.max


@cache
def routine(op, arguments, width):
    columns = [("column", 1, None)] * arguments
    return Routine([*columns, (op, *range(arguments))], arguments, 2, width)


def compiled(op, width, *columns):
    columns = [np.ascontiguousarray(column, dtype=float) for column in columns]
    code, count = routine(op, len(columns), width), len(columns[0])
    inputs = code.pack(1, count, *(column.ctypes.data for column in columns))
    out = np.empty(count + 8)
    pointer, integer = ctypes.c_void_p, ctypes.c_int64
    rows = ctypes.CFUNCTYPE(None, *[pointer] * 3, integer, integer, pointer, integer)(code.rows)
    rows(inputs, None, None, 0, count, out.ctypes.data, len(out))
    return out[:count]


def arguments_for(op, points=POINTS):
    """Columns of arguments over the whole range, and densely where the algorithm changes."""
    rng = np.random.default_rng(1)

    def even(low, high):
        return rng.uniform(low, high, points)

    def sizes(low=TINY, high=HUGE):
        return np.exp(even(math.log(low), math.log(high)))

    def signed(x):
        return x * rng.choice([-1, 1], len(x))

    def near(*centres):
        return rng.choice(centres, points) * (1 + signed(sizes(1e-16, 0.1)))

    if op == "power":
        x = np.concatenate([sizes(), sizes(0.01, 100), even(0.9, 1.1), near(1) + 3e-16])
        x = x[x != 1]
        extreme = rng.uniform(-750, 712, len(x)) / np.log(x)
        return np.r_[x, x, -x[:points]], np.r_[
            extreme, rng.normal(size=len(x)), even(-3, 3).round()
        ]
    if op == "log":
        parts = [sizes(), even(0.4, 2.5), even(0.9, 1.1), near(1)]
    elif op == "log1p":
        parts = [sizes(), -sizes(high=1), even(-1, 2), signed(sizes(1e-17, 1)), sizes(1e-16, 1) - 1]
    elif op in ("sin", "cos", "tan"):
        zeros = sizes(1, 1e12).round() * (math.pi / 2)
        parts = [signed(sizes()), signed(sizes(1, 1e13)), even(-7, 7), signed(zeros)]
    elif op == "arctan":
        parts = [signed(sizes()), even(-1, 1), even(-6, 6), near(0.3, 0.72, 1.4, 4)]
    else:
        limits = near(-745.13, -708.4, 709, 709.78, 710.47)
        parts = [signed(sizes(high=800)), even(-750, 750), even(-40, 40), even(-1.5, 1.5), limits]
    return (np.concatenate(parts),)


def exact_values(op, columns):
    """The true results, as the nearest doubles and what remains in units in their last place."""
    function = getattr(mpmath, {"arctan": "atan"}.get(op, op))
    with mpmath.workprec(100):
        exact = [function(*map(mpmath.mpf, row)) for row in np.transpose(columns).tolist()]
        nearest = [float(value) for value in exact]
        rest = [float((e - n) / math.ulp(n)) for e, n in zip(exact, nearest, strict=True)]
    return np.array(nearest), np.array(rest)


def errors_in_ulp(results, nearest, rest):
    with np.errstate(all="ignore"):
        errors = abs((results - nearest) / np.array([*map(math.ulp, nearest)]) - rest)
    return np.where(np.isinf(nearest) & (results == nearest), 0, errors)


@pytest.mark.parametrize("op", FUNCTIONS)
def test_accuracy_over_the_whole_range(op):
    columns = arguments_for(op)
    exact = exact_values(op, columns)
    limit = 4 if op in ("tan", "sinh", "cosh", "tanh") else 2
    for width in WIDTHS:
        errors = errors_in_ulp(compiled(op, width, *columns), *exact)
        assert errors.max() <= limit, (width, [column[errors.argmax()] for column in columns])


EDGES = [0, TINY, 1e-310, sys.float_info.min, 1e-20, 0.5, 1, 2, 3, 1e22, HUGE, math.inf, math.nan]
EDGES += [709.782712893384, 709.7827128933841, 710.475860073944, 745.1332191019, 745.1332191020]
EDGES += [np.uint64(0x7FF80000000007A2).view(float)]  # R's NA, whose payload must not leak
EDGES += [-float(x) for x in EDGES]


def assert_same(results, expected, rtol):
    np.testing.assert_allclose(results, expected, rtol=rtol, atol=0)
    known = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(results[known]), np.signbit(expected[known]))


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("op", FUNCTIONS)
def test_zeros_limits_infinities_and_nan(op, width):
    ufunc = getattr(np, op)
    columns = np.transpose(list(itertools.product(EDGES, repeat=ufunc.nin)))
    with np.errstate(all="ignore"):
        expected = ufunc(*columns)
    assert_same(compiled(op, width, *columns), expected, rtol=2e-15)


@pytest.mark.parametrize("op", FUNCTIONS)
def test_a_lane_does_not_depend_on_its_neighbours(op):
    columns = np.array(arguments_for(op, points=40))
    alone = compiled(op, 8, *columns)
    columns[:, ::3] = np.nan
    np.testing.assert_array_equal(compiled(op, 8, *columns)[1::3], alone[1::3])


OTHERS = {op: getattr(np, op, None) or getattr(special, op, None) for op in OPERATIONS}


@pytest.mark.parametrize(
    "op", sorted(op for op, f in OTHERS.items() if isinstance(f, np.ufunc) and op not in FUNCTIONS)
)
def test_the_other_operations_match_their_ufuncs(op):
    columns = np.random.default_rng(2).uniform(-1, 3, (OTHERS[op].nin, 29))
    with np.errstate(all="ignore"):
        expected = OTHERS[op](*columns).astype(float)
    assert_same(compiled(op, 4, *columns), expected, rtol=1e-13)


@pytest.mark.skipif(sys.platform == "win32", reason="wofz is not compiled on Windows")
def test_the_faddeeva_function():
    x, y = np.random.default_rng(3).uniform(-3, 3, (2, 11))
    results = compiled("wofz_real", 4, x, y) + 1j * compiled("wofz_imag", 4, x, y)
    np.testing.assert_allclose(results, special.wofz(x + 1j * y), rtol=1e-13)
