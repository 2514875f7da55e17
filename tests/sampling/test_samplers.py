"""Every sampler, in machine code and in Python, against exact moments."""

import math

import numpy as np
import pytest
from sampling.densities import (
    LIMIT,
    assert_moments,
    bivariate_logistic,
    gamma,
    in_python,
    logistic_conditionals,
    misses,
)
from scipy import special, stats

import betahat as bh

ORIGIN = {"x1": 0, "x2": 0}
DRIFTING = bh.Proposal(
    lambda rng, current: rng.normal(0.5 * current + 1, 2),
    lambda to, frm: -np.sum((to - 0.5 * frm - 1) ** 2) / 8,
)
SAMPLERS = {
    "NUTS": lambda nu: {"method": "nuts"},
    "adaptive Metropolis": lambda nu: {"method": "metropolis"},
    "Metropolis": lambda nu: {"step": 3.0},
    "Metropolis-Hastings": lambda nu: {"proposal": DRIFTING},
    "Gibbs": lambda nu: {"conditionals": logistic_conditionals(nu)},
    "adaptive Metropolis within Gibbs": lambda nu: {
        "conditionals": {"x1": logistic_conditionals(nu)["x1"]}
    },
    "Metropolis within Gibbs": lambda nu: {
        "conditionals": {"x2": logistic_conditionals(nu)["x2"]},
        "step": 3.0,
    },
}


def assert_logistic_moments(draws, nu):
    mean, covariance = special.psi(nu) - special.psi(1), special.polygamma(1, nu)
    for name in ORIGIN:
        assert_moments(draws[name], mean, covariance + math.pi**2 / 6)
    assert misses((draws["x1"] - mean) * (draws["x2"] - mean), covariance) < LIMIT


@pytest.mark.parametrize("nu", [1, 3])
@pytest.mark.parametrize("method", SAMPLERS)
def test_compiled_samplers_give_the_exact_moments(method, nu):
    draws = bh.sample(bivariate_logistic(nu), ORIGIN, draws=50_000, seed=nu, **SAMPLERS[method](nu))
    assert (draws.method, draws.backend, draws.converged) == (method, "compiled", True)
    assert_logistic_moments(draws, nu)


@pytest.mark.parametrize("method", [name for name in SAMPLERS if name != "Gibbs"])
def test_interpreted_samplers_give_the_exact_moments(method):
    count = 500 if method == "NUTS" else 2500
    density, options = in_python(bivariate_logistic(3)), SAMPLERS[method](3)
    draws = bh.sample(density, ORIGIN, draws=count, burn_in=200, seed=1, **options)
    assert (draws.method, draws.backend, draws.converged) == (method, "python", True)
    assert_logistic_moments(draws, 3)


@pytest.mark.parametrize(("nu", "rate"), [(1, 0.2934), (3, 0.2439)])
@pytest.mark.parametrize("chains", [1, 11])
def test_fixed_steps_are_accepted_at_the_exact_rate(nu, rate, chains):
    count = 2_000_000 // chains
    draws = bh.sample(bivariate_logistic(nu), ORIGIN, step=3.0, draws=count, chains=chains, seed=2)
    assert draws.acceptance == pytest.approx(rate, abs=0.0015)
    assert draws.acceptance == pytest.approx(np.mean(np.diff(draws["x1"]) != 0), abs=1e-4)
    assert_logistic_moments(draws, nu)


COVARIANCE = np.array([[4.0, -1.5, 0.2], [-1.5, 1.0, 0.0], [0.2, 0.0, 0.25]])


@pytest.mark.filterwarnings("ignore::betahat.FitWarning")
@pytest.mark.parametrize(
    "flat", [lambda x: 0 * x[0], lambda x: 0 * np.sum(x)], ids=["lanes", "rows"]
)
@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (2.0, 4 * np.eye(3)),
        ([1, 2, 0.5], np.diag([1, 4, 0.25])),
        ({"p1": 2, "p0": 1, "p2": 0.5}, np.diag([1, 4, 0.25])),
        (COVARIANCE, COVARIANCE),
    ],
)
def test_a_step_is_used_exactly_as_given(flat, step, expected):
    draws = bh.sample(flat, [0, 0, 0], step=step, draws=20_000, seed=3)
    changes = np.diff(np.dstack([draws[name] for name in draws]), axis=1)
    assert draws.acceptance == 1
    assert misses(changes[..., None] * changes[..., None, :], expected) < LIMIT
    white = np.linalg.solve(np.linalg.cholesky(expected), changes.reshape(-1, 3).T)
    assert stats.kstest(white.ravel(), "norm").pvalue > 1e-3
    lagged = changes[:, 1:, :, None] * changes[:, :-1, None, :]
    assert misses(lagged, 0) < LIMIT
    assert misses(changes[:1] * changes[1:2], 0) < LIMIT


@pytest.mark.parametrize("wrap", [lambda f: f, in_python], ids=["compiled", "python"])
def test_the_hastings_ratio_corrects_an_asymmetric_proposal(wrap):
    def draw(rng, current):
        return {"x": current["x"] * rng.lognormal(0, 0.9)}

    def log_q(to, frm):
        return -np.log(to["x"]) - np.log(to["x"] / frm["x"]) ** 2 / (2 * 0.9**2)

    def sample(log_density):
        proposal = bh.Proposal(draw, log_density)
        return bh.sample(wrap(gamma), {"x": 1.0}, proposal=proposal, draws=2500, seed=4)["x"]

    assert_moments(sample(log_q), 1.5, 0.75)
    # Without it the chain has the density P(x) / x, which is a gamma of shape 2.
    assert_moments(uncorrected := sample(None), 1.0, 0.5)
    assert misses(uncorrected, 1.5) > 3 * LIMIT


