"""Metropolis-Hastings and Gibbs: a sweep of the conditionals, then one step for the rest."""

from __future__ import annotations

import math

from betahat.core.values import Array
from betahat.solvers.jit import inline, kernel, two_way
from betahat.solvers.sampling.chain import Chain, displace, keep, tune
from betahat.solvers.sampling.model import Model, density, draw, fill_normal, hastings


@two_way
@inline
def advance(
    model: Model, s: Chain, factor: Array, record: Array, chain: int, stop: int, thin: int
) -> None:
    """Take steps until there have been `stop` of them, or a conditional fails."""
    while s.steps < stop:
        for move in range(s.conditionals):
            if not draw(model, move, s.x, s.x):
                s.failed = move + 1
                return
        s.steps += 1
        s.evaluations += s.conditionals
        if s.gaussian or s.proposal:
            _step(model, s, factor)
        else:
            s.accepted += 1
        if s.steps == (s.kept + 1) * thin:
            keep(s, record, chain)


@two_way
@inline
def _step(model: Model, s: Chain, factor: Array) -> None:
    if s.conditionals:
        s.density = density(model, s.x)
        s.evaluations += 1
    if not s.proposal:
        fill_normal(model, s.noise)
        displace(s.trial, s.x, s.step, s.noise, factor)
    elif not draw(model, 0, s.x, s.trial):
        s.undefined += 1
        return
    there = density(model, s.trial)
    asymmetry = hastings(model, s) if not s.symmetric and there > -math.inf else 0.0
    _decide(s, there, asymmetry, model.rng.standard_exponential())


@kernel
@inline
def _decide(s: Chain, there: float, asymmetry: float, exponential: float) -> None:
    """Accept z with probability min(1, P(z) q(x|z) / (P(x) q(z|x))) (Hastings, 1970)."""
    s.evaluations += 1
    log_ratio = there - s.density + asymmetry
    if not there + asymmetry < math.inf:
        s.undefined += 1
        log_ratio = -math.inf
    if log_ratio > -exponential:
        for j in range(s.size):
            s.x[j] = s.trial[j]
        s.density = there
        s.accepted += 1
    if s.target:
        tune(s, math.exp(min(log_ratio, 0)) if log_ratio > -math.inf else 0.0)
