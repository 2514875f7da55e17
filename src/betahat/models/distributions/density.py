"""What all distributions share: their support, their tails, and truncation to a window."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
from scipy import special

from betahat.core.errors import InputError
from betahat.core.values import Array

Range = tuple[Any, Any]
REAL: Range = (-math.inf, math.inf)
POSITIVE: Range = (0.0, math.inf)
UNIT: Range = (0.0, 1.0)
_LARGEST = np.float64(sys.float_info.max).view(np.int64)
Guess = dict[str, Any]
Tails = tuple[Any, Any]
Faults = Iterator[tuple[Any, str]]


def where(condition: Any, value: Any, otherwise: Any) -> Any:
    """np.where, which leaves nothing in a trace when the condition is data and always holds."""
    scalar = condition is np.True_ or condition is True
    if scalar or (isinstance(condition, np.ndarray) and condition.all()):
        return value
    return np.where(condition, value, otherwise)


def _is_open(limit: Any) -> bool:
    return isinstance(limit, float) and math.isinf(limit)


def _inside(x: Any, limits: Range, value: Any, otherwise: float) -> Any:
    low, high = limits
    value = value if _is_open(low) else where(x >= low, value, otherwise)
    return value if _is_open(high) else where(x <= high, value, otherwise)


def _numeric(x: Any) -> Any:
    """Let lists, Series and whole numbers follow NumPy's rules for floats."""
    plain = isinstance(x, list | tuple | range | int | float) or hasattr(x, "to_numpy")
    return np.asarray(x, float)[()] if plain else x


def log_complement(log_p: Any) -> Any:
    """Return log(1 - p), given log(p), in the way that loses no digits (Mächler, 2012)."""
    return np.where(log_p > -math.log(2), np.log(-np.expm1(log_p)), np.log1p(-np.exp(log_p)))


def log_power(exponent: Any, x: Any) -> Any:
    """Return log(x^exponent), which is 0 if both are. The logarithm of data is taken only once."""
    if isinstance(x, np.ndarray) and (x > 0).all():
        return exponent * np.log(x)
    return special.xlogy(exponent, x)


def one_of(owner: str, default: float | None, **alternatives: Any) -> dict[str, Any]:
    """Return the one of two equivalent arguments that was given. The first may have a default."""
    given = {name: value for name, value in alternatives.items() if value is not None}
    if len(given) > 1 or (not given and default is None):
        raise InputError(f"Give {owner} either {' or '.join(alternatives)}.")
    return given or {next(iter(alternatives)): default}


