"""Record a saved fit of each kind in `saved/`, and what it said when it was new.

The files stand for those that users hold, so none is ever written again. Run this after adding a
kind, and it records that one alone.
"""

import json
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

import betahat as bh

FOLDER = Path(__file__).parent / "saved"
NEW = {"t": [0.7, 2.9], "run": ["A", "B"], "well": ["3", "11"], "day": [2460000.5, 2460002.0]}
ROWS = [[1, 0.7], [1, 2.9]]


def decay(t, a, k):
    return a * np.exp(-k * t)


def kinds():
    """Return a function that makes each kind of fit."""
    random, t = np.random.default_rng(0), np.linspace(0.25, 4, 16)
    y, z = np.round(random.normal([decay(t, 5, 0.8) + 1, t], 0.1), 3)
    data = {"t": t, "y": y, "z": z, "s": 0.1 + t / 50, "day": 2460000 + t, "run": ["A", "B"] * 8}
    data |= {"n": random.poisson(decay(t, 40, 0.5)), "late": (t > 2) * 1}
    data |= {"many": random.negative_binomial(2, 0.1, 16), "gap": np.where(t == 1, np.nan, y)}
    well, times = np.arange(25).repeat(2), np.tile([0.0, 1.0], 25)
    plate = {"well": well, "t": times, "y": random.normal(decay(times, 5 + well, 0.8), 0.1)}
    model, matrix = "y ~ a*exp(-k*t) + c", np.column_stack([np.ones(16), t])

    def calibrated():
        with tempfile.TemporaryDirectory() as folder:
            journal = Path(folder, "run.db")
            return bh.calibrate(lambda a, b: a + b * t, z, {"a": 1, "b": 2}, journal=journal)

    return {
        "formula": lambda: bh.fit("gap ~ a*exp(-k*t) + c", data, weights="s"),
        "tied": lambda: bh.fit(model, data, sigma="s", fixed={"c": "a/5"}, bounds={"k": (0, 9)}),
        "covariance": lambda: bh.fit(model, data, sigma=0.01 * np.eye(16) + 0.001),
        "undetermined": lambda: bh.fit("z ~ a*b*t + c", data),
        "function": lambda: bh.fit(decay, t, y - 1),
        "residuals": lambda: bh.least_squares(lambda p: y - 1 - decay(t, *p), [4, 1]),
        "robust": lambda: bh.fit(model, data, loss="cauchy"),
        "counts": lambda: bh.fit("n ~ a*exp(-k*t)", data, loss="poisson"),
        "errors_in_x": lambda: bh.fit(model, data, sigma=0.1, sigma_x=0.02),
        "responses": lambda: bh.fit([model, "z ~ c*t"], data),
        "groups": lambda: bh.fit("y ~ a[run]*exp(-k*t) + c", data),
        "many_groups": lambda: bh.fit("y ~ a[well]*exp(-k*t)", plate),
        "offset_polynomial": lambda: bh.fit("y ~ a + b*day + c*day^2", data),
        "batch_row": lambda: bh.fit_many(model, data, by="run")["A"],
        "polyfit": lambda: bh.polyfit(t, y, 2),
        "lstsq": lambda: bh.lstsq(matrix, z),
        "lm": lambda: bh.lm("y ~ poly(t, 2) + run", data),
        "glm": lambda: bh.glm("n ~ log(t) + run", data, "poisson"),
        "glm_matrix": lambda: bh.glm(matrix, y, "gamma"),
        "glm_theta": lambda: bh.glm("many ~ t", data, "negative.binomial"),
        "glm_separated": lambda: bh.glm("late ~ t", data, "binomial"),
        "mle": lambda: bh.mle("n ~ poisson(a*exp(-k*t))", data),
        "mle_expression": lambda: bh.mle("-log(tau) - y/tau", {"y": y}),
        "mle_function": lambda: bh.mle(lambda y, tau: -np.log(tau) - y / tau, y),
        "calibrate": calibrated,
    }


def answers(kind, fit):
    """Return what a loaded fit says, leaving out what it refuses to."""
    new = {"polyfit": NEW["t"], "lstsq": ROWS, "glm_matrix": ROWS}.get(kind, NEW)
    questions = {
        "params": lambda: fit.params,
        "stderr": lambda: fit.stderr,
        "aic": lambda: fit.aic,
        "last fitted": lambda: fit.fitted[-1],
        "predict": lambda: fit.predict(new),
        "band": lambda: fit.predict(new, interval="confidence"),
        "confint": lambda: list(fit.confint().values())[-1],
    }
    found = {}
    for name, ask in questions.items():
        with suppress(bh.InputError):
            found[name] = np.ravel(ask()).tolist()
    return found


def main():
    warnings.simplefilter("ignore", bh.FitWarning)
    with (FOLDER / "answers.jsonl").open("a") as record:
        for kind, make in kinds().items():
            if not (path := FOLDER / f"{kind}.json").exists():
                make().save(path)
                print(json.dumps([kind, answers(kind, bh.load(path))]), file=record)


if __name__ == "__main__":
    main()
