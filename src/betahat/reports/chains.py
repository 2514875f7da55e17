"""The words and figures of a sampler's report."""

from __future__ import annotations

from betahat.core.records import Report
from betahat.inference.sampling.chains import Chains
from betahat.reports.layout import rounded


def chains_report(chains: Chains) -> Report:
    """Return the report. Its title says if the figures are not to be trusted."""
    title = "Markov chain Monte Carlo"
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
    return Report(title, head, _rows(chains), foot, chains.notes)


def _rows(chains: Chains) -> list[list[str]]:
    rows = [["Parameter", "Mean", "SD", "2.5%", "50%", "97.5%", "MCSE", "ESS", "Tail ESS", "R-hat"]]
    quantiles, free = chains.quantiles([0.025, 0.5, 0.975]), set(chains.parameters.free.labels)
    for j, label in enumerate(chains.parameters.layout.labels):
        mean, sd = chains.mean[j], chains.sd[j]
        if label not in free:
            rows.append([label, f"{mean:.10g}", "fixed", *[""] * 7])
            continue
        figures = [rounded(value, sd) for value in (mean, sd, *(q[j] for q in quantiles))]
        sizes = f"{chains.ess[j]:,.0f}", f"{chains.ess_tail[j]:,.0f}"
        rows.append([label, *figures, f"{chains.mcse[j]:.2g}", *sizes, f"{chains.rhat[j]:.3f}"])
    return rows
