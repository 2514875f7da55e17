"""The ufuncs of NumPy and SciPy that are not single steps, in terms of those that are."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.compiler.tape import Tape
from betahat.compiler.tracer import FUNCTIONS, UFUNCS, Tracer, Truth, apply, lift

#: Whole exponents up to this size become products, which are quicker and allow a negative base.
_MAX_WHOLE_EXPONENT = 16
_REDUCTIONS: dict[str, Any] = {
    "add": np.sum,
    "multiply": np.prod,
    "maximum": np.max,
    "minimum": np.min,
}


def _test(op: str, a: Any, b: Any) -> Any:
    return apply(op, a, b, kind=Truth)


def _true(a: Any) -> Any:
    return a if isinstance(a, Truth) else np.not_equal(a, 0)


def _whole_power(base: Any, exponent: int) -> Any:
    if exponent < 0:
        return 1 / _whole_power(base, -exponent)
    if exponent < 2:
        return +base if exponent else np.ones(base.shape)[()]
    square = np.square(_whole_power(base, exponent // 2))
    return square * base if exponent % 2 else square


def power(base: Any, exponent: Any) -> Any:
    """base ** exponent, for real or complex traced values."""
    if isinstance(exponent, int | float | np.integer):
        if exponent == 0.5:
            return np.sqrt(base)
        if abs(float(exponent)) <= _MAX_WHOLE_EXPONENT and exponent == int(exponent):
            return _whole_power(base, int(exponent))
    return apply("power", base, exponent)


def _extreme(beats: Callable[[Any, Any], Any], *, keep_nan: bool) -> Callable[[Any, Any], Any]:
    def extreme(a: Any, b: Any) -> Any:
        # A tie goes to the traced side, so that a parameter which starts on the corner can leave.
        a, b = (a, lift(b)) if isinstance(a, Tracer) else (b, lift(a))
        return np.where(np.logical_or(beats(b, a), np.isnan(b if keep_nan else a)), b, a)

    return extreme


def _remainder(a: Any, b: Any) -> Any:
    rest = np.fmod(a, b)
    return np.where((rest != 0) & ((rest < 0) != np.less(b, 0)), rest + b, rest)


def _logaddexp(a: Any, b: Any) -> Any:
    # Both branches are exact, so the derivative is right where they meet.
    first = np.greater(a, b)
    high, low = np.where(first, a, b), np.where(first, b, a)
    return np.where(np.isinf(high), high, high + np.log1p(np.exp(low - high)))


def _expit(x: Any) -> Any:
    small = np.exp(-abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _log_ndtr(x: Any) -> Any:
    z = x / math.sqrt(2)
    return np.where(x < 0, np.log(apply("erfcx", -z) / 2) - z**2, np.log1p(-apply("erfc", z) / 2))


def _voigt_profile(x: Any, sigma: Any, gamma: Any) -> Any:
    width = np.multiply(sigma, math.sqrt(2))
    profile = apply("wofz_real", x / width, gamma / width) / (width * math.sqrt(math.pi))
    lorentzian = gamma / (math.pi * (np.square(x) + np.square(gamma)))
    return np.where(np.equal(sigma, 0), lorentzian, profile)


UFUNCS.update(
    power=power,
    float_power=power,
    positive=lambda x: Tracer(x.tape, x.index, x.shape),
    conjugate=np.positive,
    fabs=np.absolute,
    reciprocal=lambda x: 1 / x,
    exp2=lambda x: apply("power", 2, x),
    exp10=lambda x: apply("power", 10, x),
    log2=lambda x: np.log(x) / math.log(2),
    log10=lambda x: np.log(x) / math.log(10),
    deg2rad=lambda x: x * (math.pi / 180),
    rad2deg=lambda x: x * (180 / math.pi),
    radians=np.deg2rad,
    degrees=np.rad2deg,
    remainder=_remainder,
    floor_divide=lambda a, b: np.rint((a - _remainder(a, b)) / b),
    less=lambda a, b: _test("less", a, b),
    less_equal=lambda a, b: _test("less_equal", a, b),
    greater=lambda a, b: _test("less", b, a),
    greater_equal=lambda a, b: _test("less_equal", b, a),
    equal=lambda a, b: _test("equal", a, b),
    not_equal=lambda a, b: _test("not_equal", a, b),
    logical_not=lambda a: a == 0,
    logical_and=lambda a, b: _test("multiply", _true(a), _true(b)),
    logical_or=lambda a, b: apply("add", _true(a), _true(b)) > 0,
    logical_xor=lambda a, b: _test("not_equal", _true(a), _true(b)),
    invert=np.logical_not,
    bitwise_and=np.logical_and,
    bitwise_or=np.logical_or,
    bitwise_xor=np.logical_xor,
    isnan=lambda x: x != x,
    isinf=lambda x: abs(x) == math.inf,
    isfinite=lambda x: abs(x) < math.inf,
    maximum=_extreme(np.greater, keep_nan=True),
    minimum=_extreme(np.less, keep_nan=True),
    fmax=_extreme(np.greater, keep_nan=False),
    fmin=_extreme(np.less, keep_nan=False),
    sign=lambda x: np.where(x < 0, -1, np.where(x > 0, 1, x * 0)),
    heaviside=lambda x, at_zero: np.where(np.equal(x, 0), at_zero, (np.sign(x) + 1) / 2),
    copysign=lambda x, y: np.where(np.less(y, 0) | np.less(np.divide(1, y), 0), -abs(x), abs(x)),
    logaddexp=_logaddexp,
    logaddexp2=lambda a, b: _logaddexp(a * math.log(2), b * math.log(2)) / math.log(2),
    exprel=lambda x: np.where(abs(x) < 1e-5, 1 + x * (1 / 2 + x / 6), np.expm1(x) / x),
    beta=lambda a, b: np.exp(apply("betaln", a, b)),
    expit=_expit,
    log_expit=lambda x: -_logaddexp(0, -x),
    logit=lambda x: np.log(x / (1 - x)),
    ndtr=lambda x: apply("erfc", x / -math.sqrt(2)) / 2,
    log_ndtr=_log_ndtr,
    xlogy=lambda x, y: apply("scale", x, np.log(y)),
    xlog1py=lambda x, y: apply("scale", x, np.log1p(y)),
    voigt_profile=_voigt_profile,
)


def _with_options(tape: Tape, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
    """A ufunc called through one of its methods, or with `out`, as `array += tracer` is."""
    name = ufunc.__name__
    if method == "reduce" and name in _REDUCTIONS:
        return _REDUCTIONS[name](*args, **{"axis": 0, **options})
    if method == "outer" and not options:
        left, right = map(lift, args)
        return ufunc(np.reshape(left, np.shape(left) + (1,) * np.ndim(right)), right)
    if method != "__call__" or set(options) - {"where"} != {"out"}:
        called = name if method == "__call__" else f"{name}.{method}"
        raise tape.refuse(f"{called}() with {', '.join(options) or 'these arguments'}")
    (out,), result = options["out"], ufunc(*args)
    if "where" in options:
        result = np.where(options["where"], result, out)
    if isinstance(out, Tracer):
        return out.overwrite(result)
    # A plain array cannot take the result. `+=` rebinds its name, but no other name will follow.
    if out.dtype not in (np.float64, np.complex128, object):
        raise tape.refuse(f"storing a parameter in an array of {out.dtype}")
    tape.doubtful = True
    return result


FUNCTIONS[np.ufunc] = _with_options
