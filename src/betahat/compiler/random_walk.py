"""Random-walk Metropolis in the lanes of a vector, for a density that is a graph of scalars.

    walk(inputs, lanes, block, count)

takes `count` steps, at most BLOCK, and writes each one's position and density to `block`. `lanes`
has a vector for each row named below; the position is followed by the density, and then by the
columns of the upper triangular factor of the steps.

A step's random numbers depend only on its place in the chain's stream: they are outputs of
SplitMix64 (Steele, Lea and Flood, 2014), made normal as by Box and Muller (1958). So a chain is the
same whichever of the two layouts runs it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count, islice

import numpy as np

from betahat.compiler import elementwise
from betahat.compiler.floating import bits, from_bits, mad
from betahat.compiler.graph import STRUCTURE, Node, ancestry
from betahat.compiler.ir import INTEGER, POINTER, VOID, Function, Module, Type, Value, Variable
from betahat.compiler.routine import load, vector_width
from betahat.compiler.tape import PARAMETER, Step, to_graph
from betahat.core.values import Array

STREAM, ACCEPTED, UNDEFINED, POSITION = range(4)
BLOCK = 256

#: Larger problems would take longer to compile in lanes than most runs of them take.
_MAX_PARAMETERS, _MAX_NODES = 12, 300
_GOLDEN, _MIXERS = 0x9E3779B97F4A7C15, ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


class RandomWalk:
    """The function `walk`, ready to be called by address.

    Attributes:
        rows, width: the shape of `lanes`.
        chains: how many it advances.
    """

    chains = 1

    def __init__(self, nodes: Sequence[Node], size: int, first_number: int) -> None:
        self.rows, self.width = POSITION + size + 1 + size * (size + 1) // 2, vector_width()
        self._nodes, self._size, self._first_number = nodes, size, first_number
        self._vector, module = Type("double", self.width), Module()
        self._function = Function(module, "walk", VOID, POINTER, POINTER, POINTER, INTEGER)
        self._inputs, lanes, block, steps = self._function.arguments
        self._cells = [lanes.at(row * self.width) for row in range(self.rows)]
        state = [Variable(cell.load(self._vector)) for cell in self._cells[: POSITION + size + 1]]
        self._stream, self._tallies = bits(state[STREAM].get()), state[ACCEPTED:POSITION]
        self._point = state[POSITION:]
        self._write_steps(block, steps)
        state[STREAM].set(from_bits(self._stream_at(steps)))
        for variable, cell in zip(state, self._cells, strict=False):
            cell.store(variable.get())
        self._function.finish()
        self._engine, addresses = load(module)
        self.address = addresses["walk"]

    def new_block(self) -> tuple[Array, Array]:
        """Return room for `block`, and a view of its results shaped (row, chain, step)."""
        raise NotImplementedError

    def _write_steps(self, block: Value, steps: Value) -> None:
        raise NotImplementedError

    def _stream_at(self, step: Value) -> Value:
        return self._stream + step * _signed((self._size + 2) * _GOLDEN)

    def _noise(self, step: Value) -> list[Value]:
        """Return a step's displacement, and last the logarithm of a uniform number."""
        uniforms = _uniforms(self._stream_at(step))
        normals = list(islice(_normals(uniforms), self._size))
        factor = (cell.load(self._vector) for cell in self._cells[POSITION + self._size + 1 :])
        changes = []
        for j in range(self._size):
            changes.append(normals[0] * next(factor))
            for z in normals[1 : j + 1]:
                changes[j] = mad(z, next(factor), changes[j])
        return [*changes, elementwise.emit("log", next(uniforms))]

    def _trial(self, noise: list[Value]) -> tuple[list[Value], Value, Value]:
        """Return the candidate with its density, where it is accepted, and where undefined."""
        *trial, threshold = (x.get() + z for x, z in zip(self._point, noise, strict=True))
        there = self._density(trial)
        defined = there < math.inf
        return [*trial, there], defined & (there > threshold), defined ^ 1

    def _density(self, point: list[Value]) -> Value:
        values: dict[Node, Value] = {}
        for node in self._nodes:
            match node.op:
                case "parameter":
                    value = point[int(node.detail)]
                case "number":
                    value = self._inputs.at(self._first_number + int(node.detail)).load()
                case "constant":
                    value = self._function.constant(self._vector, node.detail)
                case _:
                    value = elementwise.emit(node.op, *(values[arg] for arg in node.args))
            values[node] = value.splat(self.width)
        return values[self._nodes[-1]]

    def _tally(self, *events: Value) -> None:
        for tally, happened in zip(self._tallies, events, strict=True):
            tally.set(tally.get() + happened.select(1, 0))


