"""Success is a test of the point: roots that are hard to see, and zeros that are not roots."""

import math

import numpy as np
import pytest
from fitting.references import module, pitfalls
from numpy.testing import assert_allclose
from scipy.special import lambertw

import betahat as bh

both_backends = pytest.mark.parametrize("jacobian", [None, "finite"])

#: An equation or several, a start, the root, and how well rounding lets it be known.
ROOTS = [
    ("x^2 = 2", 1, math.sqrt(2), 1e-15),
    ("x*exp(x) = 5", 300, lambertw(5).real, 1e-15),
    ("x*exp(-x)", 2, 0, 0),
    ("x*exp(-x)", 1000, 0, 0),
    ("atan(x - 1)", 50, 1, 1e-15),
    ("x^3 - 2*x + 2", 0, -1.7692923542386314, 1e-15),
    ("cbrt(x - 2)", 5, 2, 1e-15),
    ("sqrt(x)", 4, 0, 0),
    ("sqrt(x) = 2", 0, 4, 1e-15),
    ("log(x) = -50", 1, math.exp(-50), 1e-13),
    ("x = 1e-200", 1, 1e-200, 1e-15),
    ("x^2", 3, 0, 0),
    ("abs(x - 1)", 3.3, 1, 1e-15),
    ("(x - 1)^3", 3, 1, 1e-13),
    ("x^2 - 2.2*x + 1.21", 3, 1.1, 1e-7),
    ("1 - cos(x)", 1, 0, 1e-7),
    ("exp(x) - 1 = 1e-10", 1, math.log1p(1e-10), 1e-5),
    ("exp(x) - 1 = 1e-10", 0, math.log1p(1e-10), 1e-5),
    ("x + 1e8 = 1e8 + 0.3*cos(x)", 5, 0.28767208524843, 1e-6),
    ("1/(x - 1) = 1e6", 3, 1 + 1e-6, 1e-15),
    ("tanh(1e6*(x - 2))", 0, 2, 1e-15),
    (["x^2 + y^2 = 4", "y = x^2/3"], [30, 3], [math.sqrt(3), 1], 1e-15),
    (["(x - 1000)^2", "y = x"], [1, 1], [1000, 1000], 1e-10),
    (["x + y = 0", "x + 1.00001*y = 1"], [1, 1], [1e5, 1e5], 1e-10),
    (["x^2", "y = 1e-9"], [1, 1], [0, 1e-9], 1e-15),
    (["x*y = 1", "x^3 = y"], [0, 0], [1, 1], 1e-15),
    (["x = 1e15*y", "x*y = 1e-15"], [3, 1e-14], [1, 1e-15], 1e-15),
    (["sin(x) + y", "y*exp(x)"], [0.3, 0.2], [0, 0], 1e-15),
]
NOT_ROOTS = [
    ("exp(-x)", 1),
    ("exp(-x)", 740),
    ("exp(-x)", 1000),
    ("exp(-x^2)", 5),
    ("1/x", 1),
    ("1/(x - 1)", 1.5),
    ("tanh(x) = 1", 3),
    ("x^2 + 1", 1),
    ("x^2 + 1e-30", 1),
    ("x^4 + 1", 1e6),
    ("x^2 + sin(x) + 2", 1e6),
    ("(x - 1)^2 + 1e-20", 5),
    ("sqrt(x) + 1e-9", 1),
    ("x + where(x < 0, -1, 1)", 3),
    ("1e-300*(2 + sin(x))", 0),
    (["x + y = 1", "x + y = 1 + 1e-12"], [3, 2]),
    (["x + y = 1", "x + y = 2"], [0, 0]),
    (["0.1*x + 0.3*y = 1", "0.7*x + 2.1*y = 2"], [1, 1]),
    (["x + y + z = 1", "x - 2*y = 0.3", "2*x - y + z = 1.31"], [1, 2, 3]),
    (["x^2 + y^2 = 1", "x + y = 1.5"], [1, 2]),
    (["exp(-x) + y = 1", "y = 1"], [1, 3]),
    (["x*y = 1", "y = 0"], [1, 1]),
]


@both_backends
@pytest.mark.parametrize(("equations", "start", "root", "accuracy"), ROOTS)
def test_roots(equations, start, root, accuracy, jacobian):
    found = abs(np.asarray(bh.solve(equations, start, jacobian=jacobian).params))
    assert_allclose(found, np.abs(root), rtol=8 * accuracy, atol=0 if np.any(root) else accuracy)


@both_backends
@pytest.mark.parametrize(("equations", "start"), NOT_ROOTS)
def test_no_false_success(equations, start, jacobian):
    with pytest.raises(bh.ConvergenceError, match="No root was found") as caught:
        bh.solve(equations, start, jacobian=jacobian)
    assert not caught.value.result.converged


