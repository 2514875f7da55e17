"""New chains for a task, each with its own stream of random numbers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from betahat.core.values import Array
from betahat.inference.sampling import dispersal, warm_up
from betahat.inference.sampling.driver import Driver
from betahat.inference.sampling.options import Options
from betahat.models.sampling.samplers import Ensemble
from betahat.solvers.sampling.chain import Chain

#: Gives a factor that suits the density, from the scales of the coordinates taken one by one.
Shaper = Callable[[Array], Array]

#: The usual 0.8 leaves divergences in tails that are only a little steeper than a normal's.
_NUTS_ACCEPTANCE = 0.9
#: Where there are no bounds, other modes are sought up to this many standard deviations away.
_SCAN_REACH = 300


class Recruiter:
    """Makes ensembles. With a `shaper` the density's place is known, and they begin around it."""

    def __init__(self, driver: Driver, options: Options, shaper: Shaper | None) -> None:
        self._task, self._density, self._options = driver.task, driver.density, options
        self._rng, self._across = options.root_generator(), shaper is None
        # Far from where it has any mass, a user's integrator may never return.
        self._reach = _SCAN_REACH if self._across and driver.sampler.backend == "compiled" else 0
        scales = np.ones(len(self._task.target.start))
        if self._task.adapts or options.chains > 1:
            scales = dispersal.scales(self._task, self._density)
        self._factor = shaper(scales) if shaper else scales[None]

    def chains(self) -> Ensemble:
        """Return the chains of the run, of which the first is at the start."""
        return self._ensemble([self._task.target.start, *self._points(self._options.chains - 1)])

    def scouts(self, count: int, leads: list[Array]) -> Ensemble:
        """Return further chains: one at each of the leads, and the rest dispersed."""
        return self._ensemble([*leads, *self._points(count - len(leads))])

    def scan(self, centre: Array, scales: Array, count: int) -> Array:
        """Return points at which to look for a mode other than that at `centre`."""
        return dispersal.scan(self._task.target, centre, self._reach * scales, count, self._rng)

    def _points(self, count: int) -> list[Array]:
        if not count:
            return []
        aims = dispersal.aims(self._task.target, self._factor, self._across, count, self._rng)
        return dispersal.approach(self._task, self._density, aims, self._rng)

    def _ensemble(self, points: list[Array]) -> Ensemble:
        task, generators = self._task, self._rng.spawn(len(points))
        factor = self._factor * task.stepped if task.factor is None else task.factor
        states = list(map(self._chain, points, generators))
        return Ensemble(states, generators, np.array([factor] * len(points)))

    def _chain(self, point: Array, rng: Generator) -> Chain:
        task, s = self._task, Chain.of_size(len(point))
        s.x[:], s.step = point, 1.0
        s.density = self._density(point) if task.needs_density else 0.0
        s.stream.view(np.uint64)[:] = rng.bit_generator.random_raw()
        s.conditionals, s.proposal = task.conditionals, task.proposes
        size = int(np.count_nonzero(task.stepped))
        s.gaussian = size > 0 and not task.use_nuts
        s.symmetric = not (task.proposes and task.moves[1:])
        if task.adapts:
            # For Metropolis, the best rates of Gelman, Roberts and Gilks (1996), smoothed.
            usual = _NUTS_ACCEPTANCE if task.use_nuts else 0.234 + 0.21 / size
            s.target = self._options.target_acceptance or usual
            s.step = warm_up.usual_step(size, task.use_nuts)
            # One Metropolis step says much less about the rate than a whole trajectory does.
            s.stiffness = 0.05 if task.use_nuts else 0.3
        return s
