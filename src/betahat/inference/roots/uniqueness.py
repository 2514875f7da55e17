"""Tell a root that is one of a line of them, as where equations repeat, from one that is multiple.

J is singular at both. But a search from near a multiple root comes back to it, whereas one from
near a line ends somewhere else on the line, and there is a third root between the two.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from betahat.core.notes import Note, listing
from betahat.core.values import Array, Mask
from betahat.inference.roots.run import Options
from betahat.models.parameters import Parameters
from betahat.solvers.roots.state import Rule
from betahat.solvers.roots.verdict import scatter

#: Levenberg-Marquardt takes the shortest way, where Newton's steps could run along the line.
NEAREST = Options(Rule.LEVENBERG_MARQUARDT.value, persistent=False, max_steps=50)
#: As shares of the unknowns' sizes: how far off a search begins, and how far off it must end.
_NUDGE, _APART = 0.05, 1e-3


def other_roots(
    roots: Array, starts: Array, bounds: Array, solve: Callable[[Array], Array]
) -> Array:
    """Return for each row of `roots` another root close by, or NaN.

    `solve` takes a start for each row, and gives the roots that `NEAREST` finds, or NaN.
    """
    size, found = roots.shape[1], np.full_like(roots, math.nan)
    sizes = np.maximum(abs(roots), abs(starts))
    sizes[sizes == 0] = 1

    def apart(a: Array, b: Array) -> Mask:
        return np.asarray(np.linalg.norm((a - b) / sizes, axis=1) > _APART)

    for k in range(2):  # one nudge may happen to be square to the line
        nudge = _NUDGE * np.array([2 * scatter(k, j) - 1 for j in range(size)])
        ends = solve(np.clip(roots + nudge * sizes, *np.hsplit(bounds, 2)))
        if (other := apart(ends, roots)).any():
            middles = solve(np.where(other[:, None], (ends + roots) / 2, roots))
            other &= apart(middles, roots) & apart(middles, ends)
        found[other] = ends[other]
        if other.all():
            break
    return found


def many_roots_note(unknowns: Parameters, root: Array, other: Array) -> Note:
    """Return the warning for a root that has another beside it."""
    moved = abs(other - root) > 1e-6 * np.maximum(abs(root), abs(unknowns.start))
    names = tuple(np.array(unknowns.free.labels)[moved].tolist())
    message = (
        f"The equations do not determine {listing(names, 12)}: there are other roots close by, "
        f"such as {unknowns.describe(other)}. If one equation follows from the others, replace it "
        "with a condition that is missing, such as a total that is conserved."
    )
    return Note("not_identifiable", names, message, True)
