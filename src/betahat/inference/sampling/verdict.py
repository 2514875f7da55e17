"""Whether chains can be trusted, from measures that cost far less than the sampling did."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from betahat.core.notes import Note, listing
from betahat.models.observations import Mask
from betahat.solvers.sampling import mixing, nuts

if TYPE_CHECKING:
    from betahat.inference.sampling.chains import Chains

#: Chains that have mixed give R-hat near 1 + 4 / ESS, so these two limits are about as strict.
_MAX_RHAT, _MIN_EFFECTIVE = 1.05, 100
#: Below this, quantiles and the Monte Carlo errors themselves are rough (Vehtari and others, 2021).
_AMPLE = 400
#: A larger share of divergent steps than this is a part of the density that is out of reach.
_MAX_DIVERGENT = 1e-3


def judge(chains: Chains) -> list[Note]:
    """Return what is wrong with the chains. They have converged if no note is serious."""
    return [*_mixing(chains), *_divergences(chains), *_remarks(chains)]


def _mixing(chains: Chains) -> list[Note]:
    labels, size = np.array(chains.parameters.free.labels), chains.size
    if chains.length < 4:
        message = f"{chains.length} draws from each chain are too few to tell if they have mixed."
        return [Note("few_effective_draws", tuple(labels.tolist()), message, True)]
    # The log density is watched too: it shows chains that have one centre but different spreads.
    rhat, effective, least = mixing.measure(chains.record, size + chains.has_density, chains.length)
    constant = (least == 0) & np.isnan(rhat)
    stuck = (least[:size] == 0) & (chains.must_move | ~constant[:size]) & (chains.length >= 40)
    rhat, effective = np.where(constant, 1, rhat), np.where(constant, np.inf, effective)
    rhat, effective = np.nan_to_num(rhat, nan=np.inf, posinf=np.inf), np.nan_to_num(effective)

    def note(code: str, mask: Mask, message: str, serious: bool = True) -> list[Note]:
        names = tuple(labels[mask[:size]].tolist())
        return [Note(code, names, message.format(listing(names) or "the log density"), serious)]

    notes = []
    if stuck.any():
        advice = "The steps are far too long, or the density is zero almost everywhere nearby."
        notes += note("stuck", stuck, "A chain is stuck: it has not moved in {}. " + advice)
    if rhat.max() > _MAX_RHAT and (rhat[:size] > _MAX_RHAT)[~stuck].any() | (not stuck.any()):
        who = "chains" if chains.count > 1 else "halves of the chain"
        return notes + note(
            "chains_disagree",
            rhat > _MAX_RHAT,
            f"The {who} disagree about {{}} (split R-hat is {rhat.max():.3g}, and should be under "
            f"{_MAX_RHAT}), so they have not mixed and their summary is not valid. If plot() shows "
            "them in separate places, the density has several modes. If it shows them drifting, "
            "raise burn_in and draws, and check that the density has a finite integral.",
        )
    fewest = effective[:size].min()
    if fewest < _AMPLE and not notes:
        serious = fewest < _MIN_EFFECTIVE
        return note(
            "few_effective_draws",
            effective < (_MIN_EFFECTIVE if serious else _AMPLE),
            f"The draws of {{}} are worth as few as {fewest:.0f} independent ones, "
            f"{'too few to trust' if serious else 'so their quantiles are rough'}. Raise draws.",
            bool(serious),
        )
    return notes


def _divergences(chains: Chains) -> list[Note]:
    counts = chains.divergences
    if counts is None or not counts.any():
        return []
    draws, total = chains.unconstrained, int(counts.sum())
    # They gather where the curvature changes, so the parameters that are unusual there are named.
    shift = abs(draws[:, counts > 0].mean(axis=1) - draws.mean(axis=(1, 2))) / draws.std(
        axis=(1, 2)
    )
    shift = np.nan_to_num(shift)
    names = tuple(np.array(chains.parameters.free.labels)[shift >= 0.7 * shift.max()].tolist())
    serious = total > max(_MAX_DIVERGENT * counts.size * chains.thin, 1)
    message = (
        f"{total:,} of {counts.size * chains.thin:,} trajectories diverged, mostly at unusual "
        f"values of {listing(names, 4)}"
    )
    advice = (
        ". The chains cannot follow the density there, so the draws may be biased. Give bounds "
        "where the density ends, write a hierarchical model in its non-centred form, or set "
        "target_acceptance=0.99."
    )
    return [
        Note(
            "divergences", names, message + (advice if serious else ": too few to matter."), serious
        )
    ]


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
