import math
import pickle

import numpy as np
import pytest
from scipy import optimize

import betahat as bh


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def powell(x):
    a, b, c, d = x
    return (a + 10 * b) ** 2 + 5 * (c - d) ** 2 + (b - 2 * c) ** 4 + 10 * (a - d) ** 4


def brown(x):
    return (x[0] - 1e6) ** 2 + (x[1] - 2e-6) ** 2 + (x[0] * x[1] - 2) ** 2


@pytest.fixture(params=["compiled", "python"])
def minimize(request):
    def run(function, start, **options):
        opaque = request.param == "python"
        hidden = (lambda x: function(np.array(x, float))) if opaque else function
        solution = bh.minimize(hidden, start, **options)
        assert solution.backend == request.param
        assert solution.converged
        return solution

    return run


@pytest.mark.parametrize(
    ("function", "start", "answer", "tolerance"),
    [
        (rosenbrock, [-1.2, 1], [1, 1], 1e-8),
        (lambda x: 1e-40 * rosenbrock(x), [-1.2, 1], [1, 1], 1e-8),
        (brown, [1, 1], [1e6, 2e-6], 1e-8),
        (lambda x: powell(x - 1), [4, 0, 1, 2], [1, 1, 1, 1], 1e-4),
        (lambda x: np.log(x[0] / 1e-19) ** 2, [1], [1e-19], 1e-8),
        (lambda x: np.cosh(x[0] - 1e9), [1e9 + 5], [1e9], 1e-14),
        (lambda x: x[0] * np.log(x[0]), [5], [1 / math.e], 1e-8),
        (lambda x: (x[0] - 1) ** 2 - x[1] ** 2 + x[1] ** 4, [0, 0], [1, 0.5**0.5], 1e-8),
        (lambda x: np.cos(x[0]), [0], [math.pi], 1e-8),
        (lambda x: -np.exp(-((x[0] - 1) ** 2)), [41], [1], 1e-8),
        (lambda x: 10 * abs(x[1] - x[0] ** 2) + (1 - x[0]) ** 2, [-1.2, 1], [1, 1], 1e-4),
    ],
    ids="valley tiny scaled singular units offset domain saddle maximum plateau kink".split(),  # noqa: SIM905
)
def test_finds_the_exact_minimum(minimize, function, start, answer, tolerance):
    solution = minimize(function, start)
    np.testing.assert_allclose(np.abs(solution.params), answer, rtol=tolerance)
    assert solution.value == pytest.approx(function(np.asarray(solution.params)), abs=1e-14)


@pytest.mark.parametrize(
    ("function", "start"),
    [
        (lambda x: x[0] ** 2 - x[1] ** 2, [1, 0]),
        (lambda x: x[0] ** 3, [1]),
        (lambda x: x[0] + x[1], [0, 0]),
        (lambda x: np.exp(-x[0]), [0]),
        (lambda x: 1 + np.exp(-x[0]) + (x[1] - 1) ** 2, [0, 0]),
        (lambda x: -1 / (x[0] - 1) ** 2, [0.3]),
        (lambda x: np.log(abs(x[0] - 1.1)), [0.3]),
        (lambda x: (x[1] - x[0] ** 2) * (x[1] - 2 * x[0] ** 2), [0, 0]),
    ],
    ids=["saddle", "inflection", "plane", "decay", "asymptote", "pole", "log pole", "Peano"],
)
def test_a_function_with_no_minimum_gets_none(minimize, function, start):
    with pytest.raises(bh.ConvergenceError, match="no minimum") as caught:
        minimize(function, start)
    assert not caught.value.result.converged


def test_least_absolute_deviations_match_a_linear_programme(minimize):
    rng = np.random.default_rng(0)
    a, b, eye = rng.normal(size=(40, 4)), rng.normal(size=40), np.eye(40)
    rows = np.block([[a, -eye], [-a, -eye]])
    exact = optimize.linprog([0] * 4 + [1] * 40, rows, np.r_[b, -b], bounds=(None, None))
    assert minimize(lambda x: np.sum(abs(a @ x - b)), [0] * 4).value == pytest.approx(exact.fun)


def test_a_wall_in_many_dimensions_is_not_taken_for_a_minimum():
    walls = np.random.default_rng(0).normal(size=(25, 25))
    with pytest.raises(bh.ConvergenceError, match="stalled"):
        bh.minimize(
            lambda x: np.where(np.max(walls @ x) < 1, np.sum((x - 3) ** 2), np.inf), [0] * 25
        )


@pytest.mark.parametrize("size", [8, 80, 700])
def test_bounded_least_squares_match_scipy(size):
    rng = np.random.default_rng(size)
    a, b = rng.normal(size=(2 * size, size)), rng.normal(size=2 * size)
    solution = bh.minimize(lambda x: np.sum((a @ x - b) ** 2), np.ones(size), bounds=(0, np.inf))
    np.testing.assert_allclose(solution.params, optimize.nnls(a, b)[0], atol=1e-7)
    assert [note.code for note in solution.notes] == ["at_bound"]


