import json
import math
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import betahat as bh
from betahat.cli.main import main

DATA = Path(__file__).with_name("trial.csv")
FRAME = pd.read_csv(DATA)
LOGLOG = bh.Link("loglog", lambda m: -np.log(-np.log(m)), lambda e: np.exp(-np.exp(-e)), (0, 1))


@pytest.fixture(scope="module")
def fit():
    return bh.glm("cured ~ poly(x, 2) + arm + gap", FRAME, "binomial")


def test_the_report_gives_the_event_the_references_and_the_rows_left_out(fit):
    for words in ("cured is yes, against no", "arm = high", "87 used of 90", "rows 4, 17 and 60"):
        assert words in fit.summary()
    assert_array_equal(np.flatnonzero(np.isnan(fit.fitted + fit.leverage)), [3, 16, 59])


def test_new_data_reuse_the_levels_and_the_basis(fit):
    assert_allclose(fit.predict(FRAME[2:5]), fit.fitted[2:5])
    with pytest.raises(bh.InputError, match="arm has the level 'other'"):
        fit.predict({"x": 2, "arm": "other", "gap": 0})
    centred = bh.lm("y ~ I(x - mean(x))", FRAME)
    assert_allclose(centred.predict([1, 2]), bh.lm("y ~ x", FRAME).predict({"x": [1, 2]}))


def test_new_data_may_be_one_row_in_any_form():
    fit, row = bh.lm("y ~ x + arm", FRAME), FRAME.iloc[0]
    for new in (row, dict(row), {"x": np.array(row["x"]), "arm": row["arm"]}):
        assert_allclose(fit.predict(new), fit.fitted[:1])
    assert np.isnan(fit.predict({"x": 1, "arm": None})).all()
    assert_allclose(bh.lm("y ~ 1", FRAME).predict({}), [FRAME["y"].mean()])


def test_bands_and_odds_ratios(fit):
    eta, errors = fit.predict(FRAME[:3], scale="link", stderr=True)
    limits = special.expit(eta + np.multiply.outer([0, -1, 1], errors) * special.ndtri(0.95))
    assert_allclose(fit.predict(FRAME[:3], "confidence", 0.9), limits)
    assert_allclose(sum(fit.components(FRAME[:3]).values()), eta)
    ratios = fit.to_frame(exp=True)
    assert_allclose(ratios.loc["gap", ["low", "high"]], np.exp(fit.confint()["gap"]))


def test_robust_errors_reach_tests_intervals_and_predictions():
    fit = bh.glm("count ~ x", FRAME, "quasipoisson", cluster="clinic")
    slope, error = fit.params["x"], fit.stderr["x"]
    assert_allclose(fit.pvalues["x"], 2 * special.ndtr(-abs(slope) / error))
    assert_allclose(fit.confint()["x"], slope + error * special.ndtri([0.025, 0.975]))
    errors = fit.predict({"x": 0}, scale="link", stderr=True)[1]
    assert_allclose(errors, fit.stderr["(Intercept)"])
    assert_allclose(fit.derive("2*x").stderr, 2 * error)


def test_a_matrix_is_used_as_it_is():
    x = FRAME[["x", "gap"]]
    fit = bh.glm(x, FRAME["count"], "poisson", offset=FRAME["z"] / 9)
    same = bh.glm("count ~ 0 + x + gap + offset(z/9)", FRAME, "poisson")
    assert dict(fit.params) == pytest.approx(dict(same.params))
    assert (fit.nobs, fit.null_deviance) == (87, pytest.approx(same.null_deviance))
    assert_allclose(fit.predict(FRAME[:2], offset=FRAME["z"][:2] / 9), same.fitted[:2])
    with pytest.raises(bh.InputError, match="give offset="):
        fit.predict(x)


def test_rows_of_no_weight_are_left_out_but_predicted():
    fit = bh.glm("y ~ x", FRAME, "Gamma", weights=FRAME["w"] > 1)
    same = bh.glm("y ~ x", FRAME[FRAME["w"] > 1], "Gamma")
    assert_allclose(
        [fit.aic, fit.dof, *fit.stderr.values()], [same.aic, same.dof, *same.stderr.values()]
    )
    assert_allclose(fit.fitted, same.predict(FRAME))


def test_a_family_and_a_link_of_the_users_own():
    mirrored = bh.glm("I(cured == 'no') ~ x", FRAME, "binomial", link="cloglog")
    fit = bh.glm("cured ~ x", FRAME, "binomial", link=LOGLOG)
    assert_allclose([fit.params, fit.stderr], [-np.asarray(mirrored.params), mirrored.stderr])
    tweedie = bh.Family(
        "tweedie",
        variance=lambda mu: mu**1.5,
        deviance=lambda y, mu: 4 * (np.sqrt(y) - np.sqrt(mu)) ** 2 / np.sqrt(mu),
        link="log",
        means=(0, math.inf),
    )
    means = bh.glm("count ~ x", FRAME, tweedie).fitted
    scores = (FRAME["count"] - means) / np.sqrt(means)
    assert_allclose([scores.sum(), scores @ FRAME["x"]], 0, atol=1e-9)


def test_comparing_nested_fits_gives_the_analysis_of_deviance():
    for family in ("poisson", "quasipoisson"):
        small, large = (bh.glm(f"count ~ {terms}", FRAME, family) for terms in ("x", "x + arm"))
        assert_allclose(bh.compare(small, large).p, large.anova()["p"]["arm"])


def stored(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    return bh.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))


