"""Dense problems, tall as a rule, by the cheapest method that is safe.

In order: Cholesky's method, Householder QR, and QR with sorted rows and pivoted columns. Each is
followed by refinement in doubled precision, so all give the same digits where more than one works.
"""

from collections.abc import Iterator

import numpy as np

from betahat.core.values import Array, Index
from betahat.linalg.sparse import PANEL_SIZE
from betahat.linalg.triangular import Root, root_of_gram, root_of_rows
from betahat.solvers.linear import design as designs
from betahat.solvers.linear.basis import Basis
from betahat.solvers.linear.design import Design
from betahat.solvers.linear.factors import CHOLESKY, QR, factor_and_solve
from betahat.solvers.linear.passes import refine
from betahat.solvers.linear.solution import Solved, checked

#: Beyond this many columns and right-hand sides, BLAS forms the Gram matrix faster than a kernel.
NARROW = 96

_METHODS = {CHOLESKY: "Cholesky", QR: "QR"}

#: A dependency among the columns holds in a row if the terms there cancel to this share.
_CANCELLED = 1e-11


def solve_quickly(design: Design, right: Array, weights: Array) -> Solved | None:
    """Solve in one call to machine code, unless the problem is hard or holds a NaN or infinity."""
    size, sides = len(design.units), len(right)
    if size + sides > NARROW or size > design.rows:
        return None
    root, x, residuals = np.empty((size, size)), np.empty((sides, 3, size)), np.empty(right.shape)
    method = factor_and_solve(design, right, weights, root, x, residuals)
    if not method:
        return None
    return Solved(x[:, 2], residuals, size, _METHODS[method], Basis(design, x, root), {})


def solve_carefully(design: Design, right: Array, weights: Array) -> Solved:
    """Solve any problem whose numbers are finite and whose columns are scaled to about 1."""
    # Powers of two change no digit, and keep every product clear of overflow and underflow.
    units = 1 / powers_of_two(np.abs(right).max(axis=1))
    root_unit = 1 / float(powers_of_two(np.sqrt(weights.max()))) if weights.size else 1.0
    problem = _Problem(design, right * units[:, None], weights * root_unit * root_unit)
    root = problem.solve()
    x, size = problem.x / units[:, None, None], len(design.units)
    null = designs.columns_to_user_basis(design, np.ascontiguousarray(root.null))
    return Solved(
        coefficients=x[:, 2],
        residuals=problem.residuals / units[:, None],
        rank=size - len(root.aliased),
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

    def solve(self) -> Root:
        """Fill in `x` and `residuals`, and return the factor."""
        gram, moments = np.zeros((self.size, self.size)), np.zeros((len(self.right), self.size))
        for rows, panel in self._panels():
            gram += panel.T @ panel
            moments += (self.right[:, rows] * self._roots[rows]) @ panel
        lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
        if root := root_of_gram(gram):
            self.x[:, 0] = moments @ root.inverse @ root.inverse.T
            if self._refine(root, lengths):
                return root
        self.method, self.x[:] = "QR", 0
        root = root_of_rows((panel for _, panel in self._panels()), self.size)
        balanced = self._rank_when_balanced(root)
        if balanced is root and self._refine(root, lengths):
            return root
        return self._solve_graded(balanced, lengths)

    def _panels(self) -> Iterator[tuple[slice, Array]]:
        height = max(PANEL_SIZE // self.size, 4 * self.size)
        for first in range(0, self.design.rows, height):
            rows = slice(first, min(first + height, self.design.rows))
            panel = designs.panel(self.design, first, rows.stop - first)
            yield rows, panel * self._roots[rows, None] if self.weights.size else panel

    def _whole(self) -> Array:
        return designs.panel(self.design, 0, self.design.rows) * self._roots[:, None]

    def _refine(self, root: Root, lengths: Array) -> bool:
        factor = np.ascontiguousarray(root.inverse), lengths, self.method == "QR"
        return refine(self.design, self.right, self.weights, *factor, self.x, self.residuals)

    def _rank_when_balanced(self, root: Root) -> Root:
        """Look again at a dependency that fails in some row, which larger rows may have hidden."""
        if not root.aliased.size or all(
            (np.abs(panel @ root.null) <= _CANCELLED * (np.abs(panel) @ np.abs(root.null))).all()
            for _, panel in self._panels()
        ):
            return root
        from betahat.linalg.graded import rank_when_balanced

        return rank_when_balanced(self._whole(), root)

    def _solve_graded(self, root: Root, lengths: Array) -> Root:
        from betahat.solvers.linear.graded import GradedProblem

        kept: Index = np.setdiff1d(np.arange(self.size), root.aliased)
        graded = GradedProblem(self.design, self.weights, self._whole(), kept)
        for b, x, residuals in zip(self.right, self.x, self.residuals, strict=True):
            x[:2], residuals[:], _ = checked(graded.solve(b, lengths))
            x[2] = x[0]
            designs.to_user_basis(self.design, x[2], x[1].copy(), False)
        return root._replace(inverse=graded.root())
