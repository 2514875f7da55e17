"""Elementary functions on whole vectors, which LLVM would otherwise compute lane by lane.

Each reduces its argument to a short interval and sums a Taylor series there (Cody and Waite,
1980); exp and log shorten the interval with a table (Tang, 1989 and 1990). The rare lanes outside
the range of a reduction go to the C library. exp, expm1, log, log1p, power, sin, cos and arctan
are within 2 ulp; tan and the hyperbolic functions, which are built from those, within 4.
"""

from __future__ import annotations

import decimal
import math
import sys
from collections.abc import Callable
from fractions import Fraction

from betahat.compiler.externals import lane_by_lane
from betahat.compiler.floating import (
    ROUNDER,
    TABLE_SIZE,
    bits,
    clamp,
    fma,
    from_bits,
    look_up,
    mad,
    ordered_sum,
    power_of_two,
    scale,
    series,
    unless_all,
)
from betahat.compiler.ir import Value, Variable


def _exact_log(x: float) -> Fraction:
    return Fraction(decimal.Context(prec=40).ln(decimal.Decimal.from_float(x)))


def _split_log(x: float) -> tuple[float, float]:
    """Return log(x) in two parts, the first so short that its multiples and sums are exact."""
    exact = _exact_log(x)
    high = Fraction(round(exact * 2**38), 2**38)
    return float(high), float(exact - high)


_LN2_HIGH, _LN2_LOW = _split_log(2)
_HALF_PI = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)  # in three parts

#: 2^(i/16), and what its rounding takes from its logarithm.
_ROOTS_OF_TWO = [2 ** (i / TABLE_SIZE) for i in range(TABLE_SIZE)]
_ROOT_ERRORS = [
    float(_exact_log(2) * i / TABLE_SIZE - _exact_log(root)) for i, root in enumerate(_ROOTS_OF_TWO)
]

#: Near 1/(1 + i/16), with five bits, so that m c - 1 is exact. The last serves x just below 1,
#: where log x is small and needs a closer fit; its m c - 1 is under 1/32, which allows a sixth bit.
_INVERSES = [round(32 / (1 + i / TABLE_SIZE)) / 32 for i in range(TABLE_SIZE - 1)] + [33 / 64]
_INVERSE_LOGS_HIGH, _INVERSE_LOGS_LOW = zip(*map(_split_log, _INVERSES), strict=True)


def unless_unusual(result: Value, usual: Value, op: str, *args: Value) -> Value:
    """Return `result`, with the C library's answer in the lanes that are not `usual`."""
    answer = Variable(result)
    with unless_all(usual):
        answer.set(usual.select(result, lane_by_lane(op, *args)))
    return answer.get()


def _quotient(x: Value, unit: float, steps: int = 1) -> tuple[Value, Value]:
    """Round x/unit to a multiple of 1/steps. Returns it, and integers that end in its numerator."""
    shifted = mad(x, 1 / unit, ROUNDER / steps)
    return shifted - ROUNDER / steps, bits(shifted)


def _expm1_series(r: Value, degree: int) -> Value:
    return mad(r * r, series(r, [1 / math.factorial(n) for n in range(2, degree + 1)]), r)


def exp(x: Value, tail: Value | None = None) -> Value:
    """e^(x + tail) = 2^k e^r, with k in sixteenths. `tail` is too small for x to hold."""
    x = clamp(x, -746, 710)
    k, index = _quotient(x, math.log(2), TABLE_SIZE)
    r = mad(k, -_LN2_HIGH, x)
    if tail is None:
        r = mad(k, -_LN2_LOW, r)
    else:
        r += mad(k, -_LN2_LOW, look_up(_ROOT_ERRORS, index)) + tail
    root = look_up(_ROOTS_OF_TWO, index)
    return scale(mad(root, _expm1_series(r, 7), root), k)


def expm1(x: Value) -> Value:
    """e^x - 1 = 2^k expm1(r) + (2^k - 1), with k whole."""
    bounded = clamp(x, -40, 709)
    k, _ = _quotient(bounded, math.log(2))
    r = mad(k, -_LN2_LOW, mad(k, -_LN2_HIGH, bounded))
    result = mad(_expm1_series(r, 13), power_of_two(k), power_of_two(k) - 1)
    return unless_unusual(result.intrinsic("copysign", x), x < 709, "expm1", x)


def is_positive_normal(x: Value) -> Value:
    """Whether x is positive, finite and not subnormal."""
    return (x >= sys.float_info.min) & (x < math.inf)


