"""Covariances that do not rely on the family's variance, nor on independence within clusters.

The kinds and their corrections for small samples are those of Zeileis, Köll and Graham (2020).
"""

from __future__ import annotations

from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array
from betahat.data.factors import Factor
from betahat.inference.regression.outcome import Outcome
from betahat.solvers.glm.matrices import gram_of, group_sums
from betahat.solvers.glm.sweeps import SCORE

_KINDS = ("HC0", "HC1", "HC2", "HC3")


def chosen_kind(robust: Any, verb: str, *, clustered: bool) -> str:
    """Return the kind that `robust` asks for, or nothing."""
    if robust is None or isinstance(robust, bool | np.bool_):
        return "HC1" if clustered and verb == "lm" else "HC0" * bool(robust or clustered)
    kind, kinds = str(robust).upper(), _KINDS[: 2 if clustered else 4]
    if kind not in kinds:
        context = " with clusters" * clustered
        raise InputError(f"robust is {robust!r}, but{context} the kinds are {listing(kinds)}.")
    return kind


def sandwich(outcome: Outcome, kind: str, clusters: Factor | None) -> tuple[Array, str]:
    """Return W, with W W^T the covariance, and its description."""
    problem, bread = outcome.model.problem(), outcome.optimum.root
    exact = outcome.optimum.residuals
    scores = outcome.weighted(SCORE) if exact is None else problem.weighted(exact)
    count = outcome.dof + outcome.optimum.rank
    if not outcome.dof:
        raise InputError("The fit passes through every row, so there are no robust errors.")
    if kind in ("HC2", "HC3"):
        rest = 1 - np.nan_to_num(outcome.leverage())
        if not rest.all():
            raise InputError(f'Some rows have a leverage of 1, so {kind} is undefined. Use "HC1".')
        scores = scores / rest ** (0.5 if kind == "HC2" else 1)
    if clusters is None:
        meat = gram_of(problem.x, np.square(scores), bread)
        factor, words = count / outcome.dof if kind == "HC1" else 1, f"sandwich ({kind})"
    else:
        groups = len(clusters.present(outcome.model.used()))
        if groups < 2:
            raise InputError("All the rows are in one cluster, but at least two are needed.")
        # A row in no cluster is not in use, so its score is zero wherever it is added.
        totals = group_sums(problem.x, clusters.codes.clip(0), scores, len(clusters.levels))
        meat = gram_of(totals, np.ones(len(clusters.levels)), bread)
        words = f"sandwich ({kind}) over {groups:,} clusters"
        factor = groups / (groups - 1) * ((count - 1) / outcome.dof if kind == "HC1" else 1)
    variances, directions = np.linalg.eigh(meat * factor)
    return bread @ directions * np.sqrt(variances.clip(0)), words
