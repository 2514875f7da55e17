import json
import math

import numpy as np
import pytest

import betahat as bh

T = np.linspace(0, 5, 20)
NOISE = np.random.default_rng(0).normal(0, 0.1, (2, 20))
DATA = {"t": T, "y": 5 * np.exp(-0.8 * T) + 1 + NOISE[0], "z": T + NOISE[1], "s": 0.1 + T / 50}
DATA["y"][3] = math.nan
DECAY = "y ~ a*exp(-k*t) + c"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.json"


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (DECAY, {"sigma": "s", "bounds": {"k": (0, 0.8)}}),
        (DECAY, {"weights": "s", "fixed": {"c": "a/5"}}),
        (DECAY, {"loss": "cauchy", "fixed": {"c": 1}}),
        ([DECAY, "z ~ c*t"], {}),
    ],
)
def test_a_loaded_formula_fit_is_the_same_to_the_last_bit(path, formula, options):
    fit = bh.fit(formula, DATA, **options)
    fit.save(path)
    loaded = bh.load(path)
    for name in ("params", "stderr", "cov", "fitted", "residuals", "rss", "r2", "aic"):
        assert np.array(getattr(loaded, name)).tobytes() == np.array(getattr(fit, name)).tobytes()
    assert (loaded.summary(), loaded.history, loaded.notes) == (
        fit.summary(),
        fit.history,
        fit.notes,
    )
    assert loaded.confint() == fit.confint()
    np.testing.assert_array_equal(
        loaded.predict([1, 9], "prediction"), fit.predict([1, 9], "prediction")
    )


def test_the_file_is_strict_json_even_with_infinite_errors(path):
    with pytest.warns(bh.FitWarning):
        fit = bh.fit("y ~ a + b + c*t", DATA)
    fit.save(path)
    document = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert (document["version"], document["params"]) == (1, dict(fit.params))
    assert bh.load(path).stderr["a"] == math.inf


def test_a_function_is_left_out(path):
    fit = bh.fit(lambda t, a, k: a * np.exp(-k * t), T, DATA["y"])
    fit.save(path)
    loaded = bh.load(path)
    assert loaded.confint(method="wald") == fit.confint(method="wald")
    assert loaded.derive("a*k", method="wald").stderr == pytest.approx(fit.derive("a*k").stderr)
    for method in (loaded.confint, lambda: loaded.predict(1)):
        with pytest.raises(bh.InputError, match="could not be stored"):
            method()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-50], "not JSON"),
        (lambda text: "[1]", "not a fit"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2"),
        (lambda text: text.replace('"Settled"', '"Path"'), "damaged"),
        (lambda text: text.replace('"rss"', '"other"'), "damaged"),
        (lambda text: text.replace("exp(", "open("), "damaged"),
    ],
)
def test_a_file_that_has_been_changed(path, change, message):
    bh.fit(DECAY, DATA).save(path)
    path.write_text(change(path.read_text()))
    with pytest.raises(bh.InputError, match=message):
        bh.load(path)


def test_paths_that_cannot_be_used(path):
    with pytest.raises(bh.InputError, match="Cannot read"):
        bh.load(path)
    with pytest.raises(bh.InputError, match="Cannot write"):
        bh.fit(DECAY, DATA).save(path / "fit.json")
