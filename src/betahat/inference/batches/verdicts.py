"""Which parameters the data of each row determine."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.core.values import Array
from betahat.solvers.batch.records import Records, Status

#: An error that a constant curve makes this many times larger came from a feature that it lacks.
_VANISHED = 1e3
#: A fit that explains this many variances for each parameter is significant on any points.
_CERTAIN = 300
#: A sum of squares of this share of the data's own is their rounding.
_ROUNDING = 1e-28


def variances(records: Records) -> Array:
    """Return the diagonal of each covariance."""
    return np.diagonal(records["cov"], axis1=1, axis2=2)


def is_constant(records: Records) -> Any:
    """Say which rows' data are all the same."""
    return records["total"] <= _ROUNDING * records["squares"]


def invert_factors(records: Records) -> None:
    """Turn each factor R into a covariance, as `covariance.covariance` does for one."""
    rows = np.flatnonzero(records["tolerance"])
    if not rows.size:
        return
    factors, tolerance = records["cov"][rows], records["tolerance"][rows, None]
    with np.errstate(all="ignore"):
        norms = np.linalg.norm(factors, axis=1, keepdims=True)
        active = (norms > 0) & (norms < math.inf)
        _, singular, axes = np.linalg.svd(np.where(active, factors / norms, 0))
        kept = singular > tolerance
        least = np.where(kept, singular, math.inf).min(axis=1, keepdims=True)
        in_null_space = np.linalg.norm(axes * ~kept[..., None], axis=1)
        tangled = in_null_space > np.clip(10 * tolerance / least, 1e-6, 1e-2)
        roots = np.where(kept[..., None] & active, axes / singular[..., None] / norms, 0)
        records["cov"][rows] = roots.mT @ roots
    records["rank"][rows], records["tolerance"][rows] = kept.sum(axis=1), 0
    leave_undetermined(records, rows, tangled | np.isinf(variances(records)[rows]))


def leave_undetermined(records: Records, rows: Any, unknown: Any) -> None:
    """In some rows, give the parameters in a mask infinite errors."""
    matrices = np.where(unknown[:, None] | unknown[..., None], math.nan, records["cov"][rows])
    matrices[unknown[..., None] & np.eye(unknown.shape[1], dtype=bool)] = math.inf
    records["cov"][rows] = matrices
    status = records["status"][rows]
    doubted = unknown.any(axis=1) & (status == Status.OK)
    records["status"][rows] = np.where(doubted, Status.UNDETERMINED, status)


def judge_flatness(
    records: Records, known_noise: bool, start: Array, refit: Callable[[Any, Array], Records]
) -> None:
    """Leave undetermined what has no meaning in the rows that a constant would fit as well.

    Noise always has a highest peak and a steepest step, and their places have small standard
    errors. They are parameters that exist only if the feature does (Davies, 1977). `refit` fits
    some rows to constants, from their estimates, and so shows which parameters lose their effect.
    """
    size = records["x"].shape[1]
    rows = np.flatnonzero(_is_no_better(records, "total", max(size - 1, 1), known_noise))
    if not rows.size:
        return
    own = records[rows]
    levels = np.where(_is_no_better(own, "squares", size, known_noise), 0, own["mean"])
    with np.errstate(all="ignore"):
        flattened = variances(refit(rows, levels))
        vanished = ~(flattened <= _VANISHED**2 * variances(own))
        # Data with no noise leave a feature as small as their rounding, which has vanished already.
        sizes = np.maximum(abs(own["x"]), np.where(start, abs(start), 1))
        faint = flattened * np.where(own["squares"], own["squares"], 1)[:, None] > 1e18 * sizes**2
        vanished |= faint & (own["total"] <= 1e-18 * own["squares"])[:, None]
    # A fit to noise often has no minimum, as it makes its step ever steeper.
    lost = own["status"] > Status.UNDETERMINED
    reached = (own["misfit"] <= 1.01 * own["total"]) | is_constant(own)
    vanished[lost] = reached[lost, None]
    records["status"][rows[lost & reached]] = Status.OK
    records["flat"][rows] = (vanished | np.isinf(variances(own))).any(axis=1)
    newly = (vanished & np.isfinite(variances(own))).sum(axis=1)
    records["rank"][rows] = np.maximum(own["rank"] - newly, 0)
    leave_undetermined(records, rows, vanished)


def _is_no_better(records: Records, null: str, freedom: int, known_noise: bool) -> Any:
    """Say which fits an F test cannot tell from one whose misfit is in the field `null`.

    A feature may be sought at any point, so the level of the test falls as their number grows.
    """
    dof, misfit = records["nobs"] - records["x"].shape[1], records["misfit"]
    with np.errstate(all="ignore"):
        variance = np.where(dof > 0, misfit / dof, 0)
        variance = np.fmax(variance, 1) if known_noise else variance
        gain = records[null] - misfit
        exact = records[null] <= _ROUNDING * records["squares"]
        doubtful = (gain < _CERTAIN * freedom * variance) & ~exact
        if doubtful.any():
            from scipy.special import chdtrc, fdtrc

            ratio, dof = np.fmax(gain / variance, 0)[doubtful], dof[doubtful]
            chance = chdtrc(freedom, ratio) if known_noise else fdtrc(freedom, dof, ratio / freedom)
            doubtful[doubtful] = chance > np.minimum(0.05, 0.1 / dof)
    return (doubtful | exact) & (records["status"] < Status.BAD_START)
