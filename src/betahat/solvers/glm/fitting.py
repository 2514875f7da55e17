"""The maximum of a generalised linear model's likelihood, wherever it lies."""

from __future__ import annotations

import math

import numpy as np

from betahat.core.values import Array, Index
from betahat.solvers.glm import separation, wide
from betahat.solvers.glm.matrices import is_sparse
from betahat.solvers.glm.newton import Stop
from betahat.solvers.glm.problem import EMPTY, Optimum, Problem
from betahat.solvers.glm.search import Search
from betahat.solvers.glm.sweeps import MEAN, OBSERVED
from betahat.solvers.linear.basis import Basis
from betahat.solvers.linear.design import of_matrix
from betahat.solvers.linear.matrices import solve_dense
from betahat.solvers.linear.tall import NARROW, solve_quickly

#: A large problem starts from the fit to every so-manyth row. A prime suits data in regular groups.
_THINNING = 13
_ROWS_FOR_EACH_COLUMN = 150
#: A second optimum comes of a few rows pulling against the rest, so it is rare in large problems.
_OTHER_STARTS, _FEW_CELLS = 12, 2000


def solve(problem: Problem, start: Array | None = None) -> Optimum:
    """Return the optimum: a finite one, one at an edge, or a limit. Or say why there is none."""
    if not problem.x.shape[1]:
        return _without_columns(problem)
    if problem.law.linear:
        return _least_squares(problem)
    search = Search(problem)
    search.begin(_thinned_start(problem) if start is None else start)
    if search.stop != Stop.CONVERGED:
        if (limit := _separated(problem, search)) is not None:
            return limit
        if start is not None:
            afresh = solve(problem)
            return min(_concluded(search), afresh, key=_merit) if afresh.failure else afresh
    return _concluded(search)


def solve_from_many_starts(problem: Problem) -> Optimum:
    """Like `solve`, but look further if a small problem's deviance is not convex."""
    best, law = solve(problem), problem.law
    if law.canonical or best.failure or best.separation or not 0 < problem.x.size < _FEW_CELLS:
        return best
    if not problem.table(problem.eta(best.coefficients), OBSERVED).min() < 0:
        return best
    anchor = law.anchor(problem.y, problem.weights)
    typical, usual = np.median(anchor), best
    for heeded in np.random.default_rng(0).random((_OTHER_STARTS, len(anchor))) < 0.5:
        search = Search(problem)
        stop = search.iterate(np.where(heeded, anchor, typical))
        if stop == Stop.CONVERGED and search.deviance < best.deviance - 1e-6 * abs(best.deviance):
            best = min(best, _concluded(search), key=_merit)
    best.rival = None if best is usual else usual.deviance
    return best


def _merit(end: Optimum) -> tuple[bool, float]:
    return bool(end.failure), end.deviance


def _concluded(search: Search) -> Optimum:
    search.patient = True
    search.reach_edges()
    if search.stop not in (Stop.CONVERGED, Stop.INVALID) and search.at_edge is None:
        search.iterate()
    return search.optimum()


def _thinned_start(problem: Problem) -> Array | None:
    count, width = problem.x.shape
    if count < _THINNING * _ROWS_FOR_EACH_COLUMN * width:
        return None
    x = problem.x[::_THINNING]
    y, weights, offset = (part[::_THINNING].copy() for part in problem[1:4])
    sample = Problem(x if is_sparse(x) else x.copy("K"), y, weights, offset, problem.law)
    if weights.size and not weights.any():
        return None
    search = Search(sample)
    search.begin(_thinned_start(sample))
    return search.coefficients if search.stop == Stop.CONVERGED else None


def _separated(problem: Problem, search: Search) -> Optimum | None:
    """Return the limit that the search was heading for, if the data are separated."""
    signs = separation.signs_of(problem)
    if not signs.any():
        return None
    means = problem.law.output(MEAN, problem.eta(search.coefficients), problem.y)
    # To look only among the rows that are all but fitted is far quicker, and nearly always enough.
    likely = signs * (abs(np.clip(problem.y, *problem.law.means) - means) < 0.01)
    for candidates in (likely, signs):
        rows = separation.separated_rows(problem, candidates)
        found = separation.describe(problem, rows, search.coefficients) if rows.any() else None
        if found is None:
            continue
        rest = _fit_rest(problem.without(rows))
        if not rest.failure:
            whole = problem.plain_root()
            rest.dependencies = whole.dependencies(np.arange(problem.x.shape[1]))
            rest.separation, rest.passes = found, rest.passes + search.passes
            limit = np.where(rows, np.copysign(math.inf, signs), problem.eta(rest.coefficients))
            rest.deviance, rest.pearson = problem.totals(problem.law.inside(limit))
            return rest
    return None


def _fit_rest(problem: Problem) -> Optimum:
    width = problem.x.shape[1]
    if not problem.weights.any():
        return Optimum(np.zeros(width), np.zeros((width, 0)), 0.0, 0.0, 0)
    search = Search(problem)
    search.begin(None)
    return _concluded(search)


def _without_columns(problem: Problem) -> Optimum:
    deviance, pearson = problem.totals(problem.eta(EMPTY))
    failure = "" if deviance < math.inf else "the offset gives means that the family does not allow"
    return Optimum(EMPTY, np.empty((0, 0)), deviance, pearson, 1, failure)


def _least_squares(problem: Problem) -> Optimum:
    x, y, weights, offset, _ = problem
    right = y - offset if offset.size else y
    right = np.where(weights > 0, right, 0) if weights.size else right
    if wide.is_wide(problem) or x.shape[1] >= NARROW:
        return wide.least_squares(problem, right)
    width, dependencies, right = x.shape[1], {}, right[None]
    kept: slice | Index = slice(None)
    solved = solve_quickly(of_matrix(x), right, weights)
    if solved is None or solved.method != "Cholesky":
        dependencies = problem.plain_root().dependencies(np.arange(width))
        if len(dependencies) == width:
            totals = problem.totals(problem.eta(np.zeros(width)))
            return Optimum(np.zeros(width), np.zeros((width, 0)), *totals, 1, "", dependencies)
        if dependencies:
            kept = np.delete(np.arange(width), list(dependencies))
        if dependencies or solved is None:
            solved = solve_dense(x[:, kept], right, weights)
        places = np.arange(width)[kept]
        dependencies |= {
            int(places[k]): (places[j], v) for k, (j, v) in solved.dependencies.items()
        }
    assert isinstance(solved.spread, Basis)
    coefficients, root = np.zeros(width), np.zeros((width, solved.rank))
    coefficients[kept], root[kept] = solved.coefficients[0], solved.spread.user_root()
    residuals = solved.residuals[0]
    deviance = float(problem.weighted(residuals) @ residuals)
    return Optimum(coefficients, root, deviance, deviance, 1, "", dependencies, residuals=residuals)
