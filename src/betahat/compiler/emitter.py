"""Write the stages of a schedule as LLVM IR. `entries` makes whole functions of them.

Every function begins with the arguments (inputs, parameters, scratch). `inputs` is a run of
eight-byte cells: the length of each extent, the address of each column, then the numbers. Loads are
masked at the end of an array and most stores are not, so every stored array is padded to a whole
number of vectors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import add, mul
from typing import NamedTuple

from betahat.compiler import elementwise, whole_arrays
from betahat.compiler.graph import REDUCTIONS, Node
from betahat.compiler.ir import INTEGER, POINTER, VOID, Function, Module, Type, Value, Variable
from betahat.compiler.schedule import INPUTS, Schedule, Stage, loop_extent
from betahat.compiler.whole_arrays import Span, vectors

#: Stored arrays are padded to a multiple of the widest vector.
PADDING = 8

_REDUCERS: dict[str, tuple[float, Callable[[Value, Value], Value]]] = {
    "sum": (0, add),
    "prod": (1, mul),
    "amax": (-math.inf, lambda a, b: a.intrinsic("maximum", b)),
}


class Signature(NamedTuple):
    """How many inputs of each kind a graph takes."""

    parameters: int
    extents: int
    columns: int


class Emitter:
    """Builds `module`. Its scratch memory holds `scalar_cells` scalars, then the stored arrays."""

    scalar_cells = 0

    def __init__(self, outputs: Sequence[Node], signature: Signature, width: int) -> None:
        self.module = Module()
        self.schedule = Schedule(outputs)
        self._signature, self._width = signature, width

    def _begin(self, name: str, *extra: Type) -> list[Value]:
        """Start a function, find its memory, and return its arguments after the first three."""
        self._function = Function(self.module, name, VOID, POINTER, POINTER, POINTER, *extra)
        self._inputs, self._parameters, self._scratch, *arguments = self._function.arguments
        extents = self._signature.extents
        self._sizes = [self._inputs.at(e).load(INTEGER) for e in range(extents)]
        self._columns = [
            self._inputs.at(extents + c).load(POINTER) for c in range(self._signature.columns)
        ]
        self._scalars: dict[Node, Value] = {}
        self._filled: set[Node] = set()
        self._arrays: dict[Node, Value] = {}
        free = self._scratch.at(self.scalar_cells)
        for node in self.schedule.stored:
            self._arrays[node] = free
            free = free.at((self._sizes[node.extent] + (PADDING - 1)) & -PADDING)
        return arguments

    def _run(self, stages: list[Stage]) -> None:
        for stage in stages:
            node = stage[0]
            if loop_extent(node):
                self._write_loop(stage)
            elif node.extent:
                self._fill(node)
            elif node.op != "constant":
                self._scalars[node] = self._compute_scalar(node)
            self._filled.update(node for node in stage if node.extent)

    @contextmanager
    def _each_direction(self) -> Iterator[Value]:
        """Loop over the parameters, having computed what depends on the direction."""
        count = self._function.constant(INTEGER, self._signature.parameters)
        with self._function.loop(count) as self._direction:
            self._run(self.schedule.per_direction)
            yield self._direction

    def _fill(self, node: Node) -> None:
        """Write an operation on whole arrays."""
        out, *args = (self._span(n) if n.extent else self._scalar(n) for n in (node, *node.args))
        whole_arrays.OPERATIONS[node.op](self._width, out, *args)

    def _address(self, node: Node) -> Value:
        """Return a pointer to the elements of an array that is in memory."""
        if node.op == "column":
            return self._columns[int(node.detail)]
        return self._parameters.at(int(node.detail)) if node.op in INPUTS else self._arrays[node]

    def _span(self, node: Node) -> Span:
        return Span(self._address(node), self._sizes[node.extent])

    def _scalar(self, node: Node, width: int = 1) -> Value:
        if node.op == "constant":
            return self._function.constant(Type("double", width), node.detail)
        return self._scalars[node].splat(width)

    def _integer(self, node: Node) -> Value:
        return self._scalar(node).cast("fptosi", "i64")

    def _compute_scalar(self, node: Node) -> Value:
        match node.op:
            case "parameter":
                return self._parameters.at(int(node.detail)).load()
            case "number":
                before = self._signature.extents + self._signature.columns
                return self._inputs.at(before + int(node.detail)).load()
            case "direction":
                return self._direction.cast("sitofp", "double")
            case "size":
                return self._sizes[int(node.detail)].cast("sitofp", "double")
            case "spread":
                return self._scalar(node.args[0])
            case "take":
                return self._span(node.args[0]).element(self._scalar(node.args[1])).load()
            case "rank":
                return self._rank(node.args[0], self._scalar(node.args[1]))
            case _:
                return elementwise.emit(node.op, *map(self._scalar, node.args))

    @contextmanager
    def _vector_loop(
        self, count: Value, first: Value | None = None
    ) -> Iterator[tuple[Value, Callable[[Node], Value]]]:
        """Loop over vectors of elements. Yields the offset, and a function for a node's lanes."""
        known: dict[Node, Value] = {}

        def lanes(target: Node) -> Value:
            pending = [target]
            while pending:  # depth first, which keeps few values alive, and without recursion
                node = pending[-1]
                needed = [arg for arg in self._lane_arguments(node) if arg not in known]
                if needed:
                    pending.extend(reversed(needed))
                elif pending.pop() not in known:
                    args = [known[arg] for arg in self._lane_arguments(node)]
                    known[node] = self._compute_lanes(node, args, index)
            return known[target]

        with vectors(count, self._width) as (i, self._mask):
            index = i + first if first else i
            yield i, lanes

    def _lane_arguments(self, node: Node) -> tuple[Node, ...]:
        """Return the arguments whose lanes are needed to compute a node's."""
        if not node.extent or node in self._filled or node.op in ("slice", "shift"):
            return ()
        return node.args[1:] if node.op in ("take", "rank") else node.args

    def _compute_lanes(self, node: Node, args: list[Value], index: Value) -> Value:
        if not node.extent:
            return self._scalar(node, self._width)
        if node in self._filled or node.op in INPUTS:
            return self._address(node).at(index).load_where(self._mask)
        match node.op:
            case "spread":
                return args[0]
            case "position":
                lane_numbers = self._function.lane_numbers(self._width)
                return (lane_numbers + index).cast("sitofp", "double")
            case "slice":
                source, offset = node.args
                return (
                    self._address(source).at(index + self._integer(offset)).load_where(self._mask)
                )
            case "shift":
                source, first = node.args[0], index - self._integer(node.args[1])
                places = self._function.lane_numbers(self._width) + first
                inside = (places >= 0) & (places < self._sizes[source.extent])
                return inside.select(self._address(source).at(first).load_where(inside), 0)
            case "take":
                return self._span(node.args[0]).element(args[0]).load_where(self._mask)
            case "rank":
                return self._rank(node.args[0], args[0])
            case _:
                return elementwise.emit(node.op, *args)

    def _write_loop(self, stage: Stage) -> None:
        """Store some arrays and reduce others, in one pass."""
        vector = Type("double", self._width)
        totals = {
            node: Variable(self._function.constant(vector, _REDUCERS[node.op][0]))
            for node in stage
            if node.op in REDUCTIONS
        }
        with self._vector_loop(self._sizes[loop_extent(stage[0])]) as (i, lanes):
            for node in stage:
                if node in totals:
                    neutral, merge = _REDUCERS[node.op]
                    terms = self._mask.select(lanes(node.args[0]), neutral)
                    totals[node].set(merge(totals[node].get(), terms))
                else:
                    self._arrays[node].at(i).store(lanes(node))
        for node, total in totals.items():
            parts = map(total.get().lane, range(self._width))
            self._scalars[node] = reduce(_REDUCERS[node.op][1], parts)

    def _rank(self, table: Node, x: Value) -> Value:
        """Count the entries of `table` that are at most x, by bisecting in all lanes together."""
        width = x.type.width

        def passes(position: Value) -> Value:
            pointer = self._address(table).at(position)
            return (pointer.load() if width == 1 else pointer.load_where(self._mask)) <= x

        low = Variable(self._function.constant(Type("i64", width), 0))
        span = Variable(self._sizes[table.extent])
        with self._function.repeat_while(lambda: span.get() > 1):
            half = span.get() >> 1
            middle = low.get() + half
            low.set(passes(middle).select(middle, low.get()))
            span.set(span.get() - half)
        return low.get().cast("sitofp", "double") + passes(low.get()).select(1, 0)
