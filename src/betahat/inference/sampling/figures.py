"""The draws in the user's terms, and the figures that sum them up. Each is made on first use."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from betahat.core.values import Array
from betahat.inference.sampling.chains import Chains
from betahat.inference.sampling.functions import at_each_draw

#: Draws are transformed this many numbers at a time, so that the temporaries stay small.
_BLOCK = 100_000


class Figures:
    """A figure is a vector with an element for each parameter, fixed and tied ones included."""

    def __init__(self, chains: Chains) -> None:
        self.chains, self._parameters = chains, chains.parameters

    @cached_property
    def _natural(self) -> tuple[Array, Array]:
        chains, transform = self.chains, self.chains.outline.transform
        u, density = chains.record[: chains.size], chains.record[chains.size]
        if not transform:
            return u, density
        values, density, step = np.empty_like(u), density.copy(), 1 + _BLOCK // u[:, :, 0].size
        with np.errstate(all="ignore"):
            for first in range(0, chains.length, step):
                part = slice(first, first + step)
                x, log_slopes = transform.forward(u[:, :, part].T)
                values[:, :, part] = x.T
                density[:, part] -= log_slopes.sum(axis=2).T
        return values, density

    @property
    def log_density(self) -> Array:
        """The user's log density with any priors, and without the transforms' Jacobian."""
        return self._natural[1]

    @cached_property
    def draws(self) -> dict[str, Array]:
        """A read-only view of each parameter's draws, shaped (chain, draw, ...)."""
        parameters, first = self._parameters, (self.chains.count, self.chains.length)
        layout, free = parameters.layout, parameters.free
        found = {
            name: np.moveaxis(self._natural[0][place].reshape(*shape, *first), (-2, -1), (0, 1))
            for (name, place), shape in zip(free.places.items(), free.shapes, strict=True)
        }

        def tied(name: str, values: dict[str, Any]) -> Any:
            return parameters.complete(values.values())[layout.names.index(name)]

        ties = {name: at_each_draw(partial(tied, name), found) for name in parameters.ties}
        values = parameters.fixed | found | ties
        return {
            name: np.broadcast_to(np.asarray(values[name], float), (*first, *shape))
            for name, shape in zip(layout.names, layout.shapes, strict=True)
        }

    @cached_property
    def rows(self) -> dict[int, Array]:
        """The draws of each element that is not constant, by its place, shaped (chain, draw)."""
        parameters, rows = self._parameters, {}
        for name, draws in self.draws.items():
            if name in parameters.ties or name not in parameters.fixed:
                place = parameters.layout.places[name]
                first = place if isinstance(place, int) else place.start
                for j, index in enumerate(np.ndindex(draws.shape[2:]), first):
                    rows[j] = draws[..., *index]
        return rows

    def _figure(self, function: Callable[[Array], Any], constant: float | None) -> Array:
        """Apply a function to each row. A fixed parameter gets `constant`, or else its value."""
        vector = np.array(self._parameters.expand(self._parameters.start))
        vector[:] = vector if constant is None else constant
        with np.errstate(all="ignore"):
            vector[list(self.rows)] = list(map(function, self.rows.values()))
        return vector

    @cached_property
    def mean(self) -> Array:
        return self._figure(np.mean, None)

    @cached_property
    def sd(self) -> Array:
        return self._figure(lambda row: row.std(ddof=int(row.size > 1)), 0.0)

    def quantiles(self, probabilities: Any) -> Array:
        """Return a figure for each of the probabilities."""
        found = np.tile(self.mean, (len(probabilities), 1))
        for j, row in self.rows.items():
            found[:, j] = np.quantile(row, probabilities)
        return found

    @cached_property
    def mcse(self) -> Array:
        return self._figure(mcse, 0.0)

    @cached_property
    def rhat(self) -> Array:
        return self._figure(_rank_rhat, np.nan)

    @cached_property
    def ess(self) -> Array:
        return self._figure(_bulk_ess, np.nan)

    @cached_property
    def ess_tail(self) -> Array:
        return self._figure(partial(_arviz, "ess", method="tail", prob=(0.05, 0.95)), np.nan)


def mcse(draws: Array) -> Array:
    """Return the Monte Carlo errors of the means of draws shaped (..., chain, draw)."""
    # ArviZ takes draws that span less than 1e-15 to be constant, whatever their units.
    with np.errstate(all="ignore"):
        scale = draws.std(axis=(-2, -1), keepdims=True)
        errors = _arviz("mcse", draws / np.where(scale > 0, scale, 1), method="mean")
    return np.asarray(errors * scale[..., 0, 0])


def _rank_rhat(draws: Array) -> Any:
    """Return the worse R-hat of the ranks of the draws and of their distances from the median."""
    halves = _halves(draws)
    both = _normal_scores(halves), _normal_scores(abs(halves - np.median(halves)))
    return max(_arviz("rhat", scores, method="identity") for scores in both)


def _bulk_ess(draws: Array) -> Array:
    return _arviz("ess", _normal_scores(_halves(draws)), method="identity")


def _halves(draws: Array) -> Array:
    """Split each chain in two, unless it has a single draw."""
    half = draws.shape[1] // 2 or 1
    return np.vstack([draws[:, :half], draws[:, -half:]])


def _normal_scores(draws: Array) -> Array:
    """Replace each draw by the normal quantile of its rank (Vehtari and others, 2021).

    ArviZ would do the same, but several times more slowly, which is most of the time of a report.
    """
    from scipy.special import ndtri

    _, which, ties = np.unique(draws, return_inverse=True, return_counts=True)
    ranks = ties.cumsum() - (ties - 1) / 2
    scores = np.asarray(ndtri((ranks - 3 / 8) / (draws.size + 1 / 4))[which])
    return np.where(np.isnan(draws), np.nan, scores)


def _arviz(name: str, draws: Array, **options: Any) -> Array:
    if draws.shape[-1] < 4:
        return np.full(draws.shape[:-2], np.nan)
    from arviz_stats.base import array_stats

    return np.asarray(getattr(array_stats, name)(draws, **options), float)
