"""Certified problems, and functions as users write them."""

import numpy as np
import pytest
from fitting.references import NIST, module, nist
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import betahat as bh

pytestmark = pytest.mark.filterwarnings("ignore::betahat.FitWarning")


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", NIST)
def test_nist_to_nine_digits(shared, name, start):
    problem = nist(shared, name)
    fit = bh.fit(problem.formula, problem.data, start=problem.starts[start])
    assert fit.backend == "compiled"
    assert_allclose([fit.params[b] for b in problem.names], problem.params, rtol=1e-9)
    if name != "Lanczos1":  # whose residuals are rounding errors
        assert_allclose([fit.stderr[b] for b in problem.names], problem.stderr, rtol=1e-7)


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", NIST)
def test_nist_by_differences(shared, name, start):
    problem = nist(shared, name)
    fit = bh.fit(problem.formula, problem.data, start=problem.starts[start], jacobian="finite")
    found = np.array([fit.params[b] for b in problem.names])
    assert (abs(found - problem.params) < 1e-3 * problem.stderr + 1e-8 * abs(found)).all()
    if name != "Lanczos1":
        assert_allclose([fit.stderr[b] for b in problem.names], problem.stderr, rtol=2e-3)


def test_wild_models_reach_the_optimum_and_most_compile(shared):
    rng, compiled = np.random.default_rng(0), 0
    for name, f, x, true, start in module(shared / "pitfalls/wild_models.py").CASES:
        y = np.asarray(f(x, *true))
        y = y + rng.normal(0, 0.01 * np.sqrt(np.mean(y**2)), y.shape)
        fit = bh.fit(f, x, y, start=start)
        params, cov = curve_fit(f, x, y, true, xtol=1e-14, ftol=1e-14)
        errors = np.sqrt(cov.diagonal())
        assert (abs(np.asarray(fit.params) - params) < 1e-3 * errors).all(), name
        assert_allclose(fit.stderr, errors, rtol=1e-3, err_msg=name)
        compiled += fit.backend == "compiled"
    assert compiled >= 25
