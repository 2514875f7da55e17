"""The result of a sampler."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note
from betahat.core.options import check_level
from betahat.core.records import Report
from betahat.core.values import Array, Values
from betahat.inference.sampling import run
from betahat.inference.sampling.chains import Chains
from betahat.inference.sampling.figures import Figures, mcse
from betahat.inference.sampling.functions import at_each_draw, of_all
from betahat.inference.sampling.options import Draw, Options
from betahat.results.reported import Reported

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class Expectation(NamedTuple):
    """The mean of a function over the draws, and its Monte Carlo standard error."""

    value: Any
    mcse: Any

    @property
    def stderr(self) -> Any:
        """Another name for `mcse`."""
        return self.mcse

    def __float__(self) -> float:
        return float(self.value)


class Draws(Reported):
    """Draws from some chains, and whether they can be trusted. Printing it gives its report."""

    __slots__ = ("_chains", "_figures")

    def __init__(self, chains: Chains) -> None:
        self._chains, self._figures = chains, Figures(chains)

    def __getitem__(self, name: str) -> Array:
        """Return a parameter's draws, read-only and shaped (chain, draw, ...)."""
        if name not in self.keys():
            raise KeyError(f"{name!r} is not one of the parameters {list(self)}")
        return self._figures.draws[name].view()

    def keys(self) -> tuple[str, ...]:
        """Return the names of the parameters, so that `dict(draws)` gives all the draws."""
        return self._chains.parameters.layout.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def _values(self, vector: Array) -> Values:
        return Values(self._chains.parameters.layout, vector)

    @property
    def mean(self) -> Values:
        """The mean of each parameter over all the chains."""
        return self._values(self._figures.mean)

    @property
    def sd(self) -> Values:
        """The standard deviation of each parameter."""
        return self._values(self._figures.sd)

    params, stderr = mean, sd

    @property
    def mcse(self) -> Values:
        """The Monte Carlo standard error of each mean."""
        return self._values(self._figures.mcse)

    @property
    def ess(self) -> Values:
        """The rank-normalised (bulk) effective sample size, of all the chains together."""
        return self._values(self._figures.ess)

    @property
    def ess_tail(self) -> Values:
        """The lesser effective sample size of the 5% and the 95% quantile."""
        return self._values(self._figures.ess_tail)

    @property
    def rhat(self) -> Values:
        """Rank-normalised split R-hat, which is near 1 if the chains have mixed."""
        return self._values(self._figures.rhat)

    @property
    def acceptance(self) -> float:
        """The share of steps accepted after burn-in; for NUTS, their mean chance of that."""
        return self._chains.acceptance

    @property
    def divergences(self) -> int:
        """How many of the trajectories of NUTS diverged after burn-in."""
        counts = self._chains.divergences
        return 0 if counts is None else int(counts.sum())

    @property
    def converged(self) -> bool:
        """False if the chains disagree, stick, diverge or are too short. `notes` say which."""
        return self._chains.converged

    @property
    def notes(self) -> tuple[Note, ...]:
        """What else there is to know."""
        return self._chains.notes

    @property
    def evaluations(self) -> int:
        """How many times the density and any conditionals were evaluated, burn-in included."""
        return self._chains.evaluations

    @property
    def backend(self) -> str:
        """How the chains were run: "compiled" or "python"."""
        return self._chains.backend

    @property
    def method(self) -> str:
        """The sampler, such as "NUTS" or "adaptive Metropolis"."""
        return self._chains.outline.method

    def quantile(self, q: float | Sequence[float]) -> Any:
        """Return a quantile of each parameter, by name. For several, return a list of those."""
        probabilities = np.asarray(q)
        if probabilities.dtype.kind not in "fi" or not np.all(abs(probabilities - 0.5) <= 0.5):
            raise InputError(f"q is {q!r}, but it must be from 0 to 1.")
        found = list(map(self._values, self._figures.quantiles(probabilities.ravel())))
        return found if probabilities.ndim else found[0]

    def confint(self, level: float = 0.95) -> dict[str, tuple[Any, Any]]:
        """Return (low, high) for each parameter: the credible interval with equal tails."""

        check_level(level)
        low, high = self.quantile([(1 - level) / 2, (1 + level) / 2])
        return {name: (low[name], high[name]) for name in low}

    def evaluate(self, g: Callable[..., Any] | str) -> Array:
        """Return g at each draw, shaped (chain, draw, ...).

        `g` is an expression, or a function of some parameters by name or of the density's vector.
        """
        function = of_all(g, self.keys(), self._chains.outline.as_vector)
        return at_each_draw(function, self._figures.draws)

    def expect(self, g: Callable[..., Any] | str) -> Expectation:
        """Return the mean of `evaluate(g)`, with its Monte Carlo error."""
        values = np.moveaxis(self.evaluate(g), (0, 1), (-2, -1))
        mean, error = values.mean(axis=(-2, -1)), mcse(values)
        return Expectation(mean, error) if mean.ndim else Expectation(float(mean), float(error))

    def extend(
        self,
        draws: int,
        *,
        threads: int | None = None,
        progress: bool = True,
        callback: Callable[[Draw], Any] | None = None,
    ) -> Draws:
        """Continue each chain for so many more draws, and return the old and the new together."""
        options = Options(draws, threads=threads, progress=progress, callback=callback)
        return Draws(run.extend(self._chains, options))

    def to_frame(self) -> DataFrame:
        """Return a pandas frame with a row for each draw, indexed by chain and draw."""
        from pandas import DataFrame, MultiIndex

        chains = self._chains
        shape = chains.count, chains.length
        columns = np.hstack([self[name].reshape(shape[0] * shape[1], -1) for name in self])
        index = MultiIndex.from_product(list(map(range, shape)), names=["chain", "draw"])
        return DataFrame(columns, index, chains.parameters.layout.labels)

    def to_arviz(self) -> Any:
        """Return ArviZ's `DataTree`, with the groups `posterior` and `sample_stats`."""
        from arviz_base import from_dict

        chains, statistics = self._chains, dict[str, Any]()
        if chains.outline.has_density:
            statistics["lp"] = self._figures.log_density.copy()
        if chains.divergences is not None:
            statistics["diverging"] = chains.divergences > 0
        groups = {"posterior": {name: self[name].copy() for name in self}}
        return from_dict(groups | {"sample_stats": statistics} if statistics else groups)

    def plot(self, kind: str = "trace", names: str | Sequence[str] | None = None) -> Figure:
        """Draw each chain's path and histogram ("trace"), "histogram" alone, or "pairs"."""
        from betahat.reports.chain_plots import plot_chains

        return plot_chains(self._figures, kind, names)

    def _report(self) -> Report:
        from betahat.reports.chains import chains_report

        return chains_report(self._figures)

    def __reduce__(self) -> tuple[Any, ...]:
        task = self._chains.task
        try:
            pickle.dumps(task)
        except (pickle.PicklingError, AttributeError, TypeError):
            task = None
        return type(self), (replace(self._chains, task=task),)
