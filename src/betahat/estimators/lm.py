"""`lm`: linear models, written as in R."""

from __future__ import annotations

from typing import Any

from betahat.estimators.regression import regress
from betahat.models.regression.families import GAUSSIAN
from betahat.models.regression.links import link_named
from betahat.models.regression.rows import Options
from betahat.results.regression import Regression

_IDENTITY = link_named("identity")


def lm(
    formula: Any,
    data: Any = None,
    *,
    weights: Any = None,
    offset: Any = None,
    robust: bool | str | None = None,
    cluster: Any = None,
) -> Regression:
    """Fit a linear model by least squares, and name its coefficients as R does.

    Rows with missing values are left out. A column that earlier ones determine is named in a
    warning and gets NaN.

    Args:
        formula: such as "y ~ x * factor(g)". Or a matrix, to which no intercept is added.
        data: a file's path, a frame or a dict of columns. With a matrix, the response.
        weights: multiply the squared residuals. Like `offset` and `cluster`, it is a column's
            name or a value for each row.
        offset: a part of the mean that is known.
        robust: sandwich errors: True or "HC0", "HC1", "HC2" or "HC3".
        cluster: groups within which rows may be correlated, as for R's vcovCL.

    Raises:
        InputError: if the formula or the data cannot be used.
    """
    options = Options(weights, offset, cluster, GAUSSIAN, _IDENTITY)
    return regress("lm", formula, data, options, robust)
