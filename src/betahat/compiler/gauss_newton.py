"""A whole Gauss-Newton step as one function, with its algebra unrolled for a few parameters."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations_with_replacement

from betahat.compiler.emitter import Emitter, Signature
from betahat.compiler.floating import mad
from betahat.compiler.graph import Node, ancestry
from betahat.compiler.ir import DOUBLE, INTEGER, POINTER, Type, Value, Variable
from betahat.compiler.rounding import BoundedRoutine
from betahat.compiler.routine import Routine
from betahat.compiler.tape import Step

#: The algebra grows as the cube of the parameters, and is not unrolled for more than this.
_MAX_PARAMETERS = 12
#: A pivot under this share of its diagonal entry has lost too many digits.
_LEAST_PIVOT = 1e-8

Matrix = dict[tuple[int, int], Value]


class GaussNewton(Emitter):
    """One function, for r = roots * (value - y) and its Jacobian J.

        step(inputs, parameters, scratch, count, y, roots, norms, move, sums)

    It writes the lengths of J's columns, the `move` that minimises |J move + r|, and as `sums`
    |r|^2 and |J move|^2. The last is NaN if J is too near to singular for the normal equations.
    """

    def __init__(
        self, value: Node, derivatives: Sequence[Node], signature: Signature, width: int
    ) -> None:
        super().__init__([value, *derivatives], signature, width)
        count, y, roots, norms, move, sums = self._begin("step", INTEGER, *[POINTER] * 5)
        self._run(self.schedule.once)
        gram, p = self._gram(value, derivatives, count, y, roots), len(derivatives)
        solution, explained = _solve(gram, p)
        for j in range(p):
            norms.at(j).store(gram[j, j].intrinsic("sqrt"))
            move.at(j).store(solution[j])
        sums.store(gram[p, p])
        sums.at(1).store(explained)
        self._function.finish()

    def _gram(
        self, value: Node, derivatives: Sequence[Node], count: Value, y: Value, roots: Value
    ) -> Matrix:
        """Return the upper triangle of [J r]^T [J r], summed in registers."""
        zero = self._function.constant(Type("double", self._width), 0)
        pairs = combinations_with_replacement(range(len(derivatives) + 1), 2)
        totals = {pair: Variable(zero) for pair in pairs}
        with self._vector_loop(count) as (i, lanes):
            root = roots.at(i).load_where(self._mask)
            used = self._mask & (root > 0)
            columns = [*map(lanes, derivatives), lanes(value) - y.at(i).load_where(self._mask)]
            columns = [used.select(column * root, 0) for column in columns]
            for (j, k), total in totals.items():
                total.set(mad(columns[j], columns[k], total.get()))
        return {pair: _sum_of_lanes(total.get()) for pair, total in totals.items()}


def _sum_of_lanes(vector: Value) -> Value:
    function, name = vector.function, f"llvm.vector.reduce.fadd.{vector.type.suffix}"
    function.module.declarations[name] = f"declare double @{name}(double, {vector.type})"
    return function.pure(DOUBLE, f"call reassoc double @{name}(double -0.0, {vector})")


def _solve(gram: Matrix, p: int) -> tuple[list[Value], Value]:
    """Eliminate as L D L^T does, and substitute back. Returns the move and |J move|^2."""
    rest, multipliers, explained = dict(gram), {}, gram[p, p].like(0)
    for j in range(p):
        sound = rest[j, j] > _LEAST_PIVOT * gram[j, j]
        inverse = sound.select(1 / rest[j, j], float("nan"))
        for k in range(j + 1, p + 1):
            multipliers[j, k] = rest[j, k] * inverse
            for m in range(k, p + 1):
                rest[k, m] = mad(-multipliers[j, k], rest[j, m], rest[k, m])
        explained = mad(multipliers[j, p], rest[j, p], explained)
    move = [-multipliers[j, p] for j in range(p)]
    for k in reversed(range(p)):
        for j in range(k):
            move[j] = mad(-multipliers[j, k], move[k], move[j])
    return move, explained


class SteppingRoutine(Routine):
    """A routine with the address of a `GaussNewton.step`, which is 0 if it is too large for one."""

    def __init__(self, steps: Sequence[Step], output: int, extents: int, width: int) -> None:
        super().__init__(steps, output, extents, width)
        self.step = 0
        listed = all(node.op != "direction" for node in ancestry(self.slopes))
        if listed and self.signature.parameters <= _MAX_PARAMETERS:
            emitter = GaussNewton(self.value, self.slopes, self.signature, width)
            self.step = self.code.add(emitter)["step"]


class SteppingSystem(SteppingRoutine, BoundedRoutine):
    """The same for equations, whose Gauss-Newton step is Newton's."""
