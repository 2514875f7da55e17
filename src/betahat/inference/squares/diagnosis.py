"""Say, in the user's names, why a run has no answer or what is amiss with the one that it has."""

from __future__ import annotations

import math

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note, listing
from betahat.core.values import Array, Mask
from betahat.inference.squares.minimum import Run
from betahat.inference.uncertainty.covariance import Covariance, covariance
from betahat.models.observations import Labels
from betahat.models.squares.residuals import Model
from betahat.solvers.squares.descent import Stop
from betahat.solvers.squares.verdict import covariance_tolerance

#: Terms that are this many times as large as the data cancel each other.
_CANCELLING = 1e3


def named(run: Run, mask: Mask) -> tuple[str, ...]:
    """Return the names of the marked free parameters."""
    return tuple(np.array(run.model.parameters.free.labels)[mask].tolist())


def bad_start(model: Model, labels: Labels, predictors: list[tuple[str, Array]]) -> InputError:
    """Return the error for a model that cannot be evaluated at its starting values."""
    parameters, data = model.parameters, model.observations
    values = model.values(parameters.start)
    bad = ~np.isfinite(values) & data.used
    where = f"at the starting values ({parameters.describe(parameters.start)})"
    if parameters.unstarted:
        where = f"at the default start ({parameters.describe(parameters.start)})"
    if not bad.any():
        return InputError(
            f"The residuals are too large to square {where}. Start nearer the data, or change "
            "their units if they exceed 1e140."
        )
    first = int(np.argmax(bad))
    at = [f"{name} = {x.flat[first]:g}" for name, x in predictors if x.size == data.count]
    return InputError(
        f"The model is {'NaN' if np.isnan(values[first]) else 'infinite'} {where} for "
        f"{bad.sum():,} of {data.count:,} rows, first at {labels.row(first)}"
        f"{f' ({listing(at)})' if at else ''}. Look for a logarithm, root or power of a negative "
        "number, a division by zero or an overflow, and choose a start that avoids it"
        f"{'' if parameters.unstarted else ', or give none'}."
    )


def failure(run: Run) -> Note | None:
    """Return the reason why the point reached is not an answer, if it is not."""
    s, survey = run.state, run.survey
    if s.stop == Stop.CALLBACK:
        return Note("stopped", (), "The callback stopped the fit before it converged.", True)
    if s.stop == Stop.CONVERGED:
        if survey is None or not survey.flat.any():
            return None
        names = named(run, survey.flat)
        return Note(
            "zero_gradient",
            names,
            f"{listing(names)} could not be fitted: at {run.model.parameters.describe(s.x)} a "
            f"small change in {'it' if len(names) == 1 else 'any of them'} has no effect on the "
            "model, though a large one has. Start where the model responds to the data, or make "
            "any step in it smooth.",
            True,
        )
    ended = (
        f"The fit did not converge in {s.max_steps:,} steps"
        if s.stop == Stop.OUT_OF_STEPS
        else "The fit stalled short of a minimum"
    )
    names, cause = _cause(run)
    message = f"{ended}, at {run.model.parameters.describe(s.x)}. {cause}"
    return Note("no_convergence", names, message, True)


def _cause(run: Run) -> tuple[tuple[str, ...], str]:
    s = run.state
    moving = named(run, abs(s.newton) > 0.1 * abs(s.newton).max())
    if s.condition > 1e6:
        return moving, (
            f"The effects of {listing(moving)} have become nearly alike, so the best fit may lie "
            "at infinity or need fewer parameters. Try another start or a simpler model."
        )
    if s.stop == Stop.OUT_OF_STEPS:
        return moving, f"{listing(moving)} had not settled. Try a better start or more max_steps."
    if not s.trial_cost < math.inf:
        return moving, (
            "The cost falls towards values at which the model is undefined. "
            f"Give bounds that keep {listing(moving)} in its domain."
        )
    return moving, (
        f"The derivatives in {listing(moving)} promise a lower cost that no step delivers, "
        "as happens where a model jumps or is noisy."
    )


def uncertainty(run: Run) -> tuple[Covariance, tuple[Note, ...]]:
    """Return the covariance at a minimum that is not a plain one, and notes on what is amiss."""
    s, survey = run.state, run.survey
    assert survey is not None
    tolerance = covariance_tolerance(s)
    stepped = np.isin(np.arange(s.size), list(run.steps))
    found = covariance(s.factor[:-1, :-1], s.norms, survey.idle | stepped, tolerance)
    notes = []
    if run.steps:
        found, names = _with_steps(found, run), named(run, stepped)
        message = (
            f"The model jumps with {listing(names)}, so each jump is put in the middle of the best "
            "gap between rows. The error covers the gaps that fit nearly as well."
        )
        notes.append(Note("step_position", names, message))
    if (running := _running_off(run, found.tangled)).any():
        found, names = found.without(running), named(run, running | found.tangled)
        message = (
            f"{listing(names)} cannot be told apart: their terms grow without limit and cancel, so "
            "the best fit lies at infinity and their errors are infinite. Use a simpler model."
        )
        notes.append(Note("not_identifiable", names, message, True))
    elif len(names := named(run, found.tangled)) > 1:
        message = (
            f"{listing(names)} cannot be told apart: the data determine only a combination of "
            "them, so their errors are infinite. Fix one, or write the model with fewer."
        )
        notes.append(Note("not_identifiable", names, message, True))
    if names := named(run, survey.idle | (found.tangled & (len(names) == 1))):
        message = (
            f"The data do not determine {listing(names)}, which near this estimate "
            f"{'has' if len(names) == 1 else 'have'} no effect on the model."
        )
        notes.append(Note("undetermined", names, message, True))
    return found, (*notes, *bound_notes(run))


def _with_steps(found: Covariance, run: Run) -> Covariance:
    """Give the position of each step its own variance, as independent of the other parameters."""
    level = 1 if run.model.observations.absolute else run.state.spread or 1
    for j, deviation in run.steps.items():
        found.matrix[j] = found.matrix[:, j] = 0
        found.matrix[j, j] = (deviation / level) ** 2
    return found._replace(rank=found.rank + len(run.steps))


def _running_off(run: Run, tangled: Mask) -> Mask:
    """Mark the parameters that change by much of their size as terms grow and cancel.

    As a*exp(-k*x) + c becomes a line, k shrinks as fast as a and c grow. But its effect is so
    slight beside theirs that it seems to have no part in the null direction.
    """
    s = run.state
    effects = s.norms * abs(s.x)
    if not (s.signal and (effects[tangled] > _CANCELLING * s.signal).any()):
        return np.zeros_like(tangled)
    active = effects > 1e-3 * s.signal
    null = np.linalg.svd(s.factor[:-1, :-1][:, active] / s.norms[active])[2][-1]
    shares = np.zeros(s.size)
    shares[active] = abs(null) / effects[active]
    return shares > 0.1 * shares[tangled].max()  # type: ignore[no-any-return]


def bound_notes(run: Run) -> tuple[Note, ...]:
    """Return a note on the estimates that are on a bound, if any are."""
    s = run.state
    on_bound = (s.x <= s.lower) | (s.x >= s.upper)
    if not (names := named(run, on_bound)):
        return ()
    sides = [
        f"{name} is on its {'lower' if value <= low else 'upper'} bound, {value:g}"
        for name, value, low in zip(names, s.x[on_bound], s.lower[on_bound], strict=True)
    ]
    message = f"{listing(sides)}. A symmetric error or interval does not hold there."
    return (Note("at_bound", names, message, True),)
