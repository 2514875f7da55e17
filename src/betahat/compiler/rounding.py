"""A running bound on the rounding error of a graph, as another graph.

Each operation may be wrong by a unit roundoff of its result, and passes on the errors of its
arguments in proportion to the size of its derivatives (Higham, *Accuracy and Stability of
Numerical Algorithms*, section 3.3). The parameters count as rounded, and the data as exact.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import compress
from operator import add

from betahat.compiler import entries
from betahat.compiler.derivatives import PARAMETER_LEAVES, Tangent, carried_forward, in_full
from betahat.compiler.factoring import total
from betahat.compiler.graph import Node, ancestry
from betahat.compiler.partials import call, reduction_slope, slope
from betahat.compiler.routine import Routine
from betahat.compiler.tape import Step

_EXACT = frozenset({"negative", "absolute"})


class BoundedRoutine(Routine):
    """A routine with more code, whose `rows` writes the bounds and then the values.

    Attributes:
        bounds: the addresses of that code's `prepare` and `rows`.
    """

    def __init__(self, steps: Sequence[Step], output: int, extents: int, width: int) -> None:
        super().__init__(steps, output, extents, width)
        signature = self.signature._replace(parameters=1)
        emitter = entries.Rows(self.value, [rounding_error(self.value)], signature, width)
        code = self.code.add(emitter)
        self.bounds = code["prepare"], code["rows"]


def rounding_error(output: Node) -> Node:
    """Return the bound, in units of the roundoff."""
    seeds = {leaf: _size(leaf) for leaf in ancestry([output]) if leaf.op in PARAMETER_LEAVES}
    (bound,) = carried_forward([output], seeds, _through_elementwise, _through_structure)
    return bound or output.graph.operand(0)


def _size(node: Node) -> Node:
    return node.graph.operand(abs(node.detail)) if node.op == "constant" else call("absolute", node)


def _through_elementwise(node: Node, incoming: list[Tangent]) -> Node:
    if node.op in _EXACT and incoming[0]:
        return incoming[0]
    terms = [_size(node)]
    for position, error in enumerate(incoming):
        if error:
            gain = _size(slope(node, position))
            terms.append(gain * error if gain.op == "constant" else call("scale", gain, error))
    return reduce(add, terms)


def _through_structure(node: Node, incoming: list[Tangent]) -> Node:
    args, errors = node.args, in_full(node, incoming)
    match node.op:
        case "sum" | "cumsum":
            return node.with_args(errors[0] + _size(args[0]))
        case "amax" | "prod":
            return total(call("scale", _size(reduction_slope(node)), errors[0]), args[0].extent)
        case _:  # bilinear
            a, v, stride = _size(args[0]), _size(args[1]), args[2]
            terms = (
                node.with_args(errors[0] + a, v, stride),
                node.with_args(a, errors[1] + v, stride),
            )
            return reduce(add, compress(terms, incoming))
