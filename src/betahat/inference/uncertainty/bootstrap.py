"""The bootstrap: fit again to data that might as well have been observed.

An objective takes part by `resample(estimate, generator)`, which yields the free parameters of
one such fit after another.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import ndtr

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.inference.estimate import Estimate
from betahat.inference.uncertainty.profiles import objective_of
from betahat.inference.uncertainty.wald import quantile
from betahat.models.observations import Observations
from betahat.solvers.squares.weighting import Weighting


def replicates(estimate: Estimate, draws: int, seed: Any) -> Array:
    """Return a row of all the parameters for each draw."""
    objective = objective_of(estimate, "resample")
    if estimate.has_note("step_position"):
        raise InputError(
            "The bootstrap does not hold for the position of a step. Leave method out."
        )
    try:
        generator = np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed is {seed!r}, but it must be a whole number from 0 up.") from None
    points = objective.resample(estimate, generator)  # type: ignore[attr-defined]
    with np.errstate(all="ignore"):
        return np.array([objective.parameters.expand(point) for point in islice(points, draws)])


def percentiles(estimate: Estimate, values: Array, errors: Array, level: float) -> Array:
    """Return limits from replicates, along the first axis. One that is NaN counts against both.

    The percentiles are those that would give Student's t in a linear model, and not the normal
    (Hesterberg, 2015), since plain ones are too narrow in small samples. Whatever has an infinite
    standard error has no limits, however little it moved from where each fit began.
    """
    rank = max(round(ndtr(-quantile(estimate, level)) * (len(values) + 1)) - 1, 0)
    lowest = [np.where(np.isnan(values), -math.inf, sign * values) for sign in (1, -1)]
    low, high = np.where(np.isinf(errors), -math.inf, np.partition(lowest, rank, axis=1)[:, rank])
    return np.array([low, -high])


def resampled(
    estimate: Estimate,
    data: Observations,
    generator: Any,
    fitted: Array | None = None,
    *,
    robust: bool = False,
) -> Iterator[Observations]:
    """Yield the fitted values plus weighted residuals, drawn with replacement (Efron, 1979).

    The residuals are first given the size of the noise, which fitting has shrunk. They are also
    centred, unless they may hold outliers.
    """
    if estimate.dof < 2:
        raise InputError("The bootstrap needs more rows: too few residuals are left to draw from.")
    used, fitted = data.used, estimate.fitted() if fitted is None else fitted
    pool = -data.weighted(fitted)[0, used] * math.sqrt(data.nobs / estimate.dof)
    if not robust:
        pool -= pool.mean()
        pool /= (pool.std() or 1) if data.absolute else 1
    centre = np.where(used, fitted, math.nan)
    if data.weighting == Weighting.COVARIANCE:
        factor = data.scatter.reshape(data.count, -1) * used
        while True:
            yield replace(data, y=centre + factor @ generator.choice(pool, data.count))
    deviations = 1 / np.where(used, data.roots(), 1)
    while True:
        picks = generator.integers(data.nobs, size=data.count)
        yield replace(data, y=centre + deviations * pool[picks])
