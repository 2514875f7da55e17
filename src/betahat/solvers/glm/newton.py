"""Newton's method for a generalised linear model, with each step halved until the deviance falls.

It uses the observed information where that is positive definite, and so converges quadratically
with any link. Fisher's expected information serves elsewhere, and for the covariance.
"""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numba import config

from betahat.core.values import Array, Index
from betahat.linalg.triangular import SAFE_INFLATION
from betahat.solvers.glm.problem import Problem
from betahat.solvers.glm.steps import damp, factor, invert, reach_of, solve_step
from betahat.solvers.glm.sweeps import (
    EXPECTED,
    OBSERVED,
    Sums,
    Sweeper,
    Task,
    new_sweeper,
    sweep_rows,
)
from betahat.solvers.glm.team import Team, parts_for
from betahat.solvers.glm.wide import WideSweeper, is_wide
from betahat.solvers.jit import allocating_kernel, implements, two_way
from betahat.solvers.linear.design import of_matrix
from betahat.solvers.triangular import add_multiple, copy, dot

#: How far the last step, which is still taken, may move a row's eta. Standard errors are off by at
#: most about half of this, and the estimates by far less. The second is for where passes are dear.
_LAST_MOVE, _THRIFTY_LAST_MOVE = 1e-7, 1.5e-6
#: A gain this small beside the deviance is lost in its rounding.
_NO_GAIN = 1e-12
#: For a hasty run and for a patient one: the most steps, the most halvings of one, the most in a
#: row that may be idle, and the share of the deviance that an idle step gains at most.
_MOST_STEPS, _MOST_HALVINGS, _MOST_IDLE, _IDLE_GAIN = (25, 1000), (12, 80), (4, 150), (1e-7, 1e-12)
#: A run that creeps along an edge halves every step many times over, and gets nowhere.
_MOST_PASSES = 2000
#: With variance inflation beyond this, the root of the information is no use even as a basis.
_HOPELESS_INFLATION = 1e11


class Stop(IntEnum):
    """Why a run ended."""

    CONVERGED = 0
    INVALID = 1  # the start has no finite deviance
    SKEWED = 2  # the information has too few digits in this basis, but its root gives a better one
    SINGULAR = 3
    STALLED = 4
    DRIFTING = 5  # eta still moves, but the deviance no longer falls
    OUT_OF_STEPS = 6


class _State(NamedTuple):
    """The unknowns g, and the sums at the last point visited with their Cholesky factor r.

    Attributes:
        usual: the kind of information to step by.
        unit: the natural size of a change in eta, or 0 if it is that of eta itself.
        thrifty: whether passes are so dear that one which should be the last finds the covariance.
        patient: whether to press on through a long or singular stretch. A hasty run ends at the
            first sign of one, so that its cause can be looked for.
    """

    g: Array
    root: Array
    usual: int
    unit: float
    thrifty: bool
    patient: bool
    sums: Sums
    r: Array
    step: Array
    trial: Array
    passes: Index


#: The `Stop`, the deviance, Pearson's statistic and the number of passes.
Ending = tuple[int, float, float, int]


def run(
    problem: Problem, base: Array, basis: Array, anchor: Array, *, patient: bool
) -> tuple[Array, Array, Ending]:
    """Improve the coefficients from `base`. They are base + basis g or, with no basis, just g.

    `anchor` is values of eta from which to take a first step by least squares, or nothing.
    Returns g, then W with W W^T the inverse of its expected information, and how the run ended.
    """
    x, y, weights, offset, law = problem
    g = np.zeros(basis.shape[1]) if len(basis) else base.copy()
    root, usual = np.zeros((len(g), len(g))), EXPECTED if law.canonical else OBSERVED
    parts = parts_for(len(y), len(g))
    if is_wide(problem):
        state = _new_state(g, root, usual, law.unit, parts > 1, patient)
        with np.errstate(all="ignore"):
            return g, root, _run(WideSweeper(problem, base, basis), state, anchor)
    task = of_matrix(x), y, weights, offset, base, basis, law.code, law.theta
    if parts < 2:
        return g, root, _run_alone(task, usual, law.unit, anchor, patient, g, root)
    state = _new_state(g, root, usual, law.unit, True, patient)
    with (
        ThreadPoolExecutor(min(parts, config.NUMBA_NUM_THREADS)) as pool,
        np.errstate(all="ignore"),
    ):
        return g, root, _run(Team(task, pool, parts), state, anchor)


@allocating_kernel
def _run_alone(
    task: Task, usual: int, unit: float, anchor: Array, patient: bool, g: Array, root: Array
) -> Ending:
    return _run(new_sweeper(task), _new_state(g, root, usual, unit, False, patient), anchor)


@allocating_kernel
def _new_state(
    g: Array, root: Array, usual: int, unit: float, thrifty: bool, patient: bool
) -> _State:
    square = (len(g) + 1, len(g) + 1)
    sums, passes = Sums(np.zeros(square), np.zeros(len(g) + 1)), np.zeros(1, np.intp)
    step, trial = np.empty(len(g)), np.empty(len(g))
    return _State(
        g, root, usual, unit, thrifty, patient, sums, np.empty(square), step, trial, passes
    )


def _sweep(m: Any, g: Array, kind: int, anchor: Array, sums: Sums) -> float:
    return float(m.sweep(g, kind, anchor, sums))


@implements(_sweep, Sweeper)
def _sweep_all(m: Sweeper, g: Array, kind: int, anchor: Array, sums: Sums) -> float:
    return sweep_rows(m, 0, m.design.rows, g, kind, anchor, sums)


