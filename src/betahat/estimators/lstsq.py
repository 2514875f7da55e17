"""`lstsq`: linear least squares for a matrix."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Layout
from betahat.estimators.linear import fit_linear
from betahat.models.linear.model import MatrixModel
from betahat.models.linear.rows import as_rows, column_names
from betahat.results.fit import Fit


def lstsq(A: Any, b: Any, *, sigma: Any = None, weights: Any = None) -> Fit:
    """Find the p that minimises |b - A p|, as accurately as the data allow.

    A column that earlier ones determine is named in a warning and gets NaN. With more columns than
    rows, the answer is the shortest solution. Rows with missing values are left out.

    Args:
        A: an array, a frame, a dict of columns or a SciPy sparse matrix, square, tall or wide. No
            intercept is added. The parameters are p0, p1, ..., or take the columns' names.
        b: a value for each row, or a column of them for each of k responses. Each parameter is
            then an array of k values.
        sigma: known standard deviations of b, or its covariance matrix.
        weights: multiply the squared residuals. The noise level is then estimated.

    Raises:
        InputError: if the arrays do not make a problem.
        ConvergenceError: if the columns are too nearly dependent for double precision.
    """
    rows = as_rows(A, "A")
    if rows.ndim == 1:
        rows = as_rows(rows.reshape(-1, 1), "A")
    if rows.ndim != 2 or not rows.shape[1]:
        raise InputError(f"A must be a matrix with at least one column, not of shape {rows.shape}.")
    names = column_names(A) if type(A) is not np.ndarray else ()
    model = MatrixModel(Layout(names), named=True) if names else _unnamed(rows.shape[1])
    return fit_linear(model, rows, b, sigma, weights)


@lru_cache(maxsize=16)
def _unnamed(width: int) -> MatrixModel:
    return MatrixModel(Layout(f"p{k}" for k in range(width)))
