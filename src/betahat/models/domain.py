"""Values of a function in Python at points where it may be undefined."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.core.values import Array

#: How `math` says what NumPy says with NaN and infinity. The last is Python 3.14's wording.
_OUT_OF_DOMAIN = ("math domain error", "math range error", "expected a ")


def store(values: Array, function: Callable[[Array], Any], point: Array) -> None:
    """Fill `values` with the function's, or with NaN. Any other exception is the user's to see."""
    try:
        result = function(point)
    except (ValueError, OverflowError) as error:
        if not str(error).startswith(_OUT_OF_DOMAIN):
            raise
        result = math.nan
    try:
        values[...] = result
    except ValueError:  # an integrator that gives up returns the rows that it reached
        values.fill(math.nan)
    except TypeError:  # a Python float's fractional power is complex where NumPy's is NaN
        if not np.iscomplexobj(result):
            raise
        values.fill(math.nan)
