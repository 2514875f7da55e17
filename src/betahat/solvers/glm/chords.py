"""Fits near an optimum by the chord method: Newton's, with the information that was found there.

A pass then needs only the score, and a profile's start is so good that one pass is often enough.
"""

from __future__ import annotations

import math

from betahat.core.values import Array
from betahat.solvers.glm.problem import Problem
from betahat.solvers.glm.sweeps import DEVIANCE, SCORE


def descend_holding(
    problem: Problem, root: Array, start: Array, held: int, precision: float
) -> tuple[float, Array] | None:
    """Return the least deviance with one coefficient held, and where, or None if progress is slow.

    `root` is W, with W W^T the inverse of the information.
    """
    point, across, before = start.copy(), root[held], math.inf
    while True:
        deviances, scores = problem.table(problem.eta(point), DEVIANCE, SCORE)
        step = scores @ problem.x @ root
        step -= across * (across @ step / (across @ across))
        deviance, gain = float(deviances.sum()), float(step @ step)
        if not (deviance < math.inf and gain < before / 2):
            return None
        point += root @ step
        point[held], before = start[held], gain
        if gain <= precision:
            return deviance - gain, point
