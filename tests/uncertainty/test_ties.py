import math

import numpy as np
import pytest

import betahat as bh
from betahat.formulas.lineshapes import gaussian

X = np.linspace(0, 10, 120)
START = {"a1": 2, "c1": 4.1, "w1": 0.4, "a2": 2}
TIES = {"w2": "w1", "c2": "c1 + 1.2"}


def doublet(x, a1, c1, w1, a2, c2, w2):
    return gaussian(x, a1, c1, w1) + gaussian(x, a2, c2, w2)


Y = doublet(X, 3, 4, 0.5, 1.5, 5.2, 0.5) + np.random.default_rng(1).normal(0, 0.1, 120)


@pytest.mark.parametrize("jacobian", [None, "finite"])
def test_ties_give_the_fit_of_the_model_written_with_fewer_parameters(jacobian):
    fit = bh.fit(doublet, X, Y, START, fixed=TIES, jacobian=jacobian)
    plain = bh.fit(lambda x, a1, c1, w1, a2: doublet(x, a1, c1, w1, a2, c1 + 1.2, w1), X, Y, START)
    order, shift = [0, 1, 2, 3, 1, 2], [0, 0, 0, 0, 1.2, 0]
    np.testing.assert_allclose(fit.params, np.asarray(plain.params)[order] + shift, 1e-6)
    np.testing.assert_allclose(fit.cov, plain.cov[np.ix_(order, order)], 1e-4)
    limits = np.array(list(plain.confint().values()))[order] + np.c_[shift]
    np.testing.assert_allclose(list(fit.confint().values()), limits, 1e-5)
    assert fit.dof == plain.dof
    np.testing.assert_allclose(
        fit.predict(X, "confidence"), plain.predict(X, "confidence"), 1e-4, 1e-9
    )


def test_a_tie_to_several_has_the_error_and_interval_of_the_same_quantity_as_a_parameter():
    data = {"x": X, "y": Y}
    formula = "y ~ gaussian(x, a1, c1, w) + gaussian(x, a2, c2, w)"
    free = bh.fit(formula, data, start={"a1": 2, "c1": 4, "w": 0.5, "a2": 2, "c2": 5})
    by_ratio = bh.fit(
        formula.replace("a2", "r*a1"), data, start={"a1": 2, "c1": 4, "w": 0.5, "r": 1, "c2": 5}
    )
    ratio = free.derive("a2/a1")
    assert ratio.method == "profile"
    assert ratio.stderr == pytest.approx(by_ratio.stderr["r"], rel=1e-7)
    assert ratio.interval == pytest.approx(by_ratio.confint()["r"], rel=1e-5)
    tied = bh.fit(doublet, X, Y, {**START, "c2": 5}, fixed={"w2": "w1*sqrt(a1/a2)"})
    same = tied.derive("w1*sqrt(a1/a2)")
    assert tied.stderr["w2"] == pytest.approx(same.stderr, rel=1e-9)
    assert tied.confint(names="w2")["w2"] == pytest.approx(same.interval)


def test_ties_may_come_in_any_order_and_rest_on_fixed_values():
    fit = bh.fit(
        doublet,
        X,
        Y,
        {"a1": 2, "c1": 4},
        fixed={"a2": "a1*w2", "w2": "w1", "w1": 0.5, "c2": "c1 + 1.2"},
    )
    assert (fit.params["w2"], fit.stderr["w2"]) == (0.5, 0)
    assert fit.stderr["a2"] == pytest.approx(fit.stderr["a1"] / 2)


def test_a_jacobian_written_for_all_the_parameters_follows_the_ties():
    def parabola(x, a, b, c):
        return a + b * x + c * x**2

    fit, by_hand = (
        bh.fit(parabola, X, Y, fixed={"c": "-b/9"}, jacobian=jacobian)
        for jacobian in (None, lambda x, a, b, c: np.vander(x, 3, True))
    )
    np.testing.assert_allclose(by_hand.cov, fit.cov)


def test_a_tie_to_an_undetermined_parameter_is_undetermined():
    with pytest.warns(bh.FitWarning):
        fit = bh.fit("y ~ a + b + c + d*x", {"x": X, "y": Y}, fixed={"c": "2*b"})
    assert fit.stderr["c"] == math.inf > fit.stderr["d"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"w2": "w3"}}, "'w3' is not among"),
        ({"fixed": {"w2": "w1", "w1": "2*w2"}}, "circle"),
        ({"fixed": {"w2": "log(-w1)"}}, "tied to 'log.*nan"),
        ({"fixed": {"w2": "w1"}, "bounds": {"w2": (0, 1)}}, "w2 is tied"),
        ({"fixed": {"w2": "__import__('os')"}}, "formula"),
    ],
)
def test_bad_ties(options, message):
    with pytest.raises(bh.InputError, match=message):
        bh.fit(doublet, X, Y, START, **options)


def test_a_tie_may_be_undefined_at_the_default_start():
    t = np.linspace(0, 5, 40)
    data = {"t": t, "y": 2 * np.exp(-4 * t) + np.exp(-t / 3)}
    fit = bh.fit("y ~ a*exp(-k*t) + b*exp(-j*t)", data, fixed={"j": "1/(k - 1)"})
    assert sorted([fit.params["k"], fit.params["j"]]) == pytest.approx([1 / 3, 4])
