"""The rows of a linear model, from any form in which users give them.

They become a two-dimensional array of floats, or a sparse array of SciPy's in CSR form.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array
from betahat.models.snapshot import floats


def as_rows(given: Any, name: str) -> Any:
    """Return an array, a frame, a dict or a sparse matrix as floats. A large array is shared."""
    if type(given) is not np.ndarray:
        if isinstance(given, dict):
            return _side_by_side(given.values(), name)
        if hasattr(given, "tocsr"):
            matrix = given.tocsr(copy=True)
            matrix.data = floats(matrix.data, name)
            matrix.sum_duplicates()
            return matrix
        if not (hasattr(given, "columns") and (values := np.asarray(given)).dtype.kind == "f"):
            return floats(given, name)
        given = values
    return floats(given.T, name).T if given.flags.f_contiguous else floats(given, name)


def as_variables(x: Any) -> Array:
    """Return x as an array. The arrays of a dict or a tuple become its last axis."""
    several = isinstance(x, tuple) and any(map(np.ndim, x))
    return _side_by_side(x, "x") if several else dense(as_rows(x, "x"))


def _side_by_side(columns: Iterable[Any], name: str) -> Array:
    parts = [floats(column, name) for column in columns]
    try:
        return np.stack(np.broadcast_arrays(*parts), axis=-1)
    except ValueError:
        shapes = listing(part.shape for part in parts)
        problem = f"have different shapes: {shapes}" if parts else "are missing: it is empty"
        raise InputError(f"The variables in {name} {problem}.") from None


def column_names(table: Any) -> tuple[str, ...]:
    """Return the names of a frame's columns or a dict's keys, if they are distinct strings."""
    names = tuple(table if isinstance(table, dict) else getattr(table, "columns", ()))
    usable = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return names if usable else ()


def by_name(new: Any, names: tuple[str, ...]) -> Any:
    """Put the columns of a frame or dict in the order of `names`, if both have names."""
    if not (names and (present := column_names(new))):
        return new
    if absent := [name for name in names if name not in present]:
        raise InputError(f"The new data lack {listing(absent)}; they have {listing(present)}.")
    return as_variables({name: new[name] for name in names})


def with_width(values: Any, width: int) -> tuple[Any, tuple[int, ...]]:
    """Return rows of this width, and their shape without it. A width of 1 may be left implicit."""
    if width == 1 and not (values.ndim > 1 and values.shape[-1] == 1):
        return dense(values).reshape(-1, 1), values.shape
    if values.shape[-1:] != (width,):
        raise InputError(f"The new data have shape {values.shape}, but need {width} columns.")
    return values if values.ndim == 2 else dense(values).reshape(-1, width), values.shape[:-1]


def dense(rows: Any) -> Array:
    """Return rows as an array, whether or not they are sparse."""
    return rows if type(rows) is np.ndarray else np.asarray(rows.toarray())


def stored_rows(rows: Any) -> Any:
    """Return rows as plain arrays."""
    return rows if type(rows) is np.ndarray else (rows.data, rows.indices, rows.indptr, rows.shape)


def restored_rows(stored: Any) -> Any:
    """Undo `stored_rows`."""
    if not isinstance(stored, tuple):
        return floats(stored, "The stored rows")
    from scipy.sparse import csr_array

    matrix = csr_array(stored[:3], stored[3])
    matrix.check_format()
    return as_rows(matrix, "The stored rows")
