"""Match the arguments of a user's function with `start` and `fixed`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache
from numbers import Real
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.options import check_fixed, check_names
from betahat.core.values import Layout

_Argument = inspect.Parameter
_POSITIONAL = (_Argument.POSITIONAL_ONLY, _Argument.POSITIONAL_OR_KEYWORD)

#: Signatures by code, since reading one takes longer than a small fit. Holding the code keeps
#: its id from being reused.
_KNOWN: dict[tuple[int, int, int], tuple[object, Signature]] = {}


class Signature:
    """The arguments of a function that come after its data."""

    def __init__(self, function: Callable[..., Any], data_arguments: int) -> None:
        if not callable(function):
            raise InputError(f"The model must be a function or a formula, not {function!r}.")
        try:
            arguments = list(inspect.signature(function).parameters.values())
        except ValueError:  # a built-in that does not say
            arguments = [_Argument("args", _Argument.VAR_POSITIONAL)]
        kinds = {argument.kind for argument in arguments}
        self.starred = _Argument.VAR_POSITIONAL in kinds
        self.open = self.starred or _Argument.VAR_KEYWORD in kinds
        positional = [argument for argument in arguments if argument.kind in _POSITIONAL]
        keywords = [argument for argument in arguments if argument.kind == _Argument.KEYWORD_ONLY]
        self.data = positional[0].name if positional else "x"
        self.positional = tuple(argument.name for argument in positional[data_arguments:])
        named = positional[data_arguments:] + keywords
        self.names = tuple(argument.name for argument in named)
        self.required = [argument.name for argument in named if argument.default is _Argument.empty]
        self._plans: dict[Any, tuple[Layout, int]] = {}

    def match(
        self,
        function: Callable[..., Any],
        start: Any,
        fixed: Mapping[str, Any] | None,
        supplied: tuple[str, ...] = (),
    ) -> tuple[Layout, Any, int]:
        """Return the parameters, their starts (None if not given), and how many go by position.

        `supplied` names arguments that are given by other means, and so are not parameters.
        """
        if fixed is not None:
            check_fixed(fixed)
        if start is None:
            start = self._defaults(function)
        elif type(start) not in (dict, list, tuple):
            start = (
                dict(start) if hasattr(start, "keys") and _named(start) else np.atleast_1d(start)
            )
        by_name = isinstance(start, dict)
        key = (tuple(start) if by_name else len(start), tuple(fixed) if fixed else (), supplied)
        if key not in self._plans:
            self._plans[key] = self._plan(*key)
        layout, positional = self._plans[key]
        if not by_name and len(start) == len(layout.names):
            return layout, start, positional
        if not by_name:
            start = dict(zip(self._given(len(start), key[1]), start, strict=True))
        return layout, list(map(start.get, layout.names)), positional

    def _defaults(self, function: Callable[..., Any]) -> dict[str, Any]:
        """With no start, arguments that default to a number are parameters that start there."""
        if self.starred:
            raise InputError("The function takes *args, so give start to say how many there are.")
        arguments = (
            inspect.signature(function).parameters if self.names != tuple(self.required) else {}
        )
        defaults = {name: arguments[name].default for name in self.positional if arguments}
        return {k: v for k, v in defaults.items() if type(v) is not bool and isinstance(v, Real)}

    def _given(self, count: int, fixed: tuple[str, ...]) -> list[str]:
        """Return the names that a sequence of starts stands for: all, or else the free ones."""
        needed = [name for name in self.required if name in self.positional]
        free = [name for name in needed if name not in fixed]
        if count == len(free) < len(needed):
            return free
        if count < len(needed) or (count > len(self.positional) and not self.starred):
            raise InputError(
                f"start has {count} values, but the function has {len(self.positional)} "
                f"parameters: {listing(self.positional, 30) or 'none after the data'}."
            )
        return [*self.positional[:count], *(f"p{i}" for i in range(len(self.positional), count))]

    def _plan(
        self, given: Any, fixed: tuple[str, ...], supplied: tuple[str, ...]
    ) -> tuple[Layout, int]:
        named = self._given(given, fixed) if isinstance(given, int) else given
        if not self.open:
            check_names("start", named, self.names)
            check_names("fixed", fixed, self.names)
        elif self.starred:
            check_names("fixed", fixed, [*self.names, *named])
        wanted = dict.fromkeys(n for n in (*named, *fixed, *self.required) if n not in supplied)
        extra = [name for name in wanted if name not in self.names]
        leading = next(
            (i for i, name in enumerate(self.positional) if name not in wanted),
            len(self.positional),
        )
        ordered = [*self.positional[:leading], *(extra if self.starred else ())]
        rest = [name for name in (*self.names, *extra) if name in wanted and name not in ordered]
        return Layout([*ordered, *rest]), len(ordered)


def _named(start: Any) -> bool:
    return all(isinstance(name, str) for name in start.keys())  # noqa: SIM118


def signature_of(function: Callable[..., Any], data_arguments: int) -> Signature:
    """Return a function's signature. It is the same object for functions with the same code."""
    bound = type(function) is MethodType
    plain = function.__func__ if bound else function  # type: ignore[attr-defined]
    if type(plain) is not FunctionType or plain.__dict__:  # a wrapper's code is not its own
        return Signature(function, data_arguments)
    key = id(plain.__code__), bound, data_arguments
    if key not in _KNOWN:
        if len(_KNOWN) > 1000:
            _KNOWN.clear()
        _KNOWN[key] = plain.__code__, Signature(function, data_arguments)
    return _KNOWN[key][1]


@lru_cache(maxsize=64)
def unnamed(count: int) -> Layout:
    """Return the layout p0, p1, ..."""
    return Layout(f"p{i}" for i in range(count))


def by_position(
    function: Callable[..., Any], names: tuple[str, ...], positional: int
) -> Callable[..., Any]:
    """Return the function in a form that takes any data, then all these parameters in order."""
    keywords = names[positional:]
    if not keywords:
        return function

    def call(*args: Any) -> Any:
        split = len(args) - len(keywords)
        return function(*args[:split], **dict(zip(keywords, args[split:], strict=True)))

    return call
