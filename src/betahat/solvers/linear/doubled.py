"""Doubled precision for kernels, on pairs (high, low) of scalars. See `linalg.doubled`.

None of this may be compiled with reordering allowed, which would cancel the rounding errors that
it exists to keep.
"""

from typing import Any

from numba.core import types
from numba.extending import intrinsic

from betahat.linalg import doubled
from betahat.solvers.jit import two_way

two_sum = two_way(doubled.two_sum)


@intrinsic  # type: ignore[untyped-decorator]
def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, rounded once."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fma(*values)

    return types.float64(types.float64, types.float64, types.float64), generate


@two_way
def multiply(a: float, a_low: float, b: float, b_low: float) -> tuple[float, float]:
    product = a * b
    return product, _fma(a, b_low, _fma(a_low, b, _fma(a, b, -product)))


@two_way
def accumulate(total: float, total_low: float, term: tuple[float, float]) -> tuple[float, float]:
    """Add a term to a running sum, whose low part gathers the errors (Ogita et al., 2005)."""
    high, lost = two_sum(total, term[0])
    return high, total_low + (lost + term[1])


@two_way
def add(total: float, total_low: float, term: tuple[float, float]) -> tuple[float, float]:
    """Like `accumulate`, but the high part of the result is the rounded sum."""
    high, low = accumulate(total, total_low, term)
    return two_sum(high, low)
