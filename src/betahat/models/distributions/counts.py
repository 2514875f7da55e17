"""The distributions of counts. They are named in lower case, as formulas name them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy import special

from betahat.core.values import Array
from betahat.models.distributions.density import (
    POSITIVE,
    UNIT,
    Distribution,
    Faults,
    Guess,
    Tails,
    log_power,
    one_of,
)

#: Past this many bits, doubles do not hold every whole number.
_MOST_BITS = 52


class _Count(Distribution):
    support, discrete = POSITIVE, True

    @classmethod
    def impossible(cls, y: Array, known: Mapping[str, Any]) -> Faults:
        yield (y < 0) | (y != np.rint(y)), "a whole number, 0 or more"

    def quantile(self, probability: Any) -> Any:
        """Bracket the count and then halve, which takes a few steps where a real value takes 63."""
        target, bits = np.log(probability), 0
        while bits < _MOST_BITS and (self.logcdf(2.0**bits - 1) < target).any():
            bits += 4
        if bits >= _MOST_BITS:
            return super().quantile(probability)
        count = 0 * np.exp(self.logcdf(0.0) + target)  # NaN for a bad argument
        for step in 2.0 ** np.arange(bits)[::-1]:
            count = count + step * (self.logcdf(count + step - 1) < target)
        return count


class poisson(_Count):
    """The Poisson distribution. In a formula its mean may also be called `lambda`."""

    ranges: ClassVar = {"mu": POSITIVE}
    mu: Any

    def __init__(self, mu: Any) -> None:
        super().__init__(mu=mu)

    def centre(self) -> Any:
        return self.mu

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Any]) -> Guess:
        return {"mu": y.mean()}

    def _log_density(self, x: Any) -> Any:
        return log_power(x, self.mu) - self.mu - special.gammaln(x + 1)

    def _log_tails(self, x: Any) -> Tails:
        return np.log(special.gammaincc(x + 1, self.mu)), np.log(special.gammainc(x + 1, self.mu))


class binomial(_Count):
    """The number of successes in `size` trials."""

    ranges: ClassVar = {"size": POSITIVE, "prob": UNIT}
    size: Any
    prob: Any

    def __init__(self, size: Any, prob: Any) -> None:
        super().__init__(size=size, prob=prob)
        self.support = 0.0, self.size

    def centre(self) -> Any:
        return self.size * self.prob

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Any]) -> Guess:
        size = np.mean(known.get("size", 2 * y.max() + 1))
        return {"size": size, "prob": (y.sum() + 0.5) / (size * len(y) + 1)}

    @classmethod
    def impossible(cls, y: Array, known: Mapping[str, Any]) -> Faults:
        yield from super().impossible(y, known)
        yield y > known.get("size", np.inf), "at most the number of trials"

    def _log_density(self, x: Any) -> Any:
        failures = self.size - x
        ways = (
            special.gammaln(self.size + 1) - special.gammaln(x + 1) - special.gammaln(failures + 1)
        )
        return log_power(x, self.prob) + special.xlog1py(failures, -self.prob) + ways

    def _log_tails(self, x: Any) -> Tails:
        below = special.betainc(self.size - x, x + 1, 1 - self.prob)
        return np.log(below), np.log(special.betainc(x + 1, self.size - x, self.prob))


class bernoulli(binomial):
    """One trial, which is 1 with probability `prob` and otherwise 0."""

    def __init__(self, prob: Any) -> None:
        super().__init__(1, prob)
        del self.arguments["size"]

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Any]) -> Guess:
        return super().guess(y, {"size": 1})

    @classmethod
    def impossible(cls, y: Array, known: Mapping[str, Any]) -> Faults:
        yield (y != 0) & (y != 1), "0 or 1"

    def _log_density(self, x: Any) -> Any:
        return np.log(np.where(x == 1, self.prob, 1 - self.prob))


class nbinom(_Count):
    """The negative binomial, with the arguments of R's dnbinom: `size`, and `prob` or `mu`."""

    ranges: ClassVar = {"size": POSITIVE, "prob": UNIT, "mu": POSITIVE}
    size: Any
    mu: Any

    def __init__(self, size: Any, prob: Any = None, *, mu: Any = None) -> None:
        super().__init__(size=size, **one_of("the negative binomial", None, prob=prob, mu=mu))
        if mu is None:
            self.mu = self.size * (1 / self.arguments["prob"] - 1)

    def centre(self) -> Any:
        return self.mu

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Any]) -> Guess:
        mean = y.mean()
        size = np.mean(known.get("size", mean**2 / max(y.var() - mean, mean / 10)))
        return {"size": size, "mu": mean, "prob": size / (size + mean)}

    def _log_density(self, x: Any) -> Any:
        size, ratio = self.size, self.mu / self.size
        ways = special.gammaln(x + size) - special.gammaln(size) - special.gammaln(x + 1)
        return ways + log_power(x, ratio) - (x + size) * np.log1p(ratio)

    def _log_tails(self, x: Any) -> Tails:
        size, total = self.size, self.size + self.mu
        below = special.betainc(size, x + 1, size / total)
        return np.log(below), np.log(special.betainc(x + 1, size, self.mu / total))


class negative_binomial(nbinom):
    """The negative binomial as R's fitdistr has it: mean `mu`, and variance mu + mu^2 / size."""

    def __init__(self, size: Any, mu: Any = None, *, prob: Any = None) -> None:
        super().__init__(size, prob, mu=mu)
