"""`fit_many`: one model, fitted to each of many small sets of data."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from betahat.core.errors import InputError
from betahat.core.notes import Note, listing
from betahat.estimators.batches.rounds import fitted_batch
from betahat.estimators.squares.curves import same_but_for_layout
from betahat.estimators.squares.reweighted import loss_named
from betahat.inference.batches.fitting import POISSON, Method
from betahat.inference.batches.runner import Runner
from betahat.inference.squares.minimum import settings
from betahat.models.batches.curves import RowModel, function_model
from betahat.models.batches.rows import Rows, row_of
from betahat.models.batches.stacks import add_scatter, as_array, readings
from betahat.models.calls import real_values
from betahat.models.observations import observe
from betahat.models.snapshot import arrays_in
from betahat.results.batch import Batch

#: A function is at fault, and not a row, if it raises for each of this many.
_TRIALS = 5


def fit_many(
    model: Callable[..., Any] | str,
    x: Any = None,
    y: Any = None,
    start: Any = None,
    *,
    data: Any = None,
    by: str | Sequence[str] | None = None,
    sigma: Any = None,
    weights: Any = None,
    bounds: Any = None,
    fixed: Mapping[str, Any] | None = None,
    loss: str | None = None,
    search: bool | None = None,
    max_steps: int | None = None,
    axes: int | None = None,
    threads: int | None = None,
    executor: Any = None,
    progress: bool = True,
) -> Batch:
    """Fit each row: `fit_many(f, x, Y)`, or `fit_many("y ~ a*exp(-k*t)", data, by="well")`.

    A row that cannot be fitted gets a status that says why, and stops no other.

    Args:
        x: the predictors, shared or with the leading shape of `y`. A tuple may mix the two.
        y: the points of one curve along its last axes, with NaN for a missing one. It may have
            any leading shape, and may be a memmap that is larger than memory.
        by: the columns of `data` whose values tell the groups apart. With a function, `x` and `y`
            then name columns too.
        start, bounds, fixed: as for `fit`, but any value may be an array with one for each row,
            and a start may be a dict by group. A row whose start is NaN has none.
        sigma, weights, loss, search, max_steps: as for `fit`.
        axes: how many of the last axes of `y` hold points, should the shapes leave that open.
        threads: how many to use. The default is NUMBA_NUM_THREADS, or else all the cores allowed.
        executor: a Dask client, cluster or address, or a `concurrent.futures.Executor`.
        progress: whether a long run shows a bar.

    Raises:
        InputError: the model, an option or the layout of the data cannot be used.
    """
    runner, how = (
        Runner(threads, executor, progress),
        settings("lm", max_steps, None, 0.01, 10.0, search),
    )
    number = POISSON if str(loss).lower() == "poisson" else loss_named(loss)
    if number == POISSON and not (sigma is None and weights is None):
        raise InputError(
            'With loss="poisson" the counts set their own errors: give no sigma or weights.'
        )
    notes: tuple[Note, ...] = ()
    options = start, bounds, fixed, sigma, weights
    if callable(model) and by is None and data is None:
        if y is None:
            raise InputError("A function needs both x and Y: fit_many(f, x, Y, start=...).")
        form, rows = _from_arrays(model, x, as_array(y, "Y"), axes, *options)
    else:
        from betahat.estimators.batches.tables import from_table

        form, rows, notes = from_table(model, x, y, data, by, *options)
    if number and form.covariance is not None:
        raise InputError("A robust loss needs independent errors, so sigma cannot be a matrix.")
    return fitted_batch(Method(form, number, search, how.max_steps), rows, runner, notes)


def _from_arrays(
    function: Callable[..., Any],
    x: Any,
    y: Any,
    axes: int | None,
    start: Any,
    bounds: Any,
    fixed: Any,
    sigma: Any,
    weights: Any,
) -> tuple[RowModel, Rows]:
    """Take the first reading of the shapes under which the function returns one row's values."""
    faults: list[Exception] = []
    for rows, shared in readings(x, y, axes):
        points = y.shape[len(rows.shape) :]
        try:
            model = function_model(function, shared, rows, start, bounds, fixed)
            shape = returned_shape(model, rows)
        except Exception as error:
            faults.append(error)
            continue
        if shape and not same_but_for_layout(shape, points):
            faults.append(
                InputError(
                    f"The shapes do not match: Y has {y.shape}, but the model returns "
                    f"{shape} for one row."
                )
            )
            continue
        _check_enough(model, math.prod(points))
        scatter, covariance = add_scatter(rows, sigma, weights)
        gaps = ~observe(np.zeros(points), predictors=arrays_in(shared)).used
        return replace(
            model, scatter=scatter, covariance=covariance, gaps=gaps if gaps.any() else None
        ), rows
    raise faults[0]


def returned_shape(model: RowModel, rows: Rows) -> tuple[int, ...]:
    """Return the shape of a row's values, or raise what the function raises for the first rows."""
    trials = min(rows.count, _TRIALS)
    for i in range(trials):
        call = model.call(row_of(rows.read(np.array([i * rows.count // trials])), 0))
        try:
            with np.errstate(all="ignore"):
                return real_values(call.plain(call.parameters.start)).shape
        except Exception:
            if i == trials - 1:
                raise
    raise AssertionError


def _check_enough(model: RowModel, points: int) -> None:
    if points < (size := len(model.parameters.start)):
        raise InputError(
            f"Too few points: {points} in each row cannot determine the {size} parameters "
            f"{listing(model.parameters.free.names)}. They must lie along the last axis of Y."
        )
