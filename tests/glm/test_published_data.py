"""Every field of the fits that R recorded for its own data sets."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import betahat as bh


def close(ours, theirs, rtol=1e-6, atol=0.0):
    theirs = np.array(np.nan if theirs is None else theirs, float)
    assert_allclose(np.array(ours, float), theirs, rtol, atol)


def fit_case(shared, case, **options):
    data = pd.read_csv(shared / "glm" / case["data"], dtype=dict.fromkeys(case["factors"], str))
    for name, factor in case["factors"].items():
        data[name] = pd.Categorical(data[name], factor["levels"], factor["ordered"])
    options |= {key: case[key] for key in ("family", "link", "variance", "weights")}
    with warnings.catch_warnings(action="ignore" if None in case["estimate"] else "error"):
        return bh.glm(case["formula"], data, **options)


@pytest.fixture(scope="module", params=range(18))
def case(shared, request):
    return json.loads((shared / "glm/cases.json").read_text())[request.param]


@pytest.fixture(scope="module")
def fit(shared, case):
    return fit_case(shared, case)


def test_summary(fit, case):
    assert list(fit.params) == case["coef_names"]
    assert (fit.nobs, fit.dof, fit.null_dof) == (
        case["n_used"],
        case["df_residual"],
        case["df_null"],
    )
    close(fit.params, case["estimate"], 1e-8)
    close(fit.stderr, case["se"], 1e-7)
    close(fit.pvalues, case["p_value"], 1e-5)
    for name in ("deviance", "null_deviance", "dispersion", "aic", "loglik"):
        close(getattr(fit, name), case[name], 1e-7)
    close(fit.theta, case["theta"])
    # R takes this error one step before its last. Its theta.ml(eps=1e-12) gives 0.1853263552.
    close(fit.theta_stderr, case["theta_se"] and 0.1853263552)
    assert case["coef_names"][-1] in fit.summary()


def test_sandwich(shared, case):
    close(fit_case(shared, case, robust=True).stderr, case["se_hc0"])


def test_profile_intervals(fit, case):
    expected = [case["confint_exact"][side] for side in ("lower", "upper")]
    errors = np.array(case["se"], float)
    close(
        np.transpose(list(fit.confint().values())) / errors,
        np.array(expected, float) / errors,
        0,
        1e-6,
    )


def test_predictions(fit, case):
    expected = case["predict"]
    for scale in ("link", "response"):
        found = fit.predict(expected["newdata"], scale=scale, stderr=True)
        close(found, [expected[scale], expected[f"{scale}_se"]])


def test_analysis_of_deviance(fit, case):
    table, expected = fit.anova(), case["anova"]
    assert list(table.index) == expected["term"]
    for name in ("df", "deviance", "df_residual", "residual_deviance"):
        close(table[name], expected[name])
    close(table["p"], expected["p_value"], 1e-5)
    assert ("F" in table) == (expected["test"] == "F")
    if "F" in table:
        close(table["F"], expected["f"])
