import math

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import betahat as bh

T = np.linspace(0, 8, 40)
NOISE = {"A": 0.01, "B": 0.2}
FORMULAS = ["A ~ a0*exp(-k1*t)", "B ~ a0*k1/(k2 - k1)*(exp(-k1*t) - exp(-k2*t))"]
START = {"a0": 4, "k1": 1, "k2": 0.2}


def chain(t, a0, k1, k2):
    return a0 * np.exp(-k1 * t), a0 * k1 / (k2 - k1) * (np.exp(-k1 * t) - np.exp(-k2 * t))


def integrated(t, a0, k1, k2):
    def rates(_, c):
        return -k1 * c[0], k1 * c[0] - k2 * c[1]

    return integrate.solve_ivp(rates, (0, t[-1]), [a0, 0], "DOP853", t, rtol=1e-9, atol=1e-11).y


def observed(seed=0):
    generator = np.random.default_rng(seed)
    y = {
        n: v + generator.normal(0, NOISE[n], 40)
        for n, v in zip("AB", chain(T, 5, 0.9, 0.3), strict=True)
    }
    y["A"][::3] = y["B"][5] = math.nan
    return y


@pytest.mark.parametrize(
    "model",
    [
        chain,
        lambda t, a0, k1, k2: dict(zip("BA", chain(t, a0, k1, k2)[::-1], strict=True)),
        lambda t, a0, k1, k2: np.column_stack(chain(t, a0, k1, k2)),
        lambda t, a0, k1, k2: np.array(chain(t, a0, k1, k2)),
        integrated,
    ],
)
def test_every_form_of_the_model_gives_the_same_fit(model):
    expected = bh.fit(FORMULAS, {"t": T, **observed()}, start=START)
    fit = bh.fit(model, T, pd.DataFrame(observed()), START)
    assert fit.backend == ("python" if model is integrated else "compiled")
    np.testing.assert_allclose(fit.params, expected.params, 1e-5)
    np.testing.assert_allclose(fit.stderr, expected.stderr, 1e-3)
    noise = np.nanstd(np.array(list(observed().values())) - chain(T, 5, 0.9, 0.3), axis=1)
    assert fit.noise == pytest.approx(dict(zip("AB", noise, strict=True)), rel=0.1)
    assert (fit.nobs, fit.fitted.shape) == (65, (40, 2))


def test_responses_that_share_nothing_have_the_errors_and_bands_of_separate_fits():
    data = {"t": T, **observed()}
    formulas = ["A ~ a*exp(-k*t)", "B ~ b0 + b1*t + b2*t^2"]
    fit, parts = bh.fit(formulas, data), [bh.fit(formula, data) for formula in formulas]
    np.testing.assert_allclose(fit.stderr, np.hstack([part.stderr for part in parts]), 1e-6)
    assert list(fit.noise.values()) == pytest.approx([part.noise for part in parts])
    assert fit.aic == pytest.approx(parts[0].aic + parts[1].aic)
    band = np.array(fit.predict([1, 2, 3], "prediction"))
    np.testing.assert_allclose(band[..., 0], parts[0].predict([1, 2, 3], "prediction"), 1e-6)


def test_sigma_by_response_is_absolute():
    data = {"t": T, **observed(), "error": np.full(40, 0.2)}
    fit = bh.fit(chain, "t", ["A", "B"], START, data=data, sigma={"B": "error", "A": 0.01})
    plain = bh.fit(
        lambda t, *p: np.concatenate(chain(t, *p)),
        T,
        np.r_[data["A"], data["B"]],
        [4, 1, 0.2],
        sigma=np.repeat([0.01, 0.2], 40),
    )
    np.testing.assert_allclose(fit.cov, plain.cov, 1e-7)
    value, _, high = fit.predict([50.0], "prediction")
    np.testing.assert_allclose(high - value, [[0.0196, 0.392]], 1e-3)


def test_a_loss_takes_each_responses_own_scale():
    data = {"t": T, **observed()}
    data["A"][10] += 0.2  # small beside the noise of B
    fit = bh.fit(FORMULAS, data, start=START, loss="cauchy")
    assert "row 11" in fit.notes[-1].message


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ({"A": T, "B": T[1:]}, {}, "one length"),
        ({"A": T, "B": T, "C": T}, {}, "3 responses"),
        (observed(), {"sigma": {"A": 1}}, "each of A and B"),
        (observed() | {"B": np.where(T[9] == T, 2, math.nan)}, {}, "B has too few values"),
    ],
)
def test_bad_input(y, options, message):
    with pytest.raises(bh.InputError, match=message):
        bh.fit(chain, T, y, START, **options)
