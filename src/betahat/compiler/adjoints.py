"""Reverse mode: the gradient of a scalar in one sweep back through its graph, and its Hessian.

A node's *adjoint* is the derivative of the scalar in that node. The adjoint of an array is a
scalar where it is the same for every element. Griewank and Walther (2008), chapters 3 and 5.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from betahat.compiler.derivatives import PARAMETER_LEAVES, along_direction, tangents
from betahat.compiler.factoring import product, total
from betahat.compiler.graph import STRUCTURE, Node, ancestry
from betahat.compiler.partials import STEPWISE, call, reduction_slope, slope

#: A Hessian is written out entry by entry, and so takes one pass over the data and not one for
#: each parameter, while the parameters times the nodes of the gradient are no more than this.
_MAX_LISTED = 3000

#: The adjoint of each leaf that holds parameters. Leaves may overlap, and then their parts add.
Gradient = dict[Node, Node]


class Hessian(NamedTuple):
    """Second derivatives, in one of two forms. The other is empty.

    Attributes:
        entries: those of the lower triangle that are not zero, by row and column.
        row: the derivative of the gradient in the parameter that the leaf "direction" names.
    """

    entries: dict[tuple[int, int], Node]
    row: Gradient


def gradient(output: Node) -> Gradient:
    """Return the gradient of a scalar."""
    active: dict[Node, None] = {}  # an ordered set
    for node in ancestry([output]):
        moves = node.op not in STEPWISE and any(arg in active for arg in node.args)
        if moves or node.op in PARAMETER_LEAVES:
            active[node] = None
    adjoints = {output: output.graph.operand(1)}
    for node in filter(adjoints.__contains__, reversed(active)):
        rule = _through_structure if node.op in STRUCTURE else _through_elementwise
        for arg, share in rule(node, adjoints[node], active):
            adjoints[arg] = adjoints[arg] + share if arg in adjoints else share
    return {leaf: adjoints[leaf] for leaf in adjoints if leaf.op in PARAMETER_LEAVES}


Shares = Iterator[tuple[Node, Node]]


def _through_elementwise(node: Node, adjoint: Node, active: dict[Node, None]) -> Shares:
    for position, arg in enumerate(node.args):
        if arg not in active:
            continue
        if node.op != "where":
            share = product(adjoint, slope(node, position))
        elif position:
            share = call("where", node.args[0], *((adjoint, 0) if position == 1 else (0, adjoint)))
        else:
            continue
        yield arg, share if arg.extent else total(share, node.extent)


def _through_structure(node: Node, adjoint: Node, active: dict[Node, None]) -> Shares:
    graph, first = node.graph, node.args[0]
    whole = graph.spread(adjoint, node.extent)

    def like(arg: Node, op: str, *args: Node) -> Node:
        return graph.node(op, *args, extent=arg.extent)

    if node.op == "join":
        offset = graph.operand(0)
        for part in node.args:
            if part in active:
                op = "slice" if part.extent else "take"
                yield part, like(part, op, adjoint, offset) if adjoint.extent else adjoint
            constant = offset.op == "constant" and not part.extent
            offset = (
                graph.operand(offset.detail + 1) if constant else offset + graph.size(part.extent)
            )
    elif node.op == "combine":
        _, weights, stride = node.args
        if first in active:
            yield first, like(first, "outer", whole, weights, stride)
        if weights in active:
            yield weights, like(weights, "dots", first, whole, stride)
    elif first in active:  # any other arguments are positions
        yield first, _transposed(node, adjoint)


def _transposed(node: Node, adjoint: Node) -> Node:
    """Return the adjoint of the first argument of a reduction or of a move."""
    graph, extent, rest = node.graph, node.args[0].extent, node.args[1:]
    whole, position = graph.spread(adjoint, node.extent), graph.node("position", extent=extent)

    def array(op: str, *args: Node) -> Node:
        return graph.node(op, *args, extent=extent)

    match node.op:
        case "sum":
            return adjoint
        case "amax" | "prod":
            return product(adjoint, reduction_slope(node))
        case "spread":
            return total(adjoint, node.extent)
        case "slice":
            return array("shift", whole, *rest)
        case "take" if node.extent:
            return array("scatter", whole, *rest)
        case "take":
            return call("where", call("equal", position, *rest), adjoint, 0)
        case _:  # running totals, from the far end
            backwards = graph.size(extent) - 1 - position
            return array("take", array("cumsum", array("take", whole, backwards)), backwards)


def hessian(slopes: Gradient) -> Hessian:
    """Differentiate a gradient, in forward mode."""
    leaves = sorted(slopes, key=lambda leaf: leaf.detail)
    outputs = [slopes[leaf] for leaf in leaves]
    if any(leaf.extent for leaf in leaves) or len(leaves) * len(ancestry(outputs)) > _MAX_LISTED:
        changes = zip(leaves, tangents(outputs, along_direction(leaves)), strict=True)
        return Hessian({}, {leaf: change for leaf, change in changes if change})
    entries = {}
    for j, leaf in enumerate(leaves):
        column = tangents(outputs[j:], {leaf: leaf.graph.operand(1)})
        for other, entry in zip(leaves[j:], column, strict=True):
            if entry:
                entries[int(other.detail), int(leaf.detail)] = entry
    return Hessian(entries, {})
