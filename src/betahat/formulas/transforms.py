"""R's functions for the variables of a linear model, beyond those of plain arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from betahat.core.notes import listing
from betahat.core.values import Array
from betahat.data.factors import LOGICAL, Factor, label, of_labels, of_numbers, of_truths

#: A number, text, a list of those, a vector, a matrix with a row for each row of data, or a Factor.
Value = Any

_LONGEST_SEQUENCE = 10_000
HIGHEST_DEGREE = 100


class UnsuitableError(Exception):
    """Why a function cannot take its arguments. The variable adds its own name."""


def as_numbers(value: Value) -> Any:
    """Return a number or an array of them. TRUE is 1 and FALSE is 0."""
    if isinstance(value, Factor):
        if value.levels == LOGICAL:
            return value.spread([0, 1])
        raise UnsuitableError(f"the categories {listing(map(repr, value.levels))} are not numbers.")
    if isinstance(value, str | list):
        raise UnsuitableError(f"{value!r} is not a number.")
    if np.ndim(value) > 1:
        raise UnsuitableError("poly() and cbind() make several columns, so they must stand alone.")
    return value if isinstance(value, np.ndarray) else np.float64(value)


def as_factor(value: Value) -> Factor:
    """Return a column as categories."""
    return value if isinstance(value, Factor) else of_numbers(_vector(value))


def missing(value: Value) -> Any:
    """Say which rows of a vector, a matrix or a factor are missing."""
    if isinstance(value, Factor):
        return value.codes < 0
    return np.isnan(value) if value.ndim == 1 else np.isnan(value).any(axis=1)


def _vector(value: Value) -> Array:
    numbers = as_numbers(value)
    if numbers.ndim != 1:
        raise UnsuitableError("a column was expected, with one value for each row.")
    return numbers  # type: ignore[no-any-return]


def _constants(*values: Value) -> list[Any]:
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    if not all(isinstance(item, str | float) for item in items):
        raise UnsuitableError("numbers or text in quotation marks were expected, not a column.")
    if not 0 < len(items) <= _LONGEST_SEQUENCE:
        raise UnsuitableError(f"a list must have from 1 to {_LONGEST_SEQUENCE:,} values.")
    return items


def _number(value: Value) -> float:
    if not isinstance(value, float):
        raise UnsuitableError("a single number was expected, or TRUE or FALSE.")
    return value


def sequence(first: Value, last: Value) -> list[float]:
    """R's first:last."""
    span = _number(last) - _number(first)
    if not abs(span) < _LONGEST_SEQUENCE:
        raise UnsuitableError(f"a sequence may have {_LONGEST_SEQUENCE:,} numbers at most.")
    return [first + (i if span >= 0 else -i) for i in range(int(abs(span)) + 1)]


def among(column: Value, wanted: Value) -> Factor:
    """R's column %in% wanted."""
    factor, labels = as_factor(column), set(map(label, _constants(wanted)))
    return of_truths(factor.spread([level in labels for level in factor.levels]))


def comparable(left: Value, right: Value, *, in_order: bool) -> tuple[Any, Any]:
    """Return numbers that compare as two values do, where either may be categories."""
    sides = [left, right]
    factors = [side for side in sides if isinstance(side, Factor) and side.levels != LOGICAL]
    if not factors:
        return as_numbers(left), as_numbers(right)
    named = [s.levels if isinstance(s, Factor) else map(label, _constants(s)) for s in sides]
    names = [list(each) for each in named]
    order = list(dict.fromkeys([*factors[0].levels, *names[0], *names[1]]))
    if in_order and not (factors[0].ordered and len(order) == len(factors[0].levels)):
        raise UnsuitableError("only the levels of an ordered factor are less or greater.")
    ranks = [list(map(order.index, each)) for each in names]
    a, b = (
        s.spread(r) if isinstance(s, Factor) else r[0] for s, r in zip(sides, ranks, strict=True)
    )
    return a, b


