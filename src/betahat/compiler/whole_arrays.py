"""The operations that read and write whole arrays in memory, each by loops of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from operator import add
from typing import NamedTuple

from betahat.compiler.floating import mad
from betahat.compiler.ir import DOUBLE, VOID, Type, Value, Variable


class Span(NamedTuple):
    """An array in memory."""

    start: Value
    size: Value

    def element(self, position: Value) -> Value:
        """Return where an element is. The position may be NaN, so it is forced into range."""
        inside = (position >= 0) & (position < self.size.cast("sitofp", "double"))
        return self.start.at(inside.select(position, 0).cast("fptosi", "i64"))

    def clear(self) -> None:
        """Set every element to zero."""
        function = self.start.function
        zero, volatile = function.constant(Type("i8"), 0), function.constant(Type("i1"), 0)
        function.call(VOID, "llvm.memset.p0.i64", self.start, zero, self.size * 8, volatile)


@contextmanager
def vectors(count: Value, width: int) -> Iterator[tuple[Value, Value]]:
    """Loop over so many elements. Yields the offset of each vector, and which lanes are in use."""
    with count.function.loop(count, width) as i:
        yield i, count.function.lane_numbers(width) < count - i


def _join(width: int, out: Span, *parts: Span | Value) -> None:
    end, function = out.start, out.start.function
    for part in parts:
        if isinstance(part, Span):
            volatile = function.constant(Type("i1"), 0)
            function.call(VOID, "llvm.memcpy.p0.p0.i64", end, part.start, part.size * 8, volatile)
        else:
            end.store(part)
        end = end.at(part.size if isinstance(part, Span) else 1)


def _cumsum(width: int, out: Span, array: Span) -> None:
    function = out.start.function
    total = Variable(function.constant(DOUBLE, 0))
    with function.loop(out.size) as i:
        total.set(total.get() + array.start.at(i).load())
        out.start.at(i).store(total.get())


def _scatter(width: int, out: Span, array: Span, index: Span) -> None:
    out.clear()
    with out.start.function.loop(array.size) as i:
        cell = out.element(index.start.at(i).load())
        cell.store(cell.load() + array.start.at(i).load())


@contextmanager
def _nonzero(weights: Span, stride: Value) -> Iterator[tuple[Value, Value]]:
    """Loop over the weights other than zero. Yields each, and the offset of its row.

    A derivative in one direction is mostly zeros, and skipping them keeps the whole Jacobian of a
    matrix product as cheap as one product.
    """
    function = stride.function
    with function.loop(weights.size) as k:
        weight = weights.start.at(k).load()
        with function.when(weight.differs(0)):
            yield weight, k * stride.cast("fptosi", "i64")


def _combine(width: int, out: Span, matrix: Span, weights: Span, stride: Value) -> None:
    vector = Type("double", width)
    with vectors(out.size, width) as (i, _):
        out.start.at(i).store(stride.function.constant(vector, 0))
    with _nonzero(weights, stride) as (weight, row), vectors(out.size, width) as (i, mask):
        terms, cells = matrix.start.at(row).at(i).load_where(mask), out.start.at(i)
        cells.store(mad(terms, weight, cells.load(vector)))


def _outer(width: int, out: Span, array: Span, weights: Span, stride: Value) -> None:
    out.clear()
    with _nonzero(weights, stride) as (weight, row), vectors(array.size, width) as (i, mask):
        terms, cells = array.start.at(i).load_where(mask), out.start.at(row).at(i)
        cells.store_where(mask, mad(terms, weight, cells.load_where(mask)))


def _dots(width: int, out: Span, matrix: Span, weights: Span, stride: Value) -> None:
    function = stride.function
    with function.loop(out.size) as k:
        row = matrix.start.at(k * stride.cast("fptosi", "i64"))
        total = Variable(function.constant(Type("double", width), 0))
        with vectors(weights.size, width) as (i, mask):
            # A row that is left out has a weight of zero, and may hold NaN.
            weight = weights.start.at(i).load_where(mask)
            more = mad(row.at(i).load_where(mask), weight, total.get())
            total.set((mask & weight.differs(0)).select(more, total.get()))
        out.start.at(k).store(reduce(add, map(total.get().lane, range(width))))


#: Each takes the vector width, the result, and then the node's arguments.
OPERATIONS: dict[str, Callable[..., None]] = {
    f.__name__[1:]: f for f in (_join, _cumsum, _scatter, _combine, _outer, _dots)
}
