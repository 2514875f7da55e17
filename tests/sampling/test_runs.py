"""The driver: starts, seeds, thinning, interruption and continuation; and bad input."""

import math

import numpy as np
import pytest
from sampling.densities import assert_moments, bivariate_logistic, codes, logistic_conditionals

import betahat as bh
from betahat.inference.sampling import driver

pytestmark = pytest.mark.filterwarnings("ignore::betahat.FitWarning")

ORIGIN = {"x1": 0, "x2": 0}
LOGISTIC = bivariate_logistic(1)


def interpreted(x1, x2):
    return -math.hypot(x1, x2)


RUNS = {
    "nuts": (LOGISTIC, {}),
    "side by side": (LOGISTIC, {"method": "metropolis", "chains": 10}),
    "looking ahead": (LOGISTIC, {"step": 3, "chains": 2}),
    "arrays": (lambda x1, x2: -np.sum(np.array([x1, x2]) ** 2), {"step": 1}),
    "gibbs": (LOGISTIC, {"conditionals": logistic_conditionals(1)}),
    "python": (interpreted, {"burn_in": 100}),
}


def run(kind, **options):
    density, own = RUNS[kind]
    return bh.sample(density, ORIGIN, **{"seed": 1, "draws": 600, **own, **options})


@pytest.mark.parametrize("kind", RUNS)
def test_the_seed_alone_decides_the_draws(kind, monkeypatch):
    first = run(kind, threads=1)
    monkeypatch.setattr(driver, "_WORTH_SHARING", 0)
    monkeypatch.setattr(driver, "_SPELL", 2e-4)
    again = run(kind, threads=3)
    assert np.array_equal(first["x1"], again["x1"])
    assert first.acceptance == again.acceptance
    assert not np.array_equal(first["x1"], run(kind, seed=2)["x1"])
    assert len(np.unique(first["x1"][:, -1])) == len(first["x1"])


@pytest.mark.parametrize("kind", RUNS)
def test_thinning_and_continuing_give_parts_of_one_chain(kind):
    whole, thinned = run(kind), run(kind, draws=50, thin=7)
    assert np.array_equal(thinned["x2"], whole["x2"][:, 6:350:7])
    before, longer = thinned["x2"].copy(), thinned.extend(35)
    assert np.array_equal(longer["x2"], whole["x2"][:, 6::7])
    assert np.array_equal(thinned["x2"], before)
    assert np.array_equal(thinned.extend(35)["x2"], longer["x2"])


def test_burn_in_is_dropped_from_the_draws_and_the_acceptance():
    whole, late = run("looking ahead", burn_in=0), run("looking ahead", burn_in=100, draws=500)
    assert np.array_equal(late["x1"], whole["x1"][:, 100:])
    assert late.acceptance == np.mean(np.diff(whole["x1"][:, 99:]) != 0)


def test_a_chain_is_the_same_in_either_layout_of_lanes():
    alone, among = run("looking ahead", chains=1), run("looking ahead", chains=9)
    assert np.array_equal(alone["x1"][0], among["x1"][0])


def test_the_first_chain_begins_at_the_start_and_the_others_across_the_bounds():
    options = {"bounds": {"x1": (-30, 30)}, "step": 1e-9, "burn_in": 0, "draws": 1, "seed": 1}
    draws = bh.sample(LOGISTIC, {"x1": 1, "x2": 2}, **options)
    assert (draws["x1"][0, 0], draws["x2"][0, 0]) == pytest.approx((1, 2))
    assert np.digitize(np.sort(draws["x1"][1:, 0]), [-30, -10, 10, 30]).tolist() == [1, 2, 3]
    assert np.ptp(draws["x2"]) > 3


def test_ctrl_c_in_machine_code_returns_the_draws_so_far(monkeypatch):
    advance = driver.Driver._advance

    def interrupted(self, jobs, stop, thin, spell):
        """Ctrl-C is heard when one chain has taken a spell and the others have not."""
        if stop > 5000:
            jobs[0](stop, thin)
            raise KeyboardInterrupt
        advance(self, jobs, stop, thin, spell)

    with monkeypatch.context() as patch:
        patch.setattr(driver.Driver, "_advance", interrupted)
        patch.setattr(driver.Driver, "_spell", property(lambda _: 1000, lambda *_: None), False)
        draws = run("nuts", draws=100_000, thin=10)
    count = draws["x1"].shape[1]
    assert (count, "interrupted" in codes(draws)) == (500, True)
    longer = draws.extend(500)
    assert (longer["x1"].shape, codes(longer)) == ((4, count + 500), [])
    assert_moments(longer["x1"], 0, math.pi**2 / 3)


