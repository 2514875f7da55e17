"""What a run found, in the form that `Draws` presents."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from betahat.core.notes import Note
from betahat.core.values import Array
from betahat.inference.sampling.task import Outline, Task
from betahat.models.parameters import Parameters
from betahat.models.samplers import Ensemble

#: Draws are transformed this many numbers at a time, so that the temporaries stay small.
_BLOCK = 100_000


class Tally(NamedTuple):
    """Counts over all the chains, after burn-in."""

    steps: int = 0
    accepted: float = 0.0
    undefined: int = 0
    saturated: int = 0

    def plus(self, ensemble: Ensemble) -> Tally:
        """Return the tally with the phase that has just ended."""
        counts: Any = ([getattr(s, name) for name in self._fields] for s in ensemble.states)
        totals: Any = map(sum, zip(self, *counts, strict=True))
        return Tally(*totals)


@dataclass
class Chains:
    """The record of a run, and all that is needed to go on with it.

    Attributes:
        record: as `solvers.sampling` writes it. Only its first `length` draws are filled.
        origin_notes: those about how the run was made, which still hold if it is continued.
        task: None if it could not be pickled.
    """

    outline: Outline
    backend: str
    record: Array
    length: int
    burn_in: int
    thin: int
    tally: Tally
    evaluations: int
    task: Task | None
    ensemble: Ensemble
    origin_notes: tuple[Note, ...]
    notes: tuple[Note, ...] = ()

    @property
    def parameters(self) -> Parameters:
        return self.outline.parameters

    @property
    def interrupted(self) -> bool:
        return bool(self.length < self.record.shape[2])

    @property
    def size(self) -> int:
        return self.parameters.free.size

    @property
    def count(self) -> int:
        return int(self.record.shape[1])

    @property
    def converged(self) -> bool:
        return not any(note.serious for note in self.notes)

    @property
    def acceptance(self) -> float:
        return self.tally.accepted / self.tally.steps

    @property
    def unconstrained(self) -> Array:
        return self.record[: self.size, :, : self.length]

    @property
    def divergences(self) -> Array | None:
        """The number of divergences since the draw before each, if the method can have any."""
        return self.record[-1, :, : self.length] if len(self.record) > self.size + 1 else None

    @property
    def values(self) -> Array:
        """The free parameters, shaped (parameter, chain, draw)."""
        return self._natural[0]

    @property
    def log_density(self) -> Array:
        """The user's log density with any priors, and without the transforms' Jacobian."""
        return self._natural[1]

    @cached_property
    def _natural(self) -> tuple[Array, Array]:
        u, density = self.unconstrained, self.record[self.size, :, : self.length]
        if not self.outline.transform:
            return u, density
        values, density, step = np.empty_like(u), density.copy(), 1 + _BLOCK // u[:, :, 0].size
        with np.errstate(all="ignore"):
            for first in range(0, self.length, step):
                part = slice(first, first + step)
                x, log_slopes = self.outline.transform.forward(u[:, :, part].T)
                values[:, :, part] = x.T
                density[:, part] -= log_slopes.sum(axis=2).T
        return values, density

    def of(self, name: str) -> Any:
        """Return a read-only view of one parameter's draws, shaped (chain, draw, ...)."""
        layout = self.parameters.layout
        shape = (self.count, self.length, *layout.shapes[layout.names.index(name)])
        if name in self.parameters.fixed:
            return np.broadcast_to(np.asarray(self.parameters.fixed[name], float), shape)
        rows = self.values[self.parameters.free.places[name]]
        return np.broadcast_to(
            np.moveaxis(rows, 0, -1).reshape(shape) if shape[2:] else rows, shape
        )

    def for_all(self, free: Array, fixed: float | None) -> Array:
        """Extend a figure for each free parameter to all: by `fixed`, or else by their values."""
        if fixed is None:
            return self.parameters.expand(free)
        figures = np.full(self.parameters.layout.size, fixed)
        figures[self.parameters.free_places] = free
        return figures

    @cached_property
    def mean(self) -> Array:
        return self.for_all(self.values.mean(axis=(1, 2)), None)

    @cached_property
    def sd(self) -> Array:
        freedom = int(self.count * self.length > 1)
        with np.errstate(all="ignore"):
            return self.for_all(np.array([row.std(ddof=freedom) for row in self.values]), 0.0)

    def quantiles(self, probabilities: Any) -> list[Array]:
        found = np.array([np.quantile(row, probabilities) for row in self.values])
        return [self.for_all(column, None) for column in found.T.copy()]

    @cached_property
    def mcse(self) -> Array:
        return self.for_all(statistic("mcse", self.values, method="mean"), 0.0)

    @cached_property
    def rhat(self) -> Array:
        # ArviZ wants two chains, so a single one is given as its halves.
        values = self.values
        halves = values[:, 0, self.length % 2 :].reshape(self.size, 2, -1)
        return self.for_all(statistic("rhat", values if self.count > 1 else halves), np.nan)

    @cached_property
    def ess(self) -> Array:
        return self.for_all(statistic("ess", self.values, method="bulk"), np.nan)

    @cached_property
    def ess_tail(self) -> Array:
        found = statistic("ess", self.values, method="tail", prob=(0.05, 0.95))
        return self.for_all(found, np.nan)


def statistic(name: str, draws: Array, **options: Any) -> Array:
    """Return one of ArviZ's figures for draws shaped (..., chain, draw). It needs four draws."""
    if draws.shape[-1] < 4:
        return np.full(draws.shape[:-2], np.nan)
    from arviz_stats.base import array_stats

    with np.errstate(all="ignore"):
        return np.asarray(getattr(array_stats, name)(draws, **options), float)
