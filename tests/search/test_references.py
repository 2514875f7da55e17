"""Reference problems, with no start or a poor one."""

import warnings

import numpy as np
import pandas as pd
import pytest
from fitting.references import NIST, module, nist, pitfalls

import betahat as bh

pytestmark = pytest.mark.filterwarnings("ignore::betahat.FitWarning")


def reaches(problem, start=None, unit=1.0):
    data = {name: v if name == "y" else v * unit for name, v in problem.data.items()}
    try:
        return bh.fit(problem.formula, data, start=start).rss < problem.rss * (1 + 1e-6) + 1e-22
    except (bh.ConvergenceError, bh.InputError):
        return False


@pytest.mark.parametrize("name", NIST)
def test_nist_with_no_start_in_any_units(shared, name):
    for unit in [1.0] if name == "ENSO" else [1.0, 1e9, 1e-9]:  # ENSO's period of 12 is fixed
        assert reaches(nist(shared, name), unit=unit)


def test_nist_from_random_starts(shared):
    rng, reached = np.random.default_rng(0), []
    for problem in (nist(shared, name) for name in NIST):
        for factors in 10 ** rng.uniform(-1, 1, (5, len(problem.names))):
            start = dict(zip(problem.names, problem.params * factors, strict=True))
            reached.append(reaches(problem, start))
    assert np.mean(reached) >= 0.95


def test_wild_models_with_no_start(shared):
    rng, missed = np.random.default_rng(0), []
    for name, f, x, true, _ in module(shared / "pitfalls/wild_models.py").CASES:
        y = np.asarray(f(x, *true))
        y = y + rng.normal(0, 0.01 * np.sqrt(np.mean(y**2)), y.shape)
        if bh.fit(f, x, y, [None] * len(true)).rss > bh.fit(f, x, y, true).rss * (1 + 1e-5):
            missed.append(name)
    assert not missed


def test_pitfalls(shared):
    for case in (pitfalls(shared, "curve_fit") | pitfalls(shared, "polyfit")).values():
        options, expected = case["options"], case["expect"]
        data = pd.read_csv(shared / "pitfalls" / case["csv"]).astype(options.get("dtype", {}))
        given = {name: options.get(name) for name in ("bounds", "sigma")}
        formula = f"{case['response']} ~ {case['model']}"
        if expected["outcome"] == "diagnosis":
            with pytest.raises(bh.InputError, match="Poisson"):
                bh.fit(formula, data, start=case["start"], **given)
            continue
        with warnings.catch_warnings(record=True, action="always") as warned:
            fit = bh.fit(formula, data, start=case["start"], **given)
        for expression, target in expected["values"].items():
            value = eval(expression, {"exp": np.exp, "sin": np.sin}, dict(fit.params))
            assert value == pytest.approx(target["value"], abs=target["atol"]), case["id"]
        for name, target in expected.get("stderr", {}).items():
            assert fit.stderr[name] == pytest.approx(target["value"], target["rtol"]), case["id"]
        for target in expected.get("predict", ()):
            assert fit.predict(target["x"]) == pytest.approx(target["value"], abs=target["atol"])
        if "and_diagnosis" in expected["outcome"] or "optional" in expected["outcome"]:
            assert expected["diagnosis"]["code"] in [note.code for note in fit.notes], case["id"]
        else:
            assert not warned, case["id"]
