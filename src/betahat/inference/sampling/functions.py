"""A function of the parameters, at every draw."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.options import check_names
from betahat.core.values import Array
from betahat.models.calls import real_values
from betahat.models.signature import signature_of

OfAll = Callable[[dict[str, Any]], Any]

_CHECKS = 16


def at_each_draw(function: OfAll, draws: Mapping[str, Array]) -> Array:
    """Return the function's values, shaped (chain, draw, ...) as the draws are.

    It is first given all the draws at once, along a last axis. That is much quicker, but only right
    for some functions, so the result is kept only if it matches that for single draws.
    """
    chains, length = next(iter(draws.values())).shape[:2]
    total = chains * length
    flat = {name: np.moveaxis(v.reshape(total, *v.shape[2:]), 0, -1) for name, v in draws.items()}

    def at(i: int) -> Array:
        return real_values(function({name: v[..., i].copy()[()] for name, v in flat.items()}))

    chosen = np.linspace(0, total - 1, _CHECKS).astype(int)
    checks, found = np.stack([at(i) for i in chosen], axis=-1), None
    with suppress(Exception), np.errstate(all="ignore"):
        whole = real_values(function({name: v.copy() for name, v in flat.items()}))
        if whole.shape == (*checks.shape[:-1], total):
            found = whole if np.allclose(whole[..., chosen], checks, 1e-10, 0, True) else None
    found = np.array([at(i) for i in range(total)]) if found is None else np.moveaxis(found, -1, 0)
    return found.reshape(chains, length, *checks.shape[:-1])


def of_all(g: Callable[..., Any] | str, names: Sequence[str], as_vector: bool) -> OfAll:
    """Return a user's function or expression as a function of a dict of all the parameters."""
    if isinstance(g, str):
        from betahat.formulas.parser import parse_expression

        expression = parse_expression(g)
        check_names("The expression", expression.names, names)
        return expression
    signature = signature_of(g, 0)
    wanted = [name for name in names if name in signature.names or signature.open]
    if set(signature.required) <= set(names) and wanted and not signature.starred:
        return lambda values: g(**{name: values[name] for name in wanted})
    if as_vector and len(signature.required) <= 1:
        return lambda values: g(np.array(list(values.values())))
    if signature.starred or (len(signature.required) == len(names) and not wanted):
        return lambda values: g(*values.values())
    raise InputError(
        f"The function takes ({', '.join(signature.names)}), but the parameters are "
        f"{listing(names, 30)}."
    )
