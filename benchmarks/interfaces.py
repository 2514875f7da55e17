"""One curve fitted through each interface and option, beside the same job done with curve_fit."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot
from scipy.optimize import curve_fit

import betahat as bh
from benchmarks.curves import problem
from benchmarks.timing import best_times, compare, duration

FORMULA = "y ~ a*exp(-k*x) + c"


def fits(rows, folder):
    f, x, y, p0 = problem("decay", rows)
    start, frame, sigma = (
        dict(zip("akc", p0, strict=True)),
        pd.DataFrame({"x": x, "y": y}),
        0.1 + 0 * x,
    )
    path, mixed = folder / f"{rows}.csv", np.random.default_rng(0).permutation(rows)
    frame.round(5).to_csv(path, index=False)
    u, v = x[mixed], y[mixed]

    def from_file():
        table = pd.read_csv(path)
        return curve_fit(f, table.x, table.y, p0)

    def plain():
        return curve_fit(f, x, y, p0)

    pairs = {
        "curve_fit": (lambda: bh.curve_fit(f, x, y, p0), plain),
        "formula": (lambda: bh.fit(FORMULA, {"x": x, "y": y}, start=start).stderr, plain),
        "frame": (
            lambda: bh.fit(FORMULA, frame, start=start).stderr,
            lambda: curve_fit(f, frame.x, frame.y, p0),
        ),
        "series": (
            lambda: bh.fit(f, frame.x, frame.y, p0).stderr,
            lambda: curve_fit(f, frame.x, frame.y, p0),
        ),
        "file": (lambda: bh.fit(FORMULA, path, start=start).stderr, from_file),
        "unsorted": (lambda: bh.fit(f, u, v, p0).stderr, lambda: curve_fit(f, u, v, p0)),
        "sigma": (
            lambda: bh.fit(f, x, y, p0, sigma=sigma).stderr,
            lambda: curve_fit(f, x, y, p0, sigma),
        ),
        "bounds": (
            lambda: bh.fit(f, x, y, p0, bounds={"k": (0, None)}).stderr,
            lambda: curve_fit(f, x, y, p0, bounds=([-np.inf, 0, -np.inf], np.inf)),
        ),
        "fixed": (
            lambda: bh.fit(f, x, y, p0, fixed={"c": 1}).stderr,
            lambda: curve_fit(lambda x, a, k: f(x, a, k, 1), x, y, p0[:2]),
        ),
    }
    for name, (ours, theirs) in pairs.items():
        compare(f"{name}, {rows:,} rows", {"betahat": ours, "curve_fit": theirs}, 0.2, rounds=1)
    fit = bh.fit(FORMULA, frame, start=start)
    uses = {
        "summary": fit.summary,
        "predict": lambda: fit.predict(x, interval="confidence"),
        "confint": fit.confint,
        "plot": lambda: (fit.plot().canvas.draw(), pyplot.close()),
    }
    times = best_times(uses, 0, rounds=1)
    print(f"  then {', '.join(f'{name} {duration(time)}' for name, time in times.items())}")


def processes(folder):
    commands = {
        "python": ["-c", "pass"],
        "import betahat": ["-c", "import betahat"],
        "betahat --help": ["-m", "betahat", "--help"],
        "betahat fit": ["-m", "betahat", "fit", FORMULA, str(folder / "64.csv")],
    }
    jobs = {
        name: lambda words=words: subprocess.run(
            [sys.executable, *words], check=True, capture_output=True
        )
        for name, words in commands.items()
    }
    for name, time in best_times(jobs).items():
        print(f"{name:44}{duration(time):>9}")


def main():
    pyplot.switch_backend("agg")
    with tempfile.TemporaryDirectory() as folder:
        for rows in (64, 1000, 10**6):
            fits(rows, Path(folder))
        processes(Path(folder))
