"""`solve`: the root of one equation, or of n equations in n unknowns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import warn
from betahat.core.records import Iterate
from betahat.core.values import Array
from betahat.estimators.roots import RootProblem
from betahat.inference.roots.run import options
from betahat.models.calls import Call, real_values
from betahat.models.roots.calls import are_named, call_on_system
from betahat.models.starts import real_numbers
from betahat.results.solution import Solution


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
        args: constants that follow the unknowns, or a dict of them by name.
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
    if not (callback is None or callable(callback)):
        raise InputError("callback must be a function, which is given each iterate.")
    if not callable(f) and are_named(f, args):
        args = {name: real_numbers(value, name)[()] for name, value in args.items()}
    ends = None if bracket is None else _read_bracket(bracket)
    if start is None and ends is not None and callable(f):
        start = ends[0]
    call, labels = call_on_system(f, start, bounds, fixed, args)
    signed = None if ends is None else _confine(call, ends)
    problem = RootProblem(call, labels, settings, callback, signed)
    if jacobian is None:
        solution = problem.solve()
    elif callable(jacobian):
        exact, _ = call_on_system(jacobian, start, bounds, fixed, args)
        solution = problem.solve_in_python(exact.plain)
    elif isinstance(jacobian, str) and jacobian == "finite":
        solution = problem.solve_in_python(None)
    else:
        raise InputError(f'jacobian is {jacobian!r}, but it must be "finite" or a function.')
    if solution.notes:
        warn(solution.notes)
    return solution


def _read_bracket(bracket: Any) -> Array:
    ends = real_numbers(bracket, "Each end of the bracket").ravel()
    if len(ends) != 2 or not np.isfinite(ends).all():
        raise InputError(f"bracket is {bracket!r}, but it must be two finite numbers.")
    return np.sort(ends)


def _confine(call: Call, ends: Array) -> tuple[float, float]:
    """Confine the unknown to a bracket. Returns the ends at which f is negative and positive."""
    unknown = call.parameters
    if len(unknown.start) != 1:
        raise InputError("A bracket needs one equation in one unknown.")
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
