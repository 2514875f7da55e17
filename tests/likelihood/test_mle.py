import json
import math
import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import betahat as bh
from betahat.cli.main import main

matplotlib.use("agg")
rng = np.random.default_rng(1)
X, T = rng.normal(3, 2, 200), np.linspace(0, 10, 200)
WAITS, COUNTS = rng.gamma(2.5, 1 / 0.7, 200), rng.poisson(50 * np.exp(-T) + 3)
DECAY = "y ~ poisson(a*exp(-k*t) + b)"


def normal(x, mu, s):
    return -0.5 * ((x - mu) / s) ** 2 - np.log(s) - math.log(2 * math.pi) / 2


def opaque_normal(x, mu, s):
    return normal(x, float(mu), s)


def assert_normal_fit(fit, x, digits=10):
    np.testing.assert_allclose(fit.params, [x.mean(), x.std()], rtol=10.0**-digits)
    errors = x.std() / np.sqrt([len(x), 2 * len(x)])
    np.testing.assert_allclose(fit.stderr, errors, rtol=10.0 ** (4 - digits))
    assert fit.loglik == pytest.approx(stats.norm(x.mean(), x.std()).logpdf(x).sum(), rel=1e-12)


@pytest.mark.parametrize("start", [None, [0, 1], {"s": 5}, [1e6, 1e-6]])
@pytest.mark.parametrize(
    ("model", "backend", "digits"),
    [
        (normal, "compiled", 10),
        (lambda x, mu, s: normal(x, mu, s).sum(), "compiled", 10),
        ("x ~ normal(mu, s)", "compiled", 10),
        (opaque_normal, "python", 7),
    ],
)
def test_normal_sample_has_its_closed_form(model, backend, digits, start):
    fit = bh.mle(model, X, start)
    assert_normal_fit(fit, X, digits)
    assert (fit.backend, fit.nobs, fit.dof, fit.converged) == (backend, 200, 198, True)
    assert fit.aic == pytest.approx(4 - 2 * fit.loglik)


@pytest.mark.parametrize("method", ["trust-newton", "quasi-newton", "newton"])
def test_every_method_gives_the_same_answer(method):
    fit = bh.mle(normal, X, [2.5, 1.7], method=method)
    assert_normal_fit(fit, X)
    assert method in fit.summary()
    assert fit.history[-1].cost == -fit.loglik


def test_gamma_solves_its_score_equation_and_inverts_its_information():
    fit = bh.mle("y ~ Gamma(shape, rate)", {"y": WAITS})
    gap = math.log(WAITS.mean()) - np.log(WAITS).mean()
    shape = optimize.brentq(lambda a: math.log(a) - special.psi(a) - gap, 0.1, 50, xtol=1e-14)
    rate = shape / WAITS.mean()
    information = [[special.polygamma(1, shape), -1 / rate], [-1 / rate, shape / rate**2]]
    np.testing.assert_allclose(fit.params, [shape, rate], rtol=1e-10)
    np.testing.assert_allclose(fit.cov, np.linalg.inv(information) / 200, rtol=1e-6)
    assert bh.mle("y ~ gamma(shape, scale)", {"y": WAITS}).params["scale"] == pytest.approx(
        1 / rate
    )


@pytest.mark.parametrize(
    ("distribution", "truth"),
    [
        ("lognormal(a, b)", stats.lognorm(0.5, scale=math.exp(-30))),
        ("t(a, b, c)", stats.t(3, 1e9, 2)),
        ("cauchy(a, b)", stats.cauchy(91, 2.5)),
        ("logistic(a, b)", stats.logistic(-4, 1e-3)),
        ("exponential(a)", stats.expon(scale=1e12)),
        ("beta(a, b)", stats.beta(0.6, 40)),
        ("weibull(a, b)", stats.weibull_min(8, scale=5000)),
        ("gumbel(a, b)", stats.gumbel_r(4000, 700)),
        ("gev(a, b, c)", stats.genextreme(0.3, 4000, 700)),
        ("binomial(12, a)", stats.binom(12, 0.2)),
        ("nbinom(a, b)", stats.nbinom(2, 0.1)),
        ("negative.binomial(a, b)", stats.nbinom(2, 0.1)),
    ],
)
def test_distributions_start_themselves_and_recover_the_truth(distribution, truth):
    y = truth.rvs(500, random_state=0)
    fit = bh.mle(f"y ~ {distribution}", {"y": y})
    at_truth = (truth.logpdf if hasattr(truth, "pdf") else truth.logpmf)(y).sum()
    assert 0 < 2 * (fit.loglik - at_truth) < stats.chi2(len(fit.params)).ppf(0.999)
    assert fit.evaluations < 30
    assert not fit.notes


