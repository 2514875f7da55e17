"""R's functions for the variables of a linear model, beyond those of plain arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.data.factors import LOGICAL, Factor, of_labels, of_truths
from betahat.formulas import bases, categories
from betahat.formulas.operands import (
    LONGEST_LIST,
    UnsuitableError,
    Value,
    as_factor,
    as_list,
    as_number,
    as_numbers,
    as_points,
    as_vector,
    as_whole,
    known,
    missing,
)


def sequence(from_: Value, to: Value, by: Value = None, length_out: Value = None) -> list[float]:
    """R's from:to and seq()."""
    first, last = as_number(from_), as_number(to)
    if length_out is not None:
        return list(np.linspace(first, last, as_whole(length_out, "length.out", 1, LONGEST_LIST)))
    step = math.copysign(1, last - first) if by is None else as_number(by)
    steps = np.divide(last - first, step) + 1e-10  # lest rounding lose the last
    if not 0 <= steps < LONGEST_LIST:
        raise UnsuitableError(f"a sequence must have from 1 to {LONGEST_LIST:,} numbers.")
    return [first + i * step for i in range(int(steps) + 1)]


def _as_numeric(x: Value) -> Value:
    """As in R, the levels of a factor become 1, 2, 3 and so on."""
    if isinstance(x, Factor) and x.levels != LOGICAL:
        return x.spread(range(1, len(x.levels) + 1))
    return as_numbers(x)


def _learn_scale(x: Value, center: Value = True, scale: Value = True) -> list[float]:
    """Each option is a number, or TRUE to take it from the data."""
    values = known(x)
    origin = values.mean() if center is True else as_number(center)
    if scale is not True:
        return [origin, as_number(scale) or 1.0]
    return [origin, np.sqrt(np.square(values - origin).sum() / (len(values) - 1))]


def _quantile(x: Value, probs: Value = None, na_rm: Value = True) -> float | list[float]:
    shares = np.linspace(0, 1, 5) if probs is None else as_points(probs)
    if not 0 <= shares[0] <= shares[-1] <= 1:
        raise UnsuitableError("probs must be from 0 to 1.")
    found: list[float] = np.quantile(known(x), shares).tolist()
    return found if found[1:] else found[0]


def _summary(function: Callable[[Any], Any]) -> Callable[..., float]:
    return lambda x, na_rm=True: float(function(known(x)))


#: A function's signature says which arguments it takes, so some are wrapped to name theirs.
FUNCTIONS: dict[str, Callable[..., Value]] = {
    "I": lambda x: x,
    "offset": lambda x: as_vector(x),
    "c": as_list,
    "seq": sequence,
    "cbind": lambda successes, failures: np.c_[as_vector(successes), as_vector(failures)],
    "factor": categories.factor,
    **dict.fromkeys(("as.factor", "C", "droplevels"), lambda x: as_factor(x)),
    "as.character": lambda x: of_labels(*as_factor(x)[:2]),
    "ordered": lambda x, levels=None, labels=None: categories.factor(x, levels, labels, True),
    "as.ordered": lambda x: categories.factor(x, ordered=True),
    "relevel": categories.relevel,
    "interaction": categories.interaction,
    "ifelse": categories.ifelse,
    "is.na": lambda x: of_truths(missing(x if isinstance(x, Factor) else as_vector(x)) * 1.0),
    "as.numeric": _as_numeric,
    "as.integer": lambda x: np.trunc(_as_numeric(x)),
    "round": lambda x, digits=0.0: np.round(as_numbers(x), as_whole(digits, "digits", -300, 300)),
    "cut": categories.learn_intervals,
    "poly": bases.learn_polynomials,
    "bs": bases.learn_b_splines,
    "ns": bases.learn_natural_splines,
    "scale": _learn_scale,
}
#: Those whose first argument is read as categories, whatever it holds.
OF_CATEGORIES = frozenset(
    {"factor", "as.factor", "C", "droplevels", "as.character", "ordered", "as.ordered", "relevel"}
)
#: Those that return what they learn from the fitted data, and how to apply that to any data.
LEARNED: dict[str, Callable[[Value, Any], Value]] = {
    "cut": categories.intervals,
    "poly": bases.polynomials,
    "bs": bases.b_splines,
    "ns": bases.natural_splines,
    "scale": lambda x, learned: (as_vector(x) - learned[0]) / learned[1],
}
#: What a column of the fitted data comes to. Missing values are always left out.
SUMMARIES: dict[str, Callable[..., Value]] = {
    **{name: _summary(getattr(np, name)) for name in ("mean", "median", "min", "max", "sum")},
    "sd": _summary(lambda values: _learn_scale(values)[1]),
    "var": _summary(lambda values: _learn_scale(values)[1] ** 2),
    "IQR": _summary(lambda values: np.ptp(np.quantile(values, [0.25, 0.75]))),
    "quantile": _quantile,
}
