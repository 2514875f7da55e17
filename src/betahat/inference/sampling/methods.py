"""The options that choose a sampler and fix its steps, checked."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array, Layout, Mask
from betahat.models.sampling.moves import Proposal
from betahat.models.snapshot import floats

_METHODS = ("nuts", "metropolis", "gibbs")


def wants_nuts(method: Any, step: Any, proposal: Any, conditionals: Any) -> bool | None:
    """Say whether the options ask for NUTS, or return None if they leave that open."""
    if method is not None and str(method).lower() not in _METHODS:
        raise InputError(f"method is {method!r}, but the methods are {listing(_METHODS)}.")
    if proposal is not None and not _is_proposal(proposal):
        raise InputError("proposal must be betahat.Proposal(draw, log_density), with functions.")
    if conditionals is not None and not isinstance(conditionals, Mapping):
        raise InputError('conditionals must look like {"x1": draw_x1}.')
    options = {"step": step is not None, "proposal": proposal, "conditionals": conditionals}
    method, given = method and method.lower(), [name for name in options if options[name]]
    if given and method == "nuts":
        raise InputError(f"NUTS chooses its own steps, so it cannot take {listing(given)}.")
    if proposal and given[1:]:
        raise InputError(f"Give one of {listing(given)}: a proposal moves all the parameters.")
    if method == "gibbs" and not conditionals:
        raise InputError('method="gibbs" needs conditionals, such as {"x1": draw_x1}.')
    return method == "nuts" if method or given else None


def _is_proposal(proposal: Any) -> bool:
    if not isinstance(proposal, Proposal):
        return False
    symmetric = proposal.log_density is None
    return callable(proposal.draw) and (symmetric or callable(proposal.log_density))


def step_factor(step: Any, layout: Layout, stepped: Mask) -> Array:
    """Return the factor for deviations, by name or in order, or for a covariance matrix."""
    step = _in_order(step, layout, stepped) if isinstance(step, Mapping) else floats(step, "step")
    count = int(stepped.sum())
    if not count or step.shape not in ((), (count,), (count, count)):
        raise InputError(
            f"step has shape {step.shape}, but {count} parameters take steps. Give one standard "
            "deviation, one for each, or their covariance matrix."
        )
    factor = np.zeros((layout.size if step.ndim == 2 else 1, layout.size))
    if step.ndim == 2:
        factor[np.ix_(stepped, stepped)] = _root(step)
    elif ((step > 0) & (step < math.inf)).all():
        factor[0, stepped] = step
    else:
        raise InputError(f"step is {step}, but a standard deviation must be positive and finite.")
    return factor


def _in_order(step: Mapping[str, Any], layout: Layout, stepped: Mask) -> Array:
    sizes = {name: np.sum(stepped[place]) for name, place in layout.places.items()}
    names = [name for name, size in sizes.items() if size]
    if set(step) != set(names):
        raise InputError(f"step names {listing(step)}, but it must name {listing(names, 30)}.")
    parts = {name: floats(step[name], "step").ravel() for name in names}
    return np.hstack([p.repeat(sizes[name]) if p.size == 1 else p for name, p in parts.items()])


def _root(covariance: Array) -> Array:
    scale = np.sqrt(abs(covariance.diagonal()))
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        if (abs(covariance - covariance.T) <= 1e-7 * np.outer(scale, scale)).all():
            return np.asarray(np.linalg.cholesky(covariance).T, float)
    raise InputError(
        "step is a matrix, so it must be a covariance: symmetric and positive definite."
    )
