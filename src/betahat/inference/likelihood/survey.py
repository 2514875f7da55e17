"""A look around a point where a run has ended, but which is not plainly a minimum.

Derivatives cannot tell a saddle from a ridge, a limit at infinity from a flat floor, or a kink from
a failure. Values of the cost along a few rays can.
"""

from __future__ import annotations

import math

import numpy as np

from betahat.core.values import Array
from betahat.inference.likelihood.rough import MAX_SIMPLEX, SURE_SIMPLEX, polished
from betahat.inference.likelihood.runs import Run
from betahat.solvers.minimize.valley import FAR_LOGARITHM, End

#: How far along a ray the cost is tried, where 1 doubles a parameter.
_LADDER: Array = np.float64(3) ** np.arange(-18, 4)
#: No more rays than this of each kind.
_MAX_RAYS = 30
#: With more parameters than this, they are not probed one by one.
_MAX_PROBED = 300
#: Differences that are blurred more than this have met noise or a kink.
ROUGH = 1e-4
#: A run may stall on a flat floor, like that of x^4 at 0, when it has only this much left to gain.
_NOTHING = 1e-40


class Survey:
    """What the surroundings show. It may move the run's point to a slightly lower one.

    Attributes:
        better: a point to go on from, if there is one. The rest are then not filled in.
        heading: where the cost falls without end, the sign of each parameter's motion.
        collapsing: the parameters that head for a point where the cost is minus infinity.
        idle: those that have no effect here.
        edge: those that lie against a region where the cost is undefined.
        kinked: whether the cost has no second derivative here.
        unproven: whether it is rough, in too many dimensions to show that this is the minimum.
    """

    def __init__(self, run: Run) -> None:
        s = self._state = run.state
        self._run, self._hessian = run, run.room[0]
        # The largest that each parameter has been, and what it is now. Neither is ever 0.
        self._reach = np.where(s.peak, s.peak, 1)
        self._sizes = np.where(s.x, abs(s.x), self._reach)
        # Changes of the cost: one that is next to nothing, and the least worth going on for.
        # A sum over many rows has lost more than the last digit that the solver allows for.
        summing = abs(s.cost) * (1e-11 if s.unit else 1e-13)
        self._level = 1e-3 * s.unit + 1e3 * s.resolution + summing
        self._slight = 1e-7 * s.unit + 30 * s.resolution + summing
        self.better: Array | None = None
        self._lowest = s.cost - self._slight
        self.heading = np.zeros(s.size)
        self.collapsing, self.idle, self.edge = np.zeros((3, s.size), bool)
        self.kinked = self.unproven = False
        with np.errstate(all="ignore"):
            self._look()

    def _look(self) -> None:
        if self._state.end == End.UNBOUNDED:
            s = self._state
            growing = (abs(s.x) > 1e-3 * self._reach) & (abs(s.step) > 1e-3 * self._sizes)
            self.heading = np.sign(s.step) * growing
        elif not self._has_run_away() and self._state.end != End.OUT_OF_STEPS:
            self._probe()

    def _has_run_away(self) -> bool:
        """Look for the signs of a limit at infinity or a spike that need no rays."""
        s = self._state
        if s.decrement < s.unit:
            for j in np.flatnonzero(abs(s.x) > FAR_LOGARITHM)[:_MAX_RAYS].tolist():
                self.heading[j] = np.sign(s.x[j]) * self._has_levelled(j)
        if self.heading.any():
            return True
        if s.end != End.MINIMUM:  # scales that have shrunk to nothing, with the cost still falling
            pull, matters = s.gradient * s.x, 1e-2 * s.unit or 1e-6 * (s.first_cost - s.cost)
            self.collapsing = (abs(s.x) < 1e-30 * s.peak) & (pull > matters) & (matters > 0)
        if s.end in (End.OUT_OF_STEPS, End.STALLED) and not self.collapsing.any():
            self._find_spike()
        return bool(self.collapsing.any())

    def _probe(self) -> None:
        """Seek a better point by every means that suits, and describe this one if there is none."""
        s = self._state
        self._find_idle()
        soft = self._soft_directions()
        flat = soft or ([self.idle.astype(float)] if self.idle.any() else [])
        self._follow_rays(soft if self._hessian.size else [])
        if self.heading.any():
            return
        nothing = _NOTHING * min(1, abs(s.first_cost))
        near = s.end == End.MINIMUM or s.decrement <= 1e-8 * s.unit + 1e3 * s.resolution + nothing
        rough = s.blur > ROUGH or (s.end == End.STALLED and not near)
        if rough:
            self._polish()
        elif self.better is None and not near:
            self.better = s.x.copy()
        elif self.better is None and flat:
            self._nudge(flat)
        if self.better is None:
            self._inspect(rough)
            # BFGS follows a kink only on exact gradients, and never follows a wall.
            most = MAX_SIMPLEX if self._run.cost.exact and not self.edge.any() else SURE_SIMPLEX
            self.unproven = rough and s.size > most and not (s.unit and near)

    def _offer(self, point: Array, cost: float) -> None:
        """Keep a point if it is the lowest so far, and enough lower than the run's to matter."""
        if cost < self._lowest:
            self.better, self._lowest = point, cost

    def _find_idle(self) -> None:
        """Derivatives that should vanish may be rounding errors, so slight ones are tested."""
        s = self._state
        if not self._hessian.size:
            return
        self.idle = (s.gradient == 0) & ~self._hessian.any(axis=0)
        slight = (s.scales * np.maximum(self._sizes, 1) < 1e-6 * s.unit) & ~self.idle
        for j in np.flatnonzero(slight)[:_MAX_RAYS]:
            rises = self._rises_along(j, s.x[j] + np.array([0.3, -0.3]) * max(self._sizes[j], 1))
            self.idle[j] = abs(rises).max() <= 1e3 * s.resolution

    def _soft_directions(self) -> list[Array]:
        """Return those in which the cost does not clearly curve upwards."""
        s, free = self._state, np.flatnonzero((self._state.held == 0) & ~self.idle)
        if not self._hessian.size:  # so any may be
            return [np.random.default_rng(0).normal(size=s.size) * self._reach]
        scaled = self._hessian / s.scales / s.scales[:, None]
        curvatures, axes = np.linalg.eigh(np.nan_to_num(scaled[np.ix_(free, free)]))
        soft = axes.T[curvatures < max(1e-9, 100 * s.blur)][:_MAX_RAYS]
        return [np.bincount(free, axis, s.size) / s.scales for axis in soft]

    def _follow_rays(self, soft: list[Array]) -> None:
        """Look along each parameter that is still moving, and along the ways that they share."""
        s = self._state
        moving = abs(s.newton) > 1e-6 * self._sizes
        if self._hessian.size:
            moving |= self.idle | (self._hessian.diagonal() <= 0)
        for j in np.flatnonzero(moving & (s.held == 0))[:_MAX_RAYS]:
            rises = self._follow(np.arange(s.size) == j)
            walled = (np.nan_to_num(rises, posinf=0).max(axis=1) > 100 * self._level).all()
            if self.idle[j] and walled:
                self.idle[j], self.kinked = False, True  # on a tread of a staircase
                self._scan(j, _LADDER[(rises[:, : len(_LADDER)] < 20 * s.unit).any(axis=0)])
        onward = [s.newton, s.x * moving] if moving.any() else []
        for direction in soft + onward:
            self._follow(direction)
        if self._lowest < s.cost - 100 * self._level:
            self.heading[:] = 0
        elif self.heading.any():
            self.better = None

    def _follow(self, direction: Array) -> Array:
        """Try a ray both ways, and return the rises of the cost: ahead, and then behind."""
        s = self._state
        direction = direction / np.max(abs(direction) / self._sizes)
        if not np.isfinite(direction).all():
            return np.zeros((2, 1))
        # A parameter that has shrunk to nothing is also tried at the sizes that it once had.
        further = 1 / np.max(abs(direction) / self._reach)
        ladder = np.r_[_LADDER, further * _LADDER[8:]] if further > 30 else _LADDER
        free = s.x + np.multiply.outer([ladder, -ladder], direction)
        points = np.clip(free, s.lower, s.upper).reshape(-1, s.size)
        costs = self._run.cost.values(points)
        self._offer(points[costs.argmin()], costs.min())
        rises = costs.reshape(2, -1) - s.cost
        open_ended = (points.reshape(free.shape) == free).all(axis=(1, 2)) & (further < 1e3)
        for side, way in enumerate((direction, -direction)):
            if open_ended[side] and self._is_endless(way, rises[side], rises[1 - side]):
                self.heading += np.sign(way) * (abs(way) > 0.02 * self._sizes)
        return rises

    def _scan(self, j: int, nearby: Array) -> None:
        """Look for a lower tread, a little further out than the ladder found the cost low."""
        reach = 3 * nearby.max(initial=0) * self._sizes[j]
        points, costs = self._along(j, self._state.x[j] + np.linspace(-reach, reach, 200))
        self._offer(points[costs.argmin()], costs.min())

    def _is_endless(self, direction: Array, ahead: Array, behind: Array) -> bool:
        """Say whether the cost came down this way, and never goes up again."""
        s = self._state
        journey = (s.x - self._run.parameters.start) / self._sizes
        came = s.gradient @ direction < 0 or (s.unit and journey @ (direction / self._sizes) > 0.5)
        clear = not s.unit or self._level < s.unit
        return bool(
            came and clear and ahead.max() <= self._level and behind.max() > 100 * self._level
        )

    def _nudge(self, soft: list[Array]) -> None:
        """Go down again from nearby, as the way down from a flat point may be curved."""
        s, rng = self._state, np.random.default_rng(0)
        units = np.array([way / np.max(abs(way) / self._reach) for way in soft])
        for share in (1e-3, 0.1)[: 2 if self._hessian.size else 1]:
            mixed = rng.normal(size=len(units)) @ units
            step = share * mixed / np.max(abs(mixed) / self._reach)
            found = self._run.aside().descend(np.clip(s.x + step, s.lower, s.upper))
            if found.end != End.BAD_START and found.cost < s.cost - self._level:
                self._offer(found.x, found.cost)
                return

    def _polish(self) -> None:
        """Go on without smoothness. If that gets nowhere, this is the minimum."""
        s, sizes = self._state, np.maximum(self._sizes, 1e-3 * self._reach)
        point, cost = polished(self._run, s.x if self.better is None else self.better, sizes)
        self.better = None
        gain = s.cost - cost - 1e-10 * abs(cost)
        if gain > self._slight and (abs(point - s.x) > 1e-8 * sizes).any():
            self.better = point
        elif cost < s.cost:
            s.x[:], s.cost = point, cost

    def _inspect(self, rough: bool) -> None:
        """Tell a kink from the edge of the domain, and both from a spike with no bottom."""
        s = self._state
        bound = np.where(s.gradient > 0, s.lower, s.upper)
        close = (s.held > 0) | (abs(s.x - bound) < 1e-12 * s.peak)
        point = np.where(close, bound, s.x)  # a bound with an infinite slope is never quite reached
        if (point != s.x).any() and (cost := self._run.cost.value(point)) <= s.cost + self._slight:
            s.x[:], s.cost = point, cost
        if rough and s.size <= _MAX_PROBED:
            self.edge[:] = np.isinf(self._rises(1e-8)).any(axis=0)
            self.kinked |= not self.edge.any()
        if rough or s.shift:
            self._find_spike()

    def _has_levelled(self, j: int) -> bool:
        """Say whether a parameter is so far out that the cost has reached its limit.

        There the terms often cancel, so that their rounding passes for a minimum and hides the way
        ahead. The parameter may be the quantity that runs away, or its logarithm.
        """
        s, x = self._state, self._state.x.item(j)
        reach = math.copysign(2, x) if abs(x) < 50 else x / 2
        noise = abs(self._rises_along(j, x * (1 + 10.0 ** np.arange(-13, -9)))).max()
        inward, outward, mirrored = self._rises_along(j, np.array([x - reach, x + reach, -x]))
        further_in = self._rises_along(j, x / 10.0 ** np.arange(1, 16)).max()
        # Only a logarithm can change its sign, so a cost that is undefined there says nothing.
        further_in = max(further_in, np.nan_to_num(mirrored, posinf=0))
        unbounded = math.isinf(s.upper[j] if x > 0 else s.lower[j])
        flat = max(abs(inward) - 20 * noise, -outward - 200 * noise) < 1e-3 * s.unit
        stays_low = outward - 200 * noise < 1e-5 * s.unit
        return bool(unbounded and flat and stays_low and further_in > s.unit + 100 * noise)

    def _find_spike(self) -> None:
        """In a spike, the last digits of a parameter make all the difference."""
        s = self._state
        if s.size > _MAX_PROBED:
            return
        least = abs(self._rises(1e-13)).min(axis=0)
        matters = 0.1 * s.unit or 1e-2 * (s.first_cost - s.cost) or math.inf
        self.collapsing = least > matters + 1e3 * s.resolution * self._run.cost.exact

    def _along(self, j: int, values: Array) -> tuple[Array, Array]:
        """Return the points at which one parameter has these values, and their costs."""
        s = self._state
        points = np.tile(s.x, (len(values), 1))
        points[:, j] = np.clip(values, s.lower[j], s.upper[j])
        return points, self._run.cost.values(points)

    def _rises_along(self, j: int, values: Array) -> Array:
        return self._along(j, values)[1] - self._state.cost

    def _rises(self, share: float) -> Array:
        """Return the rises of the cost as each parameter grows by this share, and as it shrinks."""
        s, steps = self._state, share * np.diag(self._sizes)
        points = np.clip(np.vstack([s.x + steps, s.x - steps]), s.lower, s.upper)
        return self._run.cost.values(points).reshape(2, -1) - s.cost
