"""Run Newton's method from a valid start, in a basis that keeps its digits, and up to any edge."""

from __future__ import annotations

import math

import numpy as np

from betahat.core.values import Array, Mask
from betahat.linalg.triangular import Dependencies
from betahat.solvers.glm import newton
from betahat.solvers.glm.matrices import whole_product
from betahat.solvers.glm.newton import Stop
from betahat.solvers.glm.problem import EMPTY, Optimum, Problem
from betahat.solvers.glm.programs import minimise
from betahat.solvers.glm.sweeps import EXPECTED

_NO_BASIS = np.empty((0, 0))
FAILURES = {
    Stop.CONVERGED: "",
    Stop.INVALID: "no coefficients give every row a mean that the family allows",
    Stop.SKEWED: "the information matrix stayed too ill-conditioned",
    Stop.SINGULAR: "the information matrix became singular",
    Stop.STALLED: "no step lowered the deviance",
    Stop.DRIFTING: "the coefficients drift off while the deviance no longer falls",
    Stop.OUT_OF_STEPS: "the deviance was still falling at the last step allowed",
}
#: How far responses at an edge are moved inwards, in turn.
_BARRIERS = 10.0 ** -np.arange(1, 12)
#: Past this, rounding in eta may end the path early with no harm to the answer.
_LOW_ENOUGH = 5e-8
_MOST_BASES = 8


