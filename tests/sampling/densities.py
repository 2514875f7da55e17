"""Densities whose moments are known, and the one test that every sampler must pass."""

import math

import numpy as np

#: No moment may be this many of its Monte Carlo errors from the truth.
LIMIT = 4.5


def in_python(function):
    """Return the same function of named numbers in a form that cannot be traced."""

    def plain(**values):
        return function(**{name: np.array(value, float)[()] for name, value in values.items()})

    return plain


def bivariate_logistic(nu):
    def log_density(x1, x2):
        a = (x1 + x2) / (nu + 2)
        total = np.exp(a) + np.exp(a - x1) + np.exp(a - x2)
        return math.log(nu) + math.log(nu + 1) - (nu + 2) * np.log(total)

    return log_density


def logistic_conditionals(nu):
    def draw(rng, other):
        return -np.log((1 + np.exp(-other)) * (rng.random() ** (-1 / (nu + 1)) - 1))

    return {"x1": lambda rng, x2: draw(rng, x2), "x2": lambda rng, x1: draw(rng, x1)}


def gamma(x):
    """Shape 3 and rate 2: the mean is 3/2 and the variance 3/4."""
    return 2 * np.log(x) - 2 * x


def misses(values, truth, allowance=0.0):
    """Return how many Monte Carlo errors a mean lies from the truth, by 20 batches a chain.

    `values` are shaped (chain, draw, ...). The errors owe nothing to the code under test.
    """
    values = np.asarray(values, float)
    size = values.shape[1] // 20
    batches = values[:, : 20 * size].reshape(-1, size, *values.shape[2:]).mean(axis=1)
    error = batches.std(axis=0, ddof=1) / math.sqrt(len(batches))
    return np.max(abs(batches.mean(axis=0) - truth) / np.hypot(error, allowance))


def assert_moments(values, mean, variance):
    assert misses(values, mean) < LIMIT
    assert misses((values - mean) ** 2, variance) < LIMIT


def codes(draws):
    return [note.code for note in draws.notes]
