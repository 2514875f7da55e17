"""Find, for each row, the point of a curve that is nearest to it when x has errors too.

The squared distance is (f(x + d) - y)^2 / var_y + sum d^2 / var_x (Boggs, Byrd and Schnabel, 1987).
Each row takes Gauss-Newton steps in its own d, lengthened or shortened by the secant through the
last two (Barzilai and Borwein, 1988), and halved if they do not help.
"""

from __future__ import annotations

import math

from betahat.core.values import Array
from betahat.solvers.jit import kernel

#: A step of fewer standard deviations of x than this is the last.
_FINAL = 1e-10


@kernel
def improve(
    x: Array, y: Array, variances: Array, model: Array, state: Array, least: Array, trial: Array
) -> bool:
    """Judge the trial points and move them on. Returns whether all have arrived.

    Args:
        x, trial: a row for each predictor.
        variances: those of the predictors, and in a last row those of y.
        model: the slopes in each predictor at the trial points, and in a last row the values.
        state: the best shifts so far, the moves tried from them, and their Gauss-Newton steps.
        least: the squared distances at the best shifts. Set it to infinity to begin.
    """
    count, arrived = len(x), True
    shifts, moves, steps = state[0], state[1], state[2]
    for i in range(len(y)):
        miss = model[count, i] - y[i]
        cost, spread = miss**2 / variances[count, i], variances[count, i]
        for j in range(count):
            shift = shifts[j, i] + moves[j, i]
            cost += shift**2 / variances[j, i] if shift else 0.0
            miss -= model[j, i] * shift
            spread += model[j, i] ** 2 * variances[j, i] if variances[j, i] else 0.0
        factor = 0.5
        better = cost <= least[i] * (1 + 1e-9) + 1e-18 and spread < math.inf
        if better:
            least[i], moved, bend = cost, 0.0, 0.0
            for j in range(count):
                shifts[j, i] += moves[j, i]
                if variances[j, i]:
                    step = -variances[j, i] * model[j, i] * miss / spread - shifts[j, i]
                    moved += moves[j, i] ** 2 / variances[j, i]
                    bend += moves[j, i] * (steps[j, i] - step) / variances[j, i]
                    steps[j, i] = step
            factor = min(moved / bend, 10.0) if bend > 0 else 1.0
        for j in range(count):
            moves[j, i] = factor * (steps[j, i] if better else moves[j, i])
            trial[j, i] = x[j, i] + shifts[j, i] + moves[j, i]
            allowed = _FINAL * math.sqrt(variances[j, i]) + 1e-15 * abs(x[j, i])
            arrived &= not abs(moves[j, i]) > allowed
    return arrived
