"""`polyfit`: least-squares polynomials in one or more variables."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.estimators.linear import fit_linear
from betahat.linalg.monomials import Monomials
from betahat.models.linear.model import HIGHEST_DEGREE, PolynomialModel, check_size
from betahat.models.linear.rows import as_variables, column_names
from betahat.results.fit import Fit

_NUMBERS = (int, float, np.integer, np.floating)


def polyfit(
    x: Any,
    y: Any,
    degree: Any = None,
    *,
    exponents: Any = None,
    sigma: Any = None,
    weights: Any = None,
) -> Fit:
    """Fit a polynomial, as accurately as the data allow, however far x lies from zero.

    The coefficients are c0, c1, ..., lowest power first, unlike those of `numpy.polyfit`. With
    several variables c2_1 multiplies x1^2 x2, and they come in order of total degree. Use the
    result's `predict` for values: far from zero, the coefficients cancel.

    Args:
        x: a value for each row. For several variables: shape (n, m), a frame, a dict or a tuple.
        y: a value for each row, or a column of them for each of k responses.
        degree: take every term up to this total degree.
        exponents: or take these terms. With shape (m, u), column k holds the powers of the
            variables in term k. For one variable it is a list of powers.
        sigma: known standard deviations of y, or its covariance matrix.
        weights: multiply the squared residuals, so they are the squares of NumPy's `w`.

    Raises:
        InputError: if the arrays do not make a problem.
        ConvergenceError: if the terms are too nearly dependent for double precision.
    """
    rows, names = as_variables(x), column_names(x)
    if rows.ndim == 1:
        rows = rows[:, None]
    if rows.ndim != 2 or not rows.shape[1]:
        raise InputError(f"x must have shape (n,), or (n, m) for m variables, not {rows.shape}.")
    if (degree is None) == (exponents is None):
        raise InputError("Give either a degree or a table of exponents.")
    if isinstance(degree, _NUMBERS):
        model = _of_degree(degree, rows.shape[1], names)
    elif (exponents is None and not np.iterable(degree)) or isinstance(degree, str):
        model = _of_degree(np.asarray(degree).item(), rows.shape[1], names)
    else:
        table = degree if exponents is None else exponents
        model = PolynomialModel(Monomials.checked(table, rows.shape[1]).exponents, names)
    return fit_linear(model, rows, y, sigma, weights)


@lru_cache(maxsize=32)
def _of_degree(degree: Any, variables: int, names: tuple[str, ...]) -> PolynomialModel:
    if not (isinstance(degree, _NUMBERS) and 0 <= degree < math.inf and degree == int(degree)):
        raise InputError(f"degree is {degree!r}, but it must be a whole number, 0 or more.")
    degree = int(degree)
    check_size(degree, math.comb(min(degree, HIGHEST_DEGREE) + variables, variables), variables)
    table = Monomials.up_to(degree, variables).exponents[:, ::-1]
    return PolynomialModel(table[:, np.argsort(table.sum(axis=0), kind="stable")], names)
