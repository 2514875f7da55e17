"""The model that the least-squares solver is given for a program."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from betahat.core.values import Array
from betahat.models.external.evaluations import Evaluations
from betahat.models.external.gauge import Gauge
from betahat.models.external.hidden_slopes import lower_point
from betahat.models.external.jacobian import Jacobian
from betahat.models.external.resumption import TRIES
from betahat.models.observations import Observations
from betahat.models.parameters import Parameters
from betahat.solvers.squares import least_squares, steps, stored
from betahat.solvers.squares.descent import EPSILON, Descent, Stop

#: A step of fewer standard errors than this is not worth an evaluation.
NEGLIGIBLE_STEP = 0.01
#: Where noise hides the gain of every step, this many standard errors is near enough.
_NEAR_ENOUGH = 0.3
#: J is updated, and not measured again, after a step that achieves this share of its promise.
_TRUSTED_GAIN = 0.25
#: The `blur` past which forward differences will not do: for the place of a minimum, and where
#: the fit is exact, so that only the size of the errors depends on them.
_BLURRED, _BLURRED_IF_EXACT = 0.05, 0.25


class ProgramModel:
    """Answers the solver's questions in as few evaluations as it can.

    J begins as forward differences and is carried along by Broyden's updates. It is measured
    again when a step disappoints and before the run may end, by central differences if forward
    ones have proved too rough.

    Attributes:
        peak_effects: the largest effect that each parameter has had.
        peak_rank: the most directions that have been told apart beyond doubt.
    """

    backend = "program"
    gauge: Gauge
    jacobian: Jacobian

    def __init__(
        self,
        evaluations: Evaluations,
        parameters: Parameters,
        observations: Observations,
        broyden: bool,
        on_move: Callable[[Descent], None],
    ) -> None:
        self.evaluations, self.parameters, self.observations = evaluations, parameters, observations
        self._broyden, self._on_move = broyden, on_move
        self._data = observations.y, observations.scatter, observations.weighting
        self._residuals = np.empty((1, observations.count))
        self._x = parameters.start
        self._here = self._trial = np.zeros(observations.count)  # weighted residuals
        self._gain = 0.0  # the share of its promise that the last trial achieved
        # The radius after the last step that went well, and one that is sure to leave the noise.
        self._good_radius = self._wide_radius = 0.0
        self._probed_at = math.inf  # the cost at which the null directions were last probed
        self.peak_effects, self.peak_rank = np.zeros(len(self._x)), 0

    def advance(self, s: Descent, start: Array, max_steps: int, log_limit: int) -> int:
        """Begin the run or continue it, and return its `stop`."""
        if not s.max_steps:
            bounds, nobs = self.parameters.bounds, self.observations.nobs
            stored.set_task(s, start, bounds, nobs, max_steps, self._residuals, *self._data)
            least_squares.begin(self, s)
        least_squares.advance(self, s, log_limit)
        return s.stop

    def measure(self, s: Descent) -> None:
        for _ in range(TRIES):
            values = self.evaluations.at(s.trial[None], near=s.x)[0]
            if s.offset**2 > s.resolution or np.isfinite(values).all():
                break
            # The solver tries a final step only once, so a chance failure would end the run early.
            s.trial[:] = s.x + 0.9 * (s.trial - s.x)
        stored.weigh_trial(s, values, self._residuals, *self._data)
        self._trial, self._gain = self._residuals[0].copy(), steps.gain(s)

    def linearise(self, s: Descent) -> None:
        step, change = s.x - self._x, self._trial - self._here
        shrinkage = math.sqrt(s.cost / (self._here @ self._here or 1))
        self._arrive(s)
        if not s.steps:
            self.gauge = Gauge(s, self.evaluations, self.observations)
            self._differentiate(s)
            s.radius = 0.3 * math.sqrt(s.cost)
        elif s.updated or not self.jacobian.spans(s.x):
            # Once a new J would span the rest of the way, it is both the quickest and the last.
            arriving = (abs(step) * shrinkage <= self.jacobian.steps / 2).all()
            if self._broyden and self._gain >= _TRUSTED_GAIN and not arriving:
                self.jacobian.update(step, change)
                s.updated, self._good_radius = True, s.radius
            else:
                self._differentiate(s)
        self._factorise(s)

    def project(self, s: Descent) -> None:
        np.dot(self.jacobian.rows, self._trial, out=s.work)

    def trial_gradient(self, s: Descent) -> None:
        """A crease is not followed, as each look across it would cost a Jacobian."""
        s.work[:] = math.nan

    def finds_noise(self, s: Descent) -> bool:
        """The noise is known from the start."""
        return False

    def sharpen(self, s: Descent) -> bool:
        """Try the cheapest remedy that is left for a stall, or make sure of an apparent end."""
        stalled = s.offset > s.enough and s.offset**2 > s.resolution
        if s.updated:
            s.radius = max(s.radius, self._good_radius)  # it was J that failed
            if not stalled:
                self._goes_central(s, stalled)
        elif self.gauge.noise_has_changed(stalled) or self._goes_central(s, stalled):
            s.radius = max(s.radius, self._wide_radius)
        elif stalled and s.offset <= _NEAR_ENOUGH * self.standard_error(s):
            s.enough = s.offset
            return True
        elif self._moves_along_null(s):
            s.radius = self._wide_radius
        else:
            return False
        s.attempts, s.last_offset = 0, math.inf
        self._differentiate(s)
        self._factorise(s)
        return True

    def standard_error(self, s: Descent) -> float:
        """Return the offset of a point that is one standard error from the minimum."""
        scatter = math.sqrt(s.cost / max(s.nobs - self.jacobian.rank, 1))
        return min(scatter, 1) if self.observations.absolute else scatter

    def is_exact(self, s: Descent) -> bool:
        """Say whether the program's noise can explain all that is left of the residuals."""
        return s.cost < 10 * s.noise**2

    def _arrive(self, s: Descent) -> None:
        self._x, self._here = s.x.copy(), self._trial
        self._on_move(s)

    def _goes_central(self, s: Descent, stalled: bool) -> bool:
        jacobian = self.jacobian
        blurred = jacobian.blur > (_BLURRED_IF_EXACT if self.is_exact(s) else _BLURRED)
        doubtful = len(jacobian.null) > 0 and jacobian.roughness() > 1e-4
        if self.gauge.central or not (stalled or blurred or doubtful):
            return False
        self.gauge.central = True
        return True

    def _moves_along_null(self, s: Descent) -> bool:
        """Move to a clearly lower point in a direction that J cannot see, if there is one."""
        margin = 0.1 * self.standard_error(s) ** 2 + s.resolution
        if self.is_exact(s) or not len(self.jacobian.null) or s.cost > self._probed_at - margin:
            return False

        def residuals(points: Array) -> Array:
            outputs = self.evaluations.at(points, near=s.x)
            return np.concatenate([self.observations.weighted(row) for row in outputs])

        self._probed_at = s.cost
        if (point := lower_point(s, self.jacobian, residuals, margin)) is None:
            return False
        s.trial[:] = point
        self.measure(s)
        steps.move(s)
        self._arrive(s)
        if s.steps >= s.max_steps:
            s.stop = Stop.OUT_OF_STEPS
        return True

    def _differentiate(self, s: Descent) -> None:
        jacobian = self.jacobian = self.gauge.jacobian()
        s.updated = False
        self.peak_effects = np.maximum(self.peak_effects, jacobian.effects)
        self.peak_rank = max(self.peak_rank, jacobian.firm_rank)
        # A wild step wastes a Jacobian, so the region keeps even a faint parameter near its size.
        variation = self.gauge.variation
        whole_size = min(math.sqrt(variation * jacobian.effects.max()), 5 * variation)
        s.peak_norms[:], self._wide_radius = whole_size / jacobian.sizes, 0.03 * whole_size

    def _factorise(self, s: Descent) -> None:
        rows, tethers = self.jacobian.rows, self.jacobian.tethers()
        stored.factorise(s, np.block([[rows, tethers], [self._here, np.zeros(tethers.shape[1])]]))
        s.noise, s.precision = self.gauge.noise.size, EPSILON
        # Noise alone leaves this offset, since its share in the span of J is rank / rows.
        floor = s.noise * math.sqrt(max(self.jacobian.rank, 1) / s.nobs)
        s.enough = max(NEGLIGIBLE_STEP * self.standard_error(s), floor)
