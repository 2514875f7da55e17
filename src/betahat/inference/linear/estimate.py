"""The estimate of `lstsq` and `polyfit`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from betahat.compiler.tracer import lift
from betahat.core.notes import listing
from betahat.core.values import Array, Layout
from betahat.inference.estimate import Description, Estimate
from betahat.inference.linear.curve import LinearCurve
from betahat.inference.linear.notes import linear_notes
from betahat.models.linear.model import LinearModel, PolynomialModel
from betahat.models.linear.rows import restored_rows, stored_rows
from betahat.models.observations import Observations
from betahat.models.parameters import Parameters
from betahat.solvers.linear.basis import Basis


class LstsqEstimate(Estimate):
    """Each response has a noise level of its own.

    Errors are found only when they are needed, since for a large sparse matrix they cost far more
    than the solution. For the same reason what is stored is the problem, which is solved again.
    """

    curve: LinearCurve
    backend, evaluations, converged = "compiled", 1, True

    def __init__(self, model: LinearModel, rows: Any, data: Observations) -> None:
        curve = self.curve = LinearCurve(model, rows, data)
        layout, responses = model.layout, curve.responses
        if len(data.shape) > 1:
            layout = Layout(layout.names, [data.shape[1:]] * layout.size)
        norm = math.hypot(*responses.norms)
        self.layout, self.params, self.rss = layout, curve.params(), norm * norm
        self.observations, self.rank = data, data.nobs - sum(responses.dofs)
        self.method, self.notes, self.history = responses.parts[0].method, data.notes, tuple
        if self.rank < layout.size or 0 in responses.dofs:
            self.notes += tuple(linear_notes(layout.names, responses))

    @cached_property
    def unit_errors(self) -> Array:  # type: ignore[override]
        return self.curve.errors()

    def unit_covariance(self) -> Array:
        return self.curve.covariance()

    def unit_root(self) -> Array | None:
        """Return rows whose products sum to the covariance, if the solver has them."""
        spread = self.curve.responses.parts[0].spread
        single = len(self.curve.responses.norms) == 1
        return spread.user_root().T if single and isinstance(spread, Basis) else None

    @cached_property
    def objective(self) -> Paraboloid | None:  # type: ignore[override]
        if self.rank < self.layout.size or len(self.observations.shape) > 1:
            return None
        return Paraboloid(self, Parameters(self.layout, self.params))

    def interval_method(self) -> str:
        return "wald"

    def fitted(self) -> Array:
        self.curve.check()
        return self.curve.responses.fitted()

    def describe(self) -> Description:
        model, rows = self.curve.model, self.curve.x
        x_name, y_name = model.arguments
        single = isinstance(model, PolynomialModel) and rows.shape[1] == 1
        about = Description(model.title, model.formula(), y_name, ((x_name, rows[:, 0]),) * single)
        if len(self.curve.responses.norms) > 1 and not self.known_noise:
            levels = listing(f"{level:.4g}" for level in self.response_noise())
            about.details = (("Responses", f"with noise levels {levels}, which are pooled below"),)
        return about

    @property
    def dof(self) -> int:
        return min(self.curve.responses.dofs)

    def noise_level(self) -> float:
        return self.curve.responses.noise_level()

    def response_noise(self) -> Any:
        """Return the noise level of each response."""
        levels = self.noise_level() * self.curve.responses.relative_noise()
        return levels.reshape(self.observations.shape[1:])[()]

    def r2(self) -> float:
        self.curve.check()
        total = sum(data.total_squares() for data in self.curve.responses.observations())
        return 1 - self.rss / total if total else math.nan

    def loglik(self) -> float:
        self.curve.check()
        if self.known_noise:
            return super().loglik()
        responses = self.curve.responses
        counts = np.array([data.nobs for data in responses.observations()])
        with np.errstate(divide="ignore"):
            log_variances = 2 * np.log(responses.norms) + np.log(2 * math.pi / counts)
        return self.observations.log_scale() - float(counts @ (1 + log_variances)) / 2

    def aic(self) -> float:
        levels = 0 if self.known_noise else len(self.curve.responses.norms)
        return 2 * (self.rank + levels - self.loglik())

    def settled(self, can_store: Callable[[Any], bool]) -> Self:
        self.curve.check()
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.curve.model, self.curve.x, self.observations)

    def stored(self) -> dict[str, Any]:
        curve = self.curve
        return {"model": curve.model, "rows": stored_rows(curve.x), "data": self.observations}

    @classmethod
    def restored(cls, model: LinearModel, rows: Any, data: Observations) -> Self:
        rows = restored_rows(rows)
        # Machine code trusts these sizes.
        if not (
            rows.shape == (data.shape[0], model.width)
            and data.y.shape == (data.count,) == (math.prod(data.shape),)
            and data.scatter.size in (0, data.count, data.count**2)
        ):
            raise ValueError("the sizes of the data do not agree")
        return cls(model, rows, data)


@dataclass
class Paraboloid:
    """The sum of squares of a linear model, which is rss + |W^-1 (p - best)|^2 exactly."""

    estimate: LstsqEstimate
    parameters: Parameters

    @cached_property
    def _root(self) -> Array:
        """W, with W W^T the covariance."""
        root = self.estimate.unit_root()
        if root is None:
            return np.asarray(np.linalg.cholesky(self.estimate.unit_covariance()), float)
        return root.T

    def rise(self, j: int, point: Array) -> tuple[float, Array]:
        best, error = self.estimate.params, self.estimate.unit_errors[j]
        distance = (point[j] - best[j]) / error
        return distance**2, best + self._root @ self._root[j] * (distance / error)

    def resample(self, estimate: Estimate, generator: Any) -> Iterator[Array]:
        """Yield the coefficients for one resampling of the residuals after another."""
        from betahat.inference.uncertainty.bootstrap import resampled

        curve = self.estimate.curve
        for data in resampled(estimate, estimate.observations, generator):
            yield LinearCurve(curve.model, curve.x, data).params()

    def log_likelihood(self, arguments: Sequence[Any], noise: Any) -> Any:
        estimate, data = self.estimate, self.estimate.observations
        errors = estimate.unit_errors
        scaled = (lift(list(arguments)) - estimate.params) / errors
        excess = np.sum((np.linalg.inv(self._root / errors[:, None]) @ scaled) ** 2)
        constant = data.log_scale() - data.nobs * math.log(2 * math.pi) / 2
        return constant - data.nobs * np.log(noise) - (estimate.rss + excess) / (2 * noise**2)
