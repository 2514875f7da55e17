"""The methods and options of `solve`, and its command."""

import json
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

import betahat as bh
from betahat.cli.main import main

EQUATIONS, ROOT = ["x^2 + y^2 = 4", "y = x^2/3"], [math.sqrt(3), 1]
both_backends = pytest.mark.parametrize("jacobian", [None, "finite"])


def system(p):
    return np.array([p[0] ** 2 + p[1] ** 2 - 4, p[1] - p[0] ** 2 / 3])


def slopes(p):
    return [[2 * p[0], 2 * p[1]], [-2 * p[0] / 3, 1]]


@pytest.mark.parametrize("jacobian", [None, slopes])
def test_newton_takes_the_textbook_steps(jacobian):
    p, expected = np.array([30.0, 30.0]), []
    while not expected or np.linalg.norm(step) >= 1e-6:  # noqa: F821
        step = np.linalg.solve(slopes(p), -system(p))
        expected.append(p := p + step)
    seen = []
    options = {"step_tol": 1e-6, "jacobian": jacobian, "callback": seen.append}
    solution = bh.solve(system, [30, 30], method="newton", **options)
    for iterates in (seen, solution.history):
        assert_allclose([np.asarray(iterate.params) for iterate in iterates], expected, rtol=1e-12)
    assert_allclose(seen[0].value, system(expected[0]))


@both_backends
def test_the_hybrid_stops_at_the_first_point_within_the_residual_tolerance(jacobian):
    solution = bh.solve(system, [30, 3], method="hybrid", residual_tol=1e-7, jacobian=jacobian)
    *_, before, last = (abs(iterate.value).sum() for iterate in solution.history)
    assert last < 1e-7 <= before
    assert solution.method == "hybrid"
    assert_allclose(solution.params, ROOT, rtol=1e-7)


@pytest.mark.parametrize("method", ["auto", "newton", "hybrid"])
@pytest.mark.parametrize(("equation", "start"), [("1e20*x^2 + 1", 1), ("1/x", 1e-9)])
def test_a_small_step_with_a_large_residual_fails(equation, start, method):
    with pytest.raises(bh.ConvergenceError):
        bh.solve(equation, start, method=method, step_tol=1e-6)


def test_plain_newton_fails_where_the_default_goes_on():
    with pytest.raises(bh.ConvergenceError):
        bh.solve("atan(x)", 2, method="newton")
    with pytest.raises(bh.ConvergenceError, match="in 3 steps"):
        bh.solve(EQUATIONS, [30, 30], max_steps=3)
    assert bh.solve("(x - 3)^2 = 9", 3).method == "bracket"


@both_backends
@pytest.mark.parametrize(
    ("f", "bracket"),
    [
        (lambda x: np.cos(x) - x, (0, 1)),
        (lambda x: np.log(x) + 30, (1e30, 0)),
        (lambda x: np.cbrt(x - 0.3), (-9, 4)),
        (lambda x: x**9 - 1e-3, (-1, 100)),
        (lambda x: x - 2, (2, 3)),
    ],
)
def test_a_bracket(f, bracket, jacobian):
    solution = bh.solve(f, bracket=bracket, jacobian=jacobian)
    with np.errstate(all="ignore"):
        exact = brentq(f, *bracket, xtol=1e-300, maxiter=2000)
    assert solution.params["p0"] == pytest.approx(exact, rel=1e-13)
    assert all(min(bracket) <= step.params["p0"] <= max(bracket) for step in solution.history)


def test_a_bracket_round_a_pole_has_no_root():
    with pytest.raises(bh.ConvergenceError, match=r"At 1\.5708 the sign changes by a pole"):
        bh.solve("tan(x)", bracket=(1, 2))


@both_backends
def test_bounds_choose_the_root(jacobian):
    bounds = {"x": (None, 0), "y": (0, 5)}
    solution = bh.solve(EQUATIONS, {"x": 0, "y": 5}, bounds=bounds, jacobian=jacobian)
    assert_allclose(solution.params, [-math.sqrt(3), 1])
    with pytest.raises(bh.ConvergenceError, match="on a bound"):
        bh.solve("x = 3", 1, bounds={"x": (0, 2)}, jacobian=jacobian)


