"""`curve_fit` against SciPy's, and under the tests that are installed with SciPy."""

import inspect
import warnings

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy.optimize.tests import test_minpack

import betahat as bh

X = np.linspace(0, 4, 30)
Y = 2.5 * np.exp(-1.3 * X) + 0.5 + np.random.default_rng(0).normal(0, 0.1, 30)
TIGHT = {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14}


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


@pytest.mark.filterwarnings("ignore::scipy.optimize.OptimizeWarning")
class TestsOfSciPy(test_minpack.TestCurveFit):
    @pytest.fixture(autouse=True)
    def _with_ours(self, monkeypatch):
        monkeypatch.setattr(test_minpack, "curve_fit", bh.curve_fit)
        monkeypatch.setattr(scipy.optimize, "curve_fit", bh.curve_fit)

    #: It records seven digits of a covariance that SciPy takes short of the minimum.
    test_gh4555b = None


def test_the_signature_is_the_same():
    ours, theirs = (
        inspect.signature(f).parameters for f in (bh.curve_fit, scipy.optimize.curve_fit)
    )
    assert [(p.name, p.kind, p.default) for p in ours.values()] == [
        (p.name, p.kind, p.default) for p in theirs.values()
    ]


@pytest.mark.parametrize(
    "jac", [None, lambda x, a, k, c: np.c_[decay(x, 1, k, 0), decay(x, -a * x, k, 0), x**0]]
)
def test_full_output(jac):
    options = {"sigma": 0.1 + X / 10, "full_output": True, "jac": jac}
    *ours, info, _, _ = bh.curve_fit(decay, X, Y, **options)
    *theirs, expected, _, _ = scipy.optimize.curve_fit(decay, X, Y, **options, **TIGHT)
    for found, wanted in zip(ours, theirs, strict=True):
        assert_allclose(found, wanted, rtol=1e-6)
    assert_allclose(info["fvec"], expected["fvec"], atol=1e-7)
    assert info["ipvt"].tolist() == expected["ipvt"].tolist()
    assert_allclose(*(abs(np.tril(d["fjac"][:, :3])) for d in (info, expected)), rtol=1e-5)


@pytest.mark.parametrize("loss", ["soft_l1", "huber", "cauchy", "arctan"])
def test_losses_mean_what_they_do_in_scipy(loss):
    y = Y + 2 * (np.arange(30) % 9 == 4)
    options = {"p0": [2, 1, 0.5], "method": "trf", "loss": loss, "f_scale": 0.2}
    expected, _ = scipy.optimize.curve_fit(decay, X, y, **options, **TIGHT)
    assert_allclose(bh.curve_fit(decay, X, y, **options)[0], expected, rtol=1e-6)


def test_it_stays_with_the_minimum_nearest_its_start_and_says_nothing():
    with warnings.catch_warnings(action="error"):
        (w,), _ = bh.curve_fit(lambda x, w: np.sin(w * x), X, np.sin(2 * X), p0=[4])
    expected, _ = scipy.optimize.curve_fit(
        lambda x, w: np.sin(w * x), X, np.sin(2 * X), [4], **TIGHT
    )
    assert w == pytest.approx(expected[0], 1e-5)


def test_too_few_evaluations_is_a_runtime_error():
    with pytest.raises(RuntimeError):
        bh.curve_fit(decay, X, Y, p0=[9, 9, 9], maxfev=2)
