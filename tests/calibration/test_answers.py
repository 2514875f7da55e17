"""The answers for functions that print few digits, are noisy, or fail."""

import pickle

import numpy as np
import pytest
from calibration.toy import (
    SCATTER,
    START,
    TARGET,
    TIMES,
    TRUTH,
    calibrate,
    codes,
    decay,
    miss,
    printed,
)
from scipy.optimize import curve_fit

import betahat as bh

NOISY = TARGET + 0.02 * SCATTER


def six_digits(a, k, c):
    return printed(decay(a, k, c))


def reference(**options):
    """Return SciPy's estimates and errors for the function with all its digits."""
    found, covariance = curve_fit(
        lambda _, *p: decay(*p), TIMES, NOISY, list(TRUTH.values()), xtol=1e-14, **options
    )
    return found, np.sqrt(covariance.diagonal())


@pytest.mark.parametrize("digits", [3, 4, 6, 9, 16])
def test_an_exact_target_is_met_to_the_digits_printed(digits):
    calls = []

    def counted(**values):
        calls.append(tuple(values.values()))
        return printed(decay(**values), digits)

    fit = calibrate(counted)
    assert miss(fit) < 10.0 ** (1 - digits)
    assert codes(fit) == ["noise_floor"]
    assert fit.evaluations == len(calls) == len(set(calls)) <= 40
    assert fit.backend == "program"


@pytest.mark.parametrize(
    "options",
    [{}, {"broyden": False}, {"method": "marquardt"}, {"method": "gauss-newton"}, {"workers": 2}],
)
def test_estimates_and_errors_are_those_of_exact_derivatives(options):
    fit, (params, errors) = calibrate(six_digits, NOISY, **options), reference()
    assert (abs(np.asarray(fit.params) - params) < 0.02 * errors).all()
    assert np.asarray(fit.stderr) == pytest.approx(errors, rel=0.01)
    assert codes(fit) == ["negligible_step"]


def test_sigma_gives_absolute_errors():
    sigma = 0.01 * (1 + TIMES)
    fit = calibrate(six_digits, NOISY, sigma=sigma)
    params, errors = reference(sigma=sigma, absolute_sigma=True)
    assert (abs(np.asarray(fit.params) - params) < 0.02 * errors).all()
    assert np.asarray(fit.stderr) == pytest.approx(errors, rel=0.01)


def test_a_sigma_that_is_too_small_is_called_so():
    with pytest.warns(bh.FitWarning, match="reduced chi-square"):
        calibrate(six_digits, NOISY, sigma=1e-3)
    with pytest.warns(bh.FitWarning, match="own noise"):
        calibrate(lambda **v: printed(decay(**v), 3), sigma=1e-5)


def test_random_noise_is_measured():
    generator = np.random.default_rng(0)
    fit = calibrate(lambda **v: decay(**v) + generator.normal(0, 1e-3, len(TIMES)))
    assert miss(fit) < 3e-3
    assert 5e-4 < float(fit.notes[0].message.split("about ")[1].split(",")[0]) <= 2e-3


@pytest.mark.parametrize("start", [(1, 1, 0), (0, 1, 0), (1, 1, 1e-10), (2, 1.3, 0.5)])
@pytest.mark.parametrize("units", [(1, 1, 1), (1e-9, 1e12, 1)])
def test_the_size_of_a_parameter_does_not_matter(start, units):
    fit = calibrate(lambda x: six_digits(*x * units), start=np.divide(start, units))
    assert np.asarray(fit.params) * units == pytest.approx([2, 1.3, 0.5], rel=1e-5)


@pytest.mark.parametrize("origin", [1e3, 1e6])
def test_a_narrow_peak_far_from_zero(origin):
    def peak(height, centre, width):
        return printed(height * np.exp(-(((TIMES + origin - centre) / width) ** 2)), 8)

    fit = calibrate(peak, peak(2, origin + 2, 0.5), dict(height=1, centre=origin + 2.2, width=0.7))  # noqa: C408
    assert np.asarray(fit.params) - [0, origin, 0] == pytest.approx([2, 2, 0.5], rel=1e-5)


def test_bounds_are_never_crossed_and_fixed_values_are_passed():
    def guarded(a, k, c):
        assert k <= 1.1
        assert c == 0.5
        return six_digits(a, k, c)

    with pytest.warns(bh.FitWarning, match="k is on its"):
        fit = calibrate(guarded, start={"a": 1, "k": 1.1}, bounds={"k": (0, 1.1)}, fixed={"c": 0.5})
    shape = np.exp(-1.1 * TIMES)
    assert fit.params["a"] == pytest.approx(shape @ (TARGET - 0.5) / (shape @ shape), abs=1e-3)
    assert (fit.params["k"], fit.stderr["c"]) == (1.1, 0)
    assert "failed_evaluations" not in codes(fit)


@pytest.mark.parametrize("spare", [7.0, 0.0])
def test_a_parameter_with_no_effect_is_named_and_stays(spare):
    with pytest.warns(bh.FitWarning, match="spare had no effect"):
        fit = calibrate(lambda spare, **v: six_digits(**v), NOISY, START | {"spare": spare})
    assert (fit.params["spare"], fit.stderr["spare"]) == (spare, np.inf)
    assert np.asarray(fit.stderr)[:3] == pytest.approx(reference()[1], rel=0.01)


