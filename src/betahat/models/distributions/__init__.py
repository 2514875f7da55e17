"""Distributions under R's names and arguments, for likelihoods and for priors.

    def loglik(x, shape, rate):
        return bh.distributions.gamma(shape, rate).logpdf(x)

Each has `logpdf`, `logcdf` and `logsf`, their exponentials `pdf`, `cdf` and `sf`, and `truncated`.
"""

from betahat.models.distributions.continuous import (
    beta,
    exponential,
    gamma,
    lognormal,
    uniform,
    weibull,
)
from betahat.models.distributions.counts import (
    bernoulli,
    binomial,
    nbinom,
    negative_binomial,
    poisson,
)
from betahat.models.distributions.density import Distribution
from betahat.models.distributions.location_scale import (
    cauchy,
    gev,
    gumbel,
    logistic,
    normal,
    student_t,
)

__all__ = [
    "Distribution",
    "bernoulli",
    "beta",
    "binomial",
    "cauchy",
    "exponential",
    "gamma",
    "gev",
    "gumbel",
    "logistic",
    "lognormal",
    "nbinom",
    "negative_binomial",
    "normal",
    "poisson",
    "student_t",
    "uniform",
    "weibull",
]
