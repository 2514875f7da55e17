"""One piece of machine code for all the rows of a chunk, with each row's data among its inputs."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from betahat.compiler.routine import Kind
from betahat.compiler.tape import Tape, UntraceableError
from betahat.compiler.tracer import Tracer
from betahat.compiler.tracing import record
from betahat.core.notes import Note
from betahat.core.values import Array
from betahat.models.batches.rows import Chunk, length, role, row_of
from betahat.models.calls import Call
from betahat.models.compiled import DISAGREES, compile_call, python_note

#: The roles of a chunk's entries that a function is given.
_TRACED = ("x", "fixed", "arg", "observed")
#: A length that no real array has, to show whether a trace depends on the length of its row.
_UNLIKELY_LENGTH = 4099
#: Threads that meet a new model together wait for one of them to compile it.
_COMPILING = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit it from a thread that it lacks
    os.register_at_fork(
        before=_COMPILING.acquire,
        after_in_parent=_COMPILING.release,
        after_in_child=_COMPILING.release,
    )


class _RowCall(Call):
    """The call for one row, which traces that row's own data too.

    Attributes:
        columns, numbers: which entry of the row stands at each such place on the last tape.
    """

    __slots__ = ("_bind", "_call", "_row", "columns", "numbers")

    def __init__(self, bind: Callable[[Chunk], Call], row: Chunk) -> None:
        self._bind, self._row, self._call = bind, row, bind(row)
        super().__init__(self._call.function, self._call.parameters, self._call.identity)
        self.columns: dict[int, Hashable] = {}
        self.numbers: dict[int, Hashable] = {}

    def plain(self, vector: Array) -> Any:
        return self._call.plain(vector)

    def traced(self, tape: Tape) -> Any:
        tracers = {}
        for key, value in self._row.items():
            if role(key) in _TRACED:
                if value.size > 1:
                    self.columns[len(tape.columns)] = key
                else:
                    self.numbers[len(tape.numbers)] = key
                tracers[key] = Tracer(tape, tape.column(np.array(value)), value.shape)
        return (self._bind(self._row | tracers) if tracers else self._call).traced(tape)


class ChunkCode:
    """A routine, and the inputs of each row. They point into the chunk, which this keeps alive.

    Attributes:
        pitch: how many bytes of `inputs` each row has, or 0 if they all share them.

    Raises:
        UntraceableError: the function cannot be compiled for all the rows at once.
    """

    def __init__(self, bind: Callable[[Chunk], Call], chunk: Chunk, kind: Kind) -> None:
        self._bind, self._chunk, self._kind = bind, chunk, kind
        self._width = chunk["y"].shape[1] if "counts" in chunk else None
        call = self._call_for(0)
        with _COMPILING:
            compiled = compile_call(call, kind)
        if isinstance(compiled, str):
            raise UntraceableError(compiled)
        self.compiled, self.inputs, self.pitch = compiled, compiled.inputs, 0
        if self._width is not None:
            self._check_lengths(call)
        if call.columns or call.numbers:
            self._write_inputs(call)

    def _call_for(self, i: int) -> _RowCall:
        return _RowCall(self._bind, row_of(self._chunk, i, self._width))

    def _check_lengths(self, call: _RowCall) -> None:
        """Rows of other lengths can share the code only if a trace holds nothing of the length."""
        row = row_of(self._chunk, 0)
        row |= {key: np.resize(row[key], _UNLIKELY_LENGTH) for key in call.columns.values()}
        own, other = _form(call), _form(_RowCall(self._bind, row))
        if own is None or own != other:
            raise UntraceableError("the number of points in a group")

    def _write_inputs(self, call: _RowCall) -> None:
        chunk, signature = self._chunk, self.compiled.routine.signature
        table = np.tile(np.frombuffer(self.inputs, np.int64), (length(chunk), 1))
        for place, key in call.columns.items():
            column = chunk[key]
            addresses = column.ctypes.data + column[0].nbytes * np.arange(len(table))
            table[:, signature.extents + place] = addresses
        for place, key in call.numbers.items():
            table[:, signature.extents + signature.columns + place] = (
                chunk[key].ravel().view(np.int64)
            )
        if self._width is not None and signature.extents > 1:
            table[:, 1] = chunk["counts"]
        self.inputs, self.pitch = table.tobytes(), table[0].nbytes

    def confirm(self, points: Array, solved: Any) -> None:
        """Check that the function agrees at the solution of a row in the mask."""
        if not self.compiled.checked and solved.any():
            i = int(solved.argmax())
            own = compile_call(self._call_for(i), self._kind)
            if isinstance(own, str) or not own.confirm(np.array(points[i])):
                raise UntraceableError(DISAGREES)


def obstacle_in(bind: Callable[[Chunk], Call], chunk: Chunk, kind: Kind) -> str:
    """Return what keeps the rows from sharing machine code, if anything does."""
    try:
        ChunkCode(bind, chunk, kind)
    except UntraceableError as error:
        return str(error)
    return ""


def slow_note(bind: Callable[[Chunk], Call], chunk: Chunk, kind: Kind, obstacle: str) -> Note:
    """Return the note for rows that were taken one at a time, in machine code or in Python."""
    compiled = compile_call(bind(row_of(chunk, 0)), kind)
    if isinstance(compiled, str):
        return python_note(compiled)
    message = f"Rows were taken one at a time, which is slower, as the model uses {obstacle}."
    return Note("one_by_one", (), message)


def _form(call: _RowCall) -> Any:
    """Return the steps and numbers of a trace, if its only arrays are the row's own."""
    traced = record(call.traced, len(call.parameters.start))
    if isinstance(traced, str) or len(traced.tape.columns) > len(call.columns):
        return None
    return None if traced.tape.sizes[2:] else (traced.tape.steps, traced.tape.numbers)
