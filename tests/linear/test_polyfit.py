import json
import re

import numpy as np
import pandas as pd
import pytest
from linear import exact
from linear.exact import digits
from numpy.testing import assert_allclose

import betahat as bh

NIST = ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius"]
NIST += [f"Wampler{k}" for k in range(1, 6)]


def test_the_textbook_line():
    fit = bh.polyfit(range(11), [2.3, 3.4, 7.6, 8.1, 9.4, 13.6, 14.5, 15.9, 18.6, 21.7, 21.8], 1)
    assert dict(fit.params) == pytest.approx({"c0": 247 / 110, "c1": 2.04}, rel=1e-15)
    assert "y ~ c0 + c1*x\n" in fit.summary()


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(shared, name):
    lines = (shared / f"nist/linear/{name}.dat").read_text().splitlines()
    certified = re.findall(r"B(\d+) +(\S+) +(\S+)", "\n".join(lines[30:55]))
    (powers, values, errors), data = np.array(certified, float).T, np.loadtxt(lines[60:])
    if name == "Longley":
        fit = bh.polyfit(data[:, 1:], data[:, 0], 1)
        assert digits(bh.lstsq(np.c_[np.ones(16), data[:, 1:]], data[:, 0]).params, values) > 13
    else:
        fit = bh.polyfit(data[:, 1], data[:, 0], exponents=powers)
    assert digits(fit.params, values) > 13
    assert digits(fit.stderr, errors) > 9


def test_a_cubic_on_julian_dates(shared):
    cases = json.loads((shared / "pitfalls/cases.json").read_text())
    case = next(case for case in cases if case["id"] == "polynomial-large-offset")
    data, expect = pd.read_csv(shared / "pitfalls" / case["csv"]), case["expect"]
    fit = bh.polyfit(data.x, data.y, 3)
    assert fit.params["c3"] == pytest.approx(expect["values"]["c3"]["value"], rel=1e-9)
    assert fit.stderr["c3"] == pytest.approx(expect["stderr"]["c3"]["value"], rel=1e-5)
    assert fit.rss == pytest.approx(expect["rss"]["value"], rel=1e-9)
    for point in expect["predict"]:
        assert fit.predict(point["x"]) == pytest.approx(point["value"], rel=1e-9)


