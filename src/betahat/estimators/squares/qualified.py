"""Finish a least-squares fit of which something must be said."""

from __future__ import annotations

import math

import numpy as np

from betahat.core.errors import ConvergenceError
from betahat.core.notes import Note, warn
from betahat.inference.estimate import Estimate
from betahat.inference.squares import diagnosis
from betahat.inference.squares.minimum import Run
from betahat.models.slopes import full_covariance
from betahat.results.fit import Fit
from betahat.solvers.squares.descent import Stop


def qualified(estimate: Estimate, run: Run, failure: Note | None) -> Fit:
    """Finish a fit that failed, or has tied, bounded or undetermined parameters."""
    parameters, size = run.model.parameters, run.state.size
    if failure:
        free, estimate.converged = np.full((size, size), math.nan), False
        estimate.notes = (failure, *estimate.notes)
    elif run.survey:
        (free, estimate.rank, _), notes = diagnosis.uncertainty(run)
        estimate.notes = notes + estimate.notes
    else:
        free = estimate.unit_covariance()
    if estimate.observations.nobs <= estimate.rank and estimate.observations.y.size:
        estimate.notes += (_no_freedom(estimate),)
    matrix = full_covariance(parameters, run.state.x, free)
    estimate.unit_errors, estimate.unit_covariance = np.sqrt(matrix.diagonal()), matrix.copy
    if failure and run.state.stop != Stop.CALLBACK:
        raise ConvergenceError(failure.message, Fit(estimate))
    if not run.settings.discreet:
        warn(estimate.notes)
    return Fit(estimate)


def _no_freedom(estimate: Estimate) -> Note:
    message = "There are as many parameters as rows, so nothing is left to judge the fit by."
    return Note("no_degrees_of_freedom", (), message, not estimate.observations.absolute)
