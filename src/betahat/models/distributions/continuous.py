"""The continuous distributions of positive or bounded values, named as formulas name them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy import special

from betahat.core.values import Array
from betahat.models.distributions.density import (
    POSITIVE,
    REAL,
    UNIT,
    Distribution,
    Faults,
    Guess,
    Tails,
    log_complement,
    log_power,
    one_of,
    where,
)
from betahat.models.distributions.location_scale import normal


class lognormal(Distribution):
    """The distribution whose logarithm is normal."""

    ranges: ClassVar = {"meanlog": REAL, "sdlog": POSITIVE}
    support = POSITIVE

    def __init__(self, meanlog: Any = 0, sdlog: Any = 1) -> None:
        super().__init__(meanlog=meanlog, sdlog=sdlog)
        self._normal = normal(meanlog, sdlog)

    def centre(self) -> Any:
        return np.exp(self._normal.location + self._normal.scale**2 / 2)

    def quantile(self, probability: Any) -> Any:
        return np.exp(self._normal.quantile(probability))

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Any]) -> Guess:
        return {"meanlog": np.log(y).mean(), "sdlog": np.log(y).std()}

    def _log_density(self, x: Any) -> Any:
        log_x = np.log(x)
        return where(x > 0, self._normal._log_density(log_x) - log_x, -math.inf)

    def _log_tails(self, x: Any) -> Tails:
        return self._normal._log_tails(np.log(x))


class gamma(Distribution):
    """The gamma distribution. Give `rate`, or its inverse `scale`."""

    ranges: ClassVar = {"shape": POSITIVE, "rate": POSITIVE, "scale": POSITIVE}
    support = POSITIVE
    shape: Any
    rate: Any

    def __init__(self, shape: Any, rate: Any = None, *, scale: Any = None) -> None:
        super().__init__(shape=shape, **one_of("gamma", 1, rate=rate, scale=scale))
        if scale is not None:
            self.rate = 1 / self.arguments["scale"]

    def centre(self) -> Any:
        return self.shape / self.rate

    def quantile(self, probability: Any) -> Any:
        return self._checked(0.0, special.gammaincinv(self.shape, probability) / self.rate)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Any]) -> Guess:
        shape = np.mean(known.get("shape", y.mean() ** 2 / y.var()))
        return {"shape": shape, "rate": shape / y.mean(), "scale": y.mean() / shape}

    def _log_density(self, x: Any) -> Any:
        constant = self.shape * np.log(self.rate) - special.gammaln(self.shape)
        return log_power(self.shape - 1, x) - self.rate * x + constant

    def _log_tails(self, x: Any) -> Tails:
        z = self.rate * x
        return np.log(special.gammainc(self.shape, z)), np.log(special.gammaincc(self.shape, z))


class exponential(gamma):
    """The exponential distribution. Give `rate`, or the mean as `scale`."""

    def __init__(self, rate: Any = None, *, scale: Any = None) -> None:
        super().__init__(1, rate, scale=scale)
        del self.arguments["shape"]

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Any]) -> Guess:
        return super().guess(y, {"shape": 1})

    @classmethod
    def impossible(cls, y: Array, known: Mapping[str, Any]) -> Faults:
        yield y < 0, "at least 0"

    def _log_density(self, x: Any) -> Any:
        return np.log(self.rate) - self.rate * x

    def _log_tails(self, x: Any) -> Tails:
        return log_complement(-self.rate * x), -self.rate * x


class weibull(Distribution):
    """The Weibull distribution."""

    ranges: ClassVar = {"shape": POSITIVE, "scale": POSITIVE}
    support = POSITIVE
    shape: Any
    scale: Any

    def __init__(self, shape: Any, scale: Any = 1) -> None:
        super().__init__(shape=shape, scale=scale)

    def centre(self) -> Any:
        return self.scale * special.gamma(1 + 1 / self.shape)

    def quantile(self, probability: Any) -> Any:
        return self._checked(
            0.0, self.scale * exponential().quantile(probability) ** (1 / self.shape)
        )

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Any]) -> Guess:
        logs = np.log(y[y > 0])
        shape = math.pi / math.sqrt(6) / logs.std()
        return {"shape": shape, "scale": np.exp(logs.mean() + np.euler_gamma / shape)}

    def _hazard(self, x: Any) -> Any:
        """(x / scale)^shape, with the logarithm of the data taken once."""
        return np.exp(self.shape * (np.log(x) - np.log(self.scale)))

    def _log_density(self, x: Any) -> Any:
        constant = np.log(self.shape) - self.shape * np.log(self.scale)
        return log_power(self.shape - 1, x) - self._hazard(x) + constant

    def _log_tails(self, x: Any) -> Tails:
        hazard = self._hazard(x)
        return log_complement(-hazard), -hazard


class beta(Distribution):
    """The beta distribution."""

    ranges: ClassVar = {"shape1": POSITIVE, "shape2": POSITIVE}
    support = UNIT
    shape1: Any
    shape2: Any

    def __init__(self, shape1: Any, shape2: Any) -> None:
        super().__init__(shape1=shape1, shape2=shape2)

    def centre(self) -> Any:
        return self.shape1 / (self.shape1 + self.shape2)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Any]) -> Guess:
        total = y.mean() * (1 - y.mean()) / y.var() - 1
        return {"shape1": y.mean() * total, "shape2": (1 - y.mean()) * total}

    def _log_density(self, x: Any) -> Any:
        a, b = self.shape1, self.shape2
        return log_power(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)

    def _log_tails(self, x: Any) -> Tails:
        a, b = self.shape1, self.shape2
        return np.log(special.betainc(a, b, x)), np.log(special.betainc(b, a, 1 - x))


class uniform(Distribution):
    """The uniform distribution, for priors."""

    ranges: ClassVar = {"min": REAL, "max": REAL}

    def __init__(self, min: Any = 0, max: Any = 1) -> None:
        super().__init__(min=min, max=max)
        self.support = self.arguments["min"], self.arguments["max"]

    def centre(self) -> Any:
        return (self.support[0] + self.support[1]) / 2

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Any]) -> Guess:
        return {"min": y.min(), "max": y.max()}

    def _log_density(self, x: Any) -> Any:
        return 0 * x - np.log(self.support[1] - self.support[0])

    def _log_tails(self, x: Any) -> Tails:
        low, high = self.support
        return np.log((x - low) / (high - low)), np.log((high - x) / (high - low))
