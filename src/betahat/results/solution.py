"""The result of `solve` and of `minimize`."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.core.notes import Note
from betahat.core.records import Iterate, Report, Step
from betahat.core.values import Values
from betahat.inference.estimate import Settled
from betahat.results.reported import Reported

if TYPE_CHECKING:
    from pandas import DataFrame


class Solution(Reported):
    """The point found, and how it was found. Printing it gives its report.

    Attributes:
        params: the unknowns, by name. `np.asarray` gives them as a vector.
        method: the algorithm.
        backend: how the function was run: "compiled" or "python".
        evaluations: how many times it was evaluated.
        converged: whether the point passed the test for a solution.
        notes: what else there is to know.
    """

    __slots__ = (
        "_history",
        "_title",
        "_value",
        "backend",
        "converged",
        "evaluations",
        "method",
        "notes",
        "params",
    )

    def __init__(
        self,
        title: str,
        params: Values,
        value: Any,
        method: str,
        backend: str,
        evaluations: int,
        history: Callable[[], tuple[Step | Iterate, ...]] = tuple,
        notes: tuple[Note, ...] = (),
        converged: bool = True,
    ) -> None:
        """`title` heads the report. `history` is called only if the steps are asked for."""
        self._title, self._value, self._history = title, value, history
        self.params, self.method, self.backend = params, method, backend
        self.evaluations, self.notes, self.converged = evaluations, notes, converged

    @property
    def value(self) -> Any:
        """What the function returns at `params`."""
        return copy(self._value)

    @property
    def history(self) -> tuple[Step | Iterate, ...]:
        """The unknowns after each step, and the function's value there."""
        return self._history()

    def to_frame(self) -> DataFrame:
        """Return a pandas frame with the value of each unknown."""
        from pandas import DataFrame

        return DataFrame({"value": np.asarray(self.params)}, self.params.layout.labels)

    def _report(self) -> Report:
        from betahat.reports.solution import solution_report

        facts = self.method, self.backend, self.evaluations, self.converged
        return solution_report(self._title, self.params, self._value, *facts, self.notes)

    def __reduce__(self) -> tuple[Any, ...]:
        """Work out the history, as machine code cannot be pickled."""
        facts = self.method, self.backend, self.evaluations, Settled(self.history), self.notes
        return type(self), (self._title, self.params, self._value, *facts, self.converged)
