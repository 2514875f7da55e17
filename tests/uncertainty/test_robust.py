import math

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import betahat as bh
from betahat.solvers.squares import losses

LOSSES = pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy"])
# Brownlee (1965), "Statistical theory and methodology in science and engineering", page 454.
STACK = {
    "air": [80, 80, 75, 62, 62, 62, 62, 62, 58, 58, 58, 58, 58, 58, 50, 50, 50, 50, 50, 56, 70],
    "water": [27, 27, 25, 24, 22, 23, 24, 24, 23, 18, 18, 17, 18, 19, 18, 18, 19, 19, 20, 20, 20],
    "acid": [89, 88, 90, 87, 87, 87, 93, 93, 87, 80, 89, 88, 82, 93, 89, 86, 72, 79, 80, 82, 91],
    "lost": [42, 37, 37, 28, 18, 18, 19, 20, 15, 14, 14, 13, 11, 12, 8, 7, 8, 8, 9, 15, 15],
}
T = np.linspace(0, 5, 60)


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


def spoilt(seed=0, size=5):
    generator = np.random.default_rng(seed)
    y = decay(T, 5, 0.8, 1) + generator.normal(0, 0.1, 60)
    y[[7, 20, 21, 44]] += size
    return y


def test_hubers_loss_gives_what_statsmodels_rlm_does():
    fit = bh.fit("lost ~ b0 + b1*air + b2*water + b3*acid", STACK, loss="huber")
    np.testing.assert_allclose(
        fit.params, [-41.02649835, 0.82938433, 0.92606597, -0.12784672], 1e-6
    )
    np.testing.assert_allclose(fit.stderr, [9.79189854, 0.11100521, 0.30293016, 0.12864961], 1e-6)


@LOSSES
@pytest.mark.parametrize("jacobian", [None, "finite"])
def test_the_estimates_minimise_the_loss_at_the_median_scale(loss, jacobian):
    y = spoilt()
    fit = bh.fit(decay, T, y, [1, 1, 1], loss=loss, jacobian=jacobian)
    scale = np.median(abs(fit.residuals)) / stats.norm.ppf(0.75)
    bend = losses.BENDS[losses.Loss[loss.upper()]] * scale
    tight = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-14)
    other = optimize.least_squares(
        lambda p: decay(T, *p) - y, [5, 1, 1], loss=loss, f_scale=bend, **tight
    )
    np.testing.assert_allclose(fit.params, other.x, 1e-5)
    assert "indices 7, 20, 21 and 44" in fit.notes[-1].message
    assert fit.rss == pytest.approx(np.sum(fit.residuals**2))


@pytest.mark.parametrize("loss", [1, 2, 3])
def test_each_loss_is_95_percent_efficient_and_its_derivatives_agree(loss):
    def mean(function):
        return (
            2 * integrate.quad(lambda u: function(u) * stats.norm.pdf(u), 0, 9, points=[1.345])[0]
        )

    def psi(u):
        return u * losses.weight(loss, u)

    efficiency = mean(lambda u: losses.curvature(loss, u)) ** 2 / mean(lambda u: psi(u) ** 2)
    assert efficiency == pytest.approx(0.95, abs=1e-4)
    for u in (-7.0, 0.4, 2.0):
        slope = (losses.rho(loss, u + 1e-6) - losses.rho(loss, u - 1e-6)) / 4e-6
        assert slope == pytest.approx(psi(u))
        assert (psi(u + 1e-6) - psi(u - 1e-6)) / 2e-6 == pytest.approx(
            losses.curvature(loss, u), abs=1e-8
        )


@pytest.mark.parametrize("count", [8, 9, 100, 101])
def test_the_scale_is_the_median_of_the_rows_in_use(count):
    residuals = np.append(np.random.default_rng(count).normal(size=count).round(1), math.nan)
    scale = losses.noise_scale(1, residuals, 1.0, np.empty(count + 1))
    assert scale == pytest.approx(np.nanmedian(abs(residuals)) / stats.norm.ppf(0.75))


@LOSSES
@pytest.mark.parametrize("size", [30, 1e9])
def test_outliers_that_ruin_least_squares_do_not_matter(loss, size):
    fit = bh.fit(decay, T, spoilt(size=size), [3, 0.5, 0], loss=loss)
    assert (abs(np.asarray(fit.params) - [5, 0.8, 1]) < 4 * np.asarray(fit.stderr)).all()
    assert fit.stderr["k"] < 0.04


