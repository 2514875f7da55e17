"""`anpass` beside a dense NumPy fit, and at a size that no dense fit can reach."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import betahat as bh
from benchmarks.timing import compare, duration

REAL_CASES = Path(__file__).resolve().parents[2] / "shared/anpass/cases"


def dense_numpy(x, energies, exponents, point):
    """Products of powers and lstsq, twice. It is given the stationary point for nothing."""
    for origin in (0.0, point):
        matrix = np.ones((len(x), exponents.shape[1]))
        for column, powers in zip((x - origin).T, exponents, strict=True):
            matrix *= (column[:, None] ** np.arange(5))[:, powers]
        np.linalg.lstsq(matrix, energies)


def race(name, source, *, command_too):
    job = bh.anpass.read(source)
    data = job.displacements, job.energies, job.exponents
    point = bh.anpass.fit(*data).point
    dense = {"dense NumPy": lambda: dense_numpy(*data, point)}
    label = f"{name}, {len(job.energies):,} x {job.exponents.shape[1]:,}"
    compare(f"anpass.fit {label}", {"betahat": lambda: bh.anpass.fit(*data), **dense})
    if not command_too:  # starting Python is then nearly all of its time
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "anpass1.in").write_bytes(source.read_bytes())
        command = [sys.executable, "-m", "betahat", "anpass", "anpass1.in"]
        whole = {
            "betahat": lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True)
        }
        compare(f"betahat anpass {label}", whole | dense)


def known_quartic(coordinates):
    """Return a grid, its energies and terms, and the coefficients that made them."""
    rng, exponents = np.random.default_rng(0), bh.anpass.terms(coordinates)
    degrees = exponents.sum(axis=0)
    coefficients = rng.normal(size=len(degrees)) * np.array([0, 0, 0.01, 0.5, 2])[degrees]
    coefficients[(degrees == 2) & (exponents.max(axis=0) == 2)] = 0.5
    x = bh.anpass.grid(exponents)
    energies, moved = np.zeros(len(x)), x.T != 0
    rows = [np.flatnonzero(each) for each in moved]
    for coefficient, powers in zip(coefficients[1:], exponents.T[1:], strict=True):
        used = np.flatnonzero(powers)
        some = rows[used[0]]
        for j in used[1:]:
            some = some[moved[j, some]]
        energies[some] += coefficient * np.prod(x[np.ix_(some, used)] ** powers[used], axis=1)
    return x, energies, exponents, coefficients


def large(coordinates):
    x, energies, exponents, coefficients = known_quartic(coordinates)
    start = time.perf_counter()
    field = bh.anpass.fit(x, energies, exponents)
    elapsed = duration(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # kilobytes, on Linux
    error = np.abs(field.coefficients - coefficients).max()
    label = f"anpass.fit m = {coordinates}, {len(x):,} x {len(coefficients):,}"
    print(f"{label:44}{elapsed:>9}   peak {peak:.2f} GB   largest error {error:.1e}")


def main():
    large(24)
    for name in ("h2o", "c3h2", "c4h3"):
        if (source := REAL_CASES / name / "anpass1.in").exists():
            race(name, source, command_too=name == "c4h3")


if __name__ == "__main__":
    main()
