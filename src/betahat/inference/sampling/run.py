"""A whole run, from the check of the start to the verdict, and its continuation."""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note, warn
from betahat.core.options import asks_to_stop
from betahat.core.values import Array, Values
from betahat.inference.sampling import divergences, stranded, verdict, warm_up
from betahat.inference.sampling.chains import Chains, Tally
from betahat.inference.sampling.driver import Driver
from betahat.inference.sampling.options import Draw, Options, new_record
from betahat.inference.sampling.recruits import Recruiter, Shaper
from betahat.inference.sampling.task import Task, choose_sampler, in_python
from betahat.models.compiled import DISAGREES
from betahat.models.sampling.samplers import Ensemble, Sampler

#: The usual number of draws from each chain, for NUTS and for the samplers that mix more slowly.
_NUTS_DRAWS, _OTHER_DRAWS = 2000, 10_000
#: The acceptance rate at which NUTS draws again, if it has diverged.
_CAUTIOUS = 0.99


def run(task: Task, options: Options, shaper: Shaper | None = None) -> Chains:
    """Sample. A method that the user left open is chosen, and changed if it proves unsuitable."""
    with np.errstate(all="ignore"):  # a step into NaN is just a rejected step
        _check_start(task)
        chains = _attempt(*choose_sampler(task), options, shaper)
        if chains is None:
            chains = _attempt(*in_python(task, DISAGREES), options, shaper)
        elif task.use_nuts is None and _is_walled(chains):
            metropolis = choose_sampler(replace(task, use_nuts=False))
            chains = _attempt(*metropolis, options, shaper) or chains
        assert chains
        return _judged(chains)


def _check_start(task: Task) -> None:
    target = task.target
    height = target.plain(target.start)
    if not math.isfinite(height):
        value = {-math.inf: "minus infinity", math.inf: "infinite"}.get(height, "NaN")
        raise InputError(
            f"The log density is {value} at the start, {target.describe(target.start)}. Start "
            "where the density is positive and finite, and check the data for missing values."
        )


def _is_walled(chains: Chains) -> bool:
    """Say whether NUTS diverges just because the density ends where no bound says so."""
    if chains.interrupted or chains.divergences is None or not divergences.too_many(chains):
        return False
    return bool(chains.tally.undefined > 3 * chains.divergences.sum())


def _attempt(
    task: Task, sampler: Sampler, options: Options, shaper: Shaper | None
) -> Chains | None:
    """Return the chains, or None if machine code proves to differ from the user's functions."""
    draws = options.draws or (_NUTS_DRAWS if task.use_nuts else _OTHER_DRAWS)
    record = new_record(len(task.target.start), task.extra_rows, options.chains, draws)
    with Driver(task, sampler, options, options.burn_in + draws * options.thin) as driver:
        recruiter = Recruiter(driver, options, shaper)
        ensemble = recruiter.chains()
        if not sampler.agrees([s.x for s in ensemble.states[:4]]):
            return None
        windows = warm_up.windows(options.burn_in, task.adapts)
        task = replace(task, notes=task.notes + _adapt(driver, recruiter, ensemble, windows))
        finish = partial(_finish, task, driver, ensemble, windows.last, record, options)
        chains = finish()
        if windows.early and not options.target_acceptance and _needs_shorter_steps(chains):
            driver.total_steps += windows.last + draws * options.thin
            for s in ensemble.states:
                s.target, s.step = _CAUTIOUS, s.step / 3
            chains = finish()
    return chains if sampler.agrees([s.x for s in ensemble.states[:2]]) else None


def _adapt(
    driver: Driver, recruiter: Recruiter, ensemble: Ensemble, windows: warm_up.Windows
) -> tuple[Note, ...]:
    levels, notes = warm_up.adapt(driver, ensemble, windows.early), tuple[Note, ...]()
    if windows.early and not driver.task.conditionals:
        notes = stranded.rescue(driver, recruiter, ensemble, levels, windows.early)
    warm_up.adapt(driver, ensemble, windows.late)
    return notes


