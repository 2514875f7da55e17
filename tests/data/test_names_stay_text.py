"""Names from the data are shown as they are, in HTML and in plots."""

from html import escape

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.text import Text

import betahat as bh

#: Markup, mathematics that cannot be typeset, and what Matplotlib takes to mean "no legend".
NAMES = Y, X, G, FIRST, SECOND, A = [rf"_{c * 4} $\no{{$ <script>" for c in "yxgpqa"]
_RANDOM = np.random.default_rng(0)
_X = np.linspace(1, 2, 30)
DATA = {X: _X, Y: 3 * _X + _RANDOM.normal(0, 0.1, 30), G: [FIRST, SECOND] * 15}

CURVE = f"`{Y}` ~ `{A}`*`{X}` + c"
#: How to get each result, the names in its report, how to plot it, and the names in the plot.
CASES = {
    "fit": (lambda: bh.fit(CURVE, DATA), [Y, X, A], {}, [Y, X]),
    "components": (lambda: bh.fit(CURVE, DATA), [], {"components": True}, [A]),
    "groups": (lambda: bh.fit(f"`{Y}` ~ a[`{G}`]*`{X}`", DATA), [FIRST], {}, [FIRST, SECOND]),
    "lm": (lambda: bh.lm(f"`{Y}` ~ `{X}` + `{G}`", DATA), [Y, X, G, SECOND], {}, []),
    "line": (lambda: bh.lm(f"`{Y}` ~ `{X}`", DATA), [Y, X], {}, []),
    "mle": (lambda: bh.mle(f"`{Y}` ~ normal(`{A}`, s)", DATA), [Y, A], {}, [Y]),
    "sample": (lambda: bh.sample(f"-`{A}`^2/2", {A: 0.0}, seed=1), [A], {}, [A]),
    "batch": (lambda: bh.fit_many(CURVE, DATA, by=G), [A], {}, [FIRST, SECOND]),
}


def assert_escaped(result, names):
    html = result._repr_html_()
    assert "<script>" not in html
    assert [name for name in names if escape(name) not in html] == []


def assert_drawn(figure, names):
    figure.draw_without_rendering()  # which fails if a name is taken for mathematics
    shown = "\n".join(text.get_text() for text in figure.findobj(Text))
    pyplot.close(figure)
    assert [name for name in names if name not in shown] == []


@pytest.mark.parametrize("case", CASES)
def test_reports_and_plots(case):
    make, reported, options, drawn = CASES[case]
    result = make()
    assert_escaped(result, reported)
    assert_drawn(result.plot(**options), drawn)


def test_profiles_comparisons_and_solutions():
    fit = bh.fit(CURVE, DATA)
    assert_drawn(fit.plot_profiles(), [A])
    assert_escaped(bh.compare(fit, bh.fit(CURVE.removesuffix(" + c"), DATA)), [A])
    assert_escaped(bh.solve(f"`{A}`^2 = 2", {A: 1.0}), [A])
