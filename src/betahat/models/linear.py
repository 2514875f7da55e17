"""Models that are linear in their coefficients: the columns of a matrix, or monomials.

Their `rows` are a two-dimensional array of floats, or a sparse array of SciPy's in CSR form.
"""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array, Layout
from betahat.linalg.sparse import Sparse
from betahat.models.snapshot import floats
from betahat.solvers.linear.design import Recipe
from betahat.solvers.linear.matrices import solve_matrix
from betahat.solvers.linear.polynomials import solve_correlated, solve_polynomial
from betahat.solvers.linear.solution import Solved, whiten


class LinearModel(Protocol):
    """The columns of a linear model. It holds none of the data."""

    layout: Layout
    title: str
    #: What the user calls the rows and the response.
    arguments: tuple[str, str]

    def formula(self) -> str:
        """Return the model in words."""

    def solve(self, rows: Any, right: Array, weights: Array) -> Solved:
        """Minimise the weighted sum of squares for each row of `right`."""

    def solve_correlated(self, rows: Any, right: Array, lower: Array) -> Solved:
        """Solve for noise of covariance L L^T. The residuals returned are multiplied by L^-1."""

    def new_rows(self, new: Any) -> tuple[Array, tuple[int, ...]]:
        """Return dense rows to predict at, and the shape that the predictions take."""

    def matrix(self, rows: Array) -> Array:
        """Return the columns' values at dense rows."""


class Matrix:
    """The columns as they are given. If `named`, a frame's are found by name."""

    __slots__ = ("_named", "layout")

    title = "Linear least squares"
    arguments = "A", "b"

    def __init__(self, layout: Layout, *, named: bool = False) -> None:
        self.layout, self._named = layout, named

    def formula(self) -> str:
        return f"b ~ A p, with {self.layout.size:,} column{'s' * (self.layout.size > 1)}"

    def solve(self, rows: Any, right: Array, weights: Array) -> Solved:
        stored = rows if type(rows) is np.ndarray else Sparse.of_scipy(rows)
        return solve_matrix(stored, right, weights)

    def solve_correlated(self, rows: Any, right: Array, lower: Array) -> Solved:
        return solve_matrix(whiten(lower, dense(rows)), whiten(lower, right[0])[None])

    def new_rows(self, new: Any) -> tuple[Array, tuple[int, ...]]:
        rows = dense(as_rows(by_name(new, self.layout.names if self._named else ()), "A"))
        return with_width(rows, self.layout.size)

    def matrix(self, rows: Array) -> Array:
        return rows


class Polynomial:
    """Monomials, with coefficients named for their powers. `variables` names a frame's columns."""

    __slots__ = ("_recipe", "layout", "variables")

    title = "Polynomial least squares"
    arguments = "x", "y"

    def __init__(self, recipe: Recipe, layout: Layout, variables: tuple[str, ...] = ()) -> None:
        self._recipe, self.layout, self.variables = recipe, layout, variables

    def formula(self) -> str:
        count = len(self._recipe.exponents)
        names = self.variables or ([f"x{j + 1}" for j in range(count)] if count > 1 else ["x"])
        terms = []
        for name, powers in zip(self.layout.names, self._recipe.exponents.T, strict=True):
            factors = zip(names, powers, strict=True)
            terms.append("*".join([name, *(x + f"^{e}" * int(e > 1) for x, e in factors if e)]))
        return "y ~ " + " + ".join(terms if len(terms) <= 8 else [*terms[:4], "...", terms[-1]])

    def solve(self, rows: Any, right: Array, weights: Array) -> Solved:
        return solve_polynomial(rows, self._recipe, right, weights)

    def solve_correlated(self, rows: Any, right: Array, lower: Array) -> Solved:
        return solve_correlated(rows, self._recipe, right[0], lower)

    def new_rows(self, new: Any) -> tuple[Array, tuple[int, ...]]:
        return with_width(as_variables(by_name(new, self.variables)), len(self._recipe.exponents))

    def matrix(self, rows: Array) -> Array:
        return np.asarray(np.prod(rows[:, :, None] ** self._recipe.exponents, axis=1))


def as_rows(given: Any, name: str) -> Any:
    """Return an array, a frame or a sparse matrix as floats. Large ones are not copied."""
    if type(given) is not np.ndarray:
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
    if isinstance(x, dict) or (isinstance(x, tuple) and any(map(np.ndim, x))):
        parts = [floats(part, "x") for part in (x.values() if isinstance(x, dict) else x)]
        try:
            return np.stack(np.broadcast_arrays(*parts), axis=-1)
        except ValueError:
            shapes = listing(part.shape for part in parts)
            raise InputError(f"The variables in x have different shapes: {shapes}.") from None
    return dense(as_rows(x, "x"))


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


def with_width(values: Array, width: int) -> tuple[Array, tuple[int, ...]]:
    """Return rows of this width, and their shape without it. A width of 1 may be left implicit."""
    if width == 1 and not (values.ndim > 1 and values.shape[-1] == 1):
        return values.reshape(-1, 1), values.shape
    if values.shape[-1:] != (width,):
        raise InputError(f"The new data have shape {values.shape}, but need {width} columns.")
    return values.reshape(-1, width), values.shape[:-1]


def dense(rows: Any) -> Array:
    """Return rows as an array, whether or not they are sparse."""
    return rows if type(rows) is np.ndarray else np.asarray(rows.toarray())
