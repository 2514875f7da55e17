import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import betahat as bh

DECAY = "y ~ a[run]*exp(-k*t) + c[run]"


def decays(groups, rows=12, seed=0):
    generator = np.random.default_rng(seed)
    run = generator.permutation(np.arange(groups).repeat(rows))
    t = generator.uniform(0, 5, len(run))
    a, c = generator.uniform(1, 9, groups), generator.normal(size=groups)
    y = a[run] * np.exp(-0.7 * t) + c[run] + generator.normal(0, 0.1, len(run))
    return {"run": run, "t": t, "y": y, "w": generator.uniform(0.5, 2, len(run))}


def dense(data, **options):
    """The same fit by the ordinary solver, with arrays of parameters."""
    run, ones = data["run"], np.ones(data["run"].max() + 1)
    start = {"a": ones, "k": 1, "c": 0 * ones}
    return bh.fit(
        lambda t, a, k, c: a[run] * np.exp(-k * t) + c[run], data["t"], data["y"], start, **options
    )


@pytest.mark.parametrize("groups", [3, 30])
@pytest.mark.parametrize("scatter", [None, "sigma", "weights"])
def test_a_grouped_formula_agrees_with_arrays_of_parameters(groups, scatter):
    data = decays(groups)
    data["y"][5] = math.nan
    options = {scatter: data["w"]} if scatter else {}
    fit, same = bh.fit(DECAY, data, **options), dense(data, **options)
    np.testing.assert_allclose(fit.params, same.params, 1e-7, 1e-8)
    np.testing.assert_allclose(fit.stderr, same.stderr, 1e-7)
    np.testing.assert_allclose(fit.cov, same.cov, 1e-6, 1e-12)
    np.testing.assert_allclose(fit.fitted, same.fitted, 1e-6, 1e-8)
    assert (fit.dof, fit.aic) == (same.dof, pytest.approx(same.aic))
    limits, expected = fit.confint(names=["k", "a[1]"]), same.confint(names=["k", "a[1]"])
    np.testing.assert_allclose(list(limits.values()), list(expected.values()), 1e-5)
    np.testing.assert_allclose(
        fit.predict(None, "confidence"), same.predict(None, "confidence"), 1e-6, 1e-8
    )


def test_groups_go_by_their_labels():
    data = pd.DataFrame(decays(3))
    data["run"] = np.array(["wild type", "B", "a"])[data["run"]]
    fit = bh.fit(DECAY, data, start={"a": {"a": 1, "B": 2, "wild type": 3}}, fixed={"c": [0, 1, 2]})
    assert list(fit.to_frame().index[:4]) == ["a[a]", "a[B]", "a[wild type]", "k"]
    a = fit.params["a"]
    assert fit.derive("a[wild type]/a[B]").value == a[2] / a[1]
    np.testing.assert_allclose(fit.predict({"t": [0, 0], "run": ["B", "a"]}), [a[1] + 1, a[0]])
    np.testing.assert_allclose(fit.predict(data), fit.fitted)
    with pytest.raises(bh.InputError, match="'C' for run"):
        fit.predict({"t": 0, "run": "C"})


def test_two_grouping_columns_and_a_tie():
    data = decays(30)
    data["batch"] = np.arange(360) % 4
    formula = "y ~ a[run]*exp(-k[batch]*t) + c[run]"
    fit = bh.fit(formula, data, fixed={"c": "a/10"})
    same = bh.fit(formula, data, start=fit.params, fixed={"c": "a/10"}, jacobian="finite")
    np.testing.assert_allclose(fit.params, same.params, 1e-5)
    np.testing.assert_allclose(fit.stderr, same.stderr, 1e-4)
    np.testing.assert_allclose(fit.stderr["c"], fit.stderr["a"] / 10)


def test_a_group_with_too_few_rows_spoils_no_other():
    data = decays(30)
    data["y"][np.flatnonzero(data["run"] == 4)[1:]] = math.nan
    with pytest.warns(bh.FitWarning, match=r"a\[4\] and c\[4\]"):
        fit = bh.fit(DECAY, data)
    data["y"][data["run"] == 4] = math.nan
    without = bh.fit(DECAY, data)
    np.testing.assert_allclose(np.delete(fit.stderr["a"], 4), without.stderr["a"], 1e-6)
    assert (fit.stderr["a"][4], fit.dof) == (math.inf, without.dof)


