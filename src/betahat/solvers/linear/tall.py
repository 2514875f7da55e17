"""Dense problems, tall as a rule, by the cheapest method that is safe.

In order: Cholesky's method, Householder QR, and QR with sorted rows and pivoted columns. Each is
followed by refinement in doubled precision, so all give the same digits where more than one works.
"""

from collections.abc import Iterator

import numpy as np

from betahat.core.values import Array
from betahat.linalg import refinement
from betahat.linalg.doubled import Doubled
from betahat.linalg.sparse import PANEL_SIZE, Index
from betahat.linalg.triangular import Root, root_of_gram, root_of_rows
from betahat.solvers.linear import design as designs
from betahat.solvers.linear.basis import Basis
from betahat.solvers.linear.design import Design
from betahat.solvers.linear.passes import refine, residuals_at, solve_by_gram
from betahat.solvers.linear.solution import Solved, checked

#: Beyond this many columns and right-hand sides, BLAS forms the Gram matrix faster than a kernel.
NARROW = 96


def solve_quickly(design: Design, right: Array, weights: Array) -> Solved | None:
    """Solve in one call to machine code, unless the problem is hard or holds a NaN or infinity."""
    size, sides = len(design.units), len(right)
    if size + sides > NARROW or size > design.rows:
        return None
    root, x, residuals = np.empty((size, size)), np.empty((sides, 3, size)), np.empty(right.shape)
    passes = solve_by_gram(design, right, weights, root, x, residuals)
    if not passes:
        return None
    return Solved(x[:, 2], residuals, size, passes + 1, "Cholesky", Basis(design, x, root), {})


def solve_carefully(design: Design, right: Array, weights: Array) -> Solved:
    """Solve any problem whose numbers are finite and whose columns are scaled to about 1."""
    # Powers of two change no digit, and keep every product clear of overflow and underflow.
    units = 1 / powers_of_two(np.abs(right).max(axis=1))
    root_unit = 1 / float(powers_of_two(np.sqrt(weights.max()))) if weights.size else 1.0
    problem = _Problem(design, right * units[:, None], weights * root_unit * root_unit)
    root, passes = problem.solve()
    x, size = problem.x / units[:, None, None], len(design.units)
    null = designs.columns_to_user_basis(design, np.ascontiguousarray(root.null))
    return Solved(
        coefficients=x[:, 2],
        residuals=problem.residuals / units[:, None],
        rank=size - len(root.aliased),
        passes=passes,
        method=problem.method,
        spread=Basis(design, x, np.ascontiguousarray(root.inverse * root_unit)),
        dependencies=root._replace(null=null).dependencies(np.arange(size)),
    )


def powers_of_two(sizes: Array) -> Array:
    """Return a power of two near each size, with a reciprocal that is finite; 1 for zero."""
    return np.asarray(np.ldexp(1.0, np.clip(np.frexp(sizes)[1], -1000, 1000)))


class _Problem:
    def __init__(self, design: Design, right: Array, weights: Array) -> None:
        self.design, self.right, self.weights = design, right, weights
        self.size, self.method = len(design.units), "Cholesky"
        self.x, self.residuals = np.zeros((len(right), 3, self.size)), np.empty(right.shape)
        self._roots = np.sqrt(weights) if weights.size else np.ones(design.rows)

    def solve(self) -> tuple[Root, int]:
        """Fill in `x` and `residuals`, and return the factor and the passes over the data."""
        gram, moments = np.zeros((self.size, self.size)), np.zeros((len(self.right), self.size))
        for rows, panel in self._panels():
            gram += panel.T @ panel
            moments += (self.right[:, rows] * self._roots[rows]) @ panel
        lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
        if root := root_of_gram(gram):
            self.x[:, 0] = moments @ root.inverse @ root.inverse.T
            if passes := self._refine(root, lengths):
                return root, passes + 1
        self.method = "QR"
        root = root_of_rows((panel for _, panel in self._panels()), self.size)
        balanced = self._rank_when_balanced(root)
        self.x[:] = 0
        if balanced is root and (passes := self._refine(root, lengths)):
            return root, passes + 2
        return self._solve_graded(balanced, lengths)

    def _panels(self) -> Iterator[tuple[slice, Array]]:
        height = max(PANEL_SIZE // self.size, 4 * self.size)
        for first in range(0, self.design.rows, height):
            rows = slice(first, min(first + height, self.design.rows))
            panel = designs.panel(self.design, first, rows.stop - first)
            yield rows, panel * self._roots[rows, None]

    def _whole(self) -> Array:
        return designs.panel(self.design, 0, self.design.rows) * self._roots[:, None]

    def _refine(self, root: Root, lengths: Array) -> int:
        inverse = np.ascontiguousarray(root.inverse)
        arguments = inverse, lengths, float(np.square(inverse * lengths[:, None]).sum())
        return refine(self.design, self.right, self.weights, *arguments, self.x, self.residuals)

    def _rank_when_balanced(self, root: Root) -> Root:
        if not root.aliased.size:
            return root
        from betahat.linalg.graded import rank_when_balanced

        return rank_when_balanced(self._whole(), root)

    def _solve_graded(self, root: Root, lengths: Array) -> tuple[Root, int]:
        """Refine on the residuals alone, through Q, since A^T r would drown the small rows."""
        from betahat.linalg.graded import pseudo_inverse

        kept: Index = np.setdiff1d(np.arange(self.size), root.aliased)
        inverse = np.zeros((self.size, self.design.rows))
        inverse[kept] = pseudo_inverse(self._whole()[:, kept])
        passes = 0
        for b, x, residuals in zip(self.right, self.x, self.residuals, strict=True):

            def correct(solution: Doubled, b: Array = b) -> tuple[Array, Array]:
                left = residuals_at(self.design, b, *solution)
                return inverse @ (left * self._roots), left

            found = checked(refinement.refine(correct, (x[0], x[1]), lengths))
            x[:2], residuals[:], passes = found.solution, found.residuals, passes + found.passes
            x[2] = x[0]
            designs.to_user_basis(self.design, x[2], x[1].copy(), False)
        return root._replace(inverse=np.asarray(np.linalg.qr(inverse.T, mode="r")).T), passes + 3
