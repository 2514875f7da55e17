"""What a formula's distribution says of a sample: whether it is possible, and where to start."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.models.distribution_formula import DistributionFormula
from betahat.models.likelihood_formula import HIGH, LOW, RESPONSE
from betahat.models.parameters import Parameters

#: Starts are guessed from no more rows than this.
_ENOUGH = 20_000


def _known_arguments(
    formula: DistributionFormula, columns: dict[str, Any], parameters: Parameters
) -> dict[str, Any]:
    """Return the arguments that depend on no free parameter."""
    values = columns | parameters.fixed
    with np.errstate(all="ignore"):
        return {k: e(values) for k, e in formula.arguments.items() if set(e.names) <= values.keys()}


def check_sample(
    formula: DistributionFormula,
    columns: dict[str, Any],
    parameters: Parameters,
    rows: Callable[[Any], str],
    response: str,
) -> None:
    """Refuse data that the distribution could not have produced, whatever its parameters."""
    y, kind, name = columns[RESPONSE], formula.kind, formula.kind.__name__
    known = _known_arguments(formula, columns, parameters)

    def refuse(wrong: Any, problem: str) -> None:
        if np.any(wrong):
            raise InputError(f"{problem}{f' at {rows(wrong)}' if np.ndim(wrong) else ''}.")

    for key, value in known.items():
        low, high = kind.ranges[key]
        refuse(
            (value < low) | (value > high), f"The {key} of {name} is not from {low:g} to {high:g}"
        )
    low, high = kind.support
    must = f"For {name}, {response} must be"
    if kind.discrete:
        refuse(y != np.rint(y), f"{must} a whole number, but it is not")
        most = (
            known.get("size", 1 if name == "bernoulli" else math.inf)
            if "mu" not in kind.ranges
            else math.inf
        )
        refuse(y > most, f"{must} at most the number of trials, but it is more")
    if low > -math.inf:
        closed = kind.discrete or name == "exponential"
        refuse(
            y < low if closed else y <= low,
            f"{must} {'at least' if closed else 'above'} {low:g}, but it is not",
        )
    if high < math.inf:
        refuse(y >= high, f"{must} under {high:g}, but it is not")
    if LOW in columns or HIGH in columns:
        low, high = columns.get(LOW, -math.inf), columns.get(HIGH, math.inf)
        refuse(~np.less(low, high), "truncate must have its low end below its high end")
        refuse((y < low) | (y > high), f"{response} is outside the window of truncate")


def narrowed_bounds(formula: DistributionFormula, parameters: Parameters) -> dict[str, Any]:
    """Return the user's bounds, narrowed for each parameter that is itself an argument."""
    free = parameters.free
    sides = parameters.bounds.reshape(2, -1).T if parameters.bounds.size else None
    bounds = (
        {} if sides is None else {name: tuple(sides[free.places[name]].T) for name in free.names}
    )
    for key, name in formula.bare.items():
        (low, high), given = formula.kind.ranges[key], bounds.get(name, (-math.inf, math.inf))
        if name in free.names:
            bounds[name] = np.maximum(low, given[0]), np.minimum(high, given[1])
    return bounds


def guessed_starts(
    formula: DistributionFormula, columns: dict[str, Any], parameters: Parameters
) -> bool:
    """Fill in the missing starts that the sample suggests, and say whether that is all of them."""
    wanted = {key: name for key, name in formula.bare.items() if name in parameters.unstarted}
    if not wanted:
        return False
    y = columns[RESPONSE]
    with np.errstate(all="ignore"):
        guesses = formula.kind.guess(
            y[:: 1 + len(y) // _ENOUGH], _known_arguments(formula, columns, parameters)
        )
    filled = set()
    for key, name in wanted.items():
        j = parameters.free.places[name]
        low, high = parameters.bounds.reshape(2, -1)[:, j]
        if low < guesses[key] < high:
            parameters.start[j] = guesses[key]
            filled.add(name)
    return filled == set(parameters.unstarted)
