"""Each row gets the right answer or a status that says why not, with a start or without."""

import numpy as np
import pytest
from batches.curves import DOSE, START, X, hill, in_python, peak, peaks, quietly
from scipy.optimize import curve_fit

import betahat as bh


@pytest.mark.parametrize("model", [peak, in_python])
def test_bad_rows_stop_no_others(model):
    y, _ = peaks(7)
    sigma = np.full(y.shape, 0.1)
    y[1], y[2, 3:], y[3, 5], y[4], sigma[5, 0] = np.nan, np.nan, np.inf, 2.0, -1
    with pytest.warns(bh.FitWarning, match='Of 7 fits, the status of 5 is not "ok"'):
        batch = bh.fit_many(model, X, y, START, sigma=sigma)
    few, bad = "too_few_points", "bad_data"
    assert batch.status.tolist() == ["ok", few, few, bad, "undetermined", bad, "ok"]
    assert np.isnan(batch.params["a"]).tolist() == (~batch.converged).tolist()
    assert np.isfinite(batch.params["m"][4])
    assert batch.stderr["m"][4] == batch.derive("m + a").stderr[4] == np.inf
    assert [batch[i].converged for i in batch] == batch.converged.tolist()
    assert "infinite at index 5" in str(batch[3])
    assert "too_few_points  2 (28.6%): 1 and 2" in str(batch)
    titles = [ax.get_title() for ax in batch.plot(3).axes]
    assert titles[0] == "4: undetermined"


def test_a_model_that_raises_for_one_row():
    def fussy(x, a, b):
        if float(x[0]) == 1:
            raise RuntimeError("no licence")
        return a * x + b

    x = np.arange(3.0)[:, None] + np.arange(5)
    batch = quietly(bh.fit_many, fussy, x, 2 * x + 1, [1, 0])
    assert batch.status.tolist() == ["ok", "model_error", "ok"]
    assert "no licence" in batch[1].notes[0].message


def test_failures_have_no_estimates():
    y, _ = peaks(2)
    starts = [[3, 0, 0, 0], [1, 2, 3, 0]]
    batch = quietly(bh.fit_many, peak, np.r_[0, X[1:]], y, starts, search=False, max_steps=1)
    assert batch.status[0] == "bad_start"
    assert np.isnan(batch.params["a"][0])
    assert not np.isfinite(batch.stderr["a"]).any()


def test_a_search_rescues_rows_whose_start_is_far_off():
    centres = np.linspace(-4, 4, 30)
    y = peak(X, 3, centres[:, None], 0.4, 1) + np.random.default_rng(0).normal(0, 0.05, (30, 40))
    for start in ([3, -4, 0.4, 1], None, {"s": 0.5}):
        batch = bh.fit_many(peak, X, y, start)
        np.testing.assert_allclose(batch.params["m"], centres, atol=0.03)
        np.testing.assert_allclose(batch.params["s"], 0.4, atol=0.03)


def test_a_stray_row_is_rescued_among_many_that_are_just_noise():
    y = np.random.default_rng(3).normal(1, 0.1, (400, len(X)))
    y[123] += peak(X, 1, 4, 0.25, 0)
    batch = quietly(bh.fit_many, peak, X, y, [1, -3, 0.25, 1])
    assert (batch.status[123], batch.params["m"][123]) == ("ok", pytest.approx(4, abs=0.1))
    assert batch.counts["undetermined"] > 380


@pytest.mark.parametrize(("model", "count"), [(peak, 200), (in_python, 2)])
def test_a_poor_minimum_of_an_imperfect_model_is_not_ok(model, count):
    """The peaks are Lorentzian, so even the best fit leaves a pattern."""
    x, centres = np.linspace(-5, 5, 100), np.linspace(-4, 2.66, count)[::-1]
    y = 1 + 3 / (1 + ((x - centres[:, None]) / 0.3) ** 2)
    y += np.random.default_rng(0).normal(0, 0.01, y.shape)
    with pytest.warns(bh.FitWarning, match="search=True takes it"):
        batch = bh.fit_many(model, x, y, [3, 0, 0.3, 1])
    ok = batch.status == "ok"
    np.testing.assert_allclose(batch.params["m"][ok], centres[ok], atol=0.01)
    doubted = np.flatnonzero(batch.to_dict()["note"] == "search=True fits better")
    assert batch[int(doubted[0])].notes[0].code == "other_minimum"
    best = bh.fit_many(model, x, y, [3, 0, 0.3, 1], search=True)
    np.testing.assert_allclose(best.params["m"], centres, atol=0.01)


