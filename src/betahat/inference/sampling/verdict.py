"""Whether chains can be trusted, from measures that cost far less than the sampling did."""

from __future__ import annotations

from itertools import compress

import numpy as np

from betahat.core.notes import Note, listing
from betahat.core.values import Array
from betahat.inference.sampling import divergences
from betahat.inference.sampling.chains import Chains
from betahat.solvers.sampling import mixing, nuts

#: Chains that have mixed give R-hat near 1 + 4 / ESS, so these two limits are about as strict.
_MAX_RHAT, _MIN_EFFECTIVE = 1.05, 100
#: Below this, quantiles and the Monte Carlo errors themselves are rough (Vehtari and others, 2021).
_AMPLE = 400
#: In fewer draws than this, a healthy chain may stand still by chance.
_LONG_ENOUGH = 100
#: A bounded parameter has run away if it has moved this many e-folds from its start, or has come
#: within this share of a bound, where only its last two digits differ from that.
_ASTRAY, _TOUCHING = 100, 1e-14


def judge(chains: Chains) -> list[Note]:
    """Return what is wrong with the chains. They have converged if no note is serious."""
    notes = [*_out_of_range(chains), *_mixing(chains), *divergences.notes(chains)]
    if chains.length >= _LONG_ENOUGH and not any(note.serious for note in notes):
        notes += divergences.silent_funnel(chains, _MIN_EFFECTIVE)
    return [*notes, *_remarks(chains)]


def _out_of_range(chains: Chains) -> list[Note]:
    """Return a note on draws that only the limits of floating point have kept from going further.

    Where a density such as 1/x has no integral, the chains spread evenly over the logarithms that
    can be held, and then they agree. A real tail would thin out before its last draw.
    """
    assert chains.task
    target, names = chains.task.target, []
    if not target.transform or chains.length < _LONG_ENOUGH:
        return []
    draws = chains.record[: chains.size, :, : chains.length]
    ends = np.array([draws.min(axis=(1, 2)), draws.max(axis=(1, 2))])
    x = target.natural(ends)
    touching = np.minimum(x - target.low, target.high - x) <= _TOUCHING * abs(x)
    astray = target.transform.bounded & (touching | (abs(ends - target.start) > _ASTRAY))
    for side, j in np.argwhere(astray):
        # A twentieth of the range would hold 5% of even draws, and next to none of a tail's.
        if np.mean(abs(draws[j] - ends[side, j]) <= np.ptp(ends[:, j]) / 20) > 0.01:
            names.append(chains.parameters.free.labels[j])
    message = (
        f"The draws of {listing(dict.fromkeys(names))} go as near to a bound, or as far from it, "
        "as floating point allows, so the summary is not valid. The density may have no finite "
        "integral, as with a prior of 1/x. Give a proper prior, or bounds that keep clear of that."
    )
    return [Note("out_of_range", tuple(dict.fromkeys(names)), message, True)] if names else []


def _mixing(chains: Chains) -> list[Note]:
    labels, size = chains.parameters.free.labels, chains.size
    if chains.length < 4:
        message = "The chains are too short to tell if they have mixed. Raise draws."
        return [Note("few_effective_draws", tuple(labels), message, True)]
    # The log density is watched too: it shows chains that have one centre but different spreads.
    rhat, effective, least = mixing.measure(
        chains.record, size + chains.outline.has_density, chains.length
    )
    varies = ~((least == 0) & np.isnan(rhat))  # a conditional may well be certain
    stuck = (least[:size] == 0) & (chains.outline.must_move | varies[:size])
    notes = _disagreement(chains, labels, np.where(varies, rhat, 1))
    if stuck.any() and chains.length >= _LONG_ENOUGH:
        names = tuple(compress(labels, stuck))
        message = (
            f"A chain is stuck: for half of the run or more it has not moved in {listing(names)}, "
            "so the summary is not valid. Its steps are far too long for the density there."
        )
        return [Note("stuck", names, message, True), *notes]
    return notes or _scarcity(
        labels, np.where(varies[:size], effective[:size], np.where(stuck, 1, np.inf))
    )


def _disagreement(chains: Chains, labels: list[str], rhat: Array) -> list[Note]:
    agree = rhat <= _MAX_RHAT
    if agree.all():
        return []
    names = tuple(compress(labels, ~agree))
    message = (
        f"The {'chains' if chains.count > 1 else 'halves of the chain'} disagree about "
        f"{listing(names) or 'the log density'} (split R-hat is {rhat.max():.3g}, and should be "
        f"under {_MAX_RHAT}), so they have not mixed and their summary is not valid. If plot() "
        "shows them in separate places, the density has several modes. If it shows them drifting, "
        "raise burn_in and draws, and check that the density has a finite integral."
    )
    return [Note("chains_disagree", names or tuple(labels), message, True)]


def _scarcity(labels: list[str], effective: Array) -> list[Note]:
    if effective.min() >= _AMPLE:
        return []
    serious = not effective.min() >= _MIN_EFFECTIVE
    names = tuple(compress(labels, ~(effective >= (_MIN_EFFECTIVE if serious else _AMPLE))))
    message = (
        f"The draws of {listing(names)} are worth as few as {effective.min():.0f} independent "
        f"ones, {'too few to trust' if serious else 'so their quantiles are rough'}. Raise draws."
    )
    return [Note("few_effective_draws", names, message, serious)]


def _remarks(chains: Chains) -> list[Note]:
    tally, notes = chains.tally, []
    if tally.undefined:
        message = (
            f"The density was NaN or infinite at {tally.undefined:,} candidates, and was taken to "
            "be zero there. Give bounds if that is where it ends."
        )
        notes.append(Note("undefined_density", (), message))
    if tally.saturated > 0.05 * tally.steps:
        message = (
            f"{tally.saturated / tally.steps:.0%} of the trajectories were cut off at "
            f"{2**nuts.MAX_DEPTH - 1:,} steps, which makes sampling slow but not wrong."
        )
        notes.append(Note("long_trajectories", (), message))
    return notes
