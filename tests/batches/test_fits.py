"""A batch gives the answers of single calls, for data in every layout."""

import pickle

import numpy as np
import pandas as pd
import pytest
from batches.curves import PEAK, START, X, assert_as_single, in_python, peak, peaks, quietly
from scipy.optimize import curve_fit

import betahat as bh

SIGMA = np.linspace(0.05, 0.2, len(X))
OPTIONS = {
    "plain": {},
    "sigma": {"sigma": SIGMA},
    "weights": {"weights": SIGMA**-2},
    "covariance": {"sigma": 0.01 * 0.3 ** abs(np.subtract.outer(*[np.arange(len(X))] * 2))},
    "bounds": {"bounds": {"s": (0.9, 1.1), "c": (0, None)}},
    "fixed": {"fixed": {"c": 0.5}},
    "tied": {"fixed": {"c": "a/6"}},
    "huber": {"loss": "huber"},
    "cauchy with sigma": {"loss": "cauchy", "sigma": SIGMA},
}


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_options_work_as_in_a_single_fit(options):
    y, _ = peaks(12)
    y[1, ::4] = np.nan
    y[2, 7] += 3 * ("loss" in options)
    batch = bh.fit_many(peak, X, y, START, **options)
    assert batch.backend == "compiled"
    assert_as_single(batch, [quietly(bh.fit, peak, X, row, START, **options) for row in y], 1e-6)
    assert_as_single(batch, [batch[0], batch[1]], 1e-9)


def test_agrees_with_scipy():
    y, _ = peaks(20)
    batch = bh.fit_many(peak, X, y, START)
    for i, row in enumerate(y):
        params, covariance = curve_fit(peak, X, row, START, xtol=1e-14, ftol=1e-14)
        np.testing.assert_allclose(np.asarray(batch.params)[i], params, atol=1e-7)
        np.testing.assert_allclose(np.asarray(batch.stderr)[i] ** 2, covariance.diagonal(), 1e-4)


def test_rough_starts_lead_where_they_lead_a_single_fit():
    y, truth = peaks(60)
    starts = truth * np.random.default_rng(0).uniform(0.3, 3, truth.shape)
    batch = quietly(bh.fit_many, peak, X, y, starts, search=False)
    for i in np.flatnonzero(batch.status == "ok"):
        single = quietly(bh.fit, peak, X, y[i], starts[i], search=False)
        np.testing.assert_allclose(np.asarray(batch.params)[i], single.params, 1e-7)
    assert batch.counts["ok"] > 50


def test_everything_may_differ_by_row():
    x = X + np.random.default_rng(0).uniform(-0.5, 0.5, (8, len(X)))
    y, truth = peaks(8, x)
    x[3, 5], sigma, highs = np.nan, np.linspace(0.08, 0.12, 8), np.linspace(0.9, 1.6, 8)
    start = {"a": truth[:, 0], "m": 0, "s": 0.8}
    options = {"fixed": {"c": truth[:, 3]}, "bounds": {"s": (0, highs)}, "sigma": sigma}
    batch = bh.fit_many(peak, x, y, start, **options)
    assert not batch.notes
    own = [
        {"fixed": {"c": truth[i, 3]}, "bounds": {"s": (0, highs[i])}, "sigma": sigma[i]}
        for i in range(8)
    ]
    singles = [
        quietly(bh.fit, peak, x[i], y[i], start | {"a": truth[i, 0]}, **own[i]) for i in range(8)
    ]
    assert_as_single(batch, singles)
    assert batch.nobs[3] == len(X) - 1


def test_an_image_stack_in_any_order_and_type():
    stack = (100 * peaks(12)[0] + 50).astype(np.uint16).T.reshape(-1, 3, 4)
    start = [300, 0, 1, 100]
    batch = bh.fit_many(peak, X, np.moveaxis(stack, 0, -1), start)
    assert batch.status.shape == batch.params["m"].shape == (3, 4)
    assert batch.params["m"][2, 1] == pytest.approx(
        bh.fit(peak, X, stack[:, 2, 1], start).params["m"]
    )
    assert batch[2, -1].params["m"] == batch.params["m"][2, 3]


