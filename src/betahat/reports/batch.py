"""The report of a batch, and its table."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from betahat.core.notes import listing
from betahat.core.records import Report
from betahat.inference.batches.outcome import STATUSES, Outcome
from betahat.solvers.batch.records import Status

#: Each status is illustrated by this many rows, and a longer table than this is cut short.
_EXAMPLES, _MAX_ROWS = 3, 60


def batch_report(outcome: Outcome) -> Report:
    """Return the counts of the statuses, and the spread of the estimates that are "ok"."""
    rows, status = outcome.rows, outcome.records["status"]
    shape = f" ({' x '.join(map(str, rows.shape))})" if rows.shape[1:] else ""
    head = [("Model", outcome.model), *outcome.details]
    head.append(("Rows", f"{rows.count:,}{shape}, {outcome.backend}"))
    for name, count in outcome.counts().items():
        text = f"{count:,} ({100 * count / rows.count:.3g}%)"
        if name != "ok":
            text += _examples(outcome, STATUSES.tolist().index(name) == status)
        head.append((f"  {name}", text))
    table = _spread(outcome, status == Status.OK)
    foot = [("Figures", 'over the rows that are "ok"')]
    if outcome.interval_method:
        foot += [
            (label, f"{mask.sum():,}{_examples(outcome, mask)}") for label, mask in _doubts(outcome)
        ]
    return Report(outcome.title, head, table, foot, outcome.notes)


def _spread(outcome: Outcome, good: Any) -> list[list[str]]:
    """Return a table of each parameter's quantiles over some rows."""
    width = 5 if outcome.interval_method else 4
    table = [["Parameter", "5%", "Median", "95%", "Median error"]]
    params, errors = outcome.params()[good], outcome.errors()[good]
    for j, label in enumerate(outcome.layout.labels[:_MAX_ROWS]):
        cells = [*_quantiles(params[:, j], 5, 50, 95), *_quantiles(errors[:, j], 50)]
        table.append([label, *(f"{cell:.4g}" for cell in cells)])
    return [line[:width] for line in table]


def _quantiles(values: Any, *percents: int) -> Any:
    if not values.size:
        return [math.nan] * len(percents)
    return np.percentile(values, percents, method="nearest")


def _examples(outcome: Outcome, mask: Any) -> str:
    places = np.flatnonzero(mask)
    keys = listing(repr(outcome.rows.key(int(i))) for i in places[:_EXAMPLES])
    return f", such as {keys}" if len(places) > _EXAMPLES else f": {keys}"


def _doubts(outcome: Outcome) -> list[tuple[str, Any]]:
    """Return the reasons why rows are undetermined, each with the mask of its rows."""
    doubts = [("flat", outcome.records["flat"] > 0)]
    doubts.append(("search=True fits better", outcome.records["surpassed"] > 0))
    doubts += [(f"{name} outside the data", mask) for name, mask in outcome.outside().items()]
    return [(label, mask) for label, mask in doubts if mask.any()]


def columns(outcome: Outcome) -> dict[str, Any]:
    """Return a table with a line for each row. A name that is taken already gets a "_"."""
    records, labels = outcome.records, outcome.layout.labels
    found = [*outcome.rows.labels().items(), ("status", STATUSES[records["status"].astype(int)])]
    for label, values, errors in zip(labels, outcome.params().T, outcome.errors().T, strict=True):
        found.append((label, values))
        if outcome.interval_method:
            found.append((f"{label}_stderr", errors))
    found.append(("rss", outcome.unless_failed(records["rss"])))
    if outcome.interval_method:
        remarks = np.full(len(records), "", object)
        for label, mask in _doubts(outcome):
            remarks[mask] += np.where(remarks[mask] == "", label, f"; {label}").astype(object)
        found += [("nobs", records["nobs"].astype(int)), ("note", remarks)]
    table: dict[str, Any] = {}
    for name, values in found:
        while name in table:
            name += "_"
        table[name] = values
    return table
