"""The state of a run that lowers a scalar cost, and what both of its methods do with it.

A model answers two questions. As in least squares, a Python object answers them by its methods
and the loops then run in the interpreter, while for machine code the same loops are compiled.
"""

from __future__ import annotations

import math
from enum import IntEnum
from typing import Annotated, Any

from betahat.core.values import Array
from betahat.solvers.jit import kernel, two_way
from betahat.solvers.scans import all_finite
from betahat.solvers.squares.descent import EPSILON, LOG_LENGTH
from betahat.solvers.triangular import copy
from betahat.solvers.workspace import Vector, Workspace

#: A cost or a parameter larger than this has run off to infinity.
HUGE = 1e150
#: A parameter larger than this may be a logarithm that has gone so far as to lose its effect.
FAR_LOGARITHM = 8
#: A cost that falls towards zero has got there once it is this small, also beside its first value.
_NOTHING = 1e-63


class End(IntEnum):
    """Why a run ended. Only a minimum that is also `plain` needs no second look."""

    RUNNING = 0
    MINIMUM = 1
    LEVEL = 2  # the cost has all but stopped falling, though the steps go on
    STALLED = 3
    OUT_OF_STEPS = 4
    UNBOUNDED = 5
    BAD_START = 6
    CALLBACK = 7


class Valley(Workspace):
    """Everything that a run knows between one step and the next, except for its matrices."""

    # The task.
    max_steps: int
    unit: float  # a change of the cost that matters: 1 for -log L, and 0 if nothing says
    tolerance: float  # a decrement that is small enough
    precision: float  # a quasi-Newton step that is short enough, as a share of `peak`
    lower: Vector
    upper: Vector

    # The current point.
    x: Vector
    cost: float
    gradient: Vector
    first_cost: float
    peak: Vector  # the largest size that each parameter has had
    noise: float  # of the cost, beyond its rounding
    blur: float  # the relative error of the second derivatives; 0 if they are exact

    # What the method makes of it.
    scales: Vector  # about the root of the curvature in each parameter
    held: Vector  # 1 for a parameter that the gradient presses against a bound
    newton: Vector  # the step to the minimum of the quadratic model
    decrement: float  # twice the fall in cost that this step promises
    shift: float  # the damping that makes that model convex
    resolution: float  # the smallest change of the cost that rounding and noise cannot explain
    plain: bool  # whether this is a minimum with clear curvature in every direction

    # The step being tried.
    step: Vector
    trial: Vector
    trial_cost: float
    trial_gradient: Vector
    predicted: float  # the fall in cost that the model expects
    attempts: int
    damping: float
    radius: float  # the trust region is |scales * step| <= radius
    pinned: Vector  # 1 for a parameter whose part in the step is set by a bound
    nearing: Vector  # 1 for a parameter whose last step was cut short by a bound

    # Progress.
    end: int
    steps: int
    level_steps: int  # how many in a row have promised next to nothing
    cramped_steps: int  # how many have been cut to a sliver, as they are along a kink
    pairs: int  # how many the quasi-Newton method has learnt from
    evaluations: int
    logged: int
    log: Annotated[Array, (0, LOG_LENGTH), (1, 3)]  # cost, damping, angle, x

    work: Vector


def measure(model: Any, s: Valley) -> None:
    """Set `trial_cost`, which is NaN or infinite where the cost is undefined."""
    model.measure(s)


def differentiate(model: Any, s: Valley, hessian: Array) -> None:
    """Set `trial_gradient`, and `hessian` unless it is empty, at the point just measured."""
    model.differentiate(s, hessian)


@kernel
def set_task(s: Valley, start: Array, bounds: Array, unit: float, max_steps: int) -> None:
    """Prepare a new run. `bounds` holds the lower then the upper ones, or is empty."""
    for j in range(s.size):
        s.x[j] = s.trial[j] = start[j]
        s.lower[j] = bounds[j] if len(bounds) else -math.inf
        s.upper[j] = bounds[s.size + j] if len(bounds) else math.inf
        s.peak[j], s.scales[j] = abs(start[j]), 1.0
    s.unit, s.max_steps = unit, max_steps
    s.tolerance = 1e-12 * unit


@two_way
def begin(model: Any, s: Valley, hessian: Array) -> None:
    """Evaluate the model at the starting point."""
    measure(model, s)
    s.cost, s.first_cost = s.trial_cost, s.first_cost or s.trial_cost
    if abs(s.cost) < math.inf and has_derivatives(model, s, hessian):
        copy(s.gradient, s.trial_gradient)
    else:
        s.end = End.BAD_START.value


@two_way
def has_derivatives(model: Any, s: Valley, hessian: Array) -> bool:
    """Differentiate at the point just measured, and say whether the result is finite."""
    differentiate(model, s, hessian)
    return _is_finite(s, hessian)


@kernel
def _is_finite(s: Valley, hessian: Array) -> bool:
    finite = all_finite(s.trial_gradient)
    for row in range(len(hessian)):
        finite &= all_finite(hessian[row])
    return finite


@kernel
def hold_at_bounds(s: Valley) -> None:
    """Set `resolution` and `held`. A bound may be out of reach, so close enough counts."""
    s.resolution = s.noise + 4 * EPSILON * abs(s.cost) + _NOTHING * min(1.0, abs(s.first_cost))
    for j in range(s.size):
        slope = s.gradient[j]
        room = s.x[j] - s.lower[j] if slope > 0 else s.upper[j] - s.x[j]
        near = abs(slope) * room <= s.resolution + 1e-10 * s.unit and room <= 1e-6 * s.peak[j]
        s.held[j] = (slope != 0 and near) or s.lower[j] == s.upper[j]


@kernel
def move(s: Valley) -> None:
    """Go to the trial point, log the step, and end the run if it has run away."""
    along = slopes = lengths = 0.0
    for j in range(s.size):
        s.step[j] = s.trial[j] - s.x[j]
        slope = 0.0 if s.held[j] else s.gradient[j]
        along -= slope * s.step[j]
        slopes += (slope / s.scales[j]) ** 2
        lengths += (s.step[j] * s.scales[j]) ** 2
        s.x[j] = s.log[s.logged, 3 + j] = s.trial[j]
        s.gradient[j] = s.trial_gradient[j]
        s.peak[j] = max(s.peak[j], abs(s.x[j]))
        if s.peak[j] > HUGE:
            s.end = End.UNBOUNDED.value
    s.cost = s.trial_cost
    if s.cost < -HUGE * max(1.0, abs(s.first_cost)):
        s.end = End.UNBOUNDED.value
    entry, cosine = s.log[s.logged], along / math.sqrt(slopes * lengths)
    entry[0], entry[1], entry[2] = s.cost, s.damping, math.acos(min(max(cosine, -1.0), 1.0))
    s.logged += 1
    s.steps += 1


@kernel
def is_negligible(s: Valley, precision: float) -> bool:
    """Say whether the trial point is the current one, to this relative precision."""
    same = True
    for j in range(s.size):
        same &= abs(s.trial[j] - s.x[j]) <= precision * abs(s.x[j])
    return same
