"""Survey the surroundings of a run's end, for a model of any kind."""

from __future__ import annotations

from collections.abc import Iterable

from betahat.core.values import Array
from betahat.models.squares.exploration import guarded, hushed
from betahat.models.squares.residuals import Model
from betahat.solvers.squares.descent import Descent
from betahat.solvers.squares.survey import Findings, survey


class Survey:
    """What finite moves from the end of a run have shown.

    Attributes:
        better: a point with a clearly lower cost, if one was found.
        idle: the parameters whose derivatives say nothing of their effect.
        flat: those of them that are on a plateau, and do have an effect farther away.
    """

    def __init__(self, model: Model, s: Descent, settled: Iterable[int] = ()) -> None:
        """The parameters in `settled` are known to be right, and are not looked along."""
        found = Findings.of_size(s.size)
        found.settled[list(settled)] = 1

        def cost(point: Array) -> float:
            residuals = model.observations.weighted(values(point.copy()))[0]
            return float(residuals @ residuals)

        with hushed():
            values = guarded(model, s.x)
            survey(cost, s, found)
        self.better = found.better if found.improved else None
        self.idle, self.flat = found.idle > 0, found.flat > 0
        self.flat &= (
            s.cost > (1e-10 * s.signal) ** 2
        )  # no plateau hides a better fit than an exact one
        self.on_bound = (s.x <= s.lower) | (s.x >= s.upper)
