"""What is to be sampled and by which method, and the fastest sampler that can do it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note, listing
from betahat.core.values import Array, Layout
from betahat.models.calls import Call, VectorCall
from betahat.models.compiled_moves import compile_moves
from betahat.models.moves import Asymmetry, Candidate, Conditional, Move, Proposal
from betahat.models.observations import Mask
from betahat.models.parameters import Parameters, check_names
from betahat.models.samplers import CompiledSampler, PythonSampler, Sampler, compile_target
from betahat.models.snapshot import floats
from betahat.models.target import Target, read_priors, tentatively
from betahat.models.transforms import Transform

_METHODS = ("nuts", "metropolis", "gibbs")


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
        call, transform = self.target.call, self.target.transform
        kinds = isinstance(call, VectorCall), transform, self.stepped | self.proposes
        return Outline(self.model, self._method(), call.parameters, *kinds, self.needs_density)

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
    free, method = call.parameters.free, _checked_method(method, step, proposal, conditionals)
    check_names("conditionals", conditionals or (), free.names)
    stepped = np.full(free.size, proposal is None)
    for name in conditionals or ():
        stepped[free.places[name]] = False
    # A step or a proposal is used as it was given, on the parameters themselves.
    target = Target(call, read_priors(prior, call.parameters), stepped & (step is None))
    moves: list[Move] = [Conditional(target, *item) for item in (conditionals or {}).items()]
    if proposal:
        moves.append(Candidate(target, proposal.draw, start))
        moves += [Asymmetry(target, proposal.log_density, start)] if proposal.log_density else []
    factor = None if step is None else _step_factor(step, free, stepped)
    task = Task(model, target, moves, stepped, factor, method and method == "nuts")
    if call.function is no_density and task.needs_density:
        others = [name for name in free.names if name not in (conditionals or ())]
        raise InputError(f"Give a log density, or a conditional for {listing(others)}.")
    if set(target.priors) & set(conditionals or ()):
        raise InputError("A parameter cannot have a prior as well as a conditional, which has one.")
    return task


def _checked_method(method: Any, step: Any, proposal: Any, conditionals: Any) -> Any:
    if method is not None and str(method).lower() not in _METHODS:
        raise InputError(f"method is {method!r}, but the methods are {listing(_METHODS)}.")
    method = method and method.lower()
    if proposal is not None and not (
        isinstance(proposal, Proposal)
        and callable(proposal.draw)
        and (proposal.log_density is None or callable(proposal.log_density))
    ):
        raise InputError("proposal must be betahat.Proposal(draw, log_density), with functions.")
    if conditionals is not None and not isinstance(conditionals, Mapping):
        raise InputError('conditionals must look like {"x1": draw_x1}.')
    options = {"step": step is not None, "proposal": proposal, "conditionals": conditionals}
    given = [name for name, present in options.items() if present]
    if given and method == "nuts":
        raise InputError(f"NUTS chooses its own steps, so it cannot take {listing(given)}.")
    if proposal and given[1:]:
        raise InputError(f"Give one of {listing(given)}: a proposal moves all the parameters.")
    if method == "gibbs" and not conditionals:
        raise InputError('method="gibbs" needs conditionals, such as {"x1": draw_x1}.')
    return method or ("metropolis" if given else None)


def _step_factor(step: Any, layout: Layout, stepped: Mask) -> Array:
    """Return the factor for deviations, by name or in order, or for a covariance matrix."""
    count, names = int(stepped.sum()), [n for n in layout.names if stepped[layout.places[n]].all()]
    if isinstance(step, Mapping):
        if set(step) != set(names):
            raise InputError(f"step names {listing(step)}, but it must name {listing(names, 30)}.")
        shapes = dict(zip(layout.names, layout.shapes, strict=True))
        parts = [floats(step[name], "step").ravel() for name in names]
        sizes = [math.prod(shapes[name]) for name in names]
        step = np.hstack(
            [p.repeat(n if p.size == 1 else 1) for p, n in zip(parts, sizes, strict=True)]
        )
    step = floats(step, "step")
    if not count or step.shape not in ((), (count,), (count, count)):
        raise InputError(
            f"step has shape {step.shape}, but {count} parameters take steps. Give one standard "
            "deviation, one for each, or their covariance matrix."
        )
    if step.ndim < 2:
        if not ((step > 0) & (step < math.inf)).all():
            raise InputError(
                f"step is {step}, but a standard deviation must be positive and finite."
            )
        factor = np.zeros((1, layout.size))
        factor[0, stepped] = step
        return factor
    factor = np.zeros((layout.size, layout.size))
    try:
        scale = np.sqrt(abs(step.diagonal()))
        if not (
            np.isfinite(step).all() and (abs(step - step.T) <= 1e-7 * np.outer(scale, scale)).all()
        ):
            raise np.linalg.LinAlgError
        factor[np.ix_(stepped, stepped)] = np.linalg.cholesky(step).T
    except np.linalg.LinAlgError:
        raise InputError(
            "step is a matrix, so it must be a covariance: symmetric and positive definite."
        ) from None
    return factor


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
