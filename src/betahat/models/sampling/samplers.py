"""The ways to advance chains: in the interpreter, in machine code, and in the lanes of a vector."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from betahat.compiler.random_walk import LookAhead, RandomWalk, SideBySide, random_walk_for
from betahat.compiler.tracer import Tracer
from betahat.compiler.tracing import record
from betahat.core.values import Array
from betahat.models.likelihood.totals import CompiledTotal, Entry
from betahat.models.sampling.compiled_moves import CompiledMoves
from betahat.models.sampling.moves import Move
from betahat.models.sampling.target import Target, tentatively
from betahat.solvers.sampling import lanes, machine, metropolis, nuts
from betahat.solvers.sampling.chain import Chain

#: Advances some chains until they have taken a given number of steps, keeping every so many.
Job = Callable[[int, int], None]

#: So few chains are quicker one at a time, each looking ahead, than side by side.
_FEW = 2
#: Rounding errors of the log density can be ignored up to about this size.
_NEGLIGIBLE = 1e-3


@dataclass
class Ensemble:
    """Some chains, each with its generator and its factor, which are stacked in `factors`."""

    states: list[Chain]
    generators: list[Generator]
    factors: Array


class PythonSampler:
    """Calls the user's functions on numbers, with the control flow in the interpreter."""

    backend = "python"

    def __init__(self, target: Target, moves: Sequence[Move], use_nuts: bool) -> None:
        self.target, self.moves, self.use_nuts = target, moves, use_nuts

    def densities(self, points: Array) -> Array:
        """Return the log density at each point, with NaN where the user's function fails."""
        return np.array([tentatively(self.target.plain, point) for point in points])

    def agrees(self, points: Sequence[Array]) -> bool:
        """Say whether what is run gives the same as the user's functions at these points."""
        return True

    def jobs(self, ensemble: Ensemble, record: Array) -> list[Job]:
        """Return jobs that fill the record, and that may run at the same time."""
        jobs: list[Job] = []
        for chain, (s, factor) in enumerate(zip(ensemble.states, ensemble.factors, strict=True)):
            model = _PythonModel(self.target, self.moves, ensemble.generators[chain], factor)
            if self.use_nuts:
                path = nuts.new_path(s.size)
                jobs.append(partial(nuts.advance, model, s, factor, path, record, chain))
            else:
                jobs.append(partial(metropolis.advance, model, s, factor, record, chain))
        return jobs


class _PythonModel:
    def __init__(
        self, target: Target, moves: Sequence[Move], rng: Generator, factor: Array
    ) -> None:
        self._target, self._moves, self.rng = target, moves, rng
        self._differences = 1e-5 * np.linalg.norm(factor, axis=0)

    def density(self, x: Array) -> float:
        try:
            return self._target.plain(x)
        except Exception as error:
            error.add_note(f"The log density was called at {self._target.describe(x)}.")
            raise

    def gradient(self, x: Array, out: Array) -> None:
        """Differences will do: any force that depends on x alone leaves the draws exact."""
        out[0], out[1:], near = self.density(x), 0.0, x.copy()
        for j, difference in enumerate(self._differences if out[0] > -math.inf else ()):
            near[j] += difference
            out[j + 1] = (self.density(near) - out[0]) / (near[j] - x[j])
            near[j] = x[j]

    def fill_normal(self, out: Array) -> None:
        self.rng.standard_normal(out=out)

    def draw(self, move: int, x: Array, out: Array) -> bool:
        chosen = self._moves[move]
        values = chosen(self.rng, x)
        finite = math.isfinite(values) if isinstance(values, float) else np.isfinite(values).all()
        if finite:
            out[chosen.place : chosen.place + chosen.count] = values
        return bool(finite)

    def hastings(self, s: Chain) -> float:
        return float(self._moves[1](self.rng, np.concatenate([s.x, s.trial])))


class CompiledTarget(NamedTuple):
    """A density's trace, and the machine code that is made from it on request."""

    target: Target
    traced: Tracer
    total: CompiledTotal


