"""The design matrix of a formula, with the columns and the names that R gives it.

The rules are those of Chambers and Hastie, *Statistical Models in S* (1992), section 2.4.
"""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array, Mask
from betahat.data.factors import LOGICAL, Factor
from betahat.data.table import as_table
from betahat.formulas.bases import HIGHEST_DEGREE
from betahat.formulas.columns import (
    Block,
    Part,
    dense_matrix,
    fill_rows,
    is_best_sparse,
    sparse_matrix,
)
from betahat.formulas.operands import Value, missing
from betahat.formulas.terms import Term, Terms, names_in, parse_terms
from betahat.formulas.variables import Scope, with_known_levels

MAX_COLUMNS, MAX_CELLS = 5000, 2**30
INTERCEPT = "(Intercept)"


class Frame:
    """The values of a formula's variables in a table.

    Attributes:
        values: by the position of each variable that the model uses.
    """

    def __init__(self, terms: Terms, scope: Scope) -> None:
        self.terms, self.scope = terms, scope
        used = sorted({*terms.offsets, *(i for term in terms.terms for i in term)})
        self.values: dict[int, Value] = {}
        cells = 0
        with np.errstate(all="ignore"):
            for i in used:
                value = self.values[i] = terms.variables[i](scope)
                if (cells := cells + getattr(value, "size", scope.count)) > MAX_CELLS:
                    raise InputError(f"The model has more than {MAX_CELLS:,} cells, the limit.")

    def offset(self) -> Array | None:
        """Return the sum of the offsets, if there are any."""
        offsets = [self.values[i] for i in self.terms.offsets]
        return sum(offsets[1:], offsets[0]) if offsets else None

    def gaps(self) -> dict[str, Mask]:
        """Return the missing rows of each variable that has some."""
        variables = self.terms.variables
        sources = self.scope.gaps
        found = {
            variables[i].label: missing(value)
            for i, value in self.values.items()
            if sources or not variables[i].plain
        }
        return {label: rows for label, rows in found.items() if rows.any()}

    def gaps_of_removed(self) -> dict[str, Mask]:
        """Return the missing rows of the variables after a "-", which R leaves out too."""
        found = {}
        for i, variable in enumerate(self.terms.variables):
            if i not in self.values:
                try:
                    with np.errstate(all="ignore"):
                        found[variable.label] = missing(variable(self.scope))
                except InputError:  # a column that is only removed may hold anything
                    if variable.label.strip("`") not in self.scope.table.names:
                        raise
        return {label: rows for label, rows in found.items() if rows.any()}


class Coding(NamedTuple):
    """How to turn a table into a design matrix. It holds only JSON values.

    Attributes:
        columns: those of the fitted data, for which "." stands.
        memory: what the variables learned from the fitted data.
        levels: by label, the levels of each factor that occur in the rows fitted, and whether
            they are ordered.
    """

    formula: str
    columns: tuple[str, ...]
    memory: dict[str, Any]
    levels: dict[str, tuple[tuple[str, ...], bool]]

    def apply(self, new: Any) -> tuple[Any, Array | None]:
        """Return the matrix and the offset for new data, with NaN in rows that lack a value."""
        terms = parse_terms(self.formula, tuple(self.columns))
        named = broadcast(_with_names(new, terms.predictors))
        table = as_table(named, (*names_in(self.formula), *self.columns))
        frame = Frame(terms, Scope(table, self.memory))
        for i, value in frame.values.items():
            if isinstance(value, Factor):
                label = terms.variables[i].label
                frame.values[i] = with_known_levels(value, self.levels[label][0], label)
        count = frame.scope.count
        if not frame.values:  # there is only the intercept
            count = len(table.factor(table.names[0]).codes) if table.names else 1
        x = expand(frame, count).x
        for rows in frame.gaps().values():
            fill_rows(x, rows, math.nan)
        return x, frame.offset()

    def references(self) -> list[str]:
        """Say against what each factor's coefficients are measured."""
        return [
            f"{label}: polynomial in {' < '.join(levels)}" if ordered else f"{label} = {levels[0]}"
            for label, (levels, ordered) in self.levels.items()
        ]