def _factor(x: Value, levels: Value = None, labels: Value = None, ordered: Value = None) -> Factor:
    factor = as_factor(x)
    if levels is not None:
        wanted = list(map(label, _constants(levels)))
        if len(set(wanted)) < len(wanted) or set(wanted).isdisjoint(factor.levels):
            raise UnsuitableError(
                f"levels must be distinct, and among {listing(map(repr, factor.levels))}."
            )
        factor = factor.with_levels(wanted)
    if labels is not None:
        factor = _relabelled(factor, labels)
    return factor if ordered is None else factor._replace(ordered=bool(_number(ordered)))


def _relabelled(factor: Factor, labels: Value) -> Factor:
    names = tuple(map(label, _constants(labels)))
    if len(names) != len(factor.levels):
        raise UnsuitableError(f"there are {len(names)} labels for {len(factor.levels)} levels.")
    return factor._replace(levels=names).with_levels(tuple(dict.fromkeys(names)))


def _relevel(x: Value, ref: Value) -> Factor:
    """As in R, a number is the position of a level, and text is its name."""
    factor = as_factor(x)
    if factor.ordered:
        raise UnsuitableError("an ordered factor has no reference level.")
    if isinstance(ref, float) and ref in range(1, len(factor.levels) + 1):
        ref = factor.levels[int(ref) - 1]
    if not isinstance(ref, str) or ref not in factor.levels:
        raise UnsuitableError(
            f"ref must be one of the levels {listing(map(repr, factor.levels))}, in quotation "
            "marks, or its position among them."
        )
    return factor.with_levels([ref, *(level for level in factor.levels if level != ref)])


def _cut(
    x: Value, breaks: Value, labels: Value = None, include_lowest: Value = 0.0, right: Value = 1.0
) -> Factor:
    edges, values = np.unique(list(map(_number, _constants(breaks)))), _vector(x)
    if len(edges) < 2:
        raise UnsuitableError("give the limits of the intervals, as in cut(x, c(0, 10, 20)).")
    digits = next((d for d in range(3, 17) if len({f"{e:.{d}g}" for e in edges}) == len(edges)), 17)
    ends = [f"{edge:.{digits}g}".replace("inf", "Inf") for edge in edges]
    ends[-1] = ends[-1].replace("Inf", " Inf")
    names = [f"({a},{b}]" if _number(right) else f"[{a},{b})" for a, b in pairwise(ends)]
    codes = np.searchsorted(edges, values, "left" if right else "right") - 1
    if _number(include_lowest):
        end = 0 if right else len(names) - 1
        codes[values == edges[0 if right else -1]] = end
        names[end] = f"[{names[end][1:-1]}]"
    factor = Factor(np.where(codes < len(names), codes, -1), tuple(names))
    return factor if labels is None else _relabelled(factor, labels)


def _ifelse(test: Value, yes: Value, no: Value) -> Value:
    condition = _vector(test)
    if isinstance(yes, str) and isinstance(no, str):
        return of_labels(of_truths((condition != 0) + 0 * condition).codes, [no, yes])
    return np.where(np.isnan(condition), np.nan, np.where(condition, *map(as_numbers, (yes, no))))


def _as_numeric(x: Value) -> Value:
    """As in R, the levels of a factor become 1, 2, 3 and so on."""
    if isinstance(x, Factor) and x.levels != LOGICAL:
        return x.spread(range(1, len(x.levels) + 1))
    return as_numbers(x)


def _round(x: Value, digits: float) -> Value:
    if not abs(digits) <= 300:
        raise UnsuitableError("digits must be a number from -300 to 300.")
    return np.round(as_numbers(x), int(digits))


def _learn_scale(x: Value, center: Value = 1.0, scale: Value = 1.0) -> list[float]:
    if {_number(center), _number(scale)} - {0, 1}:
        raise UnsuitableError("center and scale are TRUE or FALSE. Write I((x - a)/b) for others.")
    known = _known(x)
    origin = known.mean() if center else 0.0
    return [origin, np.sqrt(np.square(known - origin).sum() / (len(known) - 1)) if scale else 1.0]