@pytest.mark.parametrize("layout", ["tuple", "array", "by row"])
def test_spots(layout):
    def spot(xy, a, x0, y0, w, b):
        return a * np.exp(-((xy[0] - x0) ** 2 + (xy[1] - y0) ** 2) / (2 * w**2)) + b

    grid, centres = np.indices((7, 7)), np.linspace(2.5, 3.5, 5)
    y = np.array([spot(grid, 100, c, 6 - c, 1.2, 10) for c in centres])
    x = {"tuple": tuple(grid), "array": grid, "by row": tuple(np.tile(g, (5, 1, 1)) for g in grid)}
    batch = bh.fit_many(spot, x[layout], y, [80, 3, 3, 1, 5])
    np.testing.assert_allclose(batch.params["x0"], centres, 1e-9)
    assert list(batch.outside) == ["x0", "y0"]


@pytest.mark.parametrize("loss", [None, "huber"])
def test_a_function_in_python(loss):
    y, _ = peaks(3)
    y[2] = 1 + np.random.default_rng(0).normal(0, 0.1, len(X))
    slow, fast = (
        quietly(bh.fit_many, f, X, y, START, loss=loss, search=False) for f in (in_python, peak)
    )
    assert (slow.backend, slow.notes[0].code) == ("python", "python_model")
    assert slow.status.tolist() == fast.status.tolist() == ["ok", "ok", "undetermined"]
    np.testing.assert_allclose(np.asarray(slow.stderr)[:2], np.asarray(fast.stderr)[:2], 1e-3)


def test_an_x_by_row_that_cannot_be_traced():
    def sorting(x, a, m, s, c):
        return peak(np.array(sorted(x.tolist())), a, m, s, c)

    x = X + np.linspace(0, 1, 3)[:, None]
    y, _ = peaks(3, x)
    batch = bh.fit_many(sorting, x, y, START)
    assert (batch.backend, batch.notes[0].code) == ("compiled", "one_by_one")
    assert_as_single(batch, [bh.fit(peak, x[i], y[i], START) for i in range(3)])


@pytest.fixture
def table():
    sizes, random = [25, 40, 700, 31], np.random.default_rng(1)
    labels = [("p1", 2), ("p1", 10), ("p2", 2), ("p2", 10)]
    parts = []
    for (plate, well), size in zip(labels, sizes, strict=True):
        x = np.linspace(-5, 5, size)
        y = peak(x, 3, well / 10, 1, 0.5) + random.normal(0, 0.1, size)
        parts.append(pd.DataFrame({"plate": plate, "well": well, "x": x, "y": y, "err": 0.1}))
    return pd.concat(parts).sample(frac=1, random_state=0)


def test_groups_of_unequal_size(table):
    batch = bh.fit_many(PEAK, table, by=["plate", "well"], start=START, sigma="err")
    assert batch.keys() == [("p1", 2), ("p1", 10), ("p2", 2), ("p2", 10)]
    groups = table.groupby(["plate", "well"])
    assert_as_single(batch, [bh.fit(PEAK, rows, start=START, sigma="err") for _, rows in groups])
    assert not batch.notes
    assert batch["p2", 10].nobs == 31
    assert batch.to_frame()["well"].tolist() == [2, 10, 2, 10]
    with pytest.raises(KeyError, match="not a group"):
        batch["p3", 2]


def test_a_function_whose_trace_depends_on_the_size_of_its_group(table):
    def scaled(x, a, m, s, c):
        return peak(x, a * len(x), m, s, c)

    batch = bh.fit_many(
        scaled, "x", "y", {"a": 0.1, "m": 0, "s": 1, "c": 0}, data=table, by=["plate", "well"]
    )
    np.testing.assert_allclose(batch.params["a"] * batch.nobs, 3, 0.1)


def test_starts_by_label_and_rows_with_no_label(table):
    table = table[table.plate == "p1"].astype({"well": float})
    table.iloc[0, 1] = np.nan
    with pytest.warns(bh.FitWarning, match="1 of 65 rows were left out"):
        batch = bh.fit_many(PEAK, table, by="well", start={"m": {2: 0.2}, "s": 1})
    np.testing.assert_allclose(batch.params["m"], [0.2, 1], atol=0.06)


