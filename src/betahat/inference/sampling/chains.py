"""What a run found, in the samplers' coordinates."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from betahat.core.notes import Note
from betahat.core.values import Array
from betahat.inference.sampling.task import Outline, Task
from betahat.models.parameters import Parameters
from betahat.models.sampling.samplers import Ensemble


class Tally(NamedTuple):
    """Counts over all the chains, after burn-in."""

    steps: int = 0
    accepted: float = 0.0
    undefined: int = 0
    saturated: int = 0

    def plus(self, ensemble: Ensemble) -> Tally:
        """Return the tally with the phase that has just ended."""
        sources = [self, *ensemble.states]
        return Tally(*(sum(getattr(s, name) for s in sources) for name in self._fields))


@dataclass
class Chains:
    """The record of a run, and all that is needed to go on with it.

    Attributes:
        record: as `solvers.sampling` writes it. While `interrupted`, it has unfilled room.
        origin_notes: those about how the run was made, which still hold if it is continued.
        task: None if it could not be pickled.
    """

    outline: Outline
    backend: str
    record: Array
    length: int
    burn_in: int
    thin: int
    tally: Tally
    evaluations: int
    task: Task | None
    ensemble: Ensemble
    origin_notes: tuple[Note, ...]
    notes: tuple[Note, ...] = ()

    @property
    def parameters(self) -> Parameters:
        return self.outline.parameters

    @property
    def interrupted(self) -> bool:
        return bool(self.length < self.record.shape[2])

    @property
    def size(self) -> int:
        return self.parameters.free.size

    @property
    def count(self) -> int:
        return int(self.record.shape[1])

    @property
    def converged(self) -> bool:
        return not any(note.serious for note in self.notes)

    @property
    def acceptance(self) -> float:
        return self.tally.accepted / self.tally.steps

    @property
    def divergences(self) -> Array | None:
        """The number of divergences since the draw before each, if the method can have any."""
        return self.record[-1, :, : self.length] if len(self.record) > self.size + 1 else None
