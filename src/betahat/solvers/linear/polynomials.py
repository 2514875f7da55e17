"""Least-squares polynomials in one or more variables, whose powers are never rounded."""

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.solvers.linear.design import Recipe, of_polynomial
from betahat.solvers.linear.solution import NO_WEIGHTS, Solved
from betahat.solvers.linear.tall import solve_carefully, solve_quickly


def solve_polynomial(x: Array, recipe: Recipe, right: Array, weights: Array = NO_WEIGHTS) -> Solved:
    """Like `matrices.solve_dense`, for the monomials of the columns of x."""
    design = of_polynomial(x, recipe)
    if not len(design.units):
        raise InputError("The powers of x leave the range of floating point. Change its units.")
    if solved := solve_quickly(design, right, weights):
        return solved
    solved = solve_carefully(design, right, weights)
    if recipe.shiftable.any() and solved.spread.errors()[list(solved.dependencies)].any():
        # Moving the origin back has brought an aliased term into play, so leave it where it is.
        fixed = recipe._replace(shiftable=np.zeros_like(recipe.shiftable), shifts=recipe.shifts[:0])
        return solve_polynomial(x, fixed, right, weights)
    return solved