def test_bounds_hold_in_every_group():
    data = decays(30)
    with pytest.warns(bh.FitWarning, match="bound"):
        fit, same = (
            f(data, bounds={"c": (0, None)}) for f in (lambda d, **o: bh.fit(DECAY, d, **o), dense)
        )
    np.testing.assert_allclose(fit.params, same.params, 1e-7, 1e-8)


def test_shared_parameters_that_cannot_be_told_apart_are_named():
    with pytest.warns(bh.FitWarning, match="told apart"):
        fit = bh.fit("y ~ a[run]*exp(-k*t) + c[run] + d", decays(20))
    assert fit.stderr["d"] == math.inf > fit.stderr["k"]


def test_a_group_in_another_valley_is_found():
    generator = np.random.default_rng(0)
    run, x = np.arange(20).repeat(50), np.tile(np.linspace(0, 10, 50), 20)
    centers = np.r_[1.5, 8.5, generator.normal(5, 0.2, 18)]
    y = 3 * np.exp(-((x - centers[run]) ** 2) / 0.3) + generator.normal(0, 0.05, 1000)
    formula, data = "y ~ a[run]*exp(-(x - c[run])^2/w)", {"run": run, "x": x, "y": y}
    for start in (None, {"a": 1, "c": 5, "w": 1}):
        np.testing.assert_allclose(bh.fit(formula, data, start=start).params["c"], centers, 0, 0.03)
    with pytest.warns(bh.FitWarning, match="structure"):
        bh.fit("y ~ a[run] + c[run]*x", data)


def test_thousands_of_groups():
    fit = bh.fit(DECAY, decays(5000))
    assert abs(fit.params["k"] - 0.7) < 3 * fit.stderr["k"] < 0.003
    assert fit.noise == pytest.approx(0.1, rel=0.02)


def test_a_stored_fit_keeps_its_groups(tmp_path):
    fit = bh.fit(DECAY, decays(20))
    fit.save(tmp_path / "fit.json")
    for other in (bh.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert other.summary() == fit.summary()
        assert other.confint(names="k") == fit.confint(names="k")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a[day]*t", {}, "'day', in square brackets, must be a column"),
        ("y ~ a[run]*t + a", {}, "different things"),
        ("y ~ t[run]*k", {}, "also a column"),
        (DECAY, {"start": {"a": [1, 2]}}, "one for each of the groups"),
        (DECAY, {"start": {"a": {0: 1}}}, "no value for 1 and 2"),
        (DECAY, {"start": {"a[run]": 1}}, "write 'a'"),
        (DECAY, {"fixed": {"k": "a"}}, r"Write k\[run\]"),
        ("y ~ log(a[run] - t)", {"start": {"a": 1}, "search": False}, "NaN"),
    ],
)
def test_bad_input(formula, options, message):
    with pytest.raises(bh.InputError, match=message):
        bh.fit(formula, decays(3), **options)


def test_a_prediction_band_takes_the_sigma_of_its_own_group():
    data = decays(3)
    sigma = 0.1 * (1 + data["run"] / 10)
    fit, new = bh.fit(DECAY, data, sigma=sigma), {"t": [1, 2], "run": [2, 0]}
    np.testing.assert_allclose(
        fit.predict(new, "prediction"), fit.predict(new, "prediction", sigma=[0.12, 0.1])
    )


def test_many_groups_need_no_matrix_of_all_their_parameters(tmp_path):
    data = decays(3000, rows=5)
    tracemalloc.start()
    fit = bh.fit(DECAY + " + b[run]*t", data, fixed={"b": "a/1000"})
    fit.confint(names="k"), fit.predict(None, "confidence"), fit.derive("a[1]/a[2]")
    fit.save(tmp_path / "fit.json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2
    np.testing.assert_allclose(fit.stderr["b"], fit.stderr["a"] / 1000, 1e-6)


def test_many_groups_are_saved_with_the_factor_of_their_covariance(tmp_path):
    fit = bh.fit(DECAY, decays(20))
    fit.save(tmp_path / "fit.json")
    np.testing.assert_array_equal(bh.load(tmp_path / "fit.json").cov, fit.cov)
