"""Parameters that are functions of others: fixed={"w2": "w1", "c2": "c1 + 1.2"}."""

from __future__ import annotations

from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.formulas.expression import Expression
from betahat.formulas.parser import parse_expression


@lru_cache(maxsize=256)
def read_ties(texts: tuple[tuple[str, str], ...], names: tuple[str, ...]) -> dict[str, Expression]:
    """Return the expression for each tied name, after those that it uses. Do not change it."""
    ties = {name: parse_expression(text) for name, text in texts}
    for name, tie in ties.items():
        if unknown := [other for other in tie.names if other not in names]:
            raise InputError(
                f"{name} is tied to {tie.text!r}, but {listing(map(repr, unknown))} is not among "
                f"the model's parameters, {listing(names, 30)}."
            )
    try:
        order = TopologicalSorter({name: tie.names for name, tie in ties.items()}).static_order()
        return {name: ties[name] for name in order if name in ties}
    except CycleError as error:
        circle = " to ".join(reversed(error.args[1]))
        raise InputError(f"The ties go round in a circle, from {circle}. Free one.") from None
