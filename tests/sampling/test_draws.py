"""The result, and the command line."""

import json
import math
import pickle
import runpy
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from arviz_stats.base import array_stats
from matplotlib import pyplot
from sampling.densities import LIMIT, assert_moments, codes
from scipy import stats

import betahat as bh
from betahat.cli.main import main

matplotlib.use("agg")
CENTRES = np.arange(6.0).reshape(2, 3)


def density(grid, rate, power):
    return -np.sum((grid - CENTRES) ** 2) / 2 + power * np.log(rate) - rate


@pytest.fixture(scope="module")
def draws():
    start, bounds = {"grid": np.zeros((2, 3)), "rate": 1}, {"rate": (0, None)}
    return bh.sample(density, start, bounds=bounds, fixed={"power": 2}, chains=3, seed=1)


def test_shapes_and_summaries(draws):
    assert [draws[name].shape for name in draws] == [(3, 2000, 2, 3), (3, 2000), (3, 2000)]
    assert_moments(draws["grid"], CENTRES, 1)
    assert draws.mean["grid"] == pytest.approx(draws["grid"].mean(axis=(0, 1)))
    assert draws.sd["rate"] == pytest.approx(draws["rate"].std(ddof=1))
    assert (draws.mean["power"], draws.sd["power"], draws.mcse["power"]) == (2, 0, 0)
    assert np.asarray(draws.mean).shape == (8,)
    assert draws.quantile(0.5)["rate"] == np.median(draws["rate"])
    assert draws.confint(0.8)["rate"] == pytest.approx(stats.gamma(3).interval(0.8), rel=0.08)
    assert 0.99 < draws.rhat["rate"] < 1.01
    assert 2000 < draws.ess_tail["rate"] < 7000
    assert draws.mcse["rate"] == pytest.approx(math.sqrt(3 / draws.ess["rate"]), rel=0.25)


def test_the_draws_cannot_be_changed(draws):
    with pytest.raises(ValueError, match="read-only"):
        draws["grid"][0, 0] = 0


def test_expectations_and_their_errors(draws):
    value, error = draws.expect(lambda rate: rate**2)
    assert abs(value - 12) < LIMIT * error < 2
    assert draws.expect("rate^power") == pytest.approx((value, error))
    assert float(draws.expect(lambda rate: rate > 3)) == np.mean(draws["rate"] > 3)
    assert draws.expect(lambda grid: grid[1]).value == pytest.approx(draws.mean["grid"][1])
    with pytest.raises(bh.InputError, match=r"takes \(k\), but the parameters are grid"):
        draws.expect(lambda k: k)


@pytest.mark.parametrize(
    ("g", "exact"),
    [
        (lambda grid: np.sum(grid), lambda d: d["grid"].sum(axis=(2, 3))),
        (lambda rate: max(rate, 3), lambda d: np.maximum(d["rate"], 3)),
        (lambda rate: rate - np.mean(rate), lambda d: 0 * d["rate"]),
        (lambda grid: grid - CENTRES, lambda d: d["grid"] - CENTRES),
    ],
)
def test_a_function_sees_one_draw_at_a_time(draws, g, exact):
    assert np.allclose(draws.evaluate(g), exact(draws))


def test_a_function_of_a_vector_has_expectations_of_a_vector():
    draws = bh.sample(lambda x: -(x @ x) / 2, [0, 0], seed=1)
    assert draws.expect(lambda x: x[0] * x[1]).value == pytest.approx(
        np.mean(draws["p0"] * draws["p1"])
    )


def test_exports(draws):
    frame, tree = draws.to_frame(), draws.to_arviz()
    assert frame.loc[(2, 7), "grid[1, 0]"] == draws["grid"][2, 7, 1, 0]
    assert np.array_equal(tree.posterior["grid"], draws["grid"])
    assert np.allclose(tree.sample_stats["lp"], draws.evaluate(density))
    assert tree.sample_stats["diverging"].sum() == draws.divergences


def test_pickling_keeps_what_it_can(draws):
    copy = pickle.loads(pickle.dumps(draws))
    assert copy.summary() == draws.summary()
    text = bh.sample("-x^2", seed=1)
    assert np.array_equal(pickle.loads(pickle.dumps(text)).extend(5)["x"], text.extend(5)["x"])
    with pytest.raises(bh.InputError, match="could not be pickled"):
        pickle.loads(pickle.dumps(bh.sample(lambda x: -(x**2), {"x": 0}, seed=1))).extend(5)


@pytest.mark.parametrize(("kind", "axes"), [("trace", 4), ("histogram", 2), ("pairs", 3)])
def test_plots(draws, kind, axes):
    figure = draws.plot(kind, ["rate", "grid[0, 1]"])
    labels = {text for ax in figure.axes for text in (ax.get_xlabel(), ax.get_ylabel())}
    assert len(figure.axes) == axes
    assert {"rate", "grid[0, 1]"} <= labels
    pyplot.close(figure)


def test_names_stay_text_in_html():
    assert "<b>x" not in bh.sample("-`<b>x`^2", seed=1)._repr_html_()


def test_an_expression_is_summed_over_the_rows_that_are_whole():
    data = {"y": [1, 2, np.nan, 6]}
    draws = bh.sample("-(y - mu)^2/2", data=data, prior={"mu": "normal(0, 1)"}, seed=1)
    assert "missing_data" in codes(draws)
    assert_moments(draws["mu"], 9 / 4, 1 / 4)


def test_the_command_prints_json_and_writes_files(tmp_path, capsys):
    data, output, plot = tmp_path / "counts.csv", tmp_path / "draws.csv", tmp_path / "trace.png"
    data.write_text("y\n2\n0\n3\n")
    files = ["--output", str(output), "--plot", str(plot)]
    options = ["--prior", "=m=gamma(shape=2, rate=1)", "--seed", "1", "--draws", "500", "--json"]
    assert main(["sample", "-`=m`+y*log(`=m`)", str(data), *options, *files]) == 2
    options[1] = "`=m`=gamma(shape=2, rate=1)"
    assert main(["sample", "-`=m`+y*log(`=m`)", str(data), *options, *files]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["converged"]
    assert abs(printed["params"]["=m"] - 7 / 4) < LIMIT * printed["mcse"]["=m"]
    header, *rows = output.read_text().splitlines()
    assert (header, len(rows)) == ("chain,draw,'=m", 2000)
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert main(["sample", "-(y-m)^2", str(data), "--output", str(data)]) == 2


def test_the_command_fails_if_the_chains_have_not_mixed(capsys):
    assert main(["sample", "-x^2", "--step", "0.001", "--seed", "1"]) == 1
    assert "NOT CONVERGED" in capsys.readouterr().out
    assert main(["sample", "log(x)", "--start", "x=-1"]) == 2
    assert "NaN at the start" in capsys.readouterr().err


def test_the_example(tmp_path, monkeypatch):
    script = Path(__file__).parents[2] / "examples" / "bivariate_logistic.py"
    monkeypatch.chdir(tmp_path)
    found = runpy.run_path(str(script))["main"]()
    for draws in found.values():
        assert_moments(draws["x1"], 0, math.pi**2 / 3)
    assert (tmp_path / "bivariate_logistic.png").exists()


def test_ranks_with_ties_give_the_figures_of_arviz():
    draws = bh.sample("-abs(x)", step=6, draws=3001, seed=1)
    assert draws.rhat["x"] == pytest.approx(array_stats.rhat(draws["x"]), rel=1e-12)
    assert draws.ess["x"] == pytest.approx(array_stats.ess(draws["x"]), rel=1e-10)
