"""Estimates and errors, against closed forms and against a minimum found in 40 digits."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit, minimize_scalar

import betahat as bh

RNG = np.random.default_rng(1)
T = np.linspace(0, 8, 40)
START = {"a": 3, "k": 1, "c": 0.5}
both_backends = pytest.mark.parametrize("jacobian", [None, "finite"])


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


Y = decay(T, 4, 0.7, 1) + RNG.normal(0, 0.05, 40)


@pytest.fixture(scope="module")
def exact():
    """The minimum for `decay`, as the root of the gradient in 40 digits."""

    def gradient(a, k, c):
        rows = [(t, mpmath.exp(-k * t), y) for t, y in zip(T.tolist(), Y.tolist(), strict=True)]
        terms = [[(a * e + c - y) * d for d in (e, -a * t * e, 1)] for t, e, y in rows]
        return [sum(column) for column in zip(*terms, strict=True)]

    with mpmath.workdps(40):
        return np.array(mpmath.findroot(gradient, (4, 0.7, 1)).tolist(), float).ravel()


def linear_solution(design, y, precision):
    cov = np.linalg.inv(design.T @ precision @ design)
    return cov @ design.T @ precision @ y, cov


def test_estimates_errors_and_statistics(exact):
    fit = bh.fit(decay, T, Y, start=START)
    a, k, _ = exact
    jacobian = np.c_[np.exp(-k * T), -a * T * np.exp(-k * T), np.ones(40)]
    residuals = Y - decay(T, *exact)
    rss = residuals @ residuals
    cov = np.linalg.inv(jacobian.T @ jacobian) * rss / 37
    assert (fit.backend, fit.converged, fit.nobs, fit.dof) == ("compiled", True, 40, 37)
    assert not fit.notes
    assert_allclose(fit.params, exact, rtol=1e-10)
    assert_allclose(fit.cov, cov, rtol=1e-8)
    assert_allclose(fit.corr, cov / np.sqrt(np.outer(cov.diagonal(), cov.diagonal())), rtol=1e-8)
    assert_allclose(fit.residuals, residuals, atol=1e-9)
    assert fit.r2 == pytest.approx(1 - rss / np.var(Y) / 40)
    assert fit.loglik == pytest.approx(stats.norm.logpdf(residuals, 0, (rss / 40) ** 0.5).sum())
    assert fit.aic == pytest.approx(8 - 2 * fit.loglik)
    limits = stats.t.interval(0.9, 37, k, cov[1, 1] ** 0.5)
    assert_allclose(fit.confint(0.9, method="wald")["k"], limits, rtol=1e-8)
    assert_allclose(fit.predict([0, 20]), decay(np.array([0, 20]), *exact), rtol=1e-9)


@both_backends
@pytest.mark.parametrize("method", ["lm", "gauss-newton", "gradient", "marquardt"])
def test_every_method_finds_the_minimum(exact, method, jacobian):
    fit = bh.fit(decay, T, Y, start=START, method=method, jacobian=jacobian)
    assert_allclose(fit.params, exact, rtol=1e-5 if jacobian else 1e-9)
    costs = [step.cost for step in fit.history]
    assert costs == sorted(costs, reverse=True)


def test_marquardt_takes_the_steps_of_the_1963_paper():
    def linearised(p):
        e = np.exp(-p[1] * T)
        j = np.c_[e, -p[0] * T * e, np.ones(40)]
        scale = np.linalg.norm(j, axis=0)
        return (j / scale).T @ (j / scale), (j / scale).T @ (Y - decay(T, *p)), scale

    def cost(p):
        return np.sum((Y - decay(T, *p)) ** 2)

    p, damping = np.array([1.0, 4.0, 3.0]), 0.01
    history = bh.fit(decay, T, Y, start=p, method="marquardt").history
    for step in history[:5]:
        a, g, scale = linearised(p)
        tried, share, damping = 0, 1, damping / 10
        while True:
            d = np.linalg.solve(a + damping * np.eye(3), g)
            gamma = np.arccos(d @ g / np.linalg.norm(d) / np.linalg.norm(g))
            if cost(p + share * d / scale) <= cost(p):
                break
            tried += 1
            if tried >= 2 and gamma < np.pi / 4:
                share /= 2
            else:
                damping *= 10
        p = p + share * d / scale
        assert_allclose([step.cost, step.lambda_, step.gamma], [cost(p), damping, gamma], rtol=1e-7)


@both_backends
@pytest.mark.parametrize(("t_unit", "y_unit"), [(1e-12, 1e9), (1e12, 1e-19), (1e-90, 1e-90)])
def test_units_do_not_matter(exact, t_unit, y_unit, jacobian):
    units = np.array([y_unit, 1 / t_unit, y_unit])
    start = np.array([3, 1, 0.5])
    plain = bh.fit(decay, T, Y, start=start, jacobian=jacobian)
    fit = bh.fit(decay, T * t_unit, Y * y_unit, start=start * units, jacobian=jacobian)
    assert_allclose(fit.params / units, exact, rtol=1e-6 if jacobian else 1e-10)
    assert_allclose(fit.stderr / units, plain.stderr, rtol=1e-5)


@both_backends
@pytest.mark.parametrize("rows", [30, 1500])
def test_sigma_weights_and_covariance_match_linear_algebra(rows, jacobian):
    x = np.linspace(0, 1, rows)
    sigma = 0.1 + x / 5
    correlated = np.outer(sigma, sigma) * 0.6 ** abs(np.subtract.outer(*[np.arange(rows)] * 2))
    noise = np.random.default_rng(rows).normal(size=rows)
    design = np.c_[np.ones(rows), x]

    def fit(**noise):
        return bh.fit(lambda x, a, b: a + b * x, x, y, [1, 1], jacobian=jacobian, **noise)

    for given, matrix in ((correlated, correlated), (sigma, np.diag(sigma**2))):
        y = 1 + 2 * x + np.linalg.cholesky(matrix) @ noise
        params, cov = linear_solution(design, y, np.linalg.inv(matrix))
        found = fit(sigma=given)
        assert_allclose(found.params, params, rtol=1e-6)
        assert_allclose(found.cov, cov, rtol=1e-5)
        density = stats.multivariate_normal(design @ params, matrix)
        assert found.loglik == pytest.approx(density.logpdf(y))
    known, relative = fit(sigma=sigma), fit(weights=7 / sigma**2)
    assert_allclose(relative.cov, known.cov * known.rss / known.dof, rtol=1e-5)


@both_backends
def test_fixed_parameter(jacobian):
    fit = bh.fit(decay, T, Y, start={"a": 1, "c": 0}, fixed={"k": 0.7}, jacobian=jacobian)
    params, cov = linear_solution(np.c_[np.exp(-0.7 * T), np.ones(40)], Y, np.eye(40))
    assert_allclose(fit.params, [params[0], 0.7, params[1]], rtol=1e-7)
    assert_allclose(fit.stderr, np.insert(np.sqrt(cov.diagonal() * fit.rss / 38), 1, 0), rtol=1e-6)


@both_backends
def test_bounds_are_never_crossed_and_an_estimate_on_one_is_reported(jacobian):
    def guarded(t, a, k, c):
        assert jacobian is None or c <= 0.95
        return decay(t, a, k, c)

    with pytest.warns(bh.FitWarning, match="c is on its upper bound"):
        fit = bh.fit(guarded, T, Y, start=START, bounds={"c": (None, 0.95)}, jacobian=jacobian)
    params, _ = curve_fit(lambda t, a, k: decay(t, a, k, 0.95), T, Y, xtol=1e-14, ftol=1e-14)
    assert_allclose(fit.params, [*params, 0.95], rtol=1e-6)


@both_backends
def test_a_start_on_a_bound_can_leave_it(exact, jacobian):
    bounds = dict.fromkeys(START, (0, None))
    fit = bh.fit(decay, T, Y, start={"a": 0, "k": 1, "c": 0}, bounds=bounds, jacobian=jacobian)
    assert_allclose(fit.params, exact, rtol=1e-6)


@both_backends
def test_a_step_into_nan_is_rejected(jacobian):
    x = np.linspace(1, 9, 30)
    fit = bh.fit(
        lambda x, a, b: a * np.log(x - b), x, np.log(x - 0.99), [3, -20], jacobian=jacobian
    )
    assert_allclose(fit.params, [1, 0.99], rtol=1e-8)


@both_backends
def test_parameters_that_cannot_be_told_apart_have_infinite_errors(jacobian):
    def model(t, a, b, k, c):
        return decay(t, a * b, k, c)

    with pytest.warns(bh.FitWarning, match="a and b cannot be told apart"):
        fit = bh.fit(model, T, Y, start=[1, 2, 1, 1], jacobian=jacobian)
    reference = bh.fit(decay, T, Y, start=START)
    assert fit.params["a"] * fit.params["b"] == pytest.approx(reference.params["a"], 1e-5)
    assert_allclose(fit.stderr, [np.inf, np.inf, *np.asarray(reference.stderr)[1:]], rtol=1e-4)


@both_backends
def test_a_parameter_with_no_effect_keeps_its_start(jacobian):
    with pytest.warns(bh.FitWarning, match="do not determine z"):
        fit = bh.fit(lambda t, a, k, c, z: decay(t, a, k, c), T, Y, [3, 1, 1, 7], jacobian=jacobian)
    assert (fit.params["z"], fit.stderr["z"], fit.dof) == (7, np.inf, 37)


@both_backends
@pytest.mark.parametrize("seed", range(12))
def test_a_minimum_on_a_kink(seed, jacobian):
    x = np.arange(20.0)
    y = 1 + 0.5 * np.maximum(x - 9, 0) + np.random.default_rng(seed).normal(0, 0.1, 20)

    def hinge(x, a, b, knot):
        return a + b * np.maximum(x - knot, 0)

    def cost(knot):
        return np.linalg.lstsq(np.c_[np.ones(20), np.maximum(x - knot, 0)], y)[1][0]

    fit = bh.fit(hinge, x, y, start=[0, 1, 7.3], jacobian=jacobian)
    near = fit.params["knot"] + np.array([-1e-2, 1e-2])
    best = minimize_scalar(cost, bounds=near, options={"xatol": 1e-12})
    assert fit.rss <= best.fun * (1 + 1e-5)


def test_an_integrator_at_its_default_tolerances_gives_the_tight_answer():
    def intermediate(**tolerances):
        def model(t, k1, k2, a0):
            def rates(_, c):
                return -k1 * c[0] ** 2, k1 * c[0] ** 2 - k2 * c[1]

            return solve_ivp(rates, (0, 8), [a0, 0], t_eval=t, **tolerances).y[1]

        return model

    true, tight = (1.1, 0.5, 2), intermediate(rtol=1e-10, atol=1e-10, method="DOP853")
    y = tight(T, *true) + np.random.default_rng(0).normal(0, 0.01, 40)
    params, cov = curve_fit(tight, T, y, true, epsfcn=1e-10)
    fit = bh.fit(intermediate(), T, y, start=(0.8, 0.7, 1.5))
    assert fit.backend == "python"
    assert (abs(fit.params - params) < 0.2 * np.sqrt(cov.diagonal())).all()
    assert_allclose(fit.stderr, np.sqrt(cov.diagonal()), rtol=0.03)


@pytest.mark.parametrize(
    "coarsen", [np.float32, lambda values: np.round(np.array(values, float), 4)]
)
def test_a_model_with_few_digits(exact, coarsen):
    reference = bh.fit(decay, T, Y, start=START)
    fit = bh.fit(lambda t, a, k, c: coarsen(decay(t, a, k, c)), T, Y, start=START)
    assert (abs(fit.params - exact) < 0.05 * np.asarray(reference.stderr)).all()
    assert_allclose(fit.stderr, reference.stderr, rtol=0.02)


def test_users_jacobian_is_used_and_a_wrong_one_refused(exact):
    def jacobian(t, a, k, c, slip=1):
        return np.c_[np.exp(-k * t), -a * t**slip * np.exp(-k * t), np.ones_like(t)]

    assert_allclose(bh.fit(decay, T, Y, start=START, jacobian=jacobian).params, exact, rtol=1e-9)
    with pytest.raises(bh.InputError, match="column for k"):
        bh.fit(decay, T, Y, start=START, jacobian=lambda *args: jacobian(*args, slip=0.5))


@both_backends
def test_least_squares_takes_a_vector_or_names(jacobian):
    def valley(p, steepness):
        return [steepness * (p[1] - p[0] ** 2), 1 - p[0]]

    fit = bh.least_squares(valley, [-1.2, 1], args=(10,), jacobian=jacobian)
    assert dict(fit.params) == pytest.approx({"p0": 1, "p1": 1})
    named = bh.least_squares(lambda a, k, c: Y - decay(T, a, k, c), START, jacobian=jacobian)
    assert_allclose(named.stderr, bh.fit(decay, T, Y, start=START).stderr, rtol=1e-5)


def test_an_array_of_parameters_and_a_grid_of_data():
    u, v = np.meshgrid(np.linspace(0, 1, 7), np.linspace(0, 2, 5))

    def surface(grid, c, k):
        return (c[0] + c[1] * grid[0]) * np.exp(-k * grid[1])

    fit = bh.fit(surface, (u, v), surface((u, v), [2, 3], 0.8), start={"c": [1, 1], "k": 0.1})
    assert fit.backend == "compiled"
    assert_allclose(fit.params["c"], [2, 3])
    assert fit.fitted.shape == (5, 7)


@both_backends
def test_a_minimum_at_infinity_has_no_finite_errors(jacobian):
    x = np.linspace(1, 2, 20)
    y = 2 * x + 0.01 * x**2 + np.random.default_rng(0).normal(0, 0.01, 20)
    bounds = {"km": (0, None)}
    with pytest.warns(bh.FitWarning, match="v and km"):
        fit = bh.fit(
            lambda x, v, km: v * x / (km + x), x, y, [1, 1], bounds=bounds, jacobian=jacobian
        )
    assert np.isinf(fit.stderr).all()
    assert fit.params["v"] / fit.params["km"] == pytest.approx(x @ y / (x @ x), 1e-5)