@pytest.mark.filterwarnings("ignore::betahat.FitWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("cured ~ poly(x, 2) + relevel(arm, 'none') + gap", {"family": "binomial"}),
        ("count ~ scale(x) + I(2*x) + I(count == 0)", {"family": "negative.binomial"}),
        ("y ~ x", {"family": "quasi", "variance": "mu", "link": "power(1/3)", "robust": True}),
        ("y ~ site + factor(dose)", {"weights": "w", "offset": "z"}),
        ("y ~ ns(x, 3) + bs(gap) + cut(z, quantile(z), include.lowest=TRUE) + cut(w, 2)", {}),
    ],
)
def test_a_stored_fit_can_do_all_that_it_could(formula, options, tmp_path):
    fit = bh.glm(formula, FRAME, **options)
    for copy in stored(fit, tmp_path):
        assert copy.summary() == fit.summary()
        assert_array_equal(copy.predict(FRAME, "confidence"), fit.predict(FRAME, "confidence"))
        assert_allclose(list(copy.confint().values()), list(fit.confint().values()), 1e-6)


def test_a_link_that_cannot_be_stored_is_dropped(tmp_path):
    fit = bh.glm("cured ~ x", FRAME, "binomial", link=LOGLOG)
    for copy in stored(fit, tmp_path):
        assert copy.summary() == fit.summary()
        with pytest.raises(bh.InputError, match="could not be stored"):
            copy.predict({"x": 1})


def test_the_diagnostic_plot_shows_the_residuals(fit):
    figure = fit.plot()
    assert len(figure.axes) == 4
    assert_allclose(figure.axes[0].lines[0].get_ydata(), fit.resid()[~np.isnan(fit.fitted)])
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + (1|clinic)", {}, "(1|clinic) is a random effect"),
        ("y ~ s(x)", {}, "use ns(), bs() or poly()"),
        ("y ~ ns(dose, 9)", {}, "between two boundary knots"),
        ("y ~ I(arm == c('Low', 'high'))", {}, "use %in%"),
        ("y ~ amr", {}, "Did you mean arm?"),
        ("y ~ 2*x", {}, "I(2*x)"),
        ("y ~ x > 1", {}, "inside I()"),
        ("y ~ y + x", {}, "both sides"),
        ("y ~ log(count)", {}, "log(count) is infinite at rows 32, 58 and 75"),
        ("y ~ log(arm)", {}, "are not numbers"),
        ("y ~ I(poly(x, 2)*z)", {}, "must stand alone"),
        ("y ~ poly(dose, 3)", {}, "less than the number of distinct values"),
        ("y ~ relevel(arm, 'x')", {}, "ref must be one of the levels"),
        ("y ~ factor(x > 0 | x < 9):factor(x*0)", {}, "is '0' in every row"),
        ("y ~ factor(x)*factor(z)*arm", {}, "The limits are 5,000 columns"),
        ("y ~ (" + " + ".join(f"I(x + {k})" for k in range(40)) + ")^9", {}, "5,000 terms"),
        ("cured ~ x", {}, 'family="binomial"'),
        ("y ~ x", {"family": "binomial"}, "a binomial response is 0 or 1"),
        ("cbind(hits, hits - trials) ~ x", {"family": "binomial"}, "negative"),
        ("count ~ x", {"family": "Gamma"}, "rows 32, 58 and 75: in the Gamma family"),
        ("y ~ x", {"family": "beta"}, "the families are"),
        ("y ~ x", {"link": "loglog"}, "the links are"),
        ("y ~ x", {"variance": "mu"}, 'family="quasi"'),
        ("y ~ x", {"firth": True}, "firth=True is for"),
        ("y ~ x", {"weights": "z"}, "z is negative"),
        ("y ~ x", {"weights": [1, 2]}, "there are 90 rows"),
        ("y ~ x", {"cluster": "gap"}, "cluster is missing at rows 4, 17 and 60"),
        ("y ~ x", {"cluster": "arm", "robust": "HC3"}, "HC0 and HC1"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_refusals(formula, options, message):
    with pytest.raises(bh.InputError, match=re.escape(message)):
        bh.glm(formula, FRAME, **options)


@pytest.mark.parametrize(
    ("formula", "family", "code"),
    [
        ("y ~ x + x^2", "gaussian", "not_a_power"),
        ("y ~ log(z)", "gaussian", "undefined"),
        ("hits/trials ~ x", "binomial", "not_counts"),
        ("y ~ x", "poisson", "not_counts"),
        ("site ~ x", "binomial", "merged_levels"),
    ],
)
def test_what_r_accepts_but_is_likely_a_slip_gets_a_warning(formula, family, code):
    with pytest.warns(bh.FitWarning):
        fit = bh.glm(formula, FRAME, family)
    assert [note.code for note in fit.notes if note.serious] == [code]


def test_the_commands(capsys, tmp_path):
    options = ["--family", "poisson", "--weights", "w", "--exp", "--anova", "--json"]
    assert main(["glm", "count ~ x", str(DATA), *options]) == 0
    printed, fit = (
        json.loads(capsys.readouterr().out),
        bh.glm("count ~ x", DATA, "poisson", weights="w"),
    )
    assert (printed["params"], printed["converged"]) == (dict(fit.params), True)
    assert_allclose(printed["ratios"]["x"]["low"], math.exp(fit.confint()["x"][0]))
    files = ["--plot", str(tmp_path / "a.png"), "--save", str(tmp_path / "a.json")]
    assert main(["lm", "y ~ site", str(DATA), "--robust", "HC3", "--confint", *files]) == 0
    assert bh.load(tmp_path / "a.json").summary() in capsys.readouterr().out
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    pyplot.close("all")
    assert main(["lm", "y ~ (1|clinic)", str(DATA)]) == 2
    assert main(["glm", "y ~ 0 + z", str(DATA), "--family", "Gamma", "--link", "identity"]) == 1
