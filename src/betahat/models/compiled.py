"""A call as machine code, and the check that the machine code is faithful to it."""

from __future__ import annotations

import math

import numpy as np

from betahat.compiler.emitter import PADDING
from betahat.compiler.rounding import BoundedRoutine
from betahat.compiler.routine import Kind, Routine
from betahat.compiler.tracing import Trace, trace
from betahat.core.notes import Note
from betahat.core.values import Array
from betahat.models.calls import Call, real_values
from betahat.models.snapshot import LARGE
from betahat.solvers.scans import address
from betahat.solvers.squares import streaming
from betahat.solvers.squares.weighting import BLOCK

DISAGREES = "operations whose traced result differs from the function's own"


class Compiled:
    """The routine for a call, with the data and numbers that it is to run on."""

    __slots__ = ("call", "cells", "checked", "columns", "inputs", "routine", "shape")

    def __init__(self, call: Call, traced: Trace) -> None:
        routine, tape, self.shape = traced.routine, traced.tape, traced.shape
        self.call, self.routine = call, routine
        self.columns, addresses = [], []
        for column in tape.columns:  # small ones are copied, in case the caller overwrites them
            self.columns.append(
                flat := column.flatten() if column.size <= LARGE else column.ravel()
            )
            addresses.append(address(flat))
        self.inputs = routine.pack(*tape.sizes, *addresses, *tape.numbers)
        self.cells = routine.code.scratch_cells(tape.sizes)
        #: Whether an earlier check of the same function and structure vouches for this one.
        self.checked = not tape.doubtful and call.identity in routine.trusted

    def stride(self, count: int, *, whole: bool = False) -> int:
        """Return how many of `count` rows to compute at a time."""
        padded = (count + PADDING - 1) & -PADDING
        return BLOCK if padded > BLOCK and self.routine.streams and not whole else padded

    def values(self, vector: Array) -> Array:
        """Return the flattened values."""
        return self._evaluate(vector, self._entries, len(vector) + 1, 1).ravel()

    def linearisation(self, vector: Array) -> Array:
        """Return the derivatives in each parameter as rows, and then the values."""
        return self._evaluate(vector, self._entries, len(vector) + 1, len(vector) + 1)

    @property
    def _entries(self) -> tuple[int, int]:
        return self.routine.prepare, self.routine.rows

    def _evaluate(self, vector: Array, entries: tuple[int, int], written: int, kept: int) -> Array:
        """Return the last rows of those that a pair of entries write."""
        count = math.prod(self.shape)
        block, out = np.empty((written, self.stride(count))), np.empty((kept, count))
        streaming.evaluate(*entries, self.inputs, np.empty(self.cells), vector, block, out)
        return out

    def _rounding(self, vector: Array) -> Array:
        """Return a bound on the error of each value, in units of the roundoff."""
        traced = trace(self.call.traced, len(vector), BoundedRoutine)
        if isinstance(traced, str) or traced.shape != self.shape:
            return np.zeros(1)
        assert isinstance(traced.routine, BoundedRoutine)
        bounds = Compiled(self.call, traced)._evaluate(vector, traced.routine.bounds, 2, 2)[0]
        return np.asarray(np.nan_to_num(bounds, posinf=0))

    def confirm(self, vector: Array) -> bool:
        """Say whether the function agrees at a solution too. If so it is trusted from now on."""
        if not self.checked and self.agrees(vector):
            self.checked = True
            if len(self.routine.trusted) > 1000:
                self.routine.trusted.clear()
            self.routine.trusted.add(self.call.identity)
        return self.checked

    def agrees(self, vector: Array) -> bool:
        """Say whether the function itself gives the same values here, but for rounding."""
        sample = self.call.sample()
        traced = sample and trace(sample.traced, len(vector), type(self.routine))
        if sample and isinstance(traced, Trace) and traced.routine is self.routine:
            return Compiled(sample, traced).agrees(vector)
        with np.errstate(all="ignore"):
            real = real_values(self.call.plain(vector))
            if real.shape != self.shape:
                return False
            real, ours = real.ravel(), self.values(vector)
            errors = abs(ours - real)
            if errors.max() <= 1e-14 * abs(real).max() < math.inf:
                return True
            allowed = 1e-12 * abs(real).max(initial=0, where=np.isfinite(real)) + 1e-10 * abs(real)
            if (errors > allowed).any():  # terms may cancel, as in 1 - exp(-x) near 0
                allowed += 1e-14 * self._rounding(vector)
            return bool(np.where(np.isfinite(real), errors <= allowed, ~np.isfinite(ours)).all())


def compile_call(call: Call, kind: Kind = Routine) -> Compiled | str:
    """Return a call's machine code, or the construct that prevents it."""
    start = call.parameters.start
    traced = trace(call.traced, len(start), kind)
    if isinstance(traced, str):
        return traced
    compiled = Compiled(call, traced)
    return (
        compiled if call.identity in traced.routine.trusted or compiled.agrees(start) else DISAGREES
    )


def python_note(obstacle: str) -> Note:
    """Return the note for a function that could not be compiled."""
    message = f"The model ran in Python, with finite differences, because it uses {obstacle}."
    return Note("python_model", (), message)
