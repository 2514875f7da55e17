"""The matrix of a dense problem, produced a tile of rows at a time and never stored.

It is either the user's own matrix or the monomials of some variables. Monomials are taken of
t = (x - centre) * scale, in doubled precision: so the powers are well conditioned and, in effect,
not rounded. The coefficients are carried back to the powers of x at the end.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from betahat.core.values import Array, Index, Mask
from betahat.linalg.monomials import Monomials
from betahat.solvers.jit import allocating_kernel, kernel
from betahat.solvers.linear.doubled import add, multiply, two_sum

CENTRE, SCALE = 0, 1
_ONE = -1  # the slot of a tile that holds ones

#: Values of a variable that are looked at to find its quartiles.
_SAMPLE = 15


class Design(NamedTuple):
    """What a kernel needs in order to produce the matrix.

    Attributes:
        values: the matrix or the variables, flat and read-only, with entry [i, j] at
            i * row_step + j * column_step. Thus one compiled kernel serves every memory layout.
        frame: each variable's CENTRE, and its SCALE, which is a power of two.
        units: for each column, the product of its variables' scales.
        products: rows (target, a, b) of slots in a tile; none for a plain matrix. The columns take
            the first slots. From the end come the number one, the variables and other products.
        shifts: rows (target, source, variable), the steps of Horner's rule that move the origin.
    """

    values: Array
    rows: int
    row_step: int
    column_step: int
    frame: Array
    units: Array
    products: Index
    shifts: Index


class Recipe(NamedTuple):
    """The part of a polynomial's design that depends only on its terms."""

    exponents: Index
    shiftable: Mask
    products: Index
    shifts: Index

    @classmethod
    def of(cls, terms: Monomials) -> "Recipe":
        shiftable = terms.shiftable & (not terms.repeats)
        exponents = np.ascontiguousarray(terms.exponents)
        return cls(exponents, shiftable, _products(terms), _shifts(terms, shiftable))

    def unshifted(self) -> "Recipe":
        """Return the recipe that leaves the origin where it is."""
        return self._replace(shiftable=np.zeros_like(self.shiftable), shifts=_NO_STEPS)


_NO_STEPS = np.zeros((0, 3), np.intp)


def of_matrix(matrix: Array, scales: Array | None = None) -> Design:
    """Return the design of a matrix, with its columns multiplied by powers of two."""
    rest = _unscaled(matrix.shape[1]) if scales is None else _scaled(scales)
    return Design._make(_flat(matrix) + rest)


def _scaled(scales: Array) -> tuple[Array, Array, Index, Index]:
    frame = np.array([np.zeros_like(scales), scales])
    return frame, frame[SCALE], _NO_STEPS, _NO_STEPS


@lru_cache(maxsize=16)
def _unscaled(width: int) -> tuple[Array, Array, Index, Index]:
    return _scaled(np.ones(width))


def of_polynomial(x: Array, recipe: Recipe) -> Design:
    """Return the design of some monomials in the columns of x."""
    flat = _flat(x)
    frame, units = _choose_frame(*flat, recipe.exponents, recipe.shiftable)
    return Design(*flat, frame, units, recipe.products, recipe.shifts)


def at(design: Design, x: Array) -> Design:
    """Return the same columns, evaluated for other rows."""
    return Design(*_flat(x), *design[4:])


def _flat(matrix: Array) -> tuple[Array, int, int, int]:
    rows, columns = matrix.shape
    by_columns = matrix.flags.f_contiguous
    values = matrix.ravel("F" if by_columns else "C")
    values.setflags(write=False)
    return (values, rows, 1, rows) if by_columns else (values, rows, columns, 1)


def _products(terms: Monomials) -> Index:
    """Build each term from a term with one factor fewer."""
    slots: dict[tuple[int, ...], int] = {(): _ONE}
    slots.update({(j,): _ONE - j for j in range(1, terms.variables + 1)})
    steps, spare = [], _ONE - terms.variables - 1
    for column in np.argsort(terms.degrees, kind="stable").tolist():
        factors = tuple(terms.factors[column, : terms.degrees[column]].tolist())
        for count in range(2, len(factors)):
            if factors[:count] not in slots:
                steps.append((spare, slots[factors[: count - 1]], _ONE - factors[count - 1]))
                slots[factors[:count]], spare = spare, spare - 1
        steps.append((column, slots[factors[:-1]], slots[factors[-1:]]))
        slots[factors] = column
    return np.array(steps, np.intp)


def _shifts(terms: Monomials, shiftable: Mask) -> Index:
    """List the synthetic divisions that re-expand a polynomial, one variable after another."""
    steps = []
    for variable in np.flatnonzero(shiftable):
        powers = terms.exponents[variable]
        descending = np.argsort(-powers, kind="stable")
        for settled in range(powers.max()):
            sources = descending[powers[descending] > settled]
            steps += [(terms.quotients[variable, k], k, variable) for k in sources]
    return np.array(steps, np.intp).reshape(-1, 3)


