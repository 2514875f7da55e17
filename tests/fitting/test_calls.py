"""What a caller may pass, what is refused, and what happens to exceptions and results."""

import _thread
import math
import pickle
import threading
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import betahat as bh

T = np.linspace(0, 8, 30)
Y = 4 * np.exp(-0.7 * T) + np.random.default_rng(2).normal(0, 0.05, 30)


def decay(t, a, k):
    return a * np.exp(-k * t)


@pytest.fixture(scope="module")
def reference():
    return bh.fit(decay, T, Y, start=[3, 1])


@pytest.mark.parametrize(
    "kind", [list, tuple, pd.Series, pl.Series, lambda v: np.repeat(v, 2)[::2]]
)
def test_any_sequence_is_data(reference, kind):
    assert_allclose(bh.fit(decay, kind(T), kind(Y), start=[3, 1]).params, reference.params, 1e-10)


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame])
def test_a_formula_gives_what_the_function_gives(reference, kind):
    fit = bh.fit("y ~ a*exp(-k*t)", kind({"t": T, "y": Y}), start={"k": 2})
    assert_allclose(fit.cov, reference.cov, rtol=1e-8)
    assert_allclose(fit.predict(kind({"t": T[:3]})), reference.fitted[:3], rtol=1e-9)
    by_name = bh.fit(decay, "t", "y", data=kind({"t": T, "y": Y}), start=[3, 1])
    assert_allclose(by_name.params, reference.params, rtol=1e-10)


@pytest.mark.parametrize("jacobian", [None, "finite"])
def test_rows_with_missing_values_are_left_out_and_reported(jacobian):
    t, y, sigma = T.copy(), Y.copy(), np.full(30, 0.05)
    t[3] = y[7] = sigma[20] = np.nan
    fit = bh.fit(decay, t, y, start=[3, 1], sigma=sigma, jacobian=jacobian)
    kept = np.delete(np.arange(30), [3, 7, 20])
    assert_allclose(fit.cov, bh.fit(decay, T[kept], Y[kept], [3, 1], sigma=0.05).cov, rtol=1e-5)
    assert (fit.nobs, fit.notes[0].code) == (27, "missing_data")
    assert "y is missing at index 7" in fit.summary()


