"""Whole `bh.fit` calls, standard errors included, beside curve_fit, lmfit and Optimistix."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc

import jax
import lmfit
import numpy as np
import optimistix
from scipy.optimize import curve_fit

import betahat as bh
from benchmarks.curves import models, problem
from benchmarks.timing import compare, duration

jax.config.update("jax_enable_x64", True)

FIRST_FIT = (
    "import betahat as bh, numpy as np; x = np.arange(9.0);"
    "bh.fit(lambda x, a, k: a * np.exp(-k * x), x, 2 * 0.7**x + np.cos(x * x) / 99, [1, 1]).stderr"
)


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
    compare(f"{name} ({len(start)} parameters), {rows:,} rows", jobs)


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
    bh.fit(lambda x, a, m, s, c: c + a / np.exp((m - x) ** 2 / (2 * s * s)), x, y, start=start)
    print(f"first fit of a new model: {duration(time.perf_counter() - began)}")


def start_up():
    def process(code):
        return lambda: subprocess.run([sys.executable, "-c", code], check=True)

    jobs = {"betahat": process(FIRST_FIT), "import lmfit": process("import lmfit")}
    compare("new process, to the end of its first fit", jobs)


def installation():
    with tempfile.TemporaryDirectory() as cache:
        for label, start in (("with a start", "[1, 1]"), ("and then with none", "None")):
            began, code = time.perf_counter(), FIRST_FIT.replace("[1, 1]", start)
            empty = {**os.environ, "BETAHAT_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", code], check=True, env=empty)
            print(f"first fit after installing, {label}: {duration(time.perf_counter() - began)}")


def main():
    for timed in (whole_fits, python_fits):
        for rows in (64, 1000, 10**6):
            for name in models(np):
                timed(name, rows)
    memory()
    compilation()
    start_up()
    installation()
