"""A program's outputs at any points, from memory, from the journal or by running it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing

import numpy as np

from betahat.core.errors import InputError
from betahat.core.values import Array
from betahat.models.external import resumption
from betahat.models.external.dispatch import Dispatcher
from betahat.models.external.journal import Journal, Key, packed
from betahat.models.external.parts import FailedRunError, Outcome, check_outputs
from betahat.models.observations import Observations
from betahat.models.parameters import Parameters


class OverBudgetError(Exception):
    """The next batch would pass the limit on evaluations."""


class Evaluations:
    """Runs no point twice, and commits each outcome to the journal as soon as it is known.

    Attributes:
        count: how many evaluations have been used, of which `replayed` came from the journal.
        failures: those of them that failed.
        before_running: is called before each batch that has to be run.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        parameters: Parameters,
        data: Observations,
        journal: Journal | None,
        budget: float,
    ) -> None:
        self._dispatcher, self._parameters, self._data = dispatcher, parameters, data
        self._journal, self.budget, self._used = journal, budget, data.used
        self._known = journal.read() if journal else {}
        self._landmarks = resumption.Landmarks(self._known, parameters.layout.size)
        self._seen: set[bytes] = set()
        self._lately_failed: list[Key] = []
        self.count = self.replayed = 0
        self.failures: list[Outcome] = []
        self.before_running: Callable[[], None] = lambda: None

    def begin(self) -> None:
        """Check the journal, and evaluate the start, which settles each program's count."""
        resumed = self._take_up_journal()
        if len(self._dispatcher.parts) == 1:
            self._record_counts([self._data.count])
        point = packed(self._parameters.expand(self._parameters.start))
        keys = self._keys(point)
        for _ in range(resumption.TRIES):
            self._seen.discard(point)
            self._obtain([point])
            if not (fault := self._fault(keys)):
                return
            self._forget([key for key in keys if not resumed or self._known[key].values is None])
        raise InputError(
            f"The program failed at the starting values, {resumption.TRIES} times over: {fault}."
        )

    def at(self, points: Array, near: Array) -> Array:
        """Return a row of outputs for each point: NaN if it failed, and 0 where there is no target.

        The points, which are moves from `near`, may be nudged onto recorded ones.
        """
        parameters = self._parameters
        for point in points:
            full = parameters.expand(point)
            if (0, packed(full)) not in self._known:
                found = self._landmarks.nearest(full, parameters.expand(near))
                if found is not None and self._allowed(parameters.select(found)):
                    point[:] = parameters.select(found)
        self._obtain([packed(parameters.expand(point)) for point in points])
        return np.where(self._used, [self.outputs(point) for point in points], 0)

    def outputs(self, point: Array) -> Array:
        """Return the outputs at a point that has been evaluated, or NaN."""
        keys = self._keys(packed(self._parameters.expand(point)))
        found = [values for key in keys if (values := self._known[key].values) is not None]
        if len(found) < len(keys):
            return np.full(len(self._used), np.nan)
        return np.concatenate(found)

    def note_noise(self, sample: Array) -> None:
        """Keep each output's noise, by which to check the journal when it is next taken up."""
        self._record_fact("noise", sample.tolist())

    def forget_last_failures(self) -> None:
        """Let another run try again what failed last, as the cause may lie with the machines."""
        self._forget(self._lately_failed)

    def _take_up_journal(self) -> bool:
        """Check any recorded evaluations, and say whether there are some."""
        if not self._journal or all(own.values is None for own in self._known.values()):
            return False
        if counts := self._journal.fact("counts"):
            self._expect_counts(counts)
            resumption.check(self._journal, self._known, self._dispatcher, self._data)
        else:  # the run was stopped in its first evaluation, which nothing has vouched for
            self._forget(list(self._known))
        return bool(counts)

    def _keys(self, point: bytes) -> list[Key]:
        return [(part, point) for part in range(len(self._dispatcher.parts))]

    def _allowed(self, point: Array) -> bool:
        lower, upper = self._parameters.bounds.reshape(2, -1)
        return not len(lower) or bool(((lower <= point) & (point <= upper)).all())

    def _obtain(self, points: list[bytes]) -> None:
        """Make these points' outcomes known, with one batch for all that are not."""
        new = [point for point in dict.fromkeys(points) if point not in self._seen]
        if self.count + len(new) > self.budget:
            raise OverBudgetError
        missing = [key for point in new for key in self._keys(point) if key not in self._known]
        if missing:
            self.before_running()
            with closing(self._dispatcher.run(missing)) as outcomes:
                for key, outcome in outcomes:
                    if self._journal:
                        self._journal.record(key, outcome)
                    self._known[key] = outcome
        self._seen.update(new)
        self.count += len(new)
        self.replayed += len(new) - len({point for _, point in missing})
        self._tally([key for point in new for key in self._keys(point)])

    def _tally(self, keys: list[Key]) -> None:
        """Note a batch's failures. Those since the last batch that had none are the late ones."""
        failed = [key for key in keys if self._known[key].values is None]
        self.failures += [self._known[key] for key in failed]
        if keys and not failed:
            self._lately_failed.clear()
        self._lately_failed += failed

    def _fault(self, keys: list[Key]) -> str | None:
        """Say what is wrong with the first evaluation, or else learn the counts from it."""
        outcomes = [self._known[key] for key in keys]
        found = [outcome.values for outcome in outcomes if outcome.values is not None]
        if len(found) < len(keys):
            return next(outcome for outcome in outcomes if outcome.values is None).account()
        try:
            check_outputs(np.concatenate(found), self._used)
        except FailedRunError as error:
            counts = " + ".join(str(len(values)) for values in found)
            return f"{error}, with {counts} from the parts"
        self._record_counts(list(map(len, found)))
        return None

    def _record_counts(self, counts: list[int]) -> None:
        self._expect_counts(counts)
        self._record_fact("counts", counts)

    def _expect_counts(self, counts: list[int]) -> None:
        """Have each run checked for its program's count of outputs."""
        self._dispatcher.needed = np.split(self._used, np.cumsum(counts)[:-1])

    def _record_fact(self, name: str, value: object) -> None:
        if self._journal:
            self._journal.record_fact(name, value)

    def _forget(self, keys: list[Key]) -> None:
        if self._journal:
            self._journal.forget(keys)
        for key in keys:
            self._known.pop(key, None)
