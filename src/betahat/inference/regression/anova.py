"""The sequential analysis of deviance."""

from __future__ import annotations

import math
from itertools import accumulate
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc

from betahat.core.errors import InputError
from betahat.core.notes import Note, warn
from betahat.inference.regression.estimate import RegressionEstimate
from betahat.inference.regression.outcome import Outcome, deviance_of


def sequential(estimate: RegressionEstimate, test: str | None) -> tuple[list[str], dict[str, Any]]:
    """Return the terms, and columns that say what each adds to those before it."""
    outcome, model = estimate.outcome, estimate.outcome.model
    by_f = _uses_f(estimate, test)
    model.check()
    first = int(model.constant_columns()[:1] == [0])
    terms = model.terms()[first:]
    ends = list(accumulate((n for _, n in terms), initial=first))
    deviances, ranks = np.array(_fits_of_first_columns(outcome, ends)).T
    dof = np.diff(ranks, prepend=math.nan)
    falls = np.where(dof == 0, 0, np.maximum(-np.diff(deviances, prepend=math.nan), 0))
    left = estimate.observations.nobs - ranks.astype(int)
    columns = {"df": dof, "deviance": falls, "df_residual": left, "residual_deviance": deviances}
    with np.errstate(all="ignore"):
        gains = np.where(dof == 0, math.nan, falls / outcome.dispersion())
        if by_f:
            columns |= {"F": gains / dof, "p": fdtrc(dof, estimate.dof, gains / dof)}
        else:
            columns["p"] = chdtrc(dof, gains)
    return ["NULL", *(label for label, _ in terms)], columns


def _fits_of_first_columns(outcome: Outcome, ends: list[int]) -> list[tuple[float, int]]:
    """Return the deviance and the rank with the columns before each end. The last is the fit's.

    Least squares needs no more fits. With R the triangular factor of the information, each entry of
    R b is the root of what a column removes from the sum of squares, after those before it.
    """
    problem, best = outcome.model.problem(), outcome.optimum
    if not problem.law.linear:
        return [
            *(deviance_of(problem, slice(end)) for end in ends[:-1]),
            (best.deviance, best.rank),
        ]
    kept = np.delete(np.arange(len(best.coefficients)), list(best.dependencies))
    inverse = np.flip(np.linalg.qr(best.root[kept][::-1].T, "r")).T  # the root, made triangular
    gains = np.square(np.linalg.solve(inverse, best.coefficients[kept]))
    return [(best.deviance + gains[rank:].sum(), rank) for rank in np.searchsorted(kept, ends)]


def _uses_f(estimate: RegressionEstimate, test: str | None) -> bool:
    if estimate.outcome.firth or not estimate.converged:
        cause = "is penalised" if estimate.converged else "did not converge"
        raise InputError(f"This fit {cause}, so differences in its deviance are not tests.")
    if estimate.robust:
        message = "The analysis of deviance relies on the family's variance, not the robust errors."
        warn([Note("not_robust", (), message, True)])
    if test is None or str(test).lower() in ("chisq", "lrt"):
        return test is None and not estimate.known_noise
    if str(test).lower() != "f" or estimate.known_noise:
        raise InputError(
            f'test is {test!r}, but it must be "Chisq", or "F" where the dispersion is estimated.'
        )
    return True
