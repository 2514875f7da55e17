"""Likelihoods with no start, and likelihoods with no plain maximum."""

import json

import numpy as np
import pytest
from scipy import special, stats

import betahat as bh

d, rng = bh.distributions, np.random.default_rng(2)
X, T = rng.normal(3, 2, 201), np.linspace(0, 10, 201)
TWO = np.r_[rng.normal(50, 5, 100), rng.normal(80, 7, 200)]
LIVES = np.r_[rng.exponential(2e-6, 300), rng.exponential(3e-5, 300)]


def normal(x, mu, s):
    return -0.5 * ((x - mu) / s) ** 2 - np.log(s)


def mixture(x, w, m1, s1, m2, s2):
    return np.log(w * d.normal(m1, s1).pdf(x) + (1 - w) * d.normal(m2, s2).pdf(x))


def two_lifetimes(x, f, a, b):
    return np.log(f / a * np.exp(-x / a) + (1 - f) / b * np.exp(-x / b))


def codes(fit):
    return [note.code for note in fit.notes if note.code != "python_model"]


@pytest.fixture(params=["compiled", "python"])
def mle(request):
    def run(function, x, start, **options):
        def opaque(x, *values):
            return function(x, *np.array(values, float))

        return bh.mle(opaque if request.param == "python" else function, x, start, **options)

    return run


def cases(u):
    """Return models, with data whose units are u, and the true parameters."""
    peak = 30 * np.exp(-(((T - 3) / 0.2) ** 2) / 2) + 10
    noise = np.random.default_rng(0)
    uneven = noise.uniform(0, 10, 201)
    return {
        "mixture": (mixture, TWO * u, [1 / 3, 50 * u, 5 * u, 80 * u, 7 * u]),
        "lifetimes": (two_lifetimes, LIVES * u, [0.5, 2e-6 * u, 3e-5 * u]),
        "peak": (
            "y ~ poisson(a*exp(-((t - m)/s)^2/2) + b)",
            {"t": (T + 600) * u, "y": noise.poisson(peak)},
            [30, 603 * u, 0.2 * u, 10],
        ),
        "decay": (
            "y ~ normal(a*exp(-k*t) + b, s)",
            {"t": T / u, "y": noise.normal(200 * np.exp(-0.6 * T) + 5, 3) * u},
            [200 * u, 0.6 * u, 5 * u, 3 * u],
        ),
        "wave": (
            "y ~ poisson(b + a*sin(w*t + phase))",
            {"t": uneven * u, "y": noise.poisson(50 + 20 * np.sin(5 * uneven + 1))},
            [50, 20, 5 / u, 1],
        ),
    }


@pytest.mark.parametrize("units", [1, 1e-19, 1e12])
@pytest.mark.parametrize("name", cases(1))
def test_no_start_does_as_well_as_the_truth(name, units):
    model, data, truth = cases(units)[name]
    assert bh.mle(model, data).loglik == pytest.approx(bh.mle(model, data, truth).loglik, abs=1e-6)


def test_a_partial_start_keeps_its_terms_and_the_search_repeats():
    fit = bh.mle(mixture, TWO, {"m1": 75, "m2": 55})
    assert (fit.params["m1"], fit.params["m2"]) == pytest.approx((80, 50), abs=2)
    assert dict(bh.mle(mixture, TWO).params) == dict(bh.mle(mixture, TWO).params)


def test_a_search_on_many_rows_samples_them_and_a_squared_width_is_positive():
    x = np.random.default_rng(0).normal(-300, 0.02, 200_000)
    fit = bh.mle(lambda x, mu, s: -((x - mu) ** 2) / s**2 / 2 - np.log(s**2) / 2, x)
    np.testing.assert_allclose(fit.params, [x.mean(), x.std()], rtol=1e-9)
    x[0] = 0
    with pytest.raises(bh.InputError, match="changed"):
        fit.confint()


def test_a_python_model_needs_no_start():
    y = stats.logistic(3e4, 500).rvs(100, random_state=0)
    fit = bh.mle(lambda y, mu, s: stats.logistic.logpdf(y, float(mu), s), y)
    np.testing.assert_allclose(fit.params, stats.logistic.fit(y), rtol=1e-6)


def test_search_true_leaves_a_local_maximum_and_a_good_start_pays_nothing():
    y = np.r_[-20, -20.1, 0.1 * X[:9]]
    local = bh.mle("y ~ cauchy(m, 0.5)", y, {"m": -20})
    assert local.params["m"] < -19
    assert local.evaluations < 10
    best = bh.mle("y ~ cauchy(m, 0.5)", y, {"m": -20}, search=True)
    assert abs(best.params["m"]) < 1
    assert codes(best) == ["searched"]


