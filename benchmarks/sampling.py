"""Sampling, in whole calls: Metropolis against a loop in Numba, NUTS against NumPyro and emcee."""

import math
import os
import time

import numba
import numpy as np
from arviz_stats.base import array_stats

import betahat as bh
from benchmarks.timing import best_times, compare, duration

NU, STEP, STEPS, BURN_IN = 1.0, 3.0, 100_000, 1000
CHAINS, DRAWS = 4, 2000

# The effects of coaching in eight schools (Rubin, 1981).
EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def bivariate_logistic(x1, x2):
    a = (x1 + x2) / (NU + 2)
    total = np.exp(a) + np.exp(a - x1) + np.exp(a - x2)
    return np.log(NU) + np.log(NU + 1) - (NU + 2) * np.log(total)


compiled_by_numba = numba.njit(bivariate_logistic)


@numba.njit
def by_hand(rng, chains):
    draws = np.empty((chains, STEPS, 2))
    for chain in range(chains):
        x1, x2, height = 0.0, 0.0, compiled_by_numba(0.0, 0.0)
        for i in range(-BURN_IN, STEPS):
            z1, z2 = x1 + STEP * rng.standard_normal(), x2 + STEP * rng.standard_normal()
            there = compiled_by_numba(z1, z2)
            if math.log(rng.random()) < there - height:
                x1, x2, height = z1, z2, there
            if i >= 0:
                draws[chain, i, 0], draws[chain, i, 1] = x1, x2
    return draws


def conditional(rng, other):
    return -np.log((1 + np.exp(-other)) * (rng.random() ** (-1 / (NU + 1)) - 1))


conditional_by_numba = numba.njit(conditional)


@numba.njit
def gibbs_by_hand(rng):
    draws, x1, x2 = np.empty((STEPS, 2)), 0.0, 0.0
    for i in range(-BURN_IN, STEPS):
        x1 = conditional_by_numba(rng, x2)
        x2 = conditional_by_numba(rng, x1)
        if i >= 0:
            draws[i, 0], draws[i, 1] = x1, x2
    return draws


def against_loops():
    rng, start = np.random.default_rng(1), {"x1": 0, "x2": 0}

    def ours(**options):
        return lambda: bh.sample(bivariate_logistic, start, draws=STEPS, seed=1, **options)

    for label, chains, threads in (("1 chain", 1, 1), ("16 chains", 16, None), ("16, 1 thread", 16, 1)):
        jobs = {
            "betahat": ours(step=STEP, chains=chains, threads=threads),
            "Numba": lambda chains=chains: by_hand(rng, chains),
        }
        compare(f"Metropolis, {STEPS:,} draws, {label}", jobs)
    conditionals = {
        "x1": lambda rng, x2: conditional(rng, x2),
        "x2": lambda rng, x1: conditional(rng, x1),
    }
    jobs = {"betahat": ours(conditionals=conditionals, chains=1), "Numba": lambda: gibbs_by_hand(rng)}
    compare(f"Gibbs, {STEPS:,} draws, 1 chain", jobs)


def eight_schools(eta, mu, tau, xp=np):
    misfit = (EFFECTS - mu - tau * eta) / ERRORS
    return -xp.sum(misfit**2 + eta**2, axis=-1) / 2 - xp.sum((mu / 5) ** 2 / 2 + xp.log1p((tau / 5) ** 2), axis=-1)


def kidiq_data():
    """Made-up scores, with the size, the means and the spreads of those in Gelman and Hill."""
    rng = np.random.default_rng(0)
    mothers = rng.normal(100, 15, 434)
    return mothers, rng.normal(25.8 + 0.61 * mothers, 18.3)


def main():
    against_loops()
