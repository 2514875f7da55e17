"""Bind a system, given as a function or as text, to its unknowns and its constants."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from betahat.core.errors import InputError
from betahat.core.options import check_fixed
from betahat.models.calls import Call, call_on_unknowns
from betahat.models.signature import signature_of

#: The Jacobian is dense, and the solver holds three such matrices.
MAX_UNKNOWNS = 5000


def are_named(f: Any, args: Any) -> bool:
    """Say whether `args` gives constants by name. A dict may also be a function's one argument."""
    if not hasattr(args, "keys"):
        return False
    return not callable(f) or set(args.keys()) <= set(signature_of(f, 0).names)


def call_on_system(
    f: Any, start: Any, bounds: Any, fixed: Mapping[str, Any] | None, args: Any
) -> tuple[Call, tuple[str, ...]]:
    """Return the call, and for text what to call each equation."""
    check_fixed(fixed)
    if isinstance(start, list | tuple) or getattr(start, "ndim", 0) == 1:
        _check_size(len(start) - len(fixed or ()))  # before each unknown is given a name
    labels: tuple[str, ...] = ()
    args, named = () if args is None else args, are_named(f, args)
    if not callable(f):
        from betahat.models.roots.equations import call_on_equations  # which loads the grammar

        call, labels = call_on_equations(f, start, bounds, fixed, dict(args) if named else args)
    elif named:
        call = call_on_unknowns(partial(f, **args), start, bounds, fixed, ())
    else:
        call = call_on_unknowns(f, start, bounds, fixed, args)
    _check_size(len(call.parameters.start))
    return call, labels


def _check_size(count: int) -> None:
    if count > MAX_UNKNOWNS:
        raise InputError(f"There are more than {MAX_UNKNOWNS:,} unknowns, which is the limit.")
