"""The words and figures of a solution's report."""

from __future__ import annotations

from typing import Any

import numpy as np

from betahat.core.notes import Note
from betahat.core.records import Report
from betahat.core.values import Values

#: A longer table is cut short.
_MAX_ROWS = 60


def solution_report(
    title: str,
    params: Values,
    value: Any,
    method: str,
    backend: str,
    evaluations: int,
    converged: bool,
    notes: tuple[Note, ...],
) -> Report:
    """Return the report for a minimum, whose value is a number, or for a root."""
    outcome = "converged" if converged else "NOT CONVERGED"
    head = [("Method", f"{method}, {outcome} after {evaluations:,} evaluations ({backend})")]
    pairs = zip(params.layout.labels[:_MAX_ROWS], np.asarray(params), strict=False)
    table = [["Unknown", "Value"], *([label, f"{x:.12g}"] for label, x in pairs)]
    if params.layout.size > _MAX_ROWS:
        table.append([f"and {params.layout.size - _MAX_ROWS:,} more", ""])
    if np.ndim(value):
        foot = [("Largest residual", f"{np.max(abs(value)):.3g}")]
    else:
        foot = [("Value", f"{value:.12g}")]
    return Report(title if converged else f"{title}: {outcome}", head, table, foot, notes)
