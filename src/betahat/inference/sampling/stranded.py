"""Chains that the burn-in has left where the density has next to no mass.

To move them to the best chain would hide the very sign that a better place may have been missed.
So further chains, the scouts, are sent out first, and the stranded ones are moved only when several
have found the best place separately. Places of comparable mass each get a chain, so that the
verdict sees them disagree.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from betahat.core.notes import Note, listing
from betahat.core.values import Array
from betahat.inference.sampling import geometry, warm_up
from betahat.inference.sampling.driver import Driver
from betahat.models.observations import Mask
from betahat.models.samplers import Ensemble

_SCOUTS, _WITNESSES = 12, 3


def _lost(levels: Array, volumes: Array, size: int) -> Mask:
    """Mark the chains that lie far below the best, both in density and in density times volume."""
    masses = levels + volumes
    best = np.argmax(masses)
    return np.asarray(
        np.minimum(levels[best] - levels, masses[best] - masses) > 10 + 2 * math.sqrt(size)
    )


def rescue(
    driver: Driver,
    ensemble: Ensemble,
    levels: Array,
    early: list[int],
    recruit: Callable[[int], Ensemble],
) -> tuple[Note, ...]:
    """Move any stranded chains. `recruit` gives dispersed ones, to run the `early` windows."""
    count, size = len(ensemble.states), ensemble.states[0].size
    volumes = geometry.log_volumes(ensemble.factors)
    if not _lost(levels, volumes, size).any():
        return ()
    states, factors = list(ensemble.states), list(ensemble.factors)
    for _ in range(4 if driver.sampler.backend == "compiled" else 2):
        scouts = recruit(_SCOUTS)
        driver.total_steps += sum(early)
        levels = np.append(levels, warm_up.adapt(driver, scouts, early))
        volumes = np.append(volumes, geometry.log_volumes(scouts.factors))
        states, factors = states + scouts.states, factors + list(scouts.factors)
        lost = _lost(levels, volumes, size)
        if confirmed := np.sum(~lost) >= _WITNESSES:
            break
    moving = np.flatnonzero(lost[:count])
    if not confirmed:  # the chains are to disagree, so one must be in the best place
        moving = moving[: int(lost[:count].all())]
    if len({len(factor) for factor in factors}) > 1:
        factors = list(map(geometry.square, factors))
    points = np.array([s.x for s in states]) / np.linalg.norm(
        factors[np.argmax(levels + volumes)], axis=0
    )
    seated, found = list(np.flatnonzero(~lost[:count])), np.flatnonzero(~lost)
    for chain in moving:
        distances = np.linalg.norm(points[found, None] - points[seated], axis=2)
        seated.append(source := found[np.argmax(distances.min(axis=1, initial=math.inf))])
        s, other = states[chain], states[source]
        s.x[:], s.density, s.step, factors[chain] = (
            other.x,
            other.density,
            other.step,
            factors[source],
        )
    ensemble.factors = np.array(factors[:count])
    if not (confirmed and moving.size):
        return ()
    message = (
        f"During burn-in, chain{'s' * (len(moving) > 1)} {listing(moving)} had come to where the "
        f"density is negligible, and moved to where {len(found)} of {len(states)} "
        "separate starts led."
    )
    return (Note("stranded_chains", (), message),)
