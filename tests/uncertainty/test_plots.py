import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import betahat as bh
from betahat.formulas.lineshapes import gaussian

matplotlib.use("agg")

X = np.linspace(0.1, 10, 60)
Y = gaussian(X, 3, 4, 0.5) + 1 - 0.05 * X + np.random.default_rng(0).normal(0, 0.05, 60)
PEAK = "`$ per m$` ~ gaussian(x, a, c, w) + (b0 - 1e-2*b1*x) - d*x^-1"
START = {"a": 2, "c": 4, "w": 1}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def fit():
    return bh.fit(PEAK, {"x": X, "$ per m$": Y}, start=START)


def lines(ax):
    return {line.get_label(): line.get_data() for line in ax.lines}


def test_a_formulas_components_are_its_terms_as_written(fit):
    parts = fit.components()
    assert list(parts) == ["gaussian(x, a, c, w)", "(b0 - 1e-2*b1*x)", "- d*x^-1"]
    np.testing.assert_allclose(sum(parts.values()), fit.fitted)
    assert fit.components(2.0)["- d*x^-1"] == -fit.params["d"] / 2


@pytest.mark.parametrize("x", [X, pd.Series(X)])
def test_a_functions_components_go_by_their_parameters(x):
    def model(x, a, c, w, b0, b1):
        total = np.zeros_like(x)
        total += gaussian(x, a, c, w)
        total -= b1 * x
        return total + b0

    fit = bh.fit(model, x, Y, START)
    parts = fit.components()
    assert list(parts) == ["a, c, w", "b1", "b0"]
    np.testing.assert_allclose(parts["b1"], -fit.params["b1"] * X)
    np.testing.assert_allclose(sum(parts.values()), fit.fitted)


def test_the_plot_shows_what_the_fit_gives(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    figure = bh.load(tmp_path / "fit.json").plot(interval="both", components=True, logx=True)
    main, below = figure.axes
    assert (main.get_ylabel(), below.get_xlabel(), main.get_xscale()) == ("$ per m$", "x", "log")
    x, y = lines(main)["fit"]
    np.testing.assert_allclose(y, fit.predict(x))
    np.testing.assert_allclose(lines(main)["- d*x^-1"][1], -fit.params["d"] / x)
    np.testing.assert_allclose(below.lines[0].get_ydata(), fit.residuals)
    top = main.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(fit.predict(x, "prediction")[2].max())
    figure.canvas.draw()


def test_a_model_that_needs_its_own_x_is_drawn_through_its_fitted_values():
    fit = bh.fit(lambda x, a, b: a + b * (x - x.mean()) ** 2, X**2, Y)
    x, y = lines(fit.plot(interval="confidence").axes[0])["fit"]
    np.testing.assert_allclose([x, y], [X**2, fit.fitted])


def test_each_group_has_a_curve_and_each_response_a_panel():
    data = {"x": X, "y": Y, "z": X + Y, "g": np.tile(["u", "v"], 30)}
    figure = bh.fit(["y ~ a[g] + b*x", "z ~ a[g] + d*x"], data).plot(interval="prediction")
    assert [ax.get_ylabel() for ax in figure.axes] == ["y", "residual", "z", "residual"]
    assert [text.get_text() for text in figure.axes[0].get_legend().get_texts()] == ["g u", "g v"]


def test_many_points_are_drawn_by_their_density():
    x = np.linspace(0, 1, 200_000)
    main, below = bh.fit(lambda x, a: a * x, x, x + np.sin(1e5 * x)).plot().axes
    assert [ax.collections[0].get_array().sum() for ax in (main, below)] == [200_000] * 2


def test_profiles_cross_the_cutoff_at_the_limits(fit):
    (ax,) = fit.plot_profiles(names="w").axes
    (x, tau), cutoff = lines(ax)["profile"], lines(ax)["95%"][1]
    np.testing.assert_allclose(np.interp(fit.confint()["w"], x, tau), cutoff, 1e-3)


def test_a_pole_does_not_flatten_the_data():
    x = np.linspace(0, 10, 30)
    y = np.random.default_rng(0).normal(1 / (x - 4.3), 0.1)
    figure = bh.fit("y ~ a/(x - p)", {"x": x, "y": y}).plot()
    assert np.ptp(y) < np.ptp(figure.axes[0].get_ylim()) < 2.1 * np.ptp(y)
