"""The words and figures of a fit's report."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import chdtrc

from betahat.core.notes import listing
from betahat.core.records import Report
from betahat.inference.estimate import Estimate
from betahat.inference.wald import WaldTable
from betahat.reports.layout import rounded

_METHODS = {
    "lm": "Levenberg-Marquardt",
    "gauss-newton": "Gauss-Newton",
    "gradient": "steepest descent",
    "marquardt": "Marquardt (1963)",
}
#: Weaker correlations are left out of the report.
_STRONG = 0.5
#: With more parameters than this, all are.
_MANY = 100


def fit_report(estimate: Estimate, table: WaldTable) -> Report:
    """Return the report, given the 95% limits."""
    about, data = estimate.describe(), estimate.observations
    rows = f"{data.nobs:,} used of {data.count:,}" if data.nobs < data.count else f"{data.nobs:,}"
    outcome = "converged" if estimate.converged else "NOT CONVERGED"
    method = _METHODS.get(estimate.method, estimate.method)
    if estimate.evaluations > 1 or not estimate.converged:
        method += f", {outcome} after {estimate.evaluations:,} evaluations ({estimate.backend})"
    head = [("Model", about.model), *about.details, ("Rows", rows), ("Method", method)]
    title = about.title if estimate.converged else f"{about.title}: {outcome}"
    return Report(title, head, _rows(estimate, table), _quality(estimate), estimate.notes)


def _rows(estimate: Estimate, table: WaldTable) -> list[list[str]]:
    rows = [["Parameter", "Estimate", "Std. error", "95% low", "95% high"]]
    for j, label in enumerate(estimate.layout.labels):
        value, error = table.estimate[j], table.error[j]
        limits = [rounded(limit[j], error) for limit in table.limits]
        rest = (
            [rounded(error, error * 10), *limits] if estimate.unit_errors[j] else ["fixed", "", ""]
        )
        rows.append([label, rounded(value, error), *rest])
    return rows


def _quality(estimate: Estimate) -> list[tuple[str, str]]:
    rss, dof = estimate.rss, estimate.dof
    freedom = f"{rss:.6g} on {dof:,} degree{'s' * (dof != 1)} of freedom"
    if not estimate.observations.absolute:
        noise = f"{estimate.noise_level():.4g}, estimated from the residuals"
        lines = [("Sum of squares", freedom), ("Noise level", noise)]
    else:
        test = f" (reduced {rss / dof:.4g}, p = {chdtrc(dof, rss):.2g})" if dof > 0 else ""
        lines = [("Chi-square", freedom + test), ("Noise level", "as given by sigma")]
    if not math.isnan(r2 := estimate.r2()):
        lines.append(("R-squared", rounded(r2, (1 - r2) * 1.0001)))
    lines.append(("AIC", f"{estimate.aic():.2f}"))
    if estimate.layout.size > _MANY:
        return lines
    labels, matrix = estimate.layout.labels, np.triu(np.nan_to_num(estimate.correlations()), 1)
    pairs = sorted(np.argwhere(abs(matrix) > _STRONG).tolist(), key=lambda ij: -abs(matrix[*ij]))
    if pairs:
        strong = [f"{matrix[i, j]:+.3f} ({labels[i]}, {labels[j]})" for i, j in pairs]
        lines.append(("Correlations", listing(strong, 5)))
    return lines
