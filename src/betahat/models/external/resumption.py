"""Take up a journal: check that it still holds, and find the points that it has.

A run resumes by starting again. The solver is deterministic, so it asks for the same points, and
their outputs come from the journal.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from betahat.core.values import Array
from betahat.models.external.dispatch import Dispatcher
from betahat.models.external.journal import Journal, Key, unpacked
from betahat.models.external.parts import Outcome
from betahat.models.observations import Observations
from betahat.solvers.squares.descent import EPSILON

#: Since a program may fail by chance, it gets this many tries where all depends on one run.
TRIES = 4


def check(
    journal: Journal, recorded: dict[Key, Outcome], dispatcher: Dispatcher, data: Observations
) -> None:
    """Run each program once more where it ran last, and refuse the journal if it disagrees.

    They may differ by the recorded noise. A journal too young to know that takes a second run.
    """
    latest = {key[0]: key for key, outcome in recorded.items() if outcome.values is not None}
    noise, ends = journal.fact("noise"), np.cumsum([0, *map(len, dispatcher.needed)])

    def norm(part: int, change: Array) -> float:
        whole = np.zeros(data.count)
        whole[ends[part] : ends[part + 1]] = np.where(dispatcher.needed[part], change, 0)
        return float(np.linalg.norm(data.weighted_changes(whole)))

    for key, again in dict(_reruns(journal, dispatcher, list(latest.values()))).items():
        part, before = key[0], np.asarray(recorded[key].values)
        miss = norm(part, again - before)
        if miss <= 100 * EPSILON * norm(part, again):
            continue
        if noise:
            scatter = np.array(noise[ends[part] : ends[part + 1]])
        else:
            scatter = dict(_reruns(journal, dispatcher, [key]))[key] - again
        # The estimate of the noise is itself uncertain, the more so if the outputs are few.
        if not miss <= (5 + 30 / len(again)) * norm(part, scatter):
            raise journal.refusal(
                f"failed its check: run again, {dispatcher.parts[part]} gave outputs that differ "
                f"from the recorded ones by up to {np.nanmax(abs(again - before)):.3g}, so the "
                "program or its reader has changed"
            )


def _reruns(
    journal: Journal, dispatcher: Dispatcher, keys: list[Key]
) -> Iterator[tuple[Key, Array]]:
    for _ in range(TRIES):
        outcomes = dict(dispatcher.run(keys))
        yield from ((key, own.values) for key, own in outcomes.items() if own.values is not None)
        if not (keys := [key for key in keys if outcomes[key].values is None]):
            return
    raise journal.refusal(
        f"failed its check: a recorded evaluation now fails, as {outcomes[keys[0]].account()}"
    )


class Landmarks:
    """The recorded points, which on another machine the solver would miss by its rounding."""

    def __init__(self, recorded: dict[Key, Outcome], size: int) -> None:
        points = dict.fromkeys(point for _, point in recorded)
        self._points = unpacked(b"".join(points)).reshape(-1, size)

    def nearest(self, point: Array, origin: Array) -> Array | None:
        """Return a recorded point that is all but the same move from `origin`, if there is one."""
        move = abs(point - origin)
        slack = np.where(move > 0, 1e-4 * move + 4 * EPSILON * abs(point), 0)
        close = self._points[(abs(self._points - point) <= slack).all(axis=1)]
        return close[abs(close - point).sum(axis=1).argmin()] if len(close) else None
