import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from linear import exact
from linear.exact import digits
from numpy.testing import assert_allclose
from scipy import sparse, stats

import betahat as bh
from betahat.linalg.sparse import Sparse
from betahat.linalg.superlu import SparseFactor

STORAGE = pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])


def problem(rows=30, columns=4, condition=10.0, seed=0):
    rng = np.random.default_rng(seed)
    left, _, right = np.linalg.svd(rng.normal(size=(rows, columns)), full_matrices=False)
    matrix = left * np.geomspace(1, 1 / condition, min(rows, columns)) @ right
    return matrix, matrix @ rng.normal(size=columns) + 0.1 * rng.normal(size=rows)


@STORAGE
def test_a_square_system(store):
    fit = bh.lstsq(store([[1, 4], [2, 5]]), [2, -2])
    assert dict(fit.params) == {"p0": -6, "p1": 2}
    assert (fit.dof, fit.rss, fit.converged) == (0, pytest.approx(0, abs=1e-50), True)
    assert np.isnan(fit.stderr["p0"])


@STORAGE
@pytest.mark.parametrize("condition", [1, 1e3, 1e6, 1e9, 1e12])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_answer_is_the_exact_one_rounded(store, condition, weighted):
    matrix, b = problem(condition=condition)
    matrix *= [1e-40, 1, 1e7, 1e60]
    weights = np.geomspace(0.01, 100, len(b)) if weighted else None
    fit = bh.lstsq(store(matrix), b, weights=weights)
    values, errors = exact.least_squares(matrix, b, weights)
    assert digits(fit.params, values) > 15
    assert digits(fit.stderr, errors) > min(9, 14.5 - np.log10(condition))
    assert_allclose(np.sqrt(fit.cov.diagonal()), fit.stderr, rtol=1e-12)


@pytest.mark.parametrize(("a", "b"), [(1e-200, 1), (1e200, 1), (1, 1e-200), (1e200, 1e200)])
def test_units_whose_squares_are_out_of_range(a, b):
    matrix, y = problem()
    plain, scaled = bh.lstsq(matrix, y), bh.lstsq(matrix * a, y * b)
    assert_allclose(scaled.params, np.asarray(plain.params) * (b / a), rtol=1e-13)
    assert_allclose(scaled.stderr, np.asarray(plain.stderr) * (b / a), rtol=1e-9)


@STORAGE
def test_huge_weights_act_as_constraints(store):
    matrix, b = problem()
    weights = np.where(np.isin(np.arange(30), [7, 20]), 1e40, 1)
    fit = bh.lstsq(store(matrix), b, weights=weights)
    values, errors = exact.least_squares(matrix, b, weights)
    assert digits(fit.params, values) > 13
    assert digits(fit.stderr, errors) > 7


@pytest.mark.parametrize("shape", [(300, 7), (400, 120), (30_000, 5)])
@pytest.mark.parametrize("order", ["C", "F", "strided"])
def test_any_size_and_layout(shape, order):
    matrix, b = problem(*shape)
    laid = np.repeat(matrix, 2, axis=1)[:, ::2] if order == "strided" else matrix.copy(order)
    laid.setflags(write=False)
    fit = bh.lstsq(laid, b)
    assert_allclose(fit.params, np.linalg.lstsq(matrix, b)[0], rtol=1e-9)
    assert_allclose(fit.fitted, matrix @ np.asarray(fit.params), atol=1e-13)


def test_statistics_are_those_of_simple_regression():
    x, y = problem(columns=1)
    fit, known = bh.lstsq(np.c_[np.ones(30), x], y), stats.linregress(x[:, 0], y)
    assert_allclose(fit.stderr, [known.intercept_stderr, known.stderr])
    assert_allclose([fit.r2, fit.to_frame().p["p1"]], [known.rvalue**2, known.pvalue])
    loglik = stats.norm.logpdf(fit.residuals, scale=np.sqrt(fit.rss / 30)).sum()
    assert_allclose([fit.loglik, fit.aic], [loglik, 6 - 2 * loglik])


@STORAGE
def test_sigma_gives_absolute_errors(store):
    matrix, b = problem()
    sigma = np.linspace(1, 3, 30)
    fit = bh.lstsq(store(matrix), b, sigma=sigma)
    assert_allclose(fit.cov, np.linalg.inv(matrix.T / sigma**2 @ matrix))
    assert_allclose(fit.rss, np.sum((fit.residuals / sigma) ** 2))