def test_a_name_says_which_argument_it_is():
    data = {"t": T, "y": COUNTS}
    ours = bh.mle("y ~ negative.binomial(exp(a + b*t), theta)", data)
    glm = bh.glm("y ~ t", data, family="negative.binomial")
    np.testing.assert_allclose(np.asarray(ours.params)[:2], glm.params, rtol=1e-6)
    assert bh.mle("y ~ exponential(mean)", WAITS).params["mean"] == pytest.approx(WAITS.mean())


def test_poisson_regression_agrees_with_glm():
    data = {"t": T, "y": COUNTS}
    ours, glm = bh.mle("y ~ poisson(exp(a + b*t))", data), bh.glm("y ~ t", data, family="poisson")
    np.testing.assert_allclose([ours.params, ours.stderr], [glm.params, glm.stderr], rtol=1e-6)
    np.testing.assert_allclose(ours.residuals, COUNTS - glm.fitted, atol=1e-6)
    assert ours.aic == pytest.approx(glm.aic)
    assert ours.rss == pytest.approx(np.sum(ours.residuals**2))


@pytest.mark.parametrize("model", [normal, opaque_normal])
def test_profile_intervals_have_their_closed_form(model):
    fit, cutoff = bh.mle(model, X, [0, 1]), stats.chi2(1).ppf(0.95)
    reach = X.std() * math.sqrt(math.expm1(cutoff / 200))
    assert fit.confint()["mu"] == pytest.approx((X.mean() - reach, X.mean() + reach), rel=1e-6)
    for s in fit.confint()["s"]:
        assert 2 * (fit.loglik - normal(X, X.mean(), s).sum()) == pytest.approx(cutoff, rel=1e-4)


def test_a_derived_interval_is_that_of_a_parameter_in_its_place():
    derived = bh.mle("y ~ gamma(shape, rate)", {"y": WAITS}).derive("shape/rate")
    direct = bh.mle("y ~ gamma(shape, shape/m)", {"y": WAITS})
    assert derived.interval == pytest.approx(direct.confint()["m"], rel=1e-5)
    assert derived.stderr == pytest.approx(direct.stderr["m"], rel=1e-5)


def test_likelihood_ratio_and_bootstrap():
    free, held = bh.mle(normal, X), bh.mle(normal, X, fixed={"mu": 3})
    assert held.stderr["mu"] == 0
    statistic = 200 * math.log(np.mean((X - 3) ** 2) / X.var())
    assert bh.compare(held, free).p == pytest.approx(stats.chi2(1).sf(statistic))
    limits = free.confint(method="bootstrap", draws=400)["mu"]
    assert limits == pytest.approx(free.confint()["mu"], abs=0.06)


def test_weights_count_rows_so_many_times():
    weights = rng.integers(0, 4, 200)
    frame = pd.DataFrame({"x": X, "w": weights})
    for fit in (
        bh.mle(normal, X, weights=weights),
        bh.mle(normal, "x", data=frame, weights="w"),
        bh.mle("x ~ normal(mu, s)", frame, weights="w"),
        bh.mle("-((x - mu)/s)^2/2 - log(s*sqrt(2*pi))", frame, weights="w"),
    ):
        assert_normal_fit(fit, X.repeat(weights))
    np.testing.assert_allclose(bh.mle(normal, X, weights=1e-12).params, [X.mean(), X.std()], 1e-9)


