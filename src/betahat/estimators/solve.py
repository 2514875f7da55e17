"""`solve`: the root of one equation, or of n equations in n unknowns."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from betahat.compiler.rounding import BoundedRoutine
from betahat.core.errors import ConvergenceError, InputError
from betahat.core.notes import Note, listing, warn
from betahat.core.records import Iterate
from betahat.core.values import Values
from betahat.inference.roots import Options, RootRun, options
from betahat.models.calls import Call, call_on_unknowns, real_values
from betahat.models.compiled import DISAGREES, compile_call, python_note
from betahat.models.roots.systems import CompiledSystem, PythonSystem, System
from betahat.results.solution import Solution
from betahat.solvers.roots.state import Outcome, Roots, Rule

#: The Jacobian is dense, and the solver holds three such matrices.
MAX_UNKNOWNS = 5000
_ROOT = int(Outcome.ROOT)


def solve(
    f: Callable[..., Any] | str | Sequence[str],
    start: Any = None,
    *,
    args: Any = (),
    bracket: tuple[float, float] | None = None,
    bounds: Any = None,
    fixed: Mapping[str, Any] | None = None,
    method: str = "auto",
    jacobian: Callable[..., Any] | str | None = None,
    max_steps: int = 1000,
    step_tol: float | None = None,
    residual_tol: float | None = None,
    callback: Callable[[Iterate], Any] | None = None,
) -> Solution:
    """Find where f is zero: `solve(f, [1, 1])` or `solve(["x + y = 3", "x*y = 2"], {"x": 0})`.

    Args:
        f: a function that returns one value for each unknown, or equations as text.
        start: a dict, for f(**start); a sequence, for f(vector); or one number.
        args: constants that follow the unknowns. For text they are a dict.
        bracket: for one unknown, two values between which f changes sign.
        bounds: {name: (low, high)}, with None for an open side.
        fixed: {name: value} for names that are not to be solved for.
        method: "newton" (plain), "hybrid" (Powell's) or "lm". "auto" tries what is needed.
        jacobian: "finite" for differences, or a function like f that returns (equations, unknowns).
        step_tol, residual_tol: stop when the length of a step, or the sum of |f|, is under this.
        callback: is given each `Iterate`, and stops the search by returning True.

    Raises:
        InputError: the equations or an option cannot be used.
        ConvergenceError: no root was found. Its `result` is the best point.
    """
    settings = options(method, max_steps, step_tol, residual_tol)
    labels: Sequence[str]
    if callable(f):
        start = np.ravel(bracket)[0] if start is None and bracket is not None else start
        call, labels = call_on_unknowns(f, start, bounds, fixed, args), ()
    else:
        from betahat.models.roots.equations import call_on_equations

        call, labels = call_on_equations(f, start, bounds, fixed, args)
    if len(call.parameters.start) > MAX_UNKNOWNS:
        raise InputError(f"There are more than {MAX_UNKNOWNS:,} unknowns, which is the limit.")
    problem = RootProblem(call, labels, settings, callback, bracket)
    if jacobian is None:
        return problem.solve()
    if callable(jacobian):
        exact = call_on_unknowns(jacobian, start, bounds, fixed, args).plain
        return problem.conclude(problem.run(PythonSystem(call, exact)), ())
    if jacobian != "finite":
        raise InputError(f'jacobian is {jacobian!r}, but it must be "finite" or a function.')
    return problem.conclude(problem.run(PythonSystem(call, None)), ())


class RootProblem:
    def __init__(
        self, call: Call, labels: Sequence[str], settings: Options, callback: Any, bracket: Any
    ) -> None:
        self._call, self._labels, self._settings = call, labels, settings
        self._callback, self._ends = callback, None if bracket is None else _enter(call, bracket)

    def solve(self) -> Solution:
        """Find the root, in machine code if that can be done."""
        obstacle = compiled = compile_call(self._call, BoundedRoutine)
        if not isinstance(compiled, str):
            run = self.run(CompiledSystem(compiled))
            if compiled.checked or compiled.confirm(run.state.x):
                return self.conclude(run, ())
            obstacle = DISAGREES
        return self.conclude(
            self.run(PythonSystem(self._call, None)), (python_note(str(obstacle)),)
        )

    def run(self, system: System) -> RootRun:
        unknowns, count = system.parameters, math.prod(system.shape)
        if count != len(unknowns.start):
            raise InputError(
                f"The function must return one value for each unknown, but it returns {count:,} "
                f"for {listing(unknowns.free.labels)}. To make more values than unknowns as small "
                "as they can be, use least_squares."
            )
        s = self._settings.applied(Roots.of_size(count))
        if self._ends:
            s.rule, (s.low, s.high) = Rule.BRACKET, self._ends
        return RootRun(system, s, self._callback)

    def conclude(self, run: RootRun, notes: tuple[Note, ...]) -> Solution:
        s, system = run.state, run.system
        x, values, found = s.x, s.value, s.stop == _ROOT
        if not found:
            labels = self._labels or [f"equation {i}" for i in range(1, len(x) + 1)]
            if s.stop == Outcome.BAD_START:
                raise run.bad_start(labels)
            if s.stop != Outcome.CALLBACK:
                with np.errstate(all="ignore"):
                    x, values = s.best, system.values(s.best)
            notes = (run.failure(labels, x, values), *notes)
        params = Values(system.parameters.layout, system.parameters.expand(x))
        value = values if len(system.shape) == 1 else values.reshape(system.shape)[()]
        facts = run.method, system.backend, s.evaluations, run.history, notes, found
        solution = Solution("Equations", params, value, *facts)
        if not found:
            if s.stop != Outcome.CALLBACK:
                raise ConvergenceError(notes[0].message, solution)
            warn(notes)
        return solution


def _enter(call: Call, bracket: Any) -> tuple[float, float]:
    """Confine the unknown to a bracket. Returns the ends at which f is negative and positive."""
    unknown = call.parameters
    try:
        ends = np.sort(np.array(bracket, float).reshape(2))
    except (TypeError, ValueError):
        raise InputError(f"bracket is {bracket!r}, but it must be two numbers.") from None
    if len(unknown.start) != 1 or not np.isfinite(ends).all():
        raise InputError("A bracket needs two finite ends, and one equation in one unknown.")
    unknown.bounds = ends = np.clip(ends, *unknown.bounds) if unknown.bounds.size else ends
    with np.errstate(all="ignore"):
        values = np.array([real_values(call.plain(end)).flat[0] for end in ends[:, None]])
    if not np.prod(np.sign(values)) <= 0:
        raise InputError(
            f"The function must change sign over the bracket, but it is {values[0]:g} at "
            f"{ends[0]:g} and {values[1]:g} at {ends[1]:g}."
        )
    if unknown.unstarted or not (ends[0] < unknown.start[0] < ends[1] and values.all()):
        nearer = np.argmin(abs(values))
        unknown.start = ends[[nearer]] if np.isfinite(values[nearer]) else ends.mean(keepdims=True)
    low, high = ends[np.argsort(values)].tolist()
    return low, high