def test_limits_and_derived_quantities_are_those_of_single_fits():
    y, _ = peaks(5, noise=0.5)
    bounds = {"c": (0.3, None)}
    batch = bh.fit_many(peak, X, y, START, bounds=bounds)
    profiles, wald, area, rate = (
        batch.confint(),
        batch.confint(0.9, "wald"),
        batch.derive("a*s*sqrt(2*pi)"),
        batch.derive(lambda s: 1 / float(s)),
    )
    for i, row in enumerate(y):
        fit = quietly(bh.fit, peak, X, row, START, bounds=bounds)
        for ours, theirs in ((profiles, fit.confint()), (wald, fit.confint(0.9, "wald"))):
            for name, limits in theirs.items():
                np.testing.assert_allclose(np.array(ours[name])[:, i], limits, 1e-4, 1e-5)
        assert area.stderr[i] == pytest.approx(fit.derive("a*s*sqrt(2*pi)").stderr)
        np.testing.assert_allclose(np.array(rate.interval)[:, i], fit.derive("1/s").interval, 1e-4)


def test_profiles_pass_where_a_straight_extrapolation_would_leave_the_domain():
    def root(t, a, shift, c):
        return a * np.sqrt(t + shift) + c

    t = np.linspace(0, 12, 64)
    y = root(t, 2, 0.3, 1) + np.random.default_rng(0).normal(0, 0.3, (6, 64))
    batch = quietly(bh.fit_many, root, t, y, [2, 0.3, 1])
    for name, limits in batch.confint().items():
        singles = [batch[i].confint(names=name)[name] for i in batch]
        np.testing.assert_allclose(np.transpose(limits), singles, atol=1e-3)


def test_a_result_outlives_its_data_and_a_pickle():
    small, large = peaks(5)[0], peaks(3000)[0]
    kept, borrowed = (bh.fit_many(peak, X, y, START) for y in (small, large))
    residuals = kept[2].residuals
    small[:], large[2], kept.params["a"][:] = 0, 0, 0
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(kept))[2].residuals, residuals)
    assert kept.params["a"].all()
    assert borrowed[3].converged
    with pytest.raises(bh.InputError, match="have been changed"):
        borrowed[2]
    local = bh.fit_many(lambda x, a, m, s, c: peak(x, a, m, s, c), X, large[:2], START)
    copy = pickle.loads(pickle.dumps(local))
    np.testing.assert_array_equal(copy.derive("a*s").stderr, local.derive("a*s").stderr)
    with pytest.raises(bh.InputError, match="could not be stored"):
        copy[0]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, np.ones(40)), {}, "For a single curve"),
        ((None, np.ones((3, 40))), {}, "needs both x and Y"),
        ((X, [X, X[1:]]), {}, "differ in length"),
        ((X, np.ones((3, 40))), {"fixed": {"c": [1, 2]}}, r"for c has shape \(2,\).* \(3,\)"),
        ((X, np.ones((40, 3))), {}, "shapes do not match"),
        ((X[:3], np.ones((5, 3))), {}, "Too few points"),
        ((X, np.ones((3, 40), complex)), {}, "real numbers"),
        ((X, np.ones((3, 40)), np.ones((2, 4))), {}, "start has shape"),
        ((X, np.ones((3, 40))), {"sigma": np.ones((2, 40))}, "sigma has shape"),
        ((X, np.ones((3, 40))), {"sigma": 0}, "sigma is zero"),
        ((X, np.ones((3, 40))), {"sigma": 1, "weights": 1}, "not both"),
        ((X, np.ones((3, 40))), {"sigma": 1, "loss": "poisson"}, "no sigma"),
        ((X, np.ones((3, 40))), {"threads": 0}, "threads is 0"),
        ((X, np.ones((3, 40))), {"executor": 4}, "executor is 4"),
        ((X, np.ones((3, 40))), {"by": "well"}, "takes columns"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(bh.InputError, match=message):
        bh.fit_many(peak, *arguments, **options)
