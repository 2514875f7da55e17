"""The operators and functions of formulas, under their R, NumPy and gnuplot spellings.

Each is built from Python's operators, ufuncs and `np.where` alone, so that it can be traced.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from importlib import import_module
from typing import Any

import numpy as np

from betahat.formulas import lineshapes

Function = Callable[..., Any]


def _numeric(test: Function) -> Function:
    """Make a test give 0.0 or 1.0: NumPy adds two booleans as "or", and will not subtract them."""
    return lambda a, b: test(a, b) * 1.0


def _not(x: Any) -> Any:
    return (x == 0) * 1.0


def _identity(x: Any) -> Any:
    return x


BINARY: dict[str, Function] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "%%": np.mod,
    "%/%": lambda a, b: np.floor(a / b),
    "<": _numeric(operator.lt),
    "<=": _numeric(operator.le),
    ">": _numeric(operator.gt),
    ">=": _numeric(operator.ge),
    "==": _numeric(operator.eq),
    "!=": _numeric(operator.ne),
    "&": _numeric(np.logical_and),
    "|": _numeric(np.logical_or),
}
PREFIX: dict[str, Function] = {"+": _identity, "-": operator.neg, "!": _not}


def special(name: str) -> Function:
    """Return a function of scipy.special, which is too slow to import for every formula."""
    function: Function = getattr(import_module("scipy.special"), name)
    return function


def _log(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    return np.where(test, yes, no)


def _clip(x: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(x, low), high)


def _plogis(q: Any, location: Any = 0.0, scale: Any = 1.0) -> Any:
    return special("expit")((q - location) / scale)


def _pnorm(q: Any, mean: Any = 0.0, sd: Any = 1.0) -> Any:
    return special("ndtr")((q - mean) / sd)


def _dnorm(x: Any, mean: Any = 0.0, sd: Any = 1.0) -> Any:
    return np.exp(-0.5 * ((x - mean) / sd) ** 2) / (sd * math.sqrt(2 * math.pi))


_NUMPY = """
    exp exp2 expm1 log10 log2 log1p logaddexp sqrt cbrt square hypot power abs sign floor ceil trunc
    rint mod fmod heaviside sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh
    arctan2 deg2rad rad2deg
"""
_SCIPY = """
    erf erfc erfcx erfinv gamma gammaln psi gammainc gammaincc beta betaln expit logit ndtr ndtri
    log_ndtr xlogy dawsn exp1 expi j0 j1 i0 i1 k0 k1
"""
_SYNONYMS = {
    "abs": "absolute fabs",
    "ceil": "ceiling",
    "deg2rad": "radians",
    "gammainc": "igamma",
    "gammaln": "lgamma",
    "betaln": "lbeta",
    "ifelse": "where",
    "log": "ln",
    "logit": "qlogis",
    "ndtri": "qnorm invnorm",
    "erfinv": "inverf",
    "pmax": "max maximum",
    "pmin": "min minimum",
    "power": "pow",
    "psi": "digamma",
    "rad2deg": "degrees",
    "rint": "round",
    "sign": "sgn",
    **{name: f"bes{name}" for name in ("j0", "j1", "i0", "i1")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
}

#: By name, a function, or its name in scipy.special.
FUNCTIONS: dict[str, Function | str] = {
    **{name: getattr(np, name) for name in _NUMPY.split()},
    **{name: name for name in _SCIPY.split()},
    **{f.__name__[1:]: f for f in (_log, _ifelse, _clip, _plogis, _pnorm, _dnorm)},
    "pmin": lambda a, b, *more: reduce(np.minimum, more, np.minimum(a, b)),
    "pmax": lambda a, b, *more: reduce(np.maximum, more, np.maximum(a, b)),
    "I": _identity,
    **{name: getattr(lineshapes, name) for name in lineshapes.__all__},
}
FUNCTIONS |= {other: FUNCTIONS[name] for name in _SYNONYMS for other in _SYNONYMS[name].split()}


def look_up(name: str) -> Function | None:
    """Return the function of this name, if there is one."""
    entry = FUNCTIONS.get(name)
    return special(entry) if isinstance(entry, str) else entry
