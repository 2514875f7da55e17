"""The linear algebra of a Newton step, on the matrix that `Sums` describes and its factor R."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from betahat.core.values import Array
from betahat.linalg.triangular import invert_upper
from betahat.solvers.glm.sweeps import Sums, Sweeper
from betahat.solvers.glm.wide import WIDE
from betahat.solvers.jit import implements, kernel
from betahat.solvers.triangular import cholesky, clear, dot, solve_lower, solve_upper


def factor(m: Any, r: Array, gram: Array) -> bool:
    """Do what `cholesky` does, with the same tests of the digits. LAPACK takes a wide matrix."""
    if len(gram) <= WIDE:
        return cholesky(r, gram)
    squares, score = gram.diagonal()[:-1], gram[:-1, -1].copy()
    try:
        r[:-1, :-1] = np.linalg.cholesky(gram[:-1, :-1], upper=True)
    except np.linalg.LinAlgError:
        return False
    solve_lower(r, score)
    r[:-1, -1] = score
    in_range = (squares > 1e-280) & (squares < 1e280)
    return bool((in_range & (np.square(r.diagonal()[:-1]) > 1e-11 * squares)).all())


@implements(factor, Sweeper)
def _factor(m: Sweeper, r: Array, gram: Array) -> bool:
    return cholesky(r, gram)


def invert(m: Any, r: Array, root: Array) -> None:
    """Set `root` to the inverse of the information's factor."""
    root[:] = invert_upper(np.triu(r[:-1, :-1]))


@implements(invert, Sweeper)
def _invert(m: Sweeper, r: Array, root: Array) -> None:
    clear(root)
    for k in range(len(root)):
        root[k, k] = 1.0
        solve_lower(r, root[k])


@kernel
def solve_step(r: Array, step: Array) -> float:
    """Find Newton's step, and return the fall in the deviance that it promises."""
    for j in range(len(step)):
        step[j] = r[j, len(step)]
    gain = dot(step, step)
    solve_upper(r, step)
    return gain


@kernel
def damp(sums: Sums, r: Array, unit: float) -> bool:
    """Factor the information with a ridge that keeps a step within the present size of eta.

    Far out in the tails the weights underflow, while the score need not.
    """
    (gram, extents), pull, largest = sums, 0.0, 0.0
    for j in range(len(gram) - 1):
        pull += abs(gram[j, -1]) / extents[j]
        largest = max(largest, gram[j, j] / extents[j] ** 2)
    ridge = max(pull / (unit + extents[-1]), 1e-9 * largest)
    for j in range(len(gram) - 1):
        gram[j, j] += ridge * extents[j] ** 2
    return cholesky(r, gram)


@kernel
def reach_of(step: Array, extents: Array) -> float:
    """Return about the farthest that a step moves a row's eta: at worst, sqrt(p) times less."""
    total = 0.0
    for j in range(len(step)):
        total = math.hypot(total, step[j] * extents[j])
    return total
