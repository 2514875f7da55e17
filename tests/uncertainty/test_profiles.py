import math
import pickle

import numpy as np
import pytest
from scipy import optimize, stats

import betahat as bh

# Biochemical oxygen demand: Marske (1967), as in Bates and Watts (1988), appendix A1.4.
BOD = {"t": [1, 2, 3, 4, 5, 7], "demand": [8.3, 10.3, 19.0, 16.0, 15.6, 19.8]}
T, DEMAND = (np.array(column, float) for column in BOD.values())
BACKENDS = pytest.mark.parametrize("jacobian", [None, "finite"])


def rise(t, a, k):
    return a * (1 - np.exp(-k * t))


def rss_with_rate(k):
    shape = 1 - np.exp(-k * T)
    return DEMAND @ DEMAND - (shape @ DEMAND) ** 2 / (shape @ shape)


def cutoff(fit, level):
    return fit.rss * (1 + stats.f.ppf(level, 1, fit.dof) / fit.dof)


@BACKENDS
def test_limits_are_where_the_profiled_sum_of_squares_meets_the_f_cutoff(jacobian):
    fit = bh.fit(rise, T, DEMAND, [20, 0.5], jacobian=jacobian)
    limit = cutoff(fit, 0.95)
    ends = [optimize.brentq(lambda k: rss_with_rate(k) - limit, k, 0.53) for k in (1e-3, 50)]
    assert fit.confint()["k"] == pytest.approx(ends, rel=1e-5)


@BACKENDS
def test_limits_that_the_data_do_not_give_are_infinite(jacobian):
    fit = bh.fit(rise, T, DEMAND, [20, 0.5], jacobian=jacobian)
    assert rss_with_rate(1e3) < cutoff(fit, 0.99) > rss_with_rate(1e-6)
    limits = fit.confint(0.99)
    assert limits["k"][1] == limits["a"][1] == math.inf
    assert 10 < limits["a"][0] < 14


@BACKENDS
@pytest.mark.parametrize("scatter", [{}, {"sigma": 1 + T / 3}, {"weights": 1 / T}])
def test_a_linear_model_has_walds_limits(jacobian, scatter):
    fit = bh.fit(lambda t, a, b: a + b * t, T, DEMAND, jacobian=jacobian, **scatter)
    for name, limits in fit.confint(method="wald").items():
        assert fit.confint()[name] == pytest.approx(limits, rel=1e-6)


@BACKENDS
def test_limits_stop_at_bounds_and_fixed_parameters_have_no_width(jacobian):
    fit = bh.fit(
        lambda t, a, k, c: rise(t, a, k) + c,
        *(T, DEMAND, {"a": 20, "k": 0.5}),
        bounds={"k": (0.3, 1)},
        fixed={"c": 0},
        jacobian=jacobian,
    )
    limits = fit.confint()
    assert (limits["k"], limits["c"]) == ((0.3, 1), (0, 0))
    assert limits["a"][1] < 30


@BACKENDS
def test_one_parameter(jacobian):
    fit = bh.fit(lambda t, k: rise(t, 19, k), T, DEMAND, [0.5], jacobian=jacobian)
    for k in fit.confint(names="k")["k"]:
        assert np.sum((rise(T, 19, k) - DEMAND) ** 2) == pytest.approx(cutoff(fit, 0.95), 1e-5)


def test_a_limit_at_the_edge_of_the_models_domain():
    fit = bh.fit("y ~ c + sqrt(v)*t", {"t": T, "y": [5, 4, 6, 4, 6, 5.3]}, start={"v": 0.01})
    assert fit.confint()["v"][0] == 0


@pytest.mark.parametrize("operator", "+*")
def test_parameters_that_cannot_be_told_apart_have_no_limits(operator):
    with pytest.warns(bh.FitWarning, match="told apart"):
        fit = bh.fit(f"demand ~ a {operator} b + c*t", BOD)
    limits = fit.confint()
    assert limits["a"] == limits["b"] == (-math.inf, math.inf)
    assert limits["c"] == pytest.approx(bh.fit("demand ~ a + c*t", BOD).confint()["c"], 1e-5)


def test_a_profile_does_not_leap_to_the_far_side_of_zero():
    # Both parameters negative and huge give the same straight line as both positive and huge.
    y = 0.5 * T + [0.2, -0.2, 0.3, 0.1, -0.3, -0.1]
    fit = bh.fit(lambda t, v, k: v * t / (k + t), T, y, [20, 40])
    assert all(0 < low < high == math.inf for low, high in fit.confint().values())


def test_exact_data_have_limits_within_rounding():
    limits = bh.fit(rise, T, rise(T, 20, 0.5), [10, 1]).confint()
    np.testing.assert_allclose(list(limits.values()), [[20, 20], [0.5, 0.5]], 1e-12)


def test_a_pickled_fit_profiles_unless_its_function_was_lost():
    fit = bh.fit("demand ~ a*(1 - exp(-k*t))", BOD, start=[20, 0.5])
    assert pickle.loads(pickle.dumps(fit)).confint() == fit.confint()
    lost = pickle.loads(pickle.dumps(bh.fit(lambda t, a: a * t, T, DEMAND)))
    with pytest.raises(bh.InputError, match="could not be stored"):
        lost.confint()


def test_a_function_of_one_parameter_has_the_image_of_its_interval():
    fit = bh.fit(rise, T, DEMAND, [20, 0.5])
    half_life, k = fit.derive("log(2)/k"), fit.params["k"]
    assert half_life.value == math.log(2) / k
    assert half_life.stderr == pytest.approx(math.log(2) / k**2 * fit.stderr["k"], rel=1e-4)
    assert half_life.interval == pytest.approx(math.log(2) / np.array(fit.confint()["k"])[::-1])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"level": 95}, "between 0 and 1"), ({"method": "x"}, "profile"), ({"names": "q"}, "'q'")],
)
def test_bad_options(options, message):
    with pytest.raises(bh.InputError, match=message):
        bh.fit(rise, T, DEMAND, [20, 0.5]).confint(**options)


def test_the_bootstrap_gives_no_limits_to_what_the_data_do_not_determine():
    x = np.linspace(0, 1, 20)
    with pytest.warns(bh.FitWarning):
        fit = bh.fit("y ~ a*b*x", {"x": x, "y": np.random.default_rng(0).normal(x, 0.1)})
    ratio, product = (fit.derive(q, method="Bootstrap", draws=200) for q in ("a/b", "a*b"))
    assert ratio.interval == (-np.inf, np.inf)
    assert pickle.loads(pickle.dumps(product)).interval == pytest.approx((0.9, 1.05), abs=0.05)
