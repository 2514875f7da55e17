"""A model of counts, in forms that let least squares maximise the Poisson likelihood."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from betahat.compiler.tracer import lift

#: Added under a root, so that a mean of exactly 0 has a finite derivative.
TINY = 1e-20
#: The residual of a count of 0 at a mean of 0. A mean can be negative by about its square.
_WALL = 1e-7
#: A start is sought by least squares on counts raised by this, which keeps its mean positive.
START_OFFSET = 0.5
#: Nearer than this share to its count, a mean's deviance is summed as a series of these terms.
_NEAR, _SERIES = 0.05, [2 * (-1) ** k / (k + 2) for k in reversed(range(11))]


def deviance_residuals(mean: Any, counts: Any) -> Any:
    """Return the signed roots of 2 (mean - y - y log(mean / y)), in NumPy that can be traced.

    With t = mean / y - 1 they are t sqrt(y h), where h = 2 (t - log(1 + t)) / t^2 is smooth at 0.
    They are NaN where the mean is negative, unless the count is 0. The best mean may then be 0, so
    the root goes on along its tangent, as a steep wall along which a solver can slide.
    """
    y = np.where(counts > 0, counts, 1.0)
    ratio = mean * (1 / y)
    t = ratio - 1
    series = reduce(lambda total, term: total * t + term, _SERIES)
    h = np.where(abs(t) < _NEAR, series, 2 * (t - np.log(ratio)) / t**2)
    empty = np.where(mean < 0, _WALL + mean / _WALL, np.sqrt(2 * mean + _WALL**2))
    return np.where(counts > 0, t * np.sqrt(y * h), empty)


@dataclass
class DevianceResiduals:
    """A function whose values are those of another, as flat residuals from some counts."""

    function: Callable[..., Any]
    counts: Any

    def __call__(self, *arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return deviance_residuals(np.reshape(lift(self.function(*arguments)), -1), self.counts)


class Stabilised(DevianceResiduals):
    """Twice the root of a function, whose J^T J is Fisher's information whatever the counts."""

    def __call__(self, *arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return 2 * np.sqrt(abs(lift(self.function(*arguments))) + TINY)
