"""Fits in which some parameters differ by group and the others are shared: "a[run]*exp(-k*t)"."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from betahat.core.errors import ConvergenceError, InputError
from betahat.core.notes import Note, listing
from betahat.core.values import Array
from betahat.estimators.squares.curves import CurveFit
from betahat.estimators.squares.variants import (
    best_effort,
    concluded,
    finished,
    quietly,
    reconsidered,
    sealed,
    varied,
)
from betahat.inference.estimate import Estimate
from betahat.inference.squares import scatter
from betahat.inference.squares.arrows import Inverse
from betahat.inference.squares.grouped import (
    GroupedCovariance,
    GroupedRun,
    GroupedSquares,
    spread_of,
)
from betahat.inference.squares.minimum import DEFAULTS, Settings
from betahat.models.squares.formula import FormulaCurve
from betahat.models.squares.groups import Groups, pooled
from betahat.results.fit import Fit
from betahat.solvers.squares.appraisal import PATTERNED
from betahat.solvers.squares.descent import Descent

#: With at most this many parameters the ordinary solver has the last word. Past the second
#: number, its matrices would take gigabytes.
_FEW, _TOO_MANY = 24, 2000
#: A group whose residuals are this many times larger than most may be in the wrong valley.
_SUSPECT = 3.0
#: Suspect groups are searched until so many in a row have turned out to be right, in at most so
#: many rounds.
_PATIENCE, _RESCUES = 3, 3


def solve_by_groups(problem: CurveFit, jacobian: Any, settings: Settings) -> Fit:
    """Return the fit of a formula that has grouped parameters."""
    if not isinstance(problem.call.function, FormulaCurve):  # it is wrapped, as in a deviance
        return concluded(_by_dense_solver(problem, problem.call.parameters.start, None, settings))
    fit = partial(_fit, problem, jacobian, math.inf if settings.search else _PATIENCE)
    return concluded(reconsidered(fit(settings), fit, settings))


def _fit(problem: CurveFit, jacobian: Any, patience: float, settings: Settings) -> Estimate:
    """Find a start from the groups taken as one, descend, and look again at any that fit badly."""
    call, data = problem.call, problem.observations(problem.data.shape)
    usual = jacobian is None and (settings.method, settings.callback) == ("lm", None)
    groups = Groups.of(call, data) if usual else None
    starts = list(_starts(problem, groups, settings))
    if not groups:
        return _by_dense_solver(problem, starts[-1], jacobian, settings)
    limits = call.parameters.limits()
    ends = [GroupedRun(groups, data, start, limits, settings.max_steps) for start in starts]
    run = min(ends, key=lambda end: end.cost)
    if run.cost == math.inf:
        return _by_dense_solver(problem, starts[0], None, settings)
    if settings.search is not False:
        run = _rescued(problem, groups, run, settings, patience)
    if len(run.point) > _FEW and (estimate := _estimate(problem, groups, run)):
        return estimate
    _check_size(run.point)
    estimate = finished(partial(CurveFit.solve, varied(problem, run.point, data), None), settings)
    estimate.evaluations += run.evaluations
    if estimate.converged and not estimate.has_note("residual_structure"):
        s = _appraised(problem, groups, estimate.fitted(), estimate.rank)
        estimate.notes += (scatter.structure_note(s.pattern),) if s.pattern > PATTERNED else ()
    return estimate


def _by_dense_solver(
    problem: CurveFit, start: Array, jacobian: Any, settings: Settings
) -> Estimate:
    """Fit as if there were no groups, which takes a column of J for each one's parameters."""
    _check_size(start)
    solve = partial(CurveFit.solve, varied(problem, start, problem.data), jacobian)
    return quietly(lambda: solve(settings)) if len(start) <= _FEW else finished(solve, settings)


def _check_size(point: Array) -> None:
    if len(point) > _TOO_MANY:
        raise ConvergenceError(
            f"{len(point):,} parameters are more than the {_TOO_MANY:,} that can be fitted with "
            "these options, or diagnosed when there is no clear minimum. Fit some of the groups."
        )


def _scalar_fit(
    problem: CurveFit, rows: Any, point: Array, held: Any, search: Any
) -> Estimate | None:
    """Fit some rows with one value for each grouped parameter. Those named in `held` stay put."""
    try:
        call, data = pooled(problem.call, problem.data, rows, point, held)
    except InputError:  # nothing is left to fit
        return None
    other = varied(problem, point, data)
    other.call = call
    other.predictors = [(name, x[rows]) for name, x in problem.predictors]
    return best_effort(partial(CurveFit.solve, other, None, DEFAULTS._replace(search=search)))