@allocating_kernel
def _choose_frame(
    values: Array, rows: int, row_step: int, column_step: int, exponents: Index, shiftable: Mask
) -> tuple[Array, Array]:
    """Centre each variable that may be, and scale it to about [-1, 1].

    There are no units if one of them would overflow or underflow.
    """
    frame, units = np.zeros((2, len(exponents))), np.ones(exponents.shape[1])
    for j in range(len(exponents)):
        x = values[j * column_step :: row_step][:rows]
        low = high = x[0]
        for i in range(rows):
            low, high = min(low, x[i]), max(high, x[i])
        centre = _among_the_data(low / 2 + high / 2, x) if shiftable[j] else 0.0
        scale = math.ldexp(1.0, -math.frexp(max(high - centre, centre - low))[1])
        frame[CENTRE, j], frame[SCALE, j] = centre, scale
        for k in range(len(units)):
            for _ in range(exponents[j, k]):
                units[k] *= scale
    for unit in units:
        if not 1e-290 < unit < 1e290:
            return frame, units[:0]
    return frame, units


@kernel
def _among_the_data(centre: float, x: Array) -> float:
    """Move a centre between the quartiles, lest one distant point drag it away from the rest."""
    sample = x[:: len(x) // _SAMPLE + 1]
    lower, upper = np.inf, -np.inf
    for i in range(len(sample)):
        below = above = 0
        for k in range(len(sample)):
            below += sample[k] <= sample[i]
            above += sample[k] >= sample[i]
        if 4 * min(below, above) > len(sample):
            lower, upper = min(lower, sample[i]), max(upper, sample[i])
    return min(max(centre, lower), upper)


@allocating_kernel
def new_tiles(design: Design, height: int, spare: int) -> tuple[Array, Array]:
    """Return room for the high and low parts of some rows, and `spare` slots after the columns."""
    if not len(design.products):
        return np.empty((len(design.units) + spare, height)), np.empty((0, height))
    slots = len(design.products) + spare + design.frame.shape[1] + 1
    high, low = np.empty((slots, height)), np.empty((slots, height))
    for i in range(height):
        high[_ONE, i], low[_ONE, i] = 1.0, 0.0
    return high, low


@kernel
def fill(design: Design, first: int, count: int, high: Array, low: Array) -> None:
    """Put `count` rows in the tiles. A plain matrix has no low parts."""
    values, scales = design.values[first * design.row_step :], design.frame[SCALE]
    if len(design.products):
        _fill_monomials(design, values, count, high, low)
    elif design.column_step == 1:  # in the order of memory, which the processor then fetches ahead
        for i in range(count):
            row = values[i * design.row_step :]
            for j in range(len(scales)):
                high[j, i] = row[j] * scales[j]
    else:
        for j in range(len(scales)):
            target, column, scale = high[j], values[j * design.column_step :], scales[j]
            for i in range(count):
                target[i] = column[i] * scale


@kernel
def _fill_monomials(design: Design, values: Array, count: int, high: Array, low: Array) -> None:
    step = np.uint64(design.row_step)  # unsigned, to spare the test for a negative index
    for j in range(design.frame.shape[1]):
        x, t, t_low = values[j * design.column_step :], high[_ONE - 1 - j], low[_ONE - 1 - j]
        centre, scale = design.frame[CENTRE, j], design.frame[SCALE, j]
        for i in range(count):
            difference, lost = two_sum(x[np.uint64(i) * step], -centre)
            t[i], t_low[i] = difference * scale, lost * scale
    for s in range(len(design.products)):
        k, a, b = design.products[s, 0], design.products[s, 1], design.products[s, 2]
        _multiply_rows(high[k], low[k], high[a], low[a], high[b], low[b], count)


@kernel
def _multiply_rows(
    out: Array, out_low: Array, a: Array, a_low: Array, b: Array, b_low: Array, count: int
) -> None:
    for i in range(count):
        out[i], out_low[i] = multiply(a[i], a_low[i], b[i], b_low[i])


@kernel
def to_user_basis(design: Design, high: Array, low: Array, bound: bool) -> None:
    """Turn coefficients of the design's columns into those of the user's, in place.

    With `bound`, turn bounds on their errors into such bounds, by letting nothing cancel.
    """
    for s in range(len(design.shifts)):
        target, source, j = design.shifts[s, 0], design.shifts[s, 1], design.shifts[s, 2]
        offset = -design.frame[CENTRE, j] * design.frame[SCALE, j]
        term = multiply(high[source], low[source], abs(offset) if bound else offset, 0.0)
        high[target], low[target] = add(high[target], low[target], term)
    for k in range(len(high)):
        high[k] *= design.units[k]
        low[k] *= design.units[k]


@allocating_kernel
def columns_to_user_basis(design: Design, matrix: Array) -> Array:
    """Apply `to_user_basis` to each column of a matrix."""
    result, high, low = np.empty(matrix.shape), np.empty(len(matrix)), np.empty(len(matrix))
    for column in range(matrix.shape[1]):
        for k in range(len(matrix)):
            high[k], low[k] = matrix[k, column], 0.0
        to_user_basis(design, high, low, False)
        for k in range(len(matrix)):
            result[k, column] = high[k]
    return result


@allocating_kernel
def panel(design: Design, first: int, count: int) -> Array:
    """Return some rows of the matrix, rounded to double precision."""
    high, low = new_tiles(design, count, 0)
    fill(design, first, count, high, low)
    return high[: len(design.units)].T
