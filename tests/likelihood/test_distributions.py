import numpy as np
import pytest
from scipy import stats

import betahat as bh
from betahat.models.calls import call_on_unknowns
from betahat.models.distributions.formula import read_distribution
from betahat.models.likelihood.totals import compile_total

d = bh.distributions
CASES = [
    (d.normal, (1.5, 2.0), stats.norm(1.5, 2)),
    (d.lognormal, (0.3, 0.8), stats.lognorm(0.8, scale=np.exp(0.3))),
    (d.student_t, (3.5, 1.0, 2.0), stats.t(3.5, 1, 2)),
    (d.cauchy, (1.0, 2.0), stats.cauchy(1, 2)),
    (d.logistic, (1.0, 2.0), stats.logistic(1, 2)),
    (d.exponential, (0.7,), stats.expon(scale=1 / 0.7)),
    (d.gamma, (2.5, 0.7), stats.gamma(2.5, scale=1 / 0.7)),
    (d.beta, (2.5, 1.7), stats.beta(2.5, 1.7)),
    (d.weibull, (1.7, 2.5), stats.weibull_min(1.7, scale=2.5)),
    (d.gumbel, (1.0, 2.0), stats.gumbel_r(1, 2)),
    (d.gev, (1.0, 2.0, 0.3), stats.genextreme(-0.3, 1, 2)),
    (d.gev, (1.0, 2.0, -0.3), stats.genextreme(0.3, 1, 2)),
    (d.gev, (1.0, 2.0, 0.0), stats.gumbel_r(1, 2)),
    (d.uniform, (-0.2, 4.5), stats.uniform(-0.2, 4.7)),
    (d.poisson, (3.2,), stats.poisson(3.2)),
    (lambda p: d.binomial(7, p), (0.3,), stats.binom(7, 0.3)),
    (d.bernoulli, (0.3,), stats.bernoulli(0.3)),
    (d.nbinom, (2.5, 0.4), stats.nbinom(2.5, 0.4)),
    (d.negative_binomial, (2.5, 3.75), stats.nbinom(2.5, 0.4)),
]
X = np.array([-np.inf, -9, -1, 0, 0.01, 0.5, 0.9, 1, 2, 2.5, 3, 7, 8, 25, np.inf, np.nan])
each_distribution = pytest.mark.parametrize(("kind", "arguments", "reference"), CASES)


def log_density(reference, x):
    return (reference.logpdf if hasattr(reference, "pdf") else reference.logpmf)(x)


@each_distribution
def test_density_and_tails_match_scipy(kind, arguments, reference):
    ours, finite = kind(*arguments), X[~np.isinf(X)]
    with np.errstate(all="ignore"):
        expected = log_density(reference, finite), reference.logcdf(X), reference.logsf(X)
    found = ours.logpdf(finite), ours.logcdf(X), ours.logsf(X)
    for values, exact in zip(found, expected, strict=True):
        np.testing.assert_allclose(values, exact, rtol=1e-11, atol=1e-14)
    assert ours.centre() in (pytest.approx(reference.mean()), pytest.approx(reference.median()))


@each_distribution
def test_truncated_density_compiles_with_right_derivatives(kind, arguments, reference):
    low, high = reference.ppf([0.2, 0.9])
    x, point = reference.ppf(np.linspace(0.25, 0.85, 11)), np.array(arguments)

    def total(p):
        return kind(*p).truncated(low, high).logpdf(x).sum()

    window = reference.cdf(high) - reference.cdf(low - 1e-12)
    assert total(point) == pytest.approx(np.sum(log_density(reference, x) - np.log(window)))
    compiled = compile_total(call_on_unknowns(total, point, None, None, ()), 2)
    assert not isinstance(compiled, str), compiled
    size, steps = len(point), np.eye(len(point)) * 1e-5
    changes = [compiled.evaluate(point + e, 2) - compiled.evaluate(point - e, 2) for e in steps]
    changes, out = np.array(changes) / 2e-5, compiled.evaluate(point, 2)
    np.testing.assert_allclose(out[1 : size + 1], changes[:, 0], rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(out[size + 1 :], changes[:, 1 : size + 1].ravel(), 1e-5, 1e-5)


def test_a_window_far_in_the_tail_keeps_its_digits():
    ours, reference = d.normal().truncated(50, 51), stats.truncnorm(50, 51)
    assert ours.logpdf(50.01) == pytest.approx(reference.logpdf(50.01), rel=1e-10)
    assert ours.cdf(50.01) == pytest.approx(reference.cdf(50.01), rel=1e-10)


def test_an_argument_out_of_range_gives_nan():
    assert np.isnan([d.poisson(-1).logpdf(0), d.binomial(3, 1.2).logpdf(3)]).all()


@pytest.mark.parametrize(
    ("text", "reference"),
    [
        ("lognormal(0, 1)", stats.lognorm(1)),
        ("Gamma(2, scale = 3)", stats.gamma(2, scale=3)),
        ("dnorm(sd = 1/2, mean = -1)", stats.norm(-1, 0.5)),
        ("negative.binomial(2, mu = 3)", stats.nbinom(2, 0.4)),
        ("poisson(lambda = 2)", stats.poisson(2)),
        ("t(3)", stats.t(3)),
    ],
)
def test_text_is_read_with_r_names(text, reference):
    assert read_distribution(text).logpdf(2) == pytest.approx(log_density(reference, 2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lognromal(0, 1)", "Did you mean lognormal"),
        ("normal(0, -1)", "sd must be between 0 and inf"),
        ("normal(0, s)", "must be numbers"),
        ("gamma(1, 2, scale = 3)", r"takes \(shape, rate or scale\)"),
        ("normal(1, 2, 3)", r"takes \(mean, sd\)"),
        ("uniform(2, 1)", "lower limit"),
    ],
)
def test_faulty_text_is_explained(text, message):
    with pytest.raises(bh.InputError, match=message):
        read_distribution(text)


@pytest.mark.parametrize("probability", [1e-9, 0.025, 0.6, 0.975])
def test_quantiles_for_arrays_of_arguments(probability):
    means, named = np.array([1e-3, 0.7, 15, 16, 300, 2e6, np.nan, -1]), bh.distributions
    pairs = [
        (named.poisson(means), stats.poisson(means)),
        (named.binomial(40, means / 301), stats.binom(40, means / 301)),
        (named.normal(3, means), stats.norm(3, means)),
        (named.student_t(4, means, 2), stats.t(4, means, 2)),
        (named.gamma(2.5, scale=means), stats.gamma(2.5, scale=means)),
        (named.exponential(means), stats.expon(scale=1 / means)),
        (named.weibull(0.7, means), stats.weibull_min(0.7, scale=means)),
        (named.lognormal(1, means / 1e6), stats.lognorm(means / 1e6, scale=np.e)),
        (named.beta(2, means[1:5]), stats.beta(2, means[1:5])),
    ]
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours.quantile(probability), theirs.ppf(probability), 1e-8)
