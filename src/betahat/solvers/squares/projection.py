"""Find, for each row, the point of a curve that is nearest to it when x has errors too.

The squared distance is (f(x + d) - y)^2 / var_y + sum d^2 / var_x (Boggs, Byrd and Schnabel, 1987).
Each row takes Gauss-Newton steps in its own d, lengthened or shortened by the secant through the
last two (Barzilai and Borwein, 1988), and halved if they do not help.

The arrays that pass between these kernels have these rows:
    data        x for each uncertain predictor, then its variance for each, y, and y's variance
    trial       x + d for each uncertain predictor, where the model reads it
    model       derivatives in the parameters, slopes in those predictors, and the values
    state       d, the move tried from it, its Gauss-Newton step (each for every predictor), and
                the squared distance at d
    out         derivatives of the distance, the distance, how far the tangent passes from y, and
                the variance that x adds to that
`model` and `state` hold only the block of `count` rows that begins at `first`.
"""

from __future__ import annotations

import math

import numpy as np

from betahat.core.values import Array
from betahat.solvers.jit import allocating_kernel, call, kernel
from betahat.solvers.triangular import copy

MAX_ROUNDS = 200
#: A move of fewer standard deviations of x than this is not worth making.
_FINAL = 1e-9
#: A slight change in a distance.
_SLIGHT = 0.5


@kernel
def begin(data: Array, trial: Array, state: Array, first: int, count: int) -> None:
    """Start from the trial points."""
    m = len(trial)
    for j in range(m):
        for i in range(count):
            state[j, i] = (
                trial[j, first + i] - data[j, first + i] if data[m + j, first + i] else 0.0
            )
            state[m + j, i] = state[2 * m + j, i] = 0.0
    for i in range(count):
        state[3 * m, i] = math.inf


@kernel
def forget(data: Array, trial: Array, out: Array, before: Array, free: Array) -> None:
    """Go back to the observed x, unless the curve has moved so little since it was at `before`
    that the last nearest points cannot lead to another branch of it.
    """
    near = True
    for i in range(out.shape[1]):
        change = 0.0
        for j in range(len(free)):
            change += out[j, i] * (free[j] - before[j])
        near &= abs(change) < _SLIGHT or math.isnan(data[-2, i])
    if not near:
        copy(trial, data)
    copy(before, free)


@kernel
def improve(data: Array, trial: Array, model: Array, state: Array, first: int, count: int) -> bool:
    """Judge the trial points and move them on. Returns whether all have arrived."""
    m, arrived = len(trial), True
    x, variances, y, y_variance = data[:m], data[m : 2 * m], data[2 * m], data[2 * m + 1]
    shifts, moves, steps, least = state[:m], state[m : 2 * m], state[2 * m : 3 * m], state[3 * m]
    slopes, values = model[len(model) - m - 1 :], model[len(model) - 1]
    for i in range(count):
        row = first + i
        miss, spread = values[i] - y[row], y_variance[row]
        cost = miss**2 / spread
        for j in range(m):
            if variances[j, row]:
                shift = shifts[j, i] + moves[j, i]
                cost += shift**2 / variances[j, row]
                miss -= slopes[j, i] * shift
                spread += slopes[j, i] ** 2 * variances[j, row]
        factor, better = 0.5, cost <= least[i] * (1 + 1e-9) + 1e-18 and spread < math.inf
        if better:
            least[i], moved, bend = cost, 0.0, 0.0
            for j in range(m):
                if variances[j, row]:
                    shifts[j, i] += moves[j, i]
                    step = -variances[j, row] * slopes[j, i] * miss / spread - shifts[j, i]
                    scaled = moves[j, i] / variances[j, row] if m > 1 else moves[j, i]
                    moved, bend = moved + scaled * moves[j, i], bend + scaled * (steps[j, i] - step)
                    steps[j, i] = step
            factor = min(moved / bend, 10.0) if bend > 0 else 1.0
        elif least[i] == math.inf and cost < math.inf:
            # The curve is upright at the observed x, as a root is at 0, so set out from beside it.
            for j in range(m):
                moves[j, i] = 0.0 if moves[j, i] else math.sqrt(variances[j, row])
        for j in range(m):
            move = moves[j, i] = factor * (steps[j, i] if better else moves[j, i])
            trial[j, row] = x[j, row] + shifts[j, i] + move
            arrived &= not move**2 > _FINAL**2 * variances[j, row] + 1e-30 * x[j, row] ** 2
    return arrived


@kernel
def finish(data: Array, model: Array, state: Array, first: int, count: int, out: Array) -> None:
    """Fill in `out`. The nearest point adds nothing to the derivatives, as it is a minimum."""
    m, size = len(state) // 3, len(out) - 3
    for i in range(count):
        row = first + i
        miss, from_x = model[len(model) - 1, i] - data[2 * m, row], 0.0
        for j in range(m):
            if data[m + j, row]:
                slope = model[len(model) - 1 - m + j, i]
                miss, from_x = miss - slope * state[j, i], from_x + slope**2 * data[m + j, row]
        root = 1 / math.sqrt(data[2 * m + 1, row] + from_x)
        for j in range(len(model) - 1 - m):
            out[j, row] = model[j, i] * root
        out[size, row] = math.copysign(math.sqrt(state[3 * m, i]), miss)
        out[size + 1, row], out[size + 2, row] = miss, from_x


@allocating_kernel
def project(
    code: tuple[int, int, bytes, int, int], free: Array, data: Array, trial: Array, out: Array
) -> None:
    """Do it all for a model in machine code: `prepare`, `rows`, inputs, scratch size and stride.

    If `prepare` reads `trial`, the stride must take in every row.
    """
    prepare, rows, inputs, cells, stride = code
    point, scratch = np.zeros(len(free) + len(trial)), np.empty(cells)
    model, state = np.empty((len(point) + 1, stride)), np.empty((3 * len(trial) + 1, stride))
    for j in range(len(free)):
        point[j] = free[j]
    for first in range(0, data.shape[1], stride):
        count = min(stride, data.shape[1] - first)
        begin(data, trial, state, first, count)
        for turn in range(MAX_ROUNDS):
            if count == data.shape[1] or not (first or turn):
                call(prepare, (inputs, point, scratch))
            call(rows, (inputs, point, scratch, first, count, model, stride))
            if improve(data, trial, model, state, first, count):
                break
        finish(data, model, state, first, count, out)
