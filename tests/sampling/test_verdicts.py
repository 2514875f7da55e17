"""Chains that cannot be trusted say so, and those that can do not."""

import numpy as np
import pytest
from sampling.densities import assert_moments, codes
from scipy.signal import lfilter

import betahat as bh
from betahat.solvers.sampling import mixing


def untrusted(match, *args, **options):
    with pytest.warns(bh.FitWarning) as caught:
        draws = bh.sample(*args, **options)
    assert any(match in str(warning.message) for warning in caught)
    assert not draws.converged
    return draws


def two_modes(x, y, handicap=0):
    return np.logaddexp(-8 * (x - 5) ** 2, -8 * (x + 5) ** 2 - handicap) - y**2 / 2


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("options", [{}, {"method": "metropolis"}, {"step": 0.5}], ids=str)
def test_chains_in_different_modes_disagree(options, seed):
    start, bounds = {"x": 5, "y": 0}, {"x": (-10, 10)}
    draws = untrusted("disagree about x (", two_modes, start, bounds=bounds, seed=seed, **options)
    assert (draws.notes[0].code, draws.notes[0].names) == ("chains_disagree", ("x",))


def test_the_report_leads_with_the_verdict():
    draws = untrusted("disagree", two_modes, bounds={"x": (-10, 10)}, seed=1)
    assert "NOT CONVERGED" in draws.summary().splitlines()[0]
    assert draws.summary().index("Warning") < draws.summary().index("Mean")
    assert draws.rhat["x"] > 1.5


def test_chains_leave_a_mode_of_negligible_mass():
    draws = bh.sample(two_modes, {"x": -5, "y": 0}, bounds={"x": (-10, 10)}, args=(40,), seed=1)
    assert codes(draws) == ["stranded_chains"]
    assert_moments(draws["x"], 5, 1 / 16)


@pytest.mark.parametrize("seed", range(4))
def test_a_mode_that_no_chain_has_found_is_not_overlooked(seed):
    def hidden(x):  # half of the mass, but it draws in only chains that begin within 0.5
        return np.logaddexp(-((x / 0.2) ** 2) / 2, np.log(8) - ((x - 4) / 0.025) ** 2 / 2)

    untrusted("disagree about x", hidden, {"x": 0}, bounds={"x": (-10, 10)}, seed=seed)


def test_a_distant_mode_is_found_without_bounds():
    untrusted("disagree about x", two_modes, {"x": 5, "y": 0}, seed=1)


def test_a_best_mode_that_was_found_only_once_is_not_trusted():
    def needle(x):  # which the first chain alone finds, so there may be better ones
        return np.logaddexp(-((x / 1e-6) ** 2) / 2 + 60, -((x - 5) ** 2) / 2)

    untrusted("disagree", needle, {"x": 0}, bounds={"x": (-10, 10)}, seed=1)


def test_chains_with_one_centre_and_different_spreads_disagree():
    def spike_and_slab(x):
        squares = np.sum(x**2)
        return np.logaddexp(-squares / 2e-4 + 20 * np.log(100), -squares / 2)

    untrusted("log density", spike_and_slab, {"x": np.zeros(20)}, bounds={"x": (-5, 5)}, seed=1)


def test_a_stuck_chain_is_reported():
    draws = untrusted("has not moved in x", "-x^2", step=1e9, chains=1, seed=1)
    assert draws.notes[0].code == "stuck"


@pytest.mark.parametrize("chains", [1, 4])
def test_steps_that_are_too_short_are_reported(chains):
    draws = untrusted(" y ", "-x^2 - y^2", step=[1, 0.01], chains=chains, seed=1)
    assert draws.notes[0].names == ("y",)


@pytest.mark.parametrize("count", [1, 4, 15])
def test_a_few_draws_are_not_enough(count):
    assert "NOT CONVERGED" in untrusted("", "-x^2", draws=count, seed=1).summary()