@STORAGE
def test_correlated_noise(store):
    matrix, b = problem()
    covariance = 0.6 ** abs(np.subtract.outer(np.arange(30), np.arange(30)))
    b[0] = np.nan
    fit = bh.lstsq(store(matrix), b, sigma=covariance)
    a, inverse = matrix[1:], np.linalg.inv(covariance[1:, 1:])
    assert_allclose(fit.cov, np.linalg.inv(a.T @ inverse @ a))
    assert_allclose(fit.params, fit.cov @ a.T @ inverse @ b[1:])
    assert_allclose(fit.rss, fit.residuals[1:] @ inverse @ fit.residuals[1:])


@STORAGE
@pytest.mark.parametrize("case", ["plain", "weights", "sigma", "own weights", "missing"])
def test_each_response_is_as_if_fitted_alone(store, case):
    matrix, b = problem()
    right = np.c_[b, 1e6 * np.cos(np.arange(30)), b**2]
    scatter = np.linspace(1, 2, 90).reshape(30, 3)
    options = {case.split()[-1]: scatter if "own" in case else scatter[:, 0]}
    if case in ("plain", "missing"):
        options, right[4, 1] = {}, np.nan if case == "missing" else 0
    fit = bh.lstsq(store(matrix), right, **options)
    alone = [
        bh.lstsq(
            matrix, right[:, k], **{n: v[:, k] if v.ndim > 1 else v for n, v in options.items()}
        )
        for k in range(3)
    ]
    for name in ("params", "stderr", "fitted", "residuals"):
        expected = np.transpose([np.asarray(getattr(one, name)) for one in alone])
        assert_allclose(np.reshape(getattr(fit, name), (-1, 3)), expected, rtol=1e-10)
    for name in ("rss", "loglik", "aic", "nobs"):
        assert_allclose(getattr(fit, name), sum(getattr(one, name) for one in alone))
    assert_allclose(fit.cov[1::3, 1::3], alone[1].cov)
    assert_allclose(np.array(fit.confint()["p2"])[:, 1], alone[1].confint()["p2"])
    assert_allclose(fit.predict(matrix[:2]), fit.fitted[:2])
    band = np.array(fit.predict(None, "prediction"))[:, :, 2]
    assert_allclose(
        band, alone[2].predict(None, "prediction"), rtol=1e-2 if case == "missing" else 1e-9
    )
    assert "p3[2]" in fit.summary()


def test_responses_that_share_their_noise_have_correlated_estimates():
    matrix, b = problem()
    assert bh.lstsq(matrix, np.c_[b, -2 * b]).corr[0, 1] == pytest.approx(-1)


@STORAGE
@pytest.mark.parametrize("rows", [30, 5000])
def test_dependent_columns_are_named(store, rows):
    rng = np.random.default_rng(1)
    groups, (u, v, b) = np.eye(2)[np.arange(rows) % 2], rng.normal(size=(3, rows)).round(2)
    matrix = np.c_[np.ones(rows), groups, u, v, (u + v).round(2), np.zeros(rows), u * v]
    with pytest.warns(bh.FitWarning, match="p5 is a combination of those of p3 and p4; that of p6"):
        fit = bh.lstsq(store(matrix), b)
    kept = [0, 1, 3, 4, 7]
    reduced = bh.lstsq(matrix[:, kept], b)
    assert (fit.notes[0].code, fit.notes[0].names) == ("aliased", ("p2", "p5", "p6"))
    for name in ("params", "stderr"):
        expected = np.full(8, np.nan)
        expected[kept] = getattr(reduced, name)
        assert_allclose(getattr(fit, name), expected)
    assert fit.dof == reduced.dof
    assert_allclose(fit.derive("2*p7").stderr, 2 * reduced.stderr["p4"])
    assert_allclose(fit.predict(matrix[:3]), reduced.fitted[:3])


@STORAGE
@pytest.mark.parametrize("condition", [10, 1e8])
def test_a_wide_system_gets_its_shortest_solution(store, condition):
    matrix, b = problem(4, 9, condition)
    with pytest.warns(bh.FitWarning, match="shortest"):
        fit = bh.lstsq(store(matrix), b, sigma=1)
    assert digits(fit.params, exact.shortest(matrix, b)) > 14.5 - np.log10(condition)
    assert_allclose(fit.residuals, 0, atol=1e-15)
    assert np.isinf(fit.stderr).all()


@STORAGE
def test_a_wide_system_may_determine_some_coefficients(store):
    matrix = np.array([[1.0, 0, 0, 0], [1, 0, 0, 0], [1, 1, 1, 0]])
    with pytest.warns(bh.FitWarning, match="determine p1, p2 and p3"):
        fit = bh.lstsq(store(matrix), [1, 3, 6], sigma=1)
    assert_allclose(fit.params, [2, 2, 2, 0])
    assert_allclose(fit.stderr, [0.5**0.5, np.inf, np.inf, np.inf])
    assert (fit.dof, fit.rss) == (1, pytest.approx(2))


