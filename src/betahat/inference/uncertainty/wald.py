"""Tests and intervals that take the estimates to be normally distributed."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from betahat.core.options import check_level
from betahat.core.values import Array
from betahat.inference.estimate import Estimate


class WaldTable(NamedTuple):
    """For each parameter: its test against zero, and its confidence limits."""

    estimate: Array
    error: Array
    statistic: Array
    p: Array
    limits: tuple[Array, Array]


def quantile(estimate: Estimate, level: float, method: str = "wald") -> float:
    """Return how many standard errors a two-sided interval reaches: about 2 at 95%."""
    check_level(level)
    return -float(stdtrit(estimate.reference_dof(method), (1 - level) / 2))


def wald_table(estimate: Estimate, errors: Array, level: float) -> WaldTable:
    """Use Student's t if the noise level was estimated, and the normal if it is known."""
    values, fixed = estimate.params.copy(), estimate.unit_errors == 0
    with np.errstate(all="ignore"):
        statistic = np.where(fixed, math.nan, values / errors)
        half_width = np.where(fixed, 0, errors * quantile(estimate, level))
        centre = np.where(np.isinf(half_width), 0, values)  # the estimate may be infinite too
    p = 2 * stdtr(estimate.reference_dof("wald"), -abs(statistic))
    return WaldTable(values, errors, statistic, p, (centre - half_width, centre + half_width))
