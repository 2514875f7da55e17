"""The forms that the response of a linear model may take, and what each family allows."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note, listing
from betahat.core.values import Array
from betahat.data.factors import LOGICAL, Factor
from betahat.data.table import as_table
from betahat.formulas.operands import Value
from betahat.models.observations import NOTHING, Labels
from betahat.models.regression.families import POISSON, Binomial, Family, NegativeBinomial
from betahat.models.snapshot import floats
from betahat.solvers.glm.sweeps import survey


def as_response(y: Any) -> Value:
    """Return a response that was given apart from any table."""
    if y is None:
        raise InputError("Give a formula and its data, or a matrix X and the response y.")
    if (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind == "f") or np.ndim(y) == 2:
        values = floats(y, "y")
        return values[:, 0] if values.shape[1:] == (1,) else values
    return as_table({"y": y}, ()).variable("y")


def numeric_response(
    response: Value, family: Family, rows: Any, labels: Labels
) -> tuple[Array, Array, str]:
    """Return y, the numbers of trials if there are two columns, and the event that y counts."""
    name, binomial = labels.response, isinstance(family, Binomial)
    if isinstance(response, Factor):
        y, event = _successes(response, family, rows, name)
        return y, NOTHING, event
    if response.ndim == 1:
        return floats(response, name), NOTHING, ""
    if not (binomial and response.shape[1] == 2):
        raise InputError(
            f"{name} has {response.shape[1]} columns. Only the binomial families take two, for "
            "successes and failures. Fit several responses one at a time."
        )
    if (faulty := ((response < 0) | np.isinf(response)).any(axis=1)).any():
        raise InputError(
            f"{name} is negative or infinite at {labels.rows(faulty)}, but it must hold the counts "
            "of successes and of failures."
        )
    trials = response.sum(axis=1)
    return response[:, 0] / np.where(trials == 0, 1, trials), trials, ""


def merged_levels(response: Value, rows: Any, labels: Labels, event: str) -> tuple[Note, ...]:
    """Warn of a response with more than two categories, since it is easily a slip."""
    if not isinstance(response, Factor) or len(response.present(rows)) <= 2:
        return ()
    name = labels.response
    message = f"{name} has more than two categories. As in R, the event is that {event}."
    return (Note("merged_levels", (name,), message, True),)


def _successes(response: Factor, family: Family, rows: Any, name: str) -> tuple[Array, str]:
    """As in R, the first level is failure and every other is success."""
    if response.levels == LOGICAL:
        return response.spread([0, 1]), f"{name} is TRUE"
    levels = response.present(rows)
    if not isinstance(family, Binomial):
        raise InputError(
            f"{name} holds the categories {listing(map(repr, levels))}, but the {family.name} "
            'family needs numbers. For a yes or a no, use glm with family="binomial".'
        )
    if len(levels) < 2:
        raise InputError(f"{name} is {levels[0]!r} in every row, so there is nothing to explain.")
    event = f"{name} is {listing(levels[1:]).replace(' and ', ' or ')}, against {levels[0]}"
    return response.spread([level != levels[0] for level in response.levels]), event


def check_response(y: Array, weights: Array, family: Family, labels: Labels) -> tuple[Note, ...]:
    """Refuse values that the family cannot give, and warn of counts that are not whole."""
    binomial, name = isinstance(family, Binomial), labels.response
    low, high = family.means
    outside, at_low, fractions = survey(y, weights, float(low), float(high), binomial)
    if outside or (at_low and not _allows_least(family)):
        allowed = (y >= low if _allows_least(family) else y > low) & (y <= high) & np.isfinite(y)
        rows = labels.rows(~allowed & (weights > 0 if weights.size else True))
        raise InputError(f"{name} is out of range at {rows}: {_range(family)}")
    counts = binomial or family is POISSON or isinstance(family, NegativeBinomial)
    if not (fractions and counts and family.known_dispersion):
        return ()
    message = (
        f"{name} times its weight is not a whole number of successes. For proportions, give the "
        'numbers of trials as weights, or use family="quasibinomial".'
        if binomial
        else f"{name} is not a count, so errors that assume one do not hold. For a rate, model the "
        'count with offset(log(exposure)); otherwise use family="quasipoisson".'
    )
    return (Note("not_counts", (name,), message, True),)


@lru_cache(maxsize=32)
def _allows_least(family: Family) -> bool:
    """Say whether y may equal the least mean, as a count may but a Gamma variable may not."""
    low, high = family.means
    with np.errstate(all="ignore"):
        deviance = family.deviance(np.array([low]), np.array([min(low + 1, (low + high) / 2)]))
    return isinstance(family, NegativeBinomial) or bool(np.isfinite(deviance).all())


def _range(family: Family) -> str:
    low, high = family.means
    if isinstance(family, Binomial):
        return (
            "a binomial response is 0 or 1, two categories, a proportion with its trials as "
            "weights, or cbind(successes, failures)."
        )
    limits = [f"{'at least' if _allows_least(family) else 'more than'} {low:g}"] * (low > -math.inf)
    limits += [f"at most {high:g}"] * (high < math.inf)
    return f"in the {family.name} family it must be {listing(['finite', *limits])}."
