"""The posterior of a fit: its likelihood, any priors, and its estimate as the place to begin."""

from __future__ import annotations

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from betahat.core.errors import InputError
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
    settings, objective = Options(**options), estimate.objective
    if objective is None:
        raise InputError(
            "This fit has no single likelihood to sample. If it has several responses, fit one at "
            "a time, and if it has aliased or undetermined coefficients, remove them."
        )
    estimate.fitted()  # which checks that the data are unchanged
    noise = None if estimate.known_noise else _noise_name(estimate.layout)
    parameters, covariance = _parameters(estimate, objective.parameters, noise, prior or ())
    function = _LogLikelihood(objective, not noise, noise not in (prior or ()))
    model = f"the posterior of {estimate.describe().model}"
    task = new_task(model, Call(function, parameters, None), prior, method, step)
    return run(task, settings, partial(_factor, task.target, covariance))


def _noise_name(layout: Layout) -> str:
    name = "sigma"
    while name in layout.names:
        name = f"noise_{name}"
    return name


def _parameters(
    estimate: Estimate, fitted: Parameters, noise: str | None, priors: Container[str]
) -> tuple[Parameters, Array]:
    """Return the parameters to be sampled, starting at their estimates, and their covariance."""
    # An aliased coefficient is held at 0, as it was in the fit, unless a prior can place it.
    estimates = Values(fitted.layout, estimate.params)
    aliased = [n for n in fitted.free.names if np.isnan(estimates[n]).all() and n not in priors]
    covariance, (low, high) = estimate.covariance(), fitted.limits()
    errors = np.nan_to_num(np.sqrt(covariance.diagonal()[fitted.free_places]), posinf=0)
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
        covariance = np.pad(covariance, (0, 1))
        covariance[-1, -1] = level**2 / (2 * estimate.dof)
    layout = Grouped(names, (), getattr(fitted.layout, "levels", {}))
    parameters = Parameters(layout, values, bounds, fixed)
    return parameters, covariance[np.ix_(parameters.free_places, parameters.free_places)]


def _factor(target: Target, covariance: Array, scales: Array) -> Array:
    """Carry the covariance over to the samplers' coordinates. `scales` serve where it cannot."""
    u, errors = target.start, np.sqrt(covariance.diagonal())
    falling = target.transform.bounded & np.isinf(target.low)
    spreads = errors / np.exp(target.transform.forward(u)[1]) * np.where(falling, -1, 1)
    known = (abs(spreads) > 0) & (abs(spreads) < np.where(target.transform.bounded, 1, math.inf))
    correlations = np.where(known & known[:, None], covariance / errors / errors[:, None], 0)
    np.fill_diagonal(correlations, 1 + 1e-12)
    try:
        return np.asarray(np.linalg.cholesky(correlations).T * np.where(known, spreads, scales))
    except np.linalg.LinAlgError:
        return scales[None]
