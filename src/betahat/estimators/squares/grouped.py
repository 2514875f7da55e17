"""Fits in which some parameters differ by group and the others are shared: "a[run]*exp(-k*t)"."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from betahat.core.errors import ConvergenceError, InputError
from betahat.core.notes import Note, listing, warn
from betahat.core.values import Array
from betahat.estimators.squares.curves import CurveFit
from betahat.estimators.squares.variants import best_effort, sealed, varied
from betahat.inference.estimate import Estimate
from betahat.inference.squares import scatter
from betahat.inference.squares.grouped import GroupedRun, GroupedSquares
from betahat.inference.squares.minimum import DEFAULTS, Settings
from betahat.models.observations import NOTHING
from betahat.models.slopes import full_covariance
from betahat.models.squares.groups import Groups, pooled
from betahat.results.fit import Fit
from betahat.solvers.squares.appraisal import appraise_block, conclude
from betahat.solvers.squares.descent import Descent

#: With at most this many parameters the ordinary solver has the last word. Past the second
#: number, its matrices would take gigabytes.
_FEW, _TOO_MANY = 24, 2000
#: A group whose residuals are this many times larger than most may be in the wrong valley.
_SUSPECT = 3.0
#: Suspect groups are searched until this many in a row have turned out to be right.
_PATIENCE = 3


def solve_by_groups(problem: CurveFit, jacobian: Any, settings: Settings) -> Fit:
    """Find a start from the groups taken as one, descend, and look again at any that fit badly."""
    call, data = problem.call, problem.observations(problem.data.shape)
    usual = jacobian is None and (settings.method, settings.callback) == ("lm", None)
    groups = Groups.of(call, data) if usual else None
    starts = list(_starts(problem, groups, settings))
    point = starts[0]
    if groups:
        limits = call.parameters.limits()
        ends = [GroupedRun(groups, data, start, limits, settings.max_steps) for start in starts]
        run = min(ends, key=lambda end: end.cost)
        if run.cost < math.inf:
            if settings.search is not False:
                run = _rescued(problem, groups, run, settings)
            point = run.point
            if len(point) > _FEW and (estimate := _estimate(problem, groups, run)):
                warn(estimate.notes)
                return Fit(estimate)
    if len(point) > _TOO_MANY:
        raise ConvergenceError(
            f"No clear minimum was found, and {len(point):,} parameters are too many to say why "
            f"(the limit is {_TOO_MANY:,}). Fit some of the groups to find the cause."
        )
    last = settings if len(point) <= _FEW and not groups else settings._replace(search=False)
    fit = CurveFit.solve(varied(problem, point, data), jacobian, last)
    fit._estimate.evaluations += run.evaluations if groups else 0
    return fit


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
    """Yield the given start or, where some of it is missing, fits of all groups and of one."""
    parameters, data = problem.call.parameters, problem.data
    start, found = parameters.start, False
    if parameters.unstarted and settings.search is not False:
        held = set(parameters.free.names).difference(parameters.unstarted)
        choices = [slice(None)]
        if groups:  # Groups may cancel when pooled, but the one with most in it never does.
            squares = groups.totals(data.weighted(np.zeros(data.count))[0] ** 2)
            choices.append(groups.rows(int(squares.argmax())))
        for rows in choices:
            if estimate := _scalar_fit(problem, rows, start, held, settings.search):
                found = True
                yield _adopt(start, problem, estimate)
    if not found:
        yield start


def _rescued(problem: CurveFit, groups: Groups, run: GroupedRun, settings: Settings) -> GroupedRun:
    """Search alone each group that fits far worse than the others, and go on from what is found."""
    data, parameters = problem.data, problem.call.parameters
    shared = set(parameters.free.names).difference(groups.own_names)
    for _ in range(_PATIENCE):
        costs = groups.totals(data.weighted(run.values)[0] ** 2)
        squares = costs / groups.totals(data.used)
        rounding = 1e-16 * run.signal**2 / data.nobs
        usual = 0 if settings.search else max(_SUSPECT**2 * np.quantile(squares, 0.25), rounding)
        point, misses, moved = run.point, 0, False
        for group in np.argsort(-squares).tolist():
            if misses == _PATIENCE or squares[group] <= usual:
                break
            found = _scalar_fit(problem, groups.rows(group), point, shared, True)
            if found and found.rss < 0.9 * costs[group]:
                own = groups.own_places(group)
                point[own], misses, moved = _adopt(point, problem, found)[own], 0, True
            else:
                misses += not settings.search
        if not moved:
            break
        run = GroupedRun(groups, data, point, parameters.limits(), settings.max_steps)
    return run


def _faults(problem: CurveFit, groups: Groups, run: GroupedRun, rank: int) -> tuple[Note, ...]:
    """Judge the residuals as those of any fit are judged, with neighbours in the same group."""
    data, values, s = problem.data, run.values, Descent.of_size(1)
    s.cost, s.rank, s.nobs, s.signal = run.cost, rank, data.nobs, run.signal
    rows, totals = groups.along([x for _, x in problem.predictors[:1]]), np.zeros(4)
    appraise_block(s, data.weighted(values)[0, rows], NOTHING, totals, NOTHING)
    conclude(s, totals, data.nobs, True)
    model = SimpleNamespace(observations=data, values=lambda _: values)
    judged: Any = SimpleNamespace(state=s, model=model)
    return scatter.faults(judged, problem.labels)


def _estimate(problem: CurveFit, groups: Groups, run: GroupedRun) -> Estimate | None:
    """Return the result, unless the ordinary solver is needed to say what is amiss."""
    parameters, data = problem.call.parameters, problem.data
    inverse = run.arrow.inverse() if run.converged else None
    if inverse is None or data.nobs <= inverse.rank:
        return None
    labels = np.array(parameters.free.labels, object)
    notes = []
    if names := tuple(labels[np.isinf(inverse.errors)].tolist()):
        message = f"The data do not determine {listing(names)}, so their errors are infinite."
        notes.append(Note("undetermined", names, message, True))
    if names := tuple(labels[(run.point == parameters.limits()).any(axis=0)].tolist()):
        message = (
            f"{listing(names)} ended on a bound. A symmetric error or interval does not hold there."
        )
        notes.append(Note("at_bound", names, message, True))

    def covariance() -> Array:
        return full_covariance(parameters, run.point, inverse.covariance())

    errors = np.zeros(parameters.layout.size)
    errors[parameters.free_places] = inverse.errors
    return Estimate(
        parameters.layout,
        parameters.expand(run.point),
        np.sqrt(covariance().diagonal()) if parameters.ties else errors,
        covariance,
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
        (*notes, *data.notes, *_faults(problem, groups, run, inverse.rank)),
        objective=GroupedSquares(problem.call, data, run.point, run.cost, None, groups),
    )
