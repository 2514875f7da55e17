"""A model made ready for points that nobody asked for: on fewer rows, and safe from failure."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from threading import get_ident
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.core.values import Array
from betahat.models.calls import CurveCall
from betahat.models.compiled import compile_call
from betahat.models.observations import Observations
from betahat.models.snapshot import map_parts
from betahat.models.squares.residuals import CompiledModel, Model, PythonModel
from betahat.solvers.squares import stored
from betahat.solvers.squares.descent import EPSILON, Descent
from betahat.solvers.squares.weighting import Weighting, weigh_all

#: A function that makes more calls than this is taken to be iterating, as an integrator does.
_ITERATING = 300
#: At a far point it may make this many times as many.
_PATIENCE = 20
#: So many points are enough to learn the usual number from.
_LESSONS = 20


class _ThisThread:
    """Stands in a filter of warnings for the pattern of a message, and matches in one thread."""

    def __init__(self) -> None:
        self._thread = get_ident()

    def match(self, _: str) -> bool:
        return get_ident() == self._thread


@contextmanager
def ignoring(category: type[Warning]) -> Iterator[None]:
    """Ignore this thread's warnings of some kind.

    `warnings.catch_warnings` would silence the fits in other threads too, and for good if two
    threads left it in the order in which they came.
    """
    filters: Any = warnings.filters
    filters.insert(0, own := ("ignore", _ThisThread(), category, None, 0))
    try:
        yield
    finally:
        with suppress(ValueError):  # the filters have been reset
            filters.remove(own)


@contextmanager
def hushed() -> Iterator[None]:
    """Silence what a function says about points that its user did not choose."""
    with np.errstate(all="ignore"), ignoring(Warning):
        yield


class _TooLongError(Exception):
    pass


def guarded(model: Model, usual: Array) -> Callable[[Array], Array]:
    """Return `model.values`, giving NaN where the function raises or takes far longer than usual.

    Far from its usual parameters an ODE may be so stiff that it would run for days. Calls are
    counted, and not seconds, so that the outcome is always the same.
    """
    if isinstance(model, CompiledModel):
        return model.values
    return _Guard(model, usual)


class _Guard:
    """Evaluates a model in Python, and ends any evaluation that makes more calls than a limit."""

    def __init__(self, model: PythonModel, usual: Array) -> None:
        self._model, self._calls, self._limit = model, 0, math.inf
        self._counts: list[int] = []
        self(usual)
        self._usual = self._calls
        self._limit = _PATIENCE * self._usual if self._usual > _ITERATING else 0

    def _count(self, *_: Any) -> None:
        self._calls += 1
        if self._calls > self._limit:
            raise _TooLongError

    def __call__(self, point: Array) -> Array:
        self._calls, watching = 0, self._limit > 0 and sys.gettrace() is None
        try:
            if watching:
                sys.settrace(self._count)
            return self._model.evaluate(point)
        except Exception:
            return np.full(self._model.observations.count, math.nan)
        finally:
            if watching:
                sys.settrace(None)
                self._learn()

    def _learn(self) -> None:
        """A default start may itself be stiff, so the first points tried show what is usual."""
        if self._model.parameters.unstarted and len(self._counts) < _LESSONS:
            self._counts.append(self._calls)
            if len(self._counts) == _LESSONS:
                typical = max(np.quantile(self._counts, 0.4), _ITERATING)
                self._limit = _PATIENCE * min(self._usual, typical)


def at_predictor(model: PythonModel, stretch: float, usual: Array) -> Callable[[Array], Array]:
    """Return `guarded` values with the predictor moved to lie from 1/4 to 2, times `stretch`."""

    def moved(x: Any) -> Any:
        if isinstance(x, tuple | dict):
            return map_parts(moved, x)
        if np.size(x) < 2 or np.asarray(x).dtype != float:
            return x
        low, high = np.nanmin(x), np.nanmax(x)
        return stretch * (0.25 + 1.75 * (x - low) / (high - low))

    other = copy(model)
    if isinstance(call := model.call, CurveCall):
        other.call = CurveCall(call.function, call.parameters, call.identity, moved(call.x))
    return guarded(other, usual)


def thinned(model: Model, rows: NDArray[np.intp], check: Array) -> Model | None:
    """Return the model on some rows alone, if at the point `check` it has the same values there."""
    data = model.observations
    call = model.compiled.call if isinstance(model, CompiledModel) else model.call
    if not isinstance(call, CurveCall) or data.weighting == Weighting.COVARIANCE:
        return None
    call = CurveCall(call.function, call.parameters, call.identity, _rows_of(call.x, rows, data))
    scatter = data.scatter[rows] if data.scatter.size else data.scatter
    few = replace(
        data, y=data.y[rows], scatter=scatter, shape=rows.shape, count=len(rows), nobs=len(rows)
    )
    try:
        values = np.asarray(call.plain(check), float).reshape(len(rows))
    except Exception:  # it holds arrays of the data's own length or shape
        return None
    if not np.allclose(values, model.values(check)[rows], 1e-9, 0, equal_nan=True):
        return None
    if isinstance(model, PythonModel):
        return PythonModel(call, few, values)
    compiled = compile_call(call)
    return None if isinstance(compiled, str) else CompiledModel(compiled, few)


def _rows_of(x: Any, rows: NDArray[np.intp], data: Observations) -> Any:
    if isinstance(x, tuple | dict):
        return map_parts(lambda part: _rows_of(part, rows, data), x)
    shape = getattr(x, "shape", ())
    if hasattr(x, "iloc"):
        return x.iloc[rows] if len(x) == data.count else x
    if shape[-len(data.shape) :] == data.shape or shape[-1:] == (data.count,):
        return x.reshape(-1, data.count)[:, rows].squeeze()
    return x[rows] if shape[:1] == (data.count,) else x


class PythonTables:
    """Answers a search by forward differences."""

    def __init__(self, values: Callable[[Array], Array], data: Observations, linear: Array) -> None:
        self._values, self._data = values, (data.y, data.scatter, data.weighting)
        self._linear, self._rows = linear, np.empty((len(linear) + 1, data.count))

    def tabulate(self, s: Descent, wanted: Array) -> None:
        rows, x = self._rows, s.x
        rows[:-1], rows[-1] = 0, self._values(x)
        for j in np.flatnonzero(wanted).tolist():
            point, size = x.copy(), abs(x[j]) or 1.0
            step = size if self._linear[j] else math.sqrt(EPSILON) * 10 * size
            point[j] = x[j] + step if x[j] + step <= s.upper[j] else max(x[j] - step, s.lower[j])
            point[j] = s.upper[j] if point[j] == x[j] else point[j]
            np.subtract(self._values(point), rows[-1], out=rows[j])
            rows[j] /= point[j] - x[j]
            s.evaluations += 1
        weigh_all(rows, *self._data)
        s.cost, s.evaluations = rows[-1] @ rows[-1], s.evaluations + 1
        stored.factorise(s, rows)
