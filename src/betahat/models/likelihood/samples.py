"""What a formula's distribution says of a sample: whether it is possible, and where to start."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Mask
from betahat.models.likelihood.formula import HIGH, LOW, RESPONSE, LikelihoodFormula
from betahat.models.parameters import Parameters

#: Starts are guessed from no more rows than this.
_ENOUGH = 20_000


class Sample:
    """The columns of a formula that has a distribution."""

    def __init__(
        self, formula: LikelihoodFormula, columns: dict[str, Any], parameters: Parameters
    ) -> None:
        distribution = formula.distribution
        assert distribution
        self._kind, self._response = distribution.kind, formula.expression.text
        self._columns, self._parameters = columns, parameters
        names = {key: formula.grouped.get(n, (n,))[0] for key, n in distribution.bare.items()}
        #: The free parameters that are themselves arguments, and the arguments that need none.
        self._bare = {key: name for key, name in names.items() if name in parameters.free.names}
        values = columns | {n: v for n, v in parameters.fixed.items() if n not in parameters.ties}
        with np.errstate(all="ignore"):
            arguments = distribution.arguments.items()
            self._known = {key: e(values) for key, e in arguments if set(e.names) <= values.keys()}

    def check(self, name_rows: Callable[[Mask], str]) -> None:
        """Refuse data that the distribution could not have produced, whatever its parameters."""
        for wrong, problem in self._faults():
            if wrong.any():
                raise InputError(
                    f"{problem} at {name_rows(wrong)}." if wrong.ndim else f"{problem}."
                )

    def _faults(self) -> Iterator[tuple[Any, str]]:
        """Yield a mask of the rows that would have each fault, and its description."""
        kind, columns, y = self._kind, self._columns, self._columns[RESPONSE]
        for key, value in self._known.items():
            low, high = kind.ranges[key]
            outside = np.less(value, low) | np.greater(value, high)
            yield outside, f"The {key} of {kind.__name__} is not from {low:g} to {high:g}"
        for wrong, rule in kind.impossible(y, self._known):
            yield wrong, f"For {kind.__name__}, {self._response} must be {rule}, but it is not"
        if LOW in columns or HIGH in columns:
            low, high = columns.get(LOW, -math.inf), columns.get(HIGH, math.inf)
            yield ~np.less(low, high), "The low end of truncate is not below the high end"
            yield (y < low) | (y > high), f"{self._response} is outside the window of truncate"

    def bounds(self) -> dict[str, Any]:
        """Return the user's bounds, narrowed for each parameter that is itself an argument."""
        limits, places = self._parameters.limits(), self._parameters.free.places
        bounds: dict[str, Any] = {name: limits[:, place] for name, place in places.items()}
        for key, name in self._bare.items():
            (low, high), given = self._kind.ranges[key], bounds[name]
            bounds[name] = np.maximum(low, given[0]), np.minimum(high, given[1])
            if np.greater_equal(*bounds[name]).any():
                raise InputError(
                    f"The bounds of {name} leave it no room: as the {key} of "
                    f"{self._kind.__name__}, it must be between {low:g} and {high:g}."
                )
        return bounds

    def guess(self, parameters: Parameters) -> bool:
        """Fill in the missing starts that the sample suggests, and say whether that is all."""
        missing, y = set(parameters.unstarted), self._columns[RESPONSE]
        if missing.isdisjoint(self._bare.values()):
            return False
        with np.errstate(all="ignore"):
            guesses = self._kind.guess(y[:: 1 + len(y) // _ENOUGH], self._known)
        for key, name in self._bare.items():
            place = parameters.free.places[name]
            low, high = parameters.limits()[:, place]
            if name in missing and ((low < guesses[key]) & (guesses[key] < high)).all():
                parameters.start[place] = guesses[key]
                missing.remove(name)
        return not missing