def test_the_extreme_value_pitfall(shared):
    folder = shared / "pitfalls"
    cases = json.loads((folder / "cases.json").read_text())
    for case in (case for case in cases if case["kind"] == "mle"):
        fit, expect = bh.mle(case["model"], folder / case["csv"], **case["options"]), case["expect"]
        for name, target in expect["values"].items():
            assert fit.params[name] == pytest.approx(target["value"], rel=1e-9)
            assert fit.stderr[name] == pytest.approx(expect["stderr"][name]["value"], rel=1e-5)
        assert fit.loglik == pytest.approx(expect["loglik"]["value"], abs=1e-9)


def test_a_saddle_is_left_behind(mle):
    start = [0.5, TWO.mean(), TWO.std(), TWO.mean(), TWO.std()]
    fit = mle(mixture, TWO, start, search=False)
    assert sorted(np.asarray(fit.params)[[1, 3]]) == pytest.approx([50, 80], abs=2)


@pytest.mark.parametrize(
    ("function", "x", "start"),
    [
        (normal, np.full(20, 0.1), [0, 1]),
        (lambda x, mu, s: -normal(x, mu, s), X, [0, 1]),
        (mixture, TWO, [0.1, TWO[0], 1e-5, 70, 15]),
        (lambda x, a, k, s: d.weibull(k, s).logpdf(x - a), 3 + rng.weibull(0.6, 50), [2, 1, 1]),
    ],
    ids=["equal values", "wrong sign", "collapse", "threshold"],
)
def test_an_unbounded_likelihood_has_no_maximum(mle, function, x, start):
    with pytest.raises(bh.ConvergenceError, match="unbounded") as caught:
        mle(function, x, start, search=False)
    assert "NOT CONVERGED" in caught.value.result.summary()


def test_a_collapse_is_replaced_by_a_true_maximum_with_a_warning():
    with pytest.warns(bh.FitWarning, match="unbounded.*local maximum"):
        fit = bh.mle(mixture, TWO, [0.1, TWO[0], 1e-5, 70, 15])
    assert fit.loglik == pytest.approx(bh.mle(mixture, TWO, [0.3, 50, 5, 80, 7]).loglik)


def test_separation_names_its_parameter_and_keeps_the_others(mle):
    flag = (T > 8) * 1.0
    y = np.where(flag, 1.0, X > 3)

    def logistic(data, a, b):
        return data[1] * (a + b * data[0]) - np.logaddexp(0, a + b * data[0])

    with pytest.raises(bh.ConvergenceError, match=r"(b|p1) goes to \+infinity") as caught:
        mle(logistic, (flag, y), [0, 0])
    share, result = y[flag == 0].mean(), caught.value.result
    assert np.asarray(result.params)[0] == pytest.approx(special.logit(share), abs=1e-5)
    errors = [(share * (1 - share) * (flag == 0).sum()) ** -0.5, np.inf]
    np.testing.assert_allclose(result.stderr, errors, rtol=1e-4)


@pytest.mark.parametrize(
    ("formula", "y", "name"),
    [
        ("y ~ t(df, m, s)", rng.uniform(size=200), "df"),
        ("y ~ negative.binomial(size, mu)", rng.binomial(10, 0.5, 200), "size"),
    ],
)
def test_a_limit_at_infinity_is_named(formula, y, name):
    with pytest.raises(bh.ConvergenceError, match=rf"as {name} goes to \+infinity\."):
        bh.mle(formula, y)


@pytest.mark.parametrize(
    ("mean", "code"),
    [
        (np.multiply, "not_identifiable"),
        (np.add, "not_identifiable"),
        (lambda a, b: a, "undetermined"),
    ],
)
def test_what_the_data_cannot_tell_has_an_infinite_error(mle, mean, code):
    with pytest.warns(bh.FitWarning):
        fit = mle(lambda x, a, b, s: normal(x, mean(a, b), s), X, [1, 2, 1])
    _, b, s = np.asarray(fit.stderr)
    assert (codes(fit), b, fit.dof) == ([code], np.inf, 199)
    assert s == pytest.approx(X.std() / np.sqrt(402), rel=1e-4)


def test_an_estimate_on_its_bound():
    with pytest.warns(bh.FitWarning, match="mu is on its lower bound, 4"):
        fit = bh.mle(normal, X, bounds={"mu": (4, None)})
    assert dict(fit.params) == {"mu": 4, "s": pytest.approx(np.sqrt(np.mean((X - 4) ** 2)))}
    with pytest.warns(bh.FitWarning, match="lower bound, 0"):
        fit = bh.mle("y ~ poisson(mu)", np.zeros(5))
    assert fit.confint()["mu"] == pytest.approx((0, stats.chi2(1).ppf(0.95) / 10))


