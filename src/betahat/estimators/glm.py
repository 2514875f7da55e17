"""`glm`: generalised linear models, written as in R."""

from __future__ import annotations

from typing import Any

from betahat.estimators.regression import regress
from betahat.models.regression.families import Family, family_named
from betahat.models.regression.links import Link, link_named
from betahat.models.regression.rows import Options
from betahat.results.regression import Regression


def glm(
    formula: Any,
    data: Any = None,
    family: str | Family = "gaussian",
    *,
    link: str | Link | None = None,
    weights: Any = None,
    offset: Any = None,
    variance: str | None = None,
    theta: float | None = None,
    robust: bool | str | None = None,
    cluster: Any = None,
    firth: bool = False,
) -> Regression:
    """Fit a generalised linear model by maximum likelihood, and name its coefficients as R does.

    No start is needed. If the data are separated, the coefficients concerned are infinite and a
    warning names them.

    Args:
        formula, data, offset, robust, cluster: as for `lm`.
        family: gaussian, binomial, poisson, Gamma, inverse.gaussian, quasi, quasibinomial,
            quasipoisson, negative.binomial, or a `Family`.
        link: logit, probit, cauchit, cloglog, log, identity, sqrt, inverse, 1/mu^2, a power such as
            "power(1/3)", or a `Link`. The default is R's for the family.
        weights: prior weights. For a binomial proportion, the numbers of trials.
        variance: of the quasi family: "constant", "mu(1-mu)", "mu", "mu^2" or "mu^3".
        theta: of the negative binomial family, if it is not to be estimated.
        firth: penalise the likelihood as Firth (1993) does, which keeps every estimate finite.

    Raises:
        InputError: if the formula or the data cannot be used.
        ConvergenceError: if the likelihood has no maximum that can be found.
    """
    chosen = family_named(family, variance, theta)
    options = Options(weights, offset, cluster, chosen, link_named(link or chosen.link))
    return regress("glm", formula, data, options, robust, firth=bool(firth))
