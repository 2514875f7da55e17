"""Fits with a robust loss, or with several responses whose noise levels are to be estimated."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note, listing
from betahat.core.values import Array
from betahat.estimators.squares.despiking import despiked_fit
from betahat.estimators.squares.nonlinear import Problem
from betahat.estimators.squares.responses import judged_apart, on_equal_terms
from betahat.estimators.squares.variants import (
    finished,
    quietly,
    sealed,
    search_notes,
    searching_last,
    varied,
)
from betahat.inference.estimate import Estimate
from betahat.inference.squares.adjusted import adjusted
from betahat.inference.squares.minimum import Settings
from betahat.inference.squares.reweighting import Reweighting
from betahat.inference.uncertainty.bands import with_errors
from betahat.models.observations import Observations
from betahat.solvers.squares.losses import EFFICIENCY, Loss
from betahat.solvers.squares.reweighting import Balance
from betahat.solvers.squares.weighting import Weighting

_LOSSES = {loss.name.lower(): loss.value for loss in Loss} | {"linear": Loss.SQUARES.value}
#: Normal noise lies this many deviations out in one row of 16,000.
_OUTLYING = 4.0


def loss_named(name: Any) -> int:
    """Return the number of a loss, which for least squares is 0."""
    key = "squares" if name is None else str(name).lower().replace("-", "_")
    if key not in _LOSSES:
        raise InputError(
            f'loss is {name!r}, but it must be "huber", "soft_l1" or "cauchy", or for a curve '
            'through counts, "poisson".'
        )
    return _LOSSES[key]


def reweighted(
    problem: Problem, loss: int, responses: tuple[str, ...], jacobian: Any, settings: Settings
) -> Estimate:
    """Return the fit under a loss, or with a noise level for each response."""
    fit = partial(_reweighted, problem, loss, responses, jacobian)
    if responses:
        fit = partial(judged_apart, fit)
    return searching_last(fit, problem, settings) if loss or responses else fit(settings)


def _reweighted(
    problem: Problem, loss: int, responses: tuple[str, ...], jacobian: Any, settings: Settings
) -> Estimate:
    """Go on from the least-squares fit, and end with one more, which judges the answer."""
    first, data = _opening(problem, len(responses), jacobian, settings)
    if not loss and (data.absolute or len(responses) < 2):
        return first
    if data.weighting == Weighting.COVARIANCE:
        raise InputError("A robust loss needs independent errors, so sigma cannot be a matrix.")
    if first.dof < 1:
        raise InputError("Too few rows: none is left over from which to estimate the noise.")
    if first.notes and first.notes[0].code == "stopped":
        return first
    counts = data.used.reshape(-1, len(responses) or 1).sum(axis=0)
    scheme = Reweighting(first.objective, data, loss, first.rank * counts / data.nobs)  # type: ignore[arg-type]
    _check_freedom(counts - scheme.ranks, responses)

    def final(balance: Balance) -> Estimate:
        other = varied(problem, balance.point, scheme.equivalent(balance))
        return finished(partial(other.solve, jacobian), settings._replace(callback=None))

    def fit_to(others: Observations) -> Estimate:
        return quietly(partial(varied(problem, None, others).solve, jacobian, settings))

    start = problem.call.parameters.start
    if loss and settings.search is not False and (despiked := despiked_fit(first, fit_to)):
        start = scheme.parameters.select(despiked.params)
    balance, settled = scheme.settle(scheme.squares.best, start if loss else None)
    last = final(balance)
    if len(responses) > 1 and last.converged:
        scheme.ranks = _leverages(last, len(responses), scheme.ranks)
        _check_freedom(counts - scheme.ranks, responses)
        balance, settled = scheme.settle(balance.point)
        last = final(balance)
    if not settled:
        message = "The weights of the rows did not settle. Try another start, or another loss."
        last.converged, last.notes = False, (Note("no_convergence", (), message, True), *last.notes)
    last.notes += search_notes(first)
    last.evaluations += first.evaluations + scheme.turns
    return _presented(last, scheme, balance, problem, responses)


def _opening(
    problem: Problem, responses: int, jacobian: Any, settings: Settings
) -> tuple[Estimate, Observations]:
    """Return the first fit, by plain least squares, and the data as the user gave them."""
    data: Observations | None = getattr(problem, "data", None)  # residuals have none until called
    if data and responses > 1 and not data.absolute:
        problem = varied(problem, None, on_equal_terms(data))
    first = quietly(partial(problem.solve, jacobian, settings))
    return first, data or first.observations


def _leverages(estimate: Estimate, width: int, default: Array) -> Array:
    """Return how many parameters each response pays for, as REML counts them (Harville, 1977)."""
    data = estimate.observations
    errors = np.ravel(with_errors(estimate, None)[1]) / estimate.noise_level()
    shares = (data.weighted_changes(errors)[0] ** 2).reshape(-1, width).sum(axis=0)
    return shares if np.isfinite(shares).all() else default


def _check_freedom(freedom: Array, responses: tuple[str, ...]) -> None:
    if names := [name for name, left in zip(responses, freedom, strict=False) if left < 0.5]:
        raise InputError(
            f"{listing(names)} has too few values for its noise level to be estimated. "
            "Give sigma for each response."
        )


def _presented(
    last: Estimate, scheme: Reweighting, balance: Balance, problem: Problem, names: tuple[str, ...]
) -> Estimate:
    """Put the user's data back in place of those that the last fit was given."""
    data, scales, robust = scheme.data, balance.scales, bool(scheme.loss)
    # Under least squares the scales are the noise levels already, even if a response is exact.
    level = last.noise_level() if last.rss and robust else 1.0
    if data.absolute:  # The errors are at least those that sigma implies.
        level = max(level, EFFICIENCY**-0.5)
    residuals = balance.residuals.reshape(-1, len(scales))
    counts = np.sum(~np.isnan(residuals), axis=0)
    costs = (data.weighted(last.fitted())[0].reshape(-1, len(scales)) ** 2).sum(axis=0)
    with np.errstate(divide="ignore"):
        likelihood = data.log_scale() - counts @ (1 + np.log(2 * math.pi * costs / counts)) / 2
    details, notes, doubted = {}, last.notes, np.empty(0, int)
    if robust:
        notes = tuple(note for note in notes if note.code != "outliers")
        scheme.squares = last.objective  # type: ignore[assignment]
        sizes = listing(f"{scale:.4g}" for scale in scales)
        details["Loss"] = f"{Loss(scheme.loss).name.lower()}, at a scale of {sizes}"
        outlying = (abs(residuals) > _OUTLYING * scales).ravel()
        if (doubted := np.flatnonzero(outlying)).size:
            message = (
                f"More than {_OUTLYING:g} scales from the fit: {problem.labels.rows(outlying)}."
            )
            notes += (Note("outliers", (), message),)
    return adjusted(
        last,
        details,
        observations=data,
        fitted=sealed(problem, data, last.fitted),
        rss=float(costs.sum()),
        notes=notes,
        objective=scheme if robust else last.objective,
        level=level,
        noise=level * scales if len(scales) > 1 else level * scales.item(),
        freedom=math.inf if data.absolute else float(min(counts - scheme.ranks)),
        likelihood=math.nan if robust else float(likelihood),
        noise_parameters=len(scales),
        robust=robust,
        doubted=doubted,
    )
