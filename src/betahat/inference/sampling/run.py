"""A whole run, from the check of the start to the verdict, and its continuation."""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from betahat.core.errors import InputError
from betahat.core.notes import Note, warn
from betahat.core.values import Array, Values
from betahat.inference.sampling import dispersal, stranded, verdict, warm_up
from betahat.inference.sampling.chains import Chains, Tally
from betahat.inference.sampling.driver import Driver
from betahat.inference.sampling.options import Draw, Options, new_record
from betahat.inference.sampling.task import Task, choose_sampler, in_python
from betahat.models.calls import VectorCall
from betahat.models.compiled import DISAGREES
from betahat.models.samplers import Ensemble, Sampler
from betahat.solvers.sampling.chain import Chain

#: The usual number of draws from each chain, for NUTS and for the samplers that mix more slowly.
_NUTS_DRAWS, _OTHER_DRAWS = 2000, 10_000
_NUTS_ACCEPTANCE = 0.8

#: Gives a factor that suits the density, from the scales of the coordinates taken one by one.
Shaper = Callable[[Array], Array]


def run(task: Task, options: Options, shaper: Shaper | None = None) -> Chains:
    """Sample. With a `shaper` the density's place is known, so chains begin only around it."""
    with np.errstate(all="ignore"):  # a step into NaN is just a rejected step
        height, asked = _height_at_start(task), task.use_nuts
        sampler, notes = choose_sampler(task)
        chains = _Run(task, sampler, options, height, shaper).complete(notes)
        if chains is None:
            task.use_nuts = asked
            sampler, notes = in_python(task, DISAGREES)
            chains = _Run(task, sampler, options, height, shaper).complete(notes)
        assert chains
        return _judged(chains, options)


def _height_at_start(task: Task) -> float:
    target = task.target
    height = target.plain(target.start)
    if not math.isfinite(height):
        value = {-math.inf: "minus infinity", math.inf: "infinite"}.get(height, "NaN")
        raise InputError(
            f"The log density is {value} at the start, {target.describe(target.start)}. Start "
            "where the density is positive and finite, and check the data for missing values."
        )
    return height


class _Run:
    def __init__(
        self, task: Task, sampler: Sampler, options: Options, height: float, shaper: Shaper | None
    ) -> None:
        self._task, self._sampler, self._height, self._across = task, sampler, height, not shaper
        self._options, self._shaper, self._rng = options, shaper, options.root_generator()
        self._draws = options.draws or (_NUTS_DRAWS if task.use_nuts else _OTHER_DRAWS)
        self._driver = Driver(task, sampler, options, options.burn_in + self._draws * options.thin)

    def complete(self, notes: list[Note]) -> Chains | None:
        """Return the chains, or None if machine code proves to differ from the user's functions."""
        task, options, driver = self._task, self._options, self._driver
        target = task.target
        record = new_record(len(target.start), 1 + bool(task.use_nuts), options.chains, self._draws)
        self._factor = self._first_factor()
        ensemble = self._ensemble([target.start, *self._dispersed(options.chains - 1)])
        if not self._sampler.agrees([s.x for s in ensemble.states[:4]]):
            return None
        with driver:
            notes = notes + self._burn_in(ensemble)
            length = _draw(driver, ensemble, record, options, 0)
        if not self._sampler.agrees([s.x for s in ensemble.states[:2]]):
            return None
        return Chains(
            task.model,
            task.method,
            self._sampler.backend,
            target.parameters,
            isinstance(target.call, VectorCall),
            target.transform,
            task.stepped | task.proposes,
            task.needs_density,
            record,
            length,
            options.burn_in,
            options.thin,
            Tally().plus(ensemble),
            driver.evaluations,
            task,
            ensemble,
            (*task.notes, *notes),
        )

    def _first_factor(self) -> Array:
        task = self._task
        if not (task.adapts or self._options.chains > 1):
            return np.ones((1, len(task.target.start)))
        scales = dispersal.scales(task, self._driver.density, self._height)
        return self._shaper(scales) if self._shaper else scales[None]

    def _dispersed(self, count: int) -> list[Array]:
        place = self._task, self._driver.density, self._height, self._factor, self._across
        return dispersal.disperse(*place, count, self._rng) if count else []

    def _ensemble(self, points: list[Array]) -> Ensemble:
        task, generators = self._task, self._rng.spawn(len(points))
        factor = self._factor * task.stepped if task.factor is None else task.factor
        states = list(map(self._chain, points, generators))
        return Ensemble(states, generators, np.array([factor] * len(points)))

    def _chain(self, point: Array, rng: Generator) -> Chain:
        task, s = self._task, Chain.of_size(len(point))
        s.x[:], s.step = point, 1.0
        s.density = self._driver.density(point) if task.needs_density else 0.0
        s.stream.view(np.uint64)[:] = rng.bit_generator.random_raw(4)
        s.conditionals, s.proposal = task.conditionals, task.proposes
        s.gaussian = bool(task.stepped.any()) and not task.use_nuts
        s.symmetric = not (task.proposes and task.moves[1:])
        if task.adapts:
            size = int(task.stepped.sum())
            usual = _NUTS_ACCEPTANCE if task.use_nuts else 0.234 + 0.21 / size
            s.target = self._options.target_acceptance or usual
            # One Metropolis step says much less about the rate than a whole trajectory does.
            s.step, s.stiffness = (
                warm_up.usual_step(size, task.use_nuts),
                0.05 if task.use_nuts else 0.3,
            )
        return s

    def _burn_in(self, ensemble: Ensemble) -> list[Note]:
        task, driver, steps, notes = self._task, self._driver, self._options.burn_in, []
        if task.adapts:
            early, late, steps = warm_up.windows(steps)
            levels = warm_up.adapt(driver, ensemble, early)
            if early and not task.conditionals:

                def recruit(count: int) -> Ensemble:
                    return self._ensemble(self._dispersed(count))

                notes = stranded.rescue(driver, ensemble, levels, early, recruit)
            warm_up.adapt(driver, ensemble, late)
        if steps:
            warm_up.run_window(driver, ensemble, steps, 1 + bool(task.use_nuts))
        for s in ensemble.states:
            s.target = 0.0
        return notes


