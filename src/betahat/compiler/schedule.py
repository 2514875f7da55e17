"""Decide which values of a graph are kept in memory, and in which loop each is computed.

Elementwise arrays are never stored unless something reads them out of order: they are computed
afresh, in registers, by each loop that needs them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from betahat.compiler.graph import BILINEAR, REDUCTIONS, Node, ancestry

#: Operations that fill memory by their own loops.
WHOLE_ARRAY = BILINEAR | {"join", "cumsum", "scatter"}
#: Arrays that are in memory from the start.
INPUTS = frozenset({"column", "parameters"})
_ARGUMENTS_READ_FROM_MEMORY = {
    **dict.fromkeys(("slice", "shift", "take", "rank", "cumsum"), 1),
    **dict.fromkeys((*BILINEAR, "scatter"), 2),
}

#: Nodes computed together: one node, or any number that share a loop.
Stage = list[Node]


def loop_extent(node: Node) -> int:
    """Return the extent of the elementwise loop that yields a node, or 0 if it needs none."""
    if node.op in REDUCTIONS:
        return node.args[0].extent
    return 0 if node.op in WHOLE_ARRAY else node.extent


def has_loops(stages: Sequence[Stage]) -> bool:
    """Say whether any of the stages passes over a whole array."""
    return any(stage[0].extent or loop_extent(stage[0]) for stage in stages)


class Schedule:
    """The order of work for some outputs.

    Attributes:
        stored: the arrays that need scratch memory.
        once: the stages to run once for each parameter vector.
        per_direction: the stages to run again for each direction of differentiation.
    """

    def __init__(self, outputs: Sequence[Node]) -> None:
        nodes = ancestry(outputs)
        in_memory = {node for node in nodes if node.op in WHOLE_ARRAY}
        for node in nodes:
            count = (
                len(node.args) if node.op == "join" else _ARGUMENTS_READ_FROM_MEMORY.get(node.op)
            )
            in_memory.update(node.args[: count or 0])
        self.stored = [n for n in nodes if n in in_memory and n.extent and n.op not in INPUTS]

        self.directed: set[Node] = set()
        for node in nodes:
            if node.op == "direction" or not self.directed.isdisjoint(node.args):
                self.directed.add(node)
        self.once = self._stages([node for node in nodes if node not in self.directed])
        self.per_direction = self._stages([node for node in nodes if node in self.directed])

    def _stages(self, nodes: list[Node]) -> list[Stage]:
        """Order the work by how many loops must finish first, and merge the loops of each depth."""
        stored = set(self.stored)
        ready_after: dict[Node, int] = {}
        stages: dict[tuple[int, int, int], Stage] = defaultdict(list)
        for node in nodes:
            depth = max((ready_after.get(arg, 0) for arg in node.args), default=0)
            if node.extent and node not in stored:
                ready_after[node] = depth
                continue
            extent = loop_extent(node)
            stages[depth, extent, 0 if extent else node.order].append(node)
            ready_after[node] = depth + bool(extent)
        return [stages[key] for key in sorted(stages)]
