"""Run a function on tracers, down every path of its `if` tests, and find its machine code."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from betahat.compiler import arrays, complex_numbers  # noqa: F401  (they fill the tracer's tables)
from betahat.compiler.routine import Kind, Routine, routine_for
from betahat.compiler.tape import MASKED, Tape
from betahat.compiler.tracer import Shape, Tracer, lift, operand, shape_of

#: Each path is traced on every call, so many paths would cost more than compiling saves.
MAX_PATHS = 64

_PACKAGE = str(Path(__file__).parents[1])


@dataclass(slots=True)
class Trace:
    """A function as machine code, with the inputs that this run of it supplied."""

    routine: Routine
    tape: Tape
    shape: Shape


def trace(function: Callable[[Tape], Any], parameters: int, kind: Kind = Routine) -> Trace | str:
    """Return the trace of `function`, or the construct that prevents one."""
    result = record(function, parameters)
    if isinstance(result, str):
        return result
    tape = result.tape
    routine = routine_for(kind, tuple(tape.steps), result.index, len(tape.sizes))
    return routine if isinstance(routine, str) else Trace(routine, tape, result.shape)


def record(function: Callable[[Tape], Any], parameters: int) -> Tracer | str:
    """Return what `function` gives on a new tape, or the construct that prevents that.

    `function` makes its tracers from the tape that it is given: `Tracer(tape, j)` for parameter j,
    or `parameter_array`. Whatever it raises is taken as a construct that cannot be traced. If the
    fault is the function's own, it will be raised again when it is given plain numbers.
    """
    tape = Tape(parameters)
    result = _attempt(function, tape)
    if isinstance(result, str) and tape.has_data and len(tape.steps) < tape.limit:
        second = _attempt(function, Tape(parameters, canvas=True))
        return result if isinstance(second, str) else second
    return result


def _attempt(function: Callable[[Tape], Any], tape: Tape) -> Tracer | str:
    try:
        result = function(tape)
        if tape.conditions:
            result = _merge_paths(function, tape, result)
        if type(result) is not Tracer or result.tape is not tape:
            result = lift(result)
            result = Tracer(tape, operand(tape, result, shape_of(result)), shape_of(result))
    except Exception as error:
        return _obstacle(tape.failure, error)
    return str(tape.failure) if tape.failure else MASKED if tape.selected else result


def parameter_array(tape: Tape, first: int, shape: Shape) -> Tracer:
    """Return consecutive parameters as one array."""
    extent = tape.extent(int(np.prod(shape)) if len(shape) > 1 else shape[0])
    return Tracer(tape, tape.record(("parameters", extent, first)) if extent else first, shape)


def _merge_paths(function: Callable[[Tape], Any], tape: Tape, first_result: Any) -> Any:
    """Trace each path that the first run did not take, and select among their results."""
    paths = 1

    def merged(result: Any) -> Any:
        nonlocal paths
        conditions, forced = tape.conditions, tape.choices
        for depth in reversed(range(len(forced), len(conditions))):
            paths += 1
            if paths > MAX_PATHS:
                raise tape.refuse(f"more than {MAX_PATHS} paths through `if` tests on parameters")
            tape.conditions, tape.choices = (), (*forced, *[True] * (depth - len(forced)), False)
            other = merged(function(tape))
            result = np.where(Tracer(tape, conditions[depth]), result, other)
        return result

    return merged(first_result)


def _obstacle(refusal: Exception | None, error: Exception) -> str:
    """Name what stopped a trace, and the line of the function that led to it."""
    lines = [
        (frame.f_code, number)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if not frame.f_code.co_filename.startswith(_PACKAGE)
    ]
    raised = traceback.format_exception_only(error)[0].partition("\n")[0]
    construct = str(refusal or f"code that, when traced, raises {raised}")
    if not lines:
        return construct
    code, number = lines[0]
    inside = f", inside {lines[1][0].co_name}()" if lines[1:] else ""
    return f"{construct}, at line {number} of {code.co_filename.rpartition(os.sep)[2]}{inside}"
