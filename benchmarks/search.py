"""A fit with no start, beside twenty lmfit fits from a good one."""

import lmfit
import numpy as np

import betahat as bh
from benchmarks.curves import models, problem
from benchmarks.timing import compare


def beside_lmfit(name, rows, **options):
    f, x, y, start = problem(name, rows)
    model = lmfit.Model(f)
    params = model.make_params(**dict(zip(model.param_names, start, strict=True)))
    assert bh.fit(f, x, y, **options).rss <= model.fit(y, params, x=x).chisqr * (1 + 1e-6)
    jobs = {
        "betahat": lambda: bh.fit(f, x, y, **options).stderr,
        "20 lmfit fits": lambda: [model.fit(y, params, x=x) for _ in range(20)],
    }
    compare(f"{name}{' in Python' * bool(options)}, {rows:,} rows", jobs, 0.3, rounds=1)


def main():
    for rows in (100, 100_000):
        for name in models(np):
            beside_lmfit(name, rows)
        for name in ("decay", "peak"):
            beside_lmfit(name, rows, jacobian="finite")