def _draw(driver: Driver, ensemble: Ensemble, record: Array, options: Options, before: int) -> int:
    """Fill the record, and return how many draws every chain gave before any interruption."""
    watch = options.callback and partial(_show, options.callback, driver.task, record, before)
    try:
        driver.run(ensemble, record, record.shape[2] * options.thin, options.thin, watch)
    except KeyboardInterrupt:
        if not min(s.kept for s in ensemble.states):
            raise
    return min(s.kept for s in ensemble.states)


def _show(callback: Callable[[Draw], Any], task: Task, record: Array, before: int, i: int) -> Any:
    parameters, points = task.target.parameters, record[: len(task.target.start), :, i].T.copy()
    vectors = map(parameters.expand, task.target.natural(points))
    return callback(Draw(before + i, tuple(Values(parameters.layout, v) for v in vectors)))


def _judged(chains: Chains, options: Options) -> Chains:
    notes = [*verdict.judge(chains), *chains.origin_notes]
    if chains.length < chains.record.shape[2]:
        message = (
            f"The run was stopped after {chains.length:,} of {chains.record.shape[2]:,} draws from "
            "each chain. extend() continues it."
        )
        notes.append(Note("interrupted", (), message))
        chains.record = chains.record[:, :, : chains.length].copy()
    chains.notes = tuple(notes)
    warn(notes)
    return chains


def extend(chains: Chains, options: Options) -> Chains:
    """Return the chains with further draws. Those that were given do not change."""
    task, ensemble = chains.task, deepcopy(chains.ensemble)
    if task is None:
        raise InputError("This needs the density, which could not be pickled with the draws.")
    draws = options.draws
    assert draws
    shape = chains.size, len(chains.record) - chains.size, chains.count
    whole = new_record(*shape, chains.length + draws)
    record, options = new_record(*shape, draws), replace(options, thin=chains.thin)
    with np.errstate(all="ignore"):
        sampler = choose_sampler(task)[0]
        if chains.backend == "python" or not sampler.agrees([s.x for s in ensemble.states[:4]]):
            sampler = in_python(task, DISAGREES)[0]
        with Driver(task, sampler, options, draws * options.thin) as driver:
            if task.needs_density:
                _take_up(driver, chains, ensemble)
            length = _draw(driver, ensemble, record, options, chains.length)
        whole[:, :, : chains.length] = chains.record
        whole[:, :, chains.length : chains.length + length] = record[:, :, :length]
        longer = replace(
            chains,
            record=whole,
            length=chains.length + length,
            tally=chains.tally.plus(ensemble),
            evaluations=chains.evaluations + driver.evaluations,
            ensemble=ensemble,
        )
        return _judged(longer, options)


def _take_up(driver: Driver, chains: Chains, ensemble: Ensemble) -> None:
    """Check that the density is still the same, and mend any step that Ctrl-C broke into."""
    for s, last in zip(ensemble.states, chains.record[:, :, -1].T, strict=True):
        if not math.isclose(
            driver.density(last[: s.size].copy()), last[s.size], rel_tol=1e-9, abs_tol=1e-6
        ):
            raise InputError(
                "The density is no longer the one that was sampled: its data or its constants have "
                "changed. Restore them, or sample afresh."
            )
        density = driver.density(s.x)
        s.density = s.density if math.isclose(s.density, density) else density
