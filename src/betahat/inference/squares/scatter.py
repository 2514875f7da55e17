"""Say what is wrong with the residuals of a fit."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from betahat.core.notes import Note
from betahat.core.values import Array, Mask
from betahat.models.observations import Labels, Observations
from betahat.solvers.squares.appraisal import PATTERNED, outlier_limit
from betahat.solvers.squares.descent import Descent

if TYPE_CHECKING:
    from betahat.inference.squares.minimum import Run

#: A right sigma gives a chi-square this many deviations out in one fit of 1,000, on each side.
_IMPLAUSIBLE = 3.1


def _chi_square_deviation(s: Descent, data: Observations) -> float:
    """Return the cost as a normal deviate (Wilson and Hilferty, 1931), or 0 without sigma."""
    dof = data.nobs - s.rank
    if dof < 1 or not data.absolute:
        return 0.0
    variance = 2 / (9 * dof)
    return (math.cbrt(s.cost / dof) - 1 + variance) / math.sqrt(variance)


def may_have_faults(s: Descent, data: Observations) -> bool:
    """Say, as quickly as can be, whether `faults` could find any."""
    if s.pattern > PATTERNED or s.outliers or s.noise:
        return True
    return data.weighting > 0 and abs(_chi_square_deviation(s, data)) > _IMPLAUSIBLE


def is_misfit(run: Run) -> bool:
    """Say whether the residuals are plainly not noise."""
    s = run.state
    return s.pattern > PATTERNED or _chi_square_deviation(s, run.model.observations) > _IMPLAUSIBLE


def faults(run: Run, labels: Labels) -> tuple[Note, ...]:
    """Return a note for each thing that the residuals of a minimum contradict."""
    s, data, notes = run.state, run.model.observations, []
    if abs(_chi_square_deviation(s, data)) > _IMPLAUSIBLE:
        reduced = s.cost / (data.nobs - s.rank)
        cause = "the model is wrong or sigma is too small" if reduced > 1 else "sigma is too large"
        message = (
            f"The reduced chi-square is {reduced:.3g}, so {cause}. The errors follow sigma as it "
            f"was given. With weights=1/sigma**2 they would follow the scatter, and be "
            f"{math.sqrt(reduced):.3g} times as large."
        )
        notes.append(Note("chi2_implausible", (), message, True))
    if s.pattern > PATTERNED:
        message = (
            f"The residuals have structure: neighbours agree far more than noise would (z = "
            f"{s.pattern:.1f}). The model misses something or the noise is correlated, so the "
            "errors may be too small."
        )
        notes.append(Note("residual_structure", (), message, True))
    elif s.outliers:
        residuals = abs(data.weighted(run.model.values(s.x))[0])
        if (far := residuals > outlier_limit(s)).any():
            message = (
                f"There {'is an outlier' if far.sum() == 1 else 'are outliers'} at "
                f"{labels.rows(far)}, up to {residuals.max() / _rest(residuals, far):.3g} times "
                'the scatter of the rest. Check the data, or use loss="huber".'
            )
            notes.append(Note("outliers", (), message, True))
    if s.noise > 0.1 * math.sqrt(s.cost) > 0.5 * s.noise:
        message = (
            f"The model's own numerical noise is about {s.noise / math.sqrt(s.cost):.0%} of the "
            "residuals, which limits the estimates. Tighten the tolerances of any integrator in it."
        )
        notes.append(Note("noisy_model", (), message))
    return tuple(notes)


def _rest(residuals: Array, far: Mask) -> float:
    others = residuals[~far & (residuals > 0)]
    return float(np.sqrt(np.mean(others**2))) if others.size else 1e-300
