"""The notes on a calibration: why it stopped, what the target leaves open, and what failed."""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import qr

from betahat.core.notes import Note, listing
from betahat.core.values import Array
from betahat.inference.calibration.run import Calibration
from betahat.inference.squares import scatter
from betahat.inference.squares.diagnosis import bound_notes, named
from betahat.models.external.model import NEGLIGIBLE_STEP
from betahat.models.external.parts import Outcome
from betahat.models.observations import Labels

#: A note lists at most this many causes of failure, and this many folders for each.
_LISTED = 5


def remarks(run: Calibration, labels: Labels) -> tuple[Note, ...]:
    """Return all that there is to say, but for the run's own failure."""
    found = [_failed_runs(run.model.evaluations.failures)]
    if not run.failure:
        found[:0] = _ending(run), _tangled(run), _idle(run), *bound_notes(run), _sigma(run, labels)
    return tuple(filter(None, found))


def _ending(run: Calibration) -> Note:
    s, model = run.state, run.model
    noise = model.gauge.noise.sample[model.observations.used]
    floor = (
        "The fit stopped at the noise floor: the program's outputs scatter by about "
        f"{np.sqrt(np.mean(noise**2)):.1g}, which hides what a further step might gain."
    )
    if model.is_exact(s):
        return Note("noise_floor", (), floor)
    distance = s.offset / model.standard_error(s)
    step = f"a fresh Jacobian's step is {distance:.1g} standard errors"
    if distance > NEGLIGIBLE_STEP:
        return Note("noise_floor", (), f"{floor} As it stands, {step}.")
    return Note("negligible_step", (), f"The fit stopped as {step}, under {NEGLIGIBLE_STEP}.")


def _tangled(run: Calibration) -> Note | None:
    tangled, jacobian = run.covariance.tangled, run.model.jacobian
    if not (names := named(run, tangled)):
        return None
    moves = [
        ", ".join(f"{name} {share:+.3g}" for name, share in zip(names, move, strict=True) if share)
        for move in _simplest(jacobian.null[:, tangled], jacobian.sizes[tangled])
    ]
    message = (
        f"{listing(names, 20)} cannot be told apart, so their errors are infinite. Within the "
        f"program's noise, the outputs stay the same along {listing(map('({})'.format, moves), 4)}"
        f". The fit has not drifted that way. Fix {len(moves)} of them, or add targets that do "
        "respond."
    )
    return Note("not_identifiable", names, message, True)


def _simplest(null: Array, sizes: Array) -> Array:
    """Return a basis of these moves in which each leaves the others' leading parameters alone."""
    leading = qr(null / sizes, mode="r", pivoting=True)[1][: len(null)]
    moves = np.linalg.lstsq(null[:, leading], null)[0]
    relative = abs(moves / sizes)
    return np.where(relative > 1e-3 * relative.max(axis=1, keepdims=True), moves, 0)


def _idle(run: Calibration) -> Note | None:
    if not (names := named(run, run.model.jacobian.idle)):
        return None
    message = (
        f"{listing(names, 20)} had no effect on the outputs, even with a large change. Check "
        f"that the program reads {'it' if len(names) == 1 else 'them'}, and the spelling."
    )
    return Note("undetermined", names, message, True)


def _sigma(run: Calibration, labels: Labels) -> Note | None:
    """Return a note if the program's noise, or the residuals, belie the given sigma."""
    s, model = run.state, run.model
    ratio = s.noise / math.sqrt(s.nobs)
    if model.observations.absolute and ratio > 0.5:
        message = (
            f"The program's own noise is about {ratio:.2g} times sigma, and the errors leave it "
            "out. Add it to sigma, or have the program give more digits."
        )
        return Note("noisy_program", (), message, True)
    faults = () if model.is_exact(s) else scatter.faults(run, labels)
    return next((note for note in faults if note.code == "chi2_implausible"), None)


def _failed_runs(failures: list[Outcome]) -> Note | None:
    if not failures:
        return None
    by_reason: dict[str, list[Outcome]] = {}
    for failure in failures:
        by_reason.setdefault(failure.reason, []).append(failure)
    message = f"The program failed in {len(failures):,} of its runs, which were not used."
    for reason, own in list(by_reason.items())[:_LISTED]:
        places = listing((failure.place() for failure in own if failure.folder), _LISTED)
        message += f" In {len(own):,}: {reason}{f' (see {places})' if places else ''}."
    return Note("failed_evaluations", (), message)