def test_a_model_sees_all_of_x_even_where_y_is_missing():
    y = np.where(T < 1, np.nan, 2 * (T - T.mean()))
    fit = bh.fit(lambda t, a, b: a + b * (t - t.mean()), T, y, start=[1, 1])
    assert_allclose(fit.params, [0, 2], atol=1e-12)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": Y[:-1]}, "y has 29 values, but t has 30"),
        ({"x": T[:1], "y": Y[:1]}, "Too few rows: 1 cannot determine the 2 parameters a and k"),
        ({"x": [], "y": []}, "Too few rows"),
        ({"y": np.full(30, np.nan)}, "Too few rows"),
        ({"y": np.r_[np.inf, Y[1:]]}, "y is infinite at index 0"),
        ({"y": ["a"] * 30}, "y must be real numbers"),
        ({"start": {"a": 1, "kk": 1}}, "start names 'kk', but the model's parameters are a and k"),
        ({"start": [1, 2, 3]}, "start has 3 values"),
        ({"start": [1, np.nan]}, "start of k is nan"),
        ({"start": [1, "x"]}, "must be a real number"),
        ({"fixed": ["k"]}, "fixed must give values by name"),
        ({"fixed": {"k": None}}, "fixed value of k must be a real number"),
        ({"nu": "ten"}, "must be numbers"),
        ({"jacobian": np.ones((30, 2))}, "jacobian is array"),
        ({"model": lambda t, a, k: (a, k * t)}, "np.hstack"),
        ({"fixed": {"b": 1}}, "fixed names 'b'"),
        ({"fixed": {"a": 1, "k": 1}}, "no free parameters"),
        ({"bounds": {"b": (0, 1)}}, "bounds names 'b'"),
        ({"bounds": {"k": (2, 3)}}, "start of k, 1.0, is outside its bounds"),
        ({"bounds": {"k": (3, 2)}}, "cannot lie between"),
        ({"bounds": {"k": 0}}, "bounds must look like"),
        ({"sigma": np.r_[1, 0, np.ones(28)]}, "sigma is zero at index 1"),
        ({"sigma": -1}, "sigma is negative"),
        ({"sigma": np.ones(5)}, "sigma has shape"),
        ({"sigma": np.ones((30, 30))}, "not positive definite"),
        ({"sigma": 1, "weights": 1}, "not both"),
        ({"method": "simplex"}, "must be one of"),
        ({"jacobian": "exact"}, "jacobian is 'exact'"),
        ({"model": lambda t, a, k: a * np.log(t - k)}, r"NaN at the starting values \(a = 3 and k"),
        ({"model": lambda t, a, k: None}, "returned None"),
        ({"model": lambda t, a, k: a * np.exp(1j * k * t)}, "complex"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises(bh.InputError, match=message):
        bh.fit(**{"model": decay, "x": T, "y": Y, "start": [3, 1], **changes})


@pytest.mark.parametrize("calls", [0, 5])
@pytest.mark.parametrize("error", [ZeroDivisionError("mine"), KeyboardInterrupt()])
def test_the_functions_own_exception_arrives_unchanged(error, calls):
    made = []

    def model(t, a, k):
        made.append(1)
        if len(made) > calls:
            raise error
        return decay(t, a, float(k))

    with pytest.raises(type(error)) as caught:
        bh.fit(model, T, Y, start=[3, 1])
    assert caught.value is error


def test_ctrl_c_stops_a_long_compiled_fit(reference):
    x = np.linspace(1, 2, 200_000)
    timer = threading.Timer(0.3, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        bh.fit(lambda x, *c: np.polyval(c, x), x, np.exp(x), [1] * 4, method="gradient")
    timer.join()


def test_a_step_to_where_a_python_float_turns_complex_is_rejected():
    fit = bh.least_squares(lambda p: [float(p[0]) ** 0.5 - 0.1], [4], method="gauss-newton")
    assert fit.params["p0"] == pytest.approx(0.01)


def test_a_list_as_start_needs_a_function_of_one_vector():
    with pytest.raises(bh.InputError, match=r"takes \(a, k\), but start is not a dict"):
        bh.least_squares(lambda a, k: Y - decay(T, a, k), [3, 1])


def test_a_formula_takes_one_start_for_each_parameter():
    with pytest.raises(bh.InputError, match="a is given 2 values"):
        bh.fit("y ~ a*exp(-k*t)", {"t": T, "y": Y}, start={"a": [1, 2]})


def test_the_callback_sees_each_step_and_can_stop_the_fit(reference):
    seen = []
    fit = bh.fit(decay, T, Y, start=[3, 1], callback=seen.append)
    assert [step.lambda_ for step in seen] == [step.lambda_ for step in fit.history]
    assert_array_equal(fit.params, reference.params)
    with pytest.warns(bh.FitWarning, match="callback stopped"):
        stopped = bh.fit(decay, T, Y, start=[3, 1], callback=lambda step: True)
    assert (stopped.converged, stopped.rss) == (False, seen[0].cost)


def test_running_out_of_steps_gives_the_best_point():
    with pytest.raises(bh.ConvergenceError, match="did not converge in 2 steps") as caught:
        bh.fit(decay, T, Y, start=[0.1, 5], max_steps=2)
    assert caught.value.result.rss < np.sum((Y - decay(T, 0.1, 5)) ** 2)
    assert "NOT CONVERGED" in str(caught.value.result)


def test_a_function_that_cannot_be_traced_says_why(reference):
    fit = bh.fit(lambda t, a, k: [a * math.exp(-k * u) for u in t], T, Y, start=[3, 1])
    assert fit.backend == "python"
    assert "`math`" in fit.notes[0].message
    assert_allclose(fit.params, reference.params, rtol=1e-6)


def test_a_changed_closure_is_never_stale():
    settings = {}

    def model(t, a, k):
        return settings["gain"] * a * settings["shape"](-k * t)

    for gain, shape, k in ((1, np.exp, 0.7), (2, np.exp, 0.7), (2, np.exp2, 0.7 / np.log(2))):
        settings.update(gain=gain, shape=shape)
        assert_allclose(bh.fit(model, T, decay(T, 4, 0.7), start=[3, 1]).params, [4 / gain, k])


@pytest.mark.parametrize("jacobian", [None, "finite"])
def test_a_function_may_overwrite_its_x(reference, jacobian):
    def model(t, a, k):
        t *= 2
        return decay(t, a, k / 2)

    t = T.copy()
    assert_allclose(bh.fit(model, t, Y, [3, 1], jacobian=jacobian).params, reference.params, 1e-6)
    assert_array_equal(t, T)


def test_a_result_outlives_its_arrays(reference):
    t, y = T.copy(), Y.copy()
    fit = bh.fit(decay, t, y, start=[3, 1])
    t[:] = y[:] = fit.fitted[:] = 0
    assert_array_equal(fit.residuals, reference.residuals)


def test_large_data_are_not_copied_and_a_change_is_noticed(reference):
    t = np.linspace(0, 8, 10**6)
    y = decay(t, 4, 0.7) + np.random.default_rng(0).normal(0, 0.05, t.size)
    bh.fit(decay, t, y, start=[3, 1])  # loads what a large fit needs
    tracemalloc.start()
    fit = bh.fit(decay, t, y, start=[3, 1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 10
    y[5] += 1
    with pytest.raises(bh.InputError, match="changed since"):
        _ = fit.residuals


def test_pickling_keeps_the_result_and_drops_only_what_it_must(reference):
    formula = bh.fit("y ~ a*exp(-k*t)", {"t": T, "y": Y})
    local = bh.fit(lambda t, a, k: decay(t, a, k), T, Y, start=[3, 1])
    for fit in (formula, local):
        assert pickle.loads(pickle.dumps(fit)).summary() == fit.summary()
    assert pickle.loads(pickle.dumps(formula)).predict([1.0]) == formula.predict([1.0])
    with pytest.raises(bh.InputError, match="could not be"):
        pickle.loads(pickle.dumps(local)).predict([1.0])


def test_with_no_degrees_of_freedom_errors_are_nan():
    with pytest.warns(bh.FitWarning, match="as many parameters as rows"):
        fit = bh.fit(decay, [0, 1], [2, 1], start=[3, 1])
    assert_allclose(fit.params, [2, np.log(2)])
    assert np.isnan(fit.stderr).all()
