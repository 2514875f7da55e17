"""With no start, a fit must end where one from the true values does."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import betahat as bh
from betahat.formulas.parser import parse_expression

line, log = np.linspace, np.geomspace
THREE_PEAKS = " + ".join(f"a{k}*exp(-((x - m{k})/s{k})^2)" for k in (1, 2, 3))
#: A model, its predictor, and true parameters in order of appearance.
MODELS = [
    ("a*exp(-(x - m)^2/(2*s^2)) + c", line(400, 700, 600), [3e-15, 589, 0.9, 1e-15]),
    ("a/(1 + ((x - f)/w)^2) + b*x", line(9.9e9, 1e10, 200), [-2, 9.95e9, 3e6, 1e-10]),
    ("c + " + THREE_PEAKS, line(0, 50, 300), [1, 5, 12, 2, 3, 16, 2.5, 1, 38, 1]),
    ("a*exp(-x/t1) + b*exp(-x/t2) + c", log(1e-9, 1e-5, 120), [4, 2e-8, 2, 9e-7, 0.5]),
    ("a*exp(-(x - 1.7e9)/t)*cos(w*x + p)", line(1.7e9, 1.7e9 + 600, 400), [2, 300, 0.31, 1]),
    ("a*sin(2*pi*f*x + p) + b*sin(2*pi*g*x + q)", line(0, 1e-3, 500), [1, 5e4, 1, 0.4, 1.3e5, 2]),
    ("a*sin(x/t)^2 + c", line(0, 90, 150), [3, 2.2, 1]),
    ("k/(1 + (k/n - 1)*exp(-r*x))", line(0, 48, 40), [3e9, 2e6, 0.35]),
    ("k/(1 + exp(-r*(x - m)))", line(1900, 2020, 25), [320, 0.06, 1975]),
    ("a*exp(-b*exp(-c*x))", line(0, 300, 30), [5e3, 6, 0.02]),
    ("v*x^n/(k^n + x^n)", log(1e-10, 1e-5, 24), [80, 1.8, 4e-8]),
    ("lo + (hi - lo)/(1 + 10^(h*(m - x)))", line(-10, -4, 20), [5, 100, 0.9, -7.2]),
    ("v*x/(k + x + x^2/i)", log(1, 1e4, 25), [10, 30, 900]),
    ("a*exp(-e/(8.314*x))", line(600, 900, 20), [1e13, 1.6e5]),
    ("exp(u - e/x)", line(280, 350, 20), [25, 6000]),
    ("a*(t - x)^b", line(200, 330, 40), [2, 333, 0.36]),
    ("i*(exp(x/v) - 1)", line(0.1, 0.7, 30), [1e-12, 0.04]),
    ("a/x^5/(exp(c/x) - 1)", line(2e-7, 3e-6, 60), [1e-28, 2.5e-6]),
    ("4*e*((s/x)^12 - (s/x)^6)", line(3.3e-10, 8e-10, 40), [1.6e-21, 3.4e-10]),
    ("d*(1 - exp(-a*(x - r)))^2 + e", line(0.5, 3, 40), [0.17, 1.9, 0.74, -1.17]),
    ("a*erf((x - m)/w) + c", line(-1e-3, 1e-3, 80), [4, 3e-4, 4e-5, 9]),
    ("a + b*maximum(x - k, 0)", line(1950, 2020, 71), [0.1, 0.02, 1976.4]),
    ("where(x < k, c, c + a*(1 - exp(-(x - k)/t)))", line(0, 60, 200), [21.3, 2, 5, 7]),
    ("voigt(x, a, m, s, g) + c", line(2000, 2100, 250), [40, 2031, 1.5, 1, 0.3]),
]


def simulated(model, x, true, seed=0, noise=0.01):
    expression = parse_expression(model)
    true = dict(zip([name for name in expression.names if name != "x"], true, strict=True))
    y = expression({"x": x, **true})
    y = y + np.random.default_rng(seed).normal(0, noise * np.std(y), x.size)
    return f"y ~ {model}", {"x": x, "y": y}, true


@pytest.mark.parametrize(("model", "x", "true"), MODELS, ids=[case[0] for case in MODELS])
def test_no_start(model, x, true):
    formula, data, true = simulated(model, x, true)
    best = bh.fit(formula, data, start=true, search=False).rss
    assert bh.fit(formula, data).rss <= best * (1 + 1e-6)


@pytest.mark.parametrize(
    ("model", "x", "true"),
    [
        (
            "c - a/(1 + ((x - m)/w)^2) - b/(1 + ((x - n)/w)^2)",
            line(0, 99, 200),
            [9, 1, 20, 2, 2, 70],
        ),
        ("abs(m*(1 - b*exp(-x/t)))", log(20, 6000, 16), [1500, 1.9, 900]),
        ("a*exp(k*cos((x - m)*pi/180)) + c", line(0, 345, 24), [3, 2.2, 250, 4]),
    ],
)
def test_bounds_at_zero_do_not_hinder_a_search(model, x, true):
    formula, data, true = simulated(model, x, true)
    fit = bh.fit(formula, data, bounds=dict.fromkeys(true, (0, None)))
    assert fit.rss <= bh.fit(formula, data, start=true).rss * (1 + 1e-6)


@pytest.mark.parametrize("case", [0, 3, 6, 8, 11, 12, 13])
def test_no_start_in_python(case):
    formula, data, true = simulated(*MODELS[case])
    found = bh.fit(formula, data, jacobian="finite")
    assert found.rss <= bh.fit(formula, data, start=true).rss * (1 + 1e-6)


def test_the_result_repeats_and_has_positive_widths_and_terms_in_order():
    formula, data, true = simulated(*MODELS[2])
    first, second = (bh.fit(formula, data) for _ in range(2))
    assert dict(first.params) == dict(second.params) == pytest.approx(true, 0.05)


@pytest.mark.parametrize("seed", range(4))
def test_a_wave_has_a_positive_height_and_a_phase_within_half_a_turn(seed):
    formula, data, true = simulated("a*sin(w*x + p)", line(50, 90, 200), [2, 3.1, -2], seed)
    assert dict(bh.fit(formula, data).params) == pytest.approx(true, 0.01)


def test_a_partial_start_and_bounds_are_respected():
    formula, data, _ = simulated(*MODELS[2])
    fit = bh.fit(formula, data, start={"m1": 37, "m3": 12}, bounds={"s2": (1, 9), "a1": (0, None)})
    assert [fit.params[f"m{k}"] for k in (1, 2, 3)] == pytest.approx([38, 16, 12], 0.01)


@pytest.mark.parametrize("jacobian", [None, "finite"])
def test_many_rows_in_any_order(jacobian):
    x = np.random.default_rng(0).uniform(0, 100, 30_000)
    for model, true in (("a*exp(-((x - m)/s)^2) + c", [5, 71, 0.4, 1]), ("a*sin(w*x)", [2, 9.1])):
        formula, data, true = simulated(model, x, true, noise=0.3)
        assert dict(bh.fit(formula, data, jacobian=jacobian).params) == pytest.approx(true, 0.02)


def test_a_function_that_needs_all_its_rows():
    x = np.linspace(0, 10, 5000)

    def model(x, a, k):
        return a * np.exp(-k * (x - x.mean())) * np.arange(1, 5001)

    assert_allclose(bh.fit(model, x, model(x, 3, 0.4)).params, [3, 0.4])


def test_an_ode_that_is_stiff_or_raises_at_far_points():
    def model(t, growth, capacity):
        def slope(_, n):
            return math.sqrt(growth) * n * (1 - n / capacity)

        return solve_ivp(slope, (0, 20), [1.0], t_eval=t, rtol=1e-6).y[0]

    t = np.linspace(0, 20, 15)
    assert_allclose(bh.fit(model, t, model(t, 0.3, 80)).params, [0.3, 80], rtol=1e-4)


@pytest.mark.parametrize("jacobian", [None, "finite"])
@pytest.mark.parametrize("rows", [40, 3000])
@pytest.mark.parametrize("start", [None, {"k": 80.0, "lo": 1, "hi": 1}])
def test_a_step_is_put_in_its_best_gap(start, rows, jacobian):
    x = np.sort(np.random.default_rng(rows).uniform(0, 100, rows))
    formula, data, _ = simulated("where(x < k, lo, hi)", x, [31, 2, 3], noise=0.5)
    y = data["y"]
    best = 1 + np.argmin([np.var(y[:i]) * i + np.var(y[i:]) * (rows - i) for i in range(1, rows)])
    fit = bh.fit(formula, data, start=start, jacobian=jacobian)
    assert_allclose(
        fit.params, [x[best - 1 : best + 1].mean(), y[:best].mean(), y[best:].mean()], 1e-6
    )
    assert abs(fit.params["k"] - 31) < 4 * fit.stderr["k"] < 500 / rows


def test_a_polynomial_far_from_zero_gets_the_linear_solver(tmp_path):
    t = 2.46e6 + np.arange(40) / 2
    y = np.polyval([1e-3, -0.05, 0.7, 1], t - t[0]) + np.random.default_rng(0).normal(0, 0.03, 40)
    fit = bh.fit("y ~ a*t^3 + b*t^2 + c*t + d", {"t": t, "y": y})
    shifted = np.polyfit(t - t[0], y, 3)
    assert fit.params["a"] == pytest.approx(shifted[0], 1e-9)
    fit.save(tmp_path / "fit.json")
    predicted = bh.load(tmp_path / "fit.json").predict({"t": t})
    assert_allclose(predicted, np.polyval(shifted, t - t[0]), atol=1e-9)


@pytest.mark.parametrize("jacobian", [None, "finite"])
@pytest.mark.parametrize(
    ("model", "true"),
    [
        ("where(log(x) < k, lo, hi)", [3.4, 2, 3]),
        ("lo + d*(x/3600 > k)", [2, 1, 0.02]),
        ("c - d*(abs(x - m) < w)", [1, 0.1, 61, 13]),
        ("c + d*(x > k) + a*exp(-x/t)", [1, 0.5, 71, 2, 20]),
    ],
)
def test_a_step_may_meet_its_predictor_in_any_way(model, true, jacobian):
    formula, data, true = simulated(model, np.linspace(1, 100, 80), true, noise=0.1)
    fit = bh.fit(formula, data, jacobian=jacobian)
    assert fit.rss <= np.sum((data["y"] - parse_expression(model)(data | true)) ** 2)
    assert all(abs(fit.params[name] - true[name]) < 4 * fit.stderr[name] < 9 for name in true)


@pytest.mark.parametrize(
    ("formula", "loss"),
    [
        ("y ~ where(x < k, lo, hi)", "huber"),
        ("y ~ where(x < k, lo, hi)", "poisson"),
        ("y ~ where(x < k, lo[g], hi)", None),
        (["y ~ where(x < k, lo, hi)", "z ~ b*x"], None),
    ],
)
def test_a_step_in_every_kind_of_fit(formula, loss):
    x, random = np.arange(60.0), np.random.default_rng(1)
    data = {"x": x, "y": random.poisson(np.where(x < 22.5, 400, 900)), "z": random.normal(x)}
    fit = bh.fit(formula, data | {"g": x % 2}, loss=loss)
    assert fit.params["k"] == pytest.approx(22.5)
    assert fit.derive("k/2", method="wald").stderr == pytest.approx(12**-0.5 / 2, 0.01)
    assert np.isfinite(fit.predict(None, "confidence")).all()
    with pytest.raises(bh.InputError, match="position of a step"):
        fit.confint(method="bootstrap")


def test_uneven_rows_show_a_period_shorter_than_their_spacing():
    nights = np.sort(np.random.default_rng(5).uniform(0, 400, 60))
    formula, data, true = simulated("k*sin(2*pi*x/p + f) + g", nights, [55, 4.23, 1, -33000])
    assert dict(bh.fit(formula, data).params) == pytest.approx(true, 0.01)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_function_in_python_has_the_units_of_its_parameters_found(unit):
    true = np.array([1, 4, -4, 3, 2]) / unit ** np.array([0, 1, 1, 2, 3])
    model = "(a + b*x)/(1 + c*x + d*x^2*2 + e*x^3)"
    formula, data, true = simulated(model, line(0, 3 * unit, 60), true)
    assert (
        bh.fit(formula, data, jacobian="finite").rss
        <= bh.fit(formula, data, start=true).rss * 1.001
    )


def test_a_search_that_is_asked_for_needs_no_usable_start():
    formula, data, true = simulated("a*log(x - k)", line(0, 10, 40), [2, -1])
    fit = bh.fit(formula, data, start={"a": 1, "k": 3}, search=True)
    assert dict(fit.params) == pytest.approx(true, 0.02)
