"""Chains that the burn-in has left in the wrong place: where the density has next to no mass.

To move them to the best chain would hide the very sign that a better place may have been missed.
So further chains, the scouts, are sent out first, and the stranded ones are moved only when several
have found the best place separately. Places of comparable mass each get a chain, so that the
verdict sees them disagree.
"""

from __future__ import annotations

import math

import numpy as np

from betahat.core.notes import Note, listing
from betahat.core.values import Array, Mask
from betahat.inference.sampling import geometry, warm_up
from betahat.inference.sampling.driver import Driver
from betahat.inference.sampling.recruits import Recruiter
from betahat.models.sampling.samplers import Ensemble

#: The code of a note that explains a bad verdict, and means nothing beside a good one.
UNCONFIRMED = "unconfirmed_mode"

#: The chains in a party of scouts, and how many must find a place for it to be trusted as best.
_SCOUTS, _WITNESSES = 12, 3
#: By backend: the most parties of scouts, and the number of points in the scan for other modes.
_EFFORT = {"compiled": (4, 1000), "python": (2, 300)}
#: Points that differ by this many standard deviations, in any coordinate, are in different places.
_FAR = 8


class _Survey:
    """The chains, and after them any scouts, with the mean log density of each."""

    def __init__(self, ensemble: Ensemble, levels: Array) -> None:
        self.states, self.factors = list(ensemble.states), list(ensemble.factors)
        self.levels = np.nan_to_num(levels)
        self.masses = np.nan_to_num(levels + geometry.log_volumes(ensemble.factors))

    def add(self, other: _Survey) -> None:
        self.states, self.factors = self.states + other.states, self.factors + other.factors
        self.levels = np.append(self.levels, other.levels)
        self.masses = np.append(self.masses, other.masses)

    @property
    def best(self) -> int:
        return int(np.argmax(self.masses))

    @property
    def scales(self) -> Array:
        """The best one's standard deviations."""
        return np.asarray(np.linalg.norm(self.factors[self.best], axis=0))

    @property
    def points(self) -> Array:
        return np.array([s.x for s in self.states])

    def lost(self) -> Mask:
        """Mark those far below the best, both in density and in density times volume."""
        gaps = np.minimum(self.levels[self.best] - self.levels, self.masses.max() - self.masses)
        return np.asarray(gaps > 10 + 2 * math.sqrt(self.states[0].size))

    def distances(self, points: Array, members: list[int]) -> Array:
        """Return how far each point is from the nearest member, in the best one's deviations."""
        scales = self.scales
        each = [(abs(points - self.states[member].x) / scales).max(axis=1) for member in members]
        return np.asarray(np.min([np.full(len(points), math.inf), *each], axis=0))

    def move(self, chain: int, source: int) -> None:
        s, other = self.states[chain], self.states[source]
        s.x[:], s.density, s.step = other.x, other.density, other.step
        self.factors[chain] = self.factors[source]


def rescue(
    driver: Driver, recruiter: Recruiter, ensemble: Ensemble, levels: Array, early: list[int]
) -> tuple[Note, ...]:
    """Move any stranded chains, given their mean log densities in the last `early` window."""
    survey, count = _Survey(ensemble, levels), len(ensemble.states)
    parties, scan = _EFFORT[driver.sampler.backend]
    points = recruiter.scan(survey.states[survey.best].x, survey.scales, scan)
    leads = _leads(driver, survey, points)
    if not (leads or survey.lost().any()):
        return ()
    for party in range(parties):
        scouts = recruiter.scouts(_SCOUTS, [] if party else leads)
        # A random walk from far across wide bounds may need longer than the burn-in to arrive.
        windows = early * (1 if driver.task.use_nuts else 3**party)
        driver.total_steps += sum(windows)
        survey.add(_Survey(scouts, warm_up.adapt(driver, scouts, windows)))
        if (witnesses := int(np.sum(~survey.lost()))) >= _WITNESSES:
            break
    moved, factors = _reseat(survey, count, witnesses >= _WITNESSES), survey.factors
    dense = any(len(factor) > 1 for factor in factors[:count])
    ensemble.factors = np.array([geometry.square(f) if dense else f for f in factors[:count]])
    return _notes(moved, witnesses, len(factors))


def _notes(moved: list[int], witnesses: int, starts: int) -> tuple[Note, ...]:
    if witnesses < _WITNESSES:
        message = (
            f"In burn-in, only {witnesses} of {starts} starts led to the highest density that was "
            "found, so there may be a higher one. If you know where the mass lies, narrow the "
            "bounds to it. If not, raise burn_in."
        )
        return (Note(UNCONFIRMED, (), message),)
    message = (
        f"In burn-in, chain{'s' * (len(moved) > 1)} {listing(moved)} lay where the density is "
        f"negligible, and moved to where {witnesses} of {starts} starts had led."
    )
    return (Note("stranded_chains", (), message),) if moved else ()


def _leads(driver: Driver, survey: _Survey, points: Array) -> list[Array]:
    """Return the highest point that is as high as the chains and far from all, if there is one."""
    heights = driver.densities(points)
    high = np.flatnonzero((heights > survey.levels[survey.best] - 1) & (heights < math.inf))
    far = high[survey.distances(points[high], list(range(len(survey.states)))) > _FAR]
    return [points[far[np.argmax(heights[far])]]] if far.size else []


def _reseat(survey: _Survey, count: int, confirmed: bool) -> list[int]:
    """Move chains to the places that were found, spread out. Returns the lost ones moved."""
    lost, points = survey.lost(), survey.points
    found, seated = np.flatnonzero(~lost), np.flatnonzero(~lost[:count]).tolist()
    moving = np.flatnonzero(lost[:count]).tolist()
    if not confirmed:  # the chains are to disagree, so just one must be in the best place
        moving = [] if seated else moving[:1]
    for chain in moving:
        seated.append(found[np.argmax(survey.distances(points[found], seated))])
        survey.move(chain, seated[-1])
    # A place with over a hundredth or so of the best one's mass must have a chain too.
    rivals = np.flatnonzero(survey.masses >= survey.masses.max() - 5)
    distances = survey.distances(points[rivals], seated)
    if count > 1 and distances.max() > _FAR and not moving:
        survey.move(count - 1, rivals[np.argmax(distances)])
    return list(moving)
