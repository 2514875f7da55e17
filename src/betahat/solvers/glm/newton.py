"""Newton's method for a generalised linear model, with each step halved until the deviance falls.

It uses the observed information where that is positive definite, and so converges quadratically
with any link. Fisher's expected information serves elsewhere, and for the covariance.
"""

from __future__ import annotations

import math
from enum import IntEnum

import numpy as np

from betahat.core.values import Array
from betahat.linalg.sparse import Index
from betahat.linalg.triangular import SAFE_INFLATION
from betahat.solvers.glm.sweeps import (
    EXPECTED,
    OBSERVED,
    Sweeper,
    new_caller,
    sweep,
)
from betahat.solvers.glm.tiles import new_tile
from betahat.solvers.jit import allocating_kernel, kernel
from betahat.solvers.linear.design import Design
from betahat.solvers.triangular import (
    add_multiple,
    cholesky,
    clear,
    copy,
    dot,
    solve_lower,
    solve_upper,
)

#: The last step, which is still taken, may move no row's eta by more than this many units. Standard
#: errors then have 7 digits at the very least, and the estimates twice as many.
_LAST_MOVE = 3e-7
#: A gain this small beside the deviance is lost in its rounding.
_NO_GAIN = 1e-12
_HALVINGS = 80
_MANY_ROWS = 50_000


class Stop(IntEnum):
    """Why a run ended."""

    CONVERGED = 0
    INVALID = 1  # the start has no finite deviance
    SKEWED = 2  # the information has too few digits in this basis, but its root gives a better one
    SINGULAR = 3
    STALLED = 4
    DRIFTING = 5  # eta still moves, but the deviance no longer falls
    OUT_OF_STEPS = 6


@allocating_kernel
def run(
    design: Design,
    y: Array,
    weights: Array,
    offset: Array,
    code: tuple[int, int, int],
    theta: float,
    canonical: bool,
    unit: float,
    base: Array,
    basis: Array,
    anchor: Array,
    max_steps: int,
    g: Array,
    root: Array,
) -> tuple[int, float, float, int]:
    """Improve g in place, and return the `Stop`, the deviance, Pearson's sum and the passes made.

    Args:
        unit: the natural size of a change in eta, or 0 if it is that of eta itself.
        anchor: values of eta from which to take a first step by least squares, or nothing.
        root: gets W, with W W^T the inverse of the expected information.
    """
    size, x = len(g), new_tile(len(design.units))
    z = new_tile(size) if len(basis) else x
    law, eta = new_caller(code[0], code[1], code[2], theta), new_tile(1)[0]
    gram, extents = np.empty((size + 1, size + 1)), np.zeros(size + 1)
    m = Sweeper(design, y, weights, offset, law, base, basis, x, z, eta, gram, extents, np.zeros(1))
    r, work, passes = np.empty(gram.shape), np.empty((3, size)), np.zeros(1, np.int64)
    stop, deviance = _first_step(m, anchor, g, r, root, work, passes), math.inf
    if stop == Stop.CONVERGED.value:
        kind = EXPECTED if canonical else OBSERVED
        stop, deviance = _iterate(m, kind, unit, max_steps, g, r, root, work, passes)
    return stop, deviance, m.pearson[0], passes[0]


@kernel
def _first_step(
    m: Sweeper, anchor: Array, g: Array, r: Array, root: Array, work: Array, passes: Index
) -> int:
    if not len(anchor):
        return Stop.CONVERGED.value
    passes[0] += 1
    if sweep(m, g, int(EXPECTED), anchor, passes[0] == 1) == math.inf:
        return Stop.INVALID.value
    stop = _invert(m, r, root)
    if stop == Stop.CONVERGED.value:
        _solve(r, work[0])
        add_multiple(g, 1.0, work[0])
    return stop


