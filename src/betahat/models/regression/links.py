"""The links of generalised linear models, under R's names."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.formulas.functions import special

Function = Callable[..., Any]

_POWER = re.compile(r"(?:power\(|mu\^\(?)(\d*\.?\d+)(?:/([1-9]\d*))?\)?")


@dataclass(frozen=True, eq=False)
class Link:
    """How the mean depends on the linear predictor eta. Write it in NumPy; betahat differentiates.

    Attributes:
        function: eta, given the mean. It must be monotone.
        inverse: the mean, given eta.
        means: the least and greatest that `inverse` gives.
        logs: log(mean) and log(1 - mean), given eta, if they can be had more exactly than by
            taking logs. The binomial family then keeps its digits where a mean rounds to 1.
    """

    name: str
    function: Function
    inverse: Function
    means: tuple[float, float] = (-math.inf, math.inf)
    logs: Callable[[Any], tuple[Any, Any]] | None = None

    @property
    def built_in(self) -> bool:
        return _LINKS.get(self.name) is self

    def log_means(self, eta: Any) -> tuple[Any, Any]:
        """Return log(mean) and log(1 - mean)."""
        if self.logs:
            return self.logs(eta)
        mean = self.inverse(eta)
        return np.log(mean), np.log1p(-mean)


def _by_symmetry(eta: Any, log_lesser: Any, log_greater: Any) -> tuple[Any, Any]:
    below = eta < 0
    return np.where(below, log_lesser, log_greater), np.where(below, log_greater, log_lesser)


def _logistic(eta: Any) -> Any:
    small = np.exp(-abs(eta))
    return np.where(eta < 0, small, 1) / (1 + small)


def _logit_logs(eta: Any) -> tuple[Any, Any]:
    log_greater = -np.log1p(np.exp(-abs(eta)))
    return _by_symmetry(eta, log_greater - abs(eta), log_greater)


def _special(name: str) -> Function:
    return lambda x: special(name)(x)  # so that SciPy is imported on first use


def _probit_logs(eta: Any) -> tuple[Any, Any]:
    log_lesser = np.log(_special("erfcx")(abs(eta) / math.sqrt(2)) / 2) - eta * eta / 2
    return _by_symmetry(eta, log_lesser, np.log1p(-np.exp(log_lesser)))


def _cloglog_mean(eta: Any) -> Any:
    return -np.expm1(-np.exp(eta))


def _cauchy_quantile(mu: Any) -> Any:
    return np.where(abs(mu - 0.5) < 0.5, np.tan(np.pi * (mu - 0.5)), (mu - 0.5) * math.inf)


_SHARES, _POSITIVE = (0.0, 1.0), (0.0, math.inf)
_LINKS = {
    link.name: link
    for link in (
        Link("identity", lambda mu: mu, lambda eta: eta),
        Link("log", np.log, np.exp, _POSITIVE, lambda eta: (eta, np.log(-np.expm1(eta)))),
        Link("sqrt", np.sqrt, np.square, _POSITIVE),
        Link("inverse", lambda mu: 1 / mu, lambda eta: 1 / eta),
        Link("1/mu^2", lambda mu: 1 / mu**2, lambda eta: 1 / np.sqrt(eta), _POSITIVE),
        Link("logit", lambda mu: np.log(mu / (1 - mu)), _logistic, _SHARES, _logit_logs),
        Link("probit", _special("ndtri"), _special("ndtr"), _SHARES, _probit_logs),
        Link("cauchit", _cauchy_quantile, lambda eta: 0.5 + np.arctan(eta) / np.pi, _SHARES),
        Link(
            "cloglog",
            lambda mu: np.log(-np.log1p(-mu)),
            _cloglog_mean,
            _SHARES,
            lambda eta: (np.log(_cloglog_mean(eta)), -np.exp(eta)),
        ),
    )
}


def link_named(name: str | Link) -> Link:
    """Return one of R's links, such as "probit" or "power(1/3)"."""
    if isinstance(name, Link):
        return name
    key = "".join(str(name).lower().split())
    if key not in _LINKS and (match := _POWER.fullmatch(key)):
        power = float(match[1]) / float(match[2] or 1)
        if power in (0, 1):
            return _LINKS["identity" if power else "log"]
        _LINKS[key] = Link(key, lambda mu: mu**power, lambda eta: eta ** (1 / power), _POSITIVE)
    if key not in _LINKS:
        known = [*(each for each in _LINKS if not _POWER.fullmatch(each)), "power(1/3)"]
        raise InputError(f"link is {name!r}, but the links are {listing(known, 10)}.")
    return _LINKS[key]
