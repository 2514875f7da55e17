"""Forward mode: the chain rule from the leaves to the outputs, as a graph rewrite."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import compress
from operator import add

from betahat.compiler.factoring import total
from betahat.compiler.graph import MOVES, STRUCTURE, Node, ancestry
from betahat.compiler.partials import STEPWISE, call, reduction_slope, slope

PARAMETER_LEAVES = ("parameter", "parameters")
_MAX_LISTED_DERIVATIVES = 400

Tangent = Node | None  # None is a derivative known to be zero
#: The change in a node, from those in its arguments.
Rule = Callable[[Node, list[Tangent]], Node]


def tangents(outputs: Sequence[Node], seeds: Mapping[Node, Node]) -> list[Tangent]:
    """Return the derivatives of the outputs, given those of some leaves.

    A result is a scalar if it is the same for every element.
    """
    return carried_forward(outputs, seeds, _through_elementwise, _through_structure)


def carried_forward(
    outputs: Sequence[Node], seeds: Mapping[Node, Node], elementwise: Rule, structure: Rule
) -> list[Tangent]:
    """Carry changes in some leaves to the outputs, by a rule for each kind of arithmetic.

    An operation that only selects or moves values does the same to their changes.
    """
    found: dict[Node, Tangent] = dict(seeds)
    for node in ancestry(outputs):
        incoming = [found.get(arg) for arg in node.args]
        if node.op in STEPWISE or not any(incoming):
            continue
        if node.op == "where":  # not a product, so that a NaN in the branch not taken stays there
            found[node] = call("where", node.args[0], incoming[1] or 0, incoming[2] or 0)
        elif node.op == "join":
            found[node] = node.with_args(*in_full(node, incoming))
        elif node.op in MOVES:  # any other arguments are positions
            found[node] = node.with_args(in_full(node, incoming)[0], *node.args[1:])
        else:
            found[node] = (structure if node.op in STRUCTURE else elementwise)(node, incoming)
    return [found.get(output) for output in outputs]


def in_full(node: Node, incoming: list[Tangent]) -> list[Node]:
    """Return the changes in a node's arguments, each with the extent of its argument."""
    pairs = zip(incoming, node.args, strict=True)
    return [node.graph.spread(change or 0, arg.extent) for change, arg in pairs]


def _through_elementwise(node: Node, incoming: list[Tangent]) -> Node:
    terms = []
    for position, change in enumerate(incoming):
        if change is None:
            continue
        partial = slope(node, position)
        # "scale" is a product in which 0 beats infinity: sqrt(k t) has an infinite slope at
        # t = 0, but k does not move its argument there.
        plain = node.op in ("multiply", "square") or "constant" in (partial.op, change.op)
        terms.append(partial * change if plain else call("scale", partial, change))
    return reduce(add, terms)


def _through_structure(node: Node, incoming: list[Tangent]) -> Node:
    first, extent = incoming[0] or node.graph.operand(0), node.args[0].extent
    match node.op:
        case "sum":
            return total(first, extent)
        case "amax" | "prod":
            return total(call("scale", reduction_slope(node), first), extent)
        case "cumsum":
            return node.with_args(*in_full(node, incoming))
        case _:  # bilinear
            (a, v, stride), (da, dv, _) = node.args, in_full(node, incoming)
            terms = node.with_args(da, v, stride), node.with_args(a, dv, stride)
            return reduce(add, compress(terms, incoming))


def jacobian(output: Node, parameters: int) -> list[Node]:
    """Return the derivative of `output` in each parameter, or one node that stands for them all.

    A function that treats its parameters as a vector gets the single node, which depends on the
    leaf "direction". Its code is then the same size for 200 parameters as for 2.
    """
    graph = output.graph
    nodes = ancestry([output])
    leaves = [node for node in nodes if node.op in PARAMETER_LEAVES]
    # So does a long list of equations, for which each derivative would be another such list.
    listed = sum(len(node.args) for node in nodes if node.op == "join") * parameters
    if listed <= _MAX_LISTED_DERIVATIVES and all(leaf.op == "parameter" for leaf in leaves):
        one = graph.operand(1)
        seeds = [{graph.node("parameter", detail=j): one} for j in range(parameters)]
    else:
        seeds = [along_direction(leaves)]
    return [tangents([output], seed)[0] or graph.operand(0) for seed in seeds]


def along_direction(leaves: Sequence[Node]) -> dict[Node, Node]:
    """Return the seeds for a derivative in the parameter that the leaf "direction" names."""
    return {leaf: call("equal", _numbering(leaf), leaf.graph.node("direction")) for leaf in leaves}


def _numbering(leaf: Node) -> Node:
    """The place in the parameter vector of each element of a leaf."""
    first = leaf.graph.operand(leaf.detail)
    return leaf.graph.node("position", extent=leaf.extent) + first if leaf.extent else first
