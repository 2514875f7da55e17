"""Confidence limits across a batch, and functions of its parameters."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.options import check_level
from betahat.core.values import Array
from betahat.inference.batches.outcome import FitSource, Outcome, Source
from betahat.inference.uncertainty.quantities import read_quantity


def source_of(outcome: Outcome) -> Source:
    """Return the way back to the data and the model."""
    if outcome.source is None:
        raise InputError(
            "This needs the model's function and the data, which could not be stored with the "
            'batch. Fit again, or use method="wald" for intervals.'
        )
    return outcome.source


def _profile(outcome: Outcome, place: int, level: float) -> Array:
    """Return a row of low limits and a row of high ones, for the free parameter at a place."""
    source = source_of(outcome)
    assert isinstance(source, FitSource)
    return source.profile(outcome, outcome.parameters.free_places.tolist().index(place), level).T


def chosen_method(outcome: Outcome, level: float, method: str | None) -> str:
    """Check the user's options, and choose the method if they did not."""
    check_level(level)
    if not outcome.interval_method:
        raise InputError("The roots of equations have no errors, and so no intervals.")
    name = outcome.interval_method if method is None else str(method).lower()
    if name not in ("wald", outcome.interval_method):
        others = f'"{outcome.interval_method}" or ' * (outcome.interval_method != "wald")
        raise InputError(f'method is {method!r}, but for this batch it must be {others}"wald".')
    return name


def wald_limits(outcome: Outcome, values: Array, errors: Array, level: float) -> Array:
    """Return a row of low limits and a row of high ones."""
    half = np.where((errors == 0) | np.isinf(errors), errors, errors * outcome.reach(level))
    return np.array([values - half, values + half])


def limits(
    outcome: Outcome, chosen: dict[str, Any], level: float, method: str
) -> dict[str, tuple[Array, Array]]:
    """Return (low, high) for each name, given its places. A tied parameter gets Wald's."""
    params, errors = outcome.params(), outcome.errors()

    def sides(j: int) -> Array:
        if method == "profile" and j in outcome.parameters.free_places:
            return _profile(outcome, j, level)
        return wald_limits(outcome, params[:, j], errors[:, j], level)

    found = {}
    for name, places in chosen.items():
        table = np.stack([sides(j) for j in np.ravel(places).tolist()], axis=-1)
        low, high = table.reshape(2, *outcome.rows.shape, *np.shape(places))
        found[name] = low, high
    return found


class DerivedRows:
    """What `Batch.derive` returns. Each figure is an array in the shape of the batch.

    Attributes:
        value: at the estimates.
        stderr: by first-order propagation of their covariance.
        method: of the interval. It is "profile" only for a function of one parameter.
    """

    def __init__(
        self, outcome: Outcome, quantity: str | Callable[..., Any], level: float, method: str | None
    ) -> None:
        read = read_quantity(quantity, outcome.layout)
        self._outcome, self._level, self._quantity = outcome, level, read
        self._sources = outcome.parameters.sources(read.places)
        self.method = chosen_method(outcome, level, method) if outcome.interval_method else ""
        if self.method and len(self._sources) != 1:
            if self.method == "profile" and method:
                raise InputError("Across a batch, only a function of one parameter has a profile.")
            self.method = "wald"
        self._figures = outcome.propagate(self._function)
        self.value, self.stderr = map(outcome.shaped, self._figures.copy())

    def _function(self, named: dict[str, Any]) -> Any:
        labels = self._outcome.layout.labels
        table = np.array(np.broadcast_arrays(*(named[label] for label in labels)), float)
        try:
            values = self._quantity(table)
        except (TypeError, ValueError):  # it takes only numbers, as `math` and `if` do
            values = np.array([self._one(column) for column in table.T])
        if values.shape not in ((), table.shape[1:]):
            raise InputError(f"{self._quantity.text} must give one number for each row.")
        return values

    def _one(self, params: Array) -> Any:
        try:
            return self._quantity(params)
        except (ArithmeticError, ValueError):
            return math.nan

    @cached_property
    def interval(self) -> tuple[Array, Array]:
        """(low, high), found on first use."""
        outcome, (value, error) = self._outcome, self._figures
        chosen_method(outcome, self._level, None)
        found = wald_limits(outcome, value, error, self._level)
        if self.method == "profile":
            j = outcome.parameters.free_places.tolist().index(self._sources[0])
            points, ends = outcome.records["x"].copy(), []
            for side in _profile(outcome, self._sources[0], self._level):
                points[:, j] = side
                ends.append(outcome.evaluate(self._function, points))
            found = _mapped(value, np.array(ends), found)
        return outcome.shaped(found[0]), outcome.shaped(found[1])

    def __repr__(self) -> str:
        return f"{self._quantity.text} = {self.value}\n  +- {self.stderr}"


def _mapped(value: Array, ends: Array, otherwise: Array) -> Array:
    """Order the images of a parameter's limits. Past a pole or a turn, one side is left open."""
    low, high = np.fmin(*ends), np.fmax(*ends)
    found = np.array(
        [np.where(low <= value, low, -math.inf), np.where(high >= value, high, math.inf)]
    )
    return np.where(np.isfinite(otherwise), found, otherwise)
