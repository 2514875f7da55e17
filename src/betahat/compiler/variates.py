"""A stand-in for NumPy's `Generator`, with which a function that draws numbers can be traced.

Each call asks for standard variates, which are further parameters of the trace, and does arithmetic
on them. Whoever runs the machine code draws them afresh each time.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from betahat.compiler.tape import UntraceableError
from betahat.compiler.tracer import Shape, Tracer, lift, shape_of


class Variate(enum.IntEnum):
    """The distributions from which all others are made. The last two have shape arguments."""

    UNIFORM = 0
    NORMAL = 1
    EXPONENTIAL = 2
    GAMMA = 3
    BETA = 4


class Request(NamedTuple):
    """`number` variates, for the parameters from `slot` on.

    Their shape arguments are among the function's outputs, from places `a` and `b` on. They are
    `traced` if they depend on the parameters, and so must be computed before each draw.
    """

    kind: int
    slot: int
    number: int
    a: int
    b: int
    traced: bool


class Requests:
    """The variates that a function needs on any of its paths, of which each has its own slots.

    Attributes:
        end: the number of parameters, variates included.
    """

    def __init__(self, first_slot: int) -> None:
        self.end = first_slot
        self.table: dict[tuple[int, int, int], Request] = {}

    def find(self, ordinal: int, kind: int, number: int, a: int, b: int, traced: bool) -> Request:
        """Return the request that a path makes in its call number `ordinal`."""
        key = ordinal, kind, number
        if key not in self.table:
            self.table[key] = Request(kind, self.end, number, a, b, traced)
            self.end += number
        return self.table[key]


class StandInGenerator:
    """The common methods of `Generator`, for one run of a function.

    Attributes:
        arguments: the flattened shape arguments, which must follow the function's own outputs.
    """

    def __init__(
        self, requests: Requests, outputs: int, supply: Callable[[Request, Shape], Any]
    ) -> None:
        """`supply` gives a request's variates: tracers, or numbers with which to check a trace."""
        self._requests, self._outputs, self._supply = requests, outputs, supply
        self._calls = 0
        self.arguments: list[Any] = []

    def __getattr__(self, name: str) -> Any:
        raise UntraceableError(f"rng.{name}()")

    def _draw(self, kind: Variate, size: Any, *arguments: Any, shapes: int = 0) -> Any:
        """The first `shapes` arguments shape the distribution. The rest only have to broadcast."""
        shape = np.broadcast_shapes(*map(shape_of, arguments)) if size is None else size
        shape, places = np.broadcast_shapes(shape), [0, 0]
        for i, argument in enumerate(arguments[:shapes]):
            places[i:] = [self._outputs] * (2 - i)
            self.arguments.append(np.reshape(argument * np.ones(shape), -1))
            self._outputs += math.prod(shape)
        self._calls += 1
        (a, b), traced = places, any(isinstance(each, Tracer) for each in arguments[:shapes])
        request = self._requests.find(self._calls, kind, math.prod(shape), a, b, traced)
        return self._supply(request, shape)

    def random(self, size: Any = None) -> Any:
        return self._draw(Variate.UNIFORM, size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        low, high = lift(low), lift(high)
        return low + (high - low) * self._draw(Variate.UNIFORM, size, low, high)

    def standard_normal(self, size: Any = None) -> Any:
        return self._draw(Variate.NORMAL, size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        loc, scale = lift(loc), _checked(scale)
        return loc + scale * self._draw(Variate.NORMAL, size, loc, scale)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return np.exp(self.normal(mean, sigma, size))

    def multivariate_normal(self, mean: Any, cov: Any) -> Any:
        """The covariance must not depend on a parameter."""
        return lift(mean) + np.linalg.cholesky(lift(cov)) @ self.standard_normal(len(mean))

    def standard_exponential(self, size: Any = None) -> Any:
        return self._draw(Variate.EXPONENTIAL, size)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        scale = _checked(scale)
        return scale * self._draw(Variate.EXPONENTIAL, size, scale)

    def standard_gamma(self, shape: Any, size: Any = None) -> Any:
        return self._draw(Variate.GAMMA, size, lift(shape), shapes=1)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        scale = _checked(scale)
        return scale * self._draw(Variate.GAMMA, size, lift(shape), scale, shapes=1)

    def chisquare(self, df: Any, size: Any = None) -> Any:
        return self.gamma(lift(df) / 2, 2.0, size)

    def standard_t(self, df: Any, size: Any = None) -> Any:
        df = lift(df)
        return self._draw(Variate.NORMAL, size, df) / np.sqrt(self.chisquare(df, size) / df)

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return self._draw(Variate.BETA, size, lift(a), lift(b), shapes=2)


def _checked(scale: Any) -> Any:
    """NumPy refuses a negative scale. Machine code cannot, so it draws NaN, which is reported."""
    scale = lift(scale)
    return np.where(scale < 0, math.nan, scale)[()]
