"""What `fit` and `least_squares` share: from a call and its observations to a `Fit`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note
from betahat.core.values import Array
from betahat.estimators.squares.qualified import qualified
from betahat.inference.estimate import Curve, Description, Estimate
from betahat.inference.squares import diagnosis, scatter
from betahat.inference.squares.head_start import run_from_start
from betahat.inference.squares.minimum import Run, Settings
from betahat.inference.squares.objective import SumOfSquares
from betahat.models.calls import Call, real_values
from betahat.models.compiled import DISAGREES, compile_call, python_note
from betahat.models.observations import Labels, Observations
from betahat.models.slopes import expanded, full_covariance
from betahat.models.snapshot import LARGE, Seal
from betahat.models.squares.residuals import CompiledModel, Model, PythonModel, UserJacobianModel
from betahat.results.fit import Fit
from betahat.solvers.squares.descent import Stop
from betahat.solvers.squares.weighting import Weighting

_CONVERGED, _BAD_START = int(Stop.CONVERGED), int(Stop.BAD_START)
_COVARIANCE = int(Weighting.COVARIANCE)
#: Past this condition number, the rounding of a polynomial's powers begins to show.
_ILL_CONDITIONED = 1e9


class Problem:
    """A least-squares problem. Each verb says what its observations are and how to describe it."""

    call: Call
    curve: Curve | None = None
    labels = Labels()
    predictors: list[tuple[str, Array]] = []  # noqa: RUF012

    def observations(self, shape: tuple[int, ...]) -> Observations:
        """Return the data, given the shape of what the function returns."""
        raise NotImplementedError

    def describe(self) -> Description:
        raise NotImplementedError

    def derivatives(self, jacobian: Callable[..., Any]) -> Callable[[Array], Any]:
        """Return the user's Jacobian as a function of the free parameters."""
        raise NotImplementedError

    def solve(self, jacobian: Any, settings: Settings, *, alone: bool = False) -> Fit:
        """Find the minimum, in machine code if that can be done.

        Args:
            alone: whether the result goes straight to the user, and so may be of another kind.
        """
        notes: tuple[Note, ...] = ()
        run = self._run_compiled(settings) if jacobian is None else ""
        if isinstance(run, str):
            notes = (python_note(run),) if run else ()
            run = self._run_in_python(jacobian, settings)
        if alone and (run.survey or run.state.condition > _ILL_CONDITIONED):
            from betahat.estimators.squares.offset_polynomial import as_polynomial

            if exact := as_polynomial(run.model, self.describe()):
                return exact
        return self._conclude(run, notes)

    def _run_compiled(self, settings: Settings) -> Run | str:
        compiled = compile_call(self.call)
        if isinstance(compiled, str):
            return compiled
        run = self._minimise(CompiledModel(compiled, self.observations(compiled.shape)), settings)
        if not (compiled.checked or compiled.confirm(run.state.x)):
            return DISAGREES
        if run.state.steep and run.state.stop in (Stop.BAD_START, Stop.STALLED):
            return "operations whose derivative is infinite where the fit needs it"
        return run

    def _run_in_python(self, jacobian: Any, settings: Settings) -> Run:
        if not (callable(jacobian) or jacobian is None or str(jacobian) == "finite"):
            raise InputError(f'jacobian is {jacobian!r}, but it must be "finite" or a function.')
        with np.errstate(all="ignore"):
            first = real_values(self.call.plain(self.call.parameters.start))
        observations = self.observations(first.shape)
        if not callable(jacobian):
            return self._minimise(PythonModel(self.call, observations, first), settings)
        model = UserJacobianModel(self.call, observations, first, self.derivatives(jacobian))
        run = self._minimise(model, settings)
        if run.state.stop != _BAD_START:
            model.check_jacobian(run.state)
        return run

    def _minimise(self, model: Model, settings: Settings) -> Run:
        """Run the solver from the start. Search if there is none, or if that run ends badly."""
        arrays, data = self.predictors, model.observations
        if len(arrays) == 1 and arrays[0][1].size == data.count and data.weighting != _COVARIANCE:
            model.key = arrays[0][1].ravel()
        search = settings.search
        if search is False or not model.parameters.unstarted or model.is_linear():
            run = run_from_start(model, settings)
            if search is False or not (search or run.doubtful):
                return run
        from betahat.inference.search import policy

        if model.parameters.unstarted:
            return policy.without_start(model, settings, [x for _, x in arrays])
        return policy.reconsidered(run, [x for _, x in arrays])

    def _conclude(self, run: Run, notes: tuple[Note, ...]) -> Fit:
        s, model = run.state, run.model
        stop, data, parameters = s.stop, model.observations, model.parameters
        if stop == _BAD_START:
            raise diagnosis.bad_start(model, self.labels, self.predictors)
        if s.cost < 1e-280 and data.y.size and np.nanmax(abs(data.y)) > 0 and s.signal < 1e-140:
            raise InputError("The data are too small to square. Change their units.")
        outcome, x, cost = _Outcome(self, run), s.x, s.cost
        estimate = Estimate(
            parameters.layout,
            x if parameters.simple else parameters.expand(x),
            s.errors,
            outcome.covariance,
            cost,
            len(x),
            data,
            outcome.fitted,
            self.describe,
            self.curve,
            model.backend,
            run.settings.method,
            s.evaluations,
            run.history,
            data.notes + notes,
            True,
            SumOfSquares(self.call, data, x, cost, model),
        )
        if run.doubtful or run.notes or parameters.ties or data.nobs <= len(x):
            failure = diagnosis.failure(run)
            estimate.notes += run.notes + (() if failure else scatter.faults(run, self.labels))
            return qualified(estimate, run, failure)
        if parameters.fixed:
            estimate.unit_errors = expanded(parameters, x, s.errors[None])[0]
            estimate.unit_covariance = lambda: full_covariance(parameters, x, outcome.covariance())
        return Fit(estimate)


class _Outcome:
    """Works out, on request, what most callers never ask for."""

    __slots__ = ("_run", "_seal", "_values")

    def __init__(self, problem: Problem, run: Run) -> None:
        model = run.model
        self._run, self._seal, self._values = run, None, None
        if isinstance(model, PythonModel):  # the function may answer differently later
            self._values = model.values(run.state.x)
        if model.observations.count > LARGE:
            columns = model.compiled.columns if isinstance(model, CompiledModel) else []
            data = [model.observations.y, model.observations.scatter]
            self._seal = Seal([*data, *columns, *(x for _, x in problem.predictors)])

    def covariance(self) -> Array:
        root = self._run.state.inverse[:-1, :-1] / self._run.state.norms
        return root.T @ root

    def fitted(self) -> Array:
        if self._seal:
            self._seal.check()
        return self._run.model.values(self._run.state.x) if self._values is None else self._values
