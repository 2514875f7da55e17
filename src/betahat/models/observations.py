"""The response, its weights, and the rows that are left out."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note, listing
from betahat.core.values import Array, Mask
from betahat.models.snapshot import floats
from betahat.solvers.scans import all_finite, all_positive
from betahat.solvers.squares.weighting import Weighting, weigh_all
from betahat.solvers.triangular import dot

NOTHING = np.empty(0)
_NONE, _GAPS, _SIGMA, _WEIGHTS, _COVARIANCE = map(int, Weighting)
_ABSOLUTE = (_SIGMA, _COVARIANCE)


class Labels(NamedTuple):
    """What the user calls the response, the sigma or weights, and the row at each index."""

    response: str = "y"
    scatter: str = ""
    row: Callable[[int], str] = "index {}".format

    def rows(self, mask: Mask) -> str:
        """Name the rows where `mask` is true, as in "lines 3, 7 and 9 of data.csv"."""
        indices = np.flatnonzero(mask)
        word, _, *source = self.row(int(indices[0])).split(" ", 2)
        numbers = [self.row(int(i)).split(" ")[1] for i in indices[:10]]
        more = [f"{len(indices) - 10:,} more"] * (len(indices) > 10)
        plural = "indices" if word == "index" else f"{word}s"
        return " ".join(
            [plural if indices[1:].size else word, listing(numbers + more, 11), *source]
        )


@dataclass(slots=True)
class Observations:
    """Flat arrays in the form that `solvers.weighting` takes.

    `y` is NaN in a row that is left out, and is empty for a model that gives residuals itself.
    """

    y: Array
    shape: tuple[int, ...]
    count: int
    nobs: int
    scatter: Array = field(default_factory=lambda: NOTHING)
    weighting: int = _NONE
    notes: tuple[Note, ...] = ()

    @property
    def absolute(self) -> bool:
        """Whether the noise level is known, and so is not to be estimated."""
        return self.weighting in _ABSOLUTE

    @property
    def used(self) -> Mask:
        """Which rows count in the fit."""
        used = ~np.isnan(self.y) if self.y.size else np.ones(self.count, bool)
        if self.weighting in (_SIGMA, _WEIGHTS):
            used &= (self.scatter > 0) & (self.scatter < math.inf)
        return used

    @property
    def sigma(self) -> Array | None:
        """The standard deviation of each row, if it is known."""
        if self.weighting == _COVARIANCE:
            return np.asarray(np.linalg.norm(self.scatter.reshape(self.count, -1), axis=1))
        return self.scatter if self.absolute else None

    def weighted(self, *rows: Array) -> Array:
        """Return the rows weighted, after the data are subtracted from the last."""
        block = np.array(rows, float)
        weigh_all(block, self.y, self.scatter, self.weighting)
        return block

    def weighted_changes(self, *rows: Array) -> Array:
        """Return changes in the model's values, weighted."""
        return self.weighted(*rows, rows[0])[:-1]

    def roots(self) -> Array:
        """Return the factor that weights each row, which is 0 for one that is left out."""
        return self.weighted_changes(np.ones(self.count))[0]  # type: ignore[no-any-return]

    def weighted_by(self, weights: Array) -> Observations:
        """Return the data with other weights, and so an unknown noise level."""
        return replace(self, scatter=weights, weighting=_WEIGHTS)

    def total_squares(self) -> float:
        """Return the weighted sum of squares about the mean."""
        if not self.y.size:
            return math.nan
        ones, centred = self.weighted(np.ones(self.count), np.zeros(self.count))
        centred -= ones * dot(ones, centred) / dot(ones, ones)
        return dot(centred, centred)

    def log_scale(self) -> float:
        """Return the log determinant of the weighting, which the likelihood needs."""
        if self.weighting == _COVARIANCE:
            return -float(np.log(self.scatter[:: self.count + 1]).sum())
        power = {_SIGMA: -1.0, _WEIGHTS: 0.5}.get(self.weighting)
        return power * float(np.log(self.scatter[self.used]).sum()) if power else 0.0


def observe(
    y: Array,
    sigma: Any = None,
    weights: Any = None,
    predictors: Iterable[tuple[str, Array]] = (),
    labels: Labels = Labels(),  # noqa: B008
) -> Observations:
    """Check a response from `floats`, and leave out the rows in which anything is missing."""
    flat = y if y.ndim == 1 else y.reshape(-1)
    found = Observations(flat, y.shape, y.size, y.size, NOTHING)
    gaps = {}
    for name, values in predictors:
        if not all_finite(values if values.ndim == 1 else values.reshape(-1)):
            gaps[name] = _in_rows(np.isnan(values), y.shape)
    if not all_finite(flat):
        if np.isinf(flat).any():
            raise InputError(f"{labels.response} is infinite at {labels.rows(np.isinf(flat))}.")
        gaps[labels.response] = np.isnan(flat)
    if gaps or sigma is not None or weights is not None:
        set_weights(found, sigma, weights, gaps, labels)
    return found


