"""A cost along its own principal axes, where it can be differenced with no loss of digits.

The Hessian squares the condition of a problem. With a line against Unix time it is singular to
rounding, though the data determine the slope well, and differences fare worse still.
"""

from __future__ import annotations

import math

import numpy as np

from betahat.core.values import Array, Mask
from betahat.inference.likelihood.optimum import Optimum
from betahat.inference.likelihood.runs import Run, Settings
from betahat.models.likelihood.costs import Cost
from betahat.models.parameters import Parameters
from betahat.models.signature import unnamed
from betahat.solvers.minimize.valley import End

_MAX_PARAMETERS = 30


class Axes:
    """The cost at x + basis z, as a run in z. Only the `kept` parameters move."""

    def __init__(self, run: Run, x: Array, kept: Mask, basis: Array) -> None:
        self._outer, self._x, self._kept, self.basis = run, x.copy(), kept, basis
        origin = Parameters(unnamed(len(basis)), np.zeros(len(basis)))
        self.run = Run(Cost(self._cost), origin, run.unit, Settings("trust-newton", 40))

    def point(self, z: Array) -> Array:
        """Return the parameters."""
        point = self._x.copy()
        point[self._kept] += self.basis @ z
        return point

    def _cost(self, z: Array) -> float:
        point, s = self.point(z), self._outer.state
        inside = ((s.lower <= point) & (point <= s.upper)).all()
        return self._outer.cost.value(point) if inside else math.nan

    def turned(self) -> Axes:
        """Return the axes of the Hessian at which the run stands."""
        basis = self.basis @ principal_axes(self.run.room[0])[1]
        return Axes(self._outer, self.point(self.run.state.x), self._kept, basis)


def principal_axes(hessian: Array) -> tuple[Array, Array]:
    """Return the scaled curvatures, and as columns the moves of about one standard error."""
    norms = np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
    curvatures, axes = np.linalg.eigh(hessian / norms / norms[:, None])
    return curvatures, axes / norms[:, None] / np.sqrt(np.maximum(abs(curvatures), 1e-16))


def secant_hessian(run: Run, kept: Mask) -> Array:
    """Return the curvature over about two standard errors, which smooths out kinks."""
    s, hessian = run.state, np.zeros((run.state.size,) * 2)
    axes = Axes(run, s.x, kept, np.diag(np.where(s.x, abs(s.x), 1)[kept]))
    for _ in range(2):
        axes.run.cost.stencils.difference = 4 * s.unit
        if axes.run.derivatives(axes.run.parameters.start).end:
            break
        inverse = np.linalg.inv(axes.basis)
        hessian[np.ix_(kept, kept)] = inverse.T @ axes.run.room[0] @ inverse
        axes = axes.turned()
    return hessian


def sharpen(optimum: Optimum) -> None:
    """Move an ill-conditioned optimum to the plain maximum along its axes, if there is one."""
    run, s = optimum.run, optimum.run.state
    kept = ~optimum.on_bound()
    if not (_is_blurred(optimum) and kept.all()):
        return
    axes = Axes(run, s.x, kept, principal_axes(run.room[0])[1])
    for _ in range(2):
        if axes.run.descend(axes.run.parameters.start).end == End.BAD_START:
            return
        axes, last = axes.turned(), axes
    found = last.run.state
    settled = not found.shift and found.decrement < 1e-6 * s.unit and found.blur < 1e-3
    if not (settled and found.cost < s.cost + 1e-3 * s.unit and _is_quadratic(axes, found.cost)):
        return
    root = optimum.root = axes.basis.T
    s.x[:], s.cost = last.point(found.x), found.cost
    run.room[1], s.work[:] = root.T @ root, np.linalg.norm(root, axis=0)
    optimum.survey = optimum.failure = None


def _is_blurred(optimum: Optimum) -> bool:
    """Say whether a curvature is so slight that the Hessian has lost most of its digits."""
    run, s, survey, failure = optimum.run, optimum.run.state, optimum.survey, optimum.failure
    if s.size > _MAX_PARAMETERS:
        return False
    if survey is None:  # the error of the differences is magnified as much as any variance is
        return not failure and bool((s.work * s.scales).max() ** 2 * s.blur > 1e-4)
    unbounded = failure and failure.code == "unbounded"
    if unbounded or survey.idle.any() or not np.isfinite(run.room[0]).all():
        return False
    return bool(abs(principal_axes(run.room[0])[0]).min() < max(1e-11, 1e4 * min(s.blur, 1e-6)))


def _is_quadratic(axes: Axes, lowest: float) -> bool:
    """On a curved ridge differences also find a curvature, but the cost does not keep to it."""
    run, rise = axes.run, 0.1 * axes.run.unit  # over about a third of a standard error
    steps = math.sqrt(rise) * np.eye(len(axes.basis))
    rises = run.cost.values(steps) + run.cost.values(-steps) - 2 * lowest
    return bool((abs(rises / rise - 1) < 0.3).all())
