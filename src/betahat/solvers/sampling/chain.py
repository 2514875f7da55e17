"""The state of one chain, and the arithmetic that every sampler does on it.

The shape of the steps is a *factor* F, whose rows are directions: standard normal z gives the step
F^T z, with covariance F^T F. A factor with one row stands for a diagonal matrix.
"""

from __future__ import annotations

import math
from typing import Annotated, Any

from betahat.core.values import Array
from betahat.solvers.jit import inline, kernel, vector_kernel
from betahat.solvers.workspace import Row, Vector, Workspace

#: Dual averaging damps its first few errors, and forgets early steps at this power of time.
_DAMPING, _FORGETTING = 10, 0.75


class Chain(Workspace):
    """A chain's position, what it is to do, and what it has counted."""

    x: Vector
    density: float
    trial: Vector
    noise: Vector
    slope: Row  # a density, and then its gradient
    stream: Annotated[Array, (0, 1)]  # 64 bits, from which lanes make their random numbers
    gap: Annotated[Array, (0, 16)]  # keeps another thread's chain off this one's cache lines

    conditionals: int  # how many are drawn from in each sweep
    gaussian: bool  # whether a Gaussian step follows them
    proposal: bool  # whether the user's proposal does
    symmetric: bool  # whether that needs no Hastings ratio
    step: float  # multiplies the factor

    target: float  # the acceptance rate that `tune` seeks, or 0 to leave the step alone
    stiffness: float
    first_log_step: float
    mean_log_step: float
    shortfall: float

    # Counted since the phase began.
    steps: int
    kept: int
    accepted: float
    undefined: int  # candidates at which the density was NaN or plus infinity
    divergences: int  # since the last draw that was kept
    saturated: int  # trajectories that were cut off at the greatest length
    evaluations: int
    failed: int  # one more than the number of a conditional that gave no number

    def begin_phase(self) -> None:
        """Start the counts afresh."""
        self.steps = self.kept = self.undefined = self.divergences = self.saturated = 0
        self.evaluations, self.accepted, self.shortfall = 0, 0.0, 0.0
        self.first_log_step = self.mean_log_step = math.log(self.step)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.size, self.memory.tobytes())


def _restored(size: int, memory: bytes) -> Chain:
    chain = Chain.of_size(size)
    chain.memory.data.cast("B")[:] = memory
    return chain


@kernel
def tune(s: Chain, acceptance: float) -> None:
    """Move the step towards the target rate, by dual averaging (Hoffman and Gelman, 2014)."""
    s.shortfall += (s.target - acceptance - s.shortfall) / (s.steps + _DAMPING)
    log_step = s.first_log_step - math.sqrt(s.steps) * s.shortfall / s.stiffness
    log_step = min(max(log_step, -200), 200)  # an improper density accepts any step
    s.mean_log_step += (log_step - s.mean_log_step) * float(s.steps) ** -_FORGETTING
    s.step = math.exp(log_step)


@vector_kernel
@inline
def displace(target: Array, origin: Array, step: float, z: Array, factor: Array) -> None:
    """Set `target` to origin + step F^T z."""
    size = factor.shape[1]
    if len(factor) == 1:
        for j in range(size):
            target[j] = origin[j] + step * z[j] * factor[0, j]
        return
    for j in range(size):
        target[j] = origin[j]
    for k in range(size):
        distance = step * z[k]
        for j in range(size):
            target[j] += distance * factor[k, j]


@kernel
@inline
def keep(s: Chain, record: Array, chain: int) -> None:
    """Write the position and its density as the chain's next draw."""
    for j in range(s.size):
        record[j, chain, s.kept] = s.x[j]
    record[s.size, chain, s.kept] = s.density
    s.kept += 1
