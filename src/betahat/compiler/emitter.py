"""Write a graph and its derivatives as two functions of LLVM IR.

    prepare(inputs, parameters, scratch)
    rows(inputs, parameters, scratch, first, count, out, stride)

`prepare` does what all rows share: scalars, reductions and stored arrays. `rows` then writes, for
`count` rows from `first`, the derivative in parameter j at out[j stride:], and after those the
value. `inputs` is a run of eight-byte cells: the length of each extent, the address of each
column, then the numbers. Loads are masked at the end of an array and stores are not, so `stride`
and every stored array are padded to a whole number of vectors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import add, mul
from typing import NamedTuple

from betahat.compiler import elementwise
from betahat.compiler.graph import REDUCTIONS, Node
from betahat.compiler.ir import INTEGER, POINTER, VOID, Function, Module, Type, Value, Variable
from betahat.compiler.schedule import INPUTS, Schedule, Stage, loop_extent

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

    def __init__(
        self, value: Node, derivatives: Sequence[Node], signature: Signature, width: int
    ) -> None:
        self.module = Module()
        self.schedule = Schedule([value, *derivatives])
        self._signature, self._width = signature, width
        shared = [node for stage in self.schedule.once for node in stage if not node.extent]
        self._cells = {node: i for i, node in enumerate(n for n in shared if n.op != "constant")}
        self.scalar_cells = -(-len(self._cells) // PADDING) * PADDING
        self._write_prepare()
        self._write_rows(value, derivatives)

    def _write_prepare(self) -> None:
        self._begin("prepare")
        self._run(self.schedule.once)
        for node, cell in self._cells.items():
            self._scratch.at(cell).store(self._scalars[node])
        self._function.finish()

    def _write_rows(self, value: Node, derivatives: Sequence[Node]) -> None:
        first, count, out, stride = self._begin("rows", INTEGER, INTEGER, POINTER, INTEGER)
        self._scalars = {node: self._scratch.at(cell).load() for node, cell in self._cells.items()}
        parameters = self._function.constant(INTEGER, self._signature.parameters)

        def write(targets: list[tuple[Node, Value]]) -> None:
            with self._vector_loop(count, first) as (i, lanes):
                for node, pointer in targets:
                    pointer.at(i).store(lanes(node))

        value_target = (value, out.at(stride * parameters))
        if len(derivatives) == self._signature.parameters and not self.schedule.per_direction:
            write([value_target, *((d, out.at(stride * j)) for j, d in enumerate(derivatives))])
        else:
            write([value_target])
            with self._function.loop(parameters) as self._direction:
                self._run(self.schedule.per_direction)
                write([(derivatives[0], out.at(stride * self._direction))])
        self._function.finish()

    def _begin(self, name: str, *extra: Type) -> list[Value]:
        """Start a function, find its memory, and return its arguments after the first three."""
        self._function = Function(self.module, name, VOID, POINTER, POINTER, POINTER, *extra)
        self._inputs, self._parameters, self._scratch, *arguments = self._function.arguments
        extents = self._signature.extents
        self._sizes = [self._inputs.at(e).load(INTEGER) for e in range(extents)]
        self._columns = [
            self._inputs.at(extents + c).load(POINTER) for c in range(self._signature.columns)
        ]
        self._scalars = {}
        self._filled = {node for node in self.schedule.stored if name == "rows"}
        self._filled -= self.schedule.directed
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
                {"join": self._join, "cumsum": self._cumsum, "combine": self._combine}[node.op](
                    node
                )
            elif node.op != "constant":
                self._scalars[node] = self._compute_scalar(node)
            self._filled.update(node for node in stage if node.extent)

    def _address(self, node: Node) -> Value:
        """Return a pointer to the elements of an array that is in memory."""
        if node.op == "column":
            return self._columns[int(node.detail)]
        return self._parameters.at(int(node.detail)) if node.op in INPUTS else self._arrays[node]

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
            case "take":
                return self._element_address(node.args[0], self._scalar(node.args[1])).load()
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

        with self._function.loop(count, self._width) as i:
            index = i + first if first else i
            self._mask = self._function.lane_numbers(self._width) < count - i
            yield i, lanes

    def _lane_arguments(self, node: Node) -> tuple[Node, ...]:
        """Return the arguments whose lanes are needed to compute a node's."""
        if not node.extent or node in self._filled or node.op == "slice":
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
            case "take":
                return self._element_address(node.args[0], args[0]).load_where(self._mask)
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

    def _element_address(self, array: Node, position: Value) -> Value:
        """Return where array[position] is. The position may be NaN, so it is forced into range."""
        size = self._sizes[array.extent].cast("sitofp", "double")
        inside = ((position >= 0) & (position < size)).select(position, 0)
        return self._address(array).at(inside.cast("fptosi", "i64"))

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

    def _join(self, node: Node) -> None:
        end = self._arrays[node]
        for part in node.args:
            size = self._sizes[part.extent] if part.extent else 1
            if isinstance(size, Value):
                arguments = (
                    end,
                    self._address(part),
                    size * 8,
                    self._function.constant(Type("i1"), 0),
                )
                self._function.call(VOID, "llvm.memcpy.p0.p0.i64", *arguments)
            else:
                end.store(self._scalar(part))
            end = end.at(size)

    def _cumsum(self, node: Node) -> None:
        total = Variable(self._function.constant(Type("double"), 0))
        with self._function.loop(self._sizes[node.extent]) as i:
            total.set(total.get() + self._address(node.args[0]).at(i).load())
            self._arrays[node].at(i).store(total.get())

    def _combine(self, node: Node) -> None:
        matrix, weights, stride = node.args
        function, out, size = self._function, self._arrays[node], self._sizes[node.extent]
        vector = Type("double", self._width)
        with function.loop(size, self._width) as i:
            out.at(i).store(function.constant(vector, 0))
        with function.loop(self._sizes[weights.extent]) as k:
            weight = self._address(weights).at(k).load()
            row = self._address(matrix).at(k * self._integer(stride))
            # A derivative in one direction is mostly zeros, and skipping them keeps the whole
            # Jacobian of a matrix product as cheap as one product.
            with function.when(weight.differs(0)), self._vector_loop(size) as (i, _):
                terms = row.at(i).load_where(self._mask)
                out.at(i).store(terms.intrinsic("fmuladd", weight, out.at(i).load(vector)))
