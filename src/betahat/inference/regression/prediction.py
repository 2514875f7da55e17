"""Predictions on the scale of the link or of the response, with their errors and bands."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note, warn
from betahat.core.values import Array
from betahat.data.table import as_table
from betahat.formulas.design import broadcast
from betahat.inference.regression.estimate import RegressionEstimate
from betahat.inference.uncertainty.new_noise import scatter_of_new
from betahat.inference.uncertainty.wald import quantile
from betahat.models.regression.families import GAUSSIAN
from betahat.models.snapshot import floats
from betahat.solvers.glm.matrices import Matrix, column_of, lengths, moved_by
from betahat.solvers.glm.sweeps import SLOPE


class Prediction(NamedTuple):
    """The linear predictor at some rows, and the estimate that gave it."""

    estimate: RegressionEstimate
    x: Matrix
    eta: Array

    def values(self, scale: str) -> Array:
        return self.eta if scale == "link" else self._means(self.eta)

    def errors(self, scale: str) -> Array:
        """Return standard errors, which are infinite where the data do not determine a value."""
        outcome = self.estimate.outcome
        errors = lengths(self.x, self.estimate.root) * self.estimate.noise_level()
        if scale == "response":
            errors *= abs(outcome.model.problem().law.output(SLOPE, self.eta, self.eta))
        errors[np.isinf(self.eta) | _arbitrary(self.estimate, self.x)] = math.inf
        return np.where(np.isnan(self.eta), math.nan, errors)

    def confidence(self, scale: str, level: float) -> tuple[Array, Array]:
        """Return a band that is symmetric on the scale of the link, and so stays in range."""
        reach = quantile(self.estimate, level) * self.errors("link")
        centre = np.where(np.isinf(reach), 0, self.eta)
        low, high = centre - reach, centre + reach
        if scale == "link":
            return low, high
        law = self.estimate.outcome.model.problem().law
        least, greatest = sorted(law.etas)
        if not law.unit and np.isinf(self._means(np.zeros(1))).all():  # the link has a pole at 0
            least, greatest = np.where(centre < 0, [[-math.inf], [-0.0]], [[0.0], [math.inf]])
        ends = [self._means(np.clip(end, least, greatest)) for end in (low, high)]
        return np.minimum(*ends), np.maximum(*ends)

    def spread(self, scale: str, level: float, new: Any, weights: Any) -> tuple[Array, Array]:
        """Return the band for new observations."""
        if self.estimate.outcome.model.family is not GAUSSIAN or scale == "link":
            raise InputError(
                "A prediction interval is for the response of a Gaussian model. For the mean of "
                'any other, use interval="confidence".'
            )
        values = self.values(scale)
        noise = scatter_of_new(self.estimate, new, values.shape, None, weights)
        reach = quantile(self.estimate, level) * np.hypot(self.errors(scale), noise)
        return values - reach, values + reach

    def _means(self, eta: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.array(self.estimate.outcome.model.link.inverse(eta), float)


def predict_at(estimate: RegressionEstimate, new: Any, offset: Any) -> Prediction:
    """Predict at new data, or at the rows that were fitted."""
    model, optimum = estimate.outcome.model, estimate.outcome.optimum
    if new is None and offset is None:
        return Prediction(estimate, model.x, estimate.outcome.eta())
    if new is None:
        raise InputError("offset is that of new data, so give those too.")
    x, own = model.new_rows(new)
    if offset is None and model.extra_offset:
        if not model.wording.offset:
            raise InputError("This fit was given an offset, so give offset= for the new rows too.")
        offset = model.wording.offset
    if isinstance(offset, str):
        offset = as_table(broadcast(new), (offset,)).numbers(offset)
    extra = floats(0.0 if offset is None else offset, "offset")
    if extra.shape not in ((), (1,), x.shape[:1]):
        raise InputError(f"offset has shape {extra.shape}, but there are {x.shape[0]:,} new rows.")
    with np.errstate(all="ignore"):
        eta = x @ optimum.coefficients + extra + (0 if own is None else own)
        if separation := optimum.separation:
            endless = moved_by(x, separation.null)
            eta[endless] += np.copysign(math.inf, x[endless] @ separation.direction)
    if count := _arbitrary(estimate, x).sum():
        message = (
            f"{count:,} of the new rows break the relation that made columns aliased, so the data "
            "do not determine their predictions."
        )
        warn([Note("undetermined", (), message, True)])
    return Prediction(estimate, x, eta)


def components(estimate: RegressionEstimate, new: Any) -> dict[str, Array]:
    """Return the parts of the linear predictor, by the labels of the terms."""
    found, model = predict_at(estimate, new, None), estimate.outcome.model
    parts, first = {}, 0
    for label, width in model.terms():
        x, own = found.x[:, first : first + width], estimate.params[first : first + width]
        part = x @ np.where(np.isfinite(own), own, 0)
        for j in np.flatnonzero(np.isinf(own)).tolist():
            column = column_of(x, j)
            with np.errstate(invalid="ignore"):
                part += np.where(column == 0, 0, column * own[j])
        parts[label], first = np.where(np.isnan(found.eta), math.nan, part), first + width
    return parts


def _arbitrary(estimate: RegressionEstimate, x: Matrix) -> Any:
    """Say which rows' predictions depend on which of the aliased columns were left out."""
    dependencies = estimate.outcome.optimum.dependencies
    null = np.zeros((x.shape[1], len(dependencies)))
    for k, (columns, values) in enumerate(dependencies.values()):
        null[columns, k] = values
    return moved_by(x, null) if dependencies else np.zeros(x.shape[0], bool)
