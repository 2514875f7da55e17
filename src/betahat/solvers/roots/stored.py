"""Kernels for a system whose values come from Python."""

from __future__ import annotations

import math

from betahat.core.values import Array
from betahat.solvers.jit import kernel
from betahat.solvers.roots.state import Roots, inside
from betahat.solvers.roots.verdict import scatter, within_noise
from betahat.solvers.squares.descent import EPSILON
from betahat.solvers.triangular import clear, copy

_NUDGE = 1e-9


@kernel
def take_values(s: Roots, values: Array) -> bool:
    """Record the values at the trial point, and say whether they seem to be within their noise.

    That is taken to be the change that rounding the unknowns would make.
    """
    copy(s.trial_value, values)
    noise = s.trial_noise
    clear(noise)
    for j in range(s.size):
        row, error = s.slopes[j], EPSILON * abs(s.trial[j])
        for i in range(s.size):
            noise[i] += abs(row[i]) * error
    s.evaluations += 1
    return within_noise(s.trial_value, noise)


@kernel
def place_nudge(s: Roots) -> None:
    """Set `work` to the trial point, with each unknown moved by a tiny share of itself."""
    for j in range(s.size):
        move = s.trial[j] * _NUDGE * (2 * scatter(0, j) - 1 if j else 1.0)
        s.work[j] = inside(s, j, s.trial[j] + (move if s.trial[j] < s.upper[j] else -abs(move)))


@kernel
def limit_noise(s: Roots, values: Array) -> None:
    """Hold the noise to what the values after that nudge bear out, as J may be out of date."""
    for i in range(s.size):
        effect = abs(values[i] - s.trial_value[i]) / _NUDGE
        s.trial_noise[i] = min(s.trial_noise[i], 1e3 * EPSILON * effect)
    s.evaluations += 1


@kernel
def place_difference(s: Roots, j: int, share: float) -> None:
    """Set the trial point a share of an unknown's size away, inside its bounds."""
    copy(s.trial, s.x)
    step = share * (abs(s.x[j]) or s.typical[j] or 1.0)
    if inside(s, j, s.x[j] + step) != s.x[j] + step:
        step = -step
    s.trial[j] = inside(s, j, s.x[j] + step)


@kernel
def take_difference(s: Roots, j: int, values: Array) -> bool:
    """Set column j of J from the values at the trial point. Does it have a few digits?"""
    row, inverse = s.slopes[j], 1 / (s.trial[j] - s.x[j])
    clear_change, finite = False, True
    for i in range(s.size):
        change = values[i] - s.value[i]
        row[i] = change * inverse
        clear_change |= abs(change) > 1e4 * max(EPSILON * abs(values[i]), s.noise[i])
        finite &= abs(change) < math.inf
    s.evaluations += 1
    return clear_change and finite
