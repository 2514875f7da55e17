"""The one table of partial derivatives, from which every mode of differentiation is built."""

from __future__ import annotations

import math
from collections.abc import Callable

from betahat.compiler.graph import Node, Operand
from betahat.compiler.tape import UntraceableError

_TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)


def call(op: str, first: Node, *others: Operand) -> Node:
    """Return an elementwise operation, by name."""
    return first.graph.apply(op, first, *others)


def _power_by_base(y: Node, a: Node, b: Node) -> Node:
    """b a^(b-1), from the power already at hand except at a = 0, where that gives 0/0."""
    at_zero = call("where", call("less", b, 1), math.inf, call("equal", b, 1))
    return b * call("where", call("equal", a, 0), at_zero, y / a)


def _over(top: Node, x: Node, at_zero: float) -> Node:
    """top/x, given its limit at x = 0."""
    return call("where", call("equal", x, 0), at_zero, top / x)


def _sign(x: Node) -> Node:
    """The slope of |x|. It is one-sided at 0, so that a parameter which starts there can leave."""
    return call("where", call("less", x, 0), -1, 1)


def _gamma_density(a: Node, x: Node) -> Node:
    return call("exp", call("scale", a - 1, call("log", x)) - x - call("gammaln", a))


def _faddeeva_slope(x: Node, y: Node) -> tuple[Node, Node]:
    """The real and imaginary parts of w'(z) = 2i/sqrt(pi) - 2 z w(z), at z = x + iy."""
    real, imag = call("wofz_real", x, y), call("wofz_imag", x, y)
    return 2 * (y * imag - x * real), _TWO_OVER_ROOT_PI - 2 * (x * imag + y * real)


def _beta_density(a: Node, b: Node, x: Node) -> Node:
    powers = call("scale", a - 1, call("log", x)) + call("scale", b - 1, call("log1p", -x))
    return call("exp", powers - call("betaln", a, b))


Partial = Callable[..., Operand]


def _in_shape(position: int) -> Partial:
    """A derivative in a positive shape parameter a, where there is no closed form.

    Such a function changes over a distance of min(a, sqrt(a)), so central differences of the fourth
    order, with steps of 1/1024 of that, are right to about twelve digits.
    """

    def partial(y: Node, *args: Node) -> Node:
        a = args[position]
        step = call("hold", call("where", call("less", a, 1), a, call("sqrt", a))) / 1024

        def at(steps: int) -> Node:
            return call(y.op, *args[:position], a + steps * step, *args[position + 1 :])

        return (8 * (at(1) - at(-1)) - (at(2) - at(-2))) / (12 * step)

    return partial


def _bessel_slope(below: int, above: int) -> Partial:
    """The derivative in x, from the orders on either side, with these signs (DLMF 10.6, 10.29)."""
    return lambda y, v, x: (below * call(y.op, v - 1, x) + above * call(y.op, v + 1, x)) * 0.5


def _in_order(y: Node, *_: Node) -> Node:
    raise UntraceableError(f"{y.op}() with an order that depends on a parameter")


