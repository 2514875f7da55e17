"""Separation, edges and bad scaling, against closed forms and general-purpose optimisers."""

import json
import math
import tracemalloc

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import betahat as bh


def draw(seed, rows, columns=3):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    x[:, 0] = 1
    eta = x @ rng.normal(size=columns) / columns**0.5
    return rng, x, eta, 1.0 * (rng.random(rows) < special.expit(eta))


def test_the_recorded_pitfalls(shared):
    cases = {case["id"]: case for case in json.loads((shared / "pitfalls/cases.json").read_text())}
    with pytest.warns(bh.FitWarning, match="flag predicts y perfectly.*firth=True"):
        fit = bh.glm("y ~ age + flag", shared / "pitfalls/separation-by-one-flag.csv", "binomial")
    assert_allclose(fit.params, [-8.4632, 0.13589, math.inf], 1e-4)
    fit = bh.glm("y ~ x", shared / "pitfalls/log-binomial-start.csv", "binomial", link="log")
    expected = cases["log-binomial-start"]["expect"]
    assert_allclose(fit.params, [each["value"] for each in expected["values"].values()], 1e-10)
    assert_allclose(fit.loglik, expected["loglik"]["value"])


@pytest.mark.parametrize(
    ("family", "link", "level"),
    [("binomial", link, 1) for link in ("logit", "probit", "cloglog", "cauchit")]
    + [("binomial", "logit", 0), ("poisson", "log", 0), ("quasipoisson", "log", 0)],
)
def test_partial_separation_leaves_the_fit_of_the_other_rows(family, link, level):
    _, x, _, y = draw(1, 80)
    flag = (y == level) & (np.arange(80) < 20)
    data = {"y": y, "a": x[:, 1], "b": x[:, 2], "flag": flag * 1.0}
    with pytest.warns(bh.FitWarning, match="Partial separation: flag predicts y"):
        fit = bh.glm("y ~ a + flag + b", data, family, link=link)
    rest = bh.glm(x[~flag], y[~flag], family, link=link)
    assert (fit.params["flag"], fit.stderr["flag"]) == ((2 * level - 1) * math.inf, math.inf)
    assert [note.names for note in fit.notes] == [("flag",)]
    assert_allclose(np.delete(fit.params, 2), rest.params, 1e-7)
    errors = np.asarray(rest.stderr) * math.sqrt(fit.dispersion / rest.dispersion)
    assert_allclose(np.delete(fit.stderr, 2), errors, 1e-6)
    assert_allclose(fit.deviance, rest.deviance)
    assert_array_equal(fit.fitted[flag], level)
    means, errors = fit.predict({"a": 0, "b": 0, "flag": [0, 1]}, stderr=True)
    assert (means[1], errors[1], errors[0] < 1) == (level, math.inf, True)


def test_a_separated_coefficient_has_one_finite_limit():
    with pytest.warns(bh.FitWarning):
        fit = bh.glm("y ~ 0 + g", {"y": [0, 0, 0, 2, 5], "g": list("aaabb")}, "poisson")
    # Three zeros at a mean m have the deviance 6 m.
    assert_allclose(fit.confint()["ga"], [-math.inf, math.log(special.chdtri(1, 0.05) / 6)], 1e-6)
    with pytest.raises(bh.InputError, match="without a prior for ga"):
        fit.sample()


def test_complete_separation_names_the_columns_that_cause_it():
    _, x, _, _ = draw(2, 60, 4)
    data = {"y": x[:, 1] + x[:, 3] > 0.2, "a": x[:, 1], "b": x[:, 3]}
    with pytest.warns(bh.FitWarning, match="Complete separation: a and b predict y"):
        fit = bh.glm("y ~ a + b", data, "binomial")
    assert dict(fit.params) == {"(Intercept)": -math.inf, "a": math.inf, "b": math.inf}
    assert fit.deviance == 0


@pytest.mark.filterwarnings("ignore::betahat.FitWarning")
@pytest.mark.parametrize("seed", range(25))
def test_separated_rows_agree_with_one_large_linear_program(seed):
    _, x, _, y = draw(seed, 12, 4)
    x[:, 2:] = np.round(x[:, 2:])
    signed, limits = x * (2 * y - 1)[:, None], [(None, None)] * 4 + [(0, 1)] * 12
    program = np.repeat([0, -1], [4, 12]), np.c_[-signed, np.eye(12)], np.zeros(12)
    separated = optimize.linprog(*program, bounds=limits).x[4:] > 0.5
    fit = bh.glm(x, y, "binomial")
    assert_array_equal(np.isinf(fit.predict(scale="link")), separated)
    for value, (low, high) in zip(fit.params.values(), fit.confint().values(), strict=True):
        assert low <= value <= high