@pytest.mark.parametrize("model", [normal, "x ~ normal(mu, s)"])
def test_missing_rows_are_left_out_and_counted(model):
    fit = bh.mle(model, np.r_[np.nan, X, np.nan])
    assert_normal_fit(fit, X)
    assert (fit.nobs, len(fit.fitted), fit.notes[0].code) == (200, 202, "missing_data")


def test_truncation_normalises_to_the_window():
    seen = COUNTS[COUNTS > 0][100:]
    mean = optimize.brentq(lambda m: m / -math.expm1(-m) - seen.mean(), 0.1, 50, xtol=1e-14)
    fit = bh.mle("y ~ poisson(lambda)", {"y": seen}, truncate=(1, None))
    assert fit.params["lambda"] == pytest.approx(mean, rel=1e-9)
    late = bh.mle("y ~ exponential(rate)", {"y": T + WAITS, "entry": T}, truncate=("entry", None))
    assert late.params["rate"] == pytest.approx(1 / WAITS.mean(), rel=1e-9)


def test_groups_and_ties():
    groups = np.array(["b", "a", "c", "a"] * 50)
    fit = bh.mle("y ~ normal(mu[g], s)", {"y": X, "g": groups})
    np.testing.assert_allclose(fit.params["mu"], [X[groups == g].mean() for g in "abc"])
    assert fit.predict({"g": ["c"]}) == pytest.approx(X[groups == "c"].mean())
    assert "mu[b]" in fit.summary()
    tied = bh.mle(normal, X, fixed={"s": "mu/2"})
    assert tied.stderr["s"] == pytest.approx(tied.stderr["mu"] / 2)


def test_many_parameters_get_exact_errors():
    groups = np.arange(4000) % 80
    y = np.random.default_rng(0).normal(groups / 10)
    fit = bh.mle(lambda y, mu, s: normal(y, mu[groups], s), y, {"mu": np.zeros(80), "s": 1})
    np.testing.assert_allclose(fit.params["mu"], y.reshape(50, 80).mean(axis=0), atol=1e-9)
    np.testing.assert_allclose(fit.stderr["mu"], fit.params["s"] / math.sqrt(50), rtol=1e-6)


def test_a_line_against_unix_time():
    t = 1.7e9 + 10 * T
    fit, exact = bh.mle("y ~ normal(a + b*t, s)", {"t": t, "y": X + T}), bh.polyfit(t, X + T, 1)
    assert fit.params["b"] == pytest.approx(exact.params["c1"], rel=1e-4)
    assert fit.stderr["b"] == pytest.approx(exact.stderr["c1"] * math.sqrt(0.99), rel=1e-3)


def test_prediction_bands_are_the_distributions_quantiles():
    fit = bh.mle(DECAY, {"t": T, "y": COUNTS})
    mean, *limits = fit.predict([0.5, 9], "prediction", 0.9)
    np.testing.assert_array_equal(limits, stats.poisson(mean).ppf([[0.05], [0.95]]))
    assert bh.distributions.normal(-5, 2).quantile(0.3) == pytest.approx(stats.norm(-5, 2).ppf(0.3))
    with pytest.raises(bh.InputError, match="formula with a response"):
        bh.mle(normal, X).predict([1.0])


def test_a_fit_survives_pickling_and_saving(tmp_path):
    fit = bh.mle(DECAY, {"t": T, "y": COUNTS}, bounds={"b": (3, None)}, truncate=(0, 500))
    fit.save(tmp_path / "fit.json")
    for copy in (pickle.loads(pickle.dumps(fit)), bh.load(tmp_path / "fit.json")):
        assert (copy.summary(), copy.confint()) == (fit.summary(), fit.confint())
        assert copy.predict(2.0) == fit.predict(2.0)
    bh.mle(normal, X).save(tmp_path / "fit.json")
    with pytest.raises(bh.InputError, match="could not be stored"):
        bh.load(tmp_path / "fit.json").confint()


