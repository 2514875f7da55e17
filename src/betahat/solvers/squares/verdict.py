"""Examine a point: which parameters can move, how far the minimum is, and whether this is it.

The test is Bates and Watts's relative offset (1981): the part of the residual that the parameters
could still explain, against the scatter of the rest. It is a property of the point, the same in
any units, and it does not care how small the last step was.
"""

from __future__ import annotations

import math
from enum import IntEnum

from betahat.solvers.jit import kernel
from betahat.solvers.squares.descent import EPSILON, Descent
from betahat.solvers.triangular import add_multiple, add_row, clear, dot, hold, length, minimiser

#: With exact derivatives, a parameter is final when its step is this share of its size or error.
FINAL_STEP = 3e-11
#: Distances in standard errors: one too small to matter, and one that a last step can cover.
NEGLIGIBLE, _WITHIN_A_STEP = 2e-5, 1e-2
#: With more rows than this a pass is dear. If the last step cut the offset `_QUICKLY`-fold, the
#: next one, which will do the same, is not checked.
_MANY_ROWS, _QUICKLY = 100_000, 100


class Phase(IntEnum):
    """How far a point is from the minimum."""

    FAR = 0  # steps are judged by the cost
    NEAR = 1  # the cost no longer resolves, so Gauss-Newton steps are judged by the offset
    LAST_STEP = 2  # one such step will do, and needs no Jacobian after it
    ON_TRUST = 3  # and needs no evaluation either
    THERE = 4


@kernel
def rank_tolerance(s: Descent) -> float:
    """Return how near J's unit columns may come to dependence before their error explains it."""
    return min(max(1e-13, 4 * s.precision), 1e-4)


@kernel
def covariance_tolerance(s: Descent) -> float:
    """Return that tolerance for the covariance at a minimum.

    Creases also stand in for the curvature where J is singular, which it then nearly is.
    """
    return max(rank_tolerance(s), 1e-6 if s.crease_count else 0.0)


@kernel
def examine(s: Descent) -> int:
    """Fill in the analysis of the current point, and return its phase."""
    _normalise(s)
    _hold_the_immovable(s)
    while True:
        _invert(s)
        minimiser(s.system, s.newton)
        if not _hold_one_leaving(s):
            break
    p = s.size
    explained, rounding = 0.0, s.signal
    s.spread = math.sqrt(s.cost / max(s.nobs - s.rank, 1))
    s.plain = s.rank == p and s.crease_count == 0 and s.condition < 1e10
    least_effect = max(1e-3 * s.spread, 100 * EPSILON * s.signal)
    for j in range(p):
        explained += s.system[j, p] ** 2
        rounding += s.norms[j] * abs(s.x[j])
        s.errors[j] = math.sqrt(s.errors[j]) / s.norms[j]
        s.plain = s.plain and least_effect < s.norms[j] * abs(s.x[j])
    s.offset = math.sqrt(explained)
    noise = max(EPSILON * rounding, s.noise)
    summing = EPSILON * (8 + math.sqrt(s.nobs) / 8)
    s.resolution = summing * s.cost + 8 * noise * (math.sqrt(s.cost / s.nobs) + noise)
    s.blur = s.condition * max(s.precision, EPSILON * s.condition if s.squared else 0.0)
    return _phase(s, noise)


@kernel
def _phase(s: Descent, noise: float) -> int:
    if s.offset <= noise / 4:
        return Phase.THERE.value
    distance = s.offset / s.spread
    if distance <= NEGLIGIBLE:
        step = _relative_step(s)
        if step <= FINAL_STEP or s.crease_count:
            return Phase.THERE.value
        quick = _QUICKLY * s.offset < s.last_offset < math.inf
        if s.nobs > _MANY_ROWS and quick and step <= _QUICKLY * FINAL_STEP:
            return Phase.ON_TRUST.value
    if s.precision and distance <= _WITHIN_A_STEP:
        # Differences are dear, and cannot give all the digits. Convergence is linear by now.
        rate = min(s.offset / s.last_offset, 0.9) if s.last_offset < math.inf else 0.9
        if distance * rate / (1 - rate) <= NEGLIGIBLE:
            return Phase.LAST_STEP.value
    if distance <= NEGLIGIBLE or s.offset**2 <= s.resolution:
        return Phase.NEAR.value if s.offset < s.last_offset or not s.setback else Phase.THERE.value
    return Phase.FAR.value


