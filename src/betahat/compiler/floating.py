"""The steps from which the elementary functions are built: series, exact sums, tables, scaling.

AVX-512 has one instruction for each of the last two. The results are the same without them.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache

import llvmlite.binding as llvm

from betahat.compiler.ir import DOUBLE, Type, Value

#: As many doubles as two AVX-512 registers hold.
TABLE_SIZE = 16
#: Adding this rounds a double to an integer, and leaves that integer in the low bits.
ROUNDER = 1.5 * 2**52


def fma(a: Value, b: Value | float, c: Value | float) -> Value:
    """a b + c with one rounding, where the algorithm depends on that."""
    return a.intrinsic("fma", b, c)


def mad(a: Value, b: Value | float, c: Value | float) -> Value:
    """a b + c, fused only if the processor does that quickly."""
    return a.intrinsic("fmuladd", b, c)


def series(x: Value, coefficients: Sequence[float]) -> Value:
    """Sum c[k] x^k by Estrin's scheme, whose steps can overlap as those of Horner's cannot."""
    first, *terms = map(x.like, coefficients)
    power = x
    while len(terms) > 1:
        pairs = [mad(b, power, a) for a, b in zip(terms[::2], terms[1::2], strict=False)]
        terms, power = pairs + terms[2 * len(pairs) :], power * power
    return mad(terms[0], x, first)  # last, so that the largest term is rounded only once


def ordered_sum(large: Value, small: Value) -> tuple[Value, Value]:
    """Return a sum and its rounding error (Dekker, 1971). `large` may also be zero."""
    total = large + small
    return total, small - (total - large)


def clamp(x: Value, low: float, high: float) -> Value:
    """Clamp x, and let NaN through."""
    x = (x < low).select(low, x)
    return (x > high).select(high, x)


def unless_all(usual: Value) -> AbstractContextManager[None]:
    """Run the instructions written inside only in the rare case that some lane is not `usual`."""
    if usual.type.width > 1:
        name = f"llvm.vector.reduce.and.{usual.type.suffix}"
        usual = usual.function.call(Type("i1"), name, usual, pure=True)
    return usual.function.when((usual ^ 1).intrinsic("expect", 0))


def bits(x: Value) -> Value:
    """Reinterpret doubles as integers."""
    return x.cast("bitcast", "i64")


def from_bits(x: Value) -> Value:
    """Reinterpret integers as doubles."""
    return x.cast("bitcast", "double")


def power_of_two(k: Value) -> Value:
    """2^k, for whole k from -1022 to 1023."""
    return from_bits(bits(k + (ROUNDER + 1023)) << 52)


def scale(x: Value, k: Value) -> Value:
    """x 2^floor(k), for x near 1 and |k| < 2000, rounded once if it overflows or is subnormal."""
    if _is_avx512(x.type):
        constant = x.function.constant
        every_lane, usual_rounding = constant(Type("i8"), -1), constant(Type("i32"), 4)
        name = "llvm.x86.avx512.mask.scalef.pd.512"
        return x.function.call(x.type, name, x, k, x, every_lane, usual_rounding, pure=True)
    half = (k * 0.5).intrinsic("floor")
    return x * power_of_two(half) * power_of_two(k.intrinsic("floor") - half)


def look_up(table: Sequence[float], index: Value) -> Value:
    """Return table[index mod TABLE_SIZE] for each lane."""
    function, kind = index.function, index.type.of("double")
    if _is_avx512(kind):
        low, high = function.vector("double", table[:8]), function.vector("double", table[8:])
        name = "llvm.x86.avx512.vpermi2var.pd.512"
        return function.call(kind, name, low, index, high, pure=True)
    # Separate loads, because the gather instructions of most processors are slower.
    start, result = function.table(table), function.constant(kind, 0)
    for lane in range(kind.width):
        cell = start.at((index & (TABLE_SIZE - 1)).lane(lane))
        entry = function.pure(DOUBLE, f"load double, {cell}")
        result = function.pure(kind, f"insertelement {result}, {entry}, i64 {lane}")
    return result


@cache
def _is_avx512(kind: Type) -> bool:
    return kind.width == 8 and bool(llvm.get_host_cpu_features().get("avx512f"))
