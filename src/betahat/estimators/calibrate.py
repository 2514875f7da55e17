"""`calibrate`: fit the parameters of a program, or of any slow function, to target values."""

from __future__ import annotations

import math
import os
import tempfile
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from numbers import Integral
from pathlib import Path
from typing import Any

import numba
import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import listing
from betahat.core.options import check_fixed
from betahat.core.records import Step
from betahat.core.values import Layout
from betahat.estimators.squares.qualified import qualified
from betahat.inference.calibration.notes import remarks
from betahat.inference.calibration.run import Calibration
from betahat.inference.estimate import Description, Estimate, Settled
from betahat.inference.squares.minimum import settings
from betahat.models.executors import opened
from betahat.models.external.dispatch import Dispatcher
from betahat.models.external.evaluations import Evaluations
from betahat.models.external.journal import Journal
from betahat.models.external.model import ProgramModel
from betahat.models.external.parts import Bundle, Function
from betahat.models.external.program import Program
from betahat.models.observations import Labels, Observations, observe
from betahat.models.parameters import Parameters
from betahat.models.signature import unnamed
from betahat.models.snapshot import floats
from betahat.reports.progress import Progress
from betahat.results.fit import Fit

_MAX_STEPS = 500
_TARGET = Labels("target")


def calibrate(
    program: Program | Callable[..., Any] | Sequence[Program | Callable[..., Any]],
    target: Any,
    start: Any,
    *,
    sigma: Any = None,
    weights: Any = None,
    bounds: Any = None,
    fixed: Mapping[str, Any] | None = None,
    journal: str | os.PathLike[str] | None = None,
    executor: Any = None,
    workers: int | None = None,
    workdir: str | os.PathLike[str] | None = None,
    progress: bool = True,
    broyden: bool = True,
    max_evaluations: int | None = None,
    method: str = "lm",
    callback: Callable[[Step], Any] | None = None,
    max_steps: int | None = None,
    lambda0: float = 0.01,
    nu: float = 10.0,
    labels: Labels = _TARGET,
) -> Fit:
    """Fit a program's outputs to `target` by least squares, in as few runs of it as will do.

    Args:
        program: a `Program`; a function, called as `f(**start)` for a dict and else as
            `f(vector)`; or a list of them, whose outputs follow one another.
        journal: a file that records each evaluation. The same call then resumes from it.
        executor: where evaluations run: a `concurrent.futures.Executor`, a Dask client or
            cluster, or the address of a Dask scheduler.
        workers: without an executor, how many run at once. By default that is one on each core,
            but only one in all for a function, which may not be safe in threads.
        workdir: where the folders of the runs are made, and those of failed ones are kept.
        progress: whether to print a line for each step, on standard error.
        broyden: whether to update the Jacobian between steps. That saves evaluations, but with a
            worker for each parameter it is quicker to measure it every time.
        max_evaluations: give up, with the best point so far, before passing this many.
        labels: how messages name the target and its rows.

    The other options are those of `fit`.
    """
    how = settings(method, _MAX_STEPS if max_steps is None else max_steps, callback, lambda0, nu)
    budget = _count("max_evaluations", max_evaluations) or math.inf
    parameters, data = _parameters(start, bounds, fixed), _target(target, sigma, weights, labels)
    parts = _parts(program, parameters, by_name=hasattr(start, "keys"))
    folder = None if workdir is None else _folder(_path("workdir", workdir))
    with ExitStack() as stack:
        chosen = _executor(stack, executor, _count("workers", workers), parts)
        dispatcher = Dispatcher(parts, parameters.layout, chosen, folder, [None] * len(parts))
        record = None
        best = Path(folder or tempfile.gettempdir(), f"betahat-best-{uuid.uuid4().hex[:8]}.json")
        if journal is not None:
            path = _path("journal", journal)
            source = {**dispatcher.identity(), "number of targets": data.count}
            record = stack.enter_context(closing(Journal(path, source)))
            best = path.with_name(f"{path.stem}.best.json")
        evaluations = Evaluations(dispatcher, parameters, data, record, budget)
        evaluations.begin()
        watch = Progress(evaluations, parameters, data, best, progress)
        run = Calibration(ProgramModel(evaluations, parameters, data, broyden, watch.moved), how)
        watch.save()
    if journal is None and not run.failure:
        best.unlink(missing_ok=True)
    return _conclude(run, parts, labels)


