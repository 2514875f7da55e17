"""The state of a search for a root of f(x) = 0, whose Jacobian is J.

Each unknown is measured against its size, and each equation against the size of its terms, so
nothing that the solver does depends on the units of either.
"""

from __future__ import annotations

import math
from enum import IntEnum
from typing import Annotated

from betahat.core.values import Array
from betahat.solvers.jit import inline, kernel
from betahat.solvers.workspace import Matrix, Row, Vector, Workspace

#: The solver returns to Python after at most this many steps, to have its log read.
LOG_LENGTH = 24


class Rule(IntEnum):
    """How each step is chosen."""

    LINE_SEARCH = 0
    NEWTON = 1
    HYBRID = 2
    LEVENBERG_MARQUARDT = 3
    BRACKET = 4


class Stop(IntEnum):
    """Why a run ended."""

    RUNNING = 0
    ROOT = 1
    STALLED = 2
    OUT_OF_STEPS = 3
    BAD_START = 4
    CALLBACK = 5


class Roots(Workspace):
    """Everything that the solver knows between one step and the next."""

    # The task. A tolerance of 0 was not given.
    rule: int
    persistent: bool  # whether other rules and starts are tried when one fails
    max_steps: int
    step_tol: float
    residual_tol: float
    start: Vector
    lower: Vector
    upper: Vector
    typical: Vector  # the size of each unknown: its start, or else what the equations suggest

    # The current point.
    x: Vector
    value: Vector
    noise: Vector  # the rounding error of each value
    slopes: Annotated[Array, (1, 1), (1, 8)]  # J transposed, with the room that machine code needs
    linearised: bool  # whether `slopes` describes this point
    precision: float  # its relative error; 0 if it is exact
    secant: bool  # whether it was carried here from another point
    frozen: bool  # whether the last J and its factors will do for the next step
    moved: Vector  # the step that led here
    settled: bool  # whether that step was ten times as long as the next would be

    # The step being tried.
    trial: Vector
    trial_value: Vector
    trial_noise: Vector
    trials: int  # how many have been proposed from the current point
    weights: Vector  # of the equations
    scales: Vector  # of the unknowns: the step is scales * step
    step: Vector
    next_step: Vector  # the one after it, with the same J
    factor: Matrix
    pivots: Vector
    regular: bool  # whether `factor` is an elimination with no small pivot
    fraction: float
    damped: Matrix
    metric: Vector
    radius: float
    low: float  # the end of a bracket at which f is negative
    high: float
    last_width: float
    rung: int  # of the search for a bracket
    ladder: Annotated[Array, (0, 2), (0, 2)]  # its last point and value, on each side

    # Progress.
    stop: int
    steps: int
    evaluations: int
    attempt: int  # counts the rules and starts that have been tried
    attempt_ends: int  # the step at which this attempt is given up
    slow_steps: int
    best: Vector
    best_misfit: float
    first_weights: Vector
    crossing: float  # where one equation changed sign without passing through zero
    singular: bool  # whether J may be so at the root, which may then be one of a line of roots
    logged: int
    log: Annotated[Array, (0, LOG_LENGTH), (2, 1)]  # rule, x, value

    work: Vector
    grown: Vector  # how large each value has been seen to become on both sides of the point
    row: Row


@kernel
@inline
def size(s: Roots, j: int) -> float:
    """Return the size of an unknown."""
    return float(max(abs(s.x[j]), s.typical[j]))


@kernel
@inline
def inside(s: Roots, j: int, value: float) -> float:
    """Return the nearest value that an unknown may take."""
    return float(min(max(value, s.lower[j]), s.upper[j]))


@kernel
def weigh_equations(s: Roots, weights: Array) -> None:
    """Set each weight to one over the size of an equation's terms."""
    for i in range(s.size):
        weights[i] = abs(s.value[i])
    for j in range(s.size):
        row, unit = s.slopes[j], size(s, j)
        for i in range(s.size):
            weights[i] += abs(row[i]) * unit
    for i in range(s.size):
        weights[i] = 1 / weights[i] if 1e-300 < weights[i] < math.inf else 1.0


@kernel
@inline
def misfit(weights: Array, values: Array) -> float:
    """Return the weighted sum of squares, which is infinite where f is undefined."""
    total = 0.0
    for i in range(len(values)):
        total += (weights[i] * values[i]) ** 2
    return total if total < math.inf else math.inf


@kernel
def find_typical_sizes(s: Roots) -> None:
    """An unknown that starts at 0 is given the least size at which it would rival other terms."""
    for j in range(s.size):
        s.typical[j] = abs(s.start[j])
    weigh_equations(s, s.work)
    for j in range(s.size):
        if not s.typical[j]:
            effect = 0.0
            for i in range(s.size):
                if s.work[i] != 1:
                    effect = max(effect, abs(s.slopes[j, i]) * s.work[i])
            s.typical[j] = 1 / effect if 1e-300 < effect < math.inf else 1.0
