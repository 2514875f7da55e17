"""The families of generalised linear models, under R's names.

The deviances are those of McCullagh and Nelder, *Generalized Linear Models* (1989), section 2.3.
"""

from __future__ import annotations

import math
import re
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.values import Array
from betahat.models.regression.links import Function, Link

_POSITIVE = (0.0, math.inf)


class Sample(NamedTuple):
    """The rows that were fitted. With cbind(), `weights` are `trials` times the user's weights."""

    y: Array
    mean: Array
    weights: Array
    trials: Array
    deviance: float


def _as_observed(y: Array, weight: Any) -> Array:
    return y


@dataclass(frozen=True, eq=False)
class Family:
    """How a response scatters about its mean mu. Write it in NumPy; betahat differentiates.

    Attributes:
        variance: of mu, at a dispersion of 1.
        deviance: of y and mu, for one row.
        link: the default.
        means: the least and greatest values of mu, and so of y.
        known_dispersion: whether it is 1, and not estimated.
        log_density: of y, mu and the dispersion. Without it there is no log-likelihood or AIC.
        start: turns y and its weight into a mean that is near y and inside the limits.
        canonical: the link for which the observed and the expected information are the same.
        theta: of the negative binomial family.
    """

    name: str
    variance: Function
    deviance: Function
    _: KW_ONLY
    link: str | Link = "identity"
    means: tuple[float, float] = (-math.inf, math.inf)
    known_dispersion: bool = False
    log_density: Function | None = None
    start: Function = _as_observed
    canonical: str = ""
    theta: float | None = None

    @property
    def built_in(self) -> bool:
        return _FAMILIES.get(self.name) is self or isinstance(self, NegativeBinomial)

    def deviance_at(self, y: Any, eta: Any, link: Link) -> Any:
        return self.deviance(y, link.inverse(eta))

    def variance_at(self, eta: Any, link: Link) -> Any:
        return self.variance(link.inverse(eta))

    def loglik(self, rows: Sample) -> float:
        """Return the log-likelihood. As in R, an unknown dispersion is the mean deviance here."""
        if self.log_density is None:
            return math.nan
        dispersion = 1.0 if self.known_dispersion else rows.deviance / rows.weights.sum()
        return float(rows.weights @ self.log_density(rows.y, rows.mean, dispersion))


class _Gaussian(Family):
    """Weights are precisions, and not numbers of copies."""

    def loglik(self, rows: Sample) -> float:
        count = len(rows.y)
        spread = count * (1 + np.log(2 * math.pi * rows.deviance / count))
        return float(np.log(rows.weights).sum() - spread) / 2


class Binomial(Family):
    """The response is the share of successes, and its weight is the number of trials."""

    def deviance_at(self, y: Any, eta: Any, link: Link) -> Any:
        return _binomial_deviance(y, *link.log_means(eta))

    def variance_at(self, eta: Any, link: Link) -> Any:
        log_mean, log_rest = link.log_means(eta)
        return np.exp(log_mean + log_rest)

    def loglik(self, rows: Sample) -> float:
        if not self.known_dispersion:
            return math.nan
        trials = rows.trials if (rows.trials > 1).any() else rows.weights
        if (trials == 1).all() and ((rows.y == 0) | (rows.y == 1)).all():
            return -rows.deviance / 2  # a perfect fit would have a likelihood of 1
        n, k = np.rint(trials), np.rint(trials * rows.y)
        ways = _gammaln(n + 1) - _gammaln(k + 1) - _gammaln(n - k + 1)
        # Whole counts can go by the deviance, which has the digits that a mean near 1 has lost.
        whole = abs(k - trials * rows.y).max() < 1e-9 and (n == trials).all()
        mean, shortfall = (rows.y, rows.deviance / 2) if whole else (rows.mean, 0.0)
        chances = _times(k, np.log(mean)) + _times(n - k, np.log1p(-mean))
        return float(rows.weights / trials @ (ways + chances)) - shortfall


class NegativeBinomial(Family):
    """Made by `negative_binomial`."""


def _gammaln(x: Any) -> Any:
    from scipy.special import gammaln  # too slow to import for every fit

    return gammaln(x)


def _times(count: Any, log: Any) -> Any:
    """Multiply, taking 0 log 0 to be 0."""
    return np.where(count > 0, count * log, 0)


def _log_of(count: Any, value: Any) -> Any:
    """Return log(value), or 0 if there is no count. Machine code is slow to take the log of 0."""
    return np.log(np.where(count > 0, value, 1))


def _binomial_deviance(y: Any, log_mean: Any, log_rest: Any) -> Any:
    rest = 1 - y
    return 2 * (_times(y, _log_of(y, y) - log_mean) + _times(rest, _log_of(rest, rest) - log_rest))


def _poisson_density(y: Any, mu: Any, _: float) -> Any:
    return _times(y, np.log(mu)) - mu - _gammaln(y + 1)


def _gamma_density(y: Any, mu: Any, dispersion: float) -> Any:
    ratio = y / (mu * dispersion)
    return np.log(ratio) / dispersion - ratio - np.log(y) - _gammaln(1 / dispersion)


def _wald_deviance(y: Any, mu: Any) -> Any:
    return np.square(y / mu - 1) / y


