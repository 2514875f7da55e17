"""The distributions that shift and stretch a standard form, named as formulas name them."""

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
    Distribution,
    Guess,
    Tails,
    log_complement,
)

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class _LocationScale(Distribution):
    """(x - location) / scale has a standard form, which is what the subclasses give."""

    ranges: ClassVar = {"location": REAL, "scale": POSITIVE}
    location: Any
    scale: Any
    #: The median of the standard form, and the distance between its quartiles.
    _median, _spread = 0.0, 2.0
    _standard_arguments: ClassVar = {"location": 0, "scale": 1}

    def __init__(self, location: Any = 0, scale: Any = 1) -> None:
        super().__init__(location=location, scale=scale)

    def centre(self) -> Any:
        return self.location

    def quantile(self, probability: Any) -> Any:
        """One search, on the standard form, serves every location and scale."""
        standard = type(self)(**self.arguments | self._standard_arguments)
        stretch = np.where(self.scale > 0, self.scale, math.nan)
        return self.location + stretch * Distribution.quantile(standard, probability)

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
    _standard_arguments: ClassVar = {"mean": 0, "sd": 1}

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