def _count(option: str, value: Any) -> int | None:
    if value is None:
        return None
    if not (isinstance(value, Integral) and int(value) >= 1):
        raise InputError(f"{option} is {value!r}, but it must be a positive whole number.")
    return int(value)


def _parameters(start: Any, bounds: Any, fixed: Mapping[str, Any] | None) -> Parameters:
    check_fixed(fixed)
    if hasattr(start, "keys"):
        values = dict(start) | {name: None for name in fixed or () if name not in start}
        parameters = Parameters(Layout(values), list(values.values()), bounds, fixed)
    elif isinstance(start, list | tuple) or np.ndim(start) == 1:
        parameters = Parameters(unnamed(len(start)), list(start), bounds, fixed)
    else:
        raise InputError("Give start: a dict of named values, or a sequence.")
    if parameters.unstarted:
        raise InputError(f"A calibration needs a start for {listing(parameters.unstarted)}.")
    return parameters


def _target(target: Any, sigma: Any, weights: Any, labels: Labels) -> Observations:
    y = np.array(floats(_joined(target), "target"), ndmin=1)
    sigma, weights = (None if v is None else np.array(_joined(v)) for v in (sigma, weights))
    data = observe(y, sigma, weights, labels=labels)
    if not data.nobs:
        raise InputError("There are no target values to fit.")
    return data


def _joined(values: Any) -> Any:
    """Put arrays of different sizes, one for each program, end to end."""
    if isinstance(values, list | tuple) and len({np.shape(own) for own in values}) > 1:
        return np.concatenate([np.ravel(own) for own in values])
    return values


def _parts(program: Any, parameters: Parameters, by_name: bool) -> list[Bundle | Function]:
    given = list(program) if isinstance(program, list | tuple) else [program]
    if not (given and all(isinstance(own, Program) or callable(own) for own in given)):
        raise InputError(f"{program!r} is not a Program, a function or a list of them.")
    templates = [t for own in given if isinstance(own, Program) for t in own.templates.values()]
    values = dict(zip(parameters.layout.labels, parameters.expand(parameters.start), strict=True))
    for template in templates:
        template.check(values)
    written = {name for template in templates for name in template.names}
    unused = [label for label in parameters.free.labels if label not in written]
    tied = any(isinstance(value, str) for value in parameters.fixed.values())
    if unused and not (tied or any(map(callable, given))):
        raise InputError(f"No template has {listing(f'{{{name}}}' for name in unused)}.")
    return [own.bundle() if isinstance(own, Program) else Function(own, by_name) for own in given]


def _path(option: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{option} is {value!r}, but it must be a path.")
    return Path(value).expanduser().absolute()


def _folder(path: Path) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The workdir {path} cannot be made: {error.strerror}.") from None
    return path


def _executor(
    stack: ExitStack, executor: Any, workers: int | None, parts: list[Bundle | Function]
) -> Executor | None:
    if executor is not None:
        if workers:
            raise InputError("Give executor or workers, but not both.")
        return stack.enter_context(opened(executor))
    if any(isinstance(part, Function) for part in parts) and (workers or 1) == 1:
        return None
    return stack.enter_context(
        ThreadPoolExecutor(workers or numba.config.NUMBA_DEFAULT_NUM_THREADS)
    )


def _conclude(run: Calibration, parts: list[Bundle | Function], labels: Labels) -> Fit:
    s, model = run.state, run.model
    parameters, evaluations, data = model.parameters, model.evaluations, model.observations
    replayed = [("Resumed", f"{evaluations.replayed:,} evaluations came from the journal")]
    details = tuple(replayed if evaluations.replayed else ())
    about = Description("Calibration", listing(parts, 3), labels.response, details=details)
    estimate = Estimate(
        parameters.layout,
        parameters.expand(s.x.copy()),
        s.errors,
        run.covariance.matrix.copy,
        s.cost,
        run.covariance.rank,
        data,
        Settled(evaluations.outputs(s.x)),
        Settled(about),
        None,
        model.backend,
        run.settings.method,
        evaluations.count,
        Settled(run.history()),
        data.notes + remarks(run, labels),
    )
    return qualified(estimate, run, run.failure)
