"""The record of one run of a function: its structure, and apart from that its inputs.

A function is traced on every call, so recording must cost next to nothing. The steps are plain
tuples that hold no data and no lengths. They are the key under which machine code is cached, and
they become a graph only when that lookup fails.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.compiler.graph import STRUCTURE, Graph, Node

#: A function that takes more steps than this would compile for longer than it runs in Python.
MAX_STEPS = 2000
#: More `if` tests than this on one path is a loop, such as an iteration to convergence.
MAX_CONDITIONS = 12

#: (op, argument, ...) if elementwise, (op, extent, argument, ...) for structure, and
#: (op, extent, detail) for a leaf. An argument is the position of an earlier step.
Step = tuple[Any, ...]

PARAMETER: Step = ("parameter", 0, None)
NUMBER: Step = ("number", 0, None)
_LEAVES = frozenset({"parameter", "number", "column", "constant", "parameters"})


MASKED = "an index or mask that depends on a parameter"


class UntraceableError(Exception):
    """The function used a construct that has no place in a graph. The message names it."""


class Tape:
    """Steps recorded so far. The first ones are the parameters, in order."""

    #: The `if` tests met on the current path, and the way that each is to go.
    conditions: tuple[int, ...] = ()
    choices: tuple[bool, ...] = ()
    #: Set where tracers only approximate NumPy, so that each such trace must be checked.
    doubtful = False
    has_views = False
    #: Whether elements were picked by a traced mask, and are yet to be assigned through one.
    selected = False
    #: Whether the function was given data, so that a `Canvas` could make a difference.
    has_data = False
    failure: UntraceableError | None = None

    def __init__(self, parameters: int, canvas: bool = False) -> None:
        """With `canvas`, data are to be given as a `Canvas`."""
        self.steps = [PARAMETER] * parameters
        self.limit = parameters + MAX_STEPS
        self.numbers: list[float] = []
        self.columns: list[NDArray[np.float64]] = []
        self._column_steps: dict[int, int] = {}
        self.sizes = [1]
        self.canvas = canvas

    def record(self, step: Step) -> int:
        """Add a step, and return its position."""
        position = len(self.steps)
        if position > self.limit:
            raise self.refuse(f"more than {MAX_STEPS:,} operations")
        self.steps.append(step)
        return position

    def number(self, value: float) -> int:
        """Return a new step for a number."""
        self.numbers.append(value)
        return self.record(NUMBER)

    def column(self, data: NDArray[np.float64]) -> int:
        """Return the step for an array of data. An array that is met again is not entered twice."""
        if id(data) in self._column_steps:
            return self._column_steps[id(data)]
        if (size := data.size) < 2:
            if not size:
                raise self.refuse("an empty array")
            return self.number(data.item())
        # Only the array that is kept has an id that cannot be reused.
        data = np.ascontiguousarray(data)
        self.columns.append(data)
        step = self._column_steps[id(data)] = self.record(("column", self.extent(size), None))
        return step

    def choose(self, condition: int) -> bool:
        """Return the way that an `if` on this step goes: as in `choices`, and after those true."""
        depth = len(self.conditions)
        if depth == MAX_CONDITIONS:
            raise self.refuse(f"more than {MAX_CONDITIONS} `if` tests on parameters")
        self.conditions += (condition,)
        return depth >= len(self.choices) or self.choices[depth]

    def extent(self, size: int) -> int:
        """Return the number that stands for this array length."""
        sizes = self.sizes
        if size in sizes:
            return sizes.index(size)
        sizes.append(size)
        return len(sizes) - 1

    def refuse(self, construct: str) -> UntraceableError:
        """Return the error to raise, and remember it in case the function swallows it."""
        self.failure = UntraceableError(construct)
        return self.failure


def to_graph(steps: Sequence[Step], output: int) -> Node:
    """Return the node for step number `output`."""
    graph = Graph()
    nodes: list[Node] = []
    inputs = {op: count() for op in _LEAVES}
    for op, *rest in steps:
        if op in _LEAVES:
            extent, detail = rest
            detail = next(inputs[op]) if detail is None else detail
            nodes.append(graph.node(op, extent=extent, detail=detail))
        elif op in STRUCTURE:
            nodes.append(graph.node(op, *(nodes[i] for i in rest[1:]), extent=rest[0]))
        else:
            nodes.append(graph.apply(op, *(nodes[i] for i in rest)))
    return nodes[output]