def test_a_large_sparse_matrix_is_never_made_dense():
    size = 40_000
    steps = sparse.eye_array(size - 1, size, k=1) - sparse.eye_array(size - 1, size)
    matrix, truth = sparse.vstack([sparse.eye_array(size), 8 * steps]), np.arange(size) % 17 + 1.0
    assert digits(bh.lstsq(matrix, matrix @ truth).params, truth) > 15


def test_errors_from_a_sparse_factor_are_those_of_the_dense_inverse():
    side = 36
    steps, same = sparse.csr_array(np.diff(np.eye(side), axis=0)), sparse.eye_array(side)
    blocks = [sparse.kron(steps, same), sparse.kron(same, steps), sparse.eye_array(side**2) / 9]
    matrix = sparse.vstack(blocks) @ sparse.diags_array(np.geomspace(1, 1e4, side**2))
    gram, rows = (matrix.T @ matrix).tocsr(), sparse.csr_array(matrix)[::7]
    factor = SparseFactor(Sparse.of_scipy(matrix.tocsr()), gram)
    expected = (rows @ np.linalg.inv(gram.toarray()) @ rows.T).diagonal()
    assert_allclose(factor.variances(Sparse.of_scipy(rows)), expected, rtol=1e-9)


@pytest.mark.parametrize("redundant", [False, True])
def test_a_scattered_sparse_matrix_gives_the_dense_results(redundant):
    rng = np.random.default_rng(0)
    matrix, b = rng.normal(size=(2000, 520)) * (rng.random((2000, 520)) < 0.02), rng.random(2000)
    matrix[:, 3] = 0
    matrix[:, 9] = matrix[:, 1] - matrix[:, 2] if redundant else 1e9
    with pytest.warns(bh.FitWarning, match="p3 is zero"):
        stored, full = (bh.lstsq(a, b) for a in (sparse.csr_array(matrix), matrix))
    assert_allclose(stored.params, full.params, rtol=1e-15)
    assert_allclose(stored.stderr, full.stderr, rtol=1e-9)


def test_one_repeated_column_among_many_orthogonal_ones():
    columns = sparse.vstack([sparse.eye_array(2000)] * 3).tocsc()
    with pytest.warns(bh.FitWarning, match="p2000 is a multiple of that of p7"):
        fit = bh.lstsq(sparse.hstack([columns, 0.1 * columns[:, [7]]]), np.arange(6000))
    assert fit.params["p7"] == 2007


