"""`lstsq` and `polyfit` beside NumPy and SciPy."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

import betahat as bh
from benchmarks.timing import compare

RNG = np.random.default_rng(0)


def dense(rows, columns, responses=None, offset=0.0, label=""):
    a = RNG.normal(size=(rows, columns)) + offset
    shape = () if responses is None else (responses,)
    b = a @ RNG.normal(size=(columns, *shape)) + RNG.normal(size=(rows, *shape))
    jobs = {"betahat": lambda: bh.lstsq(a, b), "np.linalg.lstsq": lambda: np.linalg.lstsq(a, b)}
    compare(f"lstsq {rows:,} x {columns}{label}", jobs)


def polynomial(rows, degree, weighted=False):
    x = RNG.uniform(0, 10, rows)
    y = np.sin(x) + RNG.normal(size=rows)
    roots = RNG.uniform(1, 2, rows) if weighted else None
    weights = roots**2 if weighted else None
    jobs = {
        "betahat": lambda: bh.polyfit(x, y, degree, weights=weights),
        "np.polyfit": lambda: np.polyfit(x, y, degree, w=roots),
    }
    compare(f"polyfit {rows:,} rows, degree {degree}{', weighted' * weighted}", jobs)


def two_factors(rows, levels):
    """Fit an effect for each level of two crossed factors, less one that would be redundant."""
    columns = RNG.integers(levels, size=(rows, 2)) + np.array([0, levels])
    entries = np.ones(2 * rows), (np.arange(rows).repeat(2), columns.ravel())
    race_sparse("factors", sparse.csr_array(entries)[:, 1:])


def scattered(rows, columns):
    a = sparse.random_array((rows, columns), density=5 / columns, rng=RNG, format="csr")
    race_sparse("scattered", a)


def race_sparse(label, a):
    b = RNG.normal(size=a.shape[0])
    jobs = {"betahat": lambda: bh.lstsq(a, b), "lsqr": lambda: lsqr(a, b, atol=1e-14, btol=1e-14)}
    compare(f"lstsq sparse {a.shape[0]:,} x {a.shape[1]:,}, {label}", jobs)


def sparse_bands(rows, columns):
    a = sparse.random_array((rows, columns), density=5 / columns, rng=RNG, format="csr")
    fit = bh.lstsq(a, RNG.normal(size=rows))
    jobs = {"betahat": lambda: fit.predict(a, interval="confidence")}
    compare(f"bands of a sparse {rows:,} x {columns:,}", jobs, rounds=2)


def main():
    for rows in (100, 10_000, 1_000_000):
        dense(rows, 20)
        polynomial(rows, 5)
    dense(100, 3)
    dense(1_000_000, 3)
    dense(5000, 300)
    dense(500, 500)
    dense(200_000, 20, offset=1e5, label=", ill-conditioned")
    dense(1000, 10, responses=200, label=", 200 responses")
    polynomial(100, 1)
    polynomial(100, 5, weighted=True)
    polynomial(1_000_000, 5, weighted=True)
    polynomial(100_000, 14)
    two_factors(200_000, 500)
    scattered(100_000, 10_000)
    sparse_bands(50_000, 2000)


if __name__ == "__main__":
    main()
