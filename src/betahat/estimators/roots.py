"""One system of equations, from its call to its `Solution`: for `solve`, and for a row of many."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from betahat.compiler.rounding import BoundedRoutine
from betahat.core.errors import ConvergenceError, InputError
from betahat.core.notes import Note, listing
from betahat.core.records import Iterate
from betahat.core.values import Array, Values
from betahat.inference.roots.run import Options, RootRun
from betahat.inference.roots.uniqueness import NEAREST, many_roots_note, other_roots
from betahat.models.calls import Call
from betahat.models.compiled import DISAGREES, compile_call, python_note
from betahat.models.roots.systems import CompiledSystem, PythonSystem, System
from betahat.results.solution import Solution
from betahat.solvers.roots.state import Roots, Rule, Stop

_ROOT = int(Stop.ROOT)


class RootProblem(NamedTuple):
    """A system, and how its root is to be sought. It raises no warnings.

    Attributes:
        labels: what to call each equation, if they have names.
        ends: of a bracket, at which f is negative and positive.
    """

    call: Call
    labels: Sequence[str]
    settings: Options
    callback: Callable[[Iterate], Any] | None = None
    ends: tuple[float, float] | None = None

    def solve(self) -> Solution:
        """Find the root, in machine code if that can be done."""
        obstacle = compiled = compile_call(self.call, BoundedRoutine)
        if not isinstance(compiled, str):
            run = self._run(CompiledSystem(compiled))
            if compiled.checked or compiled.confirm(run.state.x):
                return self._conclude(run, ())
            obstacle = DISAGREES
        return self.solve_in_python(None, (python_note(str(obstacle)),))

    def solve_in_python(
        self, jacobian: Callable[[Array], Any] | None, notes: tuple[Note, ...] = ()
    ) -> Solution:
        """Find the root with the user's Jacobian, or with differences."""
        return self._conclude(self._run(PythonSystem(self.call, jacobian)), notes)

    def _run(self, system: System) -> RootRun:
        unknowns, count = system.parameters, math.prod(system.shape)
        if count != len(unknowns.start):
            raise InputError(
                f"The function must return one value for each unknown, but it returns {count:,} "
                f"for {listing(unknowns.free.labels)}. To make more values than unknowns as small "
                "as they can be, use least_squares."
            )
        s = self.settings.applied(Roots.of_size(count))
        if self.ends:
            s.rule, (s.low, s.high) = Rule.BRACKET, self.ends
        return RootRun(system, s, self.callback)

    def _conclude(self, run: RootRun, notes: tuple[Note, ...]) -> Solution:
        s, system = run.state, run.system
        x, values, found = s.x, s.value, s.stop == _ROOT
        if not found:
            labels = self.labels or [f"equation {i}" for i in range(1, len(x) + 1)]
            if s.stop == Stop.BAD_START:
                raise run.bad_start(labels)
            if s.stop != Stop.CALLBACK:
                with np.errstate(all="ignore"):
                    x, values = s.best, system.values(s.best)
            notes = (run.failure(labels, x, values), *notes)
        elif s.singular:
            notes = _doubts_of_uniqueness(system, s) + notes
        params = Values(system.parameters.layout, system.parameters.expand(x))
        value = values if len(system.shape) == 1 else values.reshape(system.shape)[()]
        facts = run.method, system.backend, s.evaluations, run.history, notes, found
        solution = Solution("Equations", params, value, *facts)
        if not found and s.stop != Stop.CALLBACK:
            raise ConvergenceError(notes[0].message, solution)
        return solution


def _doubts_of_uniqueness(system: System, s: Roots) -> tuple[Note, ...]:
    unknowns = system.parameters

    def solve(starts: Array) -> Array:
        nudged = copy(system)
        nudged.parameters = unknowns.starting_at(starts[0])
        end = RootRun(nudged, NEAREST.applied(Roots.of_size(s.size))).state
        s.evaluations += end.evaluations
        return np.where(end.stop == _ROOT, end.x, math.nan)[None]

    (other,) = other_roots(s.x[None], s.start, unknowns.limits().reshape(1, -1), solve)
    return () if np.isnan(other).any() else (many_roots_note(unknowns, s.x, other),)
