"""Go on from any better point that a survey finds, for one fit and for the rows of a batch."""

from __future__ import annotations

from typing import Any, Protocol

from betahat.solvers.jit import inline, two_way
from betahat.solvers.squares.descent import Descent, Stop
from betahat.solvers.squares.survey import MAX_RESTARTS


class Restartable(Protocol):
    """A run that has stopped."""

    def finds_better(self) -> bool:
        """Survey its end, if that `needs_survey`, and say whether a lower point was found."""

    def restart(self) -> bool:
        """Descend from that point, and say whether the model's derivatives allowed it."""


def finds_better(run: Restartable) -> bool:
    return run.finds_better()


def restart(run: Restartable) -> bool:
    return run.restart()


@two_way
@inline
def needs_survey(s: Descent) -> bool:
    """Say whether a run ended where derivatives cannot show that there is no way down."""
    return s.stop == Stop.STALLED or (s.stop == Stop.CONVERGED and not s.plain)


@two_way
def exhaust(run: Any) -> bool:
    """Restart until no better point is found, and say whether that was reached."""
    for restarts_left in range(MAX_RESTARTS, -1, -1):
        if not finds_better(run):
            return True
        if not (restarts_left and restart(run)):
            break
    return False
