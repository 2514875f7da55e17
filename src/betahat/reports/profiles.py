"""The plot of profiles. Wald's intervals can be trusted where a profile follows the straight V."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.core.errors import InputError
from betahat.inference.estimate import Estimate
from betahat.inference.uncertainty.intervals import chosen_places
from betahat.inference.uncertainty.profiles import Profile, Walk, parameter_profiles
from betahat.inference.uncertainty.wald import quantile
from betahat.reports.plots import CURVE, DATA, panel_grid

_MAX_PANELS = 40
#: Each profile is drawn to this multiple of the tau at its limits.
_HEADROOM = 1.3


def plot_profiles(estimate: Estimate, level: float, names: str | Iterable[str] | None) -> Figure:
    """Draw a panel for each free parameter among those named."""
    target = quantile(estimate, level, "profile")
    chosen = chosen_places(estimate.layout, names).values()
    found = parameter_profiles(estimate, [j for place in chosen for j in np.ravel(place)])
    profiles = [profile for j, profile in found if not math.isnan(estimate.params[j])]
    if not 0 < len(profiles) <= _MAX_PANELS:
        raise InputError(f"Choose from 1 to {_MAX_PANELS} free parameters to plot, with names=.")
    if not estimate.noise_level() > 0:
        raise InputError("There are no profiles to plot, as the model fits the data exactly.")
    figure, panels = panel_grid(len(profiles), 3, 2.5)
    for profile, panel in zip(profiles, panels, strict=True):
        ax = figure.add_subplot(panel)
        _draw(ax, profile, target, level)
        if panel.is_first_col():
            ax.set_ylabel(r"$|\tau|$")
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(
        handles, labels, loc="outside upper center", ncols=3, frameon=False, fontsize="small"
    )
    return figure


def _draw(ax: Axes, profile: Profile, target: float, level: float) -> None:
    limits, top = np.array(profile.limits(target)), _HEADROOM * target
    reaches = abs(limits - profile.value)
    unit = target * profile.error if profile.error < math.inf else abs(profile.value) or 1
    reaches = np.where(np.isfinite(reaches), 1.4 * reaches, 5 * unit)
    (left, falling), (right, rising) = (
        Walk(profile, sign).scan(reach, 24) for sign, reach in zip((-1, 1), reaches, strict=True)
    )
    ax.plot(np.r_[left[::-1], right], np.r_[falling[::-1], rising], color=DATA, label="profile")
    span = ax.get_xlim()
    error = profile.error if profile.error < math.inf else math.nan
    wald = profile.value + np.array([-top, 0, top]) * error
    ax.plot(wald, [top, 0, top], "--", color="0.5", linewidth=1, label="Wald")
    ax.axhline(target, color=CURVE, linewidth=1, label=f"{100 * level:g}%")
    ax.vlines(limits[np.isfinite(limits)], 0, target, CURVE, "dotted", linewidth=1)
    ax.set(xlim=span, ylim=(0, top))
    ax.locator_params(nbins=4)
    ax.set_xlabel(profile.label, parse_math=False)
