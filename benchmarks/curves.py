"""The curves that fits are timed on."""

import numpy as np


def models(xp):
    """Return name -> (function, true parameters), written with the array library `xp`."""

    def line(x, a, b):
        return a + b * x

    def saturation(x, vmax, km):
        return vmax * x / (km + x)

    def decay(x, a, k, c):
        return a * xp.exp(-k * x) + c

    def peak(x, a, mu, s, c):
        return a * xp.exp(-0.5 * ((x - mu) / s) ** 2) + c

    def ringing(x, a, k, w, phase, c):
        return a * xp.exp(-k * x) * xp.sin(w * x + phase) + c

    def four_peaks(x, a1, m1, s1, a2, m2, s2, a3, m3, s3, a4, m4, s4):
        peaks = (a1, m1, s1), (a2, m2, s2), (a3, m3, s3), (a4, m4, s4)
        return sum(a * xp.exp(-0.5 * ((x - m) / s) ** 2) for a, m, s in peaks)

    return {
        "line": (line, [1.0, 0.4]),
        "saturation": (saturation, [5.0, 2.0]),
        "decay": (decay, [4.0, 0.6, 1.0]),
        "peak": (peak, [5.0, 4.5, 1.1, 1.0]),
        "ringing": (ringing, [4.0, 0.3, 2.0, 0.7, 1.0]),
        "four peaks": (four_peaks, [3, 1.5, 0.5, 5, 3.7, 0.6, 4, 6.0, 0.5, 2.5, 8.2, 0.6]),
    }


def problem(name, rows):
    """Return f, x, y with 2% noise, and a start that is 10% out."""
    f, true = models(np)[name]
    x = np.linspace(0.1, 10, rows)
    y = f(x, *true) + np.random.default_rng(rows).normal(0, 0.1, rows)
    return f, x, y, (np.array(true) * np.resize([1.1, 0.95, 0.9], len(true))).tolist()
