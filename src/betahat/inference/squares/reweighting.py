"""Iteratively reweighted least squares: for a robust loss, and for a noise level by response."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.inference.estimate import Estimate, Spread
from betahat.inference.squares.objective import SumOfSquares
from betahat.inference.uncertainty.bootstrap import resampled
from betahat.models.observations import Observations
from betahat.models.parameters import Parameters
from betahat.solvers.squares import losses
from betahat.solvers.squares.weighting import Weighting

#: The weights have settled when a step is this many standard errors.
_SETTLED = 1e-7
#: A median can go round a few rows for ever, so after the first of these the scales are held.
_FREE_ROUNDS, _MAX_ROUNDS = 100, 2000


class Balance(NamedTuple):
    """A point, and how the data stand there.

    Attributes:
        residuals: weighted, model minus data, with a row for each response and NaN in the gaps.
        scales: of the noise in each response.
    """

    point: Array
    values: Array
    residuals: Array
    scales: Array
    settled: bool = False


@dataclass(slots=True)
class Reweighting:
    """The total loss of `data` under a model. It serves a robust fit as its objective.

    Attributes:
        squares: runs the model.
        ranks: how many parameters each response pays for.
        turns: how many fits have been made.
    """

    squares: SumOfSquares
    data: Observations
    loss: int
    ranks: Array
    turns: int = 0

    @property
    def parameters(self) -> Parameters:
        return self.squares.parameters

    def settle(self, start: Array, tolerance: float = _SETTLED) -> Balance:
        """Weight the rows by their residuals and fit them, in turns, until nothing changes."""
        data, bounds = self.data, self.parameters.limits()
        roots = data.roots()
        base, gaps = roots**2, np.where(roots > 0, roots, math.nan)
        y = data.y if data.y.size else np.zeros(data.count)
        # The scale of exact data would sink to zero, so it stops at their rounding error.
        sizes = np.fmax.reduce(abs(y * gaps).reshape(-1, len(self.ranks)), initial=0)
        floors = np.ones_like(sizes) if data.absolute else np.maximum(1e-14 * sizes, 1e-100)
        work, weights = (
            np.empty(data.count),
            np.empty((len(self.ranks), data.count // len(self.ranks))),
        )
        point, scales, step = start, floors, math.inf
        for turn in range(_MAX_ROUNDS):
            values = self.squares.values(point)
            residuals = np.ascontiguousarray(((values - y) * gaps).reshape(-1, len(scales)).T)
            if turn < _FREE_ROUNDS:
                found = [
                    losses.noise_scale(self.loss, *own, work)
                    for own in zip(residuals, self.ranks, strict=True)
                ]
                scales = np.fmax(found, floors)
            exact = not data.absolute and step < math.inf and (scales <= 10 * floors).all()
            if np.isfinite(residuals).sum() < data.nobs:  # the model is undefined here
                return Balance(point, values, np.full_like(residuals, math.inf), floors + math.inf)
            if step <= tolerance or exact or math.isnan(step):
                break
            for own, scale, out in zip(residuals, scales, weights, strict=True):
                losses.set_weights(self.loss, own, scale, out)
            weighted = replace(
                data, scatter=base * weights.T.ravel(), weighting=Weighting.WEIGHTS.value
            )
            cost, moved, errors = self.squares.descend(weighted, point, bounds)
            step = (
                float(np.max(np.maximum(abs(moved - point) - 1e-14 * abs(point), 0) / errors))
                + 0 * cost
            )
            point, self.turns = moved, self.turns + 1
        return Balance(point, values, residuals, scales, step <= tolerance or exact)

    def total(self, balance: Balance, scales: Array) -> float:
        """Return the total loss at the given scales."""
        pairs = zip(balance.residuals, scales, strict=True)
        return sum(losses.total_loss(self.loss, own, scale) for own, scale in pairs)

    def equivalent(self, balance: Balance) -> Observations:
        """Return data whose plain least-squares fit has this solution, and the right errors.

        They are Bickel's pseudo-observations: each residual u becomes a multiple of psi(u).
        """
        data = self.data
        scales = np.tile(balance.scales, data.count // len(self.ranks))
        base = data.roots() ** 2
        y = data.y
        if self.loss:
            units, factors = balance.residuals.T.ravel() / scales, np.empty(data.count)
            losses.set_weights(self.loss, units, 1.0, factors)
            factors *= losses.stretch(self.loss, units, round(self.ranks.sum()))
            y = balance.values - factors * (balance.values - (y if y.size else 0))
            y[np.isnan(units)] = math.nan
        return replace(data, y=y, scatter=base / scales**2, weighting=Weighting.WEIGHTS.value)

    def resample(self, estimate: Estimate, generator: Any) -> Iterator[Array]:
        """Yield robust fits to resampled residuals."""
        best = self.squares.best
        scaled = replace(
            self.data, scatter=self.squares.observations.scatter, weighting=Weighting.WEIGHTS.value
        )
        for drawn in resampled(estimate, scaled, generator, self.squares.values(best), robust=True):
            data = replace(self.data, y=drawn.y)
            yield replace(self, data=data).settle(best, 1e-2).point

    def spread(self, estimate: Estimate) -> Spread:
        return self.squares.spread(estimate)

    def rise(self, *_: Any) -> Any:
        raise InputError(
            "A robust loss is no likelihood, so it has no profiles and no posterior. Intervals can "
            'be "wald" or "bootstrap".'
        )

    log_likelihood = rise
