"""Potentials with known force constants, and a plain dense fit to compare with."""

import math

import numpy as np

import betahat as bh

AJ = 4.359813653


def design(x, exponents):
    matrix = np.ones((len(x), exponents.shape[1]))
    for column, powers in zip(x.T, exponents, strict=True):
        matrix *= (column[:, None] ** np.arange(5))[:, powers]
    return matrix


def units(exponents):
    return AJ * np.array([math.prod(map(math.factorial, term)) for term in exponents.T])


def quartic(m, groups=(), *, curvatures=None, seed=0, step=0.005):
    """Return a grid, its energies and terms, and the true force constants and stationary point."""
    rng = np.random.default_rng(seed)
    exponents = bh.anpass.terms(m, groups)
    degrees = exponents.sum(axis=0)
    coefficients = rng.normal(size=len(degrees)) * np.array([0, 0, 0.02, 0.5, 2])[degrees]
    diagonal = (degrees == 2) & (exponents.max(axis=0) == 2)
    coefficients[diagonal] = rng.uniform(0.3, 1, m) * (1 if curvatures is None else curvatures)
    point = rng.uniform(-1e-3, 1e-3, m)
    point[[j - 1 for group in groups for j in group]] = 0
    x = bh.anpass.grid(exponents, step)
    energies = design(x - point, exponents) @ coefficients
    return x, energies, exponents, coefficients * units(exponents), point


def morse(m, groups=()):
    """Return a grid, energies to 12 decimals and terms for coupled Morse oscillators."""
    exponents = bh.anpass.terms(m, groups)
    x = bh.anpass.grid(exponents)
    odd = np.isin(np.arange(1, m + 1), [j for group in groups for j in group])
    y = 1 - np.exp(-np.linspace(2.4, 1.2, m) * np.where(odd, x**2, x - 4e-4))
    energies = 0.2 * (y**2).sum(axis=1) + 0.01 * y.sum(axis=1) ** 2 + 0.1 * (x**2) @ odd
    return x, energies.round(12), exponents


def dense_fit(x, energies, exponents, weights=None):
    """Return the force constants about zero, their standard errors and the sum of squares."""
    root = np.ones(len(x)) if weights is None else np.sqrt(weights)
    matrix = design(x, exponents) * root[:, None]
    scale = np.linalg.norm(matrix, axis=0)
    q, r = np.linalg.qr(matrix / scale)
    coefficients = np.linalg.solve(r, q.T @ (energies * root)) / scale
    rss = np.sum((energies * root - matrix @ coefficients) ** 2)
    variance = rss / (np.count_nonzero(root) - len(scale))
    errors = np.linalg.norm(np.linalg.inv(r), axis=1) / scale * math.sqrt(variance)
    return coefficients * units(exponents), errors * units(exponents), rss


def assert_constants(found, expected, exponents, tolerances=(1e-10, 1e-10, 1e-10, 1e-9, 5e-8)):
    errors = np.abs(found - expected) / np.array(tolerances)[exponents.sum(axis=0)]
    assert errors.max() <= 1, f"term {exponents[:, errors.argmax()]} is off {errors.max():g}-fold"
