"""Equations given as text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.options import check_names
from betahat.core.values import Layout
from betahat.formulas.parser import parse_equation
from betahat.models.calls import Call
from betahat.models.parameters import Parameters, starts_for


class Equations:
    """Texts such as "x^2 + y^2 = 4", as a function of the values of their names."""

    def __init__(self, texts: tuple[str, ...]) -> None:
        self._expressions = [parse_equation(text) for text in texts]
        self.names = tuple({name: None for e in self._expressions for name in e.names})
        self.labels = tuple(repr(expression.text) for expression in self._expressions)

    def bound(self, unknowns: Layout, constants: Mapping[str, Any], *, single: bool) -> Any:
        """Return the function of the unknowns, in order."""
        expressions, names = self._expressions, unknowns.names

        def function(*values: Any) -> Any:
            given = dict(zip(names, values, strict=True), **constants)
            with np.errstate(all="ignore"):
                results = [expression(given) for expression in expressions]
            return results[0] if single else results

        return function


@lru_cache(maxsize=256)
def _planned(
    texts: tuple[str, ...], started: tuple[str, ...], constants: tuple[str, ...]
) -> tuple[Equations, Layout]:
    equations = Equations(texts)
    check_names("args", constants, equations.names)
    unknowns = [name for name in equations.names if name not in constants]
    check_names("start", started, unknowns)
    return equations, Layout(dict.fromkeys([*started, *unknowns]))


def call_on_equations(
    texts: str | Sequence[str], start: Any, bounds: Any, fixed: Mapping[str, Any] | None, args: Any
) -> tuple[Call, tuple[str, ...]]:
    """Bind equations to their constants. Returns the call, and what to call each equation."""
    single = isinstance(texts, str)
    several = (texts,) if single else tuple(texts) if isinstance(texts, Sequence) else ()
    if not (several and all(isinstance(text, str) for text in several)):
        raise InputError(f"Give a function, an equation or a list of equations, not {texts!r}.")
    if not isinstance(args, Mapping) and np.size(args):
        raise InputError('With equations as text, args must name its constants: {"a": 2}.')
    constants = args if isinstance(args, Mapping) else {}
    started = tuple(start) if isinstance(start, Mapping) else ()
    equations, layout = _planned(several, started, tuple(constants))
    parameters = Parameters(layout, starts_for(layout, start, fixed), bounds, fixed)
    if len(parameters.free.names) != len(several):
        raise InputError(
            f"There must be one equation for each unknown, not {len(several)} for "
            f"{listing(parameters.free.names, 30)}. Give any constant a value in args or fixed."
        )
    function = equations.bound(layout, constants, single=single)
    return Call(function, parameters, equations), equations.labels
