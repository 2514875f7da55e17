"""Curves through counts, beside the same models as generalised linear ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import poisson

import betahat as bh


@pytest.mark.parametrize("groups", [3, 30])
def test_grouped_counts_agree_with_a_poisson_regression(groups):
    run, t = np.arange(groups).repeat(12), np.tile(np.linspace(0, 4, 12), groups)
    data = {"run": run, "t": t, "n": np.random.default_rng(0).poisson((20 + run) * np.exp(-t))}
    fit = bh.fit("n ~ exp(a[run] + b*t)", data, loss="poisson")
    reference = bh.glm("n ~ 0 + factor(run) + t", data, "poisson")
    assert_allclose([fit.params, fit.stderr], [reference.params, reference.stderr], 1e-5)
    constant = bh.glm("n ~ 1", data, "poisson")
    assert fit.r2 == pytest.approx(1 - reference.deviance / constant.deviance)


def test_new_counts_have_the_quantiles_of_their_own_mean():
    t = np.linspace(0, 2, 2000)
    counts = np.random.default_rng(0).poisson(300 * np.exp(-t))
    fit = bh.fit("n ~ a*exp(-k*t)", {"t": t, "n": counts}, loss="poisson")
    mean, *limits = fit.predict([3, 5, 9], "prediction")
    assert_allclose(limits, poisson.interval(0.95, mean))


def test_a_fit_that_is_held_up_by_a_mean_of_zero_says_so():
    data = {"t": np.arange(8.0), "n": [9, 7, 4, 3, 1, 0, 0, 0]}
    with pytest.warns(bh.FitWarning, match="mean is 0, the least that it can be, at row 8"):
        line = bh.fit("n ~ a - b*t", data, loss="poisson")
    assert_allclose(line.params, [6, 6 / 7], 1e-5)  # it ends at 0, and has the counts' total
    assert not any(n.serious for n in bh.fit("n ~ a*exp(-k*t^4)", data, loss="poisson").notes)


def test_fits_to_counts_are_compared_by_their_deviances():
    t = np.linspace(0, 5, 30)
    data = {"t": t, "n": np.random.default_rng(0).poisson(30 * np.exp(-t) + 2)}
    fits = [bh.fit(f"n ~ a*exp(-k*t){more}", data, loss="poisson") for more in ("", " + c")]
    small, large = (poisson.logpmf(data["n"], fit.fitted).sum() for fit in fits)
    assert bh.compare(fits).statistic == pytest.approx(2 * (large - small))
    assert "Deviance" in fits[0].summary()
