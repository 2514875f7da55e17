"""The functions that solvers call: rows with their Jacobian, or a total with its derivatives."""

from __future__ import annotations

from collections.abc import Sequence

from betahat.compiler.adjoints import Gradient, Hessian
from betahat.compiler.emitter import PADDING, Emitter, Signature
from betahat.compiler.graph import Node
from betahat.compiler.ir import INTEGER, POINTER, Value
from betahat.compiler.whole_arrays import Span


class Rows(Emitter):
    """Two functions, for least squares and for equations.

        prepare(inputs, parameters, scratch)
        rows(inputs, parameters, scratch, first, count, out, stride)

    `prepare` does what all rows share: scalars, reductions and stored arrays. `rows` then writes,
    for `count` rows from `first`, the derivative in parameter j at out[j stride:], and after those
    the value. `stride` must be padded to a whole number of vectors.
    """

    def __init__(
        self, value: Node, derivatives: Sequence[Node], signature: Signature, width: int
    ) -> None:
        super().__init__([value, *derivatives], signature, width)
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
        self._filled = set(self.schedule.stored) - self.schedule.directed

        def write(targets: list[tuple[Node, Value]]) -> None:
            with self._vector_loop(count, first) as (i, lanes):
                for node, pointer in targets:
                    pointer.at(i).store(lanes(node))

        value_target = (value, out.at(stride * self._signature.parameters))
        if len(derivatives) == self._signature.parameters and not self.schedule.per_direction:
            write([value_target, *((d, out.at(stride * j)) for j, d in enumerate(derivatives))])
        else:
            write([value_target])
            with self._each_direction() as direction:
                write([(derivatives[0], out.at(stride * direction))])
        self._function.finish()


class Total(Emitter):
    """One function, for likelihoods and other scalars.

        total(inputs, parameters, scratch, out)

    It writes the value to out[0], any gradient after it, and after that any Hessian, row by row.
    """

    def __init__(
        self,
        value: Node,
        gradient: Gradient | None,
        hessian: Hessian | None,
        signature: Signature,
        width: int,
    ) -> None:
        parts = [gradient or {}, *(hessian or ())]
        self.outputs = [value, *(node for part in parts for node in part.values())]
        super().__init__(self.outputs, signature, width)
        self._gradient, self._hessian = gradient, hessian

    def written(self) -> Total:
        """Write the function."""
        (out,), count = self._begin("total", POINTER), self._signature.parameters
        self._run(self.schedule.once)
        out.store(self._scalar(self.outputs[0]))
        if self._gradient is not None:
            cells = count + count * count * (self._hessian is not None)
            Span(out.at(1), self._function.constant(INTEGER, cells)).clear()
            self._write_gradient(self._gradient, out.at(1))
        if self._hessian is not None:
            self._write_hessian(self._hessian, out.at(1 + count))
        self._function.finish()
        return self

    def _write_gradient(self, gradient: Gradient, out: Value) -> None:
        """Fill a vector of zeros. Only arrays can overlap other leaves, so they go last."""
        for leaf in sorted(gradient, key=lambda leaf: leaf.extent):
            first = out.at(int(leaf.detail))
            if not leaf.extent:
                first.store(self._scalar(gradient[leaf]))
                continue
            with self._vector_loop(self._sizes[leaf.extent]) as (i, lanes):
                parts = lanes(gradient[leaf]) + first.at(i).load_where(self._mask)
                first.at(i).store_where(self._mask, parts)

    def _write_hessian(self, hessian: Hessian, out: Value) -> None:
        count = self._signature.parameters
        for (i, j), entry in hessian.entries.items():
            out.at(i * count + j).store(self._scalar(entry))
            out.at(j * count + i).store(self._scalar(entry))
        if hessian.row:
            with self._each_direction() as direction:
                self._write_gradient(hessian.row, out.at(direction * count))
