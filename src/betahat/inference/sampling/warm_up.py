"""Burn-in: windows of growing length, after each of which the steps are reshaped."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from betahat.core.values import Array
from betahat.inference.sampling import geometry
from betahat.inference.sampling.driver import Driver
from betahat.models.sampling.samplers import Ensemble

#: Where the windows end, as shares of the burn-in. The last only tunes the length of the steps.
_ENDS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.85)
#: So many windows come before stranded chains are looked for.
_EARLY = 5
#: The fewest steps in a window, and the most draws that are kept from one.
_SHORTEST, _MOST_KEPT = 12, 2000


class Windows(NamedTuple):
    """The lengths of the windows before the look for stranded chains, after it, and of the last."""

    early: list[int]
    late: list[int]
    last: int


def windows(burn_in: int, adapts: bool) -> Windows:
    """Divide the burn-in. A window that would be too short is joined to the next."""
    found: tuple[list[int], list[int]] = [], []
    done = 0
    for number, share in enumerate(_ENDS if adapts else ()):
        end = min(round(share * burn_in), burn_in - 2 * _SHORTEST)
        if end - done >= _SHORTEST:
            found[number >= _EARLY].append(end - done)
            done = end
    return Windows(*found, burn_in - done)


def usual_step(size: int, use_nuts: bool | None) -> float:
    """The best step on a standard normal: for Metropolis, by Roberts, Gelman and Gilks (1997)."""
    return float(size**-0.25) if use_nuts else 2.38 / math.sqrt(size)


def _run_window(driver: Driver, ensemble: Ensemble, steps: int, extra_rows: int) -> Array:
    """Run while tuning the step, and return the record of all but the first quarter."""
    thin, size = -(-steps // _MOST_KEPT), ensemble.states[0].size
    record = np.empty((size + extra_rows, len(ensemble.states), steps // thin))
    driver.run(ensemble, record, steps, thin)
    for s in ensemble.states:
        s.step = math.exp(s.mean_log_step) if s.target else s.step
    return record[:, :, record.shape[2] // 4 :]


def settle(driver: Driver, ensemble: Ensemble, steps: int) -> None:
    """Run the last window, after which nothing adapts."""
    if steps:
        _run_window(driver, ensemble, steps, driver.task.extra_rows)
    for s in ensemble.states:
        s.target = 0.0


def adapt(driver: Driver, ensemble: Ensemble, lengths: list[int]) -> Array:
    """Run these windows, and return each chain's mean log density in the last."""
    size, task = ensemble.states[0].size, driver.task
    levels = np.array([s.density for s in ensemble.states])
    for steps in lengths:
        record = _run_window(driver, ensemble, steps, 2 + size if task.use_nuts else 1)
        levels = record[size].mean(axis=1)
        factors = ensemble.factors
        # Where a density has no integral the draws overflow. It is for the verdict to say so.
        with suppress(np.linalg.LinAlgError):
            if task.use_nuts:
                factors = _for_nuts(ensemble, record)
            else:
                factors = _for_metropolis(driver, ensemble, record, levels)
        if (abs(factors) < 1e150).all():
            ensemble.factors = np.ascontiguousarray(factors)
    return levels


def _for_nuts(ensemble: Ensemble, record: Array) -> Array:
    """Return the new factors, and set the steps to suit them."""
    size = ensemble.states[0].size
    rows = geometry.centred(record)
    factors = geometry.from_gradients(ensemble.factors, rows[:, :size], rows[:, size + 2 :])
    for s, moved in zip(ensemble.states, rows[:, :size], strict=True):
        s.step = usual_step(size, True) if moved.any() else s.step
    return factors


def _for_metropolis(driver: Driver, ensemble: Ensemble, record: Array, levels: Array) -> Array:
    states, stepped = ensemble.states, np.flatnonzero(driver.task.stepped)
    size, usual = len(stepped), usual_step(len(stepped), False)
    dense = record.shape[0] - 1 <= geometry.MAX_DENSE_METROPOLIS
    factors = np.array(geometry.square(ensemble.factors) if dense else ensemble.factors)
    block: Any = slice(None), stepped[:, None] if dense else [[0]], stepped
    guesses = factors[block] * np.array([s.step / usual for s in states])[:, None, None]
    # Chains at one level are taken to be in one place, and learn from each other.
    pooling = (abs(levels - levels[:, None]) < 5 + size) | np.eye(len(states), dtype=bool)
    if dense and size * (size + 1) <= len(states) * states[0].steps:
        best = int(np.argmax(levels))
        curved = _curvature(driver, record[:, best], stepped, guesses[best])
        guesses[pooling[best]] = guesses[pooling[best]] if curved is None else curved
    moves = np.array([s.accepted * 0.75 for s in states])  # the record lacks the first quarter
    factors[block] = geometry.from_draws(guesses, geometry.centred(record[stepped]), pooling, moves)
    for s in states:
        s.step = usual
    return factors


def _curvature(driver: Driver, record: Array, stepped: Any, guess: Array) -> Array | None:
    """Return the factor that suits the highest point of one chain's record."""
    top = record[:, np.argmax(record[-1])]

    def rises(steps: Array) -> Array:
        points = np.tile(top[:-1], (len(steps), 1))
        points[:, stepped] += steps
        return np.asarray(driver.densities(points) - top[-1])

    return geometry.from_curvature(rises, guess)
