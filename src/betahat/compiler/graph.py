"""The expression graph: plain data, with common subexpressions shared.

Every value is a float64 scalar or a flat float64 array; truth values are 0 and 1. An array's
*extent* is the number of its length in a table given at run time, so one graph serves data of any
size. Extent 0 means a scalar.

Leaves
    parameter, number         a scalar input, by its position
    constant                  a scalar fixed in the code
    column                    an array of data, by its position
    parameters                a run of the parameter vector, by its offset
    direction                 the parameter whose derivative is being taken
    position                  the array 0, 1, 2, ...
    size                      the length of an extent
Structure
    spread(s)                 copies of a scalar
    slice(a, offset)          a[offset:]
    take(a, index)            a[index]
    join(a, b, ...)           concatenation
    cumsum(a)                 running totals
    combine(a, v, stride)     out[i] = sum_k v[k] a[k stride + i]: matrix products and convolutions
    rank(table, x)            how many entries of a sorted table are at most x
    sum, prod, amax           reductions to a scalar
Their transposes, which only gradients hold
    shift(a, offset)          out[i] = a[i - offset], and 0 outside a
    scatter(a, index)         out[j] = the sum of a[i] where index[i] = j
    dots(a, w, stride)        out[k] = sum_i w[i] a[k stride + i]
    outer(w, v, stride)       out[k stride + i] = the sum of v[k] w[i]

Any other operation is elementwise, and is named after its NumPy or SciPy ufunc.
"""

from __future__ import annotations

from collections.abc import Iterable

REDUCTIONS = frozenset({"sum", "prod", "amax"})
BILINEAR = frozenset({"combine", "dots", "outer"})
MOVES = frozenset({"spread", "slice", "shift", "take", "scatter", "join"})
STRUCTURE = REDUCTIONS | BILINEAR | MOVES | {"cumsum", "rank"}


class Node:
    """One value in a graph. Arithmetic on nodes adds nodes."""

    __slots__ = ("args", "detail", "extent", "graph", "op", "order")

    def __init__(
        self, graph: Graph, op: str, args: tuple[Node, ...], extent: int, detail: float
    ) -> None:
        self.graph = graph
        self.op = op
        self.args = args
        self.extent = extent
        self.detail = detail
        self.order = len(graph)

    def equals(self, value: float) -> bool:
        """Whether this is the given constant."""
        return self.op == "constant" and self.detail == value

    def with_args(self, *args: Node) -> Node:
        """Return the same operation, with the same extent, on other arguments."""
        return self.graph.node(self.op, *args, extent=self.extent)

    def __add__(self, other: Operand) -> Node:
        return self.graph.apply("add", self, other)

    def __sub__(self, other: Operand) -> Node:
        return self.graph.apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> Node:
        return self.graph.apply("subtract", other, self)

    def __mul__(self, other: Operand) -> Node:
        factor = self.graph.operand(other)
        for left, right in ((self, factor), (factor, self)):
            if left.equals(1):
                return right
            if left.equals(-1):
                return -right
        return self.graph.apply("multiply", self, factor)

    def __truediv__(self, other: Operand) -> Node:
        return self.graph.apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Node:
        return self.graph.apply("divide", other, self)

    def __neg__(self) -> Node:
        if self.op == "constant":
            return self.graph.operand(-self.detail)
        return self.args[0] if self.op == "negative" else self.graph.apply("negative", self)

    __radd__ = __add__
    __rmul__ = __mul__


Operand = Node | float


class Graph:
    """Makes nodes, and hands back the existing one when asked for the same thing twice."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[object, ...], Node] = {}

    def __len__(self) -> int:
        return len(self._nodes)

    def node(self, op: str, *args: Node, extent: int = 0, detail: float = 0) -> Node:
        """Return the node with this operation, arguments and extent."""
        key = (op, args, extent, detail)
        if key not in self._nodes:
            self._nodes[key] = Node(self, op, args, extent, detail)
        return self._nodes[key]

    def operand(self, value: Operand) -> Node:
        """Return a node as it is, and a number as a constant."""
        return value if isinstance(value, Node) else self.node("constant", detail=float(value))

    def apply(self, op: str, *operands: Operand) -> Node:
        """Return an elementwise operation on scalars and on arrays of one extent."""
        args = [self.operand(operand) for operand in operands]
        return self.node(op, *args, extent=max(arg.extent for arg in args))

    def size(self, extent: int) -> Node:
        """Return the number of elements in a value of this extent."""
        return self.node("size", detail=extent) if extent else self.operand(1)

    def spread(self, value: Operand, extent: int) -> Node:
        """Return `value` with the given extent, repeating it if it is a scalar."""
        node = self.operand(value)
        return node if node.extent == extent else self.node("spread", node, extent=extent)


def ancestry(outputs: Iterable[Node]) -> list[Node]:
    """Return the outputs and all that they depend on, each node after its arguments."""
    found = set(outputs)
    pending = list(found)
    while pending:
        for arg in pending.pop().args:
            if arg not in found:
                found.add(arg)
                pending.append(arg)
    return sorted(found, key=lambda node: node.order)
