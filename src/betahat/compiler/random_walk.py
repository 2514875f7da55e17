"""Random-walk Metropolis with a chain in each lane, for a density that is a graph of scalars.

    walk(inputs, lanes, block, count)

takes `count` steps, and writes each one's position and density to `block`. `lanes` has a vector for
each row named below; the position is followed by the density, and then by the columns of the upper
triangular factor of the steps. Each step waits on the one before, and the random numbers are made
in that time: by xoshiro256+ (Blackman and Vigna, 2021) and the method of Box and Muller (1958).
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

from betahat.compiler import elementwise
from betahat.compiler.floating import bits, from_bits, mad
from betahat.compiler.graph import STRUCTURE, Node, ancestry
from betahat.compiler.ir import INTEGER, POINTER, VOID, Function, Module, Type, Value, Variable
from betahat.compiler.routine import load, vector_width
from betahat.compiler.tape import PARAMETER, Step, to_graph

STREAM, ACCEPTED, UNDEFINED, POSITION = 0, 4, 5, 6

#: Larger problems would take longer to compile in lanes than most runs of them take.
_MAX_PARAMETERS, _MAX_NODES = 12, 300


class RandomWalk:
    """The function `walk`, ready to be called by address, and the shape of its `lanes`."""

    def __init__(self, nodes: Sequence[Node], size: int, first_number: int) -> None:
        self.width = vector_width()
        self.rows = POSITION + size + 1 + size * (size + 1) // 2
        self._nodes, self._first_number = nodes, first_number
        self._vector, module = Type("double", self.width), Module()
        self._function = Function(module, "walk", VOID, POINTER, POINTER, POINTER, INTEGER)
        self._write(size)
        self._engine, addresses = load(module)
        self.address = addresses["walk"]

    def _write(self, size: int) -> None:
        _, lanes, block, count = self._function.arguments
        cells = [lanes.at(row * self.width) for row in range(self.rows)]
        state = [Variable(cell.load(self._vector)) for cell in cells[: POSITION + size + 1]]
        *position, density = state[POSITION:]
        with self._function.loop(count) as i:
            factor = (cell.load(self._vector) for cell in cells[len(state) :])
            uniforms = _uniforms(state[STREAM:ACCEPTED])
            normals = list(islice(_normals(uniforms), size))
            trial = [x.get() for x in position]
            for j in range(size):
                for z in normals[: j + 1]:
                    trial[j] = mad(z, next(factor), trial[j])
            threshold = density.get() + elementwise.emit("log", next(uniforms))
            there = self._density(trial)
            defined = there < math.inf
            accept = defined & (there > threshold)
            state[ACCEPTED].set(state[ACCEPTED].get() + accept.select(1, 0))
            state[UNDEFINED].set(state[UNDEFINED].get() + defined.select(0, 1))
            for j, (old, new) in enumerate(zip(state[POSITION:], [*trial, there], strict=True)):
                old.set(accept.select(new, old.get()))
                block.at((i * (size + 1) + j) * self.width).store(old.get())
        for variable, cell in zip(state, cells, strict=False):
            cell.store(variable.get())
        self._function.finish()

    def _density(self, point: list[Value]) -> Value:
        inputs = self._function.arguments[0]
        values: dict[Node, Value] = {}
        for node in self._nodes:
            match node.op:
                case "parameter":
                    value = point[int(node.detail)]
                case "number":
                    value = inputs.at(self._first_number + int(node.detail)).load()
                case "constant":
                    value = self._function.constant(self._vector, node.detail)
                case _:
                    value = elementwise.emit(node.op, *(values[arg] for arg in node.args))
            values[node] = value.splat(self.width)
        return values[self._nodes[-1]]


def _uniforms(stream: Sequence[Variable]) -> Iterator[Value]:
    """Yield numbers in (0, 1], from the top 52 bits of each output of xoshiro256+."""
    while True:
        a, b, c, d = (bits(word.get()) for word in stream)
        fraction = ((a + d) >> 12) & (2**52 - 1)
        c, d = c ^ a, d ^ b
        words = a ^ d, b ^ c, c ^ (b << 17), d.intrinsic("fshl", d, 45)
        for variable, word in zip(stream, words, strict=True):
            variable.set(from_bits(word))
        yield 2 - from_bits(fraction | (1023 << 52))


def _normals(uniforms: Iterator[Value]) -> Iterator[Value]:
    while True:
        radius = (elementwise.emit("log", next(uniforms)) * -2).intrinsic("sqrt")
        angle = next(uniforms) * (2 * math.pi)
        yield radius * elementwise.emit("cos", angle)
        yield radius * elementwise.emit("sin", angle)


@lru_cache(maxsize=64)
def random_walk_for(steps: tuple[Step, ...], output: int, extents: int) -> RandomWalk | None:
    """Return the code for a tape's structure, unless it has arrays or is too large."""
    nodes, size = ancestry([to_graph(steps, output)]), steps.count(PARAMETER)
    if size > _MAX_PARAMETERS or len(nodes) > _MAX_NODES:
        return None
    if any(node.extent or node.op in STRUCTURE for node in nodes):
        return None
    return RandomWalk(nodes, size, extents + sum(step[0] == "column" for step in steps))