def _known(x: Value) -> Array:
    values = _vector(x)
    known = values[~np.isnan(values)]
    if not (known.size and np.isfinite(known).all()):
        raise UnsuitableError("the values must be finite, and not all missing.")
    return known


def learn_polynomials(x: Value, degree: Value = 1.0, raw: Value = 0.0) -> list[list[float]]:
    """Return (a, b, c) for each degree, such that p[k+1] = ((x - a) p[k] - b p[k-1]) / c.

    Unless `raw`, the polynomials are orthonormal over x, by Stieltjes' procedure.
    """
    known = _known(x)
    if not (isinstance(degree, float) and degree in range(1, HIGHEST_DEGREE + 1)):
        raise UnsuitableError(
            f"poly() takes one column, and a whole degree from 1 to {HIGHEST_DEGREE}."
        )
    if _number(raw):
        return [[0.0, 0.0, 1.0]] * int(degree)
    if degree >= len(np.unique(known[:1000])) and degree >= len(np.unique(known)):
        raise UnsuitableError("the degree must be less than the number of distinct values.")
    origin, steps, b = known.mean(), [], 0.0
    centred, previous, current = known - origin, np.zeros(len(known)), np.ones(len(known))
    for _ in range(int(degree)):
        a = current @ (centred * current) / (current @ current)
        following = (centred - a) * current - b * previous
        c = float(np.linalg.norm(following))
        steps.append([float(origin + a), b, c])
        previous, current, b = current, following / c, c / float(current @ current)
    return steps


def polynomials(x: Value, steps: list[list[float]]) -> Array:
    """Return a column for each step from `learn_polynomials`."""
    values = _vector(x)
    table = np.zeros((len(steps) + 2, len(values)))
    table[1] = 1
    for k, (a, b, c) in enumerate(steps):
        table[k + 2] = ((values - a) * table[k + 1] - b * table[k]) / c
    return table[2:].T


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "I": lambda x: x,
    "offset": lambda x: _vector(x),
    "c": lambda *values: _constants(*values),
    "cbind": lambda successes, failures: np.column_stack([_vector(successes), _vector(failures)]),
    "factor": _factor,
    "as.factor": lambda x: as_factor(x),
    "C": lambda x: as_factor(x),
    "ordered": lambda x, levels=None, labels=None: _factor(x, levels, labels, 1.0),
    "as.ordered": lambda x: _factor(x, ordered=1.0),
    "relevel": _relevel,
    "cut": _cut,
    "ifelse": _ifelse,
    "is.na": lambda x: of_truths(missing(x if isinstance(x, Factor) else _vector(x)) * 1.0),
    "as.numeric": _as_numeric,
    "as.integer": lambda x: np.trunc(_as_numeric(x)),
    "round": lambda x, digits=0.0: _round(x, _number(digits)),
    "poly": learn_polynomials,
    "scale": _learn_scale,
}
#: Those whose first argument is read as categories, whatever it holds.
OF_CATEGORIES = frozenset({"factor", "as.factor", "C", "ordered", "as.ordered", "relevel"})
#: Those that return what they learn from the fitted data, and how to apply that to any data.
LEARNED: dict[str, Callable[[Value, Any], Value]] = {
    "poly": polynomials,
    "scale": lambda x, learned: (_vector(x) - learned[0]) / learned[1],
}
#: One number from a column of the fitted data. Missing values are always left out.
SUMMARIES: dict[str, Callable[..., Value]] = {
    "mean": lambda x, na_rm=1.0: float(_known(x).mean()),
    "median": lambda x, na_rm=1.0: float(np.median(_known(x))),
    "sd": lambda x, na_rm=1.0: float(_learn_scale(x)[1]),
    "min": lambda x, na_rm=1.0: float(_known(x).min()),
    "max": lambda x, na_rm=1.0: float(_known(x).max()),
}
