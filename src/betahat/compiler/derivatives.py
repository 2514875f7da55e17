"""Derivatives as graph rewrites: one table of partial derivatives, and the chain rule."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import reduce
from operator import add

from betahat.compiler.graph import STRUCTURE, Node, Operand, ancestry
from betahat.compiler.tape import UntraceableError

_TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)
_MAX_LISTED_DERIVATIVES = 400


def _call(op: str, first: Node, *others: Operand) -> Node:
    return first.graph.apply(op, first, *others)


def _power_by_base(y: Node, a: Node, b: Node) -> Node:
    """b a^(b-1), from the power already at hand except at a = 0, where that gives 0/0."""
    at_zero = _call("where", _call("less", b, 1), math.inf, _call("equal", b, 1))
    return b * _call("where", _call("equal", a, 0), at_zero, y / a)


def _over(top: Node, x: Node, at_zero: float) -> Node:
    """top/x, given its limit at x = 0."""
    return _call("where", _call("equal", x, 0), at_zero, top / x)


def _gamma_density(a: Node, x: Node) -> Node:
    return _call("exp", _call("scale", a - 1, _call("log", x)) - x - _call("gammaln", a))


def _faddeeva_slope(x: Node, y: Node) -> tuple[Node, Node]:
    """The real and imaginary parts of w'(z) = 2i/sqrt(pi) - 2 z w(z), at z = x + iy."""
    real, imag = _call("wofz_real", x, y), _call("wofz_imag", x, y)
    return 2 * (y * imag - x * real), _TWO_OVER_ROOT_PI - 2 * (x * imag + y * real)


Partial = Callable[..., Operand]

#: For each argument, the partial derivative in terms of the result y and the arguments.
#: None means that there is no closed form.
PARTIALS: dict[str, tuple[Partial | None, ...]] = {
    "add": (lambda y, a, b: 1, lambda y, a, b: 1),
    "subtract": (lambda y, a, b: 1, lambda y, a, b: -1),
    "multiply": (lambda y, a, b: b, lambda y, a, b: a),
    "scale": (lambda y, a, b: b, lambda y, a, b: a),
    "divide": (lambda y, a, b: 1 / b, lambda y, a, b: y * -(1 / b)),
    "power": (_power_by_base, lambda y, a, b: _call("scale", y, _call("log", a))),
    "fmod": (lambda y, a, b: 1, lambda y, a, b: (y - a) / b),
    "hypot": (lambda y, a, b: _over(a, y, 0), lambda y, a, b: _over(b, y, 0)),
    "arctan2": (lambda y, a, b: b / (a * a + b * b), lambda y, a, b: -a / (a * a + b * b)),
    "negative": (lambda y, x: -1,),
    "square": (lambda y, x: 2 * x,),
    # One-sided at 0, so that a parameter which starts there can leave.
    "absolute": (lambda y, x: _call("where", _call("less", x, 0), -1, 1),),
    "sqrt": (lambda y, x: 0.5 / y,),
    "cbrt": (lambda y, x: 1 / (3 * y * y),),
    "exp": (lambda y, x: y,),
    "expm1": (lambda y, x: _call("exp", x),),
    "log": (lambda y, x: 1 / x,),
    "log1p": (lambda y, x: 1 / (1 + x),),
    "sin": (lambda y, x: _call("cos", x),),
    "cos": (lambda y, x: -_call("sin", x),),
    "tan": (lambda y, x: 1 + y * y,),
    "sinh": (lambda y, x: _call("cosh", x),),
    "cosh": (lambda y, x: _call("sinh", x),),
    "tanh": (lambda y, x: _call("square", 1 / _call("cosh", x)),),
    "arcsin": (lambda y, x: 1 / _call("sqrt", (1 - x) * (1 + x)),),
    "arccos": (lambda y, x: -1 / _call("sqrt", (1 - x) * (1 + x)),),
    "arctan": (lambda y, x: 1 / (1 + x * x),),
    "arcsinh": (lambda y, x: 1 / _call("hypot", x, 1),),
    "arccosh": (lambda y, x: 1 / _call("sqrt", (x - 1) * (x + 1)),),
    "arctanh": (lambda y, x: 1 / ((1 - x) * (1 + x)),),
    "erf": (lambda y, x: _TWO_OVER_ROOT_PI * _call("exp", -(x * x)),),
    "erfc": (lambda y, x: -_TWO_OVER_ROOT_PI * _call("exp", -(x * x)),),
    "erfcx": (lambda y, x: 2 * x * y - _TWO_OVER_ROOT_PI,),
    "dawsn": (lambda y, x: 1 - 2 * x * y,),
    "gamma": (lambda y, x: y * _call("psi", x),),
    "gammaln": (lambda y, x: _call("psi", x),),
    "gammainc": (None, lambda y, a, x: _gamma_density(a, x)),
    "gammaincc": (None, lambda y, a, x: -_gamma_density(a, x)),
    "exp1": (lambda y, x: -_call("exp", -x) / x,),
    "expi": (lambda y, x: _call("exp", x) / x,),
    "j0": (lambda y, x: -_call("j1", x),),
    "j1": (lambda y, x: _call("j0", x) - _over(y, x, 0.5),),
    "i0": (lambda y, x: _call("i1", x),),
    "i1": (lambda y, x: _call("i0", x) - _over(y, x, 0.5),),
    "k0": (lambda y, x: -_call("k1", x),),
    "k1": (lambda y, x: -_call("k0", x) - y / x,),
    # The Cauchy-Riemann equations give all four from w'(z).
    "wofz_real": (lambda y, *z: _faddeeva_slope(*z)[0], lambda y, *z: -_faddeeva_slope(*z)[1]),
    "wofz_imag": (lambda y, *z: _faddeeva_slope(*z)[1], lambda y, *z: _faddeeva_slope(*z)[0]),
}