BOUNDED = {
    "above": (lambda x: gamma(x - 5), (5, None), 6.5, 0.75),
    "below": (lambda x: gamma(-x), (None, 0), -1.5, 0.75),
    "between": (lambda x: np.log(x - 1) + 4 * np.log(3 - x), (1, 3), 1 + 4 / 7, 40 / 392),
    "around zero": (lambda x: 0 * x, (-2, 2), 0, 4 / 3),
    "against a bound": (lambda x: -(x**2) / 2, (0, None), (2 / math.pi) ** 0.5, 1 - 2 / math.pi),
}


@pytest.mark.parametrize("options", [{}, {"method": "metropolis"}, {"step": 1.0}], ids=str)
@pytest.mark.parametrize("case", BOUNDED)
def test_bounds_leave_the_density_as_it_is(case, options):
    density, bounds, mean, variance = BOUNDED[case]
    draws = bh.sample(density, bounds={"x": bounds}, draws=10_000, seed=5, **options)
    assert_moments(draws["x"], mean, variance)


@pytest.mark.parametrize("options", [{}, {"step": 1.0}], ids=str)
def test_a_python_density_is_never_called_outside_its_bounds(options):
    def density(x):
        return 2 * math.log(x) - 2 * x

    draws = bh.sample(density, {"x": 1}, bounds={"x": (0, None)}, draws=2000, seed=6, **options)
    assert draws.backend == "python"
    assert_moments(draws["x"], 1.5, 0.75)


@pytest.mark.parametrize("size", [4, 40])
@pytest.mark.parametrize("by_name", [True, False])
def test_each_element_of_a_vector_has_its_own_bounds(size, by_name):
    low, high = np.resize([0, -np.inf, 0, -np.inf], size), np.resize([np.inf, 0, 1, np.inf], size)
    start = np.resize([0, -1, 0.5, 0], size)  # the first is on its bound
    arguments = ({"x": start}, {"x": (low, high)}) if by_name else (start, (low, high))
    draws = bh.sample(lambda x: -np.sum(x**2) / 2, arguments[0], bounds=arguments[1], seed=7)
    exact = stats.truncnorm(low, high)
    assert draws.method == "NUTS"
    assert_moments(np.dstack(list(dict(draws).values())), exact.mean(), exact.var())


@pytest.mark.parametrize("method", ["nuts", "metropolis"])
@pytest.mark.parametrize("bounds", [None, {"tiny": (-1e30, 1e30)}])
def test_units_and_correlations_do_not_matter(method, bounds):
    def density(tiny, huge, partner):
        z = (huge - 1.7e9) / 1e3
        return -((tiny / 1e-9 - 3) ** 2 + z**2 + ((partner - z) / 1e-3) ** 2) / 2

    start = {"tiny": 0, "huge": 1.7e9, "partner": 0}
    draws = bh.sample(density, start, method=method, bounds=bounds, seed=8)
    assert_moments(draws["tiny"], 3e-9, 1e-18)
    assert_moments(draws["huge"], 1.7e9, 1e6)
    assert_moments(draws["partner"], 0, 1)


def test_nuts_learns_a_dense_mass_in_many_dimensions():
    rng = np.random.default_rng(0)
    root = np.linalg.qr(rng.normal(size=(30, 30)))[0] * np.geomspace(1, 300, 30)
    draws = bh.sample(lambda x: -np.sum((x @ root) ** 2) / 2, {"x": np.ones(30)}, seed=9)
    assert_moments(draws["x"] @ root, 0, 1)
    assert draws.evaluations < 30 * 4 * 3000


@pytest.mark.parametrize(
    ("density", "bounds", "method"),
    [
        (gamma, {"x": (0, None)}, "NUTS"),
        (in_python(gamma), {"x": (0, None)}, "adaptive Metropolis"),
        (lambda x: gamma(x) if x > 0 else -np.inf, None, "adaptive Metropolis"),
        (lambda x: np.where(x > 0, gamma(x), -np.inf), None, "adaptive Metropolis"),
        (lambda x: bh.distributions.gamma(3, 2).logpdf(x), {"x": (0, None)}, "NUTS"),
        (gamma, None, "adaptive Metropolis"),  # once NUTS has found where it is NaN
    ],
)
def test_the_default_method_suits_the_density(density, bounds, method):
    draws = bh.sample(density, {"x": 1}, bounds=bounds, draws=2000, seed=10)
    assert (draws.method, draws.converged) == (method, True)
    assert_moments(draws["x"], 1.5, 0.75)


@pytest.mark.parametrize("method", ["nuts", "metropolis"])
@pytest.mark.parametrize("bounds", [None, {"x": (0, None)}])
def test_a_start_far_from_the_mass_is_left_behind(method, bounds):
    draws = bh.sample("-(x - 1e5)^2 / 2", {"x": 1}, bounds=bounds, method=method, seed=11)
    assert_moments(draws["x"], 1e5, 1)


def test_nuts_starts_where_there_is_no_gradient():
    draws = bh.sample(lambda x: -np.sqrt(x @ x), {"x": np.zeros(2)}, seed=11)
    assert_moments(draws["x"], 0, 3)
