"""When a fit from a start is replaced, and what is said of fits that are good and bad."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from betahat.models.squares.exploration import hushed

X = np.linspace(0, 30, 150)
NOISE = np.random.default_rng(3).normal(0, 0.05, 150)


def peak(x, a, m, s):
    return a * np.exp(-(((x - m) / s) ** 2))


def codes(fit):
    return [note.code for note in fit.notes]


def test_a_good_start_is_not_followed_by_a_search():
    fit = bh.fit(peak, X, peak(X, 4, 9, 1) + NOISE, start=[3, 9.3, 1.2])
    assert (fit.evaluations < 12, fit.notes) == (True, ())


@pytest.mark.parametrize("start", [[1, 25, 0.5], [1, 500, 1], [0, 0, 1]])
def test_a_start_that_misses_is_rescued_unless_that_is_forbidden(start):
    y = peak(X, 4, 9, 1) + NOISE
    fit = bh.fit(peak, X, y, start=start)
    assert_allclose(np.abs(fit.params), [4, 9, 1], rtol=0.02)
    with warnings.catch_warnings(action="ignore"):
        assert bh.fit(peak, X, y, start=[1, 25, 0.5], search=False).params["m"] > 20


def test_one_peak_of_several_may_be_fitted_on_purpose():
    y = peak(X, 4, 9, 1) + peak(X, 2, 21, 1) + NOISE
    with pytest.warns(bh.FitWarning):
        kept, best = (bh.fit(peak, X, y, [1, 20.5, 1], search=search) for search in (None, True))
    assert (round(kept.params["m"]), codes(kept)) == (21, ["other_minimum", "residual_structure"])
    assert (round(best.params["m"]), codes(best)) == (9, ["searched", "residual_structure"])


def test_exchangeable_terms_stay_with_their_starts():
    def decays(t, a, slow, b, fast):
        return a * np.exp(-slow * t) + b * np.exp(-fast * t)

    y = decays(X, 2, 0.1, 5, 1.5) + NOISE
    for start, rates in (([1, 40, 1, 900], [0.1, 1.5]), ([1, 900, 1, 40], [1.5, 0.1])):
        assert_allclose(np.asarray(bh.fit(decays, X, y, start).params)[1::2], rates, rtol=0.1)


def test_a_minimum_that_fits_as_well_is_reported():
    y = peak(X, 0.3, 8, 0.5) + peak(X, 0.3, 22, 0.5) + NOISE / 100
    with pytest.warns(bh.FitWarning) as warned:
        bh.fit(peak, X, y)
    assert "Another minimum fits about as well" in str(warned[0].message)


@pytest.mark.parametrize("jacobian", [None, "finite"])
@pytest.mark.parametrize("rows", [np.arange(150), np.random.default_rng(0).permutation(150)])
def test_structure_is_found_in_any_order_of_rows(rows, jacobian):
    y = 4 / (1 + (X - 15) ** 2 / 4) + NOISE
    with pytest.warns(bh.FitWarning, match="residuals have structure"):
        bh.fit(peak, X[rows], y[rows], start=[3, 14, 2], jacobian=jacobian)


@pytest.mark.parametrize("start", [None, [1, 1, 1]])
def test_constant_data_leave_a_rate_undetermined(start):
    with pytest.warns(bh.FitWarning):
        fit = bh.fit(lambda x, a, k, c: a * np.exp(-k * x) + c, X, np.full(150, 2.0), start)
    assert fit.stderr["k"] == np.inf


def test_an_outlier_is_named():
    y = peak(X, 4, 9, 1) + NOISE + 0.5 * (np.arange(150) == 100)
    with pytest.warns(bh.FitWarning, match="outlier at index 100,"):
        bh.fit(peak, X, y, start=[3, 9, 1])


@pytest.mark.parametrize(("sigma", "message"), [(0.03, "too small"), (0.1, "too large")])
def test_a_chi_square_that_contradicts_sigma(sigma, message):
    with pytest.warns(bh.FitWarning, match=message):
        bh.fit(peak, X, peak(X, 4, 9, 1) + NOISE, start=[3, 9, 1], sigma=sigma)


@pytest.mark.parametrize("rows", [8, 20, 100, 2000])
def test_healthy_fits_stay_quiet(rows):
    rng = np.random.default_rng(rows)
    with warnings.catch_warnings(record=True, action="always") as warned:
        for k in range(600):
            x = rng.uniform(0, 4, rows) if k % 3 == 0 else np.linspace(0, 4, rows)
            y = 5 * np.exp(-x) + 1 + rng.normal(0, 0.05, rows)
            start, sigma = [4, 2, 0] if k % 20 else None, 0.05 if k % 2 else None
            bh.fit(lambda x, a, k, c: a * np.exp(-k * x) + c, x, y, start, sigma=sigma)
    assert len(warned) < 12


def test_a_best_fit_at_infinity_has_no_finite_errors_and_only_the_limits_that_the_data_give():
    data = {"x": X, "y": 2 * X + 1e-3 * X**2 + NOISE}
    with pytest.warns(bh.FitWarning):
        fit = bh.fit("y ~ a*exp(-k*x) + c", data, bounds={"k": (0, None)})
    assert np.isinf(fit.stderr).all()
    with warnings.catch_warnings(action="ignore"):
        limits = fit.confint()
        held = bh.fit("y ~ a*exp(-k*x) + c", data, fixed={"k": limits["k"][1]})
    assert (limits["a"][0], limits["k"][0], limits["c"][1]) == (-np.inf, 0, np.inf)
    assert (held.rss - fit.rss) / fit.noise**2 == pytest.approx(1.976**2, 0.01)


WAVE = {"x": X, "y": 2 * np.sin(0.9 * X) + 5 + NOISE, "z": X + NOISE[::-1], "g": np.arange(150) % 2}
WAVE["n"] = np.random.default_rng(0).poisson(20 * np.sin(0.9 * X) + 50)


@pytest.mark.parametrize(
    ("formula", "loss"),
    [
        ("y ~ a*sin(w*x) + c", "huber"),
        ("n ~ a*sin(w*x) + c", "poisson"),
        ("y ~ a[g]*sin(w*x) + c", None),
        (["y ~ a*sin(w*x) + c", "z ~ b*x"], None),
    ],
)
def test_every_kind_of_fit_is_rescued_from_a_start_that_misses(formula, loss):
    start = {"a": 1, "w": 0.3, "c": 9} | ({} if isinstance(formula, str) else {"b": 1})
    fit = bh.fit(formula, WAVE, start=start, loss=loss)
    assert (fit.params["w"], codes(fit)) == (pytest.approx(0.9, 0.01), ["searched"])


def test_a_robust_fit_too_may_be_of_one_peak_on_purpose():
    y = peak(X, 9, 9, 5) + peak(X, 4, 26, 1) + NOISE
    with pytest.warns(bh.FitWarning):
        assert round(bh.fit(peak, X, y, [4, 26, 1], loss="huber").params["m"]) == 26


def test_a_search_heeds_a_response_in_small_units():
    fit = bh.fit(["y ~ a*sin(w*x) + c", "z ~ b*x"], WAVE | {"y": WAVE["y"] * 1e-12})
    assert fit.params["w"] == pytest.approx(0.9, 0.01)


def test_structure_is_sought_in_each_response_and_in_each_group():
    with pytest.warns(bh.FitWarning, match="residuals of y have structure"):
        bh.fit(["y ~ a + c*x", "z ~ b*x"], WAVE)
    opposed = WAVE["z"] + (-1) ** WAVE["g"] * np.sin(X)
    with pytest.warns(bh.FitWarning, match="residuals have structure"):
        bh.fit("z ~ b[g]*x", WAVE | {"z": opposed})


def test_a_search_silences_the_warnings_of_its_own_thread_alone():
    before = list(warnings.filters)
    with ThreadPoolExecutor(1) as other, hushed():
        warnings.warn("not seen", stacklevel=1)
        assert isinstance(other.submit(warnings.warn, "seen").exception(), UserWarning)
    assert warnings.filters == before


def test_a_wave_that_misses_is_rescued_though_its_residuals_show_no_pattern():
    def wave(x, a, w, c):
        return a * np.sin(w * x) + c

    assert bh.fit(wave, X, wave(X, 2, 8, 50) + NOISE, [1, 5, 50]).params["w"] == pytest.approx(
        8, 0.01
    )
    in_noise = bh.fit(wave, X, 50 + NOISE, [1, 5, 50])
    assert (in_noise.params["w"], in_noise.notes) == (pytest.approx(5, 0.05), ())


def test_a_product_among_residuals_is_not_taken_to_run_off():
    y = peak(X, 4, 9, 1) + NOISE
    with pytest.warns(bh.FitWarning, match="p0 and p1 cannot be told apart: the data determine"):
        bh.least_squares(lambda p: peak(X, p[0] * p[1], p[2], p[3]) - y, [1, 3, 9, 1])


@pytest.mark.parametrize("option", ["weights", "sigma"])
@pytest.mark.filterwarnings("ignore::betahat.FitWarning")
def test_a_weighted_fit_is_rescued_from_a_pole_among_its_data(option):
    """Here sigma is too large for chi-square to show that the fit is poor."""
    rng = np.random.default_rng(0)
    for _ in range(8):
        x = np.sort(rng.uniform(0.1, 10, 12))
        data = {"x": x, "y": 5 * x / (2 + x) + rng.normal(0, 0.1, 12)}
        options = {option: rng.uniform(2, 3, 12)}
        fit = bh.fit("y ~ a*x/(k + x)", data, start={"a": 5, "k": -4}, **options)
        assert fit.params["k"] == pytest.approx(2, abs=0.6)
