"""The words and figures of a fit's report."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import chdtrc

from betahat.core.notes import listing
from betahat.core.records import Report
from betahat.inference.estimate import Estimate
from betahat.inference.squares.adjusted import POISSON
from betahat.inference.uncertainty.wald import WaldTable
from betahat.reports.layout import rounded

_METHODS = {
    "lm": "Levenberg-Marquardt",
    "gauss-newton": "Gauss-Newton",
    "gradient": "steepest descent",
    "marquardt": "Marquardt (1963)",
}
#: Weaker correlations are left out of the report.
_STRONG = 0.5
#: With many parameters no correlations are shown, and an array by only its first few elements.
_MANY, _FEW = 100, 5


def fit_report(estimate: Estimate, table: WaldTable) -> Report:
    """Return the report, given the 95% limits."""
    about, data = estimate.describe(), estimate.observations
    rows = f"{data.nobs:,} used of {data.count:,}" if data.nobs < data.count else f"{data.nobs:,}"
    outcome = "converged" if estimate.converged else "NOT CONVERGED"
    method = _METHODS.get(estimate.method, estimate.method)
    if estimate.evaluations > 1 or not estimate.converged:
        method += f", {outcome} after {estimate.evaluations:,} evaluations ({estimate.backend})"
    ties = [f"{name} = {tie.text}" for name, tie in _ties(estimate).items()]
    head = [("Model", about.model), *([("Tied", listing(ties, 30))] if ties else [])]
    head += [*about.details, ("Values" if about.responses else "Rows", rows), ("Method", method)]
    title = about.title if estimate.converged else f"{about.title}: {outcome}"
    return Report(title, head, _rows(estimate, table), _quality(estimate), estimate.notes)


def _ties(estimate: Estimate) -> dict[str, Any]:
    return dict(estimate.objective.parameters.ties) if estimate.objective else {}


def _rows(estimate: Estimate, table: WaldTable) -> list[list[str]]:
    layout, labels = estimate.layout, estimate.layout.labels
    rows = [["Parameter", "Estimate", "Std. error", "95% low", "95% high"]]
    for place in layout.places.values():
        places = range(layout.size)[place] if isinstance(place, slice) else [place]
        shown = places[:_FEW] if layout.size > _MANY and len(places) > 2 * _FEW else places
        for j in shown:
            value, error = table.estimate[j], table.error[j]
            rest = [rounded(error, error * 10), *(rounded(end[j], error) for end in table.limits)]
            rest = rest if estimate.unit_errors[j] else ["fixed", "", ""]
            rows.append([labels[j], rounded(value, error), *rest])
        if len(shown) < len(places):
            rows.append([f"({len(places) - _FEW:,} more)", "", "", "", ""])
    return rows


def _quality(estimate: Estimate) -> list[tuple[str, str]]:
    lines = _noise(estimate)
    if not math.isnan(r2 := estimate.r2()):
        lines.append(("R-squared", rounded(r2, (1 - r2) * 1.0001)))
    if not math.isnan(aic := estimate.aic()):
        lines.append(("AIC", f"{aic:.2f}"))
    if estimate.layout.size <= _MANY and (strong := _correlations(estimate)):
        lines.append(("Correlations", listing(strong, 5)))
    if estimate.converged and estimate.interval_method() == "profile":
        lines.append(("Limits", "from the standard errors; confint() gives those of the profiles"))
    return lines


def _noise(estimate: Estimate) -> list[tuple[str, str]]:
    rss, dof, about = estimate.rss, estimate.dof, estimate.describe()
    freedom = f"{rss:.6g} on {dof:,} degree{'s' * (dof != 1)} of freedom"
    if estimate.misfit_kind() == POISSON:  # at small counts it is not a chi-square, so has no test
        return [("Deviance", freedom)]
    if estimate.observations.absolute and estimate.misfit_kind():
        test = f" (reduced {rss / dof:.4g}, p = {chdtrc(dof, rss):.2g})" if dof > 0 else ""
        return [("Chi-square", freedom + test), ("Noise level", "as given by sigma")]
    levels = [f"{level:.4g}" for level in np.ravel(estimate.response_noise())]
    if len(levels) == len(about.responses):
        levels = list(map("{} ({})".format, levels, about.responses))
    source = "times sigma" if estimate.observations.absolute else "estimated from the residuals"
    return [("Sum of squares", freedom), ("Noise level", f"{listing(levels)}, {source}")]


def _correlations(estimate: Estimate) -> list[str]:
    labels, matrix = estimate.layout.labels, np.triu(np.nan_to_num(estimate.correlations()), 1)
    for name in _ties(estimate):
        matrix[estimate.layout.places[name]] = matrix[:, estimate.layout.places[name]] = 0
    pairs = sorted(np.argwhere(abs(matrix) > _STRONG).tolist(), key=lambda ij: -abs(matrix[*ij]))
    return [f"{matrix[i, j]:+.3f} ({labels[i]}, {labels[j]})" for i, j in pairs]
