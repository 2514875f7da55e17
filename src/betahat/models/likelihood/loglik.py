"""A log-likelihood with its data and weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from betahat.compiler.tracer import lift
from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.models.calls import CurveCall
from betahat.models.observations import NOTHING, Observations
from betahat.models.parameters import Parameters
from betahat.models.snapshot import map_parts


@dataclass(slots=True)
class LogLikelihood:
    """function(data, *parameters), whose values add up to log L.

    Attributes:
        rows: how many observations the data hold.
        weights: multiply the values, of which they have the shape. 0 leaves a row out.
        identity: as for a `Call`.
    """

    function: Callable[..., Any]
    data: Any
    parameters: Parameters
    rows: int
    weights: Array | None = None
    identity: Any = None

    def stored(self) -> dict[str, Any]:
        names = "function", "data", "parameters", "rows", "weights"
        return {name: getattr(self, name) for name in names}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.stored().values())

    @property
    def unit(self) -> float:
        """A change of log L that matters: 1, or less if the weights make it so."""
        return 1.0 if self.weights is None else min(float(self.weights.max()), 1.0)

    def call(self) -> CurveCall:
        """Return the call that gives the weighted values."""
        identity = self.identity or self.parameters
        if self.weights is None:
            return CurveCall(self.function, self.parameters, identity, self.data)
        weighted = partial(_weighted, self.function)
        return CurveCall(weighted, self.parameters, identity, (self.data, self.weights))

    def thinned(self, count: int) -> LogLikelihood:
        """Return the same on some of the rows. That need not mean anything to the function."""
        chosen = np.sort(np.random.default_rng(0).choice(self.rows, count, replace=False))

        def thin(part: Any) -> Any:
            if isinstance(part, tuple | dict):
                return map_parts(thin, part)
            shape = getattr(part, "shape", ())
            if self.rows not in shape:
                return part
            if isinstance(part, np.ndarray):
                return part.take(chosen, shape.index(self.rows))
            return getattr(part, "iloc", part)[chosen]

        return replace(self, data=thin(self.data), rows=count, weights=thin(self.weights))


def _weighted(function: Callable[..., Any], data: tuple[Any, Array], *arguments: Any) -> Any:
    terms, weights = lift(function(data[0], *arguments)), data[1]
    return terms * weights if weights.all() else np.where(weights > 0, terms * weights, 0)


def some_rows(data: Observations) -> Observations:
    """Return the observations, unless every row has been left out."""
    if not data.nobs:
        raise InputError(" ".join(["There are no rows to fit.", *map(str, data.notes)]))
    return data


def without_response(data: Observations) -> Observations:
    """Return observations whose y was only a stand-in. Weights of 0 then mark the missing rows."""
    if data.nobs == data.count:
        return replace(data, y=NOTHING)
    weights = np.where(data.used, data.scatter if data.scatter.size else 1.0, 0.0)
    return replace(data, y=NOTHING).weighted_by(weights)
