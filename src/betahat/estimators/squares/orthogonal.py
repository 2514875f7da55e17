"""Fits with errors in x as well as in y: orthogonal distance regression."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note
from betahat.core.values import Array
from betahat.estimators.squares.curves import CurveFit
from betahat.estimators.squares.nonlinear import Problem
from betahat.estimators.squares.reweighted import reweighted
from betahat.estimators.squares.variants import (
    sealed,
    search_notes,
    searching_last,
    varied,
)
from betahat.inference.estimate import Description, Estimate
from betahat.inference.squares.adjusted import AdjustedEstimate, adjusted
from betahat.inference.squares.minimum import Run, Settings
from betahat.models.calls import VectorCall, real_values
from betahat.models.compiled import python_note
from betahat.models.observations import Observations
from betahat.models.squares.distances import Distances
from betahat.models.squares.residuals import PythonModel, UserJacobianModel
from betahat.models.squares.shifted import Shifted
from betahat.results.fit import Fit
from betahat.solvers.squares.weighting import Weighting

#: The variance of y is kept above this share of what x adds, so that distances stay defined.
_LEAST_SHARE = 1e-8
#: The fit and the variance of y are found in turns, until that changes by less than this share.
_SETTLED, _MAX_TURNS = 1e-7, 100


class _DistanceFit(Problem):
    """Least squares on the distances, whose standard deviation is 1."""

    def __init__(self, problem: CurveFit, distances: Distances, start: Array) -> None:
        data, self._distances = problem.data, distances
        self.call = VectorCall(distances, problem.call.parameters.starting_at(start), None)
        self.labels, self.curve, self.describe = problem.labels, problem.curve, problem.describe  # type: ignore[method-assign]
        zeros, ones = np.where(data.used, 0, math.nan), np.ones(data.count)
        self.data = replace(
            data, y=zeros, shape=zeros.shape, scatter=ones, weighting=Weighting.SIGMA.value
        )

    def solve(self, jacobian: Any, settings: Settings, *, alone: bool = False) -> Fit:
        with np.errstate(all="ignore"):
            first, obstacle = self.call.plain(self.call.parameters.start), self._distances.obstacle
        if obstacle:
            run = Run(PythonModel(self.call, self.data, first), settings)
            return self._conclude(run, (python_note(obstacle),))
        model = UserJacobianModel(self.call, self.data, first, self._distances.jacobian)
        run = Run(model, settings)
        if not self._distances.confirm(run.state.x):
            return self.solve(None, settings)
        return self._conclude(run, ())


def with_errors_in_x(
    problem: CurveFit, sigma_x: Any, loss: int, jacobian: Any, settings: Settings
) -> Estimate:
    """Return the fit in which x has the standard deviations `sigma_x`."""
    _check_options(problem, loss, jacobian)
    return searching_last(partial(_fit, problem, sigma_x, loss), problem, settings)


def _fit(problem: CurveFit, sigma_x: Any, loss: int, settings: Settings) -> Estimate:
    """Go on from the ordinary fit. Without sigma, y gets the noise that x leaves unexplained."""
    data, parameters, used = problem.data, problem.call.parameters, problem.data.used
    names = {column: name for name, column in getattr(problem.curve, "columns", {}).items()}
    weights = data.roots() ** 2
    # The scatter exceeds sigma by what x adds, so the first fit takes it as relative.
    loose = varied(problem, None, data.weighted_by(weights))
    first = reweighted(loose, loss, (), None, settings._replace(callback=None))
    start = parameters.select(first.params)
    shifted = Shifted(varied(problem, start, data).call, sigma_x, names, data.count)
    if (bad := (~(shifted.sigma >= 0) | np.isinf(shifted.sigma)).any(axis=0) & used).any():
        raise InputError(f"sigma_x is negative, infinite or missing at {problem.labels.rows(bad)}.")
    relative = 1 / np.where(used, weights, 1)
    variance = 1.0 if data.absolute else max(first.noise_level() ** 2, 1e-200)
    y = np.where(used, data.y, math.nan)
    distances = Distances(shifted, parameters, y, variance * relative)
    for _ in range(_MAX_TURNS):
        inner = _DistanceFit(problem, distances, start)
        last = reweighted(inner, loss, (), None, settings._replace(search=False))
        start = parameters.select(last.params)
        misses, from_x = (row[used] for row in distances.tangents(start))
        if data.absolute or not last.converged:
            break
        previous, variance = variance, _variance(misses**2, from_x, relative[used], last.dof)
        if abs(variance / previous - 1) < _SETTLED:
            break
        distances.set_y_variance(variance * relative)
    last.notes = search_notes(first) + last.notes
    last.backend = "python" if distances.obstacle else "compiled"
    variances = variance * relative[used] + from_x
    return _presented(last, problem, shifted, variances, math.sqrt(variance))


def _check_options(problem: CurveFit, loss: int, jacobian: Any) -> None:
    data = problem.data
    if jacobian is not None:
        raise InputError("sigma_x needs derivatives in x too, so leave jacobian out.")
    if problem.responses or data.weighting == Weighting.COVARIANCE:
        raise InputError("sigma_x needs a single response, whose errors are independent.")
    if not data.absolute and (loss or data.nobs <= len(problem.call.parameters.start)):
        raise InputError("With sigma_x, a robust loss or so few rows needs sigma as well.")


def _variance(squares: Array, from_x: Array, relative: Array, dof: int) -> float:
    """Return the variance of y at which chi-square equals `dof` (Paule and Mandel, 1982).

    1 / chi-square is concave in it, so Newton's method climbs to it from below.
    """
    variance = max(_LEAST_SHARE * float(np.mean(from_x / relative)), 1e-200)
    for _ in range(200):
        terms = squares / (total := variance * relative + from_x)
        if (chi2 := terms.sum()) <= dof * (1 + 1e-10):
            break
        variance += (chi2 / dof - 1) / ((terms / chi2) @ (relative / total))
    return variance


def _presented(
    last: Estimate, problem: CurveFit, shifted: Shifted, variances: Array, noise: float
) -> Estimate:
    """Put the user's data back in place of the distances. `variances` include what x adds."""
    data: Observations = problem.data
    with np.errstate(all="ignore"):
        values = real_values(problem.call.plain(problem.call.parameters.select(last.params)))
    notes, changes = last.notes, {}
    if not data.absolute and last.rss < 0.99 * last.dof:
        message = "sigma_x alone explains the scatter, so y was taken to have no error."
        notes += (Note("no_noise_in_y", (), message),)
    if not isinstance(last, AdjustedEstimate):
        likelihood = -(last.rss + float(np.log(2 * math.pi * variances).sum())) / 2
        changes = {
            "likelihood": likelihood,
            "noise": noise,
            "noise_parameters": int(not data.absolute),
            "freedom": math.inf if data.absolute else last.dof,
        }

    def describe() -> Description:
        x_sigma = shifted.sigma[0] if len(problem.predictors) == 1 else None
        return replace(last.describe(), title="Orthogonal distance regression", x_sigma=x_sigma)

    fitted = sealed(problem, data, np.broadcast_to(values.ravel(), data.count).copy)
    return adjusted(
        last, {}, observations=data, fitted=fitted, describe=describe, notes=notes, **changes
    )
