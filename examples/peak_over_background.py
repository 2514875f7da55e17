"""An extended likelihood: how many events lie in a peak, over a falling background?

The numbers of signal and of background events are parameters, so the Poisson scatter of the total
enters their errors. No starting values are needed. This writes peak_over_background.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import betahat as bh

LOW, HIGH = 100, 160  # the window of masses that was observed

rng = np.random.default_rng(1)
masses = np.concatenate([rng.normal(125, 2, 150), LOW + rng.exponential(30, 2500)])
masses = masses[masses <= HIGH]


def intensity(m, signal, mass, width, background, tau):
    """Return the expected number of events per unit of mass."""
    peak = bh.distributions.normal(mass, width).truncated(LOW, HIGH)
    slope = bh.distributions.exponential(scale=tau).truncated(LOW, HIGH)
    return signal * peak.pdf(m) + background * slope.pdf(m)


def loglik(m, signal, mass, width, background, tau):
    expected = signal + background
    return np.sum(np.log(intensity(m, signal, mass, width, background, tau))) - expected


# A peak can be no narrower than the detector's resolution, nor can it lie outside the window.
bounds = {"signal": (0, None), "mass": (LOW, HIGH), "width": (0.5, 10)}
fit = bh.mle(loglik, masses, bounds=bounds)
print(fit)
print("95% profile interval of the signal: {:.0f} to {:.0f}".format(*fit.confint()["signal"]))

_, edges, _ = plt.hist(masses, 60, range=(LOW, HIGH), alpha=0.45, label="events")
grid, step = np.linspace(LOW, HIGH, 600), edges[1] - edges[0]
plt.plot(grid, step * intensity(grid, **fit.params), label="fit")
plt.plot(grid, step * intensity(grid, **{**fit.params, "signal": 0}), "--", label="background")
plt.xlabel("mass")
plt.ylabel("events per bin")
plt.legend(frameon=False)
plt.savefig("peak_over_background.png", dpi=150)
