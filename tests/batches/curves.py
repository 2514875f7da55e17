"""Models and simulated rows that the tests of batches share."""

import warnings

import numpy as np

import betahat as bh

X, START = np.linspace(-5, 5, 40), [3.0, 0.0, 1.0, 0.5]
DOSE = np.repeat(np.logspace(-9, -4.5, 10), 2)
PEAK = "y ~ a*exp(-0.5*((x - m)/s)^2) + c"


def peak(x, a, m, s, c):
    return a * np.exp(-0.5 * ((x - m) / s) ** 2) + c


def in_python(x, a, m, s, c):
    return peak(x, float(a), m, s, c)


def hill(dose, bottom, top, ec50, slope):
    return bottom + (top - bottom) / (1 + (ec50 / dose) ** slope)


def peaks(count, x=X, noise=0.1):
    random = np.random.default_rng(count)
    truth = random.uniform([2, -1, 0.7, 0.2], [5, 1, 1.5, 1], (count, 4))
    clean = peak(x, *truth.T[..., None])
    return clean + random.normal(0, noise, clean.shape), truth


def quietly(function, *args, **options):
    with warnings.catch_warnings(action="ignore", category=bh.FitWarning):
        return function(*args, **options)


def assert_as_single(batch, singles, rtol=1e-7):
    params, errors = np.asarray(batch.params), np.asarray(batch.stderr)
    for i, fit in enumerate(singles):
        np.testing.assert_allclose(params[i], fit.params, rtol, 10 * rtol * errors[i].max())
        np.testing.assert_allclose(errors[i], fit.stderr, 10 * rtol)
        np.testing.assert_allclose(batch.rss[i], fit.rss, 10 * rtol)