def test_a_bound_with_an_infinite_slope(minimize):
    bounds = {"p0": (0, None)}
    assert minimize(lambda x: x[0] - np.sqrt(x[0]), [0], bounds=bounds).value == pytest.approx(
        -0.25
    )
    assert minimize(lambda x: np.sqrt(x[0]), [3], bounds=bounds).params["p0"] == 0


def test_many_unknowns_leave_a_saddle():
    solution = bh.minimize(lambda x: np.sum((x**2 - 1) ** 2), np.zeros(600))
    assert solution.method == "quasi-newton"
    np.testing.assert_allclose(np.abs(solution.params), 1, rtol=1e-8)


def test_plain_newton_takes_the_textbook_steps():
    steps = bh.minimize(lambda x: np.exp(x[0]) - 2 * x[0], [0], method="newton").history
    assert [step.params["p0"] for step in steps[:2]] == pytest.approx([1, 2 / math.e])
    with pytest.raises(bh.ConvergenceError, match="saddle"):
        bh.minimize(lambda x: x[0] ** 2 - x[1] ** 2 + x[1] ** 4, [1, 0.1], method="newton")
    with pytest.raises(bh.ConvergenceError, match="no safeguards"):
        bh.minimize(lambda x: np.sqrt(1 + x[0] ** 2), [2], method="newton")


def test_names_arrays_fixed_values_and_arguments():
    def cost(v, k, target, c):
        return np.sum((v - target) ** 2) + (k - c) ** 2

    solution = bh.minimize(cost, {"v": [0, 0], "k": 0}, fixed={"c": 4}, args=(np.array([1.0, 2]),))
    np.testing.assert_allclose(solution.params, [1, 2, 4, 4])
    assert pickle.loads(pickle.dumps(solution)).summary() == solution.summary()
    assert list(solution.to_frame().index) == ["v[0]", "v[1]", "k", "c"]


def test_callback_and_step_limit():
    seen = []
    with pytest.warns(bh.FitWarning, match="callback"):
        stopped = bh.minimize(
            rosenbrock, [-1.2, 1], callback=lambda s: seen.append(s) or seen[2:] != []
        )
    assert not stopped.converged
    assert seen[0].cost > seen[1].cost > seen[2].cost == stopped.value
    with pytest.raises(bh.ConvergenceError, match="in 3 steps"):
        bh.minimize(rosenbrock, [-1.2, 1], max_steps=3)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda x: x**2, {}, "one number"),
        (lambda x: np.log(-x[0]), {}, "not finite at p0 = 1"),
        (rosenbrock, {"method": "annealing"}, "must be one of"),
    ],
)
def test_bad_input(function, options, message):
    with pytest.raises(bh.InputError, match=message):
        bh.minimize(function, [1, 2], **options)


def test_the_function_may_be_text():
    solution = bh.minimize("(x - 2)^2 + (y - x*c)^2", {"x": 0, "y": 0}, fixed={"c": 3})
    assert dict(solution.params) == pytest.approx({"x": 2, "y": 6, "c": 3})


@pytest.mark.filterwarnings("ignore:.* bound")
@pytest.mark.parametrize(
    ("start", "bounds", "expected"),
    [
        ([1, 2], [(1, 2), (1, 3)], [1, 1]),
        ([5, 5], [(2, None), (None, 9)], [2, 0]),
        ([5, 5], ([2, 3], [6, 7]), [2, 3]),
        ([5, 5, -5], [(1, 9), (None, None), (None, -2)], [1, 0, -2]),
    ],
)
def test_bounds_may_be_a_pair_for_each_unknown(start, bounds, expected):
    solution = bh.minimize(lambda v: v @ v, start, bounds=bounds)
    assert np.asarray(solution.params) == pytest.approx(expected)


def test_bounds_that_can_be_read_two_ways_are_refused():
    with pytest.raises(bh.InputError, match="by name"):
        bh.minimize(lambda v: v @ v, [1, 3], bounds=[(0, 2), (1.5, 5)])


def test_many_unknowns_may_have_units_far_apart():
    stiffness, centre = np.logspace(-6, 6, 600), np.linspace(1, 2, 600)
    solution = bh.minimize(lambda x: np.sum(stiffness * (x - centre) ** 2), np.zeros(600))
    assert np.asarray(solution.params) == pytest.approx(centre, rel=1e-8)


def test_many_unknowns_reach_a_flat_floor():
    def powell(x):
        a, b, c, d = (x[k::4] for k in range(4))
        return np.sum((a + 10 * b) ** 2 + 5 * (c - d) ** 2 + (b - 2 * c) ** 4 + 10 * (a - d) ** 4)

    assert (
        abs(np.asarray(bh.minimize(powell, np.resize([3.0, -1, 0, 1], 1000)).params)).max() < 1e-8
    )


def test_differences_are_not_wasted_at_the_minimum():
    solution = bh.minimize(
        lambda x: float(100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2), [1.2, 0.8]
    )
    assert np.asarray(solution.params) == pytest.approx([1, 1], abs=1e-8)
    assert solution.evaluations < 300
