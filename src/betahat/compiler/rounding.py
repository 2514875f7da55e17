"""A running bound on the rounding error of a graph, as another graph.

Each operation may be wrong by a unit roundoff of its result, and passes on the errors of its
arguments in proportion to the size of its derivatives (Higham, *Accuracy and Stability of
Numerical Algorithms*, section 3.3). The parameters count as rounded, and the data as exact.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, reduce
from operator import add

from betahat.compiler import entries
from betahat.compiler.derivatives import PARAMETER_LEAVES
from betahat.compiler.factoring import total
from betahat.compiler.graph import STRUCTURE, Node, ancestry
from betahat.compiler.partials import STEPWISE, call, reduction_slope, slope
from betahat.compiler.routine import Code, Routine, vector_width
from betahat.compiler.tape import Step, UntraceableError, to_graph

_EXACT = frozenset({"negative", "absolute"})


class BoundedRoutine(Routine):
    """A routine with a second `Code`, whose `rows` writes the bounds and then the values."""

    def __init__(self, steps: Sequence[Step], output: int, extents: int, width: int) -> None:
        super().__init__(steps, output, extents, width)
        value = to_graph(steps, output)
        signature = self.signature._replace(parameters=1)
        code = Code(entries.Rows(value, [rounding_error(value)], signature, width))
        self.addresses = self.prepare, self.rows, code.addresses["prepare"], code.addresses["rows"]
        own_cells = self.scratch_cells
        self.scratch_cells = lambda sizes: max(own_cells(sizes), code.scratch_cells(sizes))


@lru_cache(maxsize=256)
def bounded_routine_for(steps: tuple[Step, ...], output: int, extents: int) -> Routine | str:
    """Return the routine for a tape's structure, or the construct that prevents one."""
    try:
        return BoundedRoutine(steps, output, extents, vector_width())
    except UntraceableError as error:
        return str(error)


def rounding_error(output: Node) -> Node:
    """Return the bound, in units of the roundoff."""
    errors: dict[Node, Node] = {}
    for node in ancestry([output]):
        incoming = [errors.get(arg) for arg in node.args]
        if node.op in PARAMETER_LEAVES:
            errors[node] = _size(node)
        elif node.op not in STEPWISE and any(incoming):
            rule = _through_structure if node.op in STRUCTURE else _through_elementwise
            errors[node] = rule(node, incoming)
    return errors.get(output) or output.graph.operand(0)


def _size(node: Node) -> Node:
    return node.graph.operand(abs(node.detail)) if node.op == "constant" else call("absolute", node)


def _through_elementwise(node: Node, incoming: list[Node | None]) -> Node:
    if node.op == "where":
        return call("where", node.args[0], incoming[1] or 0, incoming[2] or 0)
    if node.op in _EXACT and incoming[0]:
        return incoming[0]
    terms = [_size(node)]
    for position, error in enumerate(incoming):
        if error:
            gain = _size(slope(node, position))
            terms.append(gain * error if gain.op == "constant" else call("scale", gain, error))
    return reduce(add, terms)


def _through_structure(node: Node, incoming: list[Node | None]) -> Node:
    graph, args = node.graph, node.args
    errors = [graph.spread(e or 0, arg.extent) for e, arg in zip(incoming, args, strict=True)]

    def repeated(*new_args: Node) -> Node:
        return graph.node(node.op, *new_args, extent=node.extent)

    match node.op:
        case "join":
            return repeated(*errors)
        case "sum" | "cumsum":
            return repeated(errors[0] + _size(args[0]))
        case "amax" | "prod":
            return total(call("scale", _size(reduction_slope(node)), errors[0]), args[0].extent)
        case "combine":
            a, v = _size(args[0]), _size(args[1])
            terms = repeated(errors[0] + a, v, args[2]), repeated(a, errors[1] + v, args[2])
            return reduce(add, [term for term, e in zip(terms, incoming, strict=False) if e])
        case _:  # it moves the elements of its first argument
            return repeated(errors[0], *args[1:])