#: For each argument, the partial derivative in terms of the result y and the arguments.
PARTIALS: dict[str, tuple[Partial, ...]] = {
    "add": (lambda y, a, b: 1, lambda y, a, b: 1),
    "subtract": (lambda y, a, b: 1, lambda y, a, b: -1),
    "multiply": (lambda y, a, b: b, lambda y, a, b: a),
    "scale": (lambda y, a, b: b, lambda y, a, b: a),
    "divide": (lambda y, a, b: 1 / b, lambda y, a, b: y * -(1 / b)),
    "power": (_power_by_base, lambda y, a, b: call("scale", y, call("log", a))),
    "fmod": (lambda y, a, b: 1, lambda y, a, b: (y - a) / b),
    "hypot": (lambda y, a, b: _over(a, y, 0), lambda y, a, b: _over(b, y, 0)),
    "arctan2": (lambda y, a, b: b / (a * a + b * b), lambda y, a, b: -a / (a * a + b * b)),
    "negative": (lambda y, x: -1,),
    "square": (lambda y, x: 2 * x,),
    "absolute": (lambda y, x: _sign(x),),
    "sqrt": (lambda y, x: 0.5 / y,),
    "cbrt": (lambda y, x: 1 / (3 * y * y),),
    "exp": (lambda y, x: y,),
    "expm1": (lambda y, x: call("exp", x),),
    "log": (lambda y, x: 1 / x,),
    "log1p": (lambda y, x: 1 / (1 + x),),
    "sin": (lambda y, x: call("cos", x),),
    "cos": (lambda y, x: -call("sin", x),),
    "tan": (lambda y, x: 1 + y * y,),
    "sinh": (lambda y, x: call("cosh", x),),
    "cosh": (lambda y, x: call("sinh", x),),
    "tanh": (lambda y, x: call("square", 1 / call("cosh", x)),),
    "arcsin": (lambda y, x: 1 / call("sqrt", (1 - x) * (1 + x)),),
    "arccos": (lambda y, x: -1 / call("sqrt", (1 - x) * (1 + x)),),
    "arctan": (lambda y, x: 1 / (1 + x * x),),
    "arcsinh": (lambda y, x: 1 / call("hypot", x, 1),),
    "arccosh": (lambda y, x: 1 / call("sqrt", (x - 1) * (x + 1)),),
    "arctanh": (lambda y, x: 1 / ((1 - x) * (1 + x)),),
    "erf": (lambda y, x: _TWO_OVER_ROOT_PI * call("exp", -(x * x)),),
    "erfc": (lambda y, x: -_TWO_OVER_ROOT_PI * call("exp", -(x * x)),),
    "erfcx": (lambda y, x: 2 * x * y - _TWO_OVER_ROOT_PI,),
    "erfi": (lambda y, x: _TWO_OVER_ROOT_PI * call("exp", x * x),),
    "dawsn": (lambda y, x: 1 - 2 * x * y,),
    "gamma": (lambda y, x: y * call("psi", x),),
    "gammaln": (lambda y, x: call("psi", x),),
    "psi": (lambda y, x: call("trigamma", x),),
    "betaln": (
        lambda y, a, b: call("psi", a) - call("psi", a + b),
        lambda y, a, b: call("psi", b) - call("psi", a + b),
    ),
    "gammainc": (_in_shape(0), lambda y, a, x: _gamma_density(a, x)),
    "gammaincc": (_in_shape(0), lambda y, a, x: -_gamma_density(a, x)),
    "betainc": (_in_shape(0), _in_shape(1), lambda y, *args: _beta_density(*args)),
    "erfinv": (lambda y, x: call("exp", y * y) / _TWO_OVER_ROOT_PI,),
    "ndtri": (lambda y, x: math.sqrt(2 * math.pi) * call("exp", y * y * 0.5),),
    "exp1": (lambda y, x: -call("exp", -x) / x,),
    "expi": (lambda y, x: call("exp", x) / x,),
    "j0": (lambda y, x: -call("j1", x),),
    "j1": (lambda y, x: call("j0", x) - _over(y, x, 0.5),),
    "i0": (lambda y, x: call("i1", x),),
    "i1": (lambda y, x: call("i0", x) - _over(y, x, 0.5),),
    "k0": (lambda y, x: -call("k1", x),),
    "k1": (lambda y, x: -call("k0", x) - y / x,),
    "y0": (lambda y, x: -call("y1", x),),
    "y1": (lambda y, x: call("y0", x) - y / x,),
    "i0e": (lambda y, x: call("i1e", x) - _sign(x) * y,),
    "i1e": (lambda y, x: call("i0e", x) - _over(y, x, 0.5) - _sign(x) * y,),
    "k0e": (lambda y, x: y - call("k1e", x),),
    "k1e": (lambda y, x: y - call("k0e", x) - y / x,),
    "jv": (_in_order, _bessel_slope(1, -1)),
    "yv": (_in_order, _bessel_slope(1, -1)),
    "iv": (_in_order, _bessel_slope(1, 1)),
    "kv": (_in_order, _bessel_slope(-1, -1)),
    "ellipk": (lambda y, m: _over(call("ellipe", m) / (1 - m) - y, 2 * m, math.pi / 8),),
    "ellipe": (lambda y, m: _over(y - call("ellipk", m), 2 * m, -math.pi / 8),),
    # The Cauchy-Riemann equations give all four from w'(z).
    "wofz_real": (lambda y, *z: _faddeeva_slope(*z)[0], lambda y, *z: -_faddeeva_slope(*z)[1]),
    "wofz_imag": (lambda y, *z: _faddeeva_slope(*z)[1], lambda y, *z: _faddeeva_slope(*z)[0]),
}

#: Constant wherever they are differentiable. "hold" is its argument, taken to be constant.
STEPWISE = frozenset(
    {"less", "less_equal", "equal", "not_equal", "floor", "ceil", "rint", "trunc", "rank", "hold"}
)


def slope(node: Node, position: int) -> Node:
    """Return the partial derivative of an elementwise node in one of its arguments."""
    if node.op not in PARTIALS:
        raise UntraceableError(f"{node.op}() of a parameter, which has no derivative rule")
    return node.graph.operand(PARTIALS[node.op][position](node, *node.args))


def reduction_slope(node: Node) -> Node:
    """Return the derivative of `prod` or `amax` in each element of its argument."""
    graph, (array,) = node.graph, node.args
    if node.op == "amax":
        largest = call("equal", array, node)
        return largest / graph.node("sum", largest)
    # Each is the product of the other elements, which must survive a zero.
    zero = call("equal", array, 0)
    nonzero = call("where", zero, 1, array)
    return graph.node("prod", nonzero) * (call("equal", graph.node("sum", zero), zero) / nonzero)