def compile_target(target: Target) -> CompiledTarget | str:
    """Trace a density, or return the construct that prevents that."""
    traced = record(target.traced, len(target.start))
    if isinstance(traced, str):
        return traced
    return CompiledTarget(target, traced, CompiledTotal(target.call, traced))


class CompiledSampler:
    """Runs wholly in machine code, which releases the interpreter's lock."""

    backend = "compiled"

    def __init__(self, compiled: CompiledTarget, moves: CompiledMoves, use_nuts: bool) -> None:
        self.target, self._traced, self._total = compiled
        self.moves, self.use_nuts = moves, use_nuts
        entry = self._total.entry(use_nuts)
        assert isinstance(entry, Entry)
        self._entry = entry
        self._spaces: list[tuple[machine.Parts, Array]] = []

    def densities(self, points: Array) -> Array:
        return machine.densities(*self._entry, points)

    def agrees(self, points: Sequence[Array]) -> bool:
        for point, ours in zip(points, self.densities(np.array(points)), strict=True):
            real = tentatively(self.target.plain, point)
            close = math.isclose(real, ours, rel_tol=1e-9, abs_tol=1e-6)
            if not (close or abs(real - ours) < 10 * self._rounding(point)):
                return False
        return self.moves.agree(points)

    def _rounding(self, point: Array) -> float:
        """Return how much last digits move the density, as they do where large terms cancel."""
        nudges = np.random.default_rng(0).integers(-4, 5, (8, len(point))) * np.spacing(point)
        return min(float(np.ptp(self.densities(point + nudges))), _NEGLIGIBLE)

    def jobs(self, ensemble: Ensemble, record: Array) -> list[Job]:
        first, count, tape = ensemble.states[0], len(ensemble.states), self._traced.tape
        if first.gaussian and not (first.target or first.conditionals):
            structure = tuple(tape.steps), self._traced.index, len(tape.sizes)
            if walk := random_walk_for(*structure, LookAhead if count <= _FEW else SideBySide):
                starts = range(0, count, walk.chains)
                return [_Lanes(walk, self._entry.inputs, ensemble, record, i) for i in starts]
        self._spaces += [self._new_space() for _ in range(len(self._spaces), count)]
        jobs: list[Job] = []
        for chain, (parts, path) in enumerate(self._spaces[:count]):
            own = ensemble.generators[chain], parts, ensemble.states[chain], ensemble.factors[chain]
            if self.use_nuts:
                jobs.append(partial(machine.advance_nuts, *own, path, record, chain))
            else:
                jobs.append(partial(machine.advance_metropolis, *own, record, chain))
        return jobs

    def _new_space(self) -> tuple[machine.Parts, Array]:
        """The spare cells keep one thread's memory off the cache lines of another's."""
        address, inputs, cells = self._entry
        parts = address, inputs, np.empty(cells + 16), np.empty(17), self.moves.tables()
        return parts, nuts.new_path(len(self.target.start) * self.use_nuts)


class _Lanes:
    """The job for the chains of one walk. Spare lanes repeat the first chain."""

    def __init__(
        self, walk: RandomWalk, inputs: bytes, ensemble: Ensemble, record: Array, first: int
    ) -> None:
        self._states = ensemble.states[first : first + walk.chains]
        self._lanes = np.empty((walk.rows, walk.width))
        for lane, s in enumerate(self._states):
            lanes.enter(self._lanes, lane, s, ensemble.factors[first + lane])
        self._lanes[:, len(self._states) :] = self._lanes[:, :1]
        chains = first, first + len(self._states)
        self._walk = walk
        self._arguments = walk.address, inputs, self._lanes, *walk.new_block(), record, chains

    def __call__(self, stop: int, thin: int) -> None:
        lanes.advance(*self._arguments, (self._states[0].steps, stop, thin))
        for lane, s in enumerate(self._states):
            lanes.leave(self._lanes, lane, self._walk.width // self._walk.chains, s, stop, thin)


Sampler = PythonSampler | CompiledSampler
