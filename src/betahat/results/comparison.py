"""`compare`: which of several fits to the same data is to be preferred."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtrc, fdtrc

from betahat.core.errors import InputError
from betahat.core.notes import Note, warn
from betahat.core.records import Report
from betahat.core.values import Array
from betahat.inference.estimate import Estimate
from betahat.inference.squares.adjusted import POISSON
from betahat.results.fit import Fit
from betahat.results.reported import Reported

if TYPE_CHECKING:
    from pandas import DataFrame

_F, _RATIO = "F", "likelihood ratio"


def compare(*fits: Any, **named: Fit) -> Comparison:
    """Compare fits to the same data by AIC, and test each against the next smaller one.

    Give the fits one by one, as a list, or by name: `compare(one_peak=a, two_peaks=b)`. The test
    is by F if the noise level was estimated, and by likelihood ratio if not. It holds only if the
    smaller model is a special case of the larger. AIC needs no such thing.
    """
    given = fits[0] if len(fits) == 1 and isinstance(fits[0], Mapping | list | tuple) else fits
    if not isinstance(given, Mapping):
        given = {f"fit {i}": fit for i, fit in enumerate(given, 1)}
    every = {**given, **named}
    if len(every) < 2 or not all(isinstance(fit, Fit) for fit in every.values()):
        raise InputError("compare takes two or more fits.")
    estimates = {str(name): fit._estimate for name, fit in every.items()}
    _check(estimates)
    comparison = Comparison(dict(sorted(estimates.items(), key=lambda item: -item[1].dof)))
    warn(comparison.notes)
    return comparison


def _check(estimates: dict[str, Estimate]) -> None:
    for name, estimate in estimates.items():
        if not estimate.converged:
            raise InputError(f"{name} did not converge, so it cannot be compared.")
        if estimate.misfit_kind() is None:
            raise InputError(f"{name} has a robust loss, so it has no likelihood to compare.")
        estimate.fitted()  # which checks that the data are unchanged
    for (first, a), (second, b) in pairwise((n, e.observations) for n, e in estimates.items()):
        if a.nobs != b.nobs:
            raise InputError(
                f"{first} used {a.nobs:,} rows and {second} {b.nobs:,}. Fits can be compared only "
                "on the same data: leave out the rows that either lacks."
            )
        if a.y.size and b.y.size and not _alike(a.y[a.used], b.y[b.used]):
            raise InputError(
                f"{first} and {second} have different responses. Fits can be compared only on the "
                "same data, on the same scale."
            )


class Comparison(Reported):
    """Fits in order of size. Printing it gives its report.

    Attributes:
        aic, weights: by name. Akaike's weights are the models' shares of the evidence.
        best: the name of the fit with the lowest AIC, or None if there is no likelihood.
        test: "F", "likelihood ratio", or None if the fits differ in their errors.
        statistic, p: of the largest fit against the next. `to_frame` has those of every step.
    """

    def __init__(self, estimates: dict[str, Estimate]) -> None:
        self.names, fits = tuple(estimates), list(estimates.values())
        self._models = [fit.describe().model for fit in fits]
        self.test = _suitable_test(fits)
        self.notes: tuple[Note, ...] = ()
        steps = [self._step(*pair, fits[-1]) for pair in pairwise(estimates.items())]
        self.statistic, self.p = steps[-1]
        aic = np.array([fit.aic() for fit in fits])
        with np.errstate(all="ignore"):
            lowest = np.fmin.reduce(aic)  # which is minus infinity for an exact fit
            delta = np.where(aic == lowest, 0, aic - lowest)
            weights = np.exp(-delta / 2) / np.nansum(np.exp(-delta / 2))
        self.aic = dict(zip(self.names, aic.tolist(), strict=True))
        self.weights = dict(zip(self.names, weights.tolist(), strict=True))
        self.best = None if np.isnan(aic).all() else self.names[np.nanargmin(aic)]
        statistics, p = np.array([(math.nan, math.nan), *steps]).T
        self._columns: dict[str, Array] = {
            "parameters": np.array([fit.rank for fit in fits]),
            "dof": np.array([fit.dof for fit in fits]),
            "rss": np.array([fit.rss for fit in fits]),
            "loglik": np.array([fit.loglik() for fit in fits]),
            "aic": aic,
            "delta_aic": delta,
            "weight": weights,
            "statistic": statistics,
            "p": p,
        }

    def _step(
        self, smaller: tuple[str, Estimate], larger: tuple[str, Estimate], largest: Estimate
    ) -> tuple[float, float]:
        """Test one fit against the next. As in R, F takes the noise level of the largest."""
        (first, a), (second, b) = smaller, larger
        extra = _size(b) - _size(a) if self.test == _RATIO else a.dof - b.dof
        if self.test is None or extra <= 0:
            return math.nan, math.nan
        with np.errstate(all="ignore"):
            if self.test == _RATIO:
                gain = 2 * (b.loglik() - a.loglik())
            else:
                gain = float(np.float64(a.rss - b.rss) / largest.noise_level() ** 2)
        if gain < -1e-6:
            message = (
                f"{second} has more parameters than {first} and yet fits worse, so there is no "
                "test: the models are not nested, or that fit is only a local optimum."
            )
            self.notes += (Note("not_nested", (first, second), message, True),)
            return math.nan, math.nan
        gain = max(gain, 0.0)
        if self.test == _RATIO:
            return gain, float(chdtrc(extra, gain))
        return gain / extra, float(fdtrc(extra, largest.dof, gain / extra))

    def to_frame(self) -> DataFrame:
        """Return a pandas frame with a row for each fit."""
        from pandas import DataFrame

        return DataFrame(self._columns, list(self.names))

    def _report(self) -> Report:
        statistic = "Chi-square" if self.test == _RATIO else "F"
        shown = {
            "Parameters": ("parameters", "d"),
            **({"Residual": ("rss", ".6g")} if self.test == _F else {"Log L": ("loglik", ".2f")}),
            "AIC": ("aic", ".2f"),
            "Delta": ("delta_aic", ".2f"),
            "Weight": ("weight", ".3f"),
            **({statistic: ("statistic", ".4g"), "p": ("p", ".2g")} if self.test else {}),
        }
        columns = [
            ["" if np.isnan(value) else format(value, style) for value in self._columns[key]]
            for key, style in shown.values()
        ]
        table = [["", *shown], *map(list, zip(self.names, *columns, strict=True))]
        test = f"{self.test}, against the row above; it holds if that model is a special case"
        foot = [("Test", test if self.test else "none, as the fits differ in their errors")]
        foot += [("Lowest AIC", self.best)] if self.best else []
        head = list(zip(self.names, self._models, strict=True))
        return Report("Comparison of fits", head, table, foot, self.notes)


def _size(fit: Estimate) -> int:
    """Return the number of parameters that the likelihood has, which AIC has counted."""
    return round(fit.aic() / 2 + fit.loglik()) if math.isfinite(fit.loglik()) else fit.rank


def _suitable_test(fits: list[Estimate]) -> str | None:
    kinds = {fit.misfit_kind() for fit in fits}
    if kinds == {POISSON}:  # their sigmas follow their means
        return _RATIO
    if not all(_have_the_same_errors(a, b) for a, b in pairwise(fits)):
        return None
    if fits[0].known_noise or kinds == {"likelihood"}:
        return _RATIO
    return _F if len(kinds) == 1 else None


def _have_the_same_errors(a: Estimate, b: Estimate) -> bool:
    ours, theirs = _errors(a), _errors(b)
    same = ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-12, 0)
    return a.known_noise == b.known_noise and bool(same)


def _errors(fit: Estimate) -> Array:
    """Return the rows' weights and any errors in x, in an order that does not depend on theirs."""
    data, x_sigma = fit.observations, fit.describe().x_sigma
    errors = np.array([data.roots(), *([] if x_sigma is None else [x_sigma])])[:, data.used]
    return errors[:, np.lexsort([*errors, *([data.y[data.used]] if data.y.size else [])])]


def _alike(a: Array, b: Array) -> bool:
    """Say whether two columns hold the same numbers, in any order."""
    return bool(np.allclose(np.sort(a), np.sort(b), 1e-12, 0))
