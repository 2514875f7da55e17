"""What R made of a data set of our own. record.R wrote both."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import betahat as bh

DATA = Path(__file__).with_name("trial.csv")
RECORDED = json.loads(DATA.with_name("recorded.json").read_text())
FRAME = pd.read_csv(DATA)


def close(ours, theirs, rtol=1e-6):
    assert_allclose(np.array(ours, float), np.array(theirs, float), rtol, 1e-12)


@pytest.mark.parametrize("case", RECORDED["linear"], ids=lambda case: case["formula"])
def test_formulas(case):
    with warnings.catch_warnings(action="ignore" if None in case["estimate"] else "error"):
        fit = bh.lm(case["formula"], FRAME)
    assert list(fit.params) == case["names"]
    close(fit.params, case["estimate"], 1e-8)
    close(fit.stderr, case["se"], 1e-8)
    close([fit.aic, fit.nobs], [case["aic"], case["nobs"]], 1e-9)
    close(fit.predict(FRAME[:3]), case["predict"], 1e-8)
    if case["r2"] is not None:
        close(fit.r2, case["r2"])


@pytest.mark.parametrize(
    "data",
    [
        DATA,
        pl.read_csv(DATA, null_values="NA"),
        pl.read_csv(DATA, null_values="NA", schema_overrides={"arm": pl.Categorical}),
        FRAME.astype(object),
        FRAME.convert_dtypes(),
        FRAME.to_dict("list"),
        FRAME.to_records(index=False),
    ],
    ids=lambda data: type(data).__name__,
)
def test_every_kind_of_table_gives_the_same_fit(data):
    case = next(case for case in RECORDED["linear"] if "~ ." in case["formula"])
    fit = bh.lm(case["formula"], data)
    assert list(fit.params) == case["names"]
    close(fit.params, case["estimate"], 1e-8)


def check_rows_and_errors(make, case):
    fit = make()
    close(fit.params, case["estimate"])
    close(fit.stderr, case["se"])
    close(fit.pvalues, case["p"], 1e-4)
    close([fit.deviance, fit.aic], [case["deviance"], case["aic"]])
    for kind, expected in case["residuals"].items():
        close(fit.resid(kind)[:4], expected)
    close([fit.leverage[:4], fit.cooks_distance[:4]], [case["leverage"], case["cooks"]])
    for kind, expected in case["robust"].items():
        close(make(robust=kind).stderr, expected)
    close(make(cluster="clinic").stderr, case["clustered"])
    return fit


@pytest.mark.parametrize(
    "case", RECORDED["generalised"], ids=lambda case: "-".join(map(str, case["options"].values()))
)
def test_families_and_links(case):
    def make(**more):
        return bh.glm(case["formula"], FRAME, weights="w", **case["options"], **more)

    close(check_rows_and_errors(make, case).null_deviance, case["null_deviance"])


@pytest.mark.parametrize("case", RECORDED["thetas"], ids=lambda case: case["link"])
def test_theta(case):
    fit = bh.glm("count ~ x + old", FRAME, "negative.binomial", link=case["link"], weights="w")
    close(
        [fit.theta, fit.aic, *fit.params.values()], [case["theta"], case["aic"], *case["estimate"]]
    )


def test_weighted_linear_model():
    case, new = RECORDED["weighted"], {"x": [1.5, 5], "site": ["a", "B"]}
    fit = check_rows_and_errors(lambda **o: bh.lm("y ~ x + site", FRAME, weights="w", **o), case)
    close(list(fit.confint().values()), case["confint"])
    close(list(fit.confint(method="profile").values()), case["confint"])
    close(fit.anova()["p"][1:], case["anova"])
    close(np.transpose(fit.predict(new, "confidence")), case["confidence"])
    close(np.transpose(fit.predict(new, "prediction", weights=[2, 3])), case["prediction"])
    close(np.transpose(fit.predict(new | {"w": [2, 3]}, "prediction")), case["prediction"])