class SideBySide(RandomWalk):
    """A chain in each lane."""

    def new_block(self) -> tuple[Array, Array]:
        block = np.empty((BLOCK, self._size + 1, self.width))
        return block.reshape(-1), block.transpose(1, 2, 0)

    def _write_steps(self, block: Value, steps: Value) -> None:
        self.chains = self.width
        # The noise is made a step ahead, in the time that is spent waiting for the density.
        ahead = list(map(Variable, self._noise(steps.like(0))))
        with self._function.loop(steps) as i:
            noise = [variable.get() for variable in ahead]
            for variable, value in zip(ahead, self._noise(i + 1), strict=True):
                variable.set(value)
            trial, accepted, undefined = self._trial(noise)
            self._tally(accepted, undefined)
            for j, (old, new) in enumerate(zip(self._point, trial, strict=True)):
                old.set(accepted.select(new, old.get()))
                block.at((i * len(trial) + j) * self.width).store(old.get())


class LookAhead(RandomWalk):
    """One chain, in all the lanes. They try its next steps at once, as if each were to be refused.

    Most are, and the chain then goes on from the first that is not (Brockwell, 2006). Its tallies
    are the sums over the lanes.
    """

    def new_block(self) -> tuple[Array, Array]:
        block = np.ones((2, self._size + 1, 1, BLOCK + self.width))
        return block.reshape(-1), block[0, :, :, :BLOCK]

    def _write_steps(self, block: Value, steps: Value) -> None:
        function, rows = self._function, self._size + 1
        starts = [block.at(row * (BLOCK + self.width)) for row in range(2 * rows)]
        results, noises, lane = starts[:rows], starts[rows:], function.lane_numbers(self.width)
        with function.loop(steps, self.width) as i:
            for row, noise in zip(noises, self._noise(lane + i), strict=True):
                row.at(i).store(noise)
        done = Variable(steps.like(0))
        with function.repeat_while(lambda: done.get() < steps):
            i = done.get()
            trial, accepted, undefined = self._trial([r.at(i).load(self._vector) for r in noises])
            final = (steps - i - 1).intrinsic("smin", self.width - 1)
            ends = accepted | lane.equals(final)
            mask = function.pure(Type(f"i{self.width}"), f"bitcast {ends} to i{self.width}")
            never_zero = function.constant(Type("i1"), 1)
            last = function.call(INTEGER, "llvm.cttz.i64", mask.cast("zext", "i64"), never_zero)
            self._tally(accepted & (lane <= last), undefined & (lane <= last))
            for row, old, new in zip(results, self._point, trial, strict=True):
                path = accepted.select(new, old.get())
                row.at(i).store(path)  # what lies past the last step is overwritten
                old.set(path.lane(last).splat(self.width))
            done.set(i + last + 1)


def _signed(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def _top_bits(word: Value, shift: int) -> Value:
    return (word >> shift) & ((1 << (64 - shift)) - 1)


def _uniforms(stream: Value) -> Iterator[Value]:
    """Yield numbers in (0, 1]."""
    for k in count():
        word = stream + _signed(k * _GOLDEN)
        for shift, multiplier in _MIXERS:
            word = (word ^ _top_bits(word, shift)) * _signed(multiplier)
        yield 2 - from_bits(_top_bits(word ^ _top_bits(word, 31), 12) | (1023 << 52))


def _normals(uniforms: Iterator[Value]) -> Iterator[Value]:
    while True:
        radius = (elementwise.emit("log", next(uniforms)) * -2).intrinsic("sqrt")
        angle = next(uniforms) * (2 * math.pi)
        yield radius * elementwise.emit("cos", angle)
        yield radius * elementwise.emit("sin", angle)


@lru_cache(maxsize=64)
def random_walk_for(
    steps: tuple[Step, ...], output: int, extents: int, layout: type[RandomWalk]
) -> RandomWalk | None:
    """Return the code for a tape's structure, unless it has arrays or is too large."""
    nodes, size = ancestry([to_graph(steps, output)]), steps.count(PARAMETER)
    if size > _MAX_PARAMETERS or len(nodes) > _MAX_NODES:
        return None
    if any(node.extent or node.op in STRUCTURE for node in nodes):
        return None
    return layout(nodes, size, extents + sum(step[0] == "column" for step in steps))
