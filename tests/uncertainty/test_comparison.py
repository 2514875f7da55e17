"""The expected values are from `anova` and `AIC` in R 4.2.2."""

import math

import numpy as np
import pytest

import betahat as bh

DATA = {"t": [1, 2, 3, 4, 5, 7], "y": [8.3, 10.3, 19, 16, 15.6, 19.8], "n": [2, 3, 6, 7, 8, 15]}


def test_f_tests_and_aic_for_fits_of_any_kind_in_any_order():
    found = bh.compare(
        curve=bh.fit("y ~ a + b*t + c*t^2", DATA),
        level=bh.lm("y ~ 1", DATA),
        line=bh.polyfit(DATA["t"], DATA["y"], 1),
    )
    table = found.to_frame()
    assert (found.names, found.test, found.best) == (("level", "line", "curve"), "F", "line")
    np.testing.assert_allclose(table["statistic"], [math.nan, 7.10462, 0.91166], 1e-5)
    np.testing.assert_allclose(table["p"], [math.nan, 0.075985, 0.410114], 1e-5)
    np.testing.assert_allclose(table["aic"], [38.3256293, 34.11315243, 34.52105733])
    assert (found.p, sum(found.weights.values())) == (table["p"]["curve"], pytest.approx(1))
    assert "0.076" in found.summary()


def test_likelihood_ratios_where_the_noise_is_known():
    poisson = bh.glm("n ~ 1", DATA, family="poisson"), bh.mle("n ~ poisson(exp(a + b*t))", DATA)
    found = bh.compare(*poisson)
    assert (found.test, found.statistic) == ("likelihood ratio", pytest.approx(14.36853))
    assert found.p == pytest.approx(0.00015029, rel=1e-4)
    found = bh.compare([bh.fit(formula, DATA, sigma=2) for formula in ("y ~ a", "y ~ a + b*t")])
    assert found.statistic == pytest.approx(69.144048 / 4)


def test_an_estimated_dispersion_gives_an_f_test_within_one_family():
    level, line = (bh.glm(formula, DATA, family="Gamma") for formula in ("y ~ 1", "y ~ t"))
    assert bh.compare(level, line).p == pytest.approx(0.11286, rel=1e-4)
    assert bh.compare(bh.lm("y ~ 1", DATA), line).test is None


def test_no_test_where_none_holds():
    line = bh.fit("y ~ a + b*t", DATA)
    assert math.isnan(bh.compare(line, bh.fit("y ~ a + b*log(t)", DATA)).p)
    assert bh.compare(line, bh.fit("y ~ a", DATA, weights="t")).test is None
    with pytest.warns(bh.FitWarning, match="not nested"):
        assert math.isnan(bh.compare(line, bh.fit("y ~ a*t^2 + b*t^3 + c*t^9", DATA)).p)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: bh.fit("log(y) ~ a", DATA), "different responses"),
        (lambda: bh.fit("y ~ a", DATA, weights=[0, 1, 1, 1, 1, 1]), "6 rows and fit 2 5"),
        (lambda: bh.fit("y ~ a", DATA, loss="huber"), "robust"),
        (lambda: "y ~ a", "two or more fits"),
    ],
)
def test_fits_that_cannot_be_compared(other, message):
    with pytest.raises(bh.InputError, match=message):
        bh.compare(bh.fit("y ~ a + b*t", DATA), other())


def test_errors_that_differ_in_any_row_leave_no_test():
    t = np.linspace(1, 2, 20)
    data = {"t": t, "y": np.random.default_rng(0).normal(t, 0.1), "s": t / 15}
    line, backwards = bh.fit("y ~ a*t", data, sigma="s"), {k: v[::-1] for k, v in data.items()}
    assert bh.compare(line, bh.fit("y ~ a*t + b", backwards, sigma="s")).test
    for errors in ({"sigma": backwards["s"]}, {"sigma": "s", "sigma_x": 0.01}):
        assert bh.compare(line, bh.fit("y ~ a*t + b", data, **errors)).test is None