@pytest.mark.parametrize("start", [None, [1, 4.5, 0.1]])
def test_the_search_is_not_drawn_to_a_spike(start):
    y = 2 * np.exp(-(((T - 2) / 0.4) ** 2)) + np.random.default_rng(0).normal(0, 0.05, 60)
    y[50] += 40
    fit = bh.fit("y ~ a*exp(-((t - c)/w)^2)", {"t": T, "y": y}, start=start, loss="cauchy")
    assert fit.params["c"] == pytest.approx(2, abs=0.02)


@LOSSES
def test_exact_data_with_outliers(loss):
    y = decay(T, 5, 0.8, 1)
    y[::10] += 3
    np.testing.assert_allclose(bh.fit(decay, T, y, [1, 1, 1], loss=loss).params, [5, 0.8, 1], 1e-9)


def test_the_units_of_y_do_not_matter_and_residuals_can_be_fitted_too():
    y = spoilt()
    fit = bh.fit(decay, T, y, [1, 1, 1], loss="huber")
    other = bh.least_squares(lambda p: 1e-9 * (decay(T, *p) - y), [1, 1, 1], loss="huber")
    np.testing.assert_allclose(other.params, fit.params, 1e-6)
    np.testing.assert_allclose(other.stderr, fit.stderr, 1e-6)


def test_sigma_is_the_least_noise():
    fit = bh.fit(decay, T, spoilt(size=0), [1, 1, 1], sigma=1, loss="huber")
    plain = bh.fit(decay, T, spoilt(size=0), [1, 1, 1], sigma=1)
    np.testing.assert_allclose(fit.stderr, np.asarray(plain.stderr) / math.sqrt(0.95), 1e-6)


def test_intervals_are_walds_or_the_bootstraps(tmp_path):
    fit = bh.fit("y ~ a*exp(-k*t) + c", {"t": T, "y": spoilt()}, loss="huber")
    assert fit.confint() == fit.confint(method="wald")
    limits = fit.confint(method="bootstrap", draws=300)["k"]
    assert limits == pytest.approx(fit.confint()["k"], abs=fit.stderr["k"])
    with pytest.raises(bh.InputError, match="no likelihood"):
        fit.confint(method="profile")
    fit.save(tmp_path / "fit.json")
    assert bh.load(tmp_path / "fit.json").summary() == fit.summary()


def test_a_loss_over_many_groups():
    run = np.arange(30).repeat(60)
    data = {"run": run, "t": np.tile(T, 30), "y": np.concatenate([spoilt(i) for i in range(30)])}
    fit = bh.fit("y ~ a[run]*exp(-k*t) + c", data, loss="cauchy")
    assert abs(fit.params["k"] - 0.8) < 3 * fit.stderr["k"] < 0.02


def test_a_large_fit_notices_that_its_data_have_changed():
    x = np.linspace(0, 1, 100_001)
    y = x + np.random.default_rng(0).normal(size=len(x))
    fit = bh.fit(lambda x, a: a * x, x, y, [1], loss="huber")
    y[0] = 0
    with pytest.raises(bh.InputError, match="changed"):
        _ = fit.residuals


def test_an_unknown_loss():
    with pytest.raises(bh.InputError, match="huber"):
        bh.fit(decay, T, spoilt(), loss="tukey")


@pytest.mark.parametrize("seed", range(5))
def test_no_start_among_many_outliers(seed):
    random, x = np.random.default_rng(seed), np.linspace(0, 10, 60)
    y = random.normal(2 * np.sin(1.7 * x) + 1, 0.05)
    y[random.permutation(60)[:18]] += random.uniform(2, 50, 18)
    fit = bh.fit("y ~ a*sin(w*x) + c", {"x": x, "y": y}, loss="cauchy")
    np.testing.assert_allclose(fit.params, [2, 1.7, 1], 0.05)


@pytest.mark.parametrize("seed", range(8))
def test_a_peak_is_taken_neither_for_outliers_nor_from_them(seed):
    random, x = np.random.default_rng(seed), np.linspace(-5, 5, 100)
    y = random.normal(np.exp(-0.5 * ((x - 4) / 0.2) ** 2) + 1, 0.1)
    formula, astray = "y ~ a*exp(-0.5*((x - m)/s)^2) + c", {"a": 1, "m": -3, "s": 0.2, "c": 1}
    for spike, start in ((0, astray), (40, None)):
        data = {"x": x, "y": y + spike * (np.arange(100) == 30)}
        assert bh.fit(formula, data, start=start, loss="huber").params["m"] == pytest.approx(
            4, 0.02
        )
