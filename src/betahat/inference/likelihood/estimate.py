"""What `mle` found."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from betahat.core.values import Array
from betahat.inference.estimate import Estimate


@dataclass(slots=True)
class LikelihoodEstimate(Estimate):
    """Without a response and its distribution, fitted values and residuals are NaN."""

    log_likelihood: float = math.nan
    root: Array | None = None

    @property
    def known_noise(self) -> bool:
        return True

    def loglik(self) -> float:
        return self.log_likelihood

    def aic(self) -> float:
        return 2 * (self.rank - self.log_likelihood)

    def unit_root(self) -> Array | None:
        return self.root

    def misfit_kind(self) -> str:
        return "likelihood"

    def squares(self) -> float:
        """Return the weighted sum of squared residuals, which `rss` does not hold."""
        data = self.observations
        residuals = data.weighted(self.fitted())[0, data.used]
        return float(residuals @ residuals)

    def r2(self) -> float:
        total = self.observations.total_squares()
        return 1 - self.squares() / total if total and np.isfinite(total) else math.nan