def _with_names(new: Any, predictors: tuple[str, ...]) -> Any:
    """Return a row of a pandas frame, or the bare values of the only predictor, as a dict."""
    named = hasattr(new, "columns") or getattr(getattr(new, "dtype", None), "names", None)
    if named or isinstance(new, Mapping | str | os.PathLike):
        return new
    if hasattr(new, "iloc") and any(name in new.index for name in predictors):
        return dict(new)
    return {predictors[0]: new} if len(predictors) == 1 else new


def broadcast(new: Any) -> Any:
    """Let single values stand beside columns in a dict."""
    if not isinstance(new, Mapping):
        return new
    single = {key for key, cells in new.items() if np.isscalar(cells) or not np.iterable(cells)}
    count = max((len(new[key]) for key in new.keys() - single), default=1)
    return {key: np.full(count, cells) if key in single else cells for key, cells in new.items()}


def settle_levels(frame: Frame, formula: str, rows: Any) -> Coding:
    """Drop the levels that do not occur in these rows, and return the coding that results."""
    levels = {}
    for i, value in frame.values.items():
        if isinstance(value, Factor):
            label = frame.terms.variables[i].label
            kept = LOGICAL if value.levels == LOGICAL else value.present(rows)
            if len(kept) < 2:
                raise InputError(
                    f"{label} is {kept[0]!r} in every row that can be used, so it has no "
                    "effect to estimate. Take it out of the formula."
                )
            if value.ordered and len(kept) > HIGHEST_DEGREE + 1:
                raise InputError(
                    f"{label} has {len(kept):,} ordered levels, but the limit is "
                    f"{HIGHEST_DEGREE + 1}. Fit it as numbers, or as a factor with no order."
                )
            frame.values[i] = value.with_levels(kept)
            levels[label] = kept, value.ordered
    return Coding(formula, frame.scope.table.names, frame.scope.memory, levels)


class Design(NamedTuple):
    """A matrix, its columns' names, and each term's label with the number of its columns."""

    x: Any
    names: tuple[str, ...]
    terms: tuple[tuple[str, int], ...]


def expand(frame: Frame, count: int) -> Design:
    """Return the design matrix, in which missing rows hold anything."""
    terms, values = frame.terms, frame.values
    factors = frozenset(i for i, value in values.items() if isinstance(value, Factor))
    blocks = [
        Block([Part(terms.variables[i].label, values[i], i in full) for i in term])
        for term, full in zip(
            terms.terms, _in_full(terms.terms, factors, terms.intercept), strict=True
        )
    ]
    width, filled = sum(block.width for block in blocks), sum(block.filled for block in blocks)
    sparse = is_best_sparse(count, width, filled)
    if width > MAX_COLUMNS or count * (filled if sparse else width) > MAX_CELLS:
        widest = max(blocks, key=lambda block: block.width)
        raise InputError(
            f"The model has {width:,} columns, of which {widest.label} makes {widest.width:,}, and "
            f"{count:,} rows. The limits are {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells."
        )
    with np.errstate(all="ignore"):
        x = (sparse_matrix if sparse else dense_matrix)(blocks, count, intercept=terms.intercept)
    names = [INTERCEPT] * terms.intercept + [name for block in blocks for name in block.names()]
    return Design(x, tuple(names), tuple((block.label, block.width) for block in blocks))


@lru_cache(maxsize=256)
def _in_full(terms: tuple[Term, ...], factors: frozenset[int], intercept: bool) -> list[set[int]]:
    """Return the factors of each term that need a column for every level, and not contrasts.

    Contrasts serve where an earlier term holds the rest of the term. With no intercept, the first
    factor stands in for one.
    """
    found = []
    for place, term in enumerate(terms):
        own = [i for i in term if i in factors]
        rests = {i: set(term) - {i} for i in own if len(term) > 1}
        found.append({i for i, rest in rests.items() if not any(map(rest.issubset, terms[:place]))})
        if own and not intercept:
            found[-1].add(own[0])
            intercept = True
    return found
