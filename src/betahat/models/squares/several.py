"""Several responses at once, held as the columns of one array."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.compiler.tracer import lift
from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array
from betahat.models.snapshot import floats


def side_by_side(parts: Sequence[Any]) -> Any:
    """Return arrays or numbers, which may be traced, as the columns of one array."""
    shape = np.broadcast_shapes(*map(np.shape, parts))
    return np.stack([np.broadcast_to(part, shape) for part in parts], axis=-1)


def response_columns(y: Any) -> tuple[tuple[str, ...], Array]:
    """Return the names and the array for a dict or a frame of responses."""
    labels = list(y if isinstance(y, Mapping) else y.columns)
    columns = [floats(y[label], str(label)) for label in labels]
    if len({column.shape for column in columns}) != 1 or columns[0].ndim != 1:
        shapes = (f"{k} has shape {c.shape}" for k, c in zip(labels, columns, strict=True))
        raise InputError(
            "The responses must be columns of one length, with NaN where a value is missing, but "
            f"{listing(shapes) or 'there are none'}."
        )
    return tuple(map(str, labels)), np.stack(columns, axis=-1)


def for_each_response(option: Any, role: str, names: tuple[str, ...], rows: int) -> Any:
    """Read sigma or weights that are given by response, for each row, or for each cell."""
    if hasattr(option, "columns"):
        option = {label: option[label] for label in option.columns}
    if not isinstance(option, Mapping):
        if option is None or np.shape(option) != (rows,):
            return option
        if rows == len(names):
            raise InputError(f"Give {role} as a dict by response: there are as many as rows.")
        return floats(option, role)[:, None]
    given = {str(name): floats(value, role) for name, value in option.items()}
    if given.keys() != set(names) or not {v.shape for v in given.values()} <= {(), (rows,)}:
        raise InputError(f"{role} must have a number or a column for each of {listing(names)}.")
    return np.stack([np.broadcast_to(given[name], rows) for name in names], axis=-1)


@dataclass(slots=True)
class Stacked:
    """A function of several responses, made to return them as columns.

    The function itself may return a dict by name, a tuple or list, or an array either way round.
    """

    function: Callable[..., Any]
    names: tuple[str, ...]

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        result, count = self.function(*args, **keywords), len(self.names)
        if isinstance(result, Mapping) or hasattr(result, "columns"):
            given = {str(name): result[name] for name in getattr(result, "columns", result)}
            if missing := [name for name in self.names if name not in given]:
                raise InputError(f"The function returns nothing for {listing(missing)}.")
            return side_by_side([given[name] for name in self.names])
        if isinstance(result, tuple | list) and len(result) == count:
            return side_by_side(result)
        shape = np.shape(result := lift(result))
        if count not in shape and count > 1:
            raise InputError(
                f"The function returns shape {shape}, but there are {count} responses: "
                f"{listing(self.names)}."
            )
        return result if shape[-1:] == (count,) else np.reshape(result, (count, -1)).T
