"""Whole `bh.solve` calls beside scipy.optimize.root."""

import time

import numpy as np
from scipy.optimize import root

import betahat as bh
from benchmarks.timing import compare, duration


def circle_and_parabola(p):
    x, y = p
    return [x**2 + y**2 - 4, y - x**2 / 3]


def banded(n):
    """Bratu's problem, u'' + exp(u) = 0 with u = 0 at both ends."""

    def f(u):
        padded = np.concatenate([[0], u, [0]])
        return padded[:-2] - 2 * u + padded[2:] + np.exp(u) / (n + 1) ** 2

    return f, np.zeros(n)


def tridiagonal(n):
    """Broyden's tridiagonal system."""

    def f(x):
        padded = np.pad(x, 1)
        return (3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1

    return f, -np.ones(n)


def dense(n):
    """Chandrasekhar's H-equation of radiative transfer."""
    mu = (np.arange(n) + 0.5) / n
    kernel = 0.45 / n * mu[:, None] / (mu[:, None] + mu)
    return lambda h: h - 1 / (1 - kernel @ h), np.ones(n)


def beside_scipy(label, f, start, **options):
    jobs = {"betahat": lambda: bh.solve(f, start, **options), "root": lambda: root(f, start)}
    assert np.allclose(jobs["betahat"]().params, jobs["root"]().x, atol=1e-6)
    compare(label, jobs, 0.5, rounds=1)


def main():
    beside_scipy("circle and parabola", circle_and_parabola, [30.0, 30.0])
    for n in (10, 200, 1000):
        for system in (banded, tridiagonal, dense):
            beside_scipy(f"{system.__name__}, {n} unknowns", *system(n))
    beside_scipy("circle and parabola in Python", circle_and_parabola, [30, 30], jacobian="finite")
    for n in (10, 200):
        for system in (tridiagonal, dense):
            beside_scipy(
                f"{system.__name__} in Python, {n} unknowns", *system(n), jacobian="finite"
            )
    for n, wave in ((10, np.sin), (200, np.cos)):
        f, start = tridiagonal(n)
        began = time.perf_counter()
        bh.solve(lambda x, f=f, wave=wave: f(x) + wave(x) / 10, start)
        print(f"first call on a new system of {n}: {duration(time.perf_counter() - began)}")
