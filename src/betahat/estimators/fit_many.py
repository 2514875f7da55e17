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
from betahat.inference.batches.fitting import POISSON, Fitter
from betahat.inference.batches.runner import Runner
from betahat.inference.squares.minimum import DEFAULTS, settings
from betahat.models.batches.curves import RowModel, function_model
from betahat.models.batches.options import ParameterOptions
from betahat.models.batches.rows import Rows, row_of
from betahat.models.batches.stacks import Scatter, add_scatter, as_array, readings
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
    runner = Runner(threads, executor, progress)
    max_steps = settings("lm", max_steps, None, DEFAULTS.lambda0, DEFAULTS.nu, search).max_steps
    number = POISSON if str(loss).lower() == "poisson" else loss_named(loss)
    scatter, options = Scatter.of(sigma, weights), ParameterOptions(start, bounds, fixed)
    if number == POISSON and scatter.kind:
        raise InputError(
            'With loss="poisson" the counts set their own errors: give no sigma or weights.'
        )
    notes: tuple[Note, ...] = ()
    if callable(model) and by is None and data is None:
        if x is None or y is None:
            raise InputError("A function needs both x and Y: fit_many(f, x, Y, start=...).")
        form, rows = _first_reading(model, x, as_array(y, "Y"), axes, options)
        form = _with_scatter_and_gaps(form, rows, scatter)
    else:
        from betahat.estimators.batches.tables import from_table

        form, rows, notes = from_table(model, x, y, data, by, scatter, options)
    if number and form.covariance is not None:
        raise InputError("A robust loss needs independent errors, so sigma cannot be a matrix.")
    return fitted_batch(Fitter(form, number, search, max_steps), rows, runner, notes)


def _first_reading(
    function: Callable[..., Any], x: Any, y: Any, axes: int | None, options: ParameterOptions
) -> tuple[RowModel, Rows]:
    """Take the first reading of the shapes under which the function returns one row's values."""
    faults: list[Exception] = []
    for rows, shared in readings(x, y, axes):
        try:
            model = function_model(function, shared, rows, options)
            shape = _returned_shape(model, rows)
            if shape and not same_but_for_layout(shape, y.shape[len(rows.shape) :]):
                raise InputError(
                    f"The shapes do not match: Y has {y.shape}, but the model returns {shape} for "
                    "one row. The points of a row must lie along the last axes of Y."
                )
            return model, rows
        except Exception as error:
            faults.append(error)
    raise faults[0]


def _returned_shape(model: RowModel, rows: Rows) -> tuple[int, ...]:
    """Return the shape of a row's values, or raise what the function raises for several rows."""
    trials = min(rows.count, _TRIALS)
    for i in range(trials):
        call = model.call(row_of(rows.read(np.array([i * rows.count // trials])), 0))
        try:
            with np.errstate(all="ignore"):
                return real_values(call.plain(call.parameters.start)).shape
        except Exception as error:
            fault = error
    layout = model.parameters.layout
    if isinstance(fault, ValueError) and "broadcast" in str(fault) and any(layout.shapes):
        shape, name = max(zip(layout.shapes, layout.names, strict=True))
        raise InputError(
            f"The value given for {name} has shape {shape}, which the function cannot use. One for "
            f"each row would have shape {rows.shape}."
        ) from fault
    raise fault


def _with_scatter_and_gaps(model: RowModel, rows: Rows, scatter: Scatter) -> RowModel:
    points = rows.arrays["y"].shape[len(rows.shape) :]
    if (count := math.prod(points)) < (size := len(model.parameters.start)):
        raise InputError(
            f"Too few points: {count} in each row cannot determine the {size} parameters "
            f"{listing(model.parameters.free.names)}. They must lie along the last axis of Y."
        )
    kind, covariance = add_scatter(rows, scatter)
    gaps = ~observe(np.zeros(points), predictors=arrays_in(model.x)).used
    return replace(model, scatter=kind, covariance=covariance, gaps=gaps if gaps.any() else None)