@both_backends
@pytest.mark.parametrize("method", ["auto", "newton", "hybrid", "lm"])
@pytest.mark.parametrize("factor", [1e-20, 1e20])
def test_units_change_neither_the_verdict_nor_the_root(factor, method, jacobian):
    def system(p, height, factor, unit):
        x, y = p[0] * unit, p[1]
        return [factor * (np.sin(3 * x) + y**2 - height), y - np.cos(x * y)]

    def solved(height, factor, unit):
        options = {"args": (height, factor, unit), "method": method, "jacobian": jacobian}
        return np.asarray(bh.solve(system, [2 / unit, 0.7], **options).params) * [unit, 1]

    assert_allclose(solved(0.5, factor, factor**0.5), solved(0.5, 1, 1), rtol=1e-13)
    with pytest.raises(bh.ConvergenceError):
        solved(2.5, factor, factor**0.5)


#: Equations with a line of roots, a start, and the unknowns that move along it.
LINES = [
    (["x + y = 1", "2*x + 2*y = 2"], [3, 4], "xy"),
    (["x + y = 1", "2*x + 2*y = 2"], [0.25, 0.75], "xy"),
    (["x^2 + y^2 = 1", "(x^2 + y^2)^2 = 1"], [3, 4], "xy"),
    (["0.9*x + 0.2*y = x", "0.1*x + 0.8*y = y"], [0.3, 0.7], "xy"),
    (["(x - y)*(1 + x^2)", "(x - y)*exp(y)"], [2, 2.5], "xy"),
    (["2*x*y = z", "z = 2*x*y", "z^2 = 2"], [1, 1, 1], "xy"),
]


@both_backends
@pytest.mark.parametrize(("equations", "start", "names"), LINES)
def test_a_root_that_is_one_of_a_line_says_so(equations, start, names, jacobian):
    with pytest.warns(bh.FitWarning, match="other roots close by"):
        solution = bh.solve(equations, start, jacobian=jacobian)
    assert (solution.converged, solution.notes[0].names) == (True, tuple(names))
    assert abs(solution.value).max() < 1e-13


def test_a_periodic_function_has_no_roots_where_rounding_blurs_it():
    """From one of these starts a step flings x to 1e14, where a period is 200 roundings."""
    random = np.random.default_rng(0)
    starts = random.normal(size=(2000, 2))[:, 0] * 10 ** random.uniform(-2, 3, 2000)
    with pytest.warns(bh.FitWarning):
        batch = bh.solve_many("tan(x)^2 + 1e-3", {"x": starts})
    assert batch.counts == {"no_root_found": 2000}
    assert bh.solve("log(x) = 50", 1).params["x"] == pytest.approx(math.exp(50))


def test_a_level_equation_is_the_one_that_is_named():
    with pytest.raises(bh.ConvergenceError, match="'y = y' is out by 0"):
        bh.solve(["x = 1", "y = y"])


def test_a_failure_gives_the_best_point_and_the_unmet_equation():
    with pytest.raises(bh.ConvergenceError, match=r"'exp\(x\) - x = 0.6' is out by 0.4") as caught:
        bh.solve(["y = 2", "exp(x) - x = 0.6"], {"x": 2, "y": 1})
    assert dict(caught.value.result.params) == pytest.approx({"x": 0, "y": 2}, abs=1e-3)


@pytest.mark.parametrize("coarsen", [np.float32, lambda value: round(float(value), 9)])
def test_a_function_with_few_digits(coarsen):
    def system(x, y):
        return [float(coarsen(np.exp(x) + y)) - math.pi, float(coarsen(x * y)) - 1 / 3]

    x, y = bh.solve(system, {"x": 2, "y": 0.1}).params.values()
    assert_allclose([np.exp(x) + y, x * y], [math.pi, 1 / 3], rtol=1e-6)


@both_backends
def test_minpack(shared, jacobian):
    problems = module(shared / "minpack/problems.py")
    for name, f, start in problems.CASES:
        if name in problems.NO_ROOT:
            with pytest.raises(bh.ConvergenceError):
                bh.solve(f, start, jacobian=jacobian)
            continue
        solution = bh.solve(f, start, jacobian=jacobian)
        assert abs(f(np.asarray(solution.params))).max() < 1e-11, name
        assert solution.backend == ("python" if jacobian else "compiled")


def test_pitfalls(shared):
    for case in pitfalls(shared, "root").values():
        if "roots" in case["expect"]:
            x = bh.solve(case["model"], case["start"]).params["x"]
            assert min(abs(x - root["x"]) for root in case["expect"]["roots"]) < 1e-12
        else:
            with pytest.raises(bh.ConvergenceError, match=r"out by 0\.4"):
                bh.solve(case["model"], case["start"])
