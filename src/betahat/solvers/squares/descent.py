"""The state of a least-squares run, which lowers the cost |r(x)|^2.

r holds the weighted residuals, model minus data, and J is its Jacobian. Steps are worked out for
u = norms * dx, where `norms` are the lengths of J's columns. Every component of u is then in the
units of r, and so nothing that the solver does depends on the units of a parameter.
"""

from __future__ import annotations

import sys
from enum import IntEnum
from typing import Annotated

from betahat.core.values import Array
from betahat.solvers.workspace import Matrix, Row, Vector, Workspace

EPSILON = sys.float_info.epsilon
#: The solver returns to Python after at most this many steps, to have its log read.
LOG_LENGTH = 24


class Method(IntEnum):
    """The rule that chooses each step."""

    TRUST_REGION = 0
    GAUSS_NEWTON = 1
    GRADIENT = 2
    MARQUARDT = 3


class Stop(IntEnum):
    """Why a run ended."""

    RUNNING = 0
    CONVERGED = 1
    STALLED = 2
    OUT_OF_STEPS = 3
    BAD_START = 4
    CALLBACK = 5


class Descent(Workspace):
    """Everything that the solver knows between one step and the next."""

    # The task.
    method: int
    max_steps: int
    nobs: int
    skipped: int  # the rows passed over after each block, in a run on a sample
    signal: float  # the norm of the weighted data
    nu: float  # the factor by which Marquardt's rule changes the damping
    start: Vector
    lower: Vector
    upper: Vector

    # The current point, as the model describes it.
    x: Vector
    cost: float
    factor: Matrix  # R in [J r] = Q R
    squared: bool  # whether R came from J^T J, at the price of half the digits
    precision: float  # the relative error of J's columns; 0 if they are exact
    noise: float  # the norm of the model's own noise, if that has been measured
    steep: bool  # whether a point was met where the model is finite and J is not
    updated: bool  # whether J was carried here from other points by secant updates
    enough: float  # the offset at which to stop, if J is dear; 0 if every digit is wanted

    # What `verdict.examine` makes of it.
    norms: Vector
    gradient: Vector  # of cost / 2, with respect to u
    held: Vector  # 1 for a parameter that is on a bound, has no effect, or repeats others
    system: Matrix  # R for u, without the held parameters
    inverse: Matrix  # the transposed inverse of that
    newton: Vector  # the Gauss-Newton step in u
    errors: Vector  # standard errors, if each residual has unit variance
    rank: int
    condition: float
    blur: float  # the relative error of `inverse`
    spread: float  # the estimated standard deviation of one residual
    offset: float  # |J newton|: over `spread`, the distance to go in standard errors
    last_offset: float
    setback: bool  # whether the offset has already once failed to fall, near the minimum
    resolution: float  # the smallest change of the cost that rounding and noise cannot explain
    plain: bool  # whether every parameter is free and has a clear effect

    # The step being tried.
    step: Vector
    trial: Vector
    straight: Vector  # the trial point before it was bent
    bent: Vector  # and before it was bent for the last time
    trial_cost: float
    trial_factor: Matrix  # left there by a model that finds it along with the cost
    trial_squared: bool
    predicted: float  # the fall in cost that the linear model expects
    attempts: int
    damping: float
    damped: Matrix
    fraction: float
    angle: float
    radius: float
    metric: Vector  # the trust region is |metric * u| <= radius
    peak_norms: Vector
    nearing: Vector  # 1 for a parameter whose last step was cut short by a bound

    # Creases in the cost that steps must follow and not cross.
    creases: Matrix
    crease_count: int
    cost_at_release: float

    # Progress.
    pattern: float  # how many standard deviations the final residuals are from having none
    outliers: int
    stop: int
    steps: int
    evaluations: int
    logged: int
    log: Annotated[Array, (0, LOG_LENGTH), (1, 3)]  # cost, damping, angle, x

    work: Vector
    row: Row
