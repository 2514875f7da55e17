"""The user's moves as machine code, and the check that it is faithful to them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from betahat.compiler.emitter import PADDING
from betahat.compiler.routine import Routine, ValuesRoutine, routine_for
from betahat.compiler.tape import Tape
from betahat.compiler.tracer import Shape, Tracer, lift
from betahat.compiler.tracing import parameter_array, record
from betahat.compiler.variates import Request, Requests, StandInGenerator, Variate
from betahat.core.values import Array
from betahat.models.sampling.moves import Move, Source
from betahat.models.sampling.target import tentatively
from betahat.solvers.sampling import machine
from betahat.solvers.scans import address

#: A function that has random numbers of its own may use them only now and then.
_CHECKS = 8


class _Traced:
    """A move as a function of the current point, a trial point and standard variates."""

    def __init__(self, move: Move, size: int) -> None:
        self.move, self.requests = move, Requests(2 * size)
        self._room = 0

    def outputs(self, source: Source, supply: Any) -> Any:
        """Return the move's values, and then the shape arguments of its variates."""
        rng = StandInGenerator(self.requests, self.move.count, supply)
        values = lift(self.move(rng, source))
        if rng.arguments:
            return np.concatenate([np.reshape(values, -1), *rng.arguments])
        return values

    def record(self) -> Tracer | str:
        """Trace the move. A trace that finds more variates than it has parameters for is redone."""
        while True:
            self._room = self.requests.end
            result = record(self._traced, self._room)
            if self.requests.end == self._room:
                return result

    def _traced(self, tape: Tape) -> Any:
        def supply(request: Request, shape: Shape) -> Tracer:
            if request.kind >= Variate.GAMMA and tape.conditions:
                raise tape.refuse("a gamma or beta variate after an `if` on a parameter")
            if request.slot >= self._room:  # any tracer will do, since this trace is to be redone
                return Tracer(tape, 0) * np.ones(shape)  # type: ignore[no-any-return]
            return (
                parameter_array(tape, request.slot, shape) if shape else Tracer(tape, request.slot)
            )

        return self.outputs(tape, supply)

    def gives(self, point: Array, outputs: Array) -> bool:
        """Say whether the move itself gives these outputs, for the variates in `point`."""

        def supply(request: Request, shape: Shape) -> Any:
            return point[request.slot : request.slot + request.number].reshape(shape).copy()[()]

        real = np.ravel(tentatively(lambda u: self.outputs(u, supply), point)).astype(float)
        if len(real) < self.move.count:  # it raised an error, which the user should see
            return False
        ours, sizes = outputs[: len(real)], abs(real)
        sizes[: self.move.count] += self.move.magnitude(point)
        close = abs(ours - real) <= 1e-7 * sizes
        return bool(np.where(np.isfinite(real), close, ~np.isfinite(ours)).all())


class CompiledMoves:
    """The tables of `machine.Moves`, and the owner of all that they point to."""

    def __init__(self) -> None:
        self._routines: list[tuple[int, ...]] = []
        self._requests: list[Request] = []
        self._owned: list[Any] = []
        self._slots = self._cells = self._outputs = 0
        self._traced: list[_Traced] = []

    def add(self, move: Move, size: int) -> str | None:
        """Compile one more move, or return the construct that prevents it."""
        traced = _Traced(move, size)
        result = traced.record()
        if isinstance(result, str):
            return result
        tape = result.tape
        routine = routine_for(ValuesRoutine, tuple(tape.steps), result.index, len(tape.sizes))
        if not isinstance(routine, Routine):
            return routine
        columns = [column.flatten() for column in tape.columns]
        packed = routine.pack(*tape.sizes, *map(address, columns), *tape.numbers)
        inputs = np.frombuffer(bytearray(packed))
        first = len(self._requests)
        self._requests += traced.requests.table.values()
        code = routine.prepare, routine.rows, address(inputs), result.size
        self._routines.append((*code, first, len(self._requests), move.place, move.count))
        self._owned.append((routine, columns, inputs))
        self._traced.append(traced)
        self._slots = max(self._slots, traced.requests.end)
        self._cells = max(self._cells, routine.code.scratch_cells(tape.sizes))
        self._outputs = max(self._outputs, result.size)
        return None

    def tables(self) -> machine.Moves:
        """Return the tables, with working space for one chain."""
        routines = np.array(self._routines, np.int64).reshape(-1, 8)
        variates = np.array(self._requests, np.int64).reshape(-1, len(Request._fields))
        point, scratch = (np.ones(size + 3 * PADDING) for size in (self._slots, self._cells))
        out = np.ones((len(routines), self._outputs + 3 * PADDING))
        tables = machine.Moves(routines, variates, point, scratch, out)
        for move in range(len(routines)):  # which fills in the shapes that never change
            machine.evaluate(tables, move)
        return tables

    def agree(self, points: Sequence[Array]) -> bool:
        """Say whether each move itself gives the same outputs at these points, but for rounding."""
        if not self._traced:
            return True
        tables, rng, size = self.tables(), np.random.default_rng(0), len(points[0])
        for i, move in product(range(_CHECKS), range(len(self._traced))):
            tables.point[:] = rng.random(len(tables.point))
            tables.point[:size] = points[i % len(points)]
            tables.point[size : 2 * size] = points[(i + 1) % len(points)]
            for kind, slot, number, *_ in self._traced[move].requests.table.values():
                if kind == Variate.NORMAL:
                    tables.point[slot : slot + number] = rng.standard_normal(number)
            machine.evaluate(tables, move)
            if not self._traced[move].gives(tables.point, tables.out[move]):
                return False
        return True


def compile_moves(moves: Sequence[Move], size: int) -> CompiledMoves | str:
    """Return the moves' machine code, or the construct that prevents it."""
    compiled = CompiledMoves()
    for move in moves:
        if obstacle := compiled.add(move, size):
            return obstacle
    return compiled
