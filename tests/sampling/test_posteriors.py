"""Posteriors: those of posteriordb, and those of fits, which have closed forms."""

import json

import numpy as np
import pytest
from sampling.densities import LIMIT, assert_moments, misses
from scipy import special, stats
from scipy.integrate import odeint

import betahat as bh


def read(shared, name):
    files = (shared / "posteriors" / f"{name}.{kind}.json" for kind in ("data", "summary"))
    return [{k: np.array(v) for k, v in json.loads(path.read_text()).items()} for path in files]


def test_eight_schools(shared):
    data, exact = read(shared, "eight_schools")

    def density(eta, mu, tau):
        misfit = (data["y"] - mu - tau * eta) / data["sigma"]
        return -np.sum(misfit**2 + eta**2) / 2 - (mu / 5) ** 2 / 2 - np.log1p((tau / 5) ** 2)

    start, bounds = {"eta": np.zeros(8), "mu": 0, "tau": 1}, {"tau": (0, None)}
    draws = bh.sample(density, start, bounds=bounds, draws=10_000, seed=1)
    theta = draws.evaluate(lambda eta, mu, tau: mu + tau * eta)
    assert (draws.backend, draws.method, draws.converged) == ("compiled", "NUTS", True)
    values = np.dstack([theta, draws["mu"], draws["tau"]])
    assert_moments(values, exact["exact_mean"], exact["exact_sd"] ** 2)


def test_kidiq(shared):
    data, exact = read(shared, "kidiq")

    def density(beta, sigma):
        misfit = (data["kid_score"] - beta[0] - beta[1] * data["mom_iq"]) / sigma
        return -np.sum(misfit**2) / 2 - len(misfit) * np.log(sigma) - np.log1p((sigma / 2.5) ** 2)

    start, bounds = {"beta": [0, 0], "sigma": 1}, {"sigma": (0, None)}
    draws = bh.sample(density, start, bounds=bounds, draws=10_000, seed=2)
    assert (draws.backend, draws.method, draws.converged) == ("compiled", "NUTS", True)
    values = np.dstack([draws["beta"], draws["sigma"]])
    assert_moments(values, exact["exact_mean"], exact["exact_sd"] ** 2)


@pytest.mark.filterwarnings("ignore::scipy.integrate.ODEintWarning")
def test_lotka_volterra(shared):
    data, reference = read(shared, "lotka_volterra")
    times, observed = np.r_[0, data["ts"]], np.log(np.vstack([data["y_init"], data["y"]]))

    def density(theta, z_init, sigma):
        a, b, c, d = map(float, theta)

        def slopes(log_z, t):
            hares, lynxes = np.exp(log_z).tolist()
            return a - b * lynxes, d * hares - c

        z, log_sigma = odeint(slopes, np.log(z_init), times, rtol=1e-4, atol=1e-4), np.log(sigma)
        priors = [(theta - [1, 0.05] * 2) / ([0.5, 0.05] * 2), z[0] - np.log(10), log_sigma + 1]
        squares = np.sum(np.hstack(priors) ** 2) + np.sum(((observed - z) / sigma) ** 2)
        return -squares / 2 - z[0].sum() - (len(z) + 1) * log_sigma.sum()

    start = {"theta": [0.5, 0.03, 0.8, 0.03], "z_init": [30, 4], "sigma": [0.5, 0.5]}
    draws = bh.sample(density, start, bounds=dict.fromkeys(start, (0, None)), draws=3000, seed=3)
    values, mean, sd = np.dstack(list(dict(draws).values())), reference["mean"], reference["sd"]
    assert (draws.backend, draws.converged) == ("python", True)
    assert misses(values, mean, reference["mcse_mean"]) < LIMIT
    assert misses((values - mean) ** 2, sd**2, 2 * sd * reference["mcse_sd"]) < LIMIT


@pytest.mark.parametrize("start", [None, {"w": 1.1}])
@pytest.mark.parametrize("seed", range(5))
def test_stranded_walkers(shared, start, seed):
    cases = json.loads((shared / "pitfalls" / "cases.json").read_text())
    (case,) = (case for case in cases if case["id"] == "stranded-walkers")
    data, bounds = shared / "pitfalls" / case["csv"], case["options"]["bounds"]
    draws = bh.sample(case["model"], start, data=data, bounds=bounds, seed=seed)
    for name, exact in case["expect"]["posterior"].items():
        assert draws.mean[name] == pytest.approx(exact["mean"], abs=exact["mean_atol"])
        assert draws.sd[name] == pytest.approx(exact["sd"], rel=exact["sd_rtol"])


X = np.linspace(10, 20, 12)
Y = 1 + 0.5 * X + np.random.default_rng(0).normal(0, 0.3, 12)
LINES = {
    "function": lambda: bh.fit(lambda x, a, b: a + b * x, X, Y),
    "python": lambda: bh.fit(lambda x, a, b: float(a) + b * x, X, Y),
    "formula": lambda: bh.fit("y ~ a + b*x", {"x": X, "y": Y}),
    "weights": lambda: bh.fit("y ~ a + b*x", {"x": X, "y": Y}, weights=X),
    "residuals": lambda: bh.least_squares(lambda p: p[0] + p[1] * X - Y, [0, 0]),
    "polyfit": lambda: bh.polyfit(X, Y, 1),
    "lstsq": lambda: bh.lstsq(np.c_[X**0, X], Y, weights=X),
    "lm": lambda: bh.lm("y ~ x", {"x": X, "y": Y}),
}


