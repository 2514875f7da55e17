"""Products and sums with their scalar factors drawn out, so that loops over rows do less.

The derivatives of a sum over rows are then a few plain sums, such as those of z and z^2, which one
loop finds together. Products are by "scale", in which 0 beats infinity and NaN.
"""

from __future__ import annotations

from betahat.compiler.graph import Node


def _times(a: Node, b: Node) -> Node:
    if a.op == b.op == "constant":
        return a.graph.operand(a.detail * b.detail)
    if "constant" in (a.op, b.op):
        return a * b
    return a.graph.apply("scale", *sorted((a, b), key=lambda node: node.order))


def _factors(node: Node) -> tuple[Node, Node]:
    """Return a scalar, and an array or else 1, whose product is `node`."""
    scalar = node.graph.operand(1)
    while node.extent:
        if node.op == "negative":
            scalar, node = -scalar, node.args[0]
        elif node.op == "spread":
            node = node.args[0]
        elif node.op in ("multiply", "scale") and not all(arg.extent for arg in node.args):
            factor, node = sorted(node.args, key=lambda arg: arg.extent)
            scalar = _times(scalar, factor)
        else:
            return scalar, node
    return _times(scalar, node), node.graph.operand(1)


def product(a: Node, b: Node) -> Node:
    """Return a b, as one scalar times one array."""
    scalars, arrays = zip(_factors(a), _factors(b), strict=True)
    return _times(_times(*scalars), _times(*arrays))


def total(terms: Node, extent: int) -> Node:
    """Return the sum of so many terms. If `terms` is a scalar, they are all the same."""
    graph = terms.graph
    scalar, array = _factors(terms)
    return _times(scalar, graph.node("sum", array) if array.extent else graph.size(extent))
