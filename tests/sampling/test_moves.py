"""Users' proposals and conditionals, and the generator that they are given."""

import numpy as np
import pytest
from sampling.densities import LIMIT, assert_moments, gamma, misses
from scipy import special, stats

import betahat as bh

VARIATES = [
    (lambda rng: rng.random(), stats.uniform()),
    (lambda rng: rng.uniform(-1, 3), stats.uniform(-1, 4)),
    (lambda rng: rng.standard_normal(), stats.norm()),
    (lambda rng: rng.normal(scale=2, loc=1), stats.norm(1, 2)),
    (lambda rng: rng.lognormal(0, 0.5), stats.lognorm(0.5)),
    (lambda rng: rng.exponential(3), stats.expon(0, 3)),
    (lambda rng: rng.gamma(0.3, 2), stats.gamma(0.3, 0, 2)),
    (lambda rng: rng.standard_gamma(7), stats.gamma(7)),
    (lambda rng: rng.chisquare(3), stats.chi2(3)),
    (lambda rng: rng.standard_t(3), stats.t(3)),
    (lambda rng: rng.beta(0.5, 4), stats.beta(0.5, 4)),
    (lambda rng: rng.exponential(size=3).sum(), stats.gamma(3)),
    (lambda rng: rng.gamma([1, 2, 3]).sum(), stats.gamma(6)),
    (lambda rng: rng.beta([1, 2], 3)[1], stats.beta(2, 3)),
    (lambda rng: rng.multivariate_normal([0, 1], [[1, 1], [1, 6]]).sum(), stats.norm(1, 3)),
    (lambda rng: rng.exponential() if rng.random() < 0.5 else -rng.exponential(), stats.laplace()),
    (
        lambda rng: rng.normal() if rng.random() < 0.3 else rng.normal(size=4).sum() / 2,
        stats.norm(),
    ),
]


@pytest.mark.parametrize(("draw", "exact"), VARIATES)
def test_the_traced_generator_has_numpys_distributions(draw, exact):
    draws = bh.sample(None, {"x": 0.5}, conditionals={"x": draw}, draws=5000, burn_in=0, seed=1)
    assert draws.backend == "compiled"
    assert stats.kstest(draws["x"].ravel(), exact.cdf).pvalue > 1e-3


def test_a_shape_may_depend_on_an_earlier_variate():
    conditionals = {"x": lambda rng: rng.gamma(rng.uniform(1, 3))}
    draws = bh.sample(None, {"x": 1}, conditionals=conditionals, seed=2)
    assert draws.backend == "compiled"
    assert_moments(draws["x"], 2, 2 + 1 / 3)


def test_gibbs_for_a_normal_sample_with_unknown_mean_and_precision():
    y = np.random.default_rng(0).normal(3, 2, 12)
    conditionals = {
        "mu": lambda rng, tau: rng.normal(y.mean(), 1 / np.sqrt(12 * tau)),
        "tau": lambda rng, mu: rng.gamma(6, 2 / np.sum((y - mu) ** 2)),
    }
    draws = bh.sample(None, {"mu": 0, "tau": 1}, conditionals=conditionals, seed=3)
    mu, tau = stats.t(11, y.mean(), stats.sem(y)), stats.gamma(5.5, 0, 2 / (12 * y.var()))
    assert (draws.backend, draws.acceptance) == ("compiled", 1)
    assert_moments(draws["mu"], mu.mean(), mu.var())
    assert_moments(draws["tau"], tau.mean(), tau.var())


@pytest.mark.parametrize("convert", [lambda rate: rate, float], ids=["compiled", "python"])
def test_a_vector_conditional_beside_a_transformed_parameter(convert):
    counts = np.array([0.0, 2, 5, 1])

    def density(means, rate):  # the means are gamma(2, rate), and rate is exponential(1)
        return np.sum((counts + 1) * np.log(means) - (1 + rate) * means) + 8 * np.log(rate) - rate

    draws = bh.sample(
        density,
        {"means": np.ones(4), "rate": 1},
        bounds={"means": (0, None), "rate": (0, None)},
        conditionals={"means": lambda rng, rate: rng.gamma(counts + 2, 1 / (1 + convert(rate)))},
        draws=2000,
        burn_in=300,
        seed=4,
    )
    grid = np.linspace(0.001, 15, 5000)
    weights = special.softmax(8 * np.log(grid) - grid - 16 * np.log1p(grid))
    assert draws.backend == ("python" if convert is float else "compiled")
    assert misses(draws["rate"], weights @ grid) < LIMIT
    assert misses(draws["means"], (counts + 2) * (weights @ (1 / (1 + grid)))) < LIMIT


def test_bounds_truncate_a_conditional():
    conditionals = {"x": lambda rng: rng.normal()}
    draws = bh.sample(None, {"x": 1}, conditionals=conditionals, bounds={"x": (0, None)}, seed=5)
    assert_moments(draws["x"], stats.halfnorm.mean(), stats.halfnorm.var())


