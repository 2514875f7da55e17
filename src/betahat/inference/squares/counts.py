"""The objective of a fit to counts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.values import Array
from betahat.inference.estimate import Estimate
from betahat.inference.squares.objective import SumOfSquares
from betahat.models.calls import CurveCall
from betahat.models.parameters import Parameters


@dataclass(slots=True)
class Deviance:
    """The Poisson deviance, as the squares of a model's `DevianceResiduals`, and its best means."""

    squares: SumOfSquares
    means: Array

    @property
    def parameters(self) -> Parameters:
        return self.squares.parameters

    def rise(self, j: int, point: Array) -> tuple[float, Array]:
        return self.squares.rise(j, point)

    def rise_where(
        self, j: int, solve: Callable[[Array], float], point: Array
    ) -> tuple[float, Array]:
        return self.squares.rise_where(j, solve, point)

    def log_likelihood(self, arguments: Sequence[Any], noise: Any) -> Any:
        """Return log L, but for a constant."""
        return self.squares.log_likelihood(arguments, 1.0)

    def prediction_limits(self, means: Array, errors: Array, level: float) -> tuple[Array, Array]:
        """Return quantiles of new counts: negative binomial, for means that have these errors."""
        from scipy.stats import nbinom

        with np.errstate(all="ignore"):
            means = np.maximum(means, 1e-100)
            size = np.clip((means / errors) ** 2, 1e-100, 1e9 * means)
            low, high = (
                nbinom.ppf(0.5 + s * level / 2, size, size / (size + means)) for s in (-1, 1)
            )
        return np.where(np.isinf(errors), 0, low)[()], np.where(np.isinf(errors), np.inf, high)[()]

    def resample(self, estimate: Estimate, generator: Any) -> Iterator[Array]:
        """Yield fits to counts that are drawn from the fitted means."""
        call: Any = self.squares.call
        data, best, means = self.squares.observations, self.squares.best, np.fmax(self.means, 0)
        while True:
            function = replace(call.function, counts=generator.poisson(means).astype(float))
            drawn = CurveCall(function, call.parameters, call.identity, call.x)
            squares = SumOfSquares(drawn, data, best, 0)
            yield squares.descend(data, best, call.parameters.limits()).point
