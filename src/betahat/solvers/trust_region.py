"""Steps u that lower |A u + b| within the region |metric * u| <= radius, and the region's size.

`system` is the triangular factor of [A b].
"""

from __future__ import annotations

import math

from betahat.core.values import Array
from betahat.solvers.jit import kernel
from betahat.solvers.triangular import (
    add_multiple,
    add_row,
    clear,
    copy,
    dot,
    length,
    minimiser,
    solve_lower,
)

#: The gain is the fall in cost over the predicted fall. These are its grades.
ACCEPTABLE, POOR, GOOD = 1e-4, 0.25, 0.75


@kernel
def extent(metric: Array, u: Array, work: Array) -> float:
    """Return |metric * u|, and leave that vector in `work`."""
    for j in range(len(u)):
        work[j] = metric[j] * u[j]
    return length(work[: len(u)])


@kernel
def squared_effect(system: Array, u: Array) -> float:
    """Return |A u|^2."""
    total = 0.0
    for i in range(len(u)):
        total += dot(u[i:], system[i, i:]) ** 2
    return total


@kernel
def predicted_fall(system: Array, u: Array) -> float:
    """Return |b|^2 - |A u + b|^2."""
    total = 0.0
    for i in range(len(u)):
        effect = dot(u[i:], system[i, i:])
        total -= effect * (2 * system[i, len(u)] + effect)
    return total


@kernel
def damped_step(
    system: Array, metric: Array, damping: float, damped: Array, step: Array, row: Array
) -> None:
    """Minimise |A u + b|^2 + damping |metric * u|^2, and leave its factor in `damped`."""
    copy(damped, system)
    clear(row)
    for j in range(len(step) if damping else 0):
        row[j] = math.sqrt(damping) * metric[j]
        add_row(damped, row)
    minimiser(damped, step)


@kernel
def levenberg_step(
    system: Array, metric: Array, radius: float, damped: Array, step: Array, row: Array
) -> float:
    """Set the damped step that ends near the edge, and return its damping, as in Moré (1978).

    1 / |step| is concave and nearly linear in the damping, so Newton's method climbs from zero to
    the answer in a few iterations and never passes it. A must have full rank.
    """
    damping, work = 0.0, row[: len(step)]
    for _ in range(30):
        damped_step(system, metric, damping, damped, step, row)
        reach = extent(metric, step, work)
        if reach <= 1.2 * radius:
            break
        for j in range(len(step)):
            work[j] *= metric[j] / reach
        solve_lower(damped, work)
        damping += (reach / radius - 1) / dot(work, work)
    return damping


@kernel
def dogleg_step(system: Array, radius: float, step: Array, work: Array) -> None:
    """Go down the gradient and then towards the minimum, as far as the edge (Powell, 1970).

    The metric is 1 here.
    """
    minimiser(system, step)
    if length(step) <= radius:
        return
    clear(work)
    for i in range(len(step)):
        add_multiple(work, -system[i, len(step)], system[i])
    slope = length(work)
    descent = min(slope**2 / squared_effect(system, work), radius / slope)
    add_multiple(step, -descent, work)
    # The second leg ends where |descent work + share step| = radius.
    leg, room = length(step), max(radius**2 - (descent * slope) ** 2, 0.0)
    along = descent * dot(work, step) / leg
    share = room / (along + math.sqrt(along**2 + room)) / leg
    for j in range(len(step)):
        step[j] = descent * work[j] + (share * step[j] if share > 0 else 0.0)


@kernel
def resized(radius: float, reach: float, gain: float, whole: bool) -> float:
    """Return the next radius, after a step of this reach that was `whole` or was cut short."""
    if gain < POOR:
        return min(radius, reach) * (0.5 if gain > -1 else 0.25)
    if gain > GOOD or whole:
        return max(radius, (100 if abs(gain - 1) < 1e-6 else 3) * reach)
    return radius
