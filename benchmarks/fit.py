"""Whole `bh.fit` calls, standard errors included, beside curve_fit, lmfit and Optimistix."""

import subprocess
import sys
import time
import tracemalloc

import jax
import lmfit
import numpy as np
import optimistix
from scipy.optimize import curve_fit

import betahat as bh
from benchmarks.timing import compare, duration

jax.config.update("jax_enable_x64", True)


def models(xp):
    """Return name -> (function, true parameters), written with the array library `xp`."""

    def line(x, a, b):
        return a + b * x

    def saturation(x, vmax, km):
        return vmax * x / (km + x)

    def decay(x, a, k, c):
        return a * xp.exp(-k * x) + c

    def peak(x, a, mu, s, c):
        return a * xp.exp(-0.5 * ((x - mu) / s) ** 2) + c

    def ringing(x, a, k, w, phase, c):
        return a * xp.exp(-k * x) * xp.sin(w * x + phase) + c

    def four_peaks(x, a1, m1, s1, a2, m2, s2, a3, m3, s3, a4, m4, s4):
        peaks = (a1, m1, s1), (a2, m2, s2), (a3, m3, s3), (a4, m4, s4)
        return sum(a * xp.exp(-0.5 * ((x - m) / s) ** 2) for a, m, s in peaks)

    return {
        "line": (line, [1.0, 0.4]),
        "saturation": (saturation, [5.0, 2.0]),
        "decay": (decay, [4.0, 0.6, 1.0]),
        "peak": (peak, [5.0, 4.5, 1.1, 1.0]),
        "ringing": (ringing, [4.0, 0.3, 2.0, 0.7, 1.0]),
        "four peaks": (four_peaks, [3, 1.5, 0.5, 5, 3.7, 0.6, 4, 6.0, 0.5, 2.5, 8.2, 0.6]),
    }


def problem(name, rows):
    """Return f, x, y with 2% noise, and a start that is 10% out."""
    f, true = models(np)[name]
    x = np.linspace(0.1, 10, rows)
    y = f(x, *true) + np.random.default_rng(rows).normal(0, 0.1, rows)
    return f, x, y, (np.array(true) * np.resize([1.1, 0.95, 0.9], len(true))).tolist()


def with_optimistix(name, x, y, start):
    f = models(jax.numpy)[name][0]
    solver = optimistix.LevenbergMarquardt(rtol=1e-8, atol=1e-8)

    def residuals(p, data):
        return f(data[0], *p) - data[1]

    @jax.jit
    def fit(p, data):
        p = optimistix.least_squares(residuals, solver, p, data, throw=False).value
        r, j = residuals(p, data), jax.jacfwd(residuals)(p, data)
        return p, jax.numpy.sqrt(jax.numpy.linalg.inv(j.T @ j).diagonal() * (r @ r) / len(r))

    arguments = jax.numpy.array(start), (jax.numpy.array(x), jax.numpy.array(y))
    return lambda: jax.block_until_ready(fit(*arguments))


def whole_fits(name, rows):
    f, x, y, start = problem(name, rows)
    model = lmfit.Model(f)
    params = model.make_params(**dict(zip(model.param_names, start, strict=True)))
    jobs = {
        "betahat": lambda: bh.fit(f, x, y, start=start).stderr,
        "curve_fit": lambda: np.sqrt(curve_fit(f, x, y, start)[1].diagonal()),
        "lmfit": lambda: model.fit(y, params, x=x),
        "Optimistix": with_optimistix(name, x, y, start),
    }
    compare(f"{name} ({len(start)} parameters), {rows:,} rows", jobs, rounds=1)


def python_fits(name, rows):
    f, x, y, start = problem(name, rows)
    jobs = {
        "betahat": lambda: bh.fit(f, x, y, start=start, jacobian="finite").stderr,
        "curve_fit": lambda: np.sqrt(curve_fit(f, x, y, start)[1].diagonal()),
    }
    compare(f"{name} in Python, {rows:,} rows", jobs, 0.5, rounds=1)


def memory():
    for rows in (10**6, 10**7):
        f, x, y, start = problem("peak", rows)
        tracemalloc.start()
        bh.fit(f, x, y, start=start)
        print(
            f"memory beyond the data, {rows:,} rows: {tracemalloc.get_traced_memory()[1]:,} bytes"
        )
        tracemalloc.stop()


def compilation():
    _, x, y, start = problem("peak", 100)
    began = time.perf_counter()
    bh.fit(lambda x, a, m, s, c: c + a / np.cosh((x - m) / s), x, y, start=start)
    print(f"first fit of a new model: {duration(time.perf_counter() - began)}")


def start_up():
    def process(code):
        return lambda: subprocess.run([sys.executable, "-c", code], check=True)

    first_fit = (
        "import betahat as bh, numpy as np; x = np.arange(9.0);"
        "bh.fit(lambda x, a, k: a * np.exp(-k * x), x, 1 / (1 + x), start=[1, 1]).stderr"
    )
    jobs = {"betahat": process(first_fit), "import lmfit": process("import lmfit")}
    compare("new process, to the end of its first fit", jobs)


def main():
    for timed in (whole_fits, python_fits):
        for rows in (64, 1000, 10**6):
            for name in models(np):
                timed(name, rows)
    memory()
    compilation()
    start_up()
