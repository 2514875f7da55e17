"""Plain records that pass between the layers."""

from __future__ import annotations

from typing import Any, NamedTuple

from betahat.core.notes import Note
from betahat.core.values import Values


class Step(NamedTuple):
    """One step of a least-squares run.

    Attributes:
        cost: the weighted sum of squares after it.
        lambda_: its damping, where 0 is the Gauss-Newton step.
        gamma: its angle to the direction of steepest descent, in radians.
        params: the parameters after it.
    """

    cost: float
    lambda_: float
    gamma: float
    params: Values


class Iterate(NamedTuple):
    """One step towards a root: the unknowns after it, f there, and the rule that chose it."""

    params: Values
    value: Any
    method: str


class Report(NamedTuple):
    """A result in words, ready to be laid out as text or as HTML.

    Attributes:
        head: labelled lines that say what was done.
        table: rows of cells, of which the first holds the headings.
        foot: labelled lines that say how well it went.
    """

    title: str
    head: list[tuple[str, str]]
    table: list[list[str]]
    foot: list[tuple[str, str]]
    notes: tuple[Note, ...]
