"""Data for a function that fills in an array piece by piece.

    y = np.zeros_like(x)
    y[x < edge] = a * x[x < edge]

A plain array can hold no traced value, and take no traced mask. A `Canvas` is the same data, but
the arrays that are made like it are traced. It is slower, so it is kept for a second attempt.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from betahat.compiler.tape import Tape
from betahat.compiler.tracer import Tracer

_BLANKS = (np.zeros_like, np.ones_like, np.empty_like, np.full_like)


class Canvas(np.ndarray[Any, Any]):
    """An array of data that knows the tape of the trace that it is in."""

    tape: Tape

    @classmethod
    def of(cls, data: np.ndarray[Any, Any], tape: Tape) -> Canvas:
        """Return a view of the data."""
        view = data.view(cls)
        view.tape = tape
        return view

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, Canvas):
            self.tape = source.tape

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in _BLANKS and self.dtype == np.float64:
            return function(self._traced(), *args[1:], **options)
        return super().__array_function__(function, types, args, options)

    def __getitem__(self, key: Any) -> Any:
        return self._traced()[key] if isinstance(key, Tracer) else super().__getitem__(key)

    def _traced(self) -> Tracer:
        return Tracer(self.tape, self.tape.column(np.asarray(self, np.float64)), self.shape)