@kernel
def _iterate(
    m: Sweeper,
    usual: int,
    unit: float,
    max_steps: int,
    g: Array,
    r: Array,
    root: Array,
    work: Array,
    passes: Index,
) -> tuple[int, float]:
    step, idle, reach, kind = work[0], 0, 0.0, usual
    deviance = _visit(m, g, kind, passes)
    if deviance == math.inf:
        return Stop.INVALID.value, deviance
    for _ in range(max_steps):
        if kind == OBSERVED and not cholesky(r, m.gram):
            kind = EXPECTED
            _visit(m, g, kind, passes)
        if kind == EXPECTED and not cholesky(r, m.gram):
            return Stop.SINGULAR.value, deviance
        gain, before, reach = _solve(r, step), reach, _reach(step, m.extents)
        scale = unit or m.extents[len(g)]
        # Under separation the gain vanishes while the steps do not, so both must be small.
        spent = gain <= _NO_GAIN * abs(deviance)
        if reach <= 1e-13 * (unit + m.extents[len(g)]) or (spent and reach <= _LAST_MOVE * scale):
            deviance = _finish(m, kind, deviance - gain, g, work, passes)
            return _invert(m, r, root), deviance
        idle = idle + 1 if spent else 0
        if idle > 4:
            return Stop.DRIFTING.value, deviance
        # Where passes are dear, one that should be the last also finds the covariance.
        last = kind == OBSERVED and reach**3 <= _LAST_MOVE * scale * before**2
        kind = EXPECTED if last and m.design.rows > _MANY_ROWS else usual
        lower = _descend(m, kind, deviance, gain, reach <= 1e-3 * scale, g, work, passes)
        if lower == math.inf:
            return Stop.STALLED.value, deviance
        deviance = lower
    return Stop.OUT_OF_STEPS.value, deviance


@kernel
def _reach(step: Array, extents: Array) -> float:
    """Return a bound on how far a step moves the eta of any row."""
    total = 0.0
    for j in range(len(step)):
        total += abs(step[j]) * extents[j]
    return total


@kernel
def _visit(m: Sweeper, g: Array, kind: int, passes: Index) -> float:
    """Sweep, and return the deviance, or infinity if it or its derivatives are not finite."""
    passes[0] += 1
    deviance = sweep(m, g, kind, g[:0], passes[0] == 1)
    for j in range(len(g)):
        deviance += 0 * m.gram[j, len(g)]
    return deviance if deviance < math.inf else math.inf


@kernel
def _solve(r: Array, step: Array) -> float:
    """Find Newton's step, and return the fall in the deviance that it promises."""
    for j in range(len(step)):
        step[j] = r[j, len(step)]
    gain = dot(step, step)
    solve_upper(r, step)
    return gain


@kernel
def _descend(
    m: Sweeper,
    kind: int,
    deviance: float,
    gain: float,
    short: bool,
    g: Array,
    work: Array,
    passes: Index,
) -> float:
    """Move g by the step or a part of it, and return the new deviance, or infinity if none helps.

    Rounding can hide what a short step gains, so its slopes may vouch for it instead, as in Hager
    and Zhang (2005).
    """
    step, trial, fraction = work[0], work[1], 1.0
    for _ in range(_HALVINGS):
        copy(trial, g)
        add_multiple(trial, fraction, step)
        found, slope = _visit(m, trial, kind, passes), 0.0
        for j in range(len(g)):
            slope += m.gram[j, len(g)] * step[j]
        hidden = short or found - deviance <= _NO_GAIN * abs(deviance)
        if found < deviance or (found < math.inf and hidden and abs(slope) <= 0.8 * gain):
            copy(g, trial)
            return found
        fraction /= 2
    return math.inf


@kernel
def _finish(m: Sweeper, kind: int, deviance: float, g: Array, work: Array, passes: Index) -> float:
    """Take the last step, and leave the expected information in `gram`."""
    add_multiple(g, 1.0, work[0])
    if kind == OBSERVED:
        deviance = _visit(m, g, int(EXPECTED), passes)
        if deviance == math.inf:  # over the edge of the domain
            add_multiple(g, -1.0, work[0])
            deviance = _visit(m, g, int(EXPECTED), passes)
    return 0.0 if -1e-9 < deviance < 0 else deviance


@kernel
def _invert(m: Sweeper, r: Array, root: Array) -> int:
    """Factor the information, find its inverse root, and say whether that has enough digits."""
    if not cholesky(r, m.gram):
        return Stop.SINGULAR.value
    clear(root)
    inflation = 0.0
    for k in range(len(root)):
        root[k, k] = 1.0
        solve_lower(r, root[k])
        inflation += m.gram[k, k] * dot(root[k], root[k])
    if inflation < SAFE_INFLATION:
        return Stop.CONVERGED.value
    return Stop.SKEWED.value if inflation < 1e11 else Stop.SINGULAR.value
