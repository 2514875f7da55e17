import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import betahat as bh

X, NEW = np.linspace(1, 9, 15), np.array([0.0, 4.3, 12.0])
SIGMA = 0.1 * X
Y = np.random.default_rng(0).normal(2 + 0.5 * X, SIGMA)


def line(x, a, b):
    return a + b * x


def exact_variances(weights):
    """Return those of the line at NEW, and of a weighted residual, from the normal equations."""
    rows, new = (np.c_[np.ones(len(x)), x] for x in (X, NEW))
    inverse = np.linalg.inv(rows.T * weights @ rows)
    residuals = Y - rows @ inverse @ (rows.T * weights) @ Y
    return np.diag(new @ inverse @ new.T), weights @ residuals**2 / 13


@pytest.mark.parametrize("model", [line, lambda x, a, b: line(x, float(a), b)])
def test_bands_respect_weights(model):
    fit = bh.fit(model, X, Y, weights=1 / X**2)
    (unit, variance), t = exact_variances(1 / X**2), stats.t.ppf(0.95, 13)
    value, low, high = fit.predict(NEW, "confidence", 0.9)
    np.testing.assert_allclose(
        [value - low, high - value], [t * np.sqrt(variance * unit)] * 2, 1e-6
    )
    value, _, high = fit.predict(NEW, "prediction", 0.9, weights=[1, 2, 3])
    np.testing.assert_allclose(high - value, t * np.sqrt(variance * (unit + 1 / np.r_[1:4])), 1e-6)


def test_bands_respect_sigma_from_wherever_it_can_be_had():
    fit = bh.fit("y ~ a + b*x", {"x": X, "y": Y, "error": SIGMA}, sigma="error")
    unit, _ = exact_variances(SIGMA**-2)

    def deviations(*args, **options):
        value, _, high = fit.predict(*args, "prediction", **options)
        return np.sqrt(((high - value) / stats.norm.ppf(0.975)) ** 2 - unit)

    np.testing.assert_allclose(deviations(NEW, sigma=0.3), 0.3)
    np.testing.assert_allclose(deviations(pd.DataFrame({"x": NEW, "error": [1, 2, 3]})), [1, 2, 3])
    np.testing.assert_allclose(deviations({"x": NEW}), [0.1, 0.43, 0.9], 0.01)


def test_with_several_predictors_new_observations_need_their_sigma():
    fit = bh.fit("y ~ a*z + b*x", {"x": X, "y": Y, "z": X % 2}, sigma=SIGMA)
    assert fit.predict(None, "prediction")[2].shape == (15,)
    with pytest.raises(bh.InputError, match="needs the sigma"):
        fit.predict({"x": 1, "z": 1}, "prediction")


def test_a_band_is_exact_where_the_correlations_have_no_digits_left():
    formula, shift = "y ~ a + b*x + c*x^2", 3e4
    near, far = (bh.fit(formula, {"x": X + s, "y": Y}, start=[1, 1, 1]) for s in (0, shift))
    np.testing.assert_allclose(
        far.predict(NEW + shift, "confidence"), near.predict(NEW, "confidence"), 1e-5
    )


def test_a_combination_is_determined_even_if_its_parts_are_not():
    with pytest.warns(bh.FitWarning):
        fit = bh.fit("y ~ a + b*c*x", {"x": X, "y": Y}, start=[1, 1, 2])
    plain = bh.fit(line, X, Y)
    np.testing.assert_allclose(fit.predict(NEW, "confidence"), plain.predict(NEW, "confidence"))
    assert fit.derive("b*c").stderr == pytest.approx(plain.stderr["b"])
    assert fit.derive("b + c").stderr == math.inf


def test_a_ratio_has_fiellers_interval():
    fit = bh.fit(line, X, Y)
    (a, b), cov = np.asarray(fit.params), fit.cov * stats.t.ppf(0.975, 13) ** 2
    roots = np.roots([b * b - cov[1, 1], -2 * (a * b - cov[0, 1]), a * a - cov[0, 0]])
    assert fit.derive(lambda a, b: a / b).interval == pytest.approx(sorted(roots), rel=1e-5)


@pytest.mark.parametrize(
    ("quantity", "interval"),
    [
        ("abs(a/b)", (None, math.inf)),
        ("1/(b - 0.01)", (-math.inf, math.inf)),
        ("(b - 0.01)^2", (0, None)),
    ],
)
def test_quantities_that_are_not_monotonic(quantity, interval):
    fit = bh.fit(line, X, Y - 0.39 * X)
    assert fit.confint()["b"][0] < 0 < 0.01 < fit.confint()["b"][1]
    found = fit.derive(quantity).interval
    assert all(
        end is None or limit == pytest.approx(end)
        for limit, end in zip(found, interval, strict=True)
    )


@pytest.mark.parametrize(
    "options", [{}, {"sigma": SIGMA}, {"weights": 1 / X}, {"sigma": np.diag(SIGMA**2) + 0.01}]
)
def test_the_bootstrap_of_a_line_is_near_the_exact_interval_and_repeats(options):
    fit = bh.fit(line, X, Y, **options)
    limits = fit.confint(method="bootstrap")
    assert limits["b"] == pytest.approx(fit.confint()["b"], abs=0.25 * fit.stderr["b"])
    assert fit.derive("2*b", method="bootstrap").interval == tuple(2 * np.array(limits["b"]))
    assert fit.confint(method="bootstrap", draws=50, seed=1) != fit.confint(
        method="bootstrap", draws=50
    )


def test_the_bootstrap_invents_no_limit():
    data = {"t": [1, 2, 3, 4, 5, 7], "y": [14, 13, 19, 16, 13, 18]}
    fit = bh.fit("y ~ a*(1 - exp(-k*t))", data, start=[16, 1])
    assert fit.confint(method="bootstrap", draws=200)["k"][1] == math.inf


def test_a_function_that_has_changed_is_not_profiled():
    shift = [0]
    fit = bh.fit(lambda x, a, b: line(x, float(a), b) + shift[0], X, Y)
    shift[0] = 1
    with pytest.raises(bh.InputError, match="has changed"):
        fit.confint()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.predict(NEW, "both"), "confidence"),
        (lambda fit: fit.predict(NEW, "prediction", sigma=[1, 2]), "shape"),
        (lambda fit: fit.predict(NEW, "confidence", sigma=1), "new observations"),
        (lambda fit: fit.derive("a/k"), "'k', but the parameters are a and b"),
        (lambda fit: fit.derive(3), "formula"),
        (lambda fit: fit.confint(method="bootstrap", draws=10**9), "40 to 1,000,000"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(bh.InputError, match=message):
        call(bh.fit(line, X, Y))
