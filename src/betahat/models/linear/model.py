"""Models that are linear in their coefficients: the columns of a matrix, or monomials."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array, Layout
from betahat.linalg.monomials import Monomials
from betahat.linalg.sparse import Sparse
from betahat.models.linear.rows import as_rows, as_variables, by_name, dense, with_width
from betahat.solvers.linear.design import Recipe
from betahat.solvers.linear.matrices import solve_matrix
from betahat.solvers.linear.polynomials import solve_correlated, solve_polynomial
from betahat.solvers.linear.solution import Solved, whiten

#: Double precision cannot tell powers apart long before this degree.
HIGHEST_DEGREE = 100

#: The factor of this many terms takes 0.8 GB.
MOST_TERMS = 10_000


class LinearModel(Protocol):
    """The columns of a linear model. It holds none of the data."""

    layout: Layout
    #: How many numbers a row holds.
    width: int
    title: str
    #: What the user calls the rows and the response.
    arguments: tuple[str, str]

    def formula(self) -> str:
        """Return the model in words."""

    def solve(self, rows: Any, right: Array, weights: Array) -> Solved:
        """Minimise the weighted sum of squares for each row of `right`."""

    def solve_correlated(self, rows: Any, right: Array, lower: Array) -> Solved:
        """Solve for noise of covariance L L^T. The residuals returned are multiplied by L^-1."""

    def new_rows(self, new: Any) -> tuple[Any, tuple[int, ...]]:
        """Return rows to predict at, dense or sparse, and the shape that the predictions take."""

    def matrix(self, rows: Any) -> Any:
        """Return the columns' values at some rows."""


class MatrixModel:
    """The columns as they are given. If `named`, a frame's are found by name."""

    __slots__ = ("_named", "layout", "width")

    title = "Linear least squares"
    arguments = "A", "b"

    def __init__(self, layout: Layout, *, named: bool = False) -> None:
        self.layout, self.width, self._named = layout, layout.size, named

    def stored(self) -> dict[str, Any]:
        return {"layout": self.layout, "named": self._named}

    def formula(self) -> str:
        return f"b ~ A p, with {self.layout.size:,} column{'s' * (self.layout.size > 1)}"

    def solve(self, rows: Any, right: Array, weights: Array) -> Solved:
        stored = rows if type(rows) is np.ndarray else Sparse.of_scipy(rows)
        return solve_matrix(stored, right, weights)

    def solve_correlated(self, rows: Any, right: Array, lower: Array) -> Solved:
        return solve_matrix(whiten(lower, dense(rows)), whiten(lower, right[0])[None])

    def new_rows(self, new: Any) -> tuple[Any, tuple[int, ...]]:
        rows = as_rows(by_name(new, self.layout.names if self._named else ()), "A")
        return with_width(rows, self.width)

    def matrix(self, rows: Any) -> Any:
        return rows


class PolynomialModel:
    """Monomials, with coefficients named for their powers. `variables` names a frame's columns."""

    __slots__ = ("_recipe", "layout", "variables", "width")

    title = "Polynomial least squares"
    arguments = "x", "y"

    def __init__(self, exponents: Any, variables: tuple[str, ...] = ()) -> None:
        terms = Monomials.checked(exponents, len(exponents))
        check_size(terms.degree, terms.size, terms.variables)
        names = ["c" + "_".join(map(str, powers)) for powers in terms.exponents.T.tolist()]
        if terms.repeats:
            repeated = names[terms.repeats[0]]
            raise InputError(f"The exponents list the term {repeated} twice. Remove one.")
        self._recipe, self.layout = Recipe.of(terms), Layout(names)
        self.width, self.variables = terms.variables, variables

    def stored(self) -> dict[str, Any]:
        return {"exponents": self._recipe.exponents, "variables": self.variables}

    def formula(self) -> str:
        count = self.width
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
        return with_width(as_variables(by_name(new, self.variables)), self.width)

    def matrix(self, rows: Array) -> Array:
        return np.asarray(np.prod(rows[:, :, None] ** self._recipe.exponents, axis=1))


def check_size(degree: int, terms: int, variables: int) -> None:
    """Refuse a polynomial that is too large, before its terms are made."""
    if degree > HIGHEST_DEGREE:
        raise InputError(f"The degree is {degree:,}, but it can be {HIGHEST_DEGREE} at most.")
    if terms > MOST_TERMS:
        raise InputError(
            f"The polynomial in {variables:,} variables, one for each column of x, has "
            f"{terms:,} terms, but it can have {MOST_TERMS:,} at most."
        )
