"""NumPy's ways with arrays, traced: values against NumPy, and derivatives against differences."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from betahat.compiler.routine import routine_for
from betahat.core.values import Layout
from betahat.models.calls import CurveCall, call_on_unknowns
from betahat.models.compiled import compile_call
from betahat.models.parameters import Parameters

X = np.linspace(0.1, 3, 11)
MATRIX = np.random.default_rng(0).normal(size=(7, 5))
START, ELSEWHERE = np.array([0.3, 1.1, 0.7, 1.9, 0.45]), np.array([1.7, 0.2, 1.3, 0.6, 2.1])


def assigned(p):
    out = np.zeros_like(p)
    out[1:] = p[:-1] ** 2
    out[0] = p[-1]
    out[::2] *= 3
    return out


def masked(p):
    out = p[0] * np.sin(p[1] * X)
    out[X > 2] = p[2]
    out[out < 0.1] = 0.1
    return out


def accumulated(p):
    total = np.zeros(11)
    for height in p:
        total += height * np.exp(-height * X)
    return total


def branching(p):
    if p[0] > p[1]:
        return p[2] * X if p[3] < 1 else p[3] / X
    return max(p[2], p[4]) * X**2


def through_a_mask(out, p):
    high = p > 1
    out[high] += np.log(p[high] - 1) * p[0]
    return out


def waves(z):
    return np.where(X > 1, np.sin(z) + np.cosh(z), np.cos(z) * np.sinh(z))


BESSEL_OF_ANY_ORDER = special.jv, special.yv, special.iv, special.kv
TRACEABLE = {
    "list": lambda p: [p[0] * p[1], 2.0, np.sin(p[4])],
    "array": lambda p: np.array([[p[0], 1], [p[1] ** 2, p[2]]]),
    "slices": lambda p: p[2:] - 2 * p[1:-1] + p[:-2] ** 2,
    "reversed": lambda p: p[::-1] * np.roll(p, 2),
    "gather": lambda p: p[np.array([0, 0, 3, 1])] ** 2,
    "joins": lambda p: np.concatenate([[0], np.pad(p**2, 1), np.append(p, p[0])]),
    "stack": lambda p: np.column_stack([p[0] * X, np.exp(p[1] * X)]).T,
    "reductions": lambda p: p / p.sum() + np.prod(p) + p.max() - np.min(p) + np.std(p),
    "axis": lambda p: np.exp(-np.outer(X, p)).sum(axis=1),
    "broadcast": lambda p: np.mean(p[:, None] ** X, axis=0),
    "products": lambda p: np.tanh(MATRIX @ p) @ MATRIX + np.dot(p, p),
    "method": lambda p: MATRIX.dot(np.exp(p)),
    "cumulative": lambda p: np.diff(np.cumsum(p**2) ** 2) + np.trapezoid(p, p**2),
    "polynomial": lambda p: np.polyval(p, X),
    "interpolation": lambda p: np.interp(X - p[0], X, p[1] * X**2),
    "convolution": lambda p: np.convolve(np.exp(-p[0] * X), p[1:4], "same"),
    "selection": lambda p: np.clip(np.select([p[0] > X, p[3] > X], [p[1], p[2] * X]), 0.1, p[4]),
    "pieces": lambda p: np.piecewise(X + 0 * p[0], [p[0] > X], [p[1], lambda x: p[2] * x]),
    "complex": lambda p: abs(p[0] + 1 / (1j * X * p[1] + p[2])) + np.exp(1j * p[3] * X).real,
    "special": lambda p: special.voigt_profile(X - p[0], p[1], p[2]) + special.log_ndtr(-p[3] * X),
    "remainder": lambda p: (X + p[0]) % p[1] + np.logaddexp(p[2], X) * np.sign(X - p[3] + 0.01),
    "statistics": lambda p: np.average(p**2, weights=p) + np.ptp(p) + np.outer(X, p).std(0, ddof=1),
    "along an axis": lambda p: np.trapezoid(np.diff(X[:, None] ** p, axis=0), X[1:], axis=0),
    "gradient": lambda p: np.gradient(np.sin(p[0] * X), X**2) + np.gradient(X ** p[1], p[2]),
    "grid": lambda p: np.linspace(p[0], p[1], 11) * np.copysign(p[2], X - 1) * np.i0(p[3] * X),
    "not a number": lambda p: np.nan_to_num(np.log(X - p[0]), nan=2) + np.nansum((X - p[1]) ** 0.5),
    "guarded": lambda p: np.divide(p[0], X - 0.1, out=np.ones(11), where=X > 0.1),
    "nearly equal": lambda p: p[0] if np.isclose(p[0], p[3], atol=1.2) else p[1] / (p[0] - p[3]),
    "through a mask": lambda p: through_a_mask(p * np.arange(5), p),
    "complex waves": lambda p: abs(waves(p[0] + 1j * p[1] * X)),
    "bessel": lambda p: sum(f(1.5, p[0] * X) for f in BESSEL_OF_ANY_ORDER),
    "scaled bessel": lambda p: sum(f(p[0] * X) for f in (special.i0e, special.i1e, special.y0)),
    "more bessel": lambda p: sum(f(p[0] * X) for f in (special.k0e, special.k1e, special.y1)),
    "elliptic": lambda p: special.ellipk(X / -p[0]) * special.ellipe(X / -p[1]),
    "erfi": special.erfi,
    "series": lambda p: pd.Series(X) * p[0] + p[1],
    **{function.__name__: function for function in (assigned, masked, accumulated, branching)},
}


def compiled(function):
    return compile_call(call_on_unknowns(function, START, None, None, ()))


@pytest.mark.parametrize("name", TRACEABLE)
def test_a_trace_holds_away_from_where_it_was_made(name):
    assert_faithful(compiled(TRACEABLE[name]), TRACEABLE[name])


def by_fixed_masks(x, a, b, c, d, e):
    y, late = np.zeros_like(x), x > 2
    y[late] = a * np.exp(-b * (x[late] - 2))
    y[~late] = c
    y[0] = d * e
    return y


def by_moving_masks(x, a, b, c, d, e):
    y = np.empty_like(x)
    y[x < b] = a * np.sqrt(b - x[x < b])
    y[x >= b] = c * (x[x >= b] - b) ** d
    return y + e


def by_pieces(x, a, b, c, d, e):
    return np.piecewise(x, [x < 1, x > 2], [lambda x: a * x**b, c, lambda x: d / (x + e)])


@pytest.mark.parametrize("model", [by_fixed_masks, by_moving_masks, by_pieces])
def test_an_array_like_x_can_be_filled_in(model):
    call = CurveCall(model, Parameters(Layout("abcde"), START), model, X)
    assert_faithful(compile_call(call), lambda p: model(X, *p))


@np.errstate(all="ignore")
def assert_faithful(code, function):
    assert not isinstance(code, str), code
    for point in (START + 1e-3, ELSEWHERE + 1e-3):
        *slopes, values = code.linearisation(point)
        assert_allclose(values, np.ravel(function(point.copy())), rtol=1e-12, atol=1e-14)
        for slope, move in zip(slopes, 1e-6 * np.eye(5), strict=True):
            change = np.ravel(function(point + move)) - np.ravel(function(point - move))
            assert_allclose(slope, change / 2e-6, rtol=1e-6, atol=1e-7)


def iterated(p):
    value = p[0]
    while abs(value * value - p[1]) > 1e-12:
        value = (value + p[1] / value) / 2
    return value * X


def swallowing(p):
    try:
        return math.exp(p[0]) * X
    except Exception:
        return X


def aliased(p):
    whole = p * 1.0
    part = whole[:2]
    part *= 5
    return whole


@pytest.mark.parametrize(
    ("function", "obstacle"),
    [
        (lambda p: math.exp(p[0]) * X, "math"),
        (lambda p: np.sort(p), "numpy.sort"),
        (lambda p: X[int(p[3])] * p, "integer"),
        (lambda p: p[p > 1], "mask"),
        (lambda p: p[p > 0].sum() * p, "mask"),
        (lambda p: special.jv(p[0], X), "order"),
        (iterated, "`if` tests"),
        (swallowing, "math"),
        (aliased, "differs"),
        (lambda p: p * (2 if isinstance(p, np.ndarray) else 3), "differs"),
        (lambda p: sum(p[0] * k for k in range(5000)), "operations"),
    ],
)
def test_what_cannot_be_traced_is_named(function, obstacle):
    assert obstacle in compiled(function)


def test_new_data_and_numbers_reuse_the_machine_code():
    def over(x, gain):
        return lambda p: gain * p[0] * np.cosh(p[1] * x)

    compiled(over(X, 2.0))
    misses = routine_for.cache_info().misses
    other = over(np.linspace(0, 1, 1000), 0.5)
    assert_allclose(compiled(other).values(START), other(START))
    assert routine_for.cache_info().misses == misses
