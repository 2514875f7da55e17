"""A start for a likelihood, from a least-squares fit of the curve that locates its distribution.

The search of `fit` reads the structure of a curve, so it finds frequencies and overlapping peaks
that a search of the likelihood alone can miss.
"""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from betahat.core.errors import ConvergenceError, FitWarning, InputError
from betahat.core.values import Array, Values
from betahat.estimators.fit import fit
from betahat.models.distributions.formula import DistributionFormula
from betahat.models.likelihood.formula import RESPONSE
from betahat.models.likelihood.loglik import LogLikelihood

_LOCATIONS = ("mean", "mu", "location", "meanlog")


def located(distribution: DistributionFormula, model: LogLikelihood) -> Array | None:
    """Return the model's start with the location's parameters fitted, if that can be done."""
    parameters, columns = model.parameters, model.data
    key = next((key for key in _LOCATIONS if key in distribution.arguments), None)
    if key is None:
        return None
    curve, free = distribution.arguments[key], parameters.free
    x = {name: columns[name] for name in curve.names if name in columns}
    constants = {name: v for name, v in parameters.fixed.items() if name not in parameters.ties}
    names = [name for name in curve.names if name not in x and name not in constants]
    if not (x and names and set(names) <= set(free.names)):  # it has groups or ties
        return None

    def function(x: dict[str, Any], *values: Any) -> Any:
        return curve(x | constants | dict(zip(names, values, strict=True)))

    y = np.log(columns[RESPONSE]) if key == "meanlog" else columns[RESPONSE]
    given, low, high = (Values(free, v) for v in (parameters.start, *parameters.limits()))
    start = {name: None if name in parameters.unstarted else given[name] for name in names}
    bounds = {name: (low[name], high[name]) for name in names}
    try:
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            found = fit(function, x, y, start, bounds=bounds, weights=model.weights).params
    except (ConvergenceError, InputError):
        return None
    return np.hstack([found.get(name, given[name]) for name in free.names])