@STORAGE
def test_rows_that_are_missing_or_weightless_are_left_out(store):
    matrix, b = problem()
    expected, weights = bh.lstsq(matrix[3:], b[3:]), np.ones(30)
    matrix[0, 1], b[1], b[2], weights[2] = np.nan, np.nan, 1e30, 0
    fit = bh.lstsq(store(matrix), b, weights=weights)
    assert_allclose(
        [fit.params, fit.stderr], [np.array(expected.params), np.array(expected.stderr)]
    )
    assert_allclose(fit.fitted, matrix @ np.asarray(fit.params))
    assert (fit.nobs, fit.notes[0].code) == (27, "missing_data")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_names_the_parameters(frame):
    fit = bh.lstsq(frame({"one": [1, 1, 1], "t": [0.0, 1, 2]}), [1, 3, 5])
    assert dict(fit.params) == {"one": 1, "t": 2}
    assert fit.predict(frame({"t": [10.0], "one": [1.0]})) == [21]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([[1, 2], [3, 4]], [1, 2, 3]), {}, r"A has 2 rows.*not \(3,\)"),
        (([[1, 2], [3, np.inf]], [1, 2]), {}, "A is infinite at row 1"),
        (([1, 2], [np.inf, 2]), {}, "b is infinite at row 0"),
        (([1j, 2], [1, 2]), {}, "complex"),
        (([[1, 2], [3]], [1, 2]), {}, "real numbers"),
        (([], []), {}, "no data"),
        ((np.ones((2, 0)), [1, 2]), {}, "at least one column"),
        (([1, 2], [np.nan, np.nan]), {}, "No row is left"),
        (([1, 2], [1, 2]), {"sigma": [1, 0]}, "sigma is zero at row 1"),
        (([1, 2], [1, 2]), {"sigma": 1e-200}, "too small to square"),
        (([1, 2], [1, 2]), {"sigma": 1, "weights": 1}, "not both"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(bh.InputError, match=message):
        bh.lstsq(*arguments, **options)


@STORAGE
def test_a_result_outlives_its_data_and_can_be_stored(store, tmp_path):
    matrix, b = problem()
    fit, first = bh.lstsq(store(matrix), b), matrix[0].copy()
    report = bh.lstsq(store(matrix), b).summary()
    matrix[:], b[:] = 0, 0
    fit.save(tmp_path / "fit.json")
    for copy in (fit, pickle.loads(pickle.dumps(fit)), bh.load(tmp_path / "fit.json")):
        assert copy.summary() == report
        assert copy.predict(first) == pytest.approx(fit.fitted[0])


@STORAGE
def test_bands_and_profiles_are_those_of_the_covariance(store):
    matrix, b = problem()
    fit = bh.lstsq(store(matrix), b)
    value, _, high = fit.predict(None, "prediction")
    variances = np.einsum("ij,jk,ik->i", matrix, fit.cov, matrix) + fit.rss / 26
    assert_allclose(high - value, stats.t.ppf(0.975, 26) * np.sqrt(variances))
    assert_allclose(fit.confint(method="profile")["p1"], fit.confint()["p1"], rtol=1e-5)
    assert_allclose(fit.derive("p0 + p1").stderr ** 2, fit.cov[:2, :2].sum())


@STORAGE
def test_the_likelihood_away_from_the_estimates(store):
    matrix, b = problem()
    objective, point = bh.lstsq(store(matrix), b, sigma=2)._estimate.objective, [1.0, 2, 3, 4]
    expected = stats.norm.logpdf(b, matrix @ point, 2).sum()
    assert objective.log_likelihood(point, 1.0) == pytest.approx(expected)


def test_the_bootstrap_agrees_with_students_t():
    fit = bh.lstsq(*problem(rows=200))
    resampled = fit.confint(method="bootstrap")["p1"]
    assert_allclose(resampled, fit.confint()["p1"], atol=0.4 * fit.stderr["p1"])


def test_a_sum_that_was_saved_with_fifteen_digits_is_dependent():
    matrix, b = problem(columns=2)
    saved = np.char.mod("%.15g", np.c_[matrix, matrix.sum(axis=1)]).astype(float)
    with pytest.warns(bh.FitWarning, match="p2 was left out"):
        bh.lstsq(saved, b)


def test_a_prediction_that_the_data_do_not_determine_has_an_infinite_band():
    with pytest.warns(bh.FitWarning, match="p1 is a multiple of that of p0"):
        fit = bh.lstsq([[1, 2], [2, 4], [3, 6]], [1, 2, 4])
    assert np.isinf(fit.predict([[4, 8], [4, 7]], "confidence")[2]).tolist() == [False, True]


def test_predictions_at_sparse_rows_never_make_them_dense():
    size = 60_000  # whose square would take 29 GB
    identity = sparse.eye_array(size, format="csr")
    fit = bh.lstsq(sparse.vstack([identity, identity]), np.arange(2.0 * size), sigma=1)
    value, _, high = fit.predict(identity, interval="confidence")
    assert value == pytest.approx(np.arange(size) + size / 2)
    assert high - value == pytest.approx(1.959963985 / np.sqrt(2))


@pytest.mark.filterwarnings("ignore::betahat.FitWarning")
@pytest.mark.parametrize("shape", [(30, 4), (3, 4), (3000, 1300)])
@pytest.mark.parametrize("aliased", [False, True])
def test_sparse_and_dense_rows_have_the_same_bands(shape, aliased):
    rng = np.random.default_rng(0)
    a = rng.normal(size=shape) * (rng.random(shape) < max(0.01, 3 / shape[1]))
    a[:, -1] *= not aliased
    fit = bh.lstsq(sparse.csr_array(a), rng.normal(size=shape[0]), sigma=1)
    new = np.vstack([a, np.ones(shape[1])])
    for_sparse = np.array(fit.predict(sparse.csr_matrix(new), interval="confidence"))
    assert for_sparse[:, -5:] == pytest.approx(np.array(fit.predict(new[-5:], "confidence")))
    assert np.isinf(for_sparse[2, -1]) == (aliased or shape[0] < shape[1])


def test_a_dict_of_columns_and_a_sparse_vector():
    fit = bh.lstsq({"one": 1, "x": [0, 1, 2]}, [1, 3, 5])
    assert dict(fit.params) == {"one": 1, "x": 2}
    assert fit.predict({"x": 3, "one": 1}) == 7
    assert bh.lstsq(sparse.coo_array(np.array([1.0, 0, 2])), [2, 0, 4]).params["p0"] == 2