@pytest.mark.parametrize(
    ("model", "data", "label"),
    [
        (DECAY, {"t": T, "y": COUNTS}, "y"),
        (normal, X, "density"),
        ("y ~ poisson(mu)", COUNTS[100:], "probability"),
    ],
)
def test_plots(model, data, label):
    figure = bh.mle(model, data).plot()
    assert figure.axes[0].get_ylabel() == label
    matplotlib.pyplot.close(figure)


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        ("y ~ gamma(a, b)", [1, 0, 2], {}, "above 0, but it is not at row 2"),
        ("y ~ poisson(a)", [1, 2.5], {}, "whole number"),
        ("y ~ binomial(3, p)", [1, 4], {}, "at most the number of trials"),
        ("y ~ normal(a, b)", [1, 9], {"truncate": (0, 5)}, "outside the window"),
        ("y ~ normal(a, b)", [1, 2], {"fixed": {"b": -1}}, "sd of normal"),
        ("y ~ normal(a, b)", [np.nan], {}, "no rows"),
        ("y ~ a*t", {"y": X, "t": T}, {}, "not a distribution"),
        ("z ~ normal(a, b)", {"y": X}, {}, "needs a column 'z'"),
        (normal, [], {}, "x is empty"),
        (normal, X, {"truncate": (0, 1)}, "needs a formula"),
        (normal, X, {"start": [0, -1], "search": False}, "NaN at the start"),
        (lambda x, a: np.log(x) - a**2, [1, -1], {}, "for index 1"),
        (lambda x, a: np.sum(-((x - a) ** 2)), X, {"weights": T}, "a value for each row"),
        (lambda x, a: np.sum(-((x - a) ** 2)), [1, np.nan], {}, "x is missing at index 1"),
        (lambda x, a: -(a**2), X, {"start": {"a": np.ones(5001)}}, "limited to 5,000"),
    ],
)
def test_bad_input_is_named(model, data, options, message):
    with pytest.raises(bh.InputError, match=message):
        bh.mle(model, data, **options)


def test_command_line(tmp_path, capsys):
    path, plot = tmp_path / "waits.csv", tmp_path / "waits.png"
    pd.DataFrame({"y": WAITS + 1}).to_csv(path, index=False)
    command = ["mle", "y ~ exponential(scale = tau)", str(path), "--truncate", "1:"]
    assert main([*command, "--json", "--plot", str(plot)]) == 0
    assert json.loads(capsys.readouterr().out)["params"]["tau"] == pytest.approx(WAITS.mean())
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert main(["mle", "a*y", str(path)]) == 1
    assert main(["mle", "y ~ poisson(a)", str(path)]) == 2


def test_the_bootstrap_of_a_frequency_table_draws_observations():
    values, counts = np.unique(np.random.default_rng(0).poisson(3, 5000), return_counts=True)
    fit = bh.mle("k ~ poisson(m)", {"k": values, "n": counts}, weights="n")
    width = np.ptp(fit.confint(method="bootstrap", draws=400)["m"])
    assert width == pytest.approx(2 * 1.96 * np.sqrt(3 / 5000), rel=0.15)


@pytest.mark.parametrize("interval", ["confidence", "prediction"])
def test_a_band_with_no_predictors_has_a_value_for_each_row(interval):
    fit = bh.mle("y ~ exponential(rate)", {"y": [1.0, 2.0, 6.0]})
    value, low, high = fit.predict(interval=interval)
    assert value == pytest.approx(fit.predict())
    assert low.shape == high.shape == (3,)


def test_bounds_outside_an_argument_s_range_are_named():
    with pytest.raises(bh.InputError, match="as the sd of normal, it must be between 0 and inf"):
        bh.mle("y ~ normal(m, s)", {"y": [1.0, 2.0]}, bounds={"s": (-3, -1)})


def test_a_start_at_which_terms_cancel_does_not_prevent_compiling():
    def interval_censored(low, shape, scale):
        life = bh.distributions.weibull(shape, scale)
        return np.log(life.cdf(low + 1) - life.cdf(low))

    low = np.floor(np.random.default_rng(0).gamma(2, 3, 400))
    data = stats.CensoredData.interval_censored(low, low + 1)
    shape, _, scale = stats.weibull_min.fit(data, floc=0)
    fit = bh.mle(interval_censored, low, [1, 1])
    assert fit.backend == "compiled"
    assert np.asarray(fit.params) == pytest.approx([shape, scale], rel=1e-4)
