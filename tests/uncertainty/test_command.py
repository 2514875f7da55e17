import json
import runpy
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import betahat as bh
from betahat.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"
T = np.linspace(0, 5, 30)
A, B = np.random.default_rng(0).normal([5 * np.exp(-T), 5 - 5 * np.exp(-T)], 0.1)


@pytest.fixture
def table(tmp_path):
    np.savetxt(tmp_path / "data.csv", np.c_[T, A, B], delimiter=",", header="t,A,B")
    return str(tmp_path / "data.csv")


def test_two_responses_with_a_tie_limits_and_a_derived_quantity(table, tmp_path, capsys):
    formulas = ["A ~ a*exp(-k*t)", "B ~ b*(1 - exp(-k*t))"]
    options = ["--fixed", "b=a", "--confint", "profile", "--derive", "log(2)/k", "--json"]
    main(["fit", "; ".join(formulas), table, *options, "--save", str(tmp_path / "fit.json")])
    shown, fit = json.loads(capsys.readouterr().out), bh.fit(formulas, table, fixed={"b": "a"})
    assert shown["confint"]["b"] == list(fit.confint()["a"])
    assert shown["derived"]["log(2)/k"]["stderr"] == fit.derive("log(2)/k").stderr
    assert bh.load(tmp_path / "fit.json").summary() == fit.summary()


def test_a_robust_fit_as_text_with_a_band(table, tmp_path, capsys):
    plot = ["--plot", str(tmp_path / "fit.png"), "--band", "both", "--components"]
    main(["fit", "A ~ a*exp(-k*t) + c", table, "--loss", "huber", "--confint", "wald", *plot])
    low = bh.fit("A ~ a*exp(-k*t) + c", table, loss="huber").confint()["k"][0]
    assert f"{low:.6g}" in capsys.readouterr().out
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_the_example_finds_the_ratio_that_was_simulated(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    low, high = runpy.run_path(EXAMPLES / "four_peaks.py")["fit"].derive("a2/a1").interval
    assert 0.57 < low < 520 / 900 < high < 0.59
    assert (tmp_path / "four_peaks.png").exists()
