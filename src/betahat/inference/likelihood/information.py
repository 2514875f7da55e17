"""The covariance of maximum-likelihood estimates, where the observed information is not plain."""

from __future__ import annotations

import math

import numpy as np

from betahat.core.notes import Note, listing
from betahat.core.values import Array, Mask
from betahat.inference.likelihood.axes import secant_hessian
from betahat.inference.likelihood.optimum import Optimum
from betahat.inference.uncertainty.covariance import Covariance, covariance


def uncertainty(optimum: Optimum) -> tuple[Covariance, tuple[Note, ...]]:
    """Invert the Hessian as far as it holds, and name the parameters that cannot be told apart.

    A parameter that has no effect or runs off to infinity gets an infinite error. One on a bound
    or an edge, beyond which the likelihood would curve upwards or is undefined, gets NaN. The
    errors of the others are then those with it held.
    """
    run, survey = optimum.run, optimum.survey
    assert survey is not None
    s, hessian = run.state, run.room[0]
    idle, unknown = survey.idle | (survey.heading != 0), survey.edge.copy()
    tolerance = max(1e-12, 10 * s.blur)
    unknown |= optimum.on_bound() & survey.kinked
    if survey.kinked and not (idle | unknown).all():
        hessian, tolerance = secant_hessian(run, ~(idle | unknown)), 1e-4
    if not _is_convex(hessian, ~(idle | unknown), tolerance):
        unknown |= optimum.on_bound()
    notes: tuple[Note, ...] = ()
    if not _is_convex(hessian, ~(idle | unknown), tolerance):
        message = "The likelihood does not clearly fall in every direction, so there are no errors."
        unknown[:], notes = True, (Note("no_errors", (), message, True),)
    kept = ~(idle | unknown)
    norms = np.sqrt(np.where(kept, hessian.diagonal(), 1))
    curvatures, axes = np.linalg.eigh(hessian * np.outer(kept, kept) / norms / norms[:, None])
    root = np.sqrt(curvatures.clip(0))[:, None] * axes.T * norms
    found = covariance(root, norms, ~kept, math.sqrt(tolerance))
    found.matrix[unknown & ~idle, unknown & ~idle] = math.nan
    found = found._replace(rank=found.rank + int((~kept & ~survey.idle).sum()))
    if not (names := optimum.named(found.tangled)):
        return found, notes
    message = (
        f"{listing(names)} cannot be told apart: the likelihood depends only on a combination of "
        "them, so their errors are infinite. Fix one, or write the model with fewer."
    )
    return found, (Note("not_identifiable", names, message, True),)


def _is_convex(hessian: Array, kept: Mask, tolerance: float) -> bool:
    block = hessian[np.ix_(kept, kept)]
    if not (np.isfinite(block).all() and (block.diagonal() > 0).all()):
        return False
    norms = np.sqrt(block.diagonal())
    return bool(
        np.linalg.eigvalsh(block / norms / norms[:, None]).min(initial=0) > -max(tolerance, 1e-6)
    )