def test_a_robust_loss_does_not_hide_a_narrow_peak_from_the_search():
    x, centres = np.linspace(-5, 5, 100), np.linspace(1, 4, 30)
    y = peak(x, 1, centres[:, None], 0.15, 1) + np.random.default_rng(0).normal(0, 0.1, (30, 100))
    batch = bh.fit_many(peak, x, y, [1, -3, 0.15, 1], loss="huber")
    np.testing.assert_allclose(batch.params["m"], centres, atol=0.06)


@pytest.mark.parametrize("model", [peak, in_python])
def test_a_robust_loss_needs_a_point_to_spare(model):
    y = peaks(2, noise=0.01)[0]
    y[1, ~np.isin(range(len(X)), [5, 17, 21, 25])] = np.nan
    batch = quietly(bh.fit_many, model, X, y, START, loss="huber")
    assert batch.status.tolist() == ["ok", "too_few_points"]
    assert "Too few" in batch[1].notes[0].message


def test_a_robust_fit_settles_at_a_kink():
    def hinge(x, a, b, knot):
        return a + b * np.maximum(x - knot, 0)

    x, random = np.linspace(0, 10, 25), np.random.default_rng(0)
    y = hinge(x, 0.5, 1, 5) + random.standard_t(3, (40, 25)) / 5
    batch = quietly(bh.fit_many, hinge, x, y, [0, 1, 4], loss="huber")
    assert batch.converged.mean() > 0.9
    assert (abs(batch.params["knot"] - 5) < 1e-9).any()


def test_a_curve_that_has_only_begun_to_rise_keeps_its_estimates():
    """A search finds points as low, by rounding, where no fit converges."""

    def melting(x, low, high, middle, width):
        return low + (high - low) / (1 + np.exp((middle - x) / width))

    x, noise = np.arange(300.0, 360), np.random.default_rng(0).normal(0, 0.1, (30, 60))
    batch = quietly(bh.fit_many, melting, x, melting(x, 0.5, 4, 364, 3) + noise, [0, 3, 330, 2])
    assert batch.converged.mean() > 0.9
    np.testing.assert_allclose(batch.params["low"][batch.converged], 0.5, atol=0.06)


def test_groups_in_other_units_need_no_start():
    scales, offsets = np.array([[1e-9], [1.0], [1e4]]), np.array([[0], [1.7e9], [0]])
    y, truth = peaks(3)
    batch = bh.fit_many(peak, X * scales + offsets, y)
    np.testing.assert_allclose(batch.params["s"] / scales.ravel(), truth[:, 2], 0.1)


def test_terms_come_in_order_and_steps_are_placed():
    def two(t, a, j, b, k):
        return a * np.exp(-j * t) + b * np.exp(-k * t)

    t, noise = np.linspace(0, 10, 60), np.random.default_rng(0).normal(0, 0.003, (6, 60))
    batch = bh.fit_many(two, t, two(t, 2, 3, 1, 0.3) + noise)
    np.testing.assert_allclose(np.asarray(batch.params), [[1, 0.3, 2, 3]] * 6, 0.05)
    edges = np.array([[3.3], [7.1]])
    batch = bh.fit_many(lambda t, a, b, at: np.where(t < at, a, b), t, (t > edges) + noise[:2])
    np.testing.assert_allclose(batch.params["at"], edges.ravel(), atol=0.17)


def test_waves_have_positive_heights_and_phases_within_half_a_turn():
    def wave(t, a, w, phase):
        return a * np.sin(w * t + phase)

    truth = np.column_stack([np.full(8, 2.0), np.linspace(1, 6, 8), np.linspace(-3, 3, 8)])
    batch = bh.fit_many(wave, X, wave(X, *truth.T[..., None]))
    np.testing.assert_allclose(np.asarray(batch.params), truth, 1e-8)


def test_each_row_may_have_frequencies_of_its_own():
    def beats(t, a, w, b, v):
        return a * np.cos(w * t) + b * np.cos(v * t)

    t, random = np.linspace(0, 10, 200), np.random.default_rng(0)
    rates = random.uniform([1, 30], [28, 60], (30, 2))
    y = beats(t, 2, rates[:, :1], 0.7, rates[:, 1:]) + random.normal(0, 0.05, (30, 200))
    found = np.sort(np.asarray(bh.fit_many(beats, t, y).params)[:, [1, 3]])
    np.testing.assert_allclose(found, rates, atol=0.01)


