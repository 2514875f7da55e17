"""The sum of what a call returns, as machine code with its gradient and Hessian."""

from __future__ import annotations

import ctypes
from typing import NamedTuple

import numpy as np

from betahat.compiler.routine import total_routine_for
from betahat.compiler.tracer import Tracer
from betahat.compiler.tracing import record
from betahat.core.values import Array
from betahat.models.calls import Call, real_values
from betahat.models.compiled import DISAGREES
from betahat.models.snapshot import LARGE
from betahat.solvers.scans import address

_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_char_p, *[ctypes.c_void_p] * 3)
#: How nearly machine code must agree with the function. At a poor start its terms may cancel.
_AT_START, _AT_SOLUTION = 1e-6, 1e-10


class Entry(NamedTuple):
    """What a kernel needs for `jit.call(address, (inputs, point, np.empty(cells), out))`.

    The call puts the value in out[0], any gradient after it, and after that any Hessian.
    """

    address: int
    inputs: bytes
    cells: int


class CompiledTotal:
    """The routine for a call's total, with the data and numbers that it is to run on.

    Attributes:
        shape: that of what the call returns.
        checked: whether an earlier check of the same function and structure vouches for this one.
    """

    __slots__ = ("call", "checked", "columns", "inputs", "routine", "shape", "sizes")

    def __init__(self, call: Call, result: Tracer) -> None:
        tape, self.call, self.shape = result.tape, call, result.shape
        self.routine = total_routine_for(tuple(tape.steps), result.index, len(tape.sizes))
        self.columns = [c.flatten() if c.size <= LARGE else c.reshape(-1) for c in tape.columns]
        self.inputs = self.routine.pack(*tape.sizes, *map(address, self.columns), *tape.numbers)
        self.checked = not tape.doubtful and call.identity in self.routine.trusted
        self.sizes = tape.sizes

    def entry(self, order: int) -> Entry | str:
        """Return the code for derivatives up to order 0, 1 or 2, or what prevents it."""
        code = self.routine.code(order)
        if isinstance(code, str):
            return code
        return Entry(code.addresses["total"], self.inputs, code.scratch_cells(self.sizes))

    def evaluate(self, vector: Array, order: int) -> Array:
        """Return the value, then any gradient, then any Hessian, in one flat array."""
        entry, point = self.entry(order), np.ascontiguousarray(vector, float)
        assert isinstance(entry, Entry)
        out = np.empty(sum(len(point) ** k for k in range(order + 1)))
        scratch = np.empty(entry.cells)
        _FUNCTION(entry.address)(self.inputs, *map(address, (point, scratch, out)))
        return out

    def confirm(self, vector: Array, order: int) -> bool:
        """Say whether the function agrees at a solution too. If so it is trusted from now on."""
        if not self.checked and self.agrees(vector, order, _AT_SOLUTION):
            self.checked = True
            if len(self.routine.trusted) > 1000:
                self.routine.trusted.clear()
            self.routine.trusted.add(self.call.identity)
        return self.checked

    def agrees(self, vector: Array, order: int, tolerance: float) -> bool:
        """Say whether the function itself gives the same total here, but for rounding."""
        with np.errstate(all="ignore"):
            terms, ours = real_values(self.call.plain(vector)), self.evaluate(vector, order)
            total, gradient = terms.sum(), ours[1 : len(vector) + 1]
            if terms.shape != self.shape:
                return False
            if not np.isfinite(total + ours[0]):
                return bool(np.isfinite(total) == np.isfinite(ours[0]))
            sensitivity = np.nan_to_num(abs(vector) @ abs(gradient)) if order else 0
            # A total may be a small difference of large terms, and then only a small error shows.
            return bool(abs(ours[0] - total) <= tolerance * (abs(terms).sum() + sensitivity + 1))


def compile_total(call: Call, order: int) -> CompiledTotal | str:
    """Return the machine code for a call's total, or the construct that prevents it.

    The code is made for derivatives up to `order`. Other orders are compiled when asked for.
    """
    start = call.parameters.start
    result = record(call.traced, len(start))
    if isinstance(result, str):
        return result
    compiled = CompiledTotal(call, result)
    entry = compiled.entry(order)
    if isinstance(entry, str):
        return entry
    trusted = call.identity in compiled.routine.trusted
    return compiled if trusted or compiled.agrees(start, order, _AT_START) else DISAGREES
