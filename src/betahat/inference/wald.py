"""Tests and intervals that take the estimates to be normally distributed."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.inference.estimate import Estimate


class WaldTable(NamedTuple):
    """For each parameter: its test against zero, and its confidence limits."""

    estimate: Array
    error: Array
    statistic: Array
    p: Array
    limits: tuple[Array, Array]


def wald_table(estimate: Estimate, errors: Array, level: float) -> WaldTable:
    """Use Student's t if the noise level was estimated, and the normal if it is known."""
    if not 0 < level < 1:
        raise InputError(f"level is {level}, but it must be between 0 and 1, such as 0.95.")
    dof = math.inf if estimate.known_noise else estimate.dof
    values, fixed = estimate.params.copy(), estimate.unit_errors == 0
    with np.errstate(all="ignore"):
        statistic = np.where(fixed, math.nan, values / errors)
        half_width = np.where(fixed, 0, errors * -stdtrit(dof, (1 - level) / 2))
    limits = values - half_width, values + half_width
    return WaldTable(values, errors, statistic, 2 * stdtr(dof, -abs(statistic)), limits)
