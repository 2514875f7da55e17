"""log Gamma and its first two derivatives on whole vectors, as likelihoods need them in every row.

A small x is moved up by Gamma(x + n) = P Gamma(x), where P = x (x + 1) ... (x + n - 1), to where
Stirling's series is exact to rounding (DLMF 5.5.1, 5.11.1, 5.11.2 and 5.15.8). The three functions
of one x share that work. Errors are under 1e-14, relative to the larger of the result and 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from betahat.compiler.externals import lane_by_lane
from betahat.compiler.floating import mad, series, unless_all
from betahat.compiler.ir import Value, Variable
from betahat.compiler.vector_math import is_positive_normal, log, unless_unusual

_SHIFT = 8
#: B_2, B_4, ...
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)


def _shifted(x: Value) -> tuple[Value, Value, Value, Value]:
    """Return x + n, and P with its first two derivatives. n is 0 where x is large enough."""
    product, first, second = x, x.like(1), x.like(0)
    for k in range(1, _SHIFT):
        second = mad(second, x + k, first + first)
        first = mad(first, x + k, product)
        product *= x + k
    small = x < _SHIFT
    parts = (x + _SHIFT, x), (product, 1), (first, 0), (second, 0)
    z, product, first, second = (small.select(*part) for part in parts)
    return z, product, first, second


def _tail(z: Value, divisor: Callable[[int], int]) -> Value:
    """The sum of B_k / (divisor(k) z^(k - 2)), over k = 2, 4, ..."""
    terms = [number / divisor(2 * i + 2) for i, number in enumerate(_BERNOULLI)]
    return series((1 / z) * (1 / z), terms)


def gammaln(x: Value) -> Value:
    """log |Gamma(x)|."""
    z, product, _, _ = _shifted(x)
    rest = mad(_tail(z, lambda k: k * (k - 1)), 1 / z, math.log(2 * math.pi) / 2 - 0.5)
    result = mad(z - 0.5, log(z) - 1, rest) - log(product)
    # Exact zeros, so that the factorials of the commonest counts are exact.
    result = (x.equals(1) | x.equals(2)).select(0, result)
    return unless_unusual(result, is_positive_normal(x), "gammaln", x)


def psi(x: Value) -> Value:
    """The derivative of log Gamma."""
    z, product, first, _ = _shifted(x)
    rest = mad(_tail(z, lambda k: k), 1 / z, 0.5) * (1 / z)
    result = log(z) - rest - first * (1 / product)
    return unless_unusual(result, is_positive_normal(x), "psi", x)


def trigamma(x: Value) -> Value:
    """The second derivative of log Gamma. SciPy has none to call, so this serves scalars too."""

    def of_positive(x: Value) -> Value:
        z, product, first, second = _shifted(x)
        ratio, rest = first * (1 / product), mad(_tail(z, lambda k: 1), 1 / z, 0.5)
        return mad(rest, 1 / z, 1) * (1 / z) + mad(ratio, ratio, -second * (1 / product))

    answer = Variable(of_positive(x))
    with unless_all(x > 0):
        cosecant = math.pi / lane_by_lane("sin", (x - x.intrinsic("rint")) * math.pi)
        answer.set((x > 0).select(answer.get(), cosecant * cosecant - of_positive(1 - x)))
    return answer.get()


FUNCTIONS: dict[str, Callable[..., Value]] = {"gammaln": gammaln, "psi": psi}