@pytest.mark.parametrize("kind", LINES)
def test_a_line_with_unknown_noise_has_students_posterior(kind):
    fit = LINES[kind]()
    draws = fit.sample(draws=3000, seed=4)
    assert list(draws) == [*fit.params, "sigma"]
    for name in fit.params:
        assert_moments(draws[name], fit.params[name], fit.stderr[name] ** 2 * 10 / 8)
    assert_moments(fit.rss / draws["sigma"] ** 2, 10, 20)  # which is chi-square


def test_a_normal_prior_and_known_noise_give_a_normal_posterior():
    fit = bh.fit(lambda x, a, b: a + b * x, X, Y, sigma=0.3, fixed={"a": 1})
    draws = fit.sample(prior={"b": "normal(0.4, 0.01)"}, seed=5)
    precision = fit.stderr["b"] ** -2 + 1e4
    assert list(draws) == ["a", "b"]
    assert (draws.mean["a"], draws.sd["a"]) == (1, 0)
    mean = (fit.params["b"] / fit.stderr["b"] ** 2 + 0.4e4) / precision
    assert_moments(draws["b"], mean, 1 / precision)


@pytest.mark.filterwarnings("ignore:c is on its lower bound")
@pytest.mark.parametrize(
    ("bounds", "prior", "log_prior"),
    [
        ({"c": (0, None)}, None, lambda c: 0),  # the estimate is on the bound
        (None, {"c": "lognormal(0, 1)"}, stats.lognorm(1).logpdf),  # and here outside the support
        (None, {"c": bh.distributions.uniform(0, 0.2)}, stats.uniform(0, 0.2).logpdf),
    ],
)
def test_bounds_and_priors_confine_a_posterior(bounds, prior, log_prior):
    y = np.array([-0.5, 0.3, -0.4, 0.2])
    fit = bh.fit(lambda x, c: c + 0 * x, np.arange(4), y, sigma=1, bounds=bounds)
    draws, grid = fit.sample(prior, seed=6), np.arange(0.00005, 5, 0.0001)
    weights = special.softmax(log_prior(grid) - 2 * (grid - y.mean()) ** 2)
    assert draws.method == "NUTS"
    assert_moments(draws["c"], weights @ grid, weights @ (grid - weights @ grid) ** 2)


def test_a_tied_parameter_follows_each_draw():
    fit = bh.fit("y ~ a + b*x", {"x": X, "y": Y}, fixed={"a": "4*b^2"}, bounds={"b": (0, None)})
    draws = fit.sample(seed=7)
    assert np.allclose(draws["a"], 4 * draws["b"] ** 2)
    assert draws.mean["b"] == pytest.approx(fit.params["b"], abs=0.2 * fit.stderr["b"])
    assert draws.sd["a"] == pytest.approx(draws["a"].std(ddof=1))


def test_a_parameter_called_sigma_is_not_taken_for_the_noise():
    draws = bh.fit(lambda x, a, sigma: a + sigma * x, X, Y).sample(seed=7)
    assert list(draws) == ["a", "sigma", "noise_sigma"]


@pytest.mark.filterwarnings("ignore:.*twice")
def test_an_aliased_coefficient_stays_at_zero():
    draws = bh.lm("y ~ x + twice", {"x": X, "twice": 2 * X, "y": Y}).sample(seed=7)
    line = stats.linregress(X, Y)
    assert not draws["twice"].any()
    assert_moments(draws["x"], line.slope, line.stderr**2 * 10 / 8)


def test_counts_have_a_gamma_posterior():
    counts = {"y": np.array([2.0, 0, 3, 1])}
    assert_moments(bh.mle("y ~ poisson(mu)", counts).sample(seed=8)["mu"], 7 / 4, 7 / 16)
    log_mean = bh.glm("y ~ 1", counts, family="poisson").sample(seed=9)["(Intercept)"]
    assert_moments(np.exp(log_mean), 6 / 4, 6 / 16)


def test_an_improper_posterior_is_reported():
    with pytest.warns(bh.FitWarning):
        fit = bh.fit(lambda x, a, b, c: a + c + b * x, X, Y)
    with pytest.warns(bh.FitWarning, match="finite integral"):
        assert not fit.sample(draws=200, burn_in=200, seed=10).converged


@pytest.mark.parametrize("linear", [True, False])
def test_a_line_against_unix_time_is_sampled_in_machine_code(linear):
    t = 1.7e9 + np.linspace(0, 8, 30)
    y = np.random.default_rng(0).normal(3 - 0.3 * (t - t[0]), 0.4)
    fit = bh.polyfit(t, y, 1) if linear else bh.fit("y ~ c0 + c1*t", {"t": t, "y": y})
    draws = fit.sample(seed=1)
    assert draws.backend == "compiled"
    assert_moments(draws["c1"], fit.params["c1"], fit.stderr["c1"] ** 2 * 28 / 26)
    with pytest.raises(bh.InputError, match="not bounds"):
        fit.sample(bounds={"c1": (-1, 0)})
