"""A table of monomials in several variables: their values, derivatives and change of origin."""

import math
from functools import cached_property, reduce
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from betahat.core.errors import InputError
from betahat.core.values import Array, Index, Mask
from betahat.linalg.sparse import Sparse, runs, sums

Keys = NDArray[np.uint64]

_HASH_BASE = np.uint64(0x9E3779B97F4A7C15)
_ROWS_AT_ONCE = 1024  # so that the work arrays stay in the cache


class Monomials:
    """The terms prod_j x[j]^e[j, k], one for each column k of a table of exponents.

    A term is looked up by a 64-bit hash that is linear in its exponents, so that multiplying by a
    variable adds that variable's key.
    """

    def __init__(self, exponents: Index) -> None:
        self.exponents = exponents
        self.variables, self.size = exponents.shape
        self.degrees: Index = exponents.sum(axis=0)
        self.degree = int(self.degrees.max())
        self._variable_keys = np.full(self.variables, _HASH_BASE).cumprod()
        self._keys = self._variable_keys @ exponents.astype(np.uint64)
        self._order = np.argsort(self._keys, kind="stable")

    @classmethod
    def checked(cls, exponents: ArrayLike, variables: int) -> "Monomials":
        """Return the terms of a user's table, or say what is wrong with it."""
        try:
            table = np.atleast_2d(np.asarray(exponents, dtype=float))
        except (TypeError, ValueError) as error:
            raise InputError(f"The exponents are not a table of numbers: {error}") from None
        if table.ndim != 2 or len(table) != variables or table.size == 0:
            raise InputError(
                f"The exponents have shape {table.shape}, but need a row for each of the "
                f"{variables} variables and a column for each term."
            )
        valid = (table >= 0) & (table < 2**31) & (table == np.round(table))
        if not valid.all():
            variable, term = np.argwhere(~valid)[0]
            raise InputError(
                f"Term {term + 1} has the exponent {table[variable, term]:g}. "
                "Exponents are whole numbers, 0 or more."
            )
        return cls(table.astype(np.intp))

    @classmethod
    def up_to(cls, degree: int, variables: int) -> "Monomials":
        """Return every term of at most this total degree, the last power varying fastest."""
        table = np.zeros((0, 1), np.intp)
        for _ in range(variables):
            term, power = runs(degree + 1 - table.sum(axis=0))
            table = np.vstack([table[:, term], power])
        return cls(table)

    @cached_property
    def factors(self) -> Index:
        """Each term's variables, counted from 1, largest first, padded with 0: (3, 1, 1, 0)."""
        terms, from_last = np.nonzero(self.exponents[::-1].T)
        variables = self.variables - from_last
        table = np.zeros((self.size, self.degree), np.intp)
        table[runs(self.degrees)] = np.repeat(variables, self.exponents[variables - 1, terms])
        return table

    @cached_property
    def first_copies(self) -> Index:
        """For each term, the first column that holds it: its own, unless it is a repeat."""
        return self._find(self._keys)

    @cached_property
    def repeats(self) -> list[int]:
        """The columns whose terms have come before."""
        return list(np.flatnonzero(self.first_copies != np.arange(self.size)))

    @cached_property
    def quotients(self) -> Index:
        """At [j, k], the column of term k divided by variable j, or -1 if there is none."""
        variables, terms = np.nonzero(self.exponents)
        table = np.full(self.exponents.shape, -1)
        table[variables, terms] = self._find(self._keys[terms] - self._variable_keys[variables])
        return table

    @cached_property
    def shiftable(self) -> Mask:
        """The variables whose origin can move without producing a term that the table lacks."""
        return np.asarray(((self.quotients >= 0) | (self.exponents == 0)).all(axis=1))

    @property
    def parities(self) -> Index:
        """A label for each term, shared by those with the same pattern of odd and even powers."""
        keys = self._variable_keys @ (self.exponents & 1).astype(np.uint64)
        return np.unique(keys, return_inverse=True)[1]

    def design(self, x: Array) -> Sparse:
        """Return X[i, k] = prod_j x[i, j]^e[j, k], in time proportional to its nonzero entries.

        The terms must be distinct.
        """
        parts = []
        for first in range(0, len(x), _ROWS_AT_ONCE):
            rows, columns, values, _ = self._walk(x[first : first + _ROWS_AT_ONCE])
            parts.append((rows + first, columns, values))
        rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
        return Sparse(rows, columns, values, (len(x), self.size))

    def shift(self, offset: Array) -> Sparse:
        """Return S such that, if p(x) has coefficients c, then p(x + offset) has S c.

        By the binomial theorem. Only `shiftable` variables may have a nonzero offset.
        """
        powers = range(self.degree + 1)
        binomials = np.array([[math.comb(n, k) for k in powers] for n in powers], dtype=float)
        source, keys, values = np.arange(self.size), self._keys, np.ones(self.size)
        for variable in np.flatnonzero(offset):
            power = self.exponents[variable, source]
            entry, lost = runs(power + 1)
            multipliers = binomials * offset[variable] ** np.array(powers)
            source, values = source[entry], values[entry] * multipliers[power[entry], lost]
            keys = keys[entry] - lost.astype(np.uint64) * self._variable_keys[variable]
        return Sparse.of(self._find(keys), source, values, (self.size, self.size))

    def derivatives(self, coefficients: Array, point: Array) -> tuple[float, Array, Array]:
        """Return a polynomial's value, gradient and Hessian at a point."""
        size, places = self.variables + 1, range(self.degree)
        variable = self.factors.T
        factor = np.append(1.0, point)[variable]

        def without(*omitted: int) -> Array:
            kept = [factor[i] for i in places if i not in omitted]
            return reduce(np.multiply, kept, coefficients)

        gradient, half = np.zeros(size), np.zeros(size * size)
        for i in places:
            gradient += sums(variable[i], without(i), size)
        for i, j in combinations(places, 2):
            half += sums(variable[i] * size + variable[j], without(i, j), size * size)
        half = half.reshape(size, size)[1:, 1:]
        return float(without().sum()), gradient[1:], half + half.T

    def _find(self, keys: Keys) -> Index:
        """Return the column of the term with each key, or -1."""
        columns = self._order.take(np.searchsorted(self._keys[self._order], keys), mode="clip")
        return np.where(self._keys[columns] == keys, columns, -1)

    def _walk(self, x: Array) -> Sparse:
        """Send every row down the tree, along the branches of its own nonzero coordinates."""
        owners, variables = np.nonzero(x)
        coordinates = x[owners, variables]
        row, node, value = np.arange(len(x)), np.zeros(len(x), np.intp), np.ones(len(x))
        place, stop = np.searchsorted(owners, [row, row + 1])
        found = []
        for term_at, children in self._tree:
            term = term_at[node]
            complete = np.flatnonzero(term >= 0)
            found.append((row[complete], term[complete], value[complete]))
            if children.size:
                parent, offset = runs(stop[row] - place)
                place = place[parent] + offset
                node = children.ravel()[node[parent] * self.variables + variables[place]]
                alive = np.flatnonzero(node >= 0)
                parent, place, node = parent[alive], place[alive], node[alive]
                row, value = row[parent], value[parent] * coordinates[place]
        rows, columns, values = map(np.concatenate, zip(*found, strict=True))
        return Sparse.of(rows, columns, values, (len(x), self.size))

    @cached_property
    def _tree(self) -> list[tuple[Index, Index]]:
        """For each degree: the term that ends at each node, and where each variable leads.

        A node is a product of a term's first few factors, smallest variable first; -1 means none.
        """
        levels, node, count = [], np.zeros(self.size, np.intp), 1
        for degree in range(self.degree + 1):
            ending = np.flatnonzero(self.degrees == degree)
            going = np.flatnonzero(self.degrees > degree)
            term_at = np.full(count, -1)
            term_at[node[ending]] = ending
            children = np.full((count if going.size else 0, self.variables), -1)
            variable = self.factors[going, self.degrees[going] - 1 - degree] - 1
            edges, node[going] = np.unique(
                node[going] * self.variables + variable, return_inverse=True
            )
            count = len(edges)
            children.ravel()[edges] = np.arange(count)
            levels.append((term_at, children))
        return levels