class Search:
    """The state of a search.

    Attributes:
        basis: T, such that the columns of X T are independent and well conditioned; or nothing.
        patient: whether Newton's method is to press on where it meets trouble.
    """

    __slots__ = (
        "at_edge",
        "basis",
        "coefficients",
        "dependencies",
        "deviance",
        "passes",
        "patient",
        "pearson",
        "problem",
        "root",
        "stop",
    )

    def __init__(self, problem: Problem) -> None:
        self.problem, self.coefficients = problem, np.zeros(problem.x.shape[1])
        self.basis = self.root = _NO_BASIS
        self.dependencies: Dependencies | None = None
        self.stop: int = Stop.INVALID
        self.deviance, self.pearson, self.passes = math.inf, math.inf, 0
        self.patient = False
        self.at_edge: Mask | None = None

    def optimum(self) -> Optimum:
        failure, root = FAILURES[Stop(self.stop)], self.root
        if failure:
            root = np.full((len(self.coefficients), 1), math.nan)
        found = self.coefficients, root, self.deviance, self.pearson, self.passes, failure
        return Optimum(*found, self.dependencies or {}, None, self.at_edge)

    def begin(self, start: Array | None) -> None:
        """Iterate from the first of several starts at which the deviance is finite."""
        problem = self.problem
        if start is not None:
            self.coefficients = start
            if self.iterate() != Stop.INVALID:
                return
        anchor = problem.law.anchor(problem.y, problem.weights)
        if self.iterate(anchor) != Stop.INVALID:
            return
        total = problem.prior().sum(keepdims=True)
        mean = problem.weighted(np.clip(problem.y, *problem.law.means)).sum() / total
        level = float(problem.law.anchor(mean, total)[0])
        if self.iterate(np.full(len(anchor), level)) != Stop.INVALID:
            return
        if (inside := self._interior(level)) is not None:
            self.coefficients = inside
            self.iterate()

    def iterate(self, anchor: Array = EMPTY) -> int:
        """Run Newton's method, changing the basis as often as it asks, and return why it ended."""
        if anchor.size:
            self.coefficients = np.zeros(len(self.coefficients))
        for _ in range(_MOST_BASES):
            self._run(anchor)
            if self.stop not in (Stop.SKEWED, Stop.SINGULAR):
                break
            if self.deviance < math.inf:
                anchor = EMPTY
            if self.stop == Stop.SKEWED:
                self.basis = self.root
            elif not self._rebase(anchor):
                break
        return self.stop

    def _run(self, anchor: Array) -> None:
        basis, base = self.basis, self.coefficients
        g, root, ending = newton.run(self.problem, base, basis, anchor, patient=self.patient)
        self.stop, self.deviance, self.pearson, passes = ending
        self.passes += passes
        self.coefficients, self.root = (base + basis @ g, basis @ root) if len(basis) else (g, root)

    def _rebase(self, anchor: Array) -> bool:
        """Find a basis by QR, and say whether there is one."""
        problem = self.problem
        if self.dependencies is None:
            self._set_aside_aliased()
            return True
        eta = anchor if anchor.size else problem.eta(self.coefficients)
        (weights,) = problem.table(eta, EXPECTED)
        root = problem.root(weights, self.basis) if np.isfinite(weights).all() else None
        if root is None or root.aliased.size:
            return False
        self.basis = self.basis @ root.inverse
        return True

    def _set_aside_aliased(self) -> None:
        root = self.problem.plain_root()
        self.basis = np.ascontiguousarray(root.inverse)
        self.dependencies = root.dependencies(np.arange(len(self.basis)))
        self.coefficients = self.coefficients - root.null @ self.coefficients[root.aliased]
        self.coefficients[root.aliased] = 0

    def _interior(self, level: float) -> Array | None:
        """Return coefficients that keep eta inside its limits, up to as far as `level` is."""
        problem, (low, high) = self.problem, sorted(self.problem.law.etas)
        margin, used = min(level - low, high - level), problem.prior() > 0
        if not 0 < margin < math.inf:
            return None
        self._set_aside_aliased()
        basis = self.basis * margin * math.sqrt(used.sum())
        z = whole_product(problem.x[used], basis) / margin
        offset = problem.eta(np.zeros(len(basis)))[used]
        sides = [(sign, edge) for sign, edge in ((1, low), (-1, high)) if math.isfinite(edge)]
        rows = np.vstack([np.column_stack([sign * z, -np.ones(len(z))]) for sign, _ in sides])
        floors = np.concatenate([sign * (edge - offset) / margin for sign, edge in sides])
        cost = -np.eye(rows.shape[1])[-1]
        found = minimise(cost, rows, floors, [(None, None)] * z.shape[1] + [(0, 1)])
        # A region as thin as the program's own tolerance has no room for a step.
        return None if found is None or found[-1] < 1e-7 else basis @ found[:-1]

    def reach_edges(self) -> None:
        """Follow a path to the optimum if some rows' means lie there at a limit, such as 1.

        To move such a row's response inwards by e adds e times the log of its mean's distance from
        the limit to the log-likelihood. That is a logarithmic barrier, and it is taken to zero.
        """
        problem, law = self.problem, self.problem.law
        if not (math.isfinite(law.etas[0]) or math.isfinite(law.etas[1])):
            return
        sides = problem.extremes(reachable=True)
        if not sides.any() or (
            self.stop == Stop.CONVERGED and not self._near_edge(sides, 1e-4).any()
        ):
            return
        span = law.means[1] - law.means[0]
        inwards = -sides * (span if span < math.inf else problem.weighted(problem.y).max() or 1)
        self._follow_barrier(sides, inwards)
        if self.stop == Stop.INVALID:
            self.deviance = math.inf
            return
        self.deviance, self.pearson = problem.totals(law.inside(problem.eta(self.coefficients)))
        if (near := self._near_edge(sides, 1e-5)).any():
            self.at_edge = near
        elif self.stop == Stop.CONVERGED:
            self.iterate()

    def _follow_barrier(self, sides: Array, inwards: Array) -> None:
        problem = self.problem
        path: list[Array] = []
        for barrier in _BARRIERS:
            self.problem = problem._replace(y=problem.y + barrier * inwards)
            previous = self.stop, self.coefficients, self.root
            if len(path) > 1:  # the path ends as a straight line
                self.coefficients = path[-1] + (path[-1] - path[-2]) / 10
            if not path:
                self.begin(None)
                if self.stop == Stop.INVALID:
                    break
            elif self.iterate() == Stop.INVALID:
                self.coefficients = path[-1]
                self.iterate()
            if self.stop != Stop.CONVERGED and barrier < _LOW_ENOUGH:
                self.stop, self.coefficients, self.root = previous
                break
            if barrier < _LOW_ENOUGH and self._near_edge(sides, 1e-12).any():
                break
            path.append(self.coefficients)
        self.problem = problem

    def _near_edge(self, sides: Array, tolerance: float) -> Mask:
        eta, (low, high) = self.problem.eta(self.coefficients), self.problem.law.etas
        distance = abs(eta - np.where(sides < 0, low, high))
        scale = self.problem.law.unit or float(abs(eta).max()) + (not self.problem.y.any())
        return np.asarray((sides != 0) & (distance <= tolerance * scale))
