"""Arithmetic in doubled precision, in which a number is the sum of a high and a low part.

Dekker, "A floating-point technique for extending the available precision" (1971); Rump, Ogita and
Oishi, "Accurate floating-point summation" (2008).
"""

from typing import TypeVar

import numpy as np

from betahat.core.values import Array
from betahat.linalg.sparse import Index, sums

Real = TypeVar("Real", float, Array)
Doubled = tuple[Array, Array]


def two_sum(a: Real, b: Real) -> tuple[Real, Real]:
    """Return a + b as rounded, and exactly what the rounding lost."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def add(a: Doubled, b: Array) -> Doubled:
    high, low = two_sum(a[0], b)
    return two_sum(high, low + a[1])


def multiply(a: Doubled, b: Array) -> Doubled:
    (a1, a2), (b1, b2) = _halves(a[0]), _halves(b)
    product = a[0] * b
    return product, (a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2) + a[1] * b


def doubled_sums(bins: Index, terms: Doubled, size: int) -> Doubled:
    """Return the sum of the terms in each bin.

    Adding and subtracting a power of two above a bin's total rounds its terms to a common grid, on
    which they add up exactly. Twice over leaves remainders whose rounding does not matter.
    """
    total, rest = (np.zeros(size), np.zeros(size)), terms[0]
    for _ in range(2):
        ceiling = np.ldexp(2.0, np.frexp(sums(bins, np.abs(rest), size))[1])[bins]
        leading = (ceiling + rest) - ceiling
        total, rest = add(total, sums(bins, leading, size)), rest - leading
    return add(total, sums(bins, rest + terms[1], size))


def _halves(a: Array) -> Doubled:
    """Split into two numbers of 26 bits, whose products are exact."""
    spread = a * (2.0**27 + 1)
    high = spread - (spread - a)
    return high, a - high