def _in_rows(mask: Mask, shape: tuple[int, ...]) -> Mask:
    """Return the rows that the marked cells of a predictor belong to, as far as shapes tell."""
    count = math.prod(shape)
    if mask.size == count:
        return mask.reshape(-1)
    if mask.shape[-len(shape) :] == shape or mask.shape[-1] == count:
        return np.asarray(mask.reshape(-1, count).any(axis=0))
    if mask.shape[0] == shape[0]:
        return np.repeat(mask.reshape(shape[0], -1).any(axis=1), count // shape[0])
    if mask.shape == shape[-1:]:
        return np.broadcast_to(mask, shape).reshape(-1)
    return np.zeros(count, bool)


def set_weights(
    found: Observations, sigma: Any, weights: Any, gaps: dict[str, Mask], labels: Labels
) -> None:
    """Give new observations their sigma or weights, and leave out the rows in `gaps`."""
    if sigma is not None and weights is not None:
        raise InputError(
            "Give sigma (known standard deviations) or weights (relative ones), but not both."
        )
    found.weighting = _SIGMA if sigma is not None else _GAPS if weights is None else _WEIGHTS
    name = labels.scatter or ("sigma" if weights is None else "weights")
    if found.weighting != _GAPS:
        scatter = floats(sigma if weights is None else weights, name)
        if weights is None and scatter.shape == (found.count, found.count) != found.shape:
            found.weighting, found.scatter = _COVARIANCE, scatter
        else:
            found.scatter = _for_each_row(scatter, found, name)
            if not gaps and all_positive(found.scatter):
                return
            gaps[name] = np.isnan(found.scatter)
    _leave_out(found, {name: mask for name, mask in gaps.items() if mask.any()}, labels)
    if found.weighting == _COVARIANCE:
        found.scatter = _cholesky(found.scatter, found.used)
    elif found.weighting != _GAPS:
        _check_signs(found, name, labels)
    found.nobs = int(found.used.sum())


def _for_each_row(scatter: Array, found: Observations, name: str) -> Array:
    if scatter.shape in (found.shape, (found.count,), (found.count, 1)):
        return scatter.reshape(-1)
    try:
        return np.broadcast_to(scatter, found.shape).flatten()
    except ValueError:
        raise InputError(
            f"{name} has shape {scatter.shape}, but the data have shape {found.shape}."
        ) from None


def _leave_out(found: Observations, gaps: dict[str, Mask], labels: Labels) -> None:
    if not gaps:
        return
    missing = np.logical_or.reduce(list(gaps.values()))
    if found.y.size and not np.isnan(found.y[missing]).all():
        found.y = np.where(missing, np.nan, found.y)
    causes = "; ".join(f"{name} is missing at {labels.rows(mask)}" for name, mask in gaps.items())
    things = "values" if math.prod(found.shape[1:]) > 1 else "rows"
    message = f"{missing.sum():,} of {found.count:,} {things} were left out: {causes}."
    found.notes += (Note("missing_data", tuple(gaps), message),)


def _check_signs(found: Observations, name: str, labels: Labels) -> None:
    scatter = np.where(np.isnan(found.y), 1, found.scatter) if found.y.size else found.scatter
    if (scatter < 0).any():
        raise InputError(f"{name} is negative at {labels.rows(scatter < 0)}.")
    certain = scatter == (0 if found.absolute else math.inf)
    if certain.any():
        raise InputError(
            f"{name} is {'zero' if found.absolute else 'infinite'} at {labels.rows(certain)}, "
            "which would give those rows infinite weight. If these are counts with sigma = "
            "sqrt(count), a Poisson likelihood is the right model."
        )


def _cholesky(covariance: Array, used: Mask) -> Array:
    """Return the flat factor of the rows in use, with the identity in the others."""
    matrix = np.where(used & used[:, None], covariance, np.eye(len(used)))
    scale = np.sqrt(abs(np.diag(matrix)))
    if not (abs(matrix - matrix.T) <= 1e-7 * np.outer(scale, scale)).all():
        raise InputError("sigma is a matrix, so it must be a covariance: finite and symmetric.")
    try:
        return np.linalg.cholesky(matrix).reshape(-1)
    except np.linalg.LinAlgError:
        raise InputError("The covariance matrix sigma is not positive definite.") from None
