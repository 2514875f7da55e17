"""The two ways that a call can fail, and the warning for an answer that needs care."""

from typing import Any


class InputError(ValueError):
    """The data, the model or an option cannot be used. The message names the cause."""


class ConvergenceError(RuntimeError):
    """There is no answer. `result` is the best point reached, with `converged` false."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class FitWarning(UserWarning):
    """A note that changes what may be concluded from a result."""