def test_a_proposal_on_whole_numbers_keeps_every_chain_on_them():
    def poisson(k):
        return k * np.log(4) - special.gammaln(k + 1)

    proposal = bh.Proposal(lambda rng, k: k + (1 if rng.random() < 0.5 else -1), None)
    draws = bh.sample(poisson, {"k": 4}, bounds={"k": (0, 30)}, proposal=proposal, seed=6)
    assert (draws["k"] == np.rint(draws["k"])).all()
    assert_moments(draws["k"], 4, 4)


def test_a_parameter_that_starts_as_an_integer_may_be_an_index():
    centres = np.array([-1.0, 0.0, 1.0])
    conditionals = {
        "x": lambda rng, k: rng.normal(centres[k]),
        "k": lambda rng, x: rng.choice(3, p=special.softmax(-((x - centres) ** 2) / 2)),
    }
    options = {"bounds": {"k": (0, 2)}, "draws": 500, "burn_in": 10, "seed": 6}
    draws = bh.sample(None, {"x": 0, "k": 1}, conditionals=conditionals, **options)
    assert_moments(draws["x"], 0, 5 / 3)


def _by_assignment(rng, current):
    candidate = current.copy()
    candidate["x"] += rng.normal(size=current.shape)[0]
    return candidate


def _in_place(rng, current):
    current += rng.normal(size=1)
    return current


@pytest.mark.parametrize(
    ("start", "density", "draw"),
    [
        (1.0, gamma, lambda rng, x: x + rng.normal()),
        ([1.0], lambda x: gamma(x[0]), lambda rng, x: [x[0] + rng.normal()]),
        ([1.0], gamma, _in_place),
        ({"x": 1.0}, gamma, _in_place),
        ({"x": 1.0}, gamma, _by_assignment),
        ({"x": 1.0}, gamma, lambda rng, point: rng.normal(point, 1)),
        ({"x": 1.0}, gamma, lambda rng, point: {k: rng.normal(v) for k, v in point.items()}),
        ({"x": [1.0]}, gamma, lambda rng, point: {"x": rng.normal(point["x"])}),
    ],
)
def test_a_proposal_sees_points_in_the_form_of_the_start(start, density, draw):
    draws = bh.sample(density, start, proposal=bh.Proposal(draw, lambda to, frm: 0.0), seed=7)
    assert draws.backend == "compiled"
    assert_moments(draws[next(iter(draws))], 1.5, 0.75)


@pytest.mark.parametrize("obstacle", ["rng.laplace()", "differs"])
def test_other_random_numbers_are_drawn_in_python(obstacle):
    own = np.random.default_rng(8)

    def draw(rng):
        return (own if obstacle == "differs" else rng).laplace()

    draws = bh.sample(None, {"x": 0}, conditionals={"x": draw}, draws=1000, burn_in=0, seed=8)
    assert draws.backend == "python"
    assert obstacle in draws.notes[0].message
    assert_moments(draws["x"], 0, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conditionals": {"z": lambda rng: 0}}, "conditionals names 'z'"),
        ({"conditionals": {"x": lambda rng, z: 0}}, "conditional of x takes 'z'"),
        ({"conditionals": {"x": lambda rng: None}}, "must return 1 number, but it returned None"),
        ({"conditionals": {"x": lambda rng: rng.random(2)}}, "conditional of x must return 1"),
        ({"conditionals": {"x": lambda rng, y: np.log(y - 50)}}, "of x gave NaN or infinity, at x"),
        ({"conditionals": {"x": lambda rng, y: rng.gamma(y - 50)}}, "of x gave NaN or infinity"),
        ({"proposal": bh.Proposal(lambda rng, p: p["x"], None)}, "proposal must return 2 numbers"),
        ({"proposal": bh.Proposal(lambda rng, p: {"x": 1}, None)}, "candidate has no 'y'"),
        ({"proposal": lambda rng, p: p}, r"betahat.Proposal\(draw, log_density\)"),
        ({"proposal": bh.Proposal(max, None), "step": 1}, "Give one of step and proposal"),
        ({"method": "gibbs"}, "needs conditionals"),
    ],
)
def test_faults_in_moves_are_named(options, message):
    with pytest.raises(bh.InputError, match=message):
        bh.sample(lambda x, y: -(x**2) - y**2, {"x": 0, "y": 0}, seed=9, **options)


def test_a_parameter_needs_a_conditional_or_a_density():
    with pytest.raises(bh.InputError, match="Give a log density, or a conditional for y"):
        bh.sample(None, {"x": 0, "y": 0}, conditionals={"x": lambda rng: rng.normal()})


def test_a_negative_scale_is_refused_as_numpy_would():
    conditionals = {"x": lambda rng, x: rng.normal(0, x - 5)}
    with pytest.raises(bh.InputError, match="conditional of x gave NaN"):
        bh.sample(None, {"x": 0.0}, conditionals=conditionals, seed=1)
