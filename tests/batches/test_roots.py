"""`solve_many` against exact roots."""

import math

import numpy as np
import pandas as pd
import pytest
from batches.curves import quietly

import betahat as bh

A = np.linspace(1, 5, 6)


def kepler(anomaly, e, mean):
    return anomaly - e * np.sin(anomaly) - mean


def circle_and_line(p, radius, slope):
    return [p[0] ** 2 + p[1] ** 2 - radius**2, p[1] - slope * p[0]]


@pytest.mark.parametrize("start", [[1, 1], np.ones(2), np.ones((6, 2)), [A, 1]])
def test_a_vector_of_unknowns(start):
    batch = bh.solve_many(circle_and_line, start, args=(A, 0.75))
    np.testing.assert_allclose(np.asarray(batch.params), np.outer(A, [0.8, 0.6]), 1e-14)
    assert (batch.backend, batch.notes) == ("compiled", ())
    np.testing.assert_allclose(batch[4].params, np.asarray(batch.params)[4], 1e-14)
    np.testing.assert_allclose(batch.derive("p1/p0").value, 0.75)


def test_among_many_roots_each_row_finds_that_of_a_single_call():
    def waves(p, a, b):
        return [np.sin(p[0]) + p[1] ** 2 / 5 - a, np.cos(p[1]) + p[0] / 3 - b]

    random = np.random.default_rng(0)
    starts, args = random.uniform(-4, 4, (300, 2)), random.uniform(0, 1, (2, 300))
    batch = bh.solve_many(waves, starts, args=tuple(args))
    singles = [bh.solve(waves, starts[i], args=tuple(args[:, i])).params for i in range(300)]
    np.testing.assert_allclose(np.asarray(batch.params), singles, 1e-10)


def test_as_many_rows_as_unknowns():
    batch = bh.solve_many(circle_and_line, np.ones(2), args=(A[:2], 0.75))
    np.testing.assert_allclose(batch.params["p0"], 0.8 * A[:2])


def test_constants_broadcast_and_starts_go_by_row():
    e, exact = np.linspace(0, 0.95, 4)[:, None], np.linspace(0.1, 3, 5)
    mean = exact - e * np.sin(exact)
    for start in (1.0, mean, {"anomaly": mean}):
        batch = bh.solve_many(kepler, start, args=(e, mean))
        np.testing.assert_allclose(np.reshape(batch.params, (4, 5)), [exact] * 4, 1e-13)


def test_a_matrix_for_each_row():
    random = np.random.default_rng(0)
    matrices, sides = random.normal(size=(7, 3, 3)), random.normal(size=(7, 3))
    batch = bh.solve_many(lambda x, m, b: m @ x - b, [0, 0, 0], args=(matrices, sides))
    exact = np.linalg.solve(matrices, sides[..., None])[..., 0]
    np.testing.assert_allclose(np.asarray(batch.params), exact, 1e-10)


@pytest.mark.parametrize("shape", [(4,), (2, 2)])
def test_a_vector_for_each_row(shape):
    squares = np.arange(1.0, 13).reshape(*shape, 3)
    batch = bh.solve_many(lambda p, a: p**2 - a, [1, 1, 1], args=(squares,))
    np.testing.assert_allclose(np.asarray(batch.params), np.sqrt(squares), strict=True)


def test_text_with_bounds():
    batch = bh.solve_many("x^2 = a", {"x": -1}, args={"a": A}, bounds={"x": (None, 0)})
    np.testing.assert_allclose(batch.params["x"], -np.sqrt(A), 1e-15)
    assert list(batch.to_frame()) == ["row", "status", "x", "rss"]


@pytest.mark.parametrize("f", ["x^2 = a", lambda x, a: x**2 - a])
def test_constants_by_name_from_a_frame(f):
    batch = bh.solve_many(f, {"x": 1}, args=pd.DataFrame({"a": A}))
    np.testing.assert_allclose(batch.params["x"], np.sqrt(A), 1e-15)
    assert not batch.notes


def test_integers_may_index_and_a_masked_constant_is_missing():
    batch = bh.solve_many(lambda x, i: x - A[i], 1.0, args=(np.array([4, 0, 2]),))
    np.testing.assert_allclose(batch.params["p0"], A[[4, 0, 2]], 1e-15)
    batch = quietly(bh.solve_many, lambda x, a: x - a, 1.0, args=(np.ma.masked_equal(A[:2], 1),))
    assert batch.status.tolist() == ["bad_start", "ok"]


@pytest.mark.parametrize("convert", [lambda a: a, float])
def test_a_line_of_roots_is_undetermined_and_a_double_root_is_not(convert):
    def system(x, y, a, b):
        return [x + y - 1, convert(a) * (x - 3) + b * (x - 3) ** 2 + 2 * (x + y - 1)]

    batch = quietly(bh.solve_many, system, {"x": 1, "y": 1}, args=([1, 0, 0], [0, 0, 1]))
    assert batch.status.tolist() == ["ok", "undetermined", "ok"]
    np.testing.assert_allclose(batch.params["x"] + batch.params["y"], 1)
    assert batch[1].notes[0].code == "not_identifiable"


@pytest.mark.parametrize("cosh", [np.cosh, math.cosh])
def test_rows_with_no_root(cosh):
    with pytest.warns(bh.FitWarning, match="Of 4 systems"):
        batch = bh.solve_many(lambda x, a: cosh(x) - a, 1.0, args=(np.array([2, 0.5, np.nan, 3]),))
    assert batch.status.tolist() == ["ok", "no_root_found", "bad_start", "ok"]
    np.testing.assert_allclose(batch.params["p0"], [math.acosh(2), np.nan, np.nan, math.acosh(3)])
    assert batch[1].notes[0].code == "no_root_found"
    assert "no_root_found" in str(batch)


@pytest.mark.parametrize(
    ("start", "args", "message"),
    [
        ([1, 1], (A, A[:3]), "differ in length"),
        (1.0, (1, 2), "For one system"),
        ([1, 1, 1], (A, 1), "one value for each"),
    ],
)
def test_bad_input(start, args, message):
    with pytest.raises(bh.InputError, match=message):
        quietly(bh.solve_many, circle_and_line, start, args=args)
