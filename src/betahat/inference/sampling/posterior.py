"""The posterior of a fit: its likelihood, any priors, and its estimate as the place to begin."""

from __future__ import annotations

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array, Layout, Values
from betahat.inference.estimate import Estimate, Objective
from betahat.inference.sampling.chains import Chains
from betahat.inference.sampling.options import Options
from betahat.inference.sampling.run import run
from betahat.inference.sampling.task import new_task
from betahat.models.calls import Call
from betahat.models.parameters import Grouped, Parameters
from betahat.models.sampling.target import Target


@dataclass
class _LogLikelihood:
    """Takes the parameters in order, and last the noise level if that is not known."""

    objective: Objective
    known_noise: bool
    scale_prior: bool

    def __call__(self, *arguments: Any) -> Any:
        if self.known_noise:
            return self.objective.log_likelihood(arguments, 1.0)
        value = self.objective.log_likelihood(arguments[:-1], arguments[-1])
        return value - np.log(arguments[-1]) if self.scale_prior else value


def sample_posterior(
    estimate: Estimate,
    prior: Mapping[str, Any] | None = None,
    *,
    method: str | None = None,
    step: Any = None,
    **options: Any,
) -> Chains:
    """Sample the free parameters and any unknown noise level, whose prior is 1/sigma by default."""
    allowed = ["prior", "method", "step", *(field.name for field in fields(Options))]
    if unknown := [name for name in options if name not in allowed]:
        raise InputError(f"sample() of a fit takes {listing(allowed, 20)}, not {listing(unknown)}.")
    settings, objective = Options(**options), estimate.objective
    if objective is None:
        raise InputError(
            "This fit has no single likelihood to sample. If it has several responses, fit one at "
            "a time, and if it has aliased or undetermined coefficients, remove them."
        )
    priors = prior if isinstance(prior, Mapping) else ()  # the task refuses any other kind
    estimate.fitted()  # which checks that the data are unchanged
    noise = None if estimate.known_noise else _noise_name(estimate.layout)
    parameters = _parameters(estimate, objective.parameters, noise, priors)
    function = _LogLikelihood(objective, not noise, noise not in priors)
    model = f"the posterior of {estimate.describe().model}"
    task = new_task(model, Call(function, parameters, None), prior, method, step)
    return run(task, settings, partial(_factor, task.target, estimate))


def _noise_name(layout: Layout) -> str:
    name = "sigma"
    while name in layout.names:
        name = f"noise_{name}"
    return name


def _parameters(
    estimate: Estimate, fitted: Parameters, noise: str | None, priors: Container[str]
) -> Parameters:
    """Return the parameters to be sampled, starting at their estimates but clear of any bound."""
    # An aliased coefficient is held at 0, as it was in the fit, unless a prior can place it.
    estimates = Values(fitted.layout, estimate.params)
    aliased = [n for n in fitted.free.names if np.isnan(estimates[n]).all() and n not in priors]
    low, high = fitted.limits()
    errors = np.nan_to_num(estimate.errors()[fitted.free_places], posinf=0)
    margin = np.minimum(errors, high - low) / 4
    arguments = fitted.starting_at(estimate.origin().clip(low + margin, high - margin)).stored()
    names, values = list(fitted.layout.names), arguments["values"]
    bounds, fixed = arguments["bounds"] or {}, fitted.fixed | dict.fromkeys(aliased, 0.0)
    if noise:
        level = estimate.noise_level()
        if not 0 < level < math.inf:
            raise InputError(
                "The model fits the data exactly, so they say nothing of the noise level. Fit "
                "again with sigma."
            )
        names, values, bounds[noise] = [*names, noise], [*values, level], (0, None)
    layout = Grouped(names, (), getattr(fitted.layout, "levels", {}))
    return Parameters(layout, values, bounds, fixed)


def _moves(estimate: Estimate) -> Array:
    """Return rows R, with R^T R the covariance of the estimates and of any estimated noise level.

    The covariance itself would have lost the narrow direction of, say, a line against Unix time.
    """
    moves = np.where(np.isfinite(estimate.errors()), estimate.spread().root, 0)
    if not estimate.known_noise:
        moves = np.pad(moves, (0, 1))
        moves[-1, -1] = 1 / math.sqrt(2 * estimate.dof)
    return moves * estimate.noise_level()


def _factor(target: Target, estimate: Estimate, scales: Array) -> Array:
    """Carry the covariance over to the samplers' coordinates. `scales` serve where it cannot."""
    bounded, log_slopes = target.transform.bounded, target.transform.forward(target.start)[1]
    slopes = np.exp(log_slopes) * np.where(bounded & np.isinf(target.low), -1, 1)
    moves = _moves(estimate)[:, target.parameters.free_places] / slopes
    spreads = np.linalg.norm(moves, axis=0)
    # On a logarithmic scale, an error of more than 1 says only that the bound is near.
    known = (spreads > 0) & (spreads < np.where(bounded, 1, math.inf))
    rows = np.vstack([np.where(known, moves, 0), np.diag(np.where(known, 0, scales))])
    factor = np.asarray(np.linalg.qr(rows, "r"))
    independent = (abs(factor.diagonal()) > 1e-14 * np.linalg.norm(factor, axis=0)).all()
    return factor * np.sign(factor.diagonal())[:, None] if independent else scales[None]