def test_a_kink_gives_the_median_and_rough_errors(mle):
    with pytest.warns(bh.FitWarning, match="kink"):
        fit = mle(lambda x, m, b: -abs(x - m) / b - np.log(b), X, [0, 1])
    scale = np.mean(abs(X - np.median(X)))
    np.testing.assert_allclose(fit.params, [np.median(X), scale], rtol=1e-4)
    np.testing.assert_allclose(fit.stderr, scale / np.sqrt(201), rtol=0.6)


def test_a_threshold_at_the_edge_of_the_data(mle):
    x = 3 + LIVES[:50] * 1e6
    with pytest.warns(bh.FitWarning, match="undefined just beyond"):
        fit = mle(lambda x, a, s: d.exponential(scale=s).logpdf(x - a), x, [0, 1], search=False)
    np.testing.assert_allclose(fit.params, [x.min(), x.mean() - x.min()], rtol=1e-4)


def test_a_noisy_likelihood_still_has_good_errors():
    fit = bh.mle(lambda x, mu, s: normal(x, mu, s).astype(np.float32).sum(), X, [0, 1])
    np.testing.assert_allclose(fit.params, [X.mean(), X.std()], atol=0.003)
    np.testing.assert_allclose(fit.stderr, X.std() / np.sqrt([201, 402]), rtol=0.02)


def test_many_groups_need_no_start():
    groups, t = np.repeat(np.arange(120), 10), np.tile(np.arange(10.0), 120)
    heights = np.random.default_rng(0).uniform(500, 5000, 120)
    y = np.random.default_rng(0).poisson(heights[groups] * np.exp(-0.3 * t))
    fit = bh.mle("y ~ poisson(a[g]*exp(-k*t))", {"y": y, "t": t, "g": groups})
    exact = y.reshape(120, 10).sum(axis=1) / np.exp(-fit.params["k"] * t[:10]).sum()
    np.testing.assert_allclose(fit.params["a"], exact, rtol=1e-8)
    assert abs(fit.params["k"] - 0.3) < 4 * fit.stderr["k"]


@pytest.mark.parametrize("seed", range(4))
def test_rounding_far_out_is_not_taken_for_a_maximum(seed):
    def overdispersed(y, size, mu):
        ways = special.gammaln(y + size) - special.gammaln(size)
        return ways + size * np.log(size / (size + mu)) + y * np.log(mu / (size + mu))

    with pytest.raises(bh.ConvergenceError, match=r"size goes to \+infinity"):
        bh.mle(overdispersed, np.random.default_rng(seed).binomial(10, 0.5, 200))


@pytest.mark.parametrize("frequency", [2.6, 11.2, 17.5])
def test_a_function_gets_the_lowest_of_its_aliased_frequencies(frequency):
    def wave(data, b, a, w, phase):
        return d.poisson(b + a * np.sin(w * data[0] + phase)).logpdf(data[1])

    y = np.random.default_rng(0).poisson(50 + 20 * np.sin(frequency * T + 1))
    np.testing.assert_allclose(bh.mle(wave, (T, y)).params, [50, 20, frequency, 1], 0.1, 0.1)


def negative_binomial(y, log_mean, log_size):
    mean, size = np.exp(log_mean), np.exp(log_size)
    ways = special.gammaln(y + size) - special.gammaln(size) - special.gammaln(y + 1)
    return ways + size * np.log(size / (size + mean)) + y * np.log(mean / (size + mean))


@pytest.mark.parametrize("seed", [18, 21, 24, 25, 26, 29, 41])
def test_rounding_far_out_is_not_a_maximum(seed):
    """The size has a finite estimate only if the variance exceeds the mean (Levin and Reeds)."""
    mean, count = [0.5, 4, 30][seed % 3], [20, 100, 500, 300][seed % 4]
    y = np.random.default_rng(seed).poisson(mean, count)
    if y.var() > y.mean():
        assert bh.mle(negative_binomial, y, start=[1, 1]).params["log_size"] < 12
    else:
        with pytest.raises(bh.ConvergenceError):
            bh.mle(negative_binomial, y, start=[1, 1])


def test_a_mean_may_be_known_to_its_last_digits():
    fit = bh.mle(normal, 4.29e14 + 5 * X, start=[4.29e14, 10])
    assert fit.params["mu"] - 4.29e14 == pytest.approx(5 * X.mean(), abs=0.2)
