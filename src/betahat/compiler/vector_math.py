"""Elementary functions on whole vectors, which LLVM would otherwise compute lane by lane.

Each reduces its argument to a short interval and sums a Taylor series there, as in Cody and Waite,
*Software Manual for the Elementary Functions* (1980). The rare lanes outside the range of a
reduction go to the C library. exp, expm1, log, log1p, power, sin, cos and arctan are within 2 ulp;
tan and the hyperbolic functions, which are built from those, within 4.
"""

from __future__ import annotations

import math
import struct
import sys
from collections.abc import Callable, Sequence
from fractions import Fraction

from betahat.compiler.externals import lane_by_lane
from betahat.compiler.ir import Type, Value, Variable


def _split(exact: Fraction, parts: int) -> list[float]:
    """Return doubles of falling size whose sum is `exact`, to 53 bits for each."""
    terms: list[float] = []
    for _ in range(parts):
        terms.append(float(exact - sum(map(Fraction, terms))))
    return terms


_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
_PI = Fraction("3.141592653589793238462643383279502884197169399375105820974945")
_LN2_HIGH = round(_LN2 * 2**40) / 2**40  # short, so that its product with an exponent is exact
_LN2_LOW = float(_LN2 - Fraction(_LN2_HIGH))
_HALF_PI = _split(_PI / 2, 3)
_TWO_THIRDS = _split(Fraction(2, 3), 2)
_ROOT_HALF_BITS = struct.unpack("q", struct.pack("d", math.sqrt(0.5)))[0]
_ROUNDER = 1.5 * 2**52  # adding it rounds to an integer and leaves that in the low bits


def _fma(a: Value, b: Value | float, c: Value | float) -> Value:
    """a b + c with one rounding, where the algorithm depends on that."""
    return a.intrinsic("fma", b, c)


def _mad(a: Value, b: Value | float, c: Value | float) -> Value:
    """a b + c, fused only if the processor does that quickly."""
    return a.intrinsic("fmuladd", b, c)


def _series(x: Value, coefficients: Sequence[float]) -> Value:
    """Sum c[k] x^k as two interleaved Horner chains, which halves the latency."""
    square = x * x

    def horner(terms: Sequence[float]) -> Value:
        total = x.like(terms[-1])
        for term in reversed(terms[:-1]):
            total = _mad(total, square, term)
        return total

    return _mad(horner(coefficients[1::2]), x, horner(coefficients[0::2]))


def _bits(x: Value) -> Value:
    return x.cast("bitcast", "i64")


def _clamp(x: Value, low: float, high: float) -> Value:
    """Clamp x, and let NaN through."""
    x = (x < low).select(low, x)
    return (x > high).select(high, x)


def _nearest_multiple(x: Value, unit: float) -> tuple[Value, Value]:
    """Return round(x / unit), as doubles and as integers."""
    shifted = _mad(x, 1 / unit, _ROUNDER)
    return shifted - _ROUNDER, _bits(shifted) - _bits(x.like(_ROUNDER))


def _power_of_two(k: Value) -> Value:
    return ((k + 1023) << 52).cast("bitcast", "double")


def _unless_unusual(result: Value, usual: Value, op: str, *args: Value) -> Value:
    """Return `result`, with the C library's answer in the lanes that are not `usual`."""
    function = result.function
    answer = Variable(result)
    name = f"llvm.vector.reduce.and.{usual.type.suffix}"
    rare = function.call(Type("i1"), name, usual, pure=True) ^ 1
    with function.when(rare.intrinsic("expect", 0)):
        answer.set(usual.select(result, lane_by_lane(op, *args)))
    return answer.get()


def _exp_parts(x: Value, tail: Value | None = None) -> tuple[Value, Value]:
    """Return k and expm1(r), where x + tail = k ln 2 + r and |r| <= ln(2)/2."""
    k, whole = _nearest_multiple(x, math.log(2))
    r = _mad(k, -_LN2_HIGH, x)
    r = _mad(k, -_LN2_LOW, r) if tail is None else r + _mad(k, -_LN2_LOW, tail)
    return whole, _mad(r * r, _series(r, [1 / math.factorial(n) for n in range(2, 14)]), r)


def exp(x: Value, tail: Value | None = None) -> Value:
    """e^(x + tail), where `tail` is a correction too small for x to hold."""
    k, excess = _exp_parts(_clamp(x, -746, 710), tail)
    # 2^k is applied in two halves, so that overflow and subnormal results round as they should.
    half = _power_of_two(k >> 1)
    return _mad(excess, half, half) * _power_of_two(k - (k >> 1))


def expm1(x: Value) -> Value:
    """e^x - 1 = 2^k expm1(r) + (2^k - 1)."""
    k, excess = _exp_parts(_clamp(x, -40, 709))
    scale = _power_of_two(k)
    return _unless_unusual(_mad(excess, scale, scale - 1), x < 709, "expm1", x)


def _is_positive_normal(x: Value) -> Value:
    return (x >= sys.float_info.min) & (x < math.inf)


def _log_parts(x: Value) -> tuple[Value, Value, Value]:
    """Return k, f and 1/(2 + f), where x = 2^k (1 + f) and 1 + f is within a factor sqrt 2 of 1."""
    k = (_bits(x) - _ROOT_HALF_BITS) >> 52
    f = (_bits(x) - (k << 52)).cast("bitcast", "double") - 1
    return k.cast("trunc", "i32").cast("sitofp", "double"), f, 1 / (f + 2)


def _atanh_tail(z: Value) -> Value:
    """(2 atanh(s) - 2s - 2s^3/3) / s^5, at z = s^2."""
    return _series(z, [2 / n for n in range(5, 27, 2)])


