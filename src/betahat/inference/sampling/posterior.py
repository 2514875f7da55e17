"""The posterior of a fit: its likelihood, any priors, and its estimate as the place to begin."""

from __future__ import annotations

import math
from collections.abc import Mapping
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
from betahat.models.target import Target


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
        raise InputError("This fit has no likelihood, so it has no posterior to sample.")
    estimate.fitted()  # which checks that the data are unchanged
    noise = None if estimate.known_noise else _noise_name(estimate.layout)
    parameters, covariance = _parameters(estimate, objective.parameters, noise)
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
    estimate: Estimate, fitted: Parameters, noise: str | None
) -> tuple[Parameters, Array]:
    """Return the parameters to be sampled, starting at their estimates, and their covariance."""
    places, free = fitted.free_places, fitted.free
    covariance = estimate.covariance()[np.ix_(places, places)]
    start, bounds = np.array(estimate.origin()), {}
    if fitted.bounds.size:
        low, high = fitted.bounds.reshape(2, -1)
        margin = np.minimum(np.nan_to_num(np.sqrt(covariance.diagonal()), posinf=0), high - low) / 4
        start = start.clip(low + margin, high - margin)
        bounds = {name: (Values(free, low)[name], Values(free, high)[name]) for name in free.names}
    starts = dict.fromkeys(fitted.layout.names) | dict(Values(free, start))
    if noise:
        level = estimate.noise_level()
        if not 0 < level < math.inf:
            raise InputError(
                "The model fits the data exactly, so they say nothing of the noise level. Fit "
                "again with sigma."
            )
        starts[noise], bounds[noise] = level, (0, None)
        covariance = np.pad(covariance, (0, 1))
        covariance[-1, -1] = level**2 / (2 * estimate.dof)
    layout = Grouped(starts, (), getattr(fitted.layout, "levels", {}))
    return Parameters(layout, list(starts.values()), bounds, fitted.fixed), covariance


def _factor(target: Target, covariance: Array, scales: Array) -> Array:
    """Carry the covariance over to the samplers' coordinates. `scales` serve where it cannot."""
    u, errors = target.start, np.sqrt(covariance.diagonal())
    rising = np.where(
        np.isfinite(target.high) & ~np.isfinite(target.low) & target.transform.bounded, -1, 1
    )
    spreads = errors / (rising * np.exp(target.transform.forward(u)[1]))
    known = (abs(spreads) > 0) & (abs(spreads) < np.where(target.transform.bounded, 1, math.inf))
    correlations = np.where(known & known[:, None], covariance / errors / errors[:, None], 0)
    np.fill_diagonal(correlations, 1 + 1e-12)
    try:
        return np.asarray(np.linalg.cholesky(correlations).T * np.where(known, spreads, scales))
    except np.linalg.LinAlgError:
        return scales[None]
