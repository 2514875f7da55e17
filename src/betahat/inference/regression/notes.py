"""Say what is special about the optimum of a linear or generalised linear model."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from betahat.core.notes import Note, listing
from betahat.formulas.design import INTERCEPT
from betahat.inference.linear.notes import aliased_note
from betahat.inference.regression.outcome import Outcome
from betahat.models.observations import Labels
from betahat.models.regression.families import Binomial
from betahat.solvers.glm.problem import Separation


def regression_notes(outcome: Outcome, labels: Labels) -> Iterator[Note]:
    optimum, model = outcome.optimum, outcome.model
    if optimum.dependencies:
        involved = {k: columns for k, (columns, _) in optimum.dependencies.items()}
        yield aliased_note(model.layout.names, involved)
    if optimum.separation:
        yield _separation_note(outcome, optimum.separation, labels)
    if optimum.at_edge is not None and not optimum.failure:
        message = (
            f"The best fit is on the edge of what the {model.link.name} link allows: the mean is "
            f"at its limit in {labels.rows(optimum.at_edge)}. Standard errors do not hold there, "
            "so use the profile intervals of confint()."
        )
        yield Note("at_bound", (), message, True)
    if optimum.rival is not None:
        message = (
            f"The deviance is {optimum.deviance:.6g} here, but has another optimum, at "
            f"{optimum.rival:.6g}, which other programs may report. A few rows decide between "
            "them, so look at plot() or try another link."
        )
        yield Note("other_minimum", (), message, True)
    if outcome.theta and outcome.theta[0] == math.inf:
        message = (
            "The counts vary no more than Poisson's, so theta is infinite and this is that fit."
        )
        yield Note("theta_infinite", ("theta",), message, True)
    if not outcome.dof:
        message = "The fit passes through every row, so nothing is left to judge it by."
        yield Note("no_degrees_of_freedom", (), message)


def _separation_note(outcome: Outcome, separation: Separation, labels: Labels) -> Note:
    model, names = outcome.model, np.array(outcome.model.layout.names)
    endless = tuple(names[separation.null.any(axis=1)].tolist())
    causes = [name for name in names[separation.causes] if name != INTERCEPT] or [INTERCEPT]
    complete = separation.rows.sum() == model.used().sum()
    rows = "every row" if complete else labels.rows(separation.rows)
    others = " The other estimates are valid." * (len(endless) < outcome.optimum.rank)
    penalised = isinstance(model.family, Binomial) or model.family.name == "poisson"
    remedy = "Use firth=True for finite, penalised estimates, or merge" if penalised else "Merge"
    message = (
        f"{'Complete' if complete else 'Partial'} separation: {listing(causes)} "
        f"predict{'s' * (len(causes) == 1)} {labels.response} perfectly in {rows}, so no finite "
        f"estimate exists for {listing(endless)}.{others} {remedy} or remove what separates."
    )
    return Note("separation", endless, message, True)