def _log(x: Value, tail: Value | float = 0.0) -> Value:
    """log(x) + tail, from log(1 + f) = 2 atanh(s) with s = f/(2 + f), in which 2s = f - s f."""
    k, f, inverse = _log_parts(x)
    s = f * inverse
    z = s * s
    rest = z * _mad(z, _atanh_tail(z), 2 / 3)
    return _mad(k, _LN2_HIGH, f + _mad(s, rest - f, _mad(k, _LN2_LOW, tail)))


def log(x: Value) -> Value:
    """The natural logarithm."""
    return _unless_unusual(_log(x), _is_positive_normal(x), "log", x)


def log1p(x: Value) -> Value:
    """log(u) at u = 1 + x, plus a first-order correction for the rounding of u."""
    u = x + 1
    return _unless_unusual(_log(u, (x - (u - 1)) / u), _is_positive_normal(u), "log1p", x)


def _ordered_sum(large: Value, small: Value) -> tuple[Value, Value]:
    """Return a sum and its rounding error (Dekker, 1971)."""
    total = large + small
    return total, small - (total - large)


def _product(a: Value, b: Value | float) -> tuple[Value, Value]:
    """Return a product and its rounding error."""
    product = a * b
    return product, _fma(a, b, -product)


def _long_log(x: Value) -> tuple[Value, Value]:
    """Return log(x) as the sum of two doubles, good to about 64 bits."""
    k, f, inverse = _log_parts(x)
    divisor, divisor_error = _ordered_sum(f.like(2), f)
    s = f * inverse
    s_error = (_fma(-s, divisor, f) - s * divisor_error) * inverse
    z, z_error = _product(s, s)
    cube, cube_error = _product(z, s)
    third, third_error = _product(cube, _TWO_THIRDS[0])
    small = _mad(cube, _mad(z, _atanh_tail(z), _TWO_THIRDS[1]), third_error)
    small = _mad(_mad(z_error, s, cube_error), _TWO_THIRDS[0], small)
    small = _mad(s_error * 2, _mad(z, z + 1, 1), _mad(k, _LN2_LOW, small))
    high, first_error = _ordered_sum(k * _LN2_HIGH, s * 2)
    high, second_error = _ordered_sum(high, third)
    return _ordered_sum(high, first_error + second_error + small)


def power(x: Value, y: Value) -> Value:
    """exp(y log x). exp magnifies the error of its argument up to 700-fold, hence the long log."""
    high, low = _long_log(x)
    exponent, error = _product(y, high)
    result = exp(exponent, (abs(exponent) < 746).select(_mad(y, low, error), 0))
    vanishes = x.equals(0) & _bits(x).equals(0) & (y > 0)  # too common in data for the slow path
    usual = (_is_positive_normal(x) & (abs(y) < math.inf)) | vanishes
    return _unless_unusual(vanishes.select(0, result), usual, "power", x, y)


def _sine(x: Value, quarter_turns: int) -> Value:
    """sin(x + quarter_turns pi/2), from the sine or cosine of x modulo pi/2."""
    k, quadrant = _nearest_multiple(x, math.pi / 2)
    r = x
    for part in _HALF_PI:
        r = _fma(k, -part, r)
    z = r * r
    taylor = [(-1) ** (n // 2) / math.factorial(n) for n in range(19)]
    sine, cosine = _mad(r * z, _series(z, taylor[3::2]), r), _mad(z, _series(z, taylor[2::2]), 1)
    quadrant += quarter_turns
    size = (quadrant & 1).equals(0).select(sine, cosine)
    return (_bits(size) ^ ((quadrant & 2) << 62)).cast("bitcast", "double")


def _periodic(op: str, formula: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: _unless_unusual(formula(x), abs(x) < 1e12, op, x)


def arctan(x: Value) -> Value:
    """arctan(c) + arctan((x - c)/(1 + c x)), where c is the nearest of 0, 1/2, 1, 2, infinity."""
    size = abs(x)
    top, bottom, offset = size, x.like(1), x.like(0)
    for threshold, c in ((0.3, 0.5), (0.72, 1.0), (1.4, 2.0)):
        beyond = size > threshold
        top, bottom = beyond.select(size - c, top), beyond.select(_mad(size, c, 1), bottom)
        offset = beyond.select(math.atan(c), offset)
    far = size > 4
    t = far.select(-1, top) / far.select(size, bottom)
    z = t * t
    angle = _mad(t * z, _series(z, [(-1) ** n / (2 * n + 1) for n in range(1, 16)]), t)
    return (far.select(math.pi / 2, offset) + angle).intrinsic("copysign", x)


def sinh(x: Value) -> Value:
    """(e + e/(e + 1)) / 2 with e = expm1|x|, which does not cancel near 0."""
    e = expm1(abs(x))
    result = ((e + e / (e + 1)) * 0.5).intrinsic("copysign", x)
    return _unless_unusual(result, abs(x) < 709, "sinh", x)


def cosh(x: Value) -> Value:
    """(e + 1/e) / 2 with e = exp|x|."""
    e = exp(abs(x))
    return _unless_unusual(_mad(e, 0.5, 0.5 / e), (abs(x) < 709) | (abs(x) > 711), "cosh", x)


def tanh(x: Value) -> Value:
    """e/(e + 2) with e = expm1(2|x|)."""
    e = expm1(_clamp(abs(x) * 2, 0, 40))
    return (e / (e + 2)).intrinsic("copysign", x)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{f.__name__: f for f in (exp, expm1, log, log1p, power, arctan, sinh, cosh, tanh)},
    "sin": _periodic("sin", lambda x: _sine(x, 0)),
    "cos": _periodic("cos", lambda x: _sine(x, 1)),
    "tan": _periodic("tan", lambda x: _sine(x, 0) / _sine(x, 1)),
}
