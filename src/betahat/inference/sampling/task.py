"""What is to be sampled and by which method, and the fastest sampler that can do it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note, listing
from betahat.core.options import check_names
from betahat.core.values import Array, Mask
from betahat.inference.sampling.methods import step_factor, wants_nuts
from betahat.models.calls import Call, VectorCall
from betahat.models.parameters import Parameters
from betahat.models.sampling.compiled_moves import compile_moves
from betahat.models.sampling.moves import Asymmetry, Candidate, Conditional, Move, Proposal
from betahat.models.sampling.samplers import CompiledSampler, PythonSampler, Sampler, compile_target
from betahat.models.sampling.target import Target, read_priors, tentatively
from betahat.models.sampling.transforms import Transform


def no_density(*_: Any, **__: Any) -> float:
    """Stands for the density when every parameter has a conditional, so that none is needed."""
    return 0.0


class Outline(NamedTuple):
    """What a result keeps of its task, even if the functions cannot be pickled.

    Attributes:
        as_vector: whether the density takes one vector, and not the parameters by name.
        must_move: the coordinates for which never to change is a fault.
    """

    model: str
    method: str
    parameters: Parameters
    as_vector: bool
    transform: Transform
    must_move: Mask
    has_density: bool


@dataclass(frozen=True)
class Task:
    """A density, and how to move on it.

    Attributes:
        model: the density, as a report names it.
        moves: the conditionals in order, or the proposal and any Hastings ratio.
        stepped: which coordinates take Gaussian steps, or those of NUTS.
        factor: the factor of those steps, if it is given and so is not to be adapted.
        use_nuts: None until it is known whether the density compiles.
        notes: about the data, and about why the density is not compiled.
    """

    model: str
    target: Target
    moves: list[Move]
    stepped: Mask
    factor: Array | None
    use_nuts: bool | None
    notes: tuple[Note, ...] = ()

    @property
    def proposes(self) -> bool:
        return bool(self.moves) and isinstance(self.moves[0], Candidate)

    @property
    def conditionals(self) -> int:
        return 0 if self.proposes else len(self.moves)

    @property
    def needs_density(self) -> bool:
        return self.proposes or bool(self.stepped.any())

    @property
    def adapts(self) -> bool:
        return self.factor is None and bool(self.stepped.any())

    @property
    def extra_rows(self) -> int:
        """How many rows its record has after those of the coordinates."""
        return 2 if self.use_nuts else 1

    def outline(self) -> Outline:
        return Outline(
            model=self.model,
            method=self._method(),
            parameters=self.target.parameters,
            as_vector=isinstance(self.target.call, VectorCall),
            transform=self.target.transform,
            must_move=self.stepped | self.proposes,
            has_density=self.needs_density,
        )

    def _method(self) -> str:
        if self.use_nuts or self.proposes:
            return "NUTS" if self.use_nuts else "Metropolis-Hastings"
        steps = "adaptive Metropolis" if self.adapts else "Metropolis"
        if not self.conditionals:
            return steps
        return f"{steps} within Gibbs" if self.needs_density else "Gibbs"


def new_task(
    model: str,
    call: Call,
    prior: Mapping[str, Any] | None = None,
    method: str | None = None,
    step: Any = None,
    proposal: Proposal | None = None,
    conditionals: Mapping[str, Callable[..., Any]] | None = None,
    start: Any = None,
) -> Task:
    """Check the options that choose a method. A proposal's points take the form of `start`."""
    free, use_nuts = call.parameters.free, wants_nuts(method, step, proposal, conditionals)
    check_names("conditionals", conditionals or (), free.names)
    stepped = np.full(free.size, proposal is None)
    for name in conditionals or ():
        stepped[free.places[name]] = False
    # A step or a proposal is used as it was given, on the parameters themselves.
    target = Target(call, read_priors(prior, call.parameters), stepped & (step is None))
    if isinstance(start, Mapping):
        discrete = (name for name in free.names if not stepped[free.places[name]].any())
        target.counts = frozenset(name for name in discrete if _is_integer(start.get(name)))
    moves: list[Move] = [Conditional(target, *item) for item in (conditionals or {}).items()]
    if proposal:
        moves.append(Candidate(target, proposal.draw, start))
        moves += [Asymmetry(target, proposal.log_density, start)] if proposal.log_density else []
    factor = None if step is None else step_factor(step, free, stepped)
    task = Task(model, target, moves, stepped, factor, use_nuts)
    if call.function is no_density and task.needs_density:
        others = [name for name in free.names if name not in (conditionals or ())]
        raise InputError(f"Give a log density, or a conditional for {listing(others)}.")
    if set(target.priors) & set(conditionals or ()):
        raise InputError("A parameter cannot have a prior as well as a conditional, which has one.")
    return task


def _is_integer(value: Any) -> bool:
    """A list of integers is left out: it is how people write a vector of any numbers."""
    return not isinstance(value, list | tuple) and np.asarray(value).dtype.kind in "iu"


def choose_sampler(task: Task) -> tuple[Task, Sampler]:
    """Return the fastest sampler, and the task with the choice of NUTS settled."""
    target, use_nuts = task.target, task.use_nuts
    if not task.needs_density:
        target = Target(Call(no_density, target.parameters, None), {}, False)
    compiled = compile_target(target)
    if isinstance(compiled, str):
        return in_python(task, compiled)
    if use_nuts is None:
        walled = target.branches and _meets_a_wall(target)
        use_nuts = not walled and not isinstance(compiled.total.entry(1), str)
    entry = compiled.total.entry(use_nuts)
    moves = entry if isinstance(entry, str) else compile_moves(task.moves, len(target.start))
    if isinstance(moves, str):
        return in_python(task, moves)
    return replace(task, use_nuts=use_nuts), CompiledSampler(compiled, moves, use_nuts)


def in_python(task: Task, obstacle: str) -> tuple[Task, Sampler]:
    """Return `choose_sampler` for functions that cannot be compiled, with a note to say why."""
    message = f"The chains ran in Python, one after another, because the model uses {obstacle}."
    notes, use_nuts = (*task.notes, Note("python_model", (), message)), bool(task.use_nuts)
    sampler = PythonSampler(task.target, task.moves, use_nuts)
    return replace(task, use_nuts=use_nuts, notes=notes), sampler


def _meets_a_wall(target: Target) -> bool:
    """Say whether a branch to minus infinity is ever taken, as bounds may keep it out of reach."""
    reach = np.where(target.transform.bounded, 10, 10 * np.maximum(abs(target.start), 1))
    for j, distance in enumerate(reach):
        for side in (-distance, distance):
            point = target.start.copy()
            point[j] += side
            if tentatively(target.plain, point) == -math.inf:
                return True
    return False
