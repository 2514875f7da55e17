"""Forward mode: the chain rule from the leaves to the outputs, as a graph rewrite."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add

from betahat.compiler.factoring import total
from betahat.compiler.graph import BILINEAR, STRUCTURE, Node, ancestry
from betahat.compiler.partials import STEPWISE, call, reduction_slope, slope

PARAMETER_LEAVES = ("parameter", "parameters")
_MAX_LISTED_DERIVATIVES = 400

Tangent = Node | None  # None is a derivative known to be zero


def tangents(outputs: Sequence[Node], seeds: Mapping[Node, Node]) -> list[Tangent]:
    """Return the derivatives of the outputs, given those of some leaves.

    A result is a scalar if it is the same for every element.
    """
    found: dict[Node, Tangent] = dict(seeds)
    for node in ancestry(outputs):
        incoming = [found.get(arg) for arg in node.args]
        if node.op not in STEPWISE and any(incoming):
            rule = _through_structure if node.op in STRUCTURE else _through_elementwise
            found[node] = rule(node, incoming)
    return [found.get(output) for output in outputs]


def _through_elementwise(node: Node, incoming: list[Tangent]) -> Node:
    if node.op == "where":
        # A selection, not a product, so that a NaN in the branch not taken stays there.
        return call("where", node.args[0], incoming[1] or 0, incoming[2] or 0)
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
    graph, args, first = node.graph, node.args, incoming[0] or node.graph.operand(0)
    changes = [graph.spread(d or 0, arg.extent) for d, arg in zip(incoming, args, strict=True)]

    def repeated(*new_args: Node) -> Node:
        return graph.node(node.op, *new_args, extent=node.extent)

    match node.op:
        case "join":
            return repeated(*changes)
        case "sum":
            return total(first, args[0].extent)
        case "amax" | "prod":
            return total(call("scale", reduction_slope(node), first), args[0].extent)
        case op if op in BILINEAR:
            (a, v, stride), (da, dv, _) = args, changes
            terms = (repeated(da, v, stride), repeated(a, dv, stride))
            return reduce(add, [term for term, d in zip(terms, incoming, strict=False) if d])
        case _:  # linear in the first argument; any others are positions
            return repeated(changes[0], *args[1:])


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