def _long_log(x: Value) -> tuple[Value, Value]:
    """Return log(x) as the sum of two doubles, good to about 63 bits.

    With x = 2^k m and c near 1/m, it is k log 2 - log c + log(1 + r), where r = m c - 1 is exact
    and under 0.05. log and power of one x, which a derivative needs together, share this code.
    """
    offset = bits(x) - bits(x.like(1 - 1 / 64))  # puts 1 in the middle of the first interval
    k, index = (offset >> 52).cast("trunc", "i32").cast("sitofp", "double"), offset >> 48
    r = fma(from_bits(bits(x) - (offset & -(2**52))), look_up(_INVERSES, index), -1)
    linear, linear_error = ordered_sum(mad(k, _LN2_HIGH, -look_up(_INVERSE_LOGS_HIGH, index)), r)
    high = fma(r * -0.5, r, linear)
    square_error = fma(r * -0.5, r, linear - high)
    small = mad(k, _LN2_LOW, -look_up(_INVERSE_LOGS_LOW, index)) + linear_error + square_error
    return high, mad(r * r * r, series(r, [-((-1) ** n) / n for n in range(3, 15)]), small)


def log(x: Value) -> Value:
    """The natural logarithm."""
    high, low = _long_log(x)
    return unless_unusual(high + low, is_positive_normal(x), "log", x)


def log1p(x: Value) -> Value:
    """log(u) at u = 1 + x, plus a first-order correction for the rounding of u."""
    u = x + 1
    high, low = _long_log(u)
    result = (high + (low + (x - (u - 1)) / u)).intrinsic("copysign", x)
    return unless_unusual(result, is_positive_normal(u), "log1p", x)


def power(x: Value, y: Value) -> Value:
    """exp(y log x). exp magnifies the error of its argument up to 700-fold, hence the long log."""
    high, low = ordered_sum(*_long_log(x))
    exponent = y * high
    tail = mad(y, low, fma(y, high, -exponent))
    result = exp(exponent, (abs(exponent) < 746).select(tail, 0))
    vanishes = bits(x).equals(0) & (y > 0)  # too common in data for the slow path
    usual = (is_positive_normal(x) & (abs(y) < math.inf)) | vanishes
    return unless_unusual(vanishes.select(0, result), usual, "power", x, y)


def _sine(x: Value, quarter_turns: int) -> Value:
    """sin(x + quarter_turns pi/2), from the sine or cosine of x modulo pi/2."""
    k, quadrant = _quotient(x, math.pi / 2)
    r = x
    for part in _HALF_PI:
        r = fma(k, -part, r)
    z = r * r
    taylor = [(-1) ** (n // 2) / math.factorial(n) for n in range(19)]
    sine = x.equals(0).select(x, mad(r * z, series(z, taylor[3::2]), r))  # keeps the sign of 0
    cosine = series(z, taylor[::2])
    quadrant += quarter_turns
    size = (quadrant & 1).equals(0).select(sine, cosine)
    return from_bits(bits(size) ^ ((quadrant & 2) << 62))


def _periodic(op: str, formula: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: unless_unusual(formula(x), abs(x) < 1e12, op, x)


def arctan(x: Value) -> Value:
    """arctan(c) + arctan((x - c)/(1 + c x)), where c is the nearest of 0, 1/2, 1, 2, infinity."""
    size = abs(x)
    top, bottom, offset = size, x.like(1), x.like(0)
    for threshold, c in ((0.3, 0.5), (0.72, 1.0), (1.4, 2.0)):
        beyond = size > threshold
        top, bottom = beyond.select(size - c, top), beyond.select(mad(size, c, 1), bottom)
        offset = beyond.select(math.atan(c), offset)
    far = size > 4
    t = far.select(-1, top) / far.select(size, bottom)
    z = t * t
    angle = mad(t * z, series(z, [(-1) ** n / (2 * n + 1) for n in range(1, 16)]), t)
    return (far.select(math.pi / 2, offset) + angle).intrinsic("copysign", x)


def sinh(x: Value) -> Value:
    """(e + e/(e + 1)) / 2 with e = expm1|x|, which does not cancel near 0."""
    e = expm1(abs(x))
    result = ((e + e / (e + 1)) * 0.5).intrinsic("copysign", x)
    return unless_unusual(result, abs(x) < 709, "sinh", x)


def cosh(x: Value) -> Value:
    """(e + 1/e) / 2 with e = exp|x|."""
    e = exp(abs(x))
    return unless_unusual(mad(e, 0.5, 0.5 / e), (abs(x) < 709) | (abs(x) > 711), "cosh", x)


def tanh(x: Value) -> Value:
    """e/(e + 2) with e = expm1(2|x|)."""
    e = expm1(clamp(abs(x) * 2, 0, 40))
    return (e / (e + 2)).intrinsic("copysign", x)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{f.__name__: f for f in (exp, expm1, log, log1p, power, arctan, sinh, cosh, tanh)},
    "sin": _periodic("sin", lambda x: _sine(x, 0)),
    "cos": _periodic("cos", lambda x: _sine(x, 1)),
    "tan": _periodic("tan", lambda x: _sine(x, 0) / _sine(x, 1)),
}
