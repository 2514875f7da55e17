"""The continuous distributions. They are named in lower case, as formulas name them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy import special

from betahat.core.values import Array
from betahat.models.density import (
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

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class _LocationScale(Distribution):
    """(x - location) / scale has a standard form, which is what the subclasses give."""

    ranges: ClassVar = {"location": REAL, "scale": POSITIVE}
    location: Any
    scale: Any
    #: The median of the standard form, and the distance between its quartiles.
    _median, _spread = 0.0, 2.0

    def __init__(self, location: Any = 0, scale: Any = 1) -> None:
        super().__init__(location=location, scale=scale)

    def centre(self) -> Any:
        return self.location

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Any]) -> Guess:
        low, median, high = np.quantile(y, [0.25, 0.5, 0.75])
        scale = (high - low) / cls._spread or y.std()
        return {"location": median - cls._median * scale, "scale": scale, "df": 5, "shape": 0.01}

    def _log_density(self, x: Any) -> Any:
        return self._standard((x - self.location) * (1 / self.scale)) - np.log(self.scale)

    def _log_tails(self, x: Any) -> Tails:
        return self._standard_tails((x - self.location) / self.scale)

    def _standard(self, z: Any) -> Any:
        raise NotImplementedError

    def _standard_tails(self, z: Any) -> Tails:
        raise NotImplementedError


class normal(_LocationScale):
    """The normal distribution."""

    ranges: ClassVar = {"mean": REAL, "sd": POSITIVE}

    def __init__(self, mean: Any = 0, sd: Any = 1) -> None:
        Distribution.__init__(self, mean=mean, sd=sd)
        self.location, self.scale = self.arguments.values()

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Any]) -> Guess:
        return {"mean": y.mean(), "sd": y.std()}

    def _standard(self, z: Any) -> Any:
        return -0.5 * z**2 - _LOG_ROOT_TWO_PI

    def _standard_tails(self, z: Any) -> Tails:
        return special.log_ndtr(z), special.log_ndtr(-z)


class cauchy(_LocationScale):
    """The Cauchy, Lorentz or Breit-Wigner distribution. `scale` is the half width."""

    def _standard(self, z: Any) -> Any:
        return -np.log1p(z**2) - math.log(math.pi)

    def _standard_tails(self, z: Any) -> Tails:
        return np.log(np.arctan2(1, -z) / math.pi), np.log(np.arctan2(1, z) / math.pi)


class logistic(_LocationScale):
    """The logistic distribution."""

    def _standard(self, z: Any) -> Any:
        return -abs(z) - 2 * np.log1p(np.exp(-abs(z)))

    def _standard_tails(self, z: Any) -> Tails:
        return special.log_expit(z), special.log_expit(-z)


class student_t(_LocationScale):
    """Student's t, shifted and scaled."""

    ranges: ClassVar = {"df": POSITIVE, **_LocationScale.ranges}
    df: Any
    _spread = 1.45

    def __init__(self, df: Any, location: Any = 0, scale: Any = 1) -> None:
        Distribution.__init__(self, df=df, location=location, scale=scale)

    def _standard(self, z: Any) -> Any:
        df = self.df
        constant = np.log(df) / 2 + special.betaln(df / 2, 0.5)
        return -(df + 1) / 2 * np.log1p(z**2 * (1 / df)) - constant

    def _standard_tails(self, z: Any) -> Tails:
        df, size = self.df, abs(z)
        near = (1 - special.betainc(0.5, df / 2, z**2 / (df + z**2))) / 2
        far = special.betainc(df / 2, 0.5, df / (df + z**2)) / 2
        # Both forms have an infinite slope in z^2 at 0, which the tangent there avoids.
        near = np.where(size < 1e-6, 0.5 - size * np.exp(self._standard(0.0)), near)
        tail = np.where(size < 1, near, far)
        small, large = np.log(tail), np.log1p(-tail)
        return np.where(z < 0, small, large), np.where(z < 0, large, small)


class gumbel(_LocationScale):
    """The extreme value distribution of type I, for maxima."""

    _median, _spread = 0.367, 1.573

    def centre(self) -> Any:
        return self.location + np.euler_gamma * self.scale

    def _standard(self, z: Any) -> Any:
        return -z - np.exp(-z)

    def _standard_tails(self, z: Any) -> Tails:
        return -np.exp(-z), log_complement(-np.exp(-z))


class gev(gumbel):
    """The generalised extreme value distribution. A positive shape is a heavy upper tail.

    That is the sign of R's evd and of Coles (2001). SciPy's `genextreme` has the opposite one.
    """

    ranges: ClassVar = {**_LocationScale.ranges, "shape": REAL}
    shape: Any

    def __init__(self, location: Any = 0, scale: Any = 1, shape: Any = 0) -> None:
        Distribution.__init__(self, location=location, scale=scale, shape=shape)

    def centre(self) -> Any:
        exponent = -self.shape * math.log(math.log(2))
        return self.location - self.scale * math.log(math.log(2)) * special.exprel(exponent)

    def _reduced(self, z: Any) -> Any:
        """log(1 + shape z) / shape, which is a Gumbel variate. The series is smooth at shape 0."""
        u = self.shape * z
        series = np.polyval([(-1) ** k / (k + 1) for k in reversed(range(8))], u)
        return np.where(abs(u) < 0.01, z * series, np.log1p(np.maximum(u, -1)) / self.shape)

    def _standard(self, z: Any) -> Any:
        w = self._reduced(z)
        return np.where(np.isinf(w), -math.inf, super()._standard(w) - self.shape * w)

    def _standard_tails(self, z: Any) -> Tails:
        return super()._standard_tails(self._reduced(z))


class lognormal(Distribution):
    """The distribution whose logarithm is normal."""

    ranges: ClassVar = {"meanlog": REAL, "sdlog": POSITIVE}
    support = POSITIVE

    def __init__(self, meanlog: Any = 0, sdlog: Any = 1) -> None:
        super().__init__(meanlog=meanlog, sdlog=sdlog)
        self._normal = normal(meanlog, sdlog)

    def centre(self) -> Any:
        return np.exp(self._normal.location + self._normal.scale**2 / 2)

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