@two_way
def _run(m: Any, s: _State, anchor: Array) -> Ending:
    stop, deviance = _first_step(m, s, anchor), math.inf
    if stop == Stop.CONVERGED.value:
        stop, deviance = _iterate(m, s)
    return stop, float(deviance), float(s.sums.gram[-1, -1]), int(s.passes[0])


@two_way
def _first_step(m: Any, s: _State, anchor: Array) -> int:
    if not len(anchor):
        return Stop.CONVERGED.value
    if _visit(m, s, s.g, int(EXPECTED), anchor) == math.inf:
        return Stop.INVALID.value
    stop = _find_root(m, s)
    if stop == Stop.CONVERGED.value:
        solve_step(s.r, s.step)
        add_multiple(s.g, 1.0, s.step)
    return stop


@two_way
def _iterate(m: Any, s: _State) -> tuple[int, float]:
    (gram, extents), idle, reach, kind = s.sums, 0, 0.0, s.usual
    tolerance = _THRIFTY_LAST_MOVE if s.thrifty else _LAST_MOVE
    deviance = _visit(m, s, s.g, kind, s.g[:0])
    if deviance == math.inf:
        return Stop.INVALID.value, deviance
    for _ in range(_MOST_STEPS[int(s.patient)]):
        if kind == OBSERVED and not factor(m, s.r, gram):
            kind = EXPECTED
            _visit(m, s, s.g, kind, s.g[:0])
        damped = kind == EXPECTED and not factor(m, s.r, gram)
        if damped and not (s.patient and damp(s.sums, s.r, s.unit)):
            return Stop.SINGULAR.value, deviance
        gain, before, reach = solve_step(s.r, s.step), reach, reach_of(s.step, extents)
        scale = s.unit or extents[-1]
        # Under separation the gain vanishes while the steps do not, so both must be small.
        spent = gain <= _NO_GAIN * abs(deviance)
        limit = max(1e-13 * (s.unit + extents[-1]), spent * tolerance * scale)
        if reach <= limit and not damped:
            deviance = _finish(m, s, kind, deviance - gain)
            return _find_root(m, s), deviance
        idle = idle + 1 if gain <= _IDLE_GAIN[int(s.patient)] * abs(deviance) else 0
        if idle > _MOST_IDLE[int(s.patient)]:
            return Stop.DRIFTING.value, deviance
        # Convergence is quadratic, so the next step will reach about reach^3 / before^2.
        last = kind == OBSERVED and reach * reach * reach <= _LAST_MOVE * scale * before * before
        kind = EXPECTED if last and s.thrifty else s.usual
        lower = _descend(m, s, kind, deviance, gain, reach <= 1e-3 * scale)
        if lower == math.inf:
            return Stop.STALLED.value, deviance
        deviance = lower
        if s.passes[0] > _MOST_PASSES:
            break
    return Stop.OUT_OF_STEPS.value, deviance


@two_way
def _visit(m: Any, s: _State, g: Array, kind: int, anchor: Array) -> float:
    """Sweep, and return the deviance, or infinity if it or its derivatives are not finite."""
    s.passes[0] += 1
    deviance = _sweep(m, g, kind, anchor, s.sums)
    for j in range(len(g)):
        deviance += 0 * s.sums.gram[j, -1]
    return deviance if deviance < math.inf else math.inf


@two_way
def _descend(m: Any, s: _State, kind: int, deviance: float, gain: float, short: bool) -> float:
    """Move g by the step or a part of it, and return the new deviance, or infinity if none helps.

    Rounding can hide what a `short` step gains, so its slopes may vouch for it instead, as in Hager
    and Zhang (2005).
    """
    # No step need move eta by more than some multiple of its size, however flat the deviance is.
    reach = reach_of(s.step, s.sums.extents)
    fraction = min(1.0, 1e4 * (s.unit + s.sums.extents[-1]) / reach) if s.unit else 1.0
    for _ in range(_MOST_HALVINGS[int(s.patient)]):
        copy(s.trial, s.g)
        add_multiple(s.trial, fraction, s.step)
        found, slope = _visit(m, s, s.trial, kind, s.g[:0]), 0.0
        for j in range(len(s.g)):
            slope += s.sums.gram[j, -1] * s.step[j]
        hidden = short or found - deviance <= _NO_GAIN * abs(deviance)
        if found < deviance or (found < math.inf and hidden and abs(slope) <= 0.8 * gain):
            copy(s.g, s.trial)
            return found
        fraction /= 2
    return math.inf


@two_way
def _finish(m: Any, s: _State, kind: int, deviance: float) -> float:
    """Take the last step, and leave the expected information in the sums."""
    add_multiple(s.g, 1.0, s.step)
    if kind == OBSERVED:
        deviance = _visit(m, s, s.g, int(EXPECTED), s.g[:0])
        if deviance == math.inf:  # over the edge of the domain
            add_multiple(s.g, -1.0, s.step)
            deviance = _visit(m, s, s.g, int(EXPECTED), s.g[:0])
    return 0.0 if -1e-9 < deviance < 0 else deviance


@two_way
def _find_root(m: Any, s: _State) -> int:
    """Factor the information, find its inverse root, and say whether that has enough digits."""
    if not factor(m, s.r, s.sums.gram):
        return Stop.SINGULAR.value
    invert(m, s.r, s.root)
    inflation = 0.0
    for k in range(len(s.root)):
        inflation += s.sums.gram[k, k] * dot(s.root[k], s.root[k])
    if inflation < SAFE_INFLATION:
        return Stop.CONVERGED.value
    return Stop.SKEWED.value if inflation < _HOPELESS_INFLATION else Stop.SINGULAR.value