def test_means_that_round_to_the_limits_are_not_separation():
    x = np.r_[-3000, -2, -1, -1e-3, 1e-3, 1, 2, 3000]
    fit = bh.glm("y ~ x", {"x": x, "y": [0, 0, 0, 1, 0, 1, 1, 1]}, "binomial")
    score = lambda b: x[5:] @ special.expit(-b * x[5:]) - 1e-3 * special.expit(b * 1e-3)  # noqa: E731
    assert not fit.notes
    assert_allclose(fit.params["x"], optimize.brentq(score, 1, 20))


def test_firth_adds_a_half_to_each_cell_of_a_table():
    data = {"yes": [3, 7], "no": [5, 0], "g": ["a", "b"]}
    fit = bh.glm("cbind(yes, no) ~ 0 + g", data, "binomial", firth=True)
    assert_allclose(fit.params, np.log([3.5 / 5.5, 7.5 / 0.5]), 1e-9)

    def penalised(b):
        return -2 * (7.5 * special.log_expit(b) + 0.5 * special.log_expit(-b))

    rises = penalised(np.array(fit.confint()["gb"])) - penalised(fit.params["gb"])
    assert_allclose(rises, special.chdtri(1, 0.05), 1e-6)


def test_firth_maximises_the_penalised_likelihood():
    _, x, eta, _ = draw(3, 20)
    signs = np.sign(eta - np.median(eta))

    def cost(b):
        z = x @ b
        weights = np.exp(-z * z - special.log_ndtr(z) - special.log_ndtr(-z))
        return -2 * special.log_ndtr(signs * z).sum() - np.linalg.slogdet(x.T * weights @ x)[1]

    fit = bh.glm(x, signs > 0, "binomial", link="probit", firth=True)
    assert_allclose(fit.params, optimize.minimize(cost, np.zeros(3), tol=1e-9).x, 1e-4)


@pytest.mark.filterwarnings("ignore::betahat.FitWarning")
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("link", ["log", "identity"])
def test_links_with_edges_reach_the_constrained_optimum(seed, link):
    _, x, _, y = draw(seed, 40)
    mean = (lambda b: np.exp(x @ b)) if link == "log" else (lambda b: x @ b)

    def deviance(b):
        return -2 * np.log(np.where(y, mean(b), 1 - mean(b)).clip(1e-300)).sum()

    inside = {"type": "ineq", "fun": lambda b: np.r_[mean(b), 1 - mean(b)]}
    start = [-1 if link == "log" else 0.5, 0, 0]
    best = optimize.minimize(deviance, start, constraints=inside, tol=1e-13)
    fit = bh.glm(x, y, "binomial", link=link)
    assert_allclose(fit.params, best.x, atol=1e-5)
    assert_allclose(fit.deviance, best.fun, 1e-8)
    assert 0 <= fit.fitted.min() <= fit.fitted.max() <= 1
    on_edge = inside["fun"](best.x).min() < 1e-8
    assert [note.code for note in fit.notes] == ["at_bound"] * bool(on_edge)


def test_a_profile_from_the_edge():
    with pytest.warns(bh.FitWarning, match="edge of what the log link allows"):
        fit = bh.glm(
            "cbind(yes, no) ~ g",
            {"yes": [4, 9], "no": [6, 0], "g": ["a", "b"]},
            "binomial",
            link="log",
        )

    def rise(ratio):
        def deviance(p):
            return -2 * (4 * np.log(p / 0.4) + 6 * np.log((1 - p) / 0.6) + 9 * np.log(ratio * p))

        limits, options = (1e-3, min(1 / ratio, 1)), {"xatol": 1e-12}
        return optimize.minimize_scalar(deviance, bounds=limits, options=options).fun

    assert_allclose(fit.params, np.log([0.4, 2.5]), 1e-8)
    rises = [rise(ratio) for ratio in np.exp(fit.confint()["gb"])]
    assert_allclose(rises, special.chdtri(1, 0.05), 1e-5)


def test_a_profile_ends_where_no_valid_means_remain():
    data = {"y": [0, 0, 0, 1, 1, 1], "x": [0, 0, 1, 3, 4, 4]}
    with pytest.warns(bh.FitWarning, match="edge"):
        fit = bh.glm("y ~ x", data, "binomial", link="identity")
    assert_allclose([fit.params["x"], fit.confint()["x"][1]], 0.25, 1e-6)


def test_a_valid_start_is_found_without_an_intercept_or_despite_an_offset():
    data = {"y": [1, 2, 9, 30], "x": [1, 2, 3, 4.0], "o": [-50, 0, 0, 0]}
    fit = bh.glm("y ~ 0 + x + offset(o)", data, "poisson", link="identity")
    slope = optimize.brentq(lambda b: 1 / (b - 50) + 41 / b - 10, 50.001, 60)
    assert_allclose(fit.params["x"], slope)
    with pytest.raises(bh.ConvergenceError, match="no coefficients give every row a mean"):
        bh.glm("y ~ 0 + I(x - 2.5)", data, "Gamma", link="identity")


