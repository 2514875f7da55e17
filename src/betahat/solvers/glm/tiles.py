"""Arithmetic on a tile: a few rows of a matrix, held by columns in the first-level cache."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from betahat.core.values import Array
from betahat.solvers.jit import allocating_kernel, kernel, vector_kernel
from betahat.solvers.linear.design import Design

#: Rows in a tile: a whole number of vectors, and not a power of two, which would crowd the cache.
TILE = 200
_MAGNITUDE = 2**63 - 1
_LINE = 8  # doubles in a line of the cache

Four = tuple[float, float, float, float]


@allocating_kernel
def new_tile(columns: int) -> Array:
    """Return zeros that begin on a cache line, with spare columns up to a multiple of four."""
    padded = (columns + 3) // 4 * 4
    cells = np.zeros(padded * TILE + _LINE)
    skip = -(np.int64(cells.ctypes.data) // 8) % _LINE
    return cells[skip : skip + padded * TILE].reshape((padded, TILE))


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring an element into the cache. It is only a hint, so any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.gep(
            context.make_array(array)(context, builder, values[0]).data, [values[1]]
        )
        reading, second_level, data = map(ir.IntType(32), (0, 2, 1))
        prototype = ir.FunctionType(ir.VoidType(), [pointer.type, *[data.type] * 3])
        hint = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=prototype)
        builder.call(hint, [pointer, reading, second_level, data])

    return types.void(array, index), generate


@vector_kernel
def load(design: Design, first: int, tile: Array, coefficients: Array, total: Array) -> None:
    """Fill a tile, add its product with the coefficients to `total`, and send for the next one.

    Left to itself, the processor stops fetching while a tile is worked on, which doubles the time.
    """
    values, step = design.values[first * design.row_step :], np.uint64(design.row_step)
    for j in range(len(coefficients)):
        ahead = TILE * design.row_step + j * max(design.column_step, TILE)
        for line in range(0, TILE, _LINE):
            _prefetch(values, ahead + line)
        source, column, coefficient = values[j * design.column_step :], tile[j], coefficients[j]
        for i in range(len(total)):
            column[i] = source[np.uint64(i) * step]
        for i in range(len(total)):
            total[i] += coefficient * column[i]


@vector_kernel
def total_of(values: Array) -> float:
    """Return the sum."""
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@kernel
def largest(values: Array) -> float:
    """Return the largest magnitude. The bits are compared as integers, which vectorises."""
    top: Any = 0
    for i in range(len(values)):
        top = max(top, np.float64(values[i]).view(np.int64) & _MAGNITUDE)
    return np.int64(top).view(np.float64)


@vector_kernel
def add_weighted_products(gram: Array, z: Array, w: Array, size: int) -> None:
    """Add Z^T diag(w) Z to the upper triangle, in blocks of four by four that stay in registers.

    The weights may be negative, so their roots cannot be put into Z beforehand.
    """
    for j in range(0, size, 4):
        a0, a1, a2, a3 = z[j], z[j + 1], z[j + 2], z[j + 3]
        for k in range(j, size, 4):
            b0, b1, b2, b3 = z[k], z[k + 1], z[k + 2], z[k + 3]
            s0 = s1 = s2 = s3 = (0.0, 0.0, 0.0, 0.0)
            for i in range(len(w)):
                b = (b0[i], b1[i], b2[i], b3[i])
                s0, s1 = _accumulated(s0, w[i] * a0[i], b), _accumulated(s1, w[i] * a1[i], b)
                s2, s3 = _accumulated(s2, w[i] * a2[i], b), _accumulated(s3, w[i] * a3[i], b)
            sums = (s0, s1, s2, s3)
            for row in range(min(4, size - j)):
                for column in range(min(4, size - k)):
                    gram[j + row, k + column] += sums[row][column]


@vector_kernel
def _accumulated(s: Four, a: float, b: Four) -> Four:
    return s[0] + a * b[0], s[1] + a * b[1], s[2] + a * b[2], s[3] + a * b[3]