def test_constants():
    assert bh.solve(lambda x, a, b: x**a - b, 1, args=(3, 8)).params["p0"] == pytest.approx(2)
    assert bh.solve(lambda a, x: x**2 - a, {"x": 1}, args=(9,)).params["x"] == pytest.approx(3)
    assert dict(bh.solve("x^2 = a", args={"a": 16}).params) == {"x": 4}
    assert bh.solve(lambda x, a=1, b=0: x - a * b, 0, args={"b": 5}).params["p0"] == 5
    assert bh.solve(lambda x, given: x - given["b"], 0, args={"b": 5}).params["p0"] == 5
    assert bh.solve(lambda x: x - 5, 0, args=None).params["p0"] == 5


def test_a_step_out_of_the_domain_of_math_is_rejected_but_other_errors_arrive():
    assert bh.solve(lambda x: math.log(x) - 1, 30).params["p0"] == pytest.approx(math.e)

    def fussy(x):
        if float(x) < 0:
            raise ValueError("mine")
        return math.log(x) - 1

    with pytest.raises(ValueError, match="mine"):
        bh.solve(fussy, 30)


@both_backends
@pytest.mark.parametrize("method", ["auto", "hybrid"])
@pytest.mark.parametrize("n", [3, 13, 70])
def test_dense_systems_with_a_known_root(n, method, jacobian):
    rng = np.random.default_rng(n)
    matrix, root = rng.normal(size=(n, n)), rng.normal(size=n)
    target = matrix @ np.sinh(root)
    options = {"method": method, "jacobian": jacobian}
    solution = bh.solve(lambda x: matrix @ np.sinh(x) - target, np.zeros(n), **options)
    assert_allclose(solution.params, root, atol=1e-10)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((lambda p: p[:2], [1, 2, 3]), {}, "returns 2 for p0, p1 and p2"),
        ((["x + y = a", "x = y"],), {}, "2 for x, y and a"),
        ((EQUATIONS, {"z": 1}), {}, "start names 'z'"),
        (("log(x) = 1", -1), {}, r"'log\(x\) = 1' cannot be evaluated"),
        (("x^2 = 1",), {"bracket": (2, 3)}, "3 at 2 and 8 at 3"),
        ((EQUATIONS,), {"bracket": (2, 3)}, "one unknown"),
        ((system, [1, 1]), {"method": "secant"}, "must be one of"),
        ((system, [1, 1]), {"step_tol": -1}, "positive"),
        ((system, [1, 1]), {"jacobian": lambda p: p}, "shape"),
        ((lambda x: x, np.zeros(10**6)), {}, "limit"),
        ((np.cos,), {"bracket": []}, "two finite numbers"),
        (("x = a",), {"args": {"a": "b"}}, "a must be a real number"),
        (("x = 1",), {"jacobian": np.eye(2)}, "or a function"),
        (("x = 1",), {"callback": 3}, "callback must be"),
        ((3, [1]), {}, "Give a function"),
    ],
)
def test_bad_input_names_its_cause(arguments, options, message):
    with pytest.raises(bh.InputError, match=message):
        bh.solve(*arguments, **options)


def test_the_callback_can_stop_the_search_and_the_result_pickles():
    with pytest.warns(bh.FitWarning, match="callback"):
        solution = bh.solve(system, [30, 30], callback=lambda iterate: True)
    copied = pickle.loads(pickle.dumps(solution))
    assert (copied.converged, len(copied.history)) == (False, 1)


def test_command(capsys):
    assert main(["solve", *EQUATIONS, "--start", "x=30", "--start", "y=30", "--json"]) == 0
    assert list(json.loads(capsys.readouterr().out)["params"].values()) == pytest.approx(ROOT)
    assert main(["solve", "cos(x) = a*x", "--fixed", "a=1", "--bracket", "-1", "1"]) == 0
    assert "0.739085133215" in capsys.readouterr().out
    assert main(["solve", "-x^2+2", "--bracket", "-2e1", "0"]) == 0
    assert "-1.41421356237" in capsys.readouterr().out
    assert main(["solve", "x^2 = -1"]) == 1
    assert main(["solve", "x + y"]) == 2