def test_no_answer_is_not_called_one():
    data = {"y": [-2, 1, -1, 3, 4], "g": list("aaabb")}
    with pytest.raises(bh.ConvergenceError, match="limit at rows 1, 2 and 3") as error:
        bh.glm("y ~ g", data, link="log")
    assert "NOT CONVERGED" in error.value.result.summary()


def test_counts_with_no_excess_variance_have_an_infinite_theta():
    with pytest.warns(bh.FitWarning, match="theta is infinite"):
        fit = bh.glm("y ~ 1", {"y": [3, 4, 5, 4]}, "negative.binomial")
    assert (fit.theta, fit.params["(Intercept)"]) == (math.inf, pytest.approx(math.log(4)))


def test_a_finite_theta_is_found_where_poissons_fit_is_a_lesser_peak():
    x, y = (
        np.array([0.4, 0.5, -0.8, -0.6, 0, 2.1, 0.3, 7.7, -2.1]),
        np.array([3, 10, 0, 0, 1, 19, 8, 166, 0]),
    )

    def cost(p):
        mean, theta = np.exp(p[0] + p[1] * x), np.exp(p[2])
        return -stats.nbinom.logpmf(y, theta, theta / (theta + mean)).sum()

    data = {"x": x, "y": y}
    poisson, fit = (bh.glm("y ~ x", data, each) for each in ("poisson", "negative.binomial"))
    assert np.square(poisson.residuals).sum() < y.sum()  # so no large theta does better
    best = optimize.minimize(cost, np.zeros(3))
    assert_allclose([*fit.params.values(), np.log(fit.theta)], best.x, 1e-4)
    assert fit.loglik > poisson.loglik


def test_the_better_of_two_optima_is_found():
    x, y = (
        np.array([1.8, 0.7, 0.5, -0.7, -2.1, -1.2, -1.5, -1.7, 3.2]),
        np.array([3.41, 1.09, 0.38, 0.27, 0.07, 0.79, 0.3, 0.36, 1.04]),
    )
    grid = np.mgrid[-6:6:0.02, -6:6:0.02][..., None]
    deviances = (np.square(y * np.exp(-grid[0] - grid[1] * x) - 1) / y).sum(axis=-1)
    with pytest.warns(bh.FitWarning, match="another optimum, at 10.85"):
        fit = bh.glm("y ~ x", {"x": x, "y": y}, "inverse.gaussian", link="log")
    assert fit.deviance <= deviances.min() < fit.deviance * 1.01


@pytest.mark.parametrize(("shift", "scale"), [(1.7e9, 1), (0, 1e-150), (0, 1e150), (1e4, 1)])
def test_the_units_of_a_column_do_not_matter(shift, scale):
    _, x, _, y = draw(4, 100)
    x[:, 1] = np.round(x[:, 1] * 64) / 64  # so that the shift is exact
    plain = bh.glm(x, y, "binomial", link="probit")
    x[:, 1] = x[:, 1] * scale + shift
    fit = bh.glm(x, y, "binomial", link="probit")
    assert_allclose(fit.params["p1"] * scale, plain.params["p1"], 1e-6)
    assert_allclose(fit.stderr["p1"] * scale, plain.stderr["p1"], 1e-6)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_sum_of_columns_saved_with_fifteen_digits_is_aliased(family):
    _, x, _, y = draw(5, 50)
    total = [float(f"{value:.14g}") for value in x[:, 1] + x[:, 2]]
    with pytest.warns(bh.FitWarning, match="p3 is a combination of those of p1 and p2"):
        fit = bh.glm(np.c_[x, total], y, family)
    assert_allclose(fit.params, [*bh.glm(x, y, family).params.values(), math.nan], 1e-8)
    assert_allclose(list(fit.confint().values())[:3], list(bh.glm(x, y, family).confint().values()))
    with pytest.warns(bh.FitWarning, match="1 of the new rows"):
        errors = fit.predict([[1, 1, 1, 2], [1, 1, 1, 0]], stderr=True)[1]
    assert np.isinf(errors).tolist() == [False, True]


@pytest.mark.parametrize("order", "CF")
def test_a_large_fit_solves_the_score_equations_on_any_number_of_threads(order, monkeypatch):
    rng, x, eta, _ = draw(6, 150_000, 14)
    x, y = np.asarray(x, order=order), rng.gamma(3, np.exp(eta) / 3)
    fit = bh.glm(x, y, "Gamma", link="log")
    residuals = y / np.exp(x @ np.asarray(fit.params)) - 1
    assert_allclose(residuals @ x / len(x), 0, atol=1e-8)
    assert_allclose(fit.cov, np.linalg.inv(x.T @ x) * (residuals @ residuals / fit.dof), 1e-6)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    tracemalloc.start()
    assert_array_equal(bh.glm(x, y, "Gamma", link="log").params, fit.params)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4
    x[5, 5] += 1
    with pytest.raises(bh.InputError, match="changed since"):
        fit.resid()
