"""The Faddeeva function w(z) = exp(-z^2) erfc(-iz) on whole vectors, for Voigt profiles.

In the upper half plane w(z) = (2iz/pi) integral_0^inf exp(-t^2) / (z^2 - t^2) dt. The trapezoidal
rule, with a term for the pole that it passes, gives this to 2e-15 from twelve nodes (Al Azah and
Chandler-Wilde, 2021). Every term of the real part is positive, so the wings keep their digits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from numpy.polynomial.hermite import hermgauss

from betahat.compiler import vector_math
from betahat.compiler.floating import mad
from betahat.compiler.ir import Function, Type, Value, Variable

_TERMS = 12
_STEP = math.sqrt(math.pi / _TERMS)
#: Beyond this |z|, a Gauss-Hermite rule with a third of the terms is as good.
_FAR = 14

#: The square of a node, and its weight.
Rule = Sequence[tuple[Value | float, Value | float]]


def _part(index: int, x: Value, y: Value) -> Value:
    """Both parts come from one call, which is written once however often it is asked for."""
    caller, kind = x.function, x.type
    pair = Type(f"{{{kind}, {kind}}}")
    if "faddeeva" not in caller.module.functions:
        helper = Function(caller.module, "faddeeva", pair, kind, kind)
        real, imag = _both(*helper.arguments)
        half = helper.pure(pair, f"insertvalue {pair} poison, {real}, 0")
        helper.finish(helper.pure(pair, f"insertvalue {half}, {imag}, 1"))
    both = caller.call(pair, "faddeeva", x, y, pure=True)
    return caller.pure(kind, f"extractvalue {both}, {index}")


def _any(condition: Value) -> Value:
    name = f"llvm.vector.reduce.or.{condition.type.suffix}"
    return condition.function.call(Type("i1"), name, condition, pure=True)


def _both(x: Value, y: Value) -> tuple[Value, Value]:
    function, size = x.function, mad(x, x, y * y)
    parts = Variable(x), Variable(y)

    def keep(values: Sequence[Value]) -> None:
        for part, value in zip(parts, values, strict=True):
            part.set(value)

    # Very near the real axis, exp(-z^2) outweighs the wings until it underflows.
    on_axis = (y < 1e-3) & (abs(x) < 28)
    near = _any((size < _FAR**2) | on_axis)
    with function.when(near ^ 1):
        nodes, weights = hermgauss(8)
        keep(_quadrature(x, y, list(zip(nodes[4:] ** 2, weights[4:], strict=True))))
    with function.when(near):
        # Of two grids, half a step apart, each lane takes the one whose nodes are farther from x.
        turns = x * (1 / _STEP) - (x * (1 / _STEP)).intrinsic("rint")
        whole = abs(turns) > 0.25
        sums = _quadrature(x, y, [_node(k, whole) for k in range(_TERMS)])
        keep(sums)
        passed = ((y < math.pi / _STEP) & (abs(x) < 7)) | on_axis
        with function.when(_any(passed)):
            residue = _pole(x, y, turns, whole)
            keep([total + passed.select(r, 0) for total, r in zip(sums, residue, strict=True)])
    usual = (y >= 0) & (size < 1e70)
    real, imag = (
        vector_math.unless_unusual(part.get(), usual, op, x, y)
        for part, op in zip(parts, ("wofz_real", "wofz_imag"), strict=True)
    )
    return real, imag


def _node(k: int, whole: Value) -> tuple[Value, Value]:
    on, between = (k * _STEP) ** 2, ((k + 0.5) * _STEP) ** 2
    weights = _STEP * math.exp(-on) * (1 if k else 0.5), _STEP * math.exp(-between)
    return whole.select(on, between), whole.select(*weights)


def _quadrature(x: Value, y: Value, rule: Rule) -> tuple[Value, Value]:
    """Sum weight 2iz / (pi (z^2 - t^2)), where iz / (z^2 - t^2) is
    (y (|z|^2 + t^2) + ix (|z|^2 - t^2)) / |z^2 - t^2|^2. Two terms share each division.
    """
    real, imag = mad(x, x, -(y * y)), x * y * 2
    sizes = [mad(real - square, real - square, imag * imag) for square, _ in rule]
    plain = moment = x.like(0)
    for k, (square, weight) in enumerate(rule):
        term = sizes[k ^ 1] * weight * (1 / (sizes[k & -2] * sizes[k | 1]))
        plain, moment = plain + term, mad(term, square, moment)
    plain *= mad(x, x, y * y)
    return y * (2 / math.pi) * (plain + moment), x * (2 / math.pi) * (plain - moment)


def _pole(x: Value, y: Value, turns: Value, whole: Value) -> tuple[Value, Value]:
    """Return 2 exp(-z^2) / (1 - exp(-2 pi i z / step)), with a plus on the grid of half steps."""
    exp, sin, cos = (vector_math.FUNCTIONS[name] for name in ("exp", "sin", "cos"))
    growth = exp(y * (2 * math.pi / _STEP))
    growth, angle = whole.select(-growth, growth), turns * (2 * math.pi)
    real, imag = mad(growth, cos(angle), 1), growth * sin(angle)
    size = exp((y - x) * (y + x)) * 2 / mad(real, real, imag * imag)
    c, s = cos(x * y * 2), sin(x * y * 2)
    return size * mad(c, real, s * imag), size * mad(c, imag, -(s * real))


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "wofz_real": partial(_part, 0),
    "wofz_imag": partial(_part, 1),
}
