"""R's functions that make or compare categories."""

from __future__ import annotations

import math
from itertools import pairwise, product
from typing import Any

import numpy as np

from betahat.core.notes import listing
from betahat.data.factors import LOGICAL, Factor, label, of_labels, of_truths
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
)

_MOST_COMBINATIONS = 1_000_000


def among(column: Value, wanted: Value) -> Factor:
    """R's column %in% wanted, which is false and not missing for a missing value."""
    given, labels = as_factor(column), set(_labels(wanted))
    return of_truths(np.nan_to_num(given.spread([level in labels for level in given.levels])))


def comparable(left: Value, right: Value, *, in_order: bool) -> tuple[Any, Any]:
    """Return numbers that compare as two values do, where either may be categories."""
    factors = [side for side in (left, right) if isinstance(side, Factor)]
    if not (factors and any(map(_is_text, (left, right)))):
        return as_numbers(left), as_numbers(right)
    first, second = _labels(left), _labels(right)
    ranks = {name: i for i, name in enumerate(dict.fromkeys([*factors[0].levels, *first, *second]))}
    if in_order and not (factors[0].ordered and len(ranks) == len(factors[0].levels)):
        raise UnsuitableError("only the levels of an ordered factor are less or greater.")
    return _by_row(left, ranks), _by_row(right, ranks)


def ifelse(test: Value, yes: Value, no: Value) -> Value:
    """Choose numbers, or categories if either choice is text."""
    condition = as_vector(test)
    if not (_is_text(yes) or _is_text(no)):
        chosen = np.where(condition, as_numbers(yes), as_numbers(no))
        return np.where(np.isnan(condition), np.nan, chosen)
    yes, no = (as_factor(each) if isinstance(each, np.ndarray) else each for each in (yes, no))
    places = {name: i for i, name in enumerate({*_labels(yes), *_labels(no)})}
    codes = ifelse(condition, _by_row(yes, places), _by_row(no, places))
    return of_labels(
        np.nan_to_num(codes, nan=-1).astype(np.intp), list(places), ("", label(np.nan))
    )


def _is_text(value: Value) -> bool:
    return value.levels != LOGICAL if isinstance(value, Factor) else isinstance(value, str)


def _labels(value: Value) -> tuple[str, ...]:
    return value.levels if isinstance(value, Factor) else tuple(map(label, as_list(value)))


def _by_row(value: Value, numbers: dict[str, int]) -> Any:
    """Return the number for each row's category, or for the single one."""
    found = [float(numbers[name]) for name in _labels(value)]
    if isinstance(value, Factor):
        return value.spread(found)
    if len(found) > 1:
        raise UnsuitableError("a single value was expected. To test for several, use %in%.")
    return found[0]


def factor(x: Value, levels: Value = None, labels: Value = None, ordered: Value = None) -> Factor:
    """Return a column as categories. Any that is not among `levels` becomes missing."""
    result = as_factor(x)
    if levels is not None:
        wanted = _labels(as_list(levels))
        if len(set(wanted)) < len(wanted) or set(wanted).isdisjoint(result.levels):
            raise UnsuitableError(
                f"levels must be distinct, and among {listing(map(repr, result.levels))}."
            )
        result = result.with_levels(wanted)
    if labels is not None:
        result = _relabelled(result, _labels(as_list(labels)))
    return result if ordered is None else result._replace(ordered=bool(as_number(ordered)))


def _relabelled(given: Factor, names: tuple[str, ...]) -> Factor:
    """Levels that get one name are merged."""
    if len(names) != len(given.levels):
        raise UnsuitableError(f"there are {len(names)} labels for {len(given.levels)} levels.")
    return given._replace(levels=names).with_levels(tuple(dict.fromkeys(names)))


def relevel(x: Value, ref: Value) -> Factor:
    """As in R, a number is the position of a level, and text is its name."""
    given = as_factor(x)
    if given.ordered:
        raise UnsuitableError("an ordered factor has no reference level.")
    if isinstance(ref, float) and ref in range(1, len(given.levels) + 1):
        ref = given.levels[int(ref) - 1]
    if not isinstance(ref, str) or ref not in given.levels:
        raise UnsuitableError(
            f"ref must be one of the levels {listing(map(repr, given.levels))}, in quotation "
            "marks, or its position among them."
        )
    return given.with_levels([ref, *(level for level in given.levels if level != ref)])


def interaction(x: Value, *others: Value) -> Factor:
    """Return a level for each combination, with the first column varying fastest."""
    parts = [as_factor(each) for each in (x, *others)][::-1]
    sizes = [len(part.levels) for part in parts]
    if not 0 < math.prod(sizes) <= _MOST_COMBINATIONS:
        raise UnsuitableError(f"there must be from 1 to {_MOST_COMBINATIONS:,} combinations.")
    codes = np.array([part.codes for part in parts])
    joined = np.where(codes.min(axis=0) < 0, -1, np.ravel_multi_index(tuple(codes), sizes, "clip"))
    names = tuple(".".join(each[::-1]) for each in product(*(part.levels for part in parts)))
    return _relabelled(Factor(joined, names), names)


def learn_intervals(
    x: Value, breaks: Value, labels: Value = None, include_lowest: Value = 0.0, right: Value = 1.0
) -> list[Any]:
    """`breaks` are the edges, or the number of equal intervals that are to span the data."""
    right, include_lowest = bool(as_number(right)), bool(as_number(include_lowest))
    edges = as_points(breaks)
    if len(edges) == 1:
        count, values = as_whole(edges[0], "the number of intervals", 2, LONGEST_LIST), known(x)
        edges = np.linspace(values.min(), values.max(), count + 1)
        edges[[0, -1]] += np.array([-1, 1]) * np.ptp(values) / 1000  # R's margin
    if not (edges[:-1] < edges[1:]).all():
        raise UnsuitableError("the limits of the intervals must all differ.")
    digits = next((d for d in range(3, 17) if len({f"{e:.{d}g}" for e in edges}) == len(edges)), 17)
    infinity = " Inf" if edges[0] == -math.inf else "Inf"  # R pads it to the width of -Inf
    ends = [infinity if e == math.inf else f"{e + 0:.{digits}g}".replace("i", "I") for e in edges]
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    if include_lowest:
        end = 0 if right else -1
        names[end] = f"[{names[end][1:-1]}]"
    names = names if labels is None else list(_labels(as_list(labels)))
    return [edges.tolist(), names, right, include_lowest]


def intervals(x: Value, learned: list[Any]) -> Factor:
    """Return the interval of `learn_intervals` in which each value lies."""
    (edges, names, right, include_lowest), values = learned, as_vector(x)
    count = len(edges) - 1
    codes = np.searchsorted(edges, values, "left" if right else "right") - 1
    if include_lowest:
        codes[values == edges[0 if right else -1]] = 0 if right else count - 1
    return _relabelled(Factor(np.where(codes < count, codes, -1), ("",) * count), tuple(names))
