import math

import numpy as np
import pandas as pd
import pytest

import betahat as bh

# Pearson's points (1901) with York's weights (1966).
X = np.array([0, 0.9, 1.8, 2.6, 3.3, 4.4, 5.2, 6.1, 6.5, 7.4])
Y = np.array([5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5])
SIGMA_X = np.array([1000, 1000, 500, 800, 200, 80, 60, 20, 1.8, 1]) ** -0.5
SIGMA = np.array([1, 1.8, 4, 8, 20, 20, 70, 70, 100, 500]) ** -0.5


def peak(x, a, c, w):
    return a * np.exp(-0.5 * ((x - c) / w) ** 2)


def in_python(x, a, c, w):
    return peak(x, float(a), c, w)


def plane(x, a, b, c):
    return a * np.exp(b * x[0]) + c * x[1]


def odr(function, x, y, start, sigma, sigma_x):
    odrpack = pytest.importorskip("odrpack")
    return odrpack.odr_fit(
        lambda x, beta: function(x, *beta),
        *(x, y, np.array(start, float)),
        weight_x=np.broadcast_to(sigma_x**-2.0, x.shape).copy(),
        weight_y=sigma**-2.0,
        diff_scheme="central",
        sstol=1e-15,
        partol=1e-13,
        maxit=500,
    )


def test_yorks_line():
    data = {"x": X, "y": Y, "sx": SIGMA_X, "sy": SIGMA}
    fit = bh.fit("y ~ a + b*x", data, sigma="sy", sigma_x="sx")
    np.testing.assert_allclose(fit.params, [5.47991022, -0.480533407], 1e-8)
    np.testing.assert_allclose(fit.stderr, [0.29497, 0.057985], 2e-5)
    assert fit.rss == pytest.approx(11.8663532)
    np.testing.assert_allclose(fit.residuals, Y - fit.predict(X))
    # The same line, whichever variable is taken to be the response.
    turned = bh.fit("x ~ (y - a)/b", data, start=[5, -1], sigma="sx", sigma_x={"y": "sy"})
    np.testing.assert_allclose(turned.params, fit.params, 1e-9)
    assert turned.confint()["b"] == pytest.approx(fit.confint()["b"], rel=1e-5)


@pytest.mark.parametrize("function", [peak, in_python])
@pytest.mark.parametrize("seed", range(3))
def test_a_peak_against_odrpack(function, seed):
    generator = np.random.default_rng(seed)
    truth, sigma_x = np.linspace(-3, 3, 50), generator.uniform(0.03, 0.12, 50)
    x, y = generator.normal(truth, sigma_x), generator.normal(peak(truth, 5, 0.2, 1), 0.1)
    fit = bh.fit(function, x, y, [4, 0, 1], sigma=0.1, sigma_x=sigma_x)
    expected = odr(peak, x, y, [4, 0, 1], 0.1, sigma_x)
    assert fit.backend == ("compiled" if function is peak else "python")
    np.testing.assert_allclose(fit.params, expected.beta, 1e-5)
    np.testing.assert_allclose(fit.cov, expected.cov_beta, 1e-3, 1e-8)
    assert fit.rss == pytest.approx(expected.sum_square, rel=1e-9)


@pytest.mark.parametrize("form", [np.array, tuple])
def test_two_predictors_against_odrpack(form):
    generator = np.random.default_rng(0)
    truth, sigma_x = generator.uniform(0, 2, (2, 40)), np.array([[0.05], [0.2]])
    x, y = generator.normal(truth, sigma_x), generator.normal(plane(truth, 2, 1, 3), 0.2)
    fit = bh.fit(plane, form(x), y, [1, 1, 1], sigma=0.2, sigma_x=(0.05, 0.2))
    np.testing.assert_allclose(fit.params, odr(plane, x, y, [1, 1, 1], 0.2, sigma_x).beta, 1e-6)


def test_exact_x_gives_the_ordinary_fit_and_missing_rows_are_left_out():
    y, x = np.where(X == 1.8, math.nan, Y), np.where(X == 5.2, math.nan, X)
    for options in ({"sigma": SIGMA}, {"weights": SIGMA}, {}):
        fit, plain = (
            bh.fit("y ~ a + b*x", {"x": x, "y": y}, sigma_x=s, **options) for s in (0, None)
        )
        np.testing.assert_allclose(fit.cov, plain.cov, 1e-6)
        assert fit.nobs == 8


def test_without_sigma_the_noise_in_y_is_estimated_whatever_its_units():
    generator = np.random.default_rng(0)
    truth = generator.uniform(0, 3, 2000)
    x, y = generator.normal(truth, 0.3), generator.normal(2 * truth, 0.5)
    fit, other = (bh.fit(lambda x, a, b: a + b * x, x, y * unit, sigma_x=0.3) for unit in (1, 1e6))
    assert abs(fit.params["b"] - 2) < 3 * fit.stderr["b"] < 0.06  # without sigma_x it is 1.8
    assert fit.noise == pytest.approx(0.5, rel=0.1)
    assert other.params["b"] == pytest.approx(1e6 * fit.params["b"])


def test_a_start_that_leads_astray():
    generator, truth = np.random.default_rng(0), np.linspace(0, 20, 100)
    x, y = generator.normal(truth, 0.05), generator.normal(peak(truth, 5, 15, 0.7), 0.1)
    fit = bh.fit(peak, x, y, [1, 2, 0.3], sigma=0.1, sigma_x=0.05)
    assert fit.params["c"] == pytest.approx(15, abs=0.05)


def test_a_function_of_a_series():
    series = pd.Series(X, np.arange(10) + 5)
    fit = bh.fit(lambda x, a, b: a + b * x.to_numpy(), series, Y, sigma=SIGMA, sigma_x=SIGMA_X)
    np.testing.assert_allclose(fit.params, [5.47991022, -0.480533407], 1e-5)


def test_with_a_loss():
    y = np.where(X == 3.3, 20, Y)
    fit = bh.fit("y ~ a + b*x", {"x": X, "y": y}, sigma=SIGMA, sigma_x=SIGMA_X, loss="cauchy")
    clean = {"x": X, "y": np.where(X == 3.3, math.nan, Y)}
    expected = bh.fit("y ~ a + b*x", clean, sigma=SIGMA, sigma_x=SIGMA_X)
    assert fit.params["b"] == pytest.approx(expected.params["b"], abs=0.02)
    assert "row 5" in fit.notes[-1].message


@pytest.mark.parametrize(
    ("function", "sigma_x", "message"),
    [
        (lambda x, a, b: a + b * (x - x.mean()), 0.1, "its own x alone"),
        (lambda x, a, b: a + b * x, -SIGMA_X, "negative"),
        (lambda x, a, b: a + b * x, SIGMA_X[1:], "one for each"),
    ],
)
def test_bad_input(function, sigma_x, message):
    with pytest.raises(bh.InputError, match=message):
        bh.fit(function, X, Y, sigma=SIGMA, sigma_x=sigma_x)


def test_a_curve_that_is_upright_at_an_observed_x():
    x = np.linspace(0, 9, 10)
    data = {"x": x, "y": np.random.default_rng(0).normal(2 * np.sqrt(x), 0.05)}
    at_zero, beside = (
        bh.fit("y ~ a*sqrt(x)", data | {"x": x + shift}, sigma=0.05, sigma_x=0.1)
        for shift in (0, 1e-9)
    )
    assert at_zero.params["a"] == pytest.approx(beside.params["a"], 1e-6)