@pytest.mark.parametrize("seed", range(3))
def test_a_funnel_is_reported_by_name(seed):
    def centred(effects, mu, tau):
        misfit = (np.array([28.0, 8, -3, 7, -1, 1, 18, 12]) - effects) / 12
        spread = -np.sum(((effects - mu) / tau) ** 2) / 2 - 8 * np.log(tau)
        return spread - np.sum(misfit**2) / 2 - (mu / 5) ** 2 / 2 - np.log1p((tau / 5) ** 2)

    start, bounds = {"effects": np.zeros(8), "mu": 0, "tau": 1}, {"tau": (0, None)}
    draws = untrusted("funnel", centred, start, bounds=bounds, seed=seed)
    assert any("tau" in note.names and "funnel" in note.message for note in draws.notes)


def test_a_funnel_is_reported_though_nothing_diverges():
    def neal(v, x):
        return -(v**2) / 18 - np.sum(x**2) * np.exp(-v) / 2 - 9 * v / 2

    for seed in range(4):
        with pytest.warns(bh.FitWarning):
            assert not bh.sample(neal, {"v": 0, "x": np.ones(9)}, seed=seed).converged


def test_divergences_in_a_tail_are_cured_by_shorter_steps():
    banana = "-x^2/2 - 2*(y - x^2)^2"
    untrusted("diverged", banana, target_acceptance=0.8, seed=1)
    assert_moments(bh.sample(banana, draws=5000, seed=1)["y"], 1, 2.25)


@pytest.mark.parametrize("method", ["nuts", "metropolis"])
@pytest.mark.parametrize("improper", ["-x^2 + 0*y", "-x^2 + y"])
def test_a_density_with_no_integral_is_reported(improper, method):
    draws = untrusted("y", improper, method=method, draws=200, burn_in=300, seed=1)
    assert any("y" in note.names for note in draws.notes if note.serious)


@pytest.mark.parametrize("chains", [1, 4])
@pytest.mark.parametrize("correlation", [0.0, 0.9, 0.98])
def test_batch_means_find_the_effective_size_of_an_autoregression(chains, correlation):
    noise = np.random.default_rng(0).normal(size=(40, chains, 20_000))
    series = 1e9 + lfilter([1], [1, -correlation], noise)
    rhat, effective, _ = mixing.measure(series, 40, 20_000)
    exact = chains * 20_000 * (1 - correlation) / (1 + correlation)
    assert np.median(effective) == pytest.approx(exact, rel=0.2)
    assert abs(rhat - 1).max() < 0.03


@pytest.mark.parametrize("reach", [1e2, 1e4])
def test_a_random_walk_finds_a_narrow_peak_in_wide_bounds(reach):
    sd = np.array([1e-3, 0.1, 1e-2, 1, 1e-3])
    options = {"bounds": (-reach, reach), "method": "metropolis", "seed": 1}
    draws = bh.sample(lambda v: -0.5 * np.sum(((v - 3) / sd) ** 2), [3.0] * 5, **options)
    assert draws.converged
    assert np.asarray(draws.sd) == pytest.approx(sd, rel=0.1)


@pytest.mark.parametrize("method", [None, "metropolis"])
@pytest.mark.parametrize(("density", "low"), [("-log(x) - x", 0), ("-log(x - 1) - x", 1)])
def test_chains_that_only_floating_point_holds_in_are_reported(density, low, method):
    options = {"bounds": {"x": (low, None)}, "method": method, "seed": 1}
    draws = untrusted("no finite integral", density, {"x": 2}, **options)
    assert (draws.notes[0].code, draws.notes[0].names) == ("out_of_range", ("x",))


def test_a_tail_that_reaches_far_towards_a_bound_is_sound():
    draws = bh.sample("-0.97*log(x) - x", {"x": 1}, bounds={"x": (0, None)}, seed=1)
    assert draws["x"].min() < 1e-80
    assert draws.converged


@pytest.mark.parametrize("seed", range(2))
def test_heavy_tails_and_a_mild_funnel_are_sound(seed):
    def student(x):
        return -55 / 2 * np.log1p(np.sum(x**2) / 5)

    def mild(v, x):
        return -2 * v**2 - 50 * v - np.sum(x**2) * np.exp(-v) / 2

    assert_moments(bh.sample(student, {"x": np.zeros(50)}, seed=seed)["x"][..., 0], 0, 5 / 3)
    assert_moments(bh.sample(mild, {"v": 0, "x": np.ones(100)}, seed=seed)["v"], 0, 1 / 4)