@kernel
def _relative_step(s: Descent) -> float:
    """Return the Gauss-Newton step's largest share of a parameter's size, or of its error."""
    largest = 0.0
    for j in range(s.size):
        if not s.held[j]:
            size = max(abs(s.x[j]), s.spread * s.errors[j])
            largest = max(largest, abs(s.newton[j]) / s.norms[j] / size)
    return largest


@kernel
def _normalise(s: Descent) -> None:
    """Set `system` to R with unit columns, stiffened across any creases, and find the gradient."""
    p = s.size
    clear(s.system)
    for j in range(p + 1):
        for i in range(j + 1):
            s.row[i] = s.factor[i, j]
        inverse = 1.0
        if j < p:
            s.norms[j] = max(length(s.row[: j + 1]), 1e-300)
            inverse = 1 / s.norms[j]
        for i in range(j + 1):
            s.system[i, j] = s.row[i] * inverse
    clear(s.gradient)
    for i in range(p):
        add_multiple(s.gradient, s.system[i, p], s.system[i])
    for i in range(p if s.crease_count else 0):
        for j in range(p + 1):
            s.row[j] = s.creases[i, j] / s.norms[j] if j < p else 0.0
        add_row(s.system, s.row)


@kernel
def _leaves(s: Descent, j: int, move: float) -> bool:
    return (move < 0 and s.x[j] <= s.lower[j]) or (move > 0 and s.x[j] >= s.upper[j])


@kernel
def _hold(s: Descent, j: int) -> None:
    hold(s.system, j, s.row)
    s.held[j], s.gradient[j] = 1.0, 0.0
    s.rank -= 1


@kernel
def _hold_the_immovable(s: Descent) -> None:
    """Hold the parameters that press on a bound, and those whose effect is lost in rounding."""
    clear(s.held)
    s.rank = s.size
    for j in range(s.size):
        size = max(abs(s.x[j]), abs(s.start[j]))
        faint = s.norms[j] <= 1e-300 or (size > 0 and s.norms[j] * size < 1e-20 * math.sqrt(s.cost))
        if faint or _leaves(s, j, -s.gradient[j]):
            _hold(s, j)


@kernel
def _hold_one_leaving(s: Descent) -> bool:
    """Hold a parameter that the Gauss-Newton step would take out through its bound, if any."""
    for j in range(s.size):
        if _leaves(s, j, s.newton[j]):
            _hold(s, j)
            return True
    return False


@kernel
def _invert(s: Descent) -> None:
    """Invert `system` column by column, holding each parameter that earlier ones can mimic.

    Column j of the inverse is (-c, 1) / R[j, j], where c combines the earlier columns of J into the
    nearest thing to column j. Its length is thus a true measure of dependence, which the diagonal
    alone is not. The sums of squares along the rows, the variances, go to `errors`.
    """
    clear(s.inverse)
    clear(s.errors)
    s.condition = 1.0
    for j in range(s.size):
        column = s.inverse[j, : j + 1]
        for k in range(j):
            add_multiple(column[: k + 1], -s.system[k, j], s.inverse[k])
        column[j] = 1.0
        growth = math.sqrt(dot(column, column)) / abs(s.system[j, j])
        if not growth * rank_tolerance(s) < 1 and not s.held[j]:
            _hold(s, j)
            clear(column)
            s.condition = 1 / rank_tolerance(s)
            continue
        s.condition = max(s.condition, growth)
        inverse = 1 / s.system[j, j]
        for k in range(j + 1):
            column[k] *= inverse
            s.errors[k] += column[k] ** 2
