"""The Poisson likelihood, in a batch and in a single fit."""

import mpmath
import numpy as np
import pytest
from batches.curves import START, X, assert_as_single, in_python, peak, quietly

import betahat as bh
from betahat.models.squares.poisson import deviance_residuals

COUNTS = np.random.default_rng(0).poisson(peak(X, 12, 0.3, 1.1, 1.5), (8, len(X))).astype(float)
COUNTS[1, 4] = np.nan


@pytest.mark.parametrize("mean", [1e-9, 0.5, 2.8, 2.86, 3 - 1e-9, 3.14, 3.2, 1e6])
def test_deviance_residuals_keep_their_digits(mean):
    with mpmath.workdps(60):
        m = mpmath.mpf(mean)
        exact = float(mpmath.sign(m - 3) * mpmath.sqrt(2 * (m - 3 - 3 * mpmath.log(m / 3))))
    assert deviance_residuals(np.float64(mean), 3.0) == pytest.approx(exact, rel=1e-12, abs=1e-15)


def test_a_log_linear_model_is_the_glm(tmp_path):
    data, formula = {"x": X, "y": COUNTS[0]}, "y ~ exp(a + b*x + c*x^2)"
    glm = bh.glm("y ~ x + I(x^2)", data, family="poisson")
    fit = bh.fit(formula, data, loss="poisson")
    np.testing.assert_allclose(fit.params, glm.params, 1e-8)
    np.testing.assert_allclose(fit.cov, glm.cov, 1e-6)
    assert (fit.rss, fit.aic) == pytest.approx((glm.deviance, glm.aic))
    fit.save(tmp_path / "fit.json")
    limits = bh.load(tmp_path / "fit.json").confint()
    np.testing.assert_allclose(list(limits.values()), list(glm.confint().values()), 1e-4)
    np.testing.assert_allclose(fit.confint(method="bootstrap", draws=300)["c"], limits["c"], 0.1)


@pytest.mark.parametrize(("model", "start"), [(peak, START), (peak, None), (in_python, START)])
def test_a_batch_gives_the_answers_of_single_fits(model, start):
    batch = bh.fit_many(model, X, COUNTS, start, loss="poisson")
    singles = [bh.fit(peak, X, row, START, loss="poisson") for row in COUNTS]
    assert_as_single(batch, singles, 1e-4 if model is in_python else 1e-7)
    np.testing.assert_allclose(
        np.array(batch.confint(names="s")["s"])[:, 1], singles[1].confint()["s"], 1e-4
    )


def test_few_counts_give_no_bias():
    y = np.random.default_rng(1).poisson(peak(X, 6, 0, 1.2, 0.3), (500, len(X)))
    batch = quietly(bh.fit_many, peak, X, y, START, loss="poisson", bounds={"c": (0, None)})
    assert batch.converged.all()
    totals = peak(X, *np.asarray(batch.params).T[..., None]).sum(axis=1)
    np.testing.assert_allclose(totals, y.sum(axis=1), 1e-6)  # a property of the maximum
    assert np.std(batch.params["m"] / batch.stderr["m"]) == pytest.approx(1, abs=0.12)


def test_sparse_counts_raise_no_false_alarms():
    y = np.random.default_rng(2).poisson(peak(X, 5, 0, 0.8, 0), (20, len(X)))
    fits = [quietly(bh.fit, peak, X, row, START, loss="poisson", fixed={"c": 0}) for row in y]
    assert sum(bool(fit.notes) for fit in fits) <= 1


def test_rows_that_hold_no_peak_or_no_counts():
    y = np.array([COUNTS[0], 0 * X, np.random.default_rng(0).poisson(4, len(X)), -COUNTS[0]])
    batch = quietly(bh.fit_many, peak, X, y, START, loss="poisson")
    assert batch.status.tolist() == ["ok", "undetermined", "undetermined", "bad_data"]
    assert [batch[i].converged for i in batch] == [True, True, True, False]
    with pytest.raises(bh.InputError, match="does not hold counts"):
        bh.fit(peak, X, y[3], START, loss="poisson")