class Distribution:
    """A distribution whose arguments are numbers, arrays or expressions of a model's parameters.

    Everything is plain NumPy, so a function that uses one is compiled like any other.

    Attributes:
        ranges: the values that each argument can take. Outside them, every result is NaN.
        support: the lowest and the highest value that can be observed.
        discrete: whether only whole numbers can.
    """

    ranges: ClassVar[dict[str, Range]] = {}
    support: Range = REAL
    discrete = False

    def __init__(self, **arguments: Any) -> None:
        self.arguments = {name: _numeric(v) for name, v in arguments.items() if v is not None}
        vars(self).update(self.arguments)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value}" for name, value in self.arguments.items())
        return f"{type(self).__name__}({arguments})"

    def logpdf(self, x: Any) -> Any:
        """Return the logarithm of the density at x, or of its probability if it is a count."""
        x = _numeric(x)
        with np.errstate(all="ignore"):
            value = self._log_density(x)
            if self.discrete:
                value = where(x == np.floor(x), value, -math.inf)
            return self._checked(x, _inside(x, self.support, value, -math.inf))

    def logcdf(self, x: Any) -> Any:
        """Return the log probability of a value of at most x."""
        return self._log_tail(x, 0, -math.inf, 0.0)

    def logsf(self, x: Any) -> Any:
        """Return the log probability of a value above x, as for a censored time."""
        return self._log_tail(x, 1, 0.0, -math.inf)

    def pdf(self, x: Any) -> Any:
        """Return the density at x, or its probability if it is a count."""
        return np.exp(self.logpdf(x))

    def cdf(self, x: Any) -> Any:
        """Return the probability of a value of at most x."""
        return np.exp(self.logcdf(x))

    def sf(self, x: Any) -> Any:
        """Return the probability of a value above x."""
        return np.exp(self.logsf(x))

    logpmf, pmf = logpdf, pdf

    def quantile(self, probability: Any) -> Any:
        """Return the least value whose `cdf` reaches `probability`. This alone is not compiled."""
        # Positive doubles are in the order of their bits, so halving on those takes 63 steps.
        target = np.log(probability)
        at_zero = self.logcdf(0.0)
        sign = np.where(at_zero < target, 1, -1)
        low = np.zeros(sign.shape, np.int64)
        for bit in reversed(range(63)):
            size = np.asarray(low + np.minimum(1 << bit, _LARGEST - low))
            short = (self.logcdf(sign * size.view(float)) < target) == (sign > 0)
            low = np.where(short, size, low)
        found = np.where(sign > 0, np.nextafter(low.view(float), math.inf), 0.0 - low.view(float))
        return np.where(np.isnan(at_zero + target), math.nan, found)[()]

    def truncated(self, low: Any = None, high: Any = None) -> Distribution:
        """Return the distribution of those values that lie from `low` to `high`, inclusive."""
        return Truncated(self, low, high)

    def log_probability(self, low: Any, high: Any) -> Any:
        """Return the log probability of a value from `low` to `high`. None is an open side."""
        if low is None:
            return 0.0 if high is None else self.logcdf(high)
        low = np.ceil(low) - 1 if self.discrete else low
        if high is None:
            return self.logsf(low)
        # The difference is taken in the nearer tail, where it keeps its digits.
        below, above = self.logcdf(low), self.logsf(low)
        larger = np.where(below < above, self.logcdf(high), above)
        smaller = np.where(below < above, below, self.logsf(high))
        with np.errstate(all="ignore"):
            return np.where(smaller == -math.inf, larger, larger + log_complement(smaller - larger))

    def centre(self) -> Any:
        """Return the mean or, for a distribution that may have none, the median."""
        raise NotImplementedError

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Any]) -> Guess:
        """Return rough values of the arguments for a sample, given any that are known."""
        raise NotImplementedError

    @classmethod
    def impossible(cls, y: Array, known: Mapping[str, Any]) -> Faults:
        """Yield the values that have no finite log density, with the rule that they break."""
        low, high = cls.support
        if low > -math.inf:
            yield y <= low, f"above {low:g}"
        if high < math.inf:
            yield y >= high, f"under {high:g}"

    def _log_density(self, x: Any) -> Any:
        raise NotImplementedError

    def _log_tails(self, x: Any) -> Tails:
        """Return `logcdf` and `logsf` inside the support."""
        raise NotImplementedError

    def _log_tail(self, x: Any, side: int, before: float, after: float) -> Any:
        x, (low, high) = _numeric(x), self.support
        x = np.floor(x) if self.discrete else x
        with np.errstate(all="ignore"):
            value = where(x < high, self._log_tails(x)[side], after)
            return self._checked(x, where(x >= low if self.discrete else x > low, value, before))

    def _checked(self, x: Any, value: Any) -> Any:
        for name, argument in self.arguments.items():
            value = _inside(argument, self.ranges[name], value, math.nan)
        if isinstance(x, np.ndarray | float):
            value = where(x == x, value, math.nan)
        return value[()] if isinstance(value, np.ndarray) else value


class Truncated(Distribution):
    """A distribution, normalised to the window in which it was observed."""

    def __init__(self, whole: Distribution, low: Any, high: Any) -> None:
        super().__init__()
        self._whole, self.discrete = whole, whole.discrete
        self._low, self._high = (None if _is_open(end) else _numeric(end) for end in (low, high))
        first, last = whole.support
        self.support = (
            first if self._low is None else np.maximum(first, self._low),
            last if self._high is None else np.minimum(last, self._high),
        )

    def __repr__(self) -> str:
        return f"{self._whole}.truncated({self._low}, {self._high})"

    def centre(self) -> Any:
        """Return the centre that the distribution had before it was truncated."""
        return self._whole.centre()

    def _log_density(self, x: Any) -> Any:
        return self._whole.logpdf(x) - self._whole.log_probability(self._low, self._high)

    def _log_tails(self, x: Any) -> Tails:
        part, low, high = self._whole.log_probability, self._low, self._high
        return part(low, x) - part(low, high), part(x + self.discrete, high) - part(low, high)
