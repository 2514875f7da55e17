"""What is tried, and from where, when a rule has failed."""

from __future__ import annotations

import math
from typing import Any

from betahat.solvers.jit import kernel, two_way
from betahat.solvers.roots.model import measure
from betahat.solvers.roots.state import Roots, Rule, inside
from betahat.solvers.roots.verdict import scatter
from betahat.solvers.triangular import copy, length

#: Attempts from this one on begin at other points.
FIRST_RESTART = 4
_ATTEMPTS = 60
#: How many steps the first attempt may take, and each other rule, and each restart.
FIRST_PATIENCE, _RULE_PATIENCE, _RESTART_PATIENCE = 100, 150, 40
#: A search for a bracket looks this many times, up to 1e30 times as far as the unknown's size.
_RUNGS = 200
_LINE_SEARCH, _BRACKET = Rule.LINE_SEARCH.value, Rule.BRACKET.value


@two_way
def next_attempt(model: Any, s: Roots) -> bool:
    """Choose a rule and measure a trial point for it to start from, if any attempt is left."""
    if s.rule == _BRACKET and math.isnan(s.crossing):
        s.crossing = s.x[0]
    while s.persistent and s.attempt < _ATTEMPTS:
        s.attempt += 1
        if s.size == 1 and (s.attempt == 1 or s.rule == _BRACKET) and _finds_bracket(model, s):
            s.rule, s.attempt, s.attempt_ends = _BRACKET, 0, s.max_steps
            return True
        _choose(s)
        measure(model, s)
        if length(s.trial_value) < math.inf:
            return True
    return False


@kernel
def _choose(s: Roots) -> None:
    """The hybrid and Levenberg-Marquardt, then restarts that are scattered more and more widely.

    A round of six restarts tries two rules at three kinds of point: about the start, about the
    best point, and at a multiple of the start.
    """
    k = s.attempt
    s.attempt_ends = s.steps + (_RULE_PATIENCE if k < FIRST_RESTART else _RESTART_PATIENCE)
    if k < FIRST_RESTART:
        s.rule = (Rule.HYBRID, Rule.LEVENBERG_MARQUARDT, Rule.LINE_SEARCH)[k - 1].value
        copy(s.trial, s.start if k == 1 else s.best)
        return
    s.rule = (Rule.LINE_SEARCH if k % 2 else Rule.HYBRID).value
    kind, round_ = k // 2 % 3, (k - FIRST_RESTART) // 6
    for j in range(s.size):
        jitter = 2 * scatter(k, j) - 1
        if kind == 2:  # a start is more often too far out than too far in
            value = (s.start[j] or s.typical[j]) * (1 + jitter / 100) * 10.0 ** -(1 + k % 2)
            value *= 1.0 if round_ == 0 else 10 ** (4 * scatter(k, -1) - 1) * (1 + jitter)
        else:
            centre = s.best[j] if kind else s.start[j]
            value = centre + jitter * (abs(centre) or s.typical[j]) * 0.5 * 2.0**round_
        width = s.upper[j] - s.lower[j]
        outside = width < math.inf and not s.lower[j] < value < s.upper[j]
        s.trial[j] = s.lower[j] + width * scatter(k, j) if outside else inside(s, j, value)


@two_way
def _finds_bracket(model: Any, s: Roots) -> bool:
    """Look outwards from the start, on both sides in turn, for the next change of sign."""
    while s.rung < 2 * _RUNGS:
        last = s.ladder[s.rung % 2]
        s.trial[0] = _rung(s)
        s.rung += 1
        if s.trial[0] != last[0]:
            measure(model, s)
            here, there, value, before = s.trial[0], last[0], s.trial_value[0], last[1]
            last[0] = here
            if value > 0 or value < 0:
                last[1] = value
                if (value > 0 and before < 0) or (value < 0 and before > 0):
                    s.low, s.high = (here, there) if value < 0 else (there, here)
                    return True
    return False


@kernel
def _rung(s: Roots) -> float:
    """Return the next point of that search. The gaps widen by 20% at first, and then double."""
    k, side = s.rung // 2, (1.0 if s.rung % 2 else -1.0)
    distance = s.typical[0] * 1e-3 * 1.2 ** min(k, 100) * 2.0 ** max(k - 100, 0)
    return inside(s, 0, s.start[0] + side * distance)
