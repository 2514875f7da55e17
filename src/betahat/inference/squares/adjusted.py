"""The estimate of a fit with a robust loss, several noise levels, or errors in x."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

import numpy as np

from betahat.inference.estimate import Description, Estimate

#: The `misfit_kind` of a fit to counts.
POISSON = "poisson deviance"


@dataclass(slots=True)
class AdjustedEstimate(Estimate):
    """An estimate whose noise and likelihood its method has worked out, and not its residuals.

    Attributes:
        level: the factor that turns unit errors into standard errors.
        noise: the standard deviation of a weighted residual, or one for each response.
        freedom: the degrees of freedom of Student's t.
        likelihood, noise_parameters: log L, and how many noise levels it has estimated.
        robust: whether there is a loss, under which `doubted` are the rows of the outliers.
        counts: whether the likelihood is Poisson's, so that `rss` is the deviance.
    """

    level: float = 1.0
    noise: Any = 1.0
    freedom: float = np.inf
    likelihood: float = np.nan
    noise_parameters: int = 0
    robust: bool = False
    doubted: Any = field(default_factory=lambda: np.empty(0, int))
    counts: bool = False

    def noise_level(self) -> float:
        return self.level

    def response_noise(self) -> Any:
        return self.noise

    def reference_dof(self, method: str) -> float:
        return self.freedom

    def interval_method(self) -> str:
        return "wald" if self.robust else "profile"

    def misfit_kind(self) -> str | None:
        return None if self.robust else POISSON if self.counts else "likelihood"

    def outliers(self) -> Any:
        return np.isin(np.arange(self.observations.count), self.doubted)

    def loglik(self) -> float:
        return self.likelihood

    def aic(self) -> float:
        return 2 * (self.rank + self.noise_parameters - self.likelihood)

    def r2(self) -> float:
        """With several responses it is the mean of theirs, and for counts a share of deviance."""
        data, width = self.observations, np.size(self.noise)
        if self.counts:
            y = data.y[data.used]
            positive = y[y > 0]
            null = 2 * float(positive @ np.log(positive / y.mean()))
            return 1 - self.rss / null if null > 0 else np.nan
        squares = data.weighted(self.fitted())[0].reshape(-1, width) ** 2
        shares = []
        for j, cost in enumerate(squares.sum(axis=0)):
            own = np.where(np.arange(len(data.y)) % width == j, data.y, np.nan)
            total = replace(data, y=own, weighting=data.weighting or 1).total_squares()
            shares.append(cost / total if total else np.nan)
        return 1 - float(np.mean(shares))


def adjusted(estimate: Estimate, details: dict[str, str], **changes: Any) -> AdjustedEstimate:
    """Return an estimate with some fields changed, and more lines at the head of its report."""
    kept = {f.name: getattr(estimate, f.name) for f in fields(estimate)}
    describe = partial(_with_details, changes.pop("describe", estimate.describe), details)
    kept.update(changes, describe=describe)
    return AdjustedEstimate(**kept)


def _with_details(describe: Any, details: dict[str, str]) -> Description:
    about: Description = describe()
    return replace(about, details=(*about.details, *details.items()))
