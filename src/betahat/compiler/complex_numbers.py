"""Traced complex numbers, as pairs of real values, for impedances and line shapes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from betahat.compiler.tracer import FUNCTIONS, Shape, apply, shape_of, tape_of
from betahat.compiler.ufuncs import power


class Complex(NDArrayOperatorsMixin):
    """real + i imag, where at least one part is traced."""

    dtype = np.dtype(np.complex128)
    __pandas_priority__ = 6000

    def __init__(self, real: Any, imag: Any) -> None:
        self.tape = tape_of(real, imag)
        self._real, self._imag = real, imag

    def traced_parts(self) -> tuple[Any, Any]:
        """Return the parts as they are held: one may be a scalar beside an array."""
        return self._real, self._imag

    @property
    def shape(self) -> Shape:
        return np.broadcast_shapes(shape_of(self._real), shape_of(self._imag))

    @property
    def real(self) -> Any:
        return np.broadcast_to(self._real, self.shape)

    @property
    def imag(self) -> Any:
        return np.broadcast_to(self._imag, self.shape)

    def conjugate(self) -> Complex:
        return Complex(self._real, -self._imag)

    conj = conjugate

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if method != "__call__" or set(options) - {"out"}:
            raise self.tape.refuse(f"{ufunc.__name__}.{method}() of complex numbers")
        self.tape.doubtful |= bool(options)  # `+=` rebinds its name, but no other name will follow
        return power(*args) if ufunc is np.power else _apply(ufunc.__name__, *args)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        if function is np.angle and not options:
            return np.arctan2(self._imag, self._real)
        if function in (np.real, np.imag):
            return getattr(self, function.__name__)
        if function is np.where:
            return _apply("where", *args)
        if function is np.iscomplexobj:
            return True
        raise self.tape.refuse(f"{function.__name__}() of complex numbers")


def _divide(a: Any, b: Any, c: Any, d: Any) -> Complex:
    size = c * c + d * d
    return Complex((a * c + b * d) / size, (b * c - a * d) / size)


def _exp(a: Any, b: Any) -> Complex:
    return Complex(np.exp(a) * np.cos(b), np.exp(a) * np.sin(b))


def _log(a: Any, b: Any) -> Any:
    size, angle = np.log(np.hypot(a, b)), np.arctan2(b, a)
    return size + 1j * angle


def _sqrt(a: Any, b: Any) -> Complex:
    """The larger part comes from a sum that cannot cancel, and the other from 2 re im = b."""
    large = np.sqrt((np.hypot(a, b) + abs(a)) / 2)
    small = np.where(large == 0, 0, b / (2 * large))
    signed = np.where(np.less(b, 0), -large, large)
    return Complex(
        np.where(np.less(a, 0), abs(small), large), np.where(np.less(a, 0), signed, small)
    )


def _tanh(a: Any, b: Any) -> Complex:
    t, u = np.tanh(a), np.tan(b)
    return _divide(t, u, 1, t * u)


#: Each rule takes the real and imaginary parts of each argument.
_RULES: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, c, d: Complex(a + c, b + d),
    "subtract": lambda a, b, c, d: Complex(a - c, b - d),
    "multiply": lambda a, b, c, d: Complex(a * c - b * d, a * d + b * c),
    "divide": _divide,
    "power": lambda a, b, c, d: np.exp(_log(a, b) * (c + 1j * d)),
    "square": lambda a, b: Complex(a * a - b * b, 2 * a * b),
    "reciprocal": lambda a, b: _divide(1, 0, a, b),
    "positive": Complex,
    "negative": lambda a, b: Complex(-a, -b),
    "conjugate": lambda a, b: Complex(a, -b),
    "absolute": np.hypot,
    "exp": _exp,
    "log": _log,
    "sqrt": _sqrt,
    "sin": lambda a, b: Complex(np.sin(a) * np.cosh(b), np.cos(a) * np.sinh(b)),
    "cos": lambda a, b: Complex(np.cos(a) * np.cosh(b), -np.sin(a) * np.sinh(b)),
    "sinh": lambda a, b: Complex(np.sinh(a) * np.cos(b), np.cosh(a) * np.sin(b)),
    "cosh": lambda a, b: Complex(np.cosh(a) * np.cos(b), np.sinh(a) * np.sin(b)),
    "tanh": _tanh,
    "where": lambda test, _, a, b, c, d: Complex(np.where(test, a, c), np.where(test, b, d)),
    "wofz": lambda a, b: Complex(apply("wofz_real", a, b), apply("wofz_imag", a, b)),
}


def _parts(value: Any) -> tuple[Any, Any]:
    if isinstance(value, Complex):
        return value.traced_parts()
    return (np.real(value), np.imag(value)) if np.iscomplexobj(value) else (value, 0.0)


def _apply(op: str, *values: Any) -> Any:
    parts = [part for value in values for part in _parts(value)]
    if op not in _RULES:
        raise tape_of(*parts).refuse(f"{op}() of complex numbers")
    return _RULES[op](*parts)


FUNCTIONS[complex] = _apply
