"""The data of a linear or generalised linear model, with its family and link."""

from __future__ import annotations

import pickle
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any, NoReturn

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array, Layout, Mask
from betahat.formulas.design import INTERCEPT, Coding
from betahat.models.linear.rows import (
    as_rows,
    as_variables,
    by_name,
    dense,
    restored_rows,
    stored_rows,
    with_width,
)
from betahat.models.regression.families import Family, family_named, negative_binomial
from betahat.models.regression.laws import law_for
from betahat.models.regression.links import Link, link_named
from betahat.models.snapshot import LARGE, Seal
from betahat.solvers.glm.matrices import Matrix, cells_of, column_of, compressed
from betahat.solvers.glm.problem import Problem


@dataclass(slots=True)
class Wording:
    """What the user calls the parts of a model.

    Attributes:
        terms: the label of each term after the intercept, with the number of its columns.
        event: what a binomial response counts as a success.
        weights, offset: the columns that gave them, if any did.
    """

    formula: str
    response: str
    terms: tuple[tuple[str, int], ...] = ()
    event: str = ""
    weights: str = ""
    offset: str = ""


@dataclass(slots=True)
class Model:
    """Arrays have a row for each row of the data. Those that are not needed are empty.

    Attributes:
        weights: zero for a row that is left out.
        missing: the rows that lack a value. Their x and offset are zero.
        coding: how a formula turns new data into rows of x. It is None if x was given.
        extra_offset: whether an offset was given apart from the formula.
    """

    layout: Layout
    x: Matrix
    y: Array
    weights: Array
    offset: Array
    trials: Array
    missing: Mask
    family: Family
    link: Link
    wording: Wording
    coding: Coding | None
    extra_offset: bool
    _seal: Seal | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        if self.x.size > LARGE:
            borrowed = [cells_of(self.x)] if self.coding is None else []
            self._seal = Seal([*borrowed, self.y, self.weights, self.offset])

    def problem(self, *, firth: bool = False) -> Problem:
        law = law_for(self.family, self.link, firth=firth)
        return Problem(self.x, self.y, self.weights, self.offset, law)

    def check(self) -> None:
        """Raise an error if the data are no longer those that were fitted."""
        if self._seal:
            self._seal.check()

    def used(self) -> Mask:
        return self.weights > 0 if self.weights.size else np.ones(len(self.y), bool)

    def terms(self) -> list[tuple[str, int]]:
        """Return the label and the number of columns of each term, the intercept included."""
        own, size = list(self.wording.terms), self.layout.size
        return [(name, 1) for name in self.layout.names[: size - sum(n for _, n in own)]] + own

    def constant_columns(self) -> list[int]:
        """Return the columns that serve as an intercept."""
        if self.coding:
            return [0] * (self.layout.names[:1] == (INTERCEPT,))
        rows = np.flatnonzero(self.used())
        head = dense(self.x[rows[:100]])
        likely = np.flatnonzero((head == head[0]).all(axis=0) & (head[0] != 0)).tolist()
        return [j for j in likely if (column_of(self.x, j)[rows] == head[0, j]).all()]

    def new_rows(self, new: Any) -> tuple[Matrix, Array | None]:
        """Return the rows of x for new data, and the offset that the formula gives them."""
        if self.coding:
            return self.coding.apply(new)
        if hasattr(new, "tocsr") and new.shape[1:] == (self.layout.size,):
            return compressed(as_rows(new, "new")), None
        named = self.layout.names if self.layout.names[0] != "p0" else ()
        return with_width(as_variables(by_name(new, named)), self.layout.size)[0], None

    def stored(self) -> dict[str, Any]:
        """Return the fields, with names in place of the family and the link."""
        family, link = self.family, self.link
        return {each.name: getattr(self, each.name) for each in fields(self) if each.init} | {
            "x": stored_rows(self.x),
            "family": (family.name, family.built_in, family.known_dispersion, family.theta),
            "link": (link.name, link.built_in),
        }

    @classmethod
    def restored(cls, x: Any, family: Any, link: Any, **others: Any) -> Model:
        """Undo `stored`. A user's own family or link keeps only its name."""
        if not isinstance(family, Family):
            name, built_in, known, theta = family
            if not built_in:
                family = Family(name, _lost, _lost, known_dispersion=known)
            elif theta is None:
                family = family_named(name)
            else:
                family = negative_binomial(theta, known_dispersion=known)
        if not isinstance(link, Link):
            link = link_named(link[0]) if link[1] else Link(link[0], _lost, _lost)
        x = restored_rows(x) if isinstance(x, tuple) else x
        return cls(x=x, family=family, link=link, **others)

    def __reduce__(self) -> tuple[Any, ...]:
        state = self.stored()
        for name in ("family", "link"):
            part = getattr(self, name)
            with suppress(pickle.PicklingError, AttributeError, TypeError):
                if not part.built_in and pickle.dumps(part):
                    state[name] = part
        return _restored, (state,)


def _restored(state: dict[str, Any]) -> Model:
    return Model.restored(**state)


def _lost(*_: Any) -> NoReturn:
    raise InputError(
        "This needs the functions of the model's own family or link, which could not be stored "
        "with the fit. Fit again."
    )
