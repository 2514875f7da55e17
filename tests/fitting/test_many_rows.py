"""Fits of so many rows that the first steps are taken on a sample of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import betahat as bh

X = np.linspace(0, 10, 400_000)
NOISE = np.random.default_rng(0).normal(0, 0.1, X.size)


def peak(x, a, m, s, c):
    return a * np.exp(-0.5 * ((x - m) / s) ** 2) + c


def assert_is_the_minimum(fit, y, sigma=None):
    """By a Gauss-Newton step on derivatives written out by hand."""
    a, m, s, _ = params = np.asarray(fit.params)
    z, used = (X - m) / s, ~np.isnan(y)
    bell, roots = np.exp(-0.5 * z**2), 1 / (np.ones(X.size) if sigma is None else sigma)
    jacobian = (np.array([bell, a * bell * z / s, a * bell * z**2 / s, X**0]) * roots).T[used]
    residuals = ((y - peak(X, *params)) * roots)[used]
    assert_allclose(params + np.linalg.lstsq(jacobian, residuals)[0], params, rtol=1e-10)
    variance = residuals @ residuals / (used.sum() - 4) if sigma is None else 1
    errors = np.sqrt(np.linalg.inv(jacobian.T @ jacobian).diagonal() * variance)
    assert_allclose(np.asarray(fit.stderr), errors, rtol=1e-7)
    assert fit.rss == pytest.approx(residuals @ residuals, rel=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_poor_start_costs_no_more_passes(weighted):
    sigma = 0.1 * (1 + X) if weighted else None
    y = peak(X, 5, 4.5, 1.1, 1) + NOISE * (1 + weighted * X)
    if weighted:
        y[::7] = np.nan
    fit = bh.fit(peak, X, y, [1, 6, 3, 0], sigma=sigma)
    assert_is_the_minimum(fit, y, sigma)
    assert fit.evaluations <= 4


@pytest.mark.parametrize("row", range(200_000, 202_000, 250))
def test_a_peak_that_the_sample_may_miss(row):
    width = 40 * X[1]
    y = peak(X, 0.3, X[row], width, 1) + NOISE
    fit = bh.fit(peak, X, y, [0.2, X[row + 30], 2 * width, 0.9], search=False)
    assert abs(fit.params["m"] - X[row]) < width / 2
    assert_is_the_minimum(fit, y)


def test_a_callback_sees_every_step_on_all_the_rows():
    y, steps = peak(X, 5, 4.5, 1.1, 1) + NOISE, []
    fit = bh.fit(peak, X, y, [1, 6, 3, 0], callback=steps.append)
    assert steps[0].cost == pytest.approx(np.sum((y - peak(X, **steps[0].params)) ** 2))
    assert steps[0].cost > 10 * fit.rss
    assert_is_the_minimum(fit, y)
