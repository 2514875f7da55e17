"""What a fit of several responses needs, as they may differ in units and in how well they fit."""

from __future__ import annotations

import math

import numpy as np

from betahat.estimators.squares.variants import Method
from betahat.inference.estimate import Estimate
from betahat.inference.squares import scatter
from betahat.inference.squares.minimum import Settings
from betahat.models.observations import Observations
from betahat.solvers.squares.appraisal import PATTERNED


def on_equal_terms(data: Observations) -> Observations:
    """Weight each response by its size, lest a search heed only that with the largest numbers."""
    squares = data.weighted(np.zeros(data.count)).reshape(data.shape) ** 2
    counts = data.used.reshape(data.shape).sum(axis=0)
    sizes = squares.sum(axis=0) / counts.clip(1)
    return data.weighted_by(data.roots() ** 2 / np.resize(np.where(sizes, sizes, 1), data.count))


def judged_apart(fit: Method, settings: Settings) -> Estimate:
    """Fit, and seek structure in each response's own residuals.

    The solver's test takes the values as they are stored, where neighbours are different responses.
    """
    found = fit(settings)
    data, about = found.observations, found.describe()
    names, width = about.responses, len(about.responses)
    if not found.converged or width < 2 or data.scatter.size > data.count:
        return found
    keys = [x.ravel() for _, x in about.predictors[:1]] + list((about.groups or ())[1:])
    keys = [key for key in keys if key.size * width == data.count]
    order = width * np.lexsort([np.arange(data.count // width), *keys])
    values, used, patterns = found.fitted(), data.used, {}
    for j, name in enumerate(names):
        if len(rows := (order + j)[used[order + j]]) > 1:
            rank = round(found.rank * len(rows) / data.nobs)
            patterns[name] = scatter.appraised(data, values, rows, rank).pattern
    limit = math.sqrt(PATTERNED**2 + 2 * math.log(width))  # as often in all as in a single response
    found.notes = tuple(note for note in found.notes if note.code != "residual_structure")
    if faulty := tuple(name for name, pattern in patterns.items() if pattern > limit):
        found.notes += (scatter.structure_note(max(patterns[name] for name in faulty), faulty),)
    return found
