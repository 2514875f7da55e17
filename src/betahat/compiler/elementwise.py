"""The instructions for each elementwise operation, on scalars or on vectors."""

from __future__ import annotations

import operator
from collections.abc import Callable

from betahat.compiler import faddeeva, gamma_functions, vector_math
from betahat.compiler.externals import LIBM, SCIPY, lane_by_lane
from betahat.compiler.ir import Value

_INSTRUCTIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": abs,
    "hold": lambda x: x,
    "trigamma": gamma_functions.trigamma,
    "square": lambda x: x * x,
    "scale": lambda a, b: (a.differs(0) & b.differs(0)).select(a * b, 0),
    "where": lambda condition, a, b: condition.differs(0).select(a, b),
    "less": lambda a, b: (a < b).select(1, 0),
    "less_equal": lambda a, b: (a <= b).select(1, 0),
    "equal": lambda a, b: a.equals(b).select(1, 0),
    "not_equal": lambda a, b: a.differs(b).select(1, 0),
}
_VECTORISED = vector_math.FUNCTIONS | gamma_functions.FUNCTIONS | faddeeva.FUNCTIONS
_INTRINSICS = frozenset({"sqrt", "floor", "ceil", "rint", "trunc"})

#: Every elementwise operation that a graph may hold.
OPERATIONS = frozenset({*_INSTRUCTIONS, *_INTRINSICS, *LIBM, *SCIPY, "wofz_real", "wofz_imag"})


def emit(op: str, *args: Value) -> Value:
    """Write the code for an operation whose arguments all have the same type."""
    if op in _INSTRUCTIONS:
        return _INSTRUCTIONS[op](*args)
    if op in _INTRINSICS:
        return args[0].intrinsic(op)
    if op in _VECTORISED and args[0].type.width > 1:
        return _VECTORISED[op](*args)
    return lane_by_lane(op, *args)
