"""How often 95% intervals and bands hold the truth, on simulated data."""

import numpy as np
import pytest

import betahat as bh

T, NEW, TRUTH = np.linspace(0, 6, 20), np.array([0.4, 2.5, 5.5]), np.array([5, 0.8, 1])
#: The standard error of a share is then 0.55%, so 93% to 97% is 3.6 of them either way.
TRIALS = 1600


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


def deviation(t, scatter):
    return 0.05 + 0.06 * t if scatter else np.full_like(t, 0.2)


def options(t, scatter):
    """Weights are known only up to a factor."""
    given = {"sigma": deviation(t, scatter), "weights": 7 / deviation(t, scatter) ** 2}
    return {scatter: given[scatter]} if scatter else {}


def holds(truth, low, high):
    return (low <= truth) & (truth <= high)


@pytest.mark.parametrize("scatter", ["sigma", "weights", None])
def test_intervals_and_bands_cover_between_93_and_97_percent(scatter):
    generator, curve, hits = np.random.default_rng(1), decay(NEW, *TRUTH), []
    for _ in range(TRIALS):
        y = generator.normal(decay(T, *TRUTH), deviation(T, scatter))
        fit = bh.fit(decay, T, y, TRUTH, **options(T, scatter))
        future = generator.normal(curve, deviation(NEW, scatter))
        hits.append(
            [
                *holds(TRUTH, *np.transpose(list(fit.confint().values()))),
                *holds(curve, *fit.predict(NEW, "confidence")[1:]),
                *holds(future, *fit.predict(NEW, "prediction", **options(NEW, scatter))[1:]),
            ]
        )
    assert holds(np.mean(hits, axis=0), 0.93, 0.97).all()
