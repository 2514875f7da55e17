"""Least squares in which each group of rows has parameters of its own, beside shared ones.

With the groups' own parameters first, the factor R of [J r] is shaped like an arrow: a small
triangle for each group, joined only through the last columns (Golub and Plemmons, 1980). It is
held as `heads`, each group's rows, and `tail`, the triangle of the shared parameters and the
residual. Time and memory are in proportion to the number of groups.

The kernels pass one group after another through the first rows of a square matrix, whose other
rows gather the tail as they go.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from betahat.core.values import Array
from betahat.solvers.jit import allocating_kernel, call, kernel
from betahat.solvers.squares.weighting import BLOCK, weigh
from betahat.solvers.triangular import (
    add_block,
    add_row,
    clear,
    copy,
    dot,
    hold,
    minimiser,
    solve_upper,
)

Indices = NDArray[np.intp]


@allocating_kernel
def factorise(
    code: tuple[int, int, bytes, int],
    data: tuple[Array, Array, int],
    cells: tuple[Indices, Indices, Indices],
    point: Array,
    heads: Array,
    square: Array,
    values: Array,
) -> float:
    """Set `heads`, the tail in `square` and the model's `values`, and return the cost.

    Args:
        code: `prepare`, `rows`, inputs and scratch size of the model, with scalar parameters.
        data: y, scatter and weighting.
        cells: for the runs of rows that share all their parameters, in order of group: where each
            begins, its group, and the column of `square` for each of the model's parameters.
        point: each group's own parameters in turn, and then the shared ones.
    """
    (prepare, rows, inputs, scratch_cells), (y, scatter, weighting) = code, data
    firsts, groups, columns = cells
    own, size, width = heads.shape[1], columns.shape[1], len(square)
    scratch, scalars, row = np.empty(scratch_cells), np.empty(size), np.zeros(width)
    block, roots, small = (
        np.empty((size + 1, BLOCK)),
        np.empty(BLOCK),
        np.empty((size + 1, size + 1)),
    )
    clear(square)
    cost = 0.0
    for cell, group in enumerate(groups):
        for j, column in enumerate(columns[cell]):
            scalars[j] = point[column + own * (group if column < own else len(heads) - 1)]
        call(prepare, (inputs, scalars, scratch))
        clear(small)
        for first in range(firsts[cell], firsts[cell + 1], BLOCK):
            count = min(BLOCK, firsts[cell + 1] - first)
            call(rows, (inputs, scalars, scratch, first, count, block, BLOCK))
            copy(values[first : first + count], block[size])
            weigh(block, first, count, y, scatter, weighting, roots)
            cost += dot(block[size, :count], block[size])
            add_block(small, block, count)
        for i in range(size + 1):
            for j in range(i, size + 1):
                row[columns[cell, j] if j < size else width - 1] = small[i, j]
            add_row(square, row)
        if cell + 1 == len(groups) or groups[cell + 1] != group:
            copy(heads[group], square)
            clear(square[:own])
    return cost + 0 * float(square[-1, -1])  # NaN, if a derivative was not finite


@kernel
def measure(heads: Array, square: Array, norms: Array, gradient: Array) -> None:
    """Set the lengths of J's columns, and J^T r."""
    count, own, width = heads.shape
    clear(norms)
    clear(gradient)
    for group in range(count + 1):
        for row in heads[group] if group < count else square[own:]:
            for column in range(0 if group < count else own, width - 1):
                j = column + own * (group if column < own else count - 1)
                norms[j] += row[column] ** 2
                gradient[j] += row[column] * row[-1]
    for j in range(len(norms)):
        norms[j] = math.sqrt(norms[j])


@allocating_kernel
def restrain(heads: Array, square: Array, stiffness: Array) -> None:
    """Add |stiffness * step|^2 to the problem. An infinite stiffness holds a parameter still."""
    count, own, width = heads.shape
    row = np.zeros(width)
    for group in range(count + 1):
        if group < count:
            copy(square[:own], heads[group])
        for column in range(own) if group < count else range(own, width - 1):
            row[column] = stiffness[column + own * min(group, count - 1)]
            if row[column] < math.inf:
                add_row(square, row)
            else:
                hold(square, column, row)
        if group < count:
            copy(heads[group], square)


@allocating_kernel
def solve(heads: Array, square: Array, step: Array) -> None:
    """Set the step that minimises |J step + r|."""
    count, own, _ = heads.shape
    shared = step[count * own :]
    minimiser(square[own:, own:].copy(), shared)
    for group in range(count):
        mine = step[group * own : (group + 1) * own]
        for j in range(own):
            mine[j] = -heads[group, j, -1] - dot(shared, heads[group, j, own:])
        solve_upper(heads[group], mine)


@kernel
def predicted_fall(heads: Array, square: Array, step: Array) -> float:
    """Return |r|^2 - |r + J step|^2."""
    count, own, _ = heads.shape
    total = 0.0
    for group in range(count + 1):
        for row in heads[group] if group < count else square[own:]:
            effect = dot(step[count * own :], row[own:])
            if group < count:
                effect += dot(row[:own], step[group * own :])
            total -= effect * (2 * row[-1] + effect)
    return total
