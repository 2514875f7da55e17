"""Iteratively reweighted least squares: for a robust loss, and for a noise level by response."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.inference.estimate import Estimate, Spread
from betahat.inference.squares.objective import SumOfSquares
from betahat.inference.uncertainty.bootstrap import resampled
from betahat.models.observations import Observations
from betahat.models.parameters import Parameters
from betahat.solvers.squares import reweighting
from betahat.solvers.squares.reweighting import SETTLED, Balance, Sample, new_balance

#: A fit to resampled data need only be right to this many standard errors.
_RESAMPLED = 1e-2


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

    def settle(
        self, start: Array, rival: Array | None = None, tolerance: float = SETTLED
    ) -> tuple[Balance, bool]:
        """Reweight from a start, or the better of two. Returns where to, and whether it settled."""
        model, shape = _Refitted(self), (self.data.count, len(self.ranks))
        sample, balance = model.sample, new_balance(start, *shape)
        with np.errstate(all="ignore"):
            if rival is None:
                return balance, reweighting.settle(model, sample, balance, self.loss, tolerance)
            other = new_balance(rival, *shape)
            return balance, reweighting.settle_the_better(model, sample, balance, other, self.loss)

    def equivalent(self, balance: Balance) -> Observations:
        """Return data whose plain least-squares fit has this solution, and the right errors."""
        model, y = _Refitted(self), np.empty(self.data.count)
        reweighting.set_equivalent(model.sample, balance, self.loss, y)
        return replace(model.weighted, y=y) if self.loss else model.weighted

    def resample(self, estimate: Estimate, generator: Any) -> Iterator[Array]:
        """Yield robust fits to resampled residuals."""
        best = self.squares.best
        scaled = self.data.weighted_by(self.squares.observations.scatter)
        for drawn in resampled(estimate, scaled, generator, self.squares.values(best), robust=True):
            data = replace(self.data, y=drawn.y)
            yield replace(self, data=data).settle(best, tolerance=_RESAMPLED)[0].point

    def spread(self, estimate: Estimate) -> Spread:
        return self.squares.spread(estimate)

    def rise(self, *_: Any) -> Any:
        raise InputError(
            "A robust loss is no likelihood, so it has no profiles and no posterior. Intervals can "
            'be "wald" or "bootstrap".'
        )

    log_likelihood = rise


class _Refitted:
    """A scheme's model, in the form that the reweighting loop takes."""

    def __init__(self, scheme: Reweighting) -> None:
        data, weights = scheme.data, np.empty(scheme.data.count)
        self._scheme, self._bounds = scheme, scheme.parameters.limits()
        y = data.y if data.y.size else np.zeros(data.count)
        work = np.empty(data.count)
        self.sample = Sample(y, data.roots(), data.absolute, scheme.ranks, weights, work)
        self.weighted = data.weighted_by(weights)

    def find_values(self, point: Array, values: Array) -> None:
        values[:] = self._scheme.squares.values(point)

    def refit(self, point: Array) -> float:
        cost, moved, errors = self._scheme.squares.descend(self.weighted, point, self._bounds)
        self._scheme.turns += 1
        return math.nan if math.isnan(cost) else reweighting.move(point, moved, errors)
