"""What both forms of `mle` share: from a log-likelihood to a `Fit`."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import partial

import numpy as np

from betahat.core.errors import ConvergenceError, InputError
from betahat.core.notes import Note, listing, warn
from betahat.core.values import Array, Mask
from betahat.inference.estimate import Curve, Description
from betahat.inference.likelihood.estimate import LikelihoodEstimate
from betahat.inference.likelihood.information import uncertainty
from betahat.inference.likelihood.maximum import Maximum
from betahat.inference.likelihood.objective import Likelihood
from betahat.inference.likelihood.optimum import Optimum
from betahat.inference.likelihood.runs import Settings
from betahat.models.calls import real_values
from betahat.models.compiled import DISAGREES, python_note
from betahat.models.likelihood.costs import Cost, compile_cost
from betahat.models.likelihood.loglik import LogLikelihood
from betahat.models.observations import Labels, Observations
from betahat.models.slopes import expanded, full_covariance
from betahat.models.snapshot import LARGE, Seal, arrays_in
from betahat.results.likelihood import LikelihoodFit

#: The information matrix of more parameters than this would take gigabytes and hours.
MAX_PARAMETERS = 5000
_NO_MAXIMUM = ("optimum_at_infinity", "unbounded")


class LikelihoodProblem:
    """Each form says what its observations are and how to describe it.

    Attributes:
        guessed: whether the starts that the user left out have been well guessed.
    """

    model: LogLikelihood
    curve: Curve | None = None
    labels = Labels()
    guessed = False

    def observations(self, shape: tuple[int, ...]) -> Observations:
        """Return the data, given the shape of what the function returns."""
        raise NotImplementedError

    def describe(self) -> Description:
        raise NotImplementedError

    def fitted(self, data: Observations, params: Array) -> Array:
        """Return the centre of each row's distribution."""
        return np.full(data.count, math.nan)

    def hint(self, model: LogLikelihood) -> Array | None:
        """Return a start for the model on some of its rows, where a search has had trouble."""
        return None

    def in_all_rows(self, mask: Mask) -> Mask:
        """Spread a mask of the function's values over the user's rows."""
        return mask

    def solve(self, settings: Settings, search: bool | None) -> LikelihoodFit:
        """Find the maximum, in machine code if that can be done."""
        model, call = self.model, self.model.call()
        if (size := len(model.parameters.start)) > MAX_PARAMETERS:
            raise InputError(
                f"There are {size:,} parameters, but standard errors are limited to "
                f"{MAX_PARAMETERS:,}. For the estimates alone, use minimize."
            )
        cost = compile_cost(call, -1.0)
        if not isinstance(cost, str):
            shape = cost.compiled.shape
            data = self.observations(shape)
            maximum = Maximum(model, cost, settings, search, self.guessed, self.hint)
            # Far out or in a spike, the rounding of both is too large for them to agree.
            far_out = getattr(maximum.optimum.failure, "code", "") in _NO_MAXIMUM
            if far_out or cost.confirm(maximum.optimum.run.state.x):
                return self._conclude(maximum, data, shape, (), cost.compiled.columns)
            cost = DISAGREES
        shape = self.shape()
        data = self.observations(shape)
        maximum = Maximum(model, Cost(call.plain, -1.0), settings, search, self.guessed, self.hint)
        return self._conclude(maximum, data, shape, (python_note(cost),), [])

    def shape(self) -> tuple[int, ...]:
        """Return the shape of the function's values."""
        call, parameters = self.model.call(), self.model.parameters
        with np.errstate(all="ignore"):
            # `math` may refuse a start that is only a default, and that is no fault of the user's.
            for factor in (0.5, 0.01, 100) if parameters.unstarted else ():
                with suppress(ArithmeticError, ValueError):
                    return real_values(call.plain(parameters.start * factor)).shape
            return real_values(call.plain(parameters.start)).shape

    def _conclude(
        self,
        maximum: Maximum,
        data: Observations,
        shape: tuple[int, ...],
        notes: tuple[Note, ...],
        columns: list[Array],
    ) -> LikelihoodFit:
        model, optimum = self.model, maximum.optimum
        run, failure, parameters = optimum.run, optimum.failure, model.parameters
        if failure and failure.code == "bad_start":
            raise self._bad_start()
        s, seal = run.state, None
        if model.rows > LARGE:
            seal = Seal([*columns, data.y, data.scatter, *(x for _, x in arrays_in(model.data))])
        params = parameters.expand(s.x)
        estimate = LikelihoodEstimate(
            layout=parameters.layout,
            params=params,
            unit_errors=s.work,  # these two hold at a plain maximum, and else are replaced below
            unit_covariance=run.room[1].copy,
            rss=math.nan,
            rank=s.size,
            observations=data,
            fitted=partial(self._sealed_fitted, seal, data, params),
            describe=self.describe,
            curve=self.curve,
            backend=run.cost.backend,
            method=run.method,
            evaluations=maximum.evaluations,
            history=run.history,
            notes=data.notes + maximum.notes + notes,
            converged=not failure,
            objective=Likelihood(model, shape, s.x, -s.cost, run.cost),
            log_likelihood=-s.cost,
        )
        if optimum.survey or failure or parameters.fixed or optimum.root is not None:
            _qualify(estimate, optimum)
        if failure and failure.code != "stopped":
            raise ConvergenceError(failure.message, LikelihoodFit(estimate))
        warn(estimate.notes)
        return LikelihoodFit(estimate)

    def _sealed_fitted(self, seal: Seal | None, data: Observations, params: Array) -> Array:
        if seal:
            seal.check()
        return self.fitted(data, params)

    def _bad_start(self) -> InputError:
        parameters = self.model.parameters
        with np.errstate(all="ignore"):
            terms = real_values(self.model.call().plain(parameters.start))
        bad = self.in_all_rows(~np.isfinite(terms).ravel())
        rows = f" for {self.labels.rows(bad)}" if terms.ndim and bad.any() else ""
        value = "NaN" if np.isnan(terms).any() else "infinite" if bad.any() else "too steep"
        lacking = f" Give a start for {listing(parameters.unstarted)}." * bool(parameters.unstarted)
        return InputError(
            f"The log-likelihood is {value} at the start ({parameters.describe(parameters.start)})"
            f"{rows}. Look for data that the model cannot produce, a logarithm, root or power of a "
            f"negative number, a division by zero or an overflow.{lacking}"
        )


def _qualify(estimate: LikelihoodEstimate, optimum: Optimum) -> None:
    """Finish a fit that failed, or has fixed, bounded or undetermined parameters."""
    parameters, failure = optimum.run.parameters, optimum.failure
    if failure and failure.code != "optimum_at_infinity":
        free, notes = np.full((estimate.rank,) * 2, math.nan), tuple[Note, ...]()
    elif optimum.survey:
        (free, estimate.rank, _), notes = uncertainty(optimum)
    else:
        free, notes = estimate.unit_covariance(), ()
    estimate.notes = ((failure,) if failure else notes + optimum.notes()) + estimate.notes
    point = optimum.run.state.x
    matrix = full_covariance(parameters, point, free)
    estimate.unit_errors, estimate.unit_covariance = np.sqrt(matrix.diagonal()), matrix.copy
    if optimum.root is not None:
        estimate.root = expanded(parameters, point, optimum.root)
