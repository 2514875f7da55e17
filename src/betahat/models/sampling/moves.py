"""The user's own moves: a proposal with its density, and the conditionals of a Gibbs sampler."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from betahat.compiler.tape import Tape
from betahat.compiler.tracer import lift, shape_of
from betahat.compiler.tracing import parameter_array
from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array, Layout
from betahat.models.sampling.target import Target
from betahat.models.signature import signature_of

#: The samplers' vector followed by a trial point, or a tape whose first parameters are those.
Source = Array | Tape


@dataclass(frozen=True)
class Proposal:
    """A way to suggest the next point of a Metropolis-Hastings chain.

    Attributes:
        draw: `draw(rng, current)` returns a candidate. `rng` is a NumPy `Generator`.
        log_density: `log_density(to, frm)` gives log q(to | frm), up to a constant. None says that
            the proposal is symmetric.

    Points have the form of `start`: a number, a vector or a dict. A dict also acts as its vector.
    """

    draw: Callable[[Any, Any], Any]
    log_density: Callable[[Any, Any], Any] | None


class Point(NDArrayOperatorsMixin, Mapping[str, Any]):
    """The free parameters by name, which act as their vector in arithmetic and by position."""

    def __init__(self, layout: Layout, vector: Any) -> None:
        self._layout, self.vector = layout, vector

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return self.vector[key]
        part = self.vector[self._layout.places[key]]
        shape = self._layout.shapes[self._layout.names.index(key)]
        return part.reshape(shape) if shape else part

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, str):
            key = self._layout.places[key]
            value = np.ravel(lift(value)) if shape_of(value) else value
        self.vector[key] = value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.vector, name)

    def __float__(self) -> float:
        return float(self.vector.reshape(()))

    def __iter__(self) -> Iterator[str]:
        return iter(self._layout.names)

    def __len__(self) -> int:
        return len(self._layout.names)

    def __repr__(self) -> str:
        return repr(dict(self))

    def copy(self) -> Point:
        return Point(self._layout, self.vector.copy())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.vector, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        options.pop("out", None)  # `current += step` rebinds its name
        vectors = (arg.vector if isinstance(arg, Point) else arg for arg in args)
        return getattr(ufunc, method)(*vectors, **options)


class Move:
    """A function of the user's, whose `count` values replace the coordinates from `place` on."""

    subject: str
    place = 0
    count = 1

    def __call__(self, rng: Any, source: Source) -> Any:
        """Return the values, flattened."""
        raise NotImplementedError

    def magnitude(self, u: Array) -> Any:
        """Return the size of the terms of each value, by which to judge its rounding error."""
        return abs(u[self.place : self.place + self.count])

    def _flat(self, result: Any) -> Any:
        if isinstance(result, float) and self.count == 1:
            return result
        result = result if result is None else lift(result)
        if result is None or math.prod(shape_of(result)) != self.count:
            raise InputError(
                f"{self.subject} must return {self.count} number{'s' * (self.count > 1)}, "
                f"but it returned {repr(result)[:80]}."
            )
        return result.reshape(-1) if shape_of(result)[1:] else result


class Conditional(Move):
    """Draws one parameter, given the others by name."""

    def __init__(self, target: Target, name: str, function: Callable[..., Any]) -> None:
        self.subject, self._target, self._function = f"The conditional of {name}", target, function
        if not callable(function):
            raise InputError(f"{self.subject} must be a function, not {function!r}.")
        names, signature = target.parameters.layout.names, signature_of(function, 1)
        if unknown := [argument for argument in signature.required if argument not in names]:
            raise InputError(
                f"{self.subject} takes {listing(map(repr, unknown))}, but after the generator it "
                f"may take only parameters, which are {listing(names, 30)}."
            )
        self._wanted = {
            other: j
            for j, other in enumerate(names)
            if other in signature.names or (signature.open and other != name)
        }
        places = np.arange(len(target.start))[target.parameters.free.places[name]]
        self.place, self.count = int(places.min()), places.size
        self._span = slice(self.place, self.place + self.count)
        self._limits = target.low[self._span], target.high[self._span]
        self._bounded = np.isfinite(self._limits).any()

    def __call__(self, rng: Any, source: Source) -> Any:
        target = self._target
        if isinstance(source, Tape):
            arguments = target.named_tracers(source)[0]
        else:
            arguments = target.arguments(target.natural(source[: len(target.start)]))
        given = {name: arguments[j] for name, j in self._wanted.items()}
        new = self._flat(self._function(rng, **given))
        if not self._bounded:
            return new
        # To refuse a draw outside the bounds is the Metropolis-Hastings rule for this proposal.
        outside = np.any((new < self._limits[0]) | (new > self._limits[1]))
        return np.where(outside, _vector(source, self.place, self.count), new)


class _OfProposal(Move):
    def __init__(self, target: Target, function: Callable[[Any, Any], Any], start: Any) -> None:
        self._layout, self._function = target.parameters.free, function
        self._named = start is None or isinstance(start, Mapping)
        self._shape = None if self._named or target.parameters.fixed else np.shape(start)

    def _point(self, source: Source, which: int) -> Any:
        """Return the current point or the trial point, in the form that the start had."""
        vector = _vector(source, which * self._layout.size, self._layout.size)
        if self._named:
            return Point(self._layout, vector)
        if self._shape == ():
            return vector[0]
        return vector.reshape(self._shape) if self._shape and self._shape[1:] else vector


class Candidate(_OfProposal):
    """Draws from a proposal."""

    subject = "The proposal"

    def __init__(self, target: Target, function: Callable[[Any, Any], Any], start: Any) -> None:
        super().__init__(target, function, start)
        self.count = self._layout.size

    def __call__(self, rng: Any, source: Source) -> Any:
        found = self._function(rng, self._point(source, 0))
        if isinstance(found, Mapping):
            if missing := [name for name in self._layout.names if name not in found]:
                raise InputError(f"The proposal's candidate has no {listing(map(repr, missing))}.")
            parts = [lift(found[name]) for name in self._layout.names]
            arrays = any(map(shape_of, parts))
            found = np.concatenate(list(map(np.ravel, parts))) if arrays else parts
        return self._flat(found)


class Asymmetry(_OfProposal):
    """log q(x | z) - log q(z | x), for a candidate z. Terms for separate elements are summed."""

    subject = "The proposal's log density"

    def magnitude(self, u: Array) -> Any:
        """It is a difference of two log densities, which are seldom larger than this."""
        return 10.0

    def __call__(self, rng: Any, source: Source) -> Any:
        back = self._function(self._point(source, 0), self._point(source, 1))
        forth = self._function(self._point(source, 1), self._point(source, 0))
        if back is None:
            raise InputError(f"{self.subject} returned None.")
        return np.sum(lift(back) - lift(forth)) if shape_of(back) else back - forth


def _vector(source: Source, first: int, count: int) -> Any:
    if isinstance(source, Tape):
        return parameter_array(source, first, (count,))
    return source[first : first + count].copy()
