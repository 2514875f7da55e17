"""What the divergences of NUTS mean.

Steps that suit the bulk of a density may be too long for a steep tail. The trajectories that end
there cost little, and shorter steps cure them. In the neck of a funnel the density is higher than
anywhere else, no step is short enough, and the few chains that come near hide all that lies beyond.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from betahat.core.notes import Note, listing
from betahat.core.values import Array
from betahat.inference.sampling.chains import Chains
from betahat.models.sampling.target import tentatively
from betahat.solvers.sampling import mixing

#: Outside a funnel, this share of the trajectories may diverge without biasing the draws.
_HARMLESS = 2e-4
#: Effective draws of the log density for each draw. NUTS usually gives about 0.35.
_SLUGGISH = 0.06
#: Leapfrog steps are unstable where the density's second difference over one of them exceeds 4.
#: A chain that has met half of that may have been turned back, and one that has not was free.
_CRAMPED = 2.0
_NON_CENTRED = "It narrows to a funnel: write a hierarchical model in its non-centred form."


def _foremost(chains: Chains, scores: Array) -> tuple[str, ...]:
    """Return the names of the coordinates whose scores are near the highest."""
    return tuple(np.array(chains.parameters.free.labels)[scores >= 0.7 * scores.max()].tolist())


def _shifts(chains: Chains, counts: Array) -> Array:
    """Return how unusual each coordinate, and last the log density, is at the divergences."""
    rows = chains.record[: chains.size + 1, :, : chains.length]
    shifts = [(row[counts > 0].mean() - row.mean()) / row.std() for row in rows]
    return np.nan_to_num(shifts)


def in_a_funnel(chains: Chains) -> bool:
    """Say whether there are divergences, and where the density is unusually high."""
    counts = chains.divergences
    if counts is None or not counts.any():
        return False
    return bool(_shifts(chains, counts)[-1] > max(0.8, 2 / math.sqrt(np.count_nonzero(counts))))


def too_many(chains: Chains) -> bool:
    """Say whether the divergences are more than harmless ones would be."""
    counts = chains.divergences
    return counts is not None and counts.sum() > max(_HARMLESS * counts.size * chains.thin, 1)


def notes(chains: Chains) -> list[Note]:
    """Return the note on any divergences, which names the parameters that are unusual there."""
    counts = chains.divergences
    if counts is None or not counts.any():
        return []
    names = _foremost(chains, abs(_shifts(chains, counts)[:-1]))
    message = f"{counts.sum():,.0f} of {counts.size * chains.thin:,} trajectories diverged"
    if in_a_funnel(chains):
        advice = _NON_CENTRED
    elif too_many(chains):
        advice = "Give bounds where it ends, or use parameters on which its shape is simpler."
    else:
        return [Note("divergences", names, f"{message}, which is too few to matter.")]
    message += (
        f", at unusual values of {listing(names, 4)}. The chains cannot follow the density there, "
        f"so the draws may be biased. {advice}"
    )
    return [Note("divergences", names, message, True)]


def silent_funnel(chains: Chains, least_effective: float) -> list[Note]:
    """Return a note on a funnel whose neck no chain entered, so that nothing diverged.

    The log density then changes slowly from draw to draw (Betancourt, arXiv:1604.00695). So it does
    in heavy tails, but there it has a ceiling, and is skewed to the left. A mild funnel does no
    harm if the steps fit its neck, and the log density has `least_effective` draws to show that.
    """
    if chains.divergences is None:
        return []
    rows = chains.record[: chains.size + 1, :, : chains.length]
    effective = mixing.measure(chains.record[chains.size :], 1, chains.length)[1][0]
    if not effective < _SLUGGISH * rows[-1].size:
        return []
    levels = (rows[-1] - rows[-1].mean()) / rows[-1].std()
    if not np.mean(levels**3) > -1:
        return []
    if effective >= least_effective and not _sharpest_bend(chains) > _CRAMPED:
        return []
    pulls = np.nan_to_num([abs(np.mean(row * levels)) / row.std() for row in rows[:-1]])
    names = _foremost(chains, pulls)
    message = (
        f"The height of the density varies so much with {listing(names, 4)} that the chains may "
        f"have missed a part of it, and the draws may be biased. {_NON_CENTRED}"
    )
    return [Note("funnel", names, message, True)]


def _sharpest_bend(chains: Chains) -> float:
    """Return the largest second difference, over one step, at the highest draw of any chain."""
    assert chains.task
    density, size, bends = partial(tentatively, chains.task.target.plain), chains.size, [0.0]
    for chain, s in enumerate(chains.ensemble.states):
        record, factor = chains.record[:, chain, : chains.length], chains.ensemble.factors[chain]
        top, height = record[:size, record[size].argmax()], record[size].max()
        for j in range(size):
            step = s.step * (factor[j] if len(factor) > 1 else factor[0] * (np.arange(size) == j))
            bends.append(2 * height - density(top + step) - density(top - step))
    return float(np.nanmax(bends))
