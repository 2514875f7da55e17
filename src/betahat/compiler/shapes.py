"""Indexing, reshaping and joining of traced arrays.

These functions only move elements. So NumPy's own function is applied to an array of positions,
and the result says which element goes where: one rule serves them all, with NumPy's semantics.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from betahat.compiler.tape import MASKED
from betahat.compiler.tracer import (
    FUNCTIONS,
    Shape,
    Tracer,
    lift,
    operand,
    shape_of,
    structure,
    tape_of,
)


def _positions(shape: Shape, first: int = 0) -> Any:
    return np.arange(first, first + math.prod(shape)).reshape(shape)


def _run(array: Tracer, first: int, shape: Shape) -> Any:
    """Return consecutive elements of the flattened array."""
    tape, kind, size = array.tape, type(array), math.prod(shape)
    tape.has_views |= bool(shape)
    if not size:
        return np.empty(shape)
    if size == math.prod(array.shape):
        return kind(tape, array.index, shape)
    # Scalars that went into an array come back as themselves, which keeps the Jacobian sparse.
    op, _, *rest = tape.steps[array.index]
    if op == "parameters":
        first += rest[0]
        index = first if size == 1 else tape.record((op, tape.extent(size), first))
    elif op == "join" and size == 1 and len(rest) == array.size:
        index = rest[first]
    else:
        offset = tape.number(first)
        index = tape.record(
            ("take" if size == 1 else "slice", tape.extent(size), array.index, offset)
        )
    return kind(tape, index, shape)


def take(array: Any, positions: Any) -> Any:
    """Return the elements of the flattened array at the given positions, which may be traced."""
    tape, shape = tape_of(array, positions), shape_of(positions)
    if not isinstance(positions, Tracer):
        flat = np.ravel(positions)
        if flat.size < 2 or (flat[-1] - flat[0] == flat.size - 1 and (np.diff(flat) == 1).all()):
            return _run(array, int(flat[0]) if flat.size else 0, shape)
    if np.size(array) == 1:
        return structure(tape, "spread", shape, operand(tape, array, ()))
    tape.has_views = True
    steps = operand(tape, array, shape_of(array)), operand(tape, positions, shape)
    kind = type(array) if isinstance(array, Tracer) else Tracer
    return kind(tape, structure(tape, "take", shape, *steps).index, shape)


def join(parts: Sequence[Any]) -> Tracer:
    """Return the flattened parts, end to end."""
    tape, steps, total = tape_of(*parts), [], 0
    for part in parts:
        shape = shape_of(part)
        if size := math.prod(shape):
            steps.append(operand(tape, part, shape))
            total += size
    return (
        structure(tape, "join", (total,), *steps) if steps[1:] else Tracer(tape, steps[0], (total,))
    )


def _from_list(items: list[Any]) -> Any:
    """What np.array(items) would give."""
    if not any(map(Tracer.__instancecheck__, items)):
        return np.array(items)
    joined, (shape, *others) = join(items), set(map(shape_of, items))
    if others:
        raise joined.tape.refuse("a list of arrays with different shapes")
    joined.shape = (len(items), *shape)
    return joined


def _get(array: Tracer, key: Any) -> Any:
    if len(array.shape) == 1 and isinstance(key, (int, slice)):
        if type(key) is int and 0 <= key < array.shape[0]:
            step = array.tape.steps[array.index]
            if step[0] == "parameters":  # the usual case, so it is made quick
                return Tracer(array.tape, step[2] + key)
        chosen = range(array.shape[0])[key]
        if isinstance(chosen, int):
            return _run(array, chosen, ())
        if chosen.step == 1:
            return _run(array, chosen.start, (len(chosen),))
    if isinstance(key, Tracer):
        # How many are picked is unknown, so the others stay, as NaN. That serves for elementwise
        # work whose result goes back through the same mask.
        _check_mask(array, key)
        array.tape.selected = array.tape.doubtful = True
        return np.where(key, array, math.nan)
    return take(array, _positions(array.shape)[key])


def _check_mask(array: Tracer, key: Tracer) -> None:
    if key.dtype != bool or key.shape != array.shape:
        raise array.tape.refuse(MASKED)


def _set(array: Tracer, key: Any, value: Any) -> None:
    value = lift(value)
    if isinstance(key, Tracer):
        _check_mask(array, key)
        if shape_of(value) not in ((), array.shape):
            raise array.tape.refuse(MASKED)
        array.tape.selected &= not shape_of(value)
        array.overwrite(np.where(key, value, array))
        return
    sources = np.full(array.shape, -1)
    sources[key] = _positions(shape_of(value))
    if shape_of(value):
        value = np.take(value, np.maximum(sources, 0))
    array.overwrite(np.where(sources < 0, array, value))


def _moving(function: Callable[..., Any]) -> Callable[..., Any]:
    def moved(array: Tracer, *args: Any, **options: Any) -> Any:
        positions = function(_positions(array.shape), *args, **options)
        if isinstance(positions, list):
            return [take(array, part) for part in positions]
        return take(array, positions)

    return moved


def _joining(function: Callable[..., Any]) -> Callable[..., Any]:
    def joined(arrays: Any, *args: Any, **options: Any) -> Any:
        parts = list(map(lift, arrays))
        shapes = list(map(shape_of, parts))
        if function in (np.concatenate, np.hstack) and max(map(len, shapes)) == 1:
            return join(parts)
        firsts = np.cumsum([0, *map(math.prod, shapes)])
        positions = list(map(_positions, shapes, firsts))
        return take(join(parts), function(positions, *args, **options))

    return joined


def _reshape(array: Tracer, shape: Any, order: str = "C") -> Any:
    if order != "C":
        return take(array, np.reshape(_positions(array.shape), shape, order="F"))
    return _run(array, 0, np.empty(array.shape, "V0").reshape(shape).shape)


def _broadcast_to(array: Tracer, shape: Any) -> Any:
    positions = np.broadcast_to(_positions(array.shape), shape)
    if array.size == 1 < positions.size:
        return structure(array.tape, "spread", positions.shape, array.index)
    return take(array, positions)


def _append(array: Any, values: Any, axis: int | None = None) -> Any:
    parts = [lift(array), lift(values)]
    return join(parts) if axis is None else np.concatenate(parts, axis)


def _pad(array: Tracer, pad_width: Any, mode: str = "constant", **options: Any) -> Any:
    if mode in ("edge", "reflect", "symmetric", "wrap") and not options:
        return _moving(np.pad)(array, pad_width, mode)
    if mode != "constant" or array.ndim != 1:
        raise array.tape.refuse(f"numpy.pad() in mode {mode!r} or of a matrix")
    before, after = pad_width if np.ndim(pad_width) == 1 else (pad_width, pad_width)
    fill = options.get("constant_values", 0.0)
    left, right = fill if shape_of(fill) else (fill, fill)
    return join([left * np.ones(before), array, right * np.ones(after)])


def _full_like(array: Tracer, fill_value: Any, dtype: Any = float) -> Any:
    """Traced even when it is constant, so that traced values can be stored in it."""
    if np.dtype(dtype) != np.float64:
        return np.full(array.shape, fill_value, dtype)
    scalar = Tracer(array.tape, operand(array.tape, fill_value, ()))
    return _broadcast_to(scalar, array.shape)


_MOVES = (np.transpose, np.swapaxes, np.moveaxis, np.squeeze, np.expand_dims, np.atleast_1d)
_COPIES = (np.atleast_2d, np.flip, np.roll, np.tile, np.repeat, np.take, np.delete, np.split)
_JOINS = (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack)

FUNCTIONS.update({function: _moving(function) for function in _MOVES + _COPIES})
FUNCTIONS.update({function: _joining(function) for function in _JOINS})
FUNCTIONS.update(
    {
        list: _from_list,
        operator.getitem: _get,
        operator.setitem: _set,
        np.shape: lambda array: array.shape,
        np.ndim: lambda array: array.ndim,
        np.size: lambda array, axis=None: array.size if axis is None else array.shape[axis],
        np.reshape: _reshape,
        np.ravel: lambda array, order="C": _reshape(array, -1, order),
        np.copy: lambda array: type(array)(array.tape, array.index, array.shape),
        np.broadcast_to: _broadcast_to,
        np.append: _append,
        np.pad: _pad,
        np.full_like: _full_like,
        np.ones_like: lambda array, dtype=float: _full_like(array, 1, dtype),
        np.zeros_like: lambda array, dtype=float: _full_like(array, 0, dtype),
        np.empty_like: lambda array, dtype=float: _full_like(array, 0, dtype),
    }
)