def _adopt(point: Array, problem: CurveFit, found: Estimate) -> Array:
    """Return the point with what a scalar fit found, in every group."""
    parameters, point = problem.call.parameters, point.copy()
    assert found.objective
    for name in found.objective.parameters.free.names:
        point[parameters.free.places[name]] = found.params[found.layout.places[name]]
    return np.clip(point, *parameters.limits())


def _starts(problem: CurveFit, groups: Groups | None, settings: Settings) -> Iterator[Array]:
    """Yield the given start if it is whole, and any that fits of all groups and of one give."""
    parameters, data = problem.call.parameters, problem.data
    start, given = parameters.start, set(parameters.free.names).difference(parameters.unstarted)
    holds = [given] if parameters.unstarted and settings.search is not False else []
    holds += [set()] if given and settings.search else []
    choices = [slice(None)]
    if groups and holds:  # Groups may cancel when pooled, but the one with most in it never does.
        squares = groups.totals(data.weighted(np.zeros(data.count))[0] ** 2)
        choices.append(groups.rows(int(squares.argmax())))
    fits = [
        _scalar_fit(problem, rows, start, held, settings.search)
        for held in holds
        for rows in choices
    ]
    if not (parameters.unstarted and any(fits)):
        yield start
    yield from (_adopt(start, problem, estimate) for estimate in fits if estimate)


def _rescued(
    problem: CurveFit, groups: Groups, run: GroupedRun, settings: Settings, patience: float
) -> GroupedRun:
    """Search alone each group that fits far worse than the others, and go on from what is found."""
    data, parameters = problem.data, problem.call.parameters
    shared = set(parameters.free.names).difference(groups.own_names)
    for _ in range(_RESCUES):
        costs = groups.totals(data.weighted(run.values)[0] ** 2)
        squares = costs / groups.totals(data.used)
        rounding = 1e-16 * run.signal**2 / data.nobs
        usual = 0 if settings.search else max(_SUSPECT**2 * np.quantile(squares, 0.25), rounding)
        point, misses, moved = run.point, 0, False
        for group in np.argsort(-squares).tolist():
            if misses == patience or squares[group] <= usual:
                break
            found = _scalar_fit(problem, groups.rows(group), point, shared, True)
            if found and found.rss < 0.9 * costs[group]:
                own = groups.own_places(group)
                point[own], misses, moved = _adopt(point, problem, found)[own], 0, True
            else:
                misses += 1
        if not moved:
            break
        run = GroupedRun(groups, data, point, parameters.limits(), settings.max_steps)
    return run


def _appraised(problem: CurveFit, groups: Groups, values: Array, rank: int) -> Descent:
    """Test the residuals as those of any fit are tested, with neighbours in the same group."""
    rows = groups.along([x for _, x in problem.predictors[:1]])
    return scatter.appraised(problem.data, values, rows, rank)


def _notes(problem: CurveFit, groups: Groups, run: GroupedRun, inverse: Inverse) -> Iterator[Note]:
    parameters, data, values = problem.call.parameters, problem.data, run.values
    labels = np.array(parameters.free.labels, object)
    if names := tuple(labels[np.isinf(inverse.errors)].tolist()):
        message = f"The data do not determine {listing(names)}, so their errors are infinite."
        yield Note("undetermined", names, message, True)
    if names := tuple(labels[(run.point == parameters.limits()).any(axis=0)].tolist()):
        message = (
            f"{listing(names)} ended on a bound. A symmetric error or interval does not hold there."
        )
        yield Note("at_bound", names, message, True)
    yield from data.notes
    s = _appraised(problem, groups, values, inverse.rank)
    yield from scatter.judged(s, data, lambda: values, problem.labels)


def _estimate(problem: CurveFit, groups: Groups, run: GroupedRun) -> Estimate | None:
    """Return the result, unless the ordinary solver is needed to say what is amiss."""
    parameters, data = problem.call.parameters, problem.data
    inverse = run.arrow.inverse() if run.converged else None
    if inverse is None or data.nobs <= inverse.rank:
        return None
    errors = np.zeros(parameters.layout.size)
    errors[parameters.free_places] = inverse.errors
    if parameters.ties:
        root, null = spread_of(inverse, parameters, run.point, apart=())
        errors = np.where(null.any(axis=0), math.inf, np.linalg.norm(root, axis=0))
    return Estimate(
        parameters.layout,
        parameters.expand(run.point),
        errors,
        GroupedCovariance((inverse, parameters, run.point)),
        run.cost,
        inverse.rank,
        data,
        sealed(problem, data, partial(problem.call.plain, run.point)),
        problem.describe,
        problem.curve,
        "compiled",
        "lm",
        run.evaluations,
        partial(run.history, parameters),
        tuple(_notes(problem, groups, run, inverse)),
        objective=GroupedSquares(problem.call, data, run.point, run.cost, None, groups, inverse),
    )