#: Constant wherever they are differentiable.
STEPWISE = frozenset(
    {"less", "less_equal", "equal", "not_equal", "floor", "ceil", "rint", "trunc", "rank"}
)

Tangent = Node | None  # None is a derivative known to be zero


def tangent(output: Node, seeds: Mapping[Node, Node]) -> Tangent:
    """Return the derivative of `output`, given that of some leaves (forward mode).

    The result is a scalar if it is the same for every element.
    """
    tangents: dict[Node, Tangent] = dict(seeds)
    for node in ancestry([output]):
        incoming = [tangents.get(arg) for arg in node.args]
        if node.op not in STEPWISE and any(incoming):
            rule = _through_structure if node.op in STRUCTURE else _through_elementwise
            tangents[node] = rule(node, incoming)
    return tangents.get(output)


def _through_elementwise(node: Node, incoming: list[Tangent]) -> Node:
    graph = node.graph
    if node.op == "where":
        # A selection, not a product, so that a NaN in the branch not taken stays there.
        return _call("where", node.args[0], incoming[1] or 0, incoming[2] or 0)
    terms = []
    for partial, change in zip(PARTIALS.get(node.op, (None,)), incoming, strict=False):
        if change is None:
            continue
        if partial is None:
            raise UntraceableError(f"{node.op}() of a parameter, which has no derivative rule")
        slope = graph.operand(partial(node, *node.args))
        # "scale" is a product in which 0 beats infinity: sqrt(k t) has an infinite slope at
        # t = 0, but k does not move its argument there.
        plain = node.op in ("multiply", "square") or "constant" in (slope.op, change.op)
        terms.append(slope * change if plain else _call("scale", slope, change))
    return reduce(add, terms)


def _through_structure(node: Node, incoming: list[Tangent]) -> Node:
    graph, args = node.graph, node.args
    changes = [graph.spread(d or 0, arg.extent) for d, arg in zip(incoming, args, strict=True)]

    def repeated(*new_args: Node) -> Node:
        return graph.node(node.op, *new_args, extent=node.extent)

    def total(array: Node) -> Node:
        return graph.node("sum", array)

    match node.op:
        case "join":
            return repeated(*changes)
        case "combine":
            (a, v, stride), (da, dv, _) = args, changes
            terms = (repeated(da, v, stride), repeated(a, dv, stride))
            return reduce(add, [term for term, d in zip(terms, incoming, strict=False) if d])
        case "amax":
            largest = _call("equal", args[0], node)
            return total(_call("where", largest, changes[0], 0)) / total(largest)
        case "prod":
            # Each term is the product of the other elements, which must survive a zero.
            zero = _call("equal", args[0], 0)
            zeros, nonzero = total(zero), _call("where", zero, 1, args[0])
            share = _call("equal", zeros, zero) / nonzero
            return repeated(nonzero) * total(share * changes[0])
        case _:  # linear in the first argument; any others are positions
            return repeated(changes[0], *args[1:])


def jacobian(output: Node, parameters: int) -> list[Node]:
    """Return the derivative of `output` in each parameter, or one node that stands for them all.

    A function that treats its parameters as a vector gets the single node, which depends on the
    leaf "direction". Its code is then the same size for 200 parameters as for 2.
    """
    graph = output.graph
    nodes = ancestry([output])
    leaves = [node for node in nodes if node.op in ("parameter", "parameters")]
    # So does a long list of equations, for which each derivative would be another such list.
    listed = sum(len(node.args) for node in nodes if node.op == "join") * parameters
    if listed <= _MAX_LISTED_DERIVATIVES and all(leaf.op == "parameter" for leaf in leaves):
        one = graph.operand(1)
        seeds = [{graph.node("parameter", detail=j): one} for j in range(parameters)]
    else:
        direction = graph.node("direction")
        seeds = [{leaf: _call("equal", _numbering(leaf), direction) for leaf in leaves}]
    return [tangent(output, seed) or graph.operand(0) for seed in seeds]


def _numbering(leaf: Node) -> Node:
    """The place in the parameter vector of each element of a leaf."""
    first = leaf.graph.operand(leaf.detail)
    return leaf.graph.node("position", extent=leaf.extent) + first if leaf.extent else first
