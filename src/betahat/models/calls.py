"""A user's function, bound to its data so that it depends on the free parameters alone."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from betahat.compiler.canvas import Canvas
from betahat.compiler.tape import Tape
from betahat.compiler.tracer import Tracer, lift
from betahat.compiler.tracing import parameter_array
from betahat.core.errors import InputError
from betahat.core.options import check_fixed
from betahat.core.values import Array, Layout
from betahat.data.columns import DATES_ADVICE
from betahat.models.parameters import Parameters
from betahat.models.signature import Signature, by_position, signature_of, unnamed
from betahat.models.snapshot import LARGE, holds_dates, lend, map_parts, spare


class Call:
    """function(*parameters).

    Attributes:
        identity: the same object for functions with the same code.
    """

    __slots__ = ("function", "identity", "parameters")

    def __init__(self, function: Callable[..., Any], parameters: Parameters, identity: Any) -> None:
        self.function, self.parameters, self.identity = function, parameters, identity

    def plain(self, vector: Array) -> Any:
        """Call the function on numbers."""
        return self.function(*self.parameters.arguments(vector))

    def at(self, arguments: Sequence[Any]) -> Any:
        """Call the function on a value for each parameter, fixed ones too. They may be traced."""
        return self.function(*arguments)

    def traced(self, tape: Tape) -> Any:
        """Call the function on tracers."""
        return self.function(*self.parameters.tracers(tape))

    def sample(self) -> Call | None:
        """Return the same call on a few of the rows, if there are many."""
        return None


class VectorCall(Call):
    """function(vector)."""

    __slots__ = ()

    def plain(self, vector: Array) -> Any:
        return self.function(self.parameters.expand(vector).copy())

    def at(self, arguments: Sequence[Any]) -> Any:
        return self.function(lift(list(arguments)))

    def traced(self, tape: Tape) -> Any:
        if self.parameters.fixed:
            return self.function(lift(self.parameters.tracers(tape)))
        return self.function(parameter_array(tape, 0, self.parameters.start.shape))


class CurveCall(Call):
    """function(x, *parameters). Each call has an x of its own, as some functions overwrite it."""

    __slots__ = ("x",)

    def __init__(
        self, function: Callable[..., Any], parameters: Parameters, identity: Any, x: Any
    ) -> None:
        self.function, self.parameters, self.identity, self.x = function, parameters, identity, x

    def plain(self, vector: Array) -> Any:
        x, parameters = self.x, self.parameters
        arguments = vector.flat if parameters.simple else parameters.arguments(vector)
        try:
            return self.function(x.copy() if type(x) is np.ndarray else spare(x), *arguments)
        except TypeError as error:
            if not holds_dates(x):
                raise
            problem = f"x holds dates or times, and the function fails on them ({error})."
            raise InputError(f"{problem} {DATES_ADVICE}") from error

    def at(self, arguments: Sequence[Any]) -> Any:
        x, tape = spare(self.x), next((a.tape for a in arguments if isinstance(a, Tracer)), None)
        return self.function(_for_trace(x, tape) if tape else x, *arguments)

    def stored(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("function", "parameters", "identity", "x")}

    def traced(self, tape: Tape) -> Any:
        return self.function(_for_trace(lend(self.x), tape), *self.parameters.tracers(tape))

    def sample(self) -> Call | None:
        thinned = False

        def thin(x: Any) -> Any:
            nonlocal thinned
            if isinstance(x, tuple | dict):
                return map_parts(thin, x)
            length = max(getattr(x, "shape", ()), default=0)
            if length <= LARGE:
                return x
            thinned, rows = True, slice(None, None, length // 1000)
            if hasattr(x, "iloc"):
                return x.iloc[rows]
            return x[(slice(None),) * x.shape.index(length) + (rows,)].copy()

        x = thin(self.x)
        return CurveCall(self.function, self.parameters, self.identity, x) if thinned else None


def _for_trace(x: Any, tape: Tape) -> Any:
    """Return the data in the form that this attempt at a trace takes."""
    tape.has_data = True
    if not tape.canvas:
        return x
    if isinstance(x, tuple | dict):
        return map_parts(partial(_for_trace, tape=tape), x)
    return Canvas.of(x, tape) if type(x) is np.ndarray else x


def call_on_unknowns(
    function: Callable[..., Any],
    start: Any,
    bounds: Any,
    fixed: Mapping[str, Any] | None,
    args: Any,
) -> Call:
    """Bind a function of the unknowns alone: f(**start) for a dict, and f(start) otherwise.

    `args` follow the vector, or fill in order the arguments that a dict does not name.
    """
    signature = signature_of(function, 0)
    check_fixed(fixed)
    args = args if isinstance(args, tuple | list) else () if args is None else (args,)
    if isinstance(start, Mapping):
        others = [name for name in signature.names if name not in (*start, *(fixed or ()))]
        constants = dict(zip(others, args, strict=False))
        missing = [name for name in others[len(args) :] if name in signature.required]
        if missing or len(args) > len(others):
            raise _misfit(signature, f"names ({', '.join(map(str, start))})", args)
        layout, values, positional = signature.match(function, dict(start), fixed, tuple(constants))
        bound = _with_constants(function, (), constants)
        parameters = Parameters(layout, values, bounds, fixed)
        return Call(by_position(bound, layout.names, positional), parameters, signature)
    if start is None:
        raise InputError("Give start: a dict of named values, or a sequence.")
    if len(signature.required) > 1 + len(args):
        raise _misfit(signature, "is not a dict", args)
    bound = _with_constants(function, args, {})
    if not isinstance(start, list | tuple) and np.ndim(start) != 1:  # one number, or a matrix
        layout = Layout(signature.positional[:1] or ["p0"]) if np.ndim(start) else unnamed(1)
        return Call(bound, Parameters(layout, [start], bounds, fixed), signature)
    return VectorCall(bound, Parameters(unnamed(len(start)), start, bounds, fixed), signature)


def _misfit(signature: Signature, start: str, args: Sequence[Any]) -> InputError:
    return InputError(
        f"The function takes ({', '.join(signature.names)}), but start {start} and args has "
        f"{len(args)} values. With a dict as start the function takes each unknown by name; with a "
        "list it takes one vector."
    )


def _with_constants(
    function: Callable[..., Any], args: Any, constants: dict[str, Any]
) -> Callable[..., Any]:
    if not (len(args) or constants):
        return function
    return lambda *first, **named: function(*first, *args, **named, **constants)


def real_values(result: Any) -> Array:
    """Return what a function gave, as an array of floats."""
    try:
        values = np.asarray(result)
        if result is not None and values.dtype.kind in "fiubO":
            return values.astype(float)
        is_complex = values.dtype.kind == "c"
    except (TypeError, ValueError):
        is_complex = False
    found = f"{result!r:.80}."
    if is_complex:
        found = "complex numbers. Return their real and imaginary parts."
    elif isinstance(result, list | tuple) and any(getattr(part, "ndim", 0) for part in result):
        found = "parts of different shapes. If they are all its values, join them with np.hstack."
    raise InputError(f"The function must return real numbers, but it returned {found}")
