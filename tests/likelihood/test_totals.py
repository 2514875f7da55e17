import mpmath
import numpy as np
import pytest
from scipy import special

from betahat.models.calls import call_on_unknowns
from betahat.models.likelihood.totals import compile_total

rng = np.random.default_rng(0)
T, Y = np.linspace(0, 3, 37), rng.uniform(0.5, 2, 37)
GROUP, WIDE, TALL = rng.integers(0, 5, 37), rng.normal(size=(7, 5)), rng.normal(size=(37, 3))
GAPS = np.where(T > 2, np.nan, Y)

FUNCTIONS = {
    "rows": lambda p: -0.5 * ((Y - p[0]) / p[1]) ** 2 - np.log(p[1]),
    "scalars": lambda p: p[0] * np.sin(p[1] * p[2]) + p[3] ** p[4],
    "nested sums": lambda p: np.log(np.sum(np.exp(-p[0] * T)) + p[1]) * np.mean(p[2] * Y) ** 2,
    "gather": lambda p: (Y - p[GROUP] * p[0]) ** 4,
    "slices": lambda p: (p[1:] - p[:-1] ** 2) ** 2 + p[2],
    "computed slices": lambda p: np.diff(np.exp(p), 2) ** 2 * np.exp(p)[3],
    "join": lambda p: np.concatenate([p[:2], [p[3] * p[0], 2.0], np.sin(p)]) ** 3 * np.arange(9),
    "matrix": lambda p: np.cosh(WIDE @ p),
    "tall matrix": lambda p: np.log1p(np.exp(TALL @ p[:3])),
    "traced matrix": lambda p: np.sin(np.outer(p, p) @ p),
    "axis sum": lambda p: np.log(np.sum(np.exp(Y[:, None] * p), axis=1)),
    "convolution": lambda p: np.convolve(np.exp(-p[0] * T), p[1:4], "same") ** 2,
    "cumsum": lambda p: np.cumsum(p * p) ** 2,
    "prod and max": lambda p: np.prod(p) * np.max(p * p),
    "interp": lambda p: np.interp(T * p[0], np.arange(5.0), p) ** 2,
    "branch not taken": lambda p: np.where(T > 1, np.log(p[0] * (T - 1)) * p[1], p[2] ** 2),
    "missing rows": lambda p: np.where(T > 2, 0, (GAPS - p[0] * T) ** 2 / p[1]),
    "infinite slope": lambda p: np.sqrt(p[0] * T) * p[1] + T ** p[2],
    "if": lambda p: p[0] * p[1] if p[0] > 0 else np.log(-p[0]),
    "gamma": lambda p: special.gammaln(p[0] * Y + T * 9) + special.betaln(p[1], p[2] * Y),
    "negative gamma": lambda p: special.gammaln(p[0] - 3) + special.gammaln(-p[1] * np.ones(3)),
    "incomplete": lambda p: (
        special.gammainc(p[0], p[1] * Y) + special.betainc(p[2], p[3], p[4] / 3)
    ),
    "inverses": lambda p: special.erfinv(p[0] / 2) * special.ndtri(p[1] * Y / 4),
}
POINT = np.array([0.77, 1.31, 0.53, 1.9, 1.17])


def differences(function, point, step=1e-3):
    def along(e):
        near, far = (function(point + k * e) - function(point - k * e) for k in (1, 2))
        return (8 * near - far) / (12 * step)

    return np.array([along(e) for e in np.eye(len(point)) * step])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_value_gradient_and_hessian_match_differences(name):
    function = FUNCTIONS[name]
    compiled = compile_total(call_on_unknowns(function, POINT, None, None, ()), 2)
    assert not isinstance(compiled, str), compiled
    out = compiled.evaluate(POINT, 2)
    with np.errstate(all="ignore"):
        assert out[0] == pytest.approx(np.sum(function(POINT)), rel=1e-13)
        slopes = differences(lambda p: np.sum(function(p)), POINT, 1e-4)
    curvatures = differences(lambda p: compiled.evaluate(p, 2)[1:6], POINT, 1e-4)
    np.testing.assert_allclose(out[1:6], slopes, atol=1e-9 * abs(slopes).max())
    np.testing.assert_allclose(out[6:], curvatures.ravel(), atol=1e-7 * abs(curvatures).max())


def test_each_order_gives_the_start_of_the_next():
    compiled = compile_total(call_on_unknowns(FUNCTIONS["gather"], POINT, None, None, ()), 0)
    value, gradient, hessian = (compiled.evaluate(POINT, order) for order in range(3))
    np.testing.assert_allclose(hessian[:6], gradient, rtol=1e-14)
    np.testing.assert_allclose(gradient[:1], value, rtol=1e-14)


def test_log_gamma_and_its_derivatives_match_mpmath():
    x = np.r_[10 ** rng.uniform(-8, 12, 60), rng.uniform(0, 9, 60), -rng.uniform(0, 9, 7), 1, 2]
    compiled = compile_total(call_on_unknowns(lambda x: special.gammaln(x), x, None, None, ()), 2)
    out = compiled.evaluate(x, 2)
    found = out[1 : len(x) + 1], out[len(x) + 1 :: len(x) + 1]
    for order, values in enumerate(found):
        exact = [float(mpmath.psi(order, v)) for v in x]
        np.testing.assert_allclose(values, exact, rtol=1e-14, atol=1e-14 * (order == 0))
    for v in x:
        exact = float(mpmath.log(abs(mpmath.gamma(v))))
        ours = compiled.evaluate(np.r_[v, np.ones(len(x) - 1)], 2)[0]
        assert ours == pytest.approx(exact, rel=1e-14, abs=1e-14)
