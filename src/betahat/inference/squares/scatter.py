"""Say what is wrong with the residuals of a fit."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from betahat.core.notes import Note, listing
from betahat.core.values import Array, Index, Mask
from betahat.models.observations import NOTHING, Labels, Observations
from betahat.solvers.squares.appraisal import (
    PATTERNED,
    appraise_block,
    conclude,
    explains_nothing,
    outlier_limit,
)
from betahat.solvers.squares.descent import Descent
from betahat.solvers.triangular import dot, length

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
    """Say, as quickly as can be, whether `faults` could find any, or the fit `is_futile`."""
    if s.pattern > PATTERNED or s.outliers or s.noise:
        return True
    if data.weighting and abs(_chi_square_deviation(s, data)) > _IMPLAUSIBLE:
        return True
    return explains_nothing(data.y, data.scatter, data.weighting, s.cost)


def is_misfit(run: Run) -> bool:
    """Say whether the residuals are plainly not noise."""
    s = run.state
    return s.pattern > PATTERNED or _chi_square_deviation(s, run.model.observations) > _IMPLAUSIBLE


def is_futile(run: Run) -> bool:
    """Say whether a fit does no better than the mean, as a wave at the wrong frequency does.

    If its rows are uneven or few to a cycle, no pattern shows in the residuals.
    """
    data = run.model.observations
    return explains_nothing(data.y, data.scatter, data.weighting, run.state.cost)


def faults(run: Run, labels: Labels) -> tuple[Note, ...]:
    """Return a note for each thing that the residuals of a minimum contradict."""
    s, model = run.state, run.model
    return judged(s, model.observations, lambda: model.values(s.x), labels)


def judged(
    s: Descent, data: Observations, values: Callable[[], Array], labels: Labels
) -> tuple[Note, ...]:
    """Return the `faults` of a state that has been appraised, given the model's values there."""
    notes = []
    if abs(_chi_square_deviation(s, data)) > _IMPLAUSIBLE:
        notes.append(_chi_square_note(s.cost / (data.nobs - s.rank)))
    if s.pattern > PATTERNED:
        notes.append(structure_note(s.pattern))
    elif s.outliers:
        residuals = abs(data.weighted(values())[0])
        if (far := residuals > outlier_limit(s)).any():
            notes.append(_outlier_note(residuals, far, labels))
    if s.noise > 0.1 * math.sqrt(s.cost) > 0.5 * s.noise:
        message = (
            f"The model's own numerical noise is about {s.noise / math.sqrt(s.cost):.0%} of the "
            "residuals, which limits the estimates. Tighten the tolerances of any integrator in it."
        )
        notes.append(Note("noisy_model", (), message))
    return tuple(notes)


def appraised(data: Observations, values: Array, rows: Index, rank: int) -> Descent:
    """Test the residuals in some rows, which are neighbours in the order given."""
    signal, residuals = (data.weighted(v)[0, rows] for v in (np.zeros(data.count), values))
    s, totals = Descent.of_size(1), np.zeros(4)
    s.cost, s.signal = dot(residuals, residuals), length(signal)
    s.rank, s.nobs = rank, len(rows)
    appraise_block(s, residuals, NOTHING, totals, NOTHING)
    conclude(s, totals, len(rows), True)
    return s


def structure_note(pattern: float, names: tuple[str, ...] = ()) -> Note:
    """Return the note on residuals that follow a pattern, naming any responses."""
    whose = f" of {listing(names)}" if names else ""
    message = (
        f"The residuals{whose} have structure: neighbours agree far more than noise would (z = "
        f"{pattern:.1f}). The model misses something or the noise is correlated, so the errors may "
        "be too small."
    )
    return Note("residual_structure", names, message, True)


def _chi_square_note(reduced: float) -> Note:
    cause = "the model is wrong or sigma is too small" if reduced > 1 else "sigma is too large"
    message = (
        f"The reduced chi-square is {reduced:.3g}, so {cause}. The errors follow sigma as it was "
        "given. With weights=1/sigma**2 they would follow the scatter, and be "
        f"{math.sqrt(reduced):.3g} times as large."
    )
    return Note("chi2_implausible", (), message, True)


def _outlier_note(residuals: Array, far: Mask, labels: Labels) -> Note:
    others = residuals[~far & (residuals > 0)]
    usual = float(np.sqrt(np.mean(others**2))) if others.size else 1e-300
    message = (
        f"There {'is an outlier' if far.sum() == 1 else 'are outliers'} at {labels.rows(far)}, up "
        f"to {residuals.max() / usual:.3g} times the scatter of the rest. Check the data, or use "
        'loss="huber".'
    )
    return Note("outliers", (), message, True)
