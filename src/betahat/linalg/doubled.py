"""Arithmetic in doubled precision, in which a number is the sum of a high and a low part.

Dekker, "A floating-point technique for extending the available precision" (1971).
"""

from typing import TypeVar

from betahat.core.values import Array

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
