"""`minimize`: the minimum of any function."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from betahat.core.errors import ConvergenceError, InputError
from betahat.core.notes import Note, warn
from betahat.core.records import Step
from betahat.core.values import Values
from betahat.inference.likelihood.optimum import Optimum
from betahat.inference.likelihood.runs import Run, settings
from betahat.models.bounds import as_lows_and_highs
from betahat.models.calls import Call, call_on_unknowns, real_values
from betahat.models.compiled import DISAGREES, python_note
from betahat.models.likelihood.costs import Cost, compile_cost
from betahat.results.solution import Solution


def minimize(
    function: Callable[..., Any] | str,
    start: Any = None,
    *,
    args: Any = (),
    bounds: Any = None,
    fixed: Mapping[str, Any] | None = None,
    method: str | None = None,
    callback: Callable[[Step], Any] | None = None,
    max_steps: int | None = None,
) -> Solution:
    """Find a local minimum of a function that returns one number.

    Args:
        function: a Python function, or an expression as text.
        start: a dict, for `function(**start)`, or a sequence, for `function(vector)`.
        args: further arguments, which follow the vector or fill those that a dict does not name.
        bounds: {name: (low, high)}, with None for an open side. A vector's names are p0, p1, ...
            A list with a (low, high) for each unknown serves too.
        fixed: {name: value} for unknowns that are to stay as they are.
        method: "trust-newton", "quasi-newton", or "newton" with no safeguards.
        callback: is given each `Step`, and stops the run by returning True.

    Raises:
        InputError: the function or an option cannot be used.
        ConvergenceError: no minimum was reached. Its `result` is the best point.
    """
    bounds = as_lows_and_highs(bounds, start)
    if isinstance(function, str):
        from betahat.models.likelihood.expression_total import expression_total

        call = expression_total(function, None, start, bounds, fixed, args=args)[0]
    else:
        call = call_on_unknowns(function, start, bounds, fixed, args)
    parameters, chosen = call.parameters, settings(method, max_steps, callback)
    compiled = compile_cost(call, 1.0)
    obstacle = compiled if isinstance(compiled, str) else None
    if not isinstance(compiled, str):
        _check_scalar(compiled.compiled.shape)
        optimum = Optimum(Run(compiled, parameters, 0.0, chosen), parameters.start)
        obstacle = None if compiled.confirm(optimum.run.state.x) else DISAGREES
    if obstacle:
        with np.errstate(all="ignore"):
            _check_scalar(real_values(call.plain(parameters.start)).shape)
        optimum = Optimum(Run(Cost(call.plain), parameters, 0.0, chosen), parameters.start)
    return _conclude(call, optimum, (python_note(obstacle),) if obstacle else ())


def _check_scalar(shape: tuple[int, ...]) -> None:
    if math.prod(shape) != 1:
        raise InputError(
            f"The function must return one number, but it returns an array of shape {shape}. "
            "Add them up or, for a sum of squares, use least_squares."
        )


def _conclude(call: Call, optimum: Optimum, notes: tuple[Note, ...]) -> Solution:
    run, failure, parameters = optimum.run, optimum.failure, call.parameters
    if failure and failure.code == "bad_start":
        raise InputError(f"{failure.message} Start where it is, and has a finite slope.")
    x = run.state.x.copy()
    solution = Solution(
        "Minimum",
        Values(parameters.layout, parameters.expand(x)),
        run.cost.value(x),
        run.method,
        run.cost.backend,
        run.cost.evaluations,
        run.history,
        ((failure,) if failure else optimum.notes()) + notes,
        not failure,
    )
    if failure and failure.code != "stopped":
        raise ConvergenceError(failure.message, solution)
    warn(solution.notes)
    return solution
