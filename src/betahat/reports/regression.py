"""The words and figures of the report of a linear or generalised linear model."""

from __future__ import annotations

import math
from collections.abc import Iterator

from scipy.special import chdtrc, fdtrc

from betahat.core.notes import Note
from betahat.core.records import Report
from betahat.inference.regression.estimate import RegressionEstimate
from betahat.inference.uncertainty.wald import WaldTable
from betahat.models.regression.families import Binomial
from betahat.reports.layout import rounded

Line = tuple[str, str]

#: Pearson's statistic this far above its degrees of freedom, and beyond chance, earns a note.
_OVERDISPERSED = 1.5


def regression_report(estimate: RegressionEstimate, table: WaldTable) -> Report:
    title = estimate.describe().title + ": NOT CONVERGED" * (not estimate.converged)
    foot = _linear_quality if estimate.outcome.verb == "lm" else _quality
    notes = (*estimate.notes, *_overdispersion(estimate))
    return Report(title, list(_head(estimate)), _rows(estimate, table), list(foot(estimate)), notes)


def _head(estimate: RegressionEstimate) -> Iterator[Line]:
    outcome, data = estimate.outcome, estimate.observations
    model, wording = outcome.model, outcome.model.wording
    yield "Model", wording.formula
    if outcome.verb == "glm":
        family = "negative.binomial" if outcome.theta else model.family.name
        yield "Family", f"{family}, {model.link.name} link"
    if isinstance(model.family, Binomial):
        counted = "the first column of" if model.trials.size else "a success in"
        plain = (
            f"{counted} {wording.response}" if model.weights.size else f"{wording.response} is 1"
        )
        yield "Event", wording.event or plain
    if model.coding and (references := model.coding.references()):
        yield "Reference", "; ".join(references)
    for label, column in (("Weights", wording.weights), ("Offset", wording.offset)):
        if column:
            yield label, column
    yield "Rows", f"{data.nobs:,}" + f" used of {data.count:,}" * (data.nobs < data.count)
    if estimate.evaluations > 1:
        yield "Method", f"{estimate.method}, {estimate.evaluations:,} passes over the data"
    if estimate.robust:
        yield "Errors", estimate.robust


def _rows(estimate: RegressionEstimate, table: WaldTable) -> list[list[str]]:
    letter = "z" if estimate.reference_dof("wald") == math.inf else "t"
    rows = [["Coefficient", "Estimate", "Std. error", letter, "p"]]
    for name, value, error, statistic, p in zip(estimate.layout.names, *table[:4], strict=True):
        if math.isnan(value):
            rows.append([name, "aliased", "", "", ""])
        elif math.isinf(value):
            rows.append([name, f"{value:+}", "separated", "", ""])
        else:
            cells = (
                rounded(value, error),
                rounded(error, error * 10),
                format(statistic, ".2f" if abs(statistic) < 1e4 else ".3g"),
                f"{p:.2g}",
            )
            rows.append([name, *cells])
    return rows


def _on(value: float, dof: int) -> str:
    return f"{value:.6g} on {dof:,} degree{'s' * (dof != 1)} of freedom"


def _linear_quality(estimate: RegressionEstimate) -> Iterator[Line]:
    (total, null_dof), dof, r2 = estimate.null(), estimate.dof, estimate.r2()
    yield "Residual error", _on(estimate.noise_level(), dof)
    if dof and null_dof > dof and estimate.rss > 0 and total > 0:
        adjusted = 1 - (1 - r2) * null_dof / dof
        yield "R-squared", f"{rounded(r2, 1 - r2)} (adjusted {rounded(adjusted, 1 - r2)})"
        extra = null_dof - dof
        f = max(total - estimate.rss, 0) / extra / estimate.outcome.dispersion()
        if not estimate.robust:
            yield "F", f"{f:.4g} on {extra:,} and {dof:,}, p = {fdtrc(extra, dof, f):.2g}"
    yield "AIC", f"{estimate.aic():.2f}"


def _quality(estimate: RegressionEstimate) -> Iterator[Line]:
    outcome = estimate.outcome
    yield "Null deviance", _on(*estimate.null())
    yield "Deviance", _on(estimate.rss, estimate.dof)
    source = "as the family has it" if estimate.known_noise else "estimated from the residuals"
    yield "Dispersion", f"{outcome.dispersion():.5g}, {source}"
    if outcome.theta:
        yield "Theta", "{:.5g}, standard error {:.3g}".format(*outcome.theta)
    if not math.isnan(aic := estimate.aic()):
        yield "AIC", f"{aic:.2f}"


def _overdispersion(estimate: RegressionEstimate) -> Iterator[Note]:
    model, pearson, dof = estimate.outcome.model, estimate.outcome.optimum.pearson, estimate.dof
    counts = model.family.name == "poisson" or (
        model.family.name == "binomial" and ((model.y > 0) & (model.y < 1)).any()
    )
    excess = estimate.converged and dof and pearson > _OVERDISPERSED * dof
    if counts and excess and not estimate.robust and chdtrc(dof, pearson) < 1e-3:
        message = (
            f"The data vary {pearson / dof:.3g} times as much as the family allows, so the errors "
            f'may be too small. Consider family="quasi{model.family.name}" or robust=True.'
        )
        yield Note("overdispersed", (), message)