def test_a_combination_is_named_and_does_not_drift():
    with pytest.warns(bh.FitWarning, match=r"c and d cannot .* \((c \+1, d -1|c -1, d \+1)\)"):
        fit = calibrate(lambda a, k, c, d: six_digits(a, k, c + d), NOISY, START | {"d": 1.0})
    assert fit.params["c"] == pytest.approx(fit.params["d"], abs=0.02)
    assert fit.params["c"] + fit.params["d"] == pytest.approx(reference()[0][2], abs=2e-4)
    assert np.asarray(fit.stderr) == pytest.approx([*reference()[1][:2], np.inf, np.inf], rel=0.01)


def test_a_bound_does_not_stop_the_other_half_of_a_combination():
    with pytest.warns(bh.FitWarning):
        fit = calibrate(
            lambda a, b, k, c: decay(a + b, k, c),
            start={"a": 0.5, "b": 0.5, "k": 1, "c": 1},
            bounds={"a": (0, 0.6)},
        )
    assert fit.params["a"] + fit.params["b"] == pytest.approx(2, rel=1e-9)


def test_a_saddle_between_equal_terms_is_left():
    def pair(k1, k2):
        return printed(np.exp(-k1 * TIMES) + np.exp(-k2 * TIMES), 9)

    fit = calibrate(pair, pair(0.5, 2), {"k1": 1, "k2": 1})
    assert sorted(fit.params.values()) == pytest.approx([0.5, 2], rel=1e-6)


def test_a_tied_parameter_follows_and_has_an_error():
    fit = calibrate(six_digits, NOISY, {"a": 1, "k": 1}, fixed={"c": "a/4"})
    assert (fit.params["c"], fit.stderr["c"]) == pytest.approx(
        (fit.params["a"] / 4, fit.stderr["a"] / 4)
    )


def test_fewer_outputs_than_parameters_determine_none():
    with pytest.warns(bh.FitWarning):
        fit = calibrate(lambda x: x[0] * x[1], 6.0, [1, 2])
    assert np.prod(fit.params) == pytest.approx(6)
    assert np.isinf(fit.stderr).all()


@pytest.mark.parametrize("seed", range(10))
def test_one_evaluation_in_five_may_fail(seed):
    generator = np.random.default_rng(seed)

    def flaky(**values):
        fate = generator.integers(15)
        if fate == 0:
            raise RuntimeError("no licence")
        return six_digits(**values)[: -1 if fate == 1 else None] * (np.nan if fate == 2 else 1)

    assert miss(calibrate(flaky)) < 1e-5


def test_a_wall_of_failures_is_not_taken_for_a_minimum():
    with pytest.raises(bh.ConvergenceError, match="undefined") as caught:
        calibrate(lambda a, k, c: six_digits(a, k, c) * (1 if k < 1.1 else np.nan))
    assert not caught.value.result.converged
    assert caught.value.result.params["k"] == pytest.approx(1.1, abs=0.01)


def test_outputs_that_nothing_moves_are_no_answer():
    with pytest.raises(bh.ConvergenceError, match="no parameter has any effect"):
        calibrate(lambda **_: TARGET + 1)


def test_a_run_onto_a_plateau_is_no_answer():
    with pytest.raises(bh.ConvergenceError, match="no longer respond"):
        calibrate(lambda k: np.exp(-k * TIMES[1:]), -0.1 + 0 * TIMES[1:], {"k": 1})


def test_a_missing_target_leaves_its_output_out():
    target = np.where(TIMES == 0, np.nan, TARGET)
    fit = calibrate(lambda **v: np.where(TIMES == 0, np.nan, six_digits(**v)), target)
    assert (miss(fit) < 1e-5, fit.nobs) == (True, 24)


def test_several_programs_follow_one_another():
    parts = [lambda **v: decay(**v)[:10], lambda **v: decay(**v)[10:]]
    assert miss(calibrate(parts, [TARGET[:10], TARGET[10:]])) < 1e-12
    with pytest.raises(bh.InputError, match=r"25 outputs where 24 are due, with 10 \+ 15"):
        calibrate(parts, TARGET[1:])


def test_limits_and_a_callback_end_the_run():
    with pytest.raises(bh.ConvergenceError, match="max_evaluations is 10") as caught:
        calibrate(decay, max_evaluations=10)
    assert caught.value.result.evaluations <= 10
    with pytest.raises(bh.ConvergenceError, match="in 2 steps"):
        calibrate(decay, max_steps=2)
    with pytest.warns(bh.FitWarning, match="callback"):
        assert not calibrate(decay, callback=lambda step: True).converged


def test_the_result_never_runs_the_program(tmp_path):
    calls = []
    fit = calibrate(lambda **v: calls.append(v) or six_digits(**v), NOISY)
    fit.save(tmp_path / "fit.json")
    for copy in (pickle.loads(pickle.dumps(fit)), bh.load(tmp_path / "fit.json")):
        assert (copy.summary(), copy.confint()) == (fit.summary(), fit.confint())
    assert fit.derive("1/k").stderr == pytest.approx(fit.stderr["k"] / fit.params["k"] ** 2)
    assert (fit.residuals == NOISY - six_digits(**fit.params)).all()
    assert len(calls) == fit.evaluations
