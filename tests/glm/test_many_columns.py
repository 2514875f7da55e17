"""Sparse and wide problems, against the methods for narrow ones, which are checked against R."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

import betahat as bh
from betahat.formulas import design
from betahat.inference.regression import objective
from betahat.solvers.glm import steps, wide

pytestmark = pytest.mark.filterwarnings("ignore::betahat.FitWarning")


def survey(rows, levels):
    rng = np.random.default_rng(levels)
    site, x = rng.integers(levels, size=rows), rng.normal(size=rows)
    eta = 0.4 * x + 0.3 * rng.normal(size=levels)[site]
    columns = {
        "x": x,
        "gap": np.where(np.arange(rows) % 50, rng.normal(size=rows), np.nan),
        "year": rng.integers(2000, 2012, rows),
        "w": rng.integers(0, 4, rows),
        "site": np.char.add("s", site.astype(str)),
        "region": np.char.add("r", (site // 4).astype(str)),
        "arm": rng.choice(list("abc"), rows),
        "y": eta + rng.normal(size=rows),
        "cured": rng.random(rows) < special.expit(eta),
        "count": rng.negative_binomial(3, 3 / (3 + np.exp(eta))),
    }
    return pd.DataFrame(columns).assign(rare=lambda d: d["cured"] & (site != 3) & (site != 5))


DATA = survey(600, 12)
CASES = {
    "plain": ("y ~ x*site + ordered(arm) + gap", {"weights": "w"}),
    "robust": ("cured ~ site + poly(x, 2):arm", {"family": "binomial", "robust": "HC3"}),
    "clustered": ("count ~ site + gap + offset(x)", {"family": "poisson", "cluster": "year"}),
    "probit": ("cured ~ 0 + site + x", {"family": "binomial", "link": "probit", "weights": "w"}),
    "theta": ("count ~ x + site", {"family": "negative.binomial"}),
    "nested": ("y ~ x + region + site", {}),
    "nested counts": ("count ~ x + region + site", {"family": "poisson"}),
    "empty cells": ("y ~ x + region:site - 1", {}),
    "ill-conditioned": ("y ~ year + I(year^2) + site", {"robust": True}),
    "ill-conditioned odds": ("cured ~ year + I(year^2) + site", {"family": "binomial"}),
    "separated": ("rare ~ x + site", {"family": "binomial"}),
    "penalised": ("rare ~ x + site", {"family": "binomial", "firth": True}),
    "on the edge": ("cured ~ x + site", {"family": "binomial", "link": "identity"}),
}


def everything(formula, options):
    fit = bh.glm(formula, DATA, **options)
    names = [name for name in ("x", "year", "sites3", "sites4") if name in fit.params]
    found = {
        "estimates": [fit.params, fit.stderr],
        "totals": [fit.deviance, fit.null_deviance, fit.aic, fit.dof],
        "rows": [fit.fitted, fit.leverage, fit.resid()],
        "bands": fit.predict(DATA, "confidence"),
        "components": list(fit.components(DATA).values()),
        "limits": list(fit.confint(names=names).values()),
    }
    if "firth" not in options:
        found["anova"] = fit.anova()[["df", "deviance"]]
    return found, [note.message for note in fit.notes]


@pytest.mark.parametrize("held", ["sparse", "wide"])
@pytest.mark.parametrize("case", CASES)
def test_the_results_do_not_depend_on_how_the_matrix_is_held(case, held, monkeypatch):
    expected, notes = everything(*CASES[case])
    monkeypatch.setattr(design, "is_best_sparse", lambda *_: held == "sparse")
    monkeypatch.setattr(objective, "_LARGE", 0)
    for module in (wide, steps):
        monkeypatch.setattr(module, "WIDE", 0)
    found, own_notes = everything(*CASES[case])
    assert own_notes == notes
    for name, values in expected.items():
        rtol = 1e-3 if case == "on the edge" else 1e-5 if name == "limits" else 2e-6
        assert_allclose(np.array(found[name], float), values, rtol, rtol / 10, err_msg=name)


def test_many_levels_take_memory_for_their_rows_alone(tmp_path):
    data = survey(40_000, 200)
    bh.glm("count ~ 0 + site", data[:6000], "poisson")  # so that nothing is left to import
    tracemalloc.start()
    fit = bh.glm("count ~ 0 + site", data, "poisson")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    groups = data.groupby("site")["count"]
    assert_allclose(fit.params, np.log(groups.mean()), atol=1e-9)
    assert_allclose(fit.stderr, groups.sum() ** -0.5, 1e-6)
    assert peak < 40_000 * 200 * 8 / 5
    fit.save(tmp_path / "fit.json")
    for copy in (bh.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(copy.leverage, 1 / groups.transform("size"), 1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("scale", ["1e-170", "1e160"])
def test_a_sparse_column_that_cannot_be_squared_is_refused(scale, family):
    with pytest.raises(bh.InputError, match="rescale"):
        bh.glm(f"count ~ I(x*{scale}) + site", survey(3000, 100), family)


@pytest.mark.parametrize("kind", [sparse.csc_matrix, sparse.coo_array])
def test_a_sparse_matrix_of_the_users(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12_000, 100)) * (rng.random((12_000, 100)) < 0.05)
    y = x @ rng.normal(size=100) + rng.normal(size=12_000)
    fit = bh.lm(kind(x), y)
    assert_allclose(fit.params, np.linalg.lstsq(x, y)[0], 1e-9)
    assert_allclose(
        fit.predict(kind(x[:5]), "confidence"), bh.lm(x, y).predict(x[:5], "confidence")
    )