def test_a_screen_with_no_start():
    random, count = np.random.default_rng(2), 300
    truth = random.uniform([-10, 60, -8, -5.5, 0.6], [10, 120, -5.5, 0, 2.5], (count, 5))
    truth = np.column_stack([truth[:, :2], 10 ** truth[:, 2], truth[:, 4]])
    active = np.arange(count) % 5 < 3
    truth[~active, 1] = truth[~active, 0]
    y = hill(DOSE, *truth.T[..., None]) + random.normal(0, 5, (count, len(DOSE)))
    y[random.random(y.shape) < 0.05] = np.nan
    batch = quietly(bh.fit_many, hill, DOSE, y)
    assert np.isfinite(batch.stderr["ec50"][~active]).mean() < 0.05
    assert (batch.status[~active] == "undetermined").mean() > 0.95
    reached = []
    for i in np.flatnonzero(active):
        dose, row = DOSE[~np.isnan(y[i])], y[i][~np.isnan(y[i])]
        with np.errstate(all="ignore"):
            best = quietly(curve_fit, hill, dose, row, truth[i], maxfev=10_000)[0]
        reached.append(batch.rss[i] <= np.sum((hill(dose, *best) - row) ** 2) * (1 + 1e-6))
    assert np.mean(reached) >= 0.99
    flat = batch[int(np.flatnonzero(batch.status == "undetermined")[0])]
    assert flat.converged
    assert flat.stderr["ec50"] == np.inf


@pytest.mark.parametrize(
    ("model", "start"),
    [(lambda t, a, b: a + b * t, [1, 1]), (lambda t, a, k: a * np.exp(-k * t), [1, 0.1])],
)
def test_flat_data_may_well_determine_a_slope_of_zero(model, start):
    y = np.random.default_rng(0).normal(5, 0.1, (20, 40))
    assert set(bh.fit_many(model, X + 5, y, start).status) == {"ok"}


MIDPOINTS = {
    "ratio": (lambda x, a, mid: a / (1 + (mid / x) ** 1.5), lambda x: x),
    "powers": (lambda x, a, mid: a * x**2 / (mid**2 + x**2), lambda x: x),
    "log": (lambda x, a, mid: a / (1 + 10 ** (mid - np.log10(x))), np.log10),
    "peak on a slope": (lambda x, a, mid: a / (1 + ((x - mid) / 4) ** 2) + x / 9, lambda x: x),
}


@pytest.mark.parametrize(("model", "of_x"), MIDPOINTS.values(), ids=MIDPOINTS)
def test_a_location_beyond_the_data_is_flagged(model, of_x):
    x, middles = np.linspace(0.5, 10, 30), of_x(np.array([5, 12, 8.0]))
    y = model(x, 3, middles[:, None]) + np.random.default_rng(0).normal(0, 0.001, (3, 30))
    y[2, x > 7] = np.nan
    batch = quietly(bh.fit_many, model, x, y, {"a": 3, "mid": middles})
    assert batch.outside["mid"].tolist() == [False, True, True]
    assert batch.status.tolist() == ["ok", "undetermined", "undetermined"]
    assert batch[1].notes[0].code == "outside_range"
    np.testing.assert_allclose(batch.params["mid"], middles, 0.01)


@pytest.mark.parametrize(
    "model",
    [
        lambda x, a, b: a * np.exp(-x / b),
        lambda x, a, b: a * (1 - np.exp(-0.2 * (x + b))),
        lambda x, a, b: a * np.log(b - x),
        lambda x, a, b: a / (x - b),
        lambda x, a, b: a * np.sin(x - b),
    ],
)
def test_other_parameters_may_lie_beyond_the_data(model):
    x = np.linspace(0.5, 10, 30)
    assert bh.fit_many(model, x, [model(x, 3, 14)], [3, 14]).outside == {}


def test_a_tall_outlier_does_not_draw_a_robust_peak_onto_itself():
    y, truth = peaks(30)
    y[range(30), np.random.default_rng(0).integers(0, 8, 30)] += 50
    batch = bh.fit_many(peak, X, y, START, loss="huber")
    np.testing.assert_allclose(batch.params["m"], truth[:, 1], atol=0.1)
