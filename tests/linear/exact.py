"""Least squares in rational arithmetic, and the digits by which an answer agrees with it."""

import math
from fractions import Fraction

import numpy as np


def rational(values):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values, dtype=object))


def solve(matrix, right):
    """Gauss-Jordan elimination on a positive definite matrix, which needs no pivoting."""
    rows = np.column_stack([matrix, right])
    for k in range(len(rows)):
        pivot = rows[k] / rows[k, k]
        rows -= np.outer(rows[:, k], pivot)
        rows[k] = pivot
    return rows[:, len(rows) :]


def least_squares(matrix, y, weights=None):
    """Return the coefficients and their standard errors."""
    a, y = rational(matrix), rational(y)
    w = rational(np.ones(len(y)) if weights is None else weights)
    solved = solve((a.T * w) @ a, np.column_stack([(a.T * w) @ y, rational(np.eye(a.shape[1]))]))
    variance = w @ (y - a @ solved[:, 0]) ** 2 / max(len(y) - a.shape[1], 1)
    errors = [math.sqrt(v) * math.sqrt(variance) for v in solved[:, 1:].diagonal()]
    return solved[:, 0].astype(float), np.array(errors)


def shortest(matrix, y):
    a = rational(matrix)
    return (a.T @ solve(a @ a.T, rational(y))[:, 0]).astype(float)


def monomials(x, exponents):
    x = rational(x).reshape(len(x), -1, 1)
    return (x ** np.atleast_2d(exponents).astype(object)).prod(axis=1)


def digits(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    errors = np.abs(found - expected) / np.where(expected == 0, 1, np.abs(expected))
    return -math.log10(errors.max() + 1e-17)
