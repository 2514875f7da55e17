import math

import mpmath
import numpy as np
import pytest
from scipy import integrate, optimize, special

import betahat as bh
from betahat.compiler.tracing import trace
from betahat.formulas import lineshapes
from betahat.models.calls import Call
from betahat.models.compiled import Compiled
from betahat.models.parameters import Parameters
from betahat.models.signature import unnamed

SHAPES = [
    ("gaussian", (0.7,), 0.7 * 2.354820045),
    ("lorentzian", (0.7,), 1.4),
    ("voigt", (0.7, 0.4), lineshapes.voigt_fwhm(0.7, 0.4)),
    ("pseudo_voigt", (1.3, 0.4), 1.3),
]


@pytest.mark.parametrize(("name", "widths", "fwhm"), SHAPES)
def test_area_and_width_are_as_stated(name, widths, fwhm):
    def shape(x):
        return getattr(lineshapes, name)(x, 3, 2, *widths)

    assert 2 * integrate.quad(shape, 2, math.inf)[0] == pytest.approx(3)
    half = optimize.brentq(lambda x: shape(x) - shape(2) / 2, 2, 10)
    assert 2 * (half - 2) == pytest.approx(fwhm, rel=3e-4)


@pytest.mark.parametrize(("name", "widths", "_"), SHAPES)
def test_each_shape_compiles_in_a_formula(name, widths, _):
    x, truth = np.linspace(-5, 9, 80), np.array([3, 2, *widths])
    y = getattr(lineshapes, name)(x, *truth)
    arguments = ", ".join("abcd"[: len(truth)])
    fit = bh.fit(f"y ~ {name}(x, {arguments})", {"x": x, "y": y}, start=truth * 1.2)
    assert fit.backend == "compiled"
    np.testing.assert_allclose(fit.params, truth, rtol=1e-9)


@pytest.mark.parametrize(("fixed", "shape"), [("sigma", "lorentzian"), ("gamma", "gaussian")])
def test_a_voigt_with_one_width_zero_is_the_other_shape(fixed, shape):
    x, shape = np.linspace(-5, 9, 80), getattr(lineshapes, shape)
    y = shape(x, 3, 2, 0.7) + np.random.default_rng(0).normal(0, 0.01, 80)
    plain = bh.fit(shape, x, y, [2, 1.8, 1])
    start = {"area": 2, "center": 1.8, "sigma": 1, "gamma": 1}
    fit = bh.fit(lineshapes.voigt, x, y, start, fixed={fixed: 0})
    assert fit.backend == "compiled"
    for name in plain.params:
        assert fit.params[name] == pytest.approx(plain.params[name], rel=1e-9)
        assert fit.stderr[name] == pytest.approx(plain.stderr[name], rel=1e-8)


@pytest.mark.parametrize("part", ["real", "imag"])
def test_the_compiled_faddeeva_function_against_mpmath(part):
    x = np.r_[np.linspace(-30, 30, 57), np.geomspace(1e-6, 1e9, 24), np.arange(16) * 0.12792]
    call = Call(lambda y: getattr(special.wofz(x + 1j * y), part), Parameters(unnamed(1), [1]), 0)
    compiled = Compiled(call, trace(call.traced, 1))
    for y in [0, 1e-9, 2e-3, 0.4, 3, 6.1, 6.2, 15, 1e6, -0.5]:
        with mpmath.workdps(60):
            z = [mpmath.mpc(real, y) for real in x]
            exact = [float(getattr(mpmath.exp(-v * v) * mpmath.erfc(-1j * v), part)) for v in z]
        np.testing.assert_allclose(compiled.values(np.array([y], float)), exact, 1e-13, 1e-45)