@pytest.mark.parametrize("calls", [200, 4000])
def test_ctrl_c_in_python_keeps_any_draws(calls):
    remaining = [calls]

    def density(x1, x2):
        remaining[0] -= 1
        if not remaining[0]:
            raise KeyboardInterrupt
        return interpreted(x1, x2)

    if calls == 200:  # during burn-in
        with pytest.raises(KeyboardInterrupt):
            bh.sample(density, ORIGIN, burn_in=100, seed=1)
    else:
        draws = bh.sample(density, ORIGIN, burn_in=100, seed=1)
        assert "interrupted" in codes(draws)
        assert_moments(draws.extend(2000)["x1"], 0, 3)


def test_a_callback_sees_each_draw_and_may_stop_the_run():
    seen = []
    draws = run("nuts", thin=2, callback=lambda draw: seen.append(draw) or draw.number == 9)
    assert [draw.number for draw in seen] == list(range(10))
    assert np.array_equal(draws["x1"].T, [[p["x1"] for p in draw.params] for draw in seen])


@pytest.mark.parametrize("progress", [True, False])
def test_a_long_run_shows_its_progress(progress, monkeypatch, capsys):
    monkeypatch.setattr("betahat.core.progress._DELAY", 0)
    run("nuts", progress=progress)
    captured = capsys.readouterr()
    assert ("Sampling" in captured.err, captured.out) == (progress, "")


def test_a_changed_density_is_not_continued():
    centre = np.zeros(2)
    draws = bh.sample(lambda x: -np.sum((x - centre) ** 2), [0, 0], draws=50, seed=1)
    centre += 1
    with pytest.raises(bh.InputError, match="no longer the one that was sampled"):
        draws.extend(50)


def test_a_trace_that_is_wrong_away_from_the_start_is_not_used():
    def density(x):
        return -(x**2) / 2 - (abs(x) if isinstance(x, float) else 0)

    draws = bh.sample(density, {"x": 0}, draws=10, burn_in=10, chains=1, seed=1)
    assert draws.backend == "python"


def test_an_error_in_the_density_says_where_it_was_called():
    with pytest.raises(ValueError, match="math domain") as caught:
        bh.sample(lambda x: math.log(x) - x, {"x": 1}, seed=1)
    assert "called at x = -" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("density", "options", "message"),
    [
        (lambda x1, x2: np.log(x1 - 1), {}, "NaN at the start, x1 = 0 and x2 = 0"),
        (lambda x1, x2: np.log(x1), {}, "minus infinity at the start"),
        (lambda x1, x2: -np.inf if x1 <= 0 else 0, {}, "minus infinity at the start"),
        (lambda x1, x2: -np.log(x1), {}, "infinite at the start"),
        (lambda x1, x2: x1 * np.ones(3), {}, r"one number, but it has shape \(3,\)"),
        (lambda x1, x2: None, {}, "must return real numbers"),
        (lambda x: 0, {}, "start names"),
        (LOGISTIC, {"draws": 0}, "draws is 0"),
        (LOGISTIC, {"draws": 10.5}, "whole number"),
        (LOGISTIC, {"draws": 10**12}, "too many to hold: the limit is"),
        (LOGISTIC, {"burn_in": -1}, "burn_in is -1"),
        (LOGISTIC, {"thin": None}, "thin is None"),
        (LOGISTIC, {"chains": 10**6}, "the limit is 4,096"),
        (LOGISTIC, {"seed": -1}, "seed is -1"),
        (LOGISTIC, {"method": "hmc"}, "nuts, metropolis and gibbs"),
        (LOGISTIC, {"method": "nuts", "step": 1}, "cannot take step"),
        (LOGISTIC, {"step": 0}, "positive and finite"),
        (LOGISTIC, {"step": [1, 2, 3]}, "but 2 parameters take steps"),
        (LOGISTIC, {"step": {"x1": 1}}, "must name x1 and x2"),
        (LOGISTIC, {"step": [[1, 2], [2, 1]]}, "positive definite"),
        (LOGISTIC, {"step": [[1, 0.5], [0, 1]]}, "symmetric"),
        (LOGISTIC, {"target_acceptance": 1}, "between 0 and 1"),
        (LOGISTIC, {"bounds": {"x1": (1, 2)}}, "outside its bounds"),
        (LOGISTIC, {"prior": {"z": "normal(0, 1)"}}, "prior names 'z'"),
        (LOGISTIC, {"prior": {"x1": "poisson(1)"}}, "continuous distribution"),
        (LOGISTIC, {"prior": {"x1": "gamma(2, 1)"}, "bounds": {"x1": (-1, 0)}}, "zero everywhere"),
        (LOGISTIC, {"data": {"y": [1]}}, "density given as text"),
        ("x1 + x2", {"data": {"y": [1]}}, "none of the columns"),
        ("-(x1 - a)^2 - x2^2", {"args": (2,)}, "args is for a function"),
        ("__import__('os')", {}, None),
    ],
)
def test_bad_input_is_named(density, options, message):
    with pytest.raises(bh.InputError, match=message):
        bh.sample(density, ORIGIN, **options)
