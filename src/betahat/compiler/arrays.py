"""NumPy's functions of whole arrays: selections, reductions, products and interpolation."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from betahat.compiler.shapes import join, take
from betahat.compiler.tracer import (
    FUNCTIONS,
    UFUNCS,
    Tracer,
    apply,
    lift,
    operand,
    shape_of,
    structure,
    tape_of,
)

#: A matrix with at most this many columns, and many more rows, is multiplied column by column.
#: That is elementwise work, which needs no memory and has simple derivatives.
_FEW_COLUMNS = 16


def _combine(array: Any, weights: Any, stride: int, size: int) -> Tracer:
    """out[i] = sum_k weights[k] array.flat[k stride + i], for i < size."""
    tape = tape_of(array, weights)
    steps = [operand(tape, value, shape_of(value)) for value in (array, weights, stride)]
    return structure(tape, "combine", (size,), *steps)


def _weighted_rows(matrix: Any, weights: Any) -> Any:
    """weights @ matrix."""
    count, size = shape_of(matrix)
    if shape_of(weights) != (count,):
        raise ValueError("the shapes of a matrix product do not match")
    if size == 1:
        return np.reshape(np.sum(weights * matrix[:, 0]), 1)
    if count == 1 or (count <= _FEW_COLUMNS and size >= 8 * count and type(matrix) is np.ndarray):
        return reduce(add, [weights[k] * matrix[k] for k in range(count)])
    return _combine(matrix, weights, size, size)


def _matmul(a: Any, b: Any) -> Any:
    a, b = (v if isinstance(v, Tracer) else np.asarray(v, float) for v in (lift(a), lift(b)))
    match a.ndim, b.ndim:
        case 1, 1:
            return np.sum(a * b)
        case 1, 2:
            return _weighted_rows(b, a)
        case 2, 1:
            return _weighted_rows(a.T, b)
        case 2, 2:
            return np.sum(a.T[:, :, None] * b[:, None, :], axis=0)
    raise tape_of(a, b).refuse("a product of arrays with more than two dimensions")


def _reduction(op: str, merge: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def reduced(array: Tracer, axis: int | None = None, *, keepdims: bool = False) -> Any:
        if axis is None or array.ndim == 1:
            whole = array.size > 1
            total = structure(array.tape, op, (), array.index) if whole else array.reshape(())
            return total.reshape((1,) * array.ndim) if keepdims else total
        rows: Any = np.moveaxis(array, axis, 0)  # type: ignore[type-var]
        if op == "sum":
            total = _weighted_rows(rows.reshape(len(rows), -1), np.ones(len(rows)))
            total = total.reshape(rows.shape[1:])
        else:
            total = reduce(merge, rows)
        return np.expand_dims(total, axis) if keepdims else total

    return reduced


def _mean(array: Any, axis: int | None = None, **options: Any) -> Any:
    return np.sum(array, axis, **options) / np.size(array, axis)


def _norm(array: Any, ord: None = None, axis: int | None = None) -> Any:
    if ord is not None and (ord != 2 or (array.ndim > 1 and axis is None)):
        raise array.tape.refuse(f"numpy.linalg.norm() with ord={ord}")
    return np.sqrt(np.sum(array**2, axis))


def _average(a: Any, axis: int | None = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a, axis)
    if shape_of(weights) != shape_of(a):
        raise tape_of(a, weights).refuse("numpy.average() with weights of another shape")
    return np.sum(a * weights, axis) / np.sum(weights, axis)


def _var(array: Any, axis: int | None = None, *, ddof: int = 0) -> Any:
    deviations = array - np.mean(array, axis, keepdims=True)
    return np.sum(deviations**2, axis) / (np.size(array, axis) - ddof)


def _cumsum(array: Tracer, axis: int | None = None) -> Tracer:
    if axis is not None and array.ndim > 1:
        raise array.tape.refuse("numpy.cumsum() along one axis of several")
    flat = array.reshape(-1)
    return structure(array.tape, "cumsum", flat.shape, flat.index) if flat.size > 1 else flat


def _last(array: Any, axis: int) -> Any:
    """Return the array with an axis moved to the end."""
    return array if axis == -1 or np.ndim(array) == 1 else np.moveaxis(array, axis, -1)


def _diff(array: Any, n: int = 1, axis: int = -1) -> Any:
    array = _last(array, axis)
    for _ in range(n):
        array = array[..., 1:] - array[..., :-1]
    return array if axis == -1 else np.moveaxis(array, -1, axis)


def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y, widths = _last(y, axis), dx if x is None else np.diff(_last(x, axis))
    return np.sum(widths * (y[..., 1:] + y[..., :-1]), axis=-1) / 2


def _gradient(f: Any, x: Any = 1.0) -> Any:
    """Inside, the slope of the parabola through three points; at each end, that of the chord."""
    if f.ndim != 1:
        raise f.tape.refuse("numpy.gradient() of a matrix")
    widths = np.diff(x) if shape_of(x) else x * np.ones(len(f) - 1)
    slopes, before, after = np.diff(f) / widths, widths[:-1], widths[1:]
    inside = (after * slopes[:-1] + before * slopes[1:]) / (before + after)
    return join([slopes[0], inside, slopes[-1]])


def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    return start + np.multiply.outer(np.linspace(0, 1, num, endpoint), stop - start)


def _nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    largest = sys.float_info.max
    ends = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return _select([np.isnan(x), x == math.inf, x == -math.inf], [nan, *ends], x)


def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return np.equal(a, b) | ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b))


def _clip(array: Any, a_min: Any = None, a_max: Any = None, **limits: Any) -> Any:
    low, high = limits.get("min", a_min), limits.get("max", a_max)
    array = array if low is None else np.maximum(array, low)
    return array if high is None else np.minimum(array, high)


def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def _piecewise(x: Any, condlist: Any, funclist: Sequence[Any], *args: Any) -> Any:
    conditions = [condlist] if isinstance(condlist, Tracer) else list(condlist)
    # Each piece is given all of x, where NumPy would give it only its own part.
    tape_of(x, *conditions).doubtful = True
    pieces = [piece(x, *args) if callable(piece) else piece for piece in funclist]
    default = pieces.pop() if len(pieces) > len(conditions) else 0
    return _select(conditions[::-1], pieces[::-1], default)


def _polyval(p: Any, x: Any) -> Any:
    first, *rest = p
    total = first if rest else first * np.ones(shape_of(x))
    return reduce(lambda total, coefficient: total * x + coefficient, rest, total)


def _sinc(x: Any) -> Any:
    angle = math.pi * x
    return np.where(x == 0, 1, np.sin(angle) / angle)


def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    tape = tape_of(x, xp, fp)
    x, xp, fp = (
        v if isinstance(v, Tracer) else np.asarray(v, float) for v in map(lift, (x, xp, fp))
    )
    steps = operand(tape, xp, xp.shape), operand(tape, x, x.shape)
    segment = np.clip(structure(tape, "rank", x.shape, *steps) - 1, 0, len(xp) - 2)
    x0, x1, f0, f1 = (take(table, segment + end) for table in (xp, fp) for end in (0, 1))
    inside = np.where(x == x1, f1, (f1 - f0) / (x1 - x0) * (x - x0) + f0)
    ends = fp[0] if left is None else left, fp[-1] if right is None else right
    return _select([x < xp[0], x > xp[-1]], ends, inside)


def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    signal, kernel = sorted((lift(a), lift(v)), key=len, reverse=True)
    n, k = len(signal), len(kernel)
    if k == 1:
        return signal * kernel
    first, size = {"full": (0, n + k - 1), "same": ((k - 1) // 2, n), "valid": (k - 1, n - k + 1)}[
        mode
    ]
    parts = [np.zeros(k - 1 - first), signal, np.zeros(first + size - n)]
    padded = join(parts) if isinstance(signal, Tracer) else np.concatenate(parts)
    if size == 1:
        return np.reshape(np.sum(padded * kernel[::-1]), 1)
    return _combine(padded, kernel[::-1], 1, size)


UFUNCS["matmul"] = _matmul
FUNCTIONS.update(
    {
        np.where: lambda condition, a, b: apply("where", condition, a, b),
        np.select: _select,
        np.piecewise: _piecewise,
        np.clip: _clip,
        np.real: np.positive,
        np.imag: np.zeros_like,
        np.iscomplexobj: lambda x: False,
        np.nan_to_num: _nan_to_num,
        np.isclose: _isclose,
        np.linspace: _linspace,
        np.sinc: _sinc,
        np.i0: lambda x: apply("i0", x),
        np.polyval: _polyval,
        np.sum: _reduction("sum", add),
        np.prod: _reduction("prod", np.multiply),
        np.max: _reduction("amax", np.maximum),
        np.min: lambda array, *args, **options: -np.max(-array, *args, **options),
        np.amax: np.max,
        np.amin: np.min,
        np.any: lambda array: np.sum(array != 0) > 0,
        np.all: lambda array: np.sum(array == 0) == 0,
        np.mean: _mean,
        np.average: _average,
        np.nansum: lambda array, axis=None: np.sum(np.where(np.isnan(array), 0, array), axis),
        np.ptp: lambda array, axis=None: np.max(array, axis) - np.min(array, axis),
        np.var: _var,
        np.std: lambda *args, **options: np.sqrt(_var(*args, **options)),
        np.linalg.norm: _norm,
        np.cumsum: _cumsum,
        np.diff: _diff,
        np.gradient: _gradient,
        np.trapezoid: _trapezoid,
        np.dot: lambda a, b: _matmul(a, b) if np.ndim(a) and np.ndim(b) else a * b,
        np.outer: lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
        np.interp: _interp,
        np.convolve: _convolve,
    }
)
