"""The words and figures of a sampler's report."""

from __future__ import annotations

from betahat.core.records import Report
from betahat.inference.sampling.figures import Figures
from betahat.reports.layout import rounded


def chains_report(figures: Figures) -> Report:
    """Return the report. Its title says if the figures are not to be trusted."""
    chains, title = figures.chains, "Markov chain Monte Carlo"
    if not chains.converged:
        title += ": NOT CONVERGED, so the figures below are not valid"
    kept = f", keeping 1 step in {chains.thin:,}" * (chains.thin > 1)
    count = f"each of {chains.count:,} chains" if chains.count > 1 else "one chain"
    head = [
        ("Density", chains.outline.model),
        (
            "Method",
            f"{chains.outline.method}, {chains.evaluations:,} evaluations ({chains.backend})",
        ),
        ("Draws", f"{chains.length:,} from {count}, after a burn-in of {chains.burn_in:,}{kept}"),
    ]
    foot = [("Acceptance", f"{chains.acceptance:.3f}")]
    if chains.divergences is not None:
        foot.append(("Divergences", f"{chains.divergences.sum():,.0f}"))
    return Report(title, head, _rows(figures), foot, chains.notes)


def _rows(figures: Figures) -> list[list[str]]:
    rows = [["Parameter", "Mean", "SD", "2.5%", "50%", "97.5%", "MCSE", "ESS", "Tail ESS", "R-hat"]]
    quantiles = figures.quantiles([0.025, 0.5, 0.975])
    for j, label in enumerate(figures.chains.parameters.layout.labels):
        mean, sd = figures.mean[j], figures.sd[j]
        if j not in figures.rows:
            rows.append([label, f"{mean:.10g}", "fixed", *[""] * 7])
            continue
        values = [rounded(value, sd) for value in (mean, sd, *quantiles[:, j])]
        sizes = f"{figures.ess[j]:,.0f}", f"{figures.ess_tail[j]:,.0f}"
        rows.append([label, *values, f"{figures.mcse[j]:.2g}", *sizes, f"{figures.rhat[j]:.3f}"])
    return rows