def _finish(
    task: Task, driver: Driver, ensemble: Ensemble, steps: int, record: Array, options: Options
) -> Chains:
    """Take the last `steps` of the burn-in, and then draw."""
    warm_up.settle(driver, ensemble, steps)
    length = _draw(driver, ensemble, record, options, 0)
    return Chains(
        outline=task.outline(),
        backend=driver.sampler.backend,
        record=record,
        length=length,
        burn_in=options.burn_in,
        thin=options.thin,
        tally=Tally().plus(ensemble),
        evaluations=driver.evaluations,
        task=task,
        ensemble=ensemble,
        origin_notes=task.notes,
    )


def _needs_shorter_steps(chains: Chains) -> bool:
    if chains.interrupted or not divergences.too_many(chains):
        return False
    return not (divergences.in_a_funnel(chains) or _is_walled(chains))


def _draw(driver: Driver, ensemble: Ensemble, record: Array, options: Options, before: int) -> int:
    """Fill the record, and return how many draws every chain gave before any interruption."""
    watch = options.callback and partial(_show, options.callback, driver.task, record, before)
    try:
        driver.run(ensemble, record, record.shape[2] * options.thin, options.thin, watch)
    except KeyboardInterrupt:
        if not min(s.kept for s in ensemble.states):
            raise
    return min(s.kept for s in ensemble.states)


def _show(callback: Callable[[Draw], Any], task: Task, record: Array, before: int, i: int) -> bool:
    parameters, points = task.target.parameters, record[: len(task.target.start), :, i].T.copy()
    vectors = map(parameters.expand, task.target.natural(points))
    draw = Draw(before + i, tuple(Values(parameters.layout, v) for v in vectors))
    return asks_to_stop(callback(draw))


def _judged(chains: Chains) -> Chains:
    notes = [*verdict.judge(chains), *chains.origin_notes]
    if not any(note.serious for note in notes):
        notes = [note for note in notes if note.code != stranded.UNCONFIRMED]
    if chains.interrupted:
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
    if chains.task is None:
        raise InputError("This needs the density, which could not be pickled with the draws.")
    ensemble, draws, old = deepcopy(chains.ensemble), options.draws or chains.length, chains.length
    shape = chains.size, chains.task.extra_rows, chains.count
    whole, record = new_record(*shape, old + draws), new_record(*shape, draws)
    with np.errstate(all="ignore"):
        task, sampler = choose_sampler(chains.task)
        if chains.backend == "python" or not sampler.agrees([s.x for s in ensemble.states[:4]]):
            task, sampler = in_python(chains.task, DISAGREES)
        with Driver(task, sampler, options, draws * chains.thin) as driver:
            if task.needs_density:
                _take_up(driver, chains, ensemble)
            new = _draw(driver, ensemble, record, replace(options, thin=chains.thin), old)
        whole[:, :, :old], whole[:, :, old : old + new] = chains.record, record[:, :, :new]
        longer = replace(chains, record=whole, length=old + new, ensemble=ensemble)
        longer.tally = chains.tally.plus(ensemble)
        longer.evaluations += driver.evaluations
        return _judged(longer)


def _take_up(driver: Driver, chains: Chains, ensemble: Ensemble) -> None:
    """Check that the density is still the same, and mend any step that Ctrl-C broke into."""
    same = partial(math.isclose, rel_tol=1e-9, abs_tol=1e-6)
    for s, last in zip(ensemble.states, chains.record[:, :, -1].T, strict=True):
        if not same(driver.density(last[: s.size].copy()), last[s.size]):
            raise InputError(
                "The density is no longer the one that was sampled: its data or its constants have "
                "changed. Restore them, or sample afresh."
            )
        density = driver.density(s.x)
        s.density = s.density if same(s.density, density) else density