@pytest.mark.parametrize(
    ("x", "powers"),
    [
        (np.linspace(-9, -3, 25), range(9)),
        (np.arange(40) / 32, range(19)),
        (1.7e9 + np.arange(30), range(6)),
        (np.geomspace(1e-9, 1e-3, 30), range(7)),
        (np.append(np.linspace(0, 1, 20), 1e6), range(5)),
        (np.linspace(1000, 1010, 30), [5, 1, 3]),
        (np.linspace(1000, 1010, 30), [2, 0, 1]),
        (np.linspace(-1, 1, 30), [0]),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_answer_is_the_exact_one_rounded(x, powers, weighted):
    rng = np.random.default_rng(0)
    y, weights = rng.normal(size=len(x)), rng.uniform(0.1, 10, len(x)) if weighted else None
    fit = bh.polyfit(x, y, exponents=list(powers), weights=weights)
    values, errors = exact.least_squares(exact.monomials(x, powers), y, weights)
    assert digits(fit.params, values) > (15 if np.ptp(x) < 1e6 else 14)  # a row dwarfs the rest
    assert digits(fit.stderr, errors) > 7
    assert_allclose(fit.predict(x), fit.fitted, atol=1e-14)


def test_coefficients_that_are_zero_come_out_as_zero():
    x = np.arange(100.0, 120)
    assert list(bh.polyfit(x, 3 * x**2 + 1, 4).params.values()) == [1, 0, 3, 0, 0]


@pytest.mark.parametrize("form", [np.transpose, tuple, lambda x: dict(zip("uv", x, strict=True))])
def test_several_variables(form):
    *x, y = np.random.default_rng(0).normal(size=(3, 25)) + np.array([[1e5], [-300], [0]])
    fit = bh.polyfit(form(x), y, 2)
    assert list(fit.params) == ["c0_0", "c1_0", "c0_1", "c2_0", "c1_1", "c0_2"]
    matrix = exact.monomials(np.transpose(x), [[0, 1, 0, 2, 1, 0], [0, 0, 1, 0, 1, 2]])
    assert digits(fit.params, exact.least_squares(matrix, y)[0]) > 15
    assert_allclose(fit.predict(form(x)), fit.fitted)


def test_a_table_that_lacks_lower_terms():
    x = np.random.default_rng(0).uniform(50, 51, size=(25, 3))
    table, y = [[0, 1, 2, 0, 1], [0, 0, 0, 3, 3], [1, 1, 1, 0, 0]], np.sin(x).sum(axis=1)
    fit = bh.polyfit(x, y, exponents=table)
    assert digits(fit.params, exact.least_squares(exact.monomials(x, table), y)[0]) > 15


@pytest.mark.parametrize(("powers", "aliased"), [([0, 1, 2, 3], "c3"), ([3, 2, 1, 0], "c0")])
def test_too_few_distinct_points(powers, aliased):
    with pytest.warns(bh.FitWarning, match=f"So {aliased} was left out"):
        fit = bh.polyfit([1, 1, 2, 2, 4], [1, 3, 2, 6, 5], exponents=powers)
    assert np.isnan([fit.params[aliased], fit.stderr[aliased]]).all()
    assert_allclose(np.array([[1], [2], [4]]) ** powers @ np.nan_to_num(fit.params), [2, 4, 5])


def test_correlated_noise_far_from_zero():
    t, y = np.arange(20.0), np.cos(np.arange(20))
    covariance = 0.5 ** abs(t - t[:, None])
    near = bh.lstsq(t[:, None] ** [0, 1, 2], y, sigma=covariance)
    far = bh.polyfit(t + 1e9, y, 2, sigma=covariance)
    assert_allclose([far.params["c2"], far.stderr["c2"]], [near.params["p2"], near.stderr["p2"]])
    assert_allclose([*far.fitted, far.rss], [*near.fitted, near.rss])


def test_bands_far_from_zero_survive_saving(tmp_path):
    t, y = np.arange(20.0), np.cos(np.arange(20))
    bh.polyfit(t + 1e9, y, 3).save(tmp_path / "fit.json")
    far = bh.load(tmp_path / "fit.json").predict(t[:3] + 1e9, "confidence")
    assert_allclose(
        far, bh.lstsq(t[:, None] ** range(4), y).predict(t[:3, None] ** range(4), "confidence")
    )


def test_the_vertex_of_a_parabola_far_from_zero():
    t = np.arange(20.0)
    y = (t - 8) ** 2 + np.cos(t)
    near, far = (bh.polyfit(t + offset, y, 2).derive("-c1/(2*c2)") for offset in (0, 2460000))
    assert_allclose([far.value - 2460000, far.stderr], [near.value, near.stderr], rtol=1e-5)


def test_predictions_take_the_shape_of_x():
    fit = bh.polyfit([0, 1, 2, 3], [[1, 0], [3, 1], [5, 2], [7, 3]], 1)
    assert fit.predict(10).tolist() == [21, 10]
    assert fit.predict([]).shape == (0, 2)
    assert fit.predict(np.ones((4, 5))).shape == (4, 5, 2)


def test_large_data_that_change_are_noticed():
    x = np.linspace(0, 1, 200_000)
    y = np.exp(x)
    fit = bh.polyfit(x, y, 2)
    y[5] = 0
    with pytest.raises(bh.InputError, match="changed"):
        _ = fit.residuals


@pytest.mark.parametrize(
    ("x", "degree", "message"),
    [
        ([1, 2, 3], -1, "whole number"),
        ([1, 2, 3], 1.5, "whole number"),
        ([1, 2, 3], None, "either a degree"),
        ([1, 2, 3], 10**9, "100 at most"),
        (np.ones((3, 500)), 4, "10,000 at most"),
        ([1, 2, 3], [0, 1, 1], "c1 twice"),
        ([1, 2, 3], [0, 1e30], "at most|exponent"),
        ([1, 2, 3], [[0, 1], [1, 0]], "a row for each"),
        ([1, 2, np.inf], 1, "x is infinite at row 2"),
        ([1e200, 2e200, 3e200], 2, "Change its units"),
        (([1, 2, 3], [1, 2]), 1, "different shapes"),
    ],
)
def test_bad_input(x, degree, message):
    with pytest.raises(bh.InputError, match=message):
        bh.polyfit(x, [1, 2, 4], degree)


def test_a_single_degree_is_never_taken_for_a_table_of_exponents():
    assert list(bh.polyfit([1, 2, 3, 4], [1, 4, 9, 15], np.array(2)).params) == ["c0", "c1", "c2"]
    with pytest.raises(bh.InputError, match="degree is '2'"):
        bh.polyfit([1, 2, 3, 4], [1, 4, 9, 15], "2")