def _wald_density(y: Any, mu: Any, dispersion: float) -> Any:
    return -(np.log(2 * math.pi * dispersion * y**3) + _wald_deviance(y, mu) / dispersion) / 2


def negative_binomial(theta: Any, *, known_dispersion: bool = True) -> Family:
    """Return the family whose variance is mu + mu^2 / theta."""

    def deviance(y: Any, mu: Any) -> Any:
        return 2 * (y * _log_of(y, y / mu) - (y + theta) * np.log1p((y - mu) / (mu + theta)))

    def log_density(y: Any, mu: Any, _: float) -> Any:
        from scipy.special import betaln

        ways = -np.log(y + theta) - betaln(theta, y + 1)
        return ways - theta * np.log1p(mu / theta) + _times(y, np.log(mu / (mu + theta)))

    return NegativeBinomial(
        "negative.binomial",
        lambda mu: mu + mu * mu / theta,
        deviance,
        link="log",
        means=_POSITIVE,
        known_dispersion=known_dispersion,
        log_density=log_density,
        start=POISSON.start,
        theta=theta,
    )


GAUSSIAN = _Gaussian("gaussian", lambda mu: 1.0, lambda y, mu: (y - mu) ** 2, canonical="identity")
POISSON = Family(
    "poisson",
    lambda mu: mu,
    lambda y, mu: 2 * (y * _log_of(y, y / mu) - (y - mu)),
    link="log",
    means=_POSITIVE,
    known_dispersion=True,
    log_density=_poisson_density,
    start=lambda y, weight: y + 0.1,
    canonical="log",
)
_BINOMIAL = Binomial(
    "binomial",
    lambda mu: mu * (1 - mu),
    lambda y, mu: _binomial_deviance(y, np.log(mu), np.log1p(-mu)),
    link="logit",
    means=(0.0, 1.0),
    known_dispersion=True,
    start=lambda y, weight: (weight * y + 0.5) / (weight + 1),
    canonical="logit",
)
_GAMMA = Family(
    "Gamma",
    np.square,
    lambda y, mu: 2 * ((y - mu) / mu - np.log(y / mu)),
    link="inverse",
    means=_POSITIVE,
    log_density=_gamma_density,
    canonical="inverse",
)
_WALD = Family(
    "inverse.gaussian",
    lambda mu: mu**3,
    _wald_deviance,
    link="1/mu^2",
    means=_POSITIVE,
    log_density=_wald_density,
    canonical="1/mu^2",
)


def _quasi(variance: str, like: Family, **changes: Any) -> Family:
    kind = Binomial if isinstance(like, Binomial) else Family
    kept = {key: getattr(like, key) for key in ("deviance", "means", "start", "canonical")}
    return kind(f"quasi({variance})", like.variance, **(kept | changes))


_VARIANCES = {
    "constant": _quasi("constant", GAUSSIAN),
    "mu(1-mu)": _quasi("mu(1-mu)", _BINOMIAL),
    "mu": _quasi("mu", POISSON),
    # R lets y be zero here, and leaves the infinite term log(y) out of its deviance.
    "mu^2": _quasi(
        "mu^2",
        _GAMMA,
        deviance=lambda y, mu: 2 * ((y - mu) / mu - np.log(np.where(y > 0, y, 1) / mu)),
        start=lambda y, weight: np.where(y > 0, y, 0.1),
    ),
    "mu^3": _quasi("mu^3", _WALD),
}
_NAMED = (
    GAUSSIAN,
    _BINOMIAL,
    POISSON,
    _GAMMA,
    _WALD,
    replace(_BINOMIAL, name="quasibinomial", known_dispersion=False),
    replace(POISSON, name="quasipoisson", known_dispersion=False, log_density=None),
)
_FAMILIES = {family.name: family for family in (*_NAMED, *_VARIANCES.values())}
_SPELLINGS = {name.lower().replace(".", ""): family for name, family in _FAMILIES.items()}


def family_named(name: str | Family, variance: str | None = None, theta: Any = None) -> Family:
    """Return one of R's families. A negative binomial one with no theta has NaN in its place."""
    key = "" if isinstance(name, Family) else "".join(filter(str.isalnum, str(name).lower()))
    if variance is not None and key != "quasi":
        raise InputError('variance belongs to family="quasi". Each other family has its own.')
    if theta is not None and key != "negativebinomial":
        raise InputError('theta belongs to family="negative.binomial".')
    if isinstance(name, Family):
        return name
    if key == "negativebinomial":
        if theta is not None and not (isinstance(theta, Real) and 0 < float(theta) < math.inf):
            raise InputError(f"theta is {theta!r}, but it must be a positive number.")
        # With theta given, R's glm estimates a dispersion too.
        return negative_binomial(float(theta or math.nan), known_dispersion=theta is None)
    if key == "quasi":
        form = re.sub(r"[\s*]", "", str(variance or "constant").lower().replace("**", "^"))
        if form not in _VARIANCES:
            raise InputError(f"variance is {variance!r}, but it may be {listing(_VARIANCES)}.")
        return _VARIANCES[form]
    if found := _SPELLINGS.get(key) or _FAMILIES.get(name):
        return found
    known = [*(family.name for family in _NAMED), "quasi", "negative.binomial"]
    raise InputError(
        f"family is {name!r}, but the families are {listing(known, 9)}. Give a link apart, as in "
        'family="binomial", link="probit".'
    )
