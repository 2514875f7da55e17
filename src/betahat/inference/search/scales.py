"""Draw parameters at the scales that the graph of a model gives them.

A demand passes from the output down to the parameters. The model should be as large as the data.
The argument of a function should be near 1, terms that are added should be alike in size, and a
number that is added to a predictor should be one of its values. In a product, one factor makes up
whatever the others leave. No form of model is recognised as such.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from betahat.compiler.graph import STRUCTURE, Node, ancestry
from betahat.compiler.tape import Tape
from betahat.core.values import Array
from betahat.inference.search.clues import PAIRS, Clues

_SUMS = frozenset({"add", "subtract", "negative", "less", "less_equal"})
_PRODUCTS = {"multiply": (1, 1), "scale": (1, 1), "divide": (1, -1), "square": (2,), "sqrt": (0.5,)}
_WAVES = frozenset({"sin", "cos", "tan"})
#: Operations whose result is as large as their arguments.
_LEVEL = frozenset({"absolute", "hypot", "fmod", "spread", "slice", "join", "take"})


class Scales:
    """Draws the NaN columns of `points`, each row of which is one draw.

    The values of a node are held for a few rows of the data, which differ from draw to draw.
    """

    def __init__(
        self, output: Node, tape: Tape, clues: Clues, points: Array, limits: Array
    ) -> None:
        self._output = output
        self._tape, self._clues, self._points, self._limits = tape, clues, points, limits
        self._count, self._rows, self._pair = len(points), clues.rows(len(points)), 0
        self._values: dict[Node, Any] = {}
        #: Sets of parameters are held as bits: those still open, and those under each node.
        self._undrawn = sum(1 << j for j in np.flatnonzero(np.isnan(points[0])).tolist())
        self._parameters: dict[Node, int] = {}
        for node in ancestry([output]):
            own = (1 << tape.sizes[node.extent]) - 1 if node.op.startswith("parameter") else 0
            inherited = (self._parameters[arg] for arg in node.args)
            self._parameters[node] = reduce(or_, inherited, own << int(node.detail) if own else 0)
        #: Where the graph leaves an order open, it is chosen for all these draws at once.
        self._heights_first = clues.random.random() < 0.3

    def draw(self) -> None:
        """Fill the points, so that the model is about as large as the data."""
        self._fill(self._output, self._clues.height * self._clues.spread(self._count, -0.5, 0.2))

    def _is_open(self, node: Node) -> bool:
        return bool(self._parameters[node] & self._undrawn)

    def _value(self, node: Node) -> Any:
        if node not in self._values:
            self._values[node] = self._evaluate(node)
        return self._values[node]

    def _evaluate(self, node: Node) -> Any:
        index = int(node.detail) if node.op != "constant" else 0
        match node.op:
            case "constant":
                return np.float64(node.detail)
            case "number":
                return np.float64(self._tape.numbers[index])
            case "parameter" | "parameters":
                return self._points[:, index : index + 1]
            case "column":
                column = self._tape.columns[index].ravel()
                return column[self._rows * len(column) // self._clues.count]
            case op if op in STRUCTURE:  # only its size matters
                return self._value(node.args[0])
        function = getattr(np, "multiply" if node.op == "scale" else node.op, None)
        return function(*map(self._value, node.args)) * 1.0 if function else np.float64(1)

    def _near_one(self) -> Array:
        return self._clues.spread(self._count, -0.5, 0.5)

    def _fill(self, node: Node, target: Any, signed: Any = False, wave: bool = False) -> None:
        """Draw the open parameters of a node so that it comes near a target.

        Args:
            signed: in which draws the target's sign counts.
            wave: whether the target is the change of an angle over all the rows.
        """
        if not self._is_open(node):
            return
        if node.op.startswith("parameter"):
            self._assign(node, target, signed)
        elif node.op in _PRODUCTS:
            self._fill_product(node, target, signed, wave)
        elif node.op == "negative":
            self._fill(node.args[0], -target, signed, wave)
        elif node.op in _SUMS:
            self._fill_sum(node, target, 0.0, wave)
        elif node.op in _WAVES and node.extent:
            self._fill(node.args[0], 2 * math.pi * self._clues.cycles(self._count), wave=True)
        elif node.op == "power":
            self._fill_power(node, target)
        elif node.op == "exp" and (not node.extent or self._can_carry(node)):
            self._fill_sum(node.args[0], self._near_one(), np.log(abs(target)), wave=False)
        elif node.op == "log" and not node.extent:
            self._fill(node.args[0], np.where(signed, np.exp(target), self._near_one()))
        elif node.op in _LEVEL or node.op == "where":
            for arg in node.args:
                self._fill(arg, target, wave=wave)
        else:
            for arg in node.args:
                self._fill(arg, self._near_one())

    def _assign(self, leaf: Node, target: Any, signed: Any) -> None:
        first, clues = int(leaf.detail), self._clues
        for j in range(first, first + self._tape.sizes[leaf.extent]):
            if self._undrawn >> j & 1:
                either = np.where(clues.chance(self._count, 0.8), 1, -1) * abs(target)
                values = np.where(signed, target, either) * (self._near_one() if leaf.extent else 1)
                self._points[:, j : j + 1] = clues.confined(values, *self._limits[:, j])
                self._undrawn ^= 1 << j

    def _fill_power(self, node: Node, target: Any) -> None:
        base, exponent = node.args
        if not node.extent and not self._is_open(base):
            self._fill(exponent, np.log(abs(target)) / np.log(self._value(base)), signed=True)
        self._fill(exponent, self._near_one())
        root = self._near_one() if exponent.extent else abs(target) ** (1 / self._value(exponent))
        self._fill(base, root)

    def _can_carry(self, node: Node) -> bool:
        """Say whether a node can be given any size by its open parameters."""
        if node.op in _PRODUCTS:
            return any(map(self._can_carry, node.args))
        if node.op in _SUMS:
            return all(map(self._can_carry, node.args))
        if node.op == "exp":
            return any(self._is_open(term) and not term.extent for _, term in _terms(node.args[0]))
        if node.op == "power" and not node.extent:
            return self._is_open(node)
        if node.op in ("absolute", "power", "spread"):
            return self._can_carry(node.args[0])
        return node.op.startswith("parameter") and self._is_open(node)

    def _fill_product(self, node: Node, target: Any, signed: Any, wave: bool) -> None:
        powers: dict[Node, float] = defaultdict(float)
        for power, factor in _factors(node):
            powers[factor] += power
        factors = [(power or 1, factor) for factor, power in powers.items()]
        if self._heights_first:  # as in the logistic K / (1 + (K / n - 1) exp(-r t))
            shapers = reduce(or_, (self._parameters[f] for _, f in factors if f.extent), 0)
            for power, factor in factors:
                if power == 1 and not factor.extent and self._parameters[factor] & shapers:
                    self._fill(factor, target)
        # A factor that may be of any size goes last, and a plain number last of all.
        factors.sort(key=lambda f: (self._can_carry(f[1]), not f[1].extent, f[1].op == "parameter"))
        while len(waiting := [f for f in factors if self._is_open(f[1])]) > 1:
            self._fill(waiting[0][1], self._near_one())
        for power, last in waiting:
            rest = math.prod(self._value(f) ** p for p, f in factors if f is not last)
            share = target / self._size(rest, wave)
            root = abs(share) ** (1 / power) * np.where(power % 2 == 1, np.sign(share), 1)
            self._fill(last, root, signed, wave)

    def _size(self, values: Any, wave: bool = False) -> Any:
        """Return a magnitude of some values, or of their change from the row last used."""
        if np.shape(values)[-1:] != self._rows.shape[1:]:
            return values
        if wave:
            return values[:, -1:] - values[:, -2:-1]
        here, near = values[:, self._pair, None], values[:, PAIRS + self._pair, None]
        size = np.where(self._clues.chance(self._count, 0.6), abs(near - here), abs(near))
        largest = np.fmax.reduce(abs(values), axis=1, keepdims=True)
        return np.where((size > 0) & (size < math.inf), size, largest)

    def _fill_sum(self, node: Node, target: Any, centre: Any, wave: bool) -> None:
        """Make the terms alike in size, and let a plain number bring the sum to `centre`."""
        terms = sorted(
            _terms(node), key=lambda term: (not term[1].extent, self._can_carry(term[1]))
        )
        for sign, term in terms:
            if not self._is_open(term):
                continue
            known = [s * self._value(t) for s, t in terms if not self._is_open(t)]
            total: Any = sum(known)
            if wave and known and not term.extent:
                # A phase must cover a turn in any units, even if a bound leaves it only one sign.
                share = self._clues.random.uniform(-1, 1, (self._count, 1))
                self._fill(term, share * np.maximum(abs(target), math.tau), signed=True)
            elif not term.extent and np.shape(total)[-1:] == self._rows.shape[1:]:
                location, signed = self._locate(total, centre)
                self._fill(term, sign * location, signed)
            elif not term.extent and np.any(centre):
                self._fill(term, sign * (centre - total), signed=True)
            elif known and not wave:
                size = self._size(total)
                self._fill(term, np.where(size == 0, target, size) * self._near_one())
            else:
                self._fill(term, target, wave=wave)

    def _locate(self, values: Array, centre: Any) -> tuple[Array, Any]:
        """Return a number that cancels the values at a row or just outside them, or is as big."""
        clues, count = self._clues, self._count
        self._pair = (self._pair + 1) % PAIRS
        here, near = values[:, self._pair, None], values[:, PAIRS + self._pair, None]
        inside = here + (near - here) * clues.spread(count, -3, -0.5)
        first, last = values[:, -2:-1], values[:, -1:]
        beyond = (last - first) * clues.spread(count, -2, 0.7)
        outside = np.where(clues.chance(count, 0.5), first - beyond, last + beyond)
        signed = clues.chance(count, 0.75)
        location = centre - np.where(clues.chance(count, 0.8), inside, outside)
        return np.where(signed, location, self._size(values) * self._near_one()), signed


def _terms(node: Node) -> Iterator[tuple[float, Node]]:
    """Yield the sign and the node of each term of a sum. A comparison is a difference."""
    pending = [(1.0, node)]
    while pending:
        sign, node = pending.pop()
        if node.op in _SUMS:
            signs = (1, 1) if node.op == "add" else (1, -1)[-len(node.args) :]
            pending += reversed([(sign * s, arg) for s, arg in zip(signs, node.args, strict=True)])
        else:
            yield sign, node


def _factors(node: Node, power: float = 1) -> Iterator[tuple[float, Node]]:
    """Yield the power and the node of each factor of a product."""
    if node.op in _PRODUCTS:
        for exponent, arg in zip(_PRODUCTS[node.op], node.args, strict=True):
            yield from _factors(arg, power * exponent)
    else:
        yield power, node
