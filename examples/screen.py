"""Fit a simulated screen of 384 compounds, some of them inactive, with no starting values."""

import warnings

import numpy as np

import betahat as bh


def response(dose, bottom, top, ec50, hill):
    return bottom + (top - bottom) / (1 + (ec50 / dose) ** hill)


random = np.random.default_rng(0)
dose = np.repeat(np.logspace(-9, -4.5, 10), 2)  # molar, in duplicate
tops = np.where(random.random((384, 1)) < 0.6, 100, 0)
potencies = 10 ** random.uniform(-8, -4.3, (384, 1))
wells = response(dose, 0, tops, potencies, 1.2) + random.normal(0, 4, (384, len(dose)))
wells[random.random(wells.shape) < 0.03] = np.nan

with warnings.catch_warnings(action="ignore", category=bh.FitWarning):  # the report repeats it
    screen = bh.fit_many(response, dose, wells)
print(screen)

potency = screen.derive("-log10(ec50)")
hits = np.flatnonzero(screen.status == "ok")
print("\nThe most potent compounds, by pEC50")
for compound in hits[np.argsort(-potency.value[hits])[:5]]:
    print(f"{compound:5}   {potency.value[compound]:.2f} +- {potency.stderr[compound]:.2f}")
