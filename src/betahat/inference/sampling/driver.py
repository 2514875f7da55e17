"""Advance chains a spell at a time: on threads, with progress, and so that Ctrl-C is heard."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numba
import numpy as np

from betahat.core.errors import InputError
from betahat.core.progress import ProgressBar
from betahat.core.values import Array
from betahat.inference.sampling.options import Options
from betahat.inference.sampling.task import Task
from betahat.models.sampling.samplers import Ensemble, Job, PythonSampler, Sampler

#: In seconds: a spell, and the least work that is worth a thread.
_SPELL, _WORTH_SHARING = 0.1, 4e-4
#: The first steps may be quicker than the later ones, so a spell is at most so many times the last.
_GROWTH = 32


class Driver(ExitStack):
    """Runs the phases of one call. No result depends on how it divides the work."""

    def __init__(self, task: Task, sampler: Sampler, options: Options, total_steps: int) -> None:
        super().__init__()
        self.task, self.sampler, self.evaluations = task, sampler, 0
        # A Gibbs sampler's machine code leaves out a density that it has no need of.
        self._evaluator = sampler if task.needs_density else PythonSampler(task.target, [], False)
        compiled = sampler.backend == "compiled"
        self._threads = (options.threads or numba.config.NUMBA_NUM_THREADS) if compiled else 1
        self._pool: ThreadPoolExecutor | None = None
        self._spell, self._seconds_per_step = 8 if compiled else 1, 0.0
        self.total_steps = total_steps
        self._bar = ProgressBar("Sampling", "steps", options.progress)
        self.callback(self._bar.close)

    def densities(self, points: Array) -> Array:
        """Return the log density at points that no chain has chosen, with NaN where it fails."""
        self.evaluations += len(points)
        return self._evaluator.densities(np.ascontiguousarray(points))

    def density(self, u: Array) -> float:
        return float(self.densities(u[None])[0])

    def run(
        self,
        ensemble: Ensemble,
        record: Array,
        steps: int,
        thin: int,
        watch: Callable[[int], Any] | None = None,
    ) -> None:
        """Take `steps` steps in each chain. `watch` hears of each draw, and stops them if true."""
        for s in ensemble.states:
            s.begin_phase()
        jobs, done = self.sampler.jobs(ensemble, record), 0
        try:
            while done < steps:
                spell = min(self._spell, steps - done, thin - done % thin if watch else steps)
                done += spell
                self._advance(jobs, done, thin, spell)
                self._check_conditionals(ensemble)
                self._bar.advance(spell, self.total_steps)
                if watch and not done % thin and watch(done // thin - 1):
                    break
        finally:
            self.evaluations += sum(s.evaluations for s in ensemble.states)

    def _advance(self, jobs: Sequence[Job], stop: int, thin: int, spell: int) -> None:
        workers = min(self._threads, len(jobs))
        workers = workers if spell * self._seconds_per_step > _WORTH_SHARING else 1
        waiting, began = iter(jobs), time.perf_counter()

        def work() -> None:
            for job in waiting:
                job(stop, thin)

        if workers > 1 and not self._pool:
            self._pool = self.enter_context(ThreadPoolExecutor(self._threads - 1))
        helpers = [self._pool.submit(work) for _ in range(workers - 1) if self._pool]
        try:
            work()
        finally:  # even after Ctrl-C, no thread may go on writing to the record
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        elapsed = time.perf_counter() - began
        self._seconds_per_step = elapsed * workers / spell
        longest = max(self._spell, _GROWTH * spell)
        self._spell = max(1, min(longest, int(spell * _SPELL / elapsed)))

    def _check_conditionals(self, ensemble: Ensemble) -> None:
        for s in ensemble.states:
            if s.failed:
                raise InputError(
                    f"{self.task.moves[s.failed - 1].subject} gave NaN or infinity, at "
                    f"{self.task.target.describe(s.x)}."
                )
