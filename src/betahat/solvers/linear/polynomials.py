"""Least-squares polynomials in one or more variables, whose powers are never rounded."""

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.solvers.linear.basis import Basis
from betahat.solvers.linear.design import Design, Recipe, of_polynomial, panel, to_user_basis
from betahat.solvers.linear.matrices import solve_dense
from betahat.solvers.linear.solution import NO_WEIGHTS, Solved, whiten
from betahat.solvers.linear.tall import solve_carefully, solve_quickly


def solve_polynomial(x: Array, recipe: Recipe, right: Array, weights: Array = NO_WEIGHTS) -> Solved:
    """Like `matrices.solve_dense`, for the monomials of the columns of x."""
    design = _design(x, recipe)
    if solved := solve_quickly(design, right, weights):
        return solved
    solved = solve_carefully(design, right, weights)
    return solve_polynomial(x, recipe.unshifted(), right, weights) if _leaks(solved) else solved


def solve_correlated(x: Array, recipe: Recipe, b: Array, lower: Array) -> Solved:
    """Solve for noise of covariance L L^T. The residuals returned are multiplied by L^-1."""
    design = _design(x, recipe)
    solved = solve_dense(whiten(lower, panel(design, 0, len(x))), whiten(lower, b)[None])
    assert isinstance(solved.spread, Basis)
    parts = solved.coefficients[:, None] * np.array([[1.0], [0.0], [1.0]])
    to_user_basis(design, parts[0, 2], np.zeros(len(design.units)), False)
    solved = solved._replace(
        coefficients=parts[:, 2], spread=Basis(design, parts, solved.spread.user_root())
    )
    if solved.dependencies and recipe.shiftable.any():  # name them in the user's own terms
        return solve_correlated(x, recipe.unshifted(), b, lower)
    return solved


def _design(x: Array, recipe: Recipe) -> Design:
    design = of_polynomial(x, recipe)
    if not len(design.units):
        raise InputError("The powers of x leave the range of floating point. Change its units.")
    return design


def _leaks(solved: Solved) -> bool:
    """Whether moving the origin back has brought an aliased term into play."""
    return bool(solved.dependencies and solved.spread.errors()[list(solved.dependencies)].any())
