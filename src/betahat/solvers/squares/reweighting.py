"""Iteratively reweighted least squares, written once for one fit and for the rows of a batch.

The data are weighted by their residuals and fitted, in turns, until nothing changes. That finds the
minimum of a robust loss, or the noise level of each of several responses, whose values alternate
in every array.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from betahat.core.values import Array
from betahat.solvers.jit import kernel, two_way
from betahat.solvers.squares import losses
from betahat.solvers.squares.losses import Loss
from betahat.solvers.triangular import copy

#: The weights have settled when a step is this many standard errors, or roughly so at the second.
SETTLED, _ROUGHLY = 1e-7, 0.1
#: A median can go round a few values for ever, so after the first of these the scales are held.
_FREE_TURNS, MAX_TURNS = 100, 2000
#: Changes of less than this share of a number are taken for its rounding.
_ROUNDING = 1e-14
_HUBER, _CAUCHY = Loss.HUBER.value, Loss.CAUCHY.value


class Sample(NamedTuple):
    """The data, with room for their `weights` and for `work`.

    Attributes:
        roots: of the user's weights, with 0 in the gaps.
        absolute: whether those came from sigma, so that no scale is under 1.
        ranks: how many parameters each response pays for.
    """

    y: Array
    roots: Array
    absolute: bool
    ranks: Array
    weights: Array
    work: Array


class Balance(NamedTuple):
    """A point, and how the data stand there. The arrays may be longer than the data.

    Attributes:
        residuals: model minus data, under the user's weights, with NaN in the gaps.
        scales: of the noise in each response. They are infinite if the model is undefined.
    """

    point: Array
    values: Array
    residuals: Array
    scales: Array


def new_balance(point: Array, count: int, responses: int = 1) -> Balance:
    """Return room for `count` values at a copy of a point."""
    return Balance(np.array(point), np.empty(count), np.empty(count), np.empty(responses))


class Model(Protocol):
    """What reweighting asks of a model, which must use the `weights` of the sample."""

    def find_values(self, point: Array, values: Array) -> None:
        """Set the model's values at a point."""

    def refit(self, point: Array) -> float:
        """Move a point to the least squares. Returns how many standard errors it went, or NaN."""


def find_values(model: Model, point: Array, values: Array) -> None:
    model.find_values(point, values)


def refit(model: Model, point: Array) -> float:
    return model.refit(point)


@two_way
def settle(model: Any, data: Sample, b: Balance, loss: int, tolerance: float) -> bool:
    """Move a balance until a step is within the tolerance, and say whether that happened."""
    step = math.inf
    for turn in range(MAX_TURNS):
        find_values(model, b.point, b.values)
        if not _find_residuals(data, b) or math.isnan(step):
            return False
        exact = turn < _FREE_TURNS and _find_scales(data, b, loss)
        if step <= tolerance or (turn and exact):
            return True
        _set_weights(data, b, loss)
        step = refit(model, b.point)
    return False


@two_way
def settle_the_better(model: Any, data: Sample, b: Balance, rival: Balance, loss: int) -> bool:
    """Settle `b`, which begins at the least squares, or move it to where `rival` does better.

    Outliers may have dragged least squares into another valley.
    """
    if loss == _CAUCHY:  # which is not convex, so Huber's loss leads the way
        settle(model, data, b, _HUBER, _ROUGHLY)
    settle(model, data, b, loss, _ROUGHLY)
    settle(model, data, rival, loss, _ROUGHLY)
    if _misfit(data, rival, b) < _misfit(data, b, rival):
        copy(b.point, rival.point)
    return settle(model, data, b, loss, SETTLED)


@kernel
def move(point: Array, target: Array, errors: Array) -> float:
    """Move a point, and return the most standard errors that any parameter went."""
    step = 0.0
    for j in range(len(point)):
        if errors[j] > 0:
            step = max(step, (abs(target[j] - point[j]) - _ROUNDING * abs(point[j])) / errors[j])
        point[j] = target[j]
    return step


@kernel
def set_equivalent(data: Sample, b: Balance, loss: int, y: Array) -> None:
    """Set `y` and the weights so that least squares has this solution, and the right errors.

    They are Bickel's pseudo-observations: each residual u becomes a multiple of psi(u).
    """
    width, units = len(data.ranks), data.work[: len(y)]
    rank = 0.0
    for r in range(width):
        rank += data.ranks[r]
        for i in range(r, len(y), width):
            units[i] = b.residuals[i] / b.scales[r]
            data.weights[i] = (data.roots[i] / b.scales[r]) ** 2
    stretch = losses.stretch(loss, units, rank)
    for i in range(len(y)):
        shift = (1 - stretch * losses.weight(loss, units[i])) * (b.values[i] - data.y[i])
        y[i] = data.y[i] + shift if data.roots[i] else math.nan


@kernel
def _find_residuals(data: Sample, b: Balance) -> bool:
    """Say whether they are all finite."""
    defined = True
    for i in range(len(data.y)):
        b.residuals[i] = (b.values[i] - data.y[i]) * data.roots[i] if data.roots[i] else math.nan
        defined &= abs(b.residuals[i]) < math.inf or not data.roots[i]
    if not defined:
        b.scales[:] = math.inf
    return defined


@kernel
def _find_scales(data: Sample, b: Balance, loss: int) -> bool:
    """Say whether the fit is exact. Its scales would sink to zero, so they stop at rounding."""
    count, width, exact = len(data.y), len(data.ranks), not data.absolute
    for r in range(width):
        largest = 0.0
        for i in range(r, count, width):
            largest = max(largest, abs(data.y[i]) * data.roots[i] if data.roots[i] else 0.0)
        floor = 1.0 if data.absolute else max(_ROUNDING * largest, 1e-100)
        scale = losses.noise_scale(loss, b.residuals[r:count:width], data.ranks[r], data.work)
        b.scales[r] = scale if scale > floor else floor
        exact &= b.scales[r] <= 10 * floor
    return exact


@kernel
def _set_weights(data: Sample, b: Balance, loss: int) -> None:
    """Set the weights under which least squares has the gradient of the total loss."""
    for r in range(len(data.ranks)):
        inverse = 1 / b.scales[r]
        for i in range(r, len(data.y), len(data.ranks)):
            weight = losses.weight(loss, b.residuals[i] * inverse) if data.roots[i] else 0.0
            data.weights[i] = weight * (data.roots[i] * inverse) ** 2


@kernel
def _misfit(data: Sample, b: Balance, other: Balance) -> float:
    """Return Cauchy's loss for one balance, at the lesser scales of two that are to be compared.

    Huber's grows without limit, so it would rather put a peak on one tall outlier than on the data.
    """
    total = 0.0
    for r in range(len(data.ranks)):
        scale = min(b.scales[r], other.scales[r])
        for i in range(r, len(data.y), len(data.ranks)):
            total += losses.rho(_CAUCHY, b.residuals[i] / scale) if data.roots[i] else 0.0
    return total if total < math.inf else math.inf
