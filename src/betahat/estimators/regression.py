"""What `lm` and `glm` share: from the user's arguments to a `Regression`."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from betahat.core.errors import ConvergenceError, InputError
from betahat.core.notes import warn
from betahat.core.values import Array
from betahat.inference.regression.estimate import RegressionEstimate
from betahat.inference.regression.notes import regression_notes
from betahat.inference.regression.outcome import Outcome
from betahat.inference.regression.sandwich import chosen_kind, sandwich
from betahat.models.regression.families import POISSON, negative_binomial
from betahat.models.regression.laws import law_for
from betahat.models.regression.model import Model
from betahat.models.regression.rows import Options
from betahat.models.regression.tabulation import Tabulated, of_formula, of_matrix
from betahat.results.regression import Regression
from betahat.solvers.glm.firth import Penalised
from betahat.solvers.glm.fitting import solve_from_many_starts
from betahat.solvers.glm.problem import Optimum


def regress(
    verb: str, model: Any, data: Any, options: Options, robust: Any, *, firth: bool = False
) -> Regression:
    """Fit a formula to a table, or a matrix to a response."""
    kind = chosen_kind(robust, verb, clustered=options.cluster is not None)
    given = (of_formula if isinstance(model, str) else of_matrix)(model, data, options)
    optimum, theta = _optimise(given.model, firth=firth)
    dof = given.observations.nobs - optimum.rank
    outcome = Outcome(verb, given.model, optimum, dof, firth, theta)
    fit = Regression(_estimate(given, outcome, "" if optimum.failure else kind))
    if optimum.failure:
        raise ConvergenceError(_explanation(given, optimum), fit)
    warn(fit.notes)
    return fit


def _optimise(model: Model, *, firth: bool) -> tuple[Optimum, tuple[float, float] | None]:
    problem = model.problem(firth=firth)
    if firth:
        family, bounded = model.family, any(map(math.isfinite, problem.law.etas))
        if bounded or family.name not in ("binomial", "poisson") or not model.layout.size:
            raise InputError(
                "firth=True is for the binomial family with the logit, probit, cloglog or cauchit "
                "link, and for the poisson family with the log link."
            )
        optimum = Penalised(problem).solve()
        optimum.pearson = model.problem().totals(problem.eta(optimum.coefficients))[1]
        return optimum, None
    if not math.isnan(problem.law.theta):
        return solve_from_many_starts(problem), None
    from betahat.solvers.glm.theta import solve_with_theta  # which imports scipy.special

    poisson = problem._replace(law=law_for(POISSON, model.link))
    optimum, theta, error = solve_with_theta(problem, poisson)
    model.family = negative_binomial(theta) if theta < math.inf else POISSON
    return optimum, (theta, error)


def _estimate(given: Tabulated, outcome: Outcome, kind: str) -> RegressionEstimate:
    optimum, params = outcome.optimum, outcome.params()
    root, robust = optimum.root, ""
    if kind:
        root, robust = sandwich(outcome, kind, given.clusters)
        root = root / (math.sqrt(outcome.dispersion()) or 1)
    errors = np.hypot.reduce(root, axis=1, initial=0)
    if optimum.dependencies or optimum.separation:
        errors = np.where(np.isfinite(params), errors, abs(params))
    method = "Firth's penalised likelihood" if outcome.firth else "Newton"
    return RegressionEstimate(
        layout=given.model.layout,
        params=params,
        unit_errors=errors,
        unit_covariance=partial(_covariance, root, errors),
        rss=optimum.deviance,
        rank=optimum.rank,
        observations=given.observations,
        fitted=outcome.means,
        describe=outcome.describe,
        curve=None,
        backend="compiled",
        method=method if optimum.residuals is None else "least squares",
        evaluations=optimum.passes,
        notes=(*given.observations.notes, *regression_notes(outcome, given.labels)),
        converged=not optimum.failure,
        outcome=outcome,
        root=root,
        robust=robust,
        null=outcome.null,
        likelihood=outcome.loglik,
    )


def _covariance(root: Array, errors: Array) -> Array:
    matrix, unknown = root @ root.T, np.flatnonzero(~np.isfinite(errors))
    matrix[unknown] = matrix[:, unknown] = math.nan
    matrix[unknown, unknown] = errors[unknown]
    return matrix


def _explanation(given: Tabulated, optimum: Optimum) -> str:
    model, problem = given.model, given.model.problem()
    size = abs(problem.eta(optimum.coefficients))
    # A link such as log is at a limit far from zero, and one such as inverse at zero itself.
    far = (size > 20 if problem.law.unit else size < 1e-8 * size.max()) & model.used()
    where = f" The mean runs to its limit at {given.labels.rows(far)}." if far.any() else ""
    return (
        f"No maximum was found for the {model.family.name} family with the {model.link.name} link: "
        f"{optimum.failure}.{where} The link may not suit these data, so try another."
    )
