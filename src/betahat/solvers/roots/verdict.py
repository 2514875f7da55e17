"""The test of a point, which does not care how small the last step was.

A root is a point at which every equation is zero to within its own rounding noise, and from which
every equation grows on both sides. The second part tells it from a pole, where the noise is as
large as the value, and from a zero that is only reached by underflow or along an asymptote.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from betahat.core.values import Array
from betahat.solvers.jit import inline, kernel, two_way
from betahat.solvers.roots.model import linearise, measure
from betahat.solvers.roots.rules import is_singular
from betahat.solvers.roots.state import Roots, inside, size
from betahat.solvers.squares.descent import EPSILON
from betahat.solvers.triangular import clear, length

_NOISE_ALLOWED, _GROWTH_NEEDED = 4.0, 1000.0
#: The shares of each unknown's size at which growth is sought, each in a direction of its own.
_RADII = (1e-2, 1e-2, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8, 1e-10, 1e-12)
#: An unknown that has grown by this factor has raised the noise enough to matter.
_FAR_OUT = 30.0
#: One that has grown by the first has such coarse rounding that f must outgrow its noise by the
#: second. A periodic function seems to have roots wherever its period is only a few roundings.
_FLUNG, _RESOLVED = 1e10, 1e8


@kernel
@inline
def within_noise(values: Array, noise: Array) -> bool:
    """Say whether no value can be told from zero."""
    for i in range(len(values)):
        if not abs(values[i]) <= (_NOISE_ALLOWED * noise[i] if noise[i] < math.inf else 0.0):
            return False
    return True


@kernel
def meets_tolerances(s: Roots) -> bool:
    """Say whether the user's own tolerances are met, if there are any.

    A small step counts only if the next would be much smaller still, as it is near a simple root.
    """
    total = 0.0
    for value in s.value:
        total += abs(value)
    if s.residual_tol and not total < s.residual_tol:
        return False
    return s.settled and length(s.moved) < s.step_tol if s.step_tol else s.residual_tol > 0


@two_way
def grows_around(model: Any, s: Roots) -> bool:
    """Say whether the equations grow around the current point."""
    clear(s.grown)
    for k in range(len(_RADII)):
        for side in (1.0, -1.0):
            _place_probe(s, k, side)
            measure(model, s)
            everywhere = _note_growth(s, side)
        if everywhere:
            return not (_is_blurred(s) or _on_asymptote(model, s) or _drowned(model, s))
    return False


@kernel
@inline
def scatter(k: int, j: int) -> float:
    """Return a number in [0, 1) that has no pattern in k or j."""
    mixed = ((k + 1) * 0x9E3779B1 + (j + 2) * 0x85EBCA77) & 0xFFFFFFFF
    return ((mixed ^ mixed >> 15) * 0x2C1B3C6D & 0xFFFFFFFF) / 2**32


@kernel
def _place_probe(s: Roots, k: int, side: float) -> None:
    for j in range(s.size):
        share = scatter(k, j)
        move = side * _RADII[k] * size(s, j) * (0.5 + share / 2 if share > 0.3 * k else share - 1)
        allowed = s.lower[j] <= s.x[j] + move <= s.upper[j]
        s.trial[j] = inside(s, j, s.x[j] + (move if allowed else -move))


@kernel
@inline
def _has_grown(s: Roots, i: int) -> bool:
    noise = _NOISE_ALLOWED * s.noise[i] if s.noise[i] < math.inf else 0.0
    return bool(abs(s.trial_value[i]) > max(_GROWTH_NEEDED * abs(s.value[i]), noise))


@kernel
def _note_growth(s: Roots, side: float) -> bool:
    """Record the growth of each equation, keeping that of the first side in `row` meanwhile.

    One that is undefined on a side needs only the other.
    """
    everywhere = True
    for i in range(s.size):
        here = abs(s.trial_value[i]) if _has_grown(s, i) or math.isnan(s.trial_value[i]) else 0.0
        if side > 0:
            s.row[i] = here
        elif not s.grown[i] > 0:
            s.grown[i] = np.fmin(s.row[i], here)
        everywhere &= s.grown[i] > 0
    return everywhere


@kernel
def _is_blurred(s: Roots) -> bool:
    """Say whether a step has flung an unknown to where rounding hides the shape of f."""
    for j in range(0 if s.precision else s.size):  # differences could not have led there
        if abs(s.x[j]) > _FLUNG * s.typical[j]:
            for i in range(s.size):
                rounding = abs(s.slopes[j, i] * s.x[j]) * EPSILON
                if s.value[i] and s.grown[i] < _RESOLVED * rounding:
                    return True
    return False


@two_way
def _on_asymptote(model: Any, s: Roots) -> bool:
    """Say whether an unknown has lost its effect by running far out, as in exp(-x) + y = y."""
    j = _next_faint(s, 0)
    while j < s.size:
        inward = False
        for value in (s.x[j] / 2, s.start[j], 0.0):
            inward = inward or _matters(model, s, j, value)
        if inward and not _matters(model, s, j, s.x[j] * 2):
            return True
        j = _next_faint(s, j + 1)
    return False


@kernel
def _next_faint(s: Roots, first: int) -> int:
    """Return the next unknown whose derivatives promise no clear change in any equation."""
    for j in range(first, s.size):
        faint = s.x[j] != 0 and s.lower[j] < s.x[j] < s.upper[j]
        for i in range(s.size):
            if abs(s.slopes[j, i] * s.x[j]) > 1e4 * s.noise[i]:
                faint = False
                break
        if faint:
            return j
    return s.size


@two_way
def _matters(model: Any, s: Roots, j: int, value: float) -> bool:
    for k in range(s.size):
        s.trial[k] = inside(s, k, value if k == j else s.x[k])
    measure(model, s)
    return not within_noise(s.trial_value, s.trial_noise)


@two_way
def _drowned(model: Any, s: Roots) -> bool:
    """Say whether the unknowns have only run out to where noise hides a contradiction.

    Parallel lines seem to meet so. J is then singular, and f hardly grows on the way back.
    """
    if not _place_halfway_back(s):
        return False
    measure(model, s)
    for i in range(s.size):
        if not abs(s.trial_value[i]) < 10 * s.grown[i]:
            return False
    linearise(model, s)
    return is_singular(s)


@kernel
def _place_halfway_back(s: Roots) -> bool:
    far_out = False
    for j in range(s.size):
        s.trial[j] = s.x[j] / 2 + s.start[j] / 2
        far_out |= abs(s.x[j]) > _FAR_OUT * s.typical[j]
    return far_out


@kernel
def place_at_zero(s: Roots) -> bool:
    """Put at 0 the unknowns that have all but reached it and still shrink. Are there any?

    Noise vanishes with the unknowns, so a singular root at the origin passes only if it is exact.
    """
    found = False
    for j in range(s.size):
        x = abs(s.x[j])
        vanishes = 0 < x < min(1e-6 * s.typical[j], 100 * abs(s.moved[j])) and not inside(s, j, 0.0)
        s.trial[j] = 0.0 if vanishes else s.x[j]
        found |= vanishes
    return found
