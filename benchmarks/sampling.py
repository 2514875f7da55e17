"""Sampling, in whole calls: Metropolis against a loop in Numba, NUTS against NumPyro and emcee."""

import math
import time

import emcee
import jax
import jax.numpy as jnp
import numba
import numpy as np
import numpyro
from arviz_stats.base import array_stats
from numpyro.infer import MCMC, NUTS

import betahat as bh
from benchmarks.timing import compare

NU, STEP, STEPS, BURN_IN = 1.0, 3.0, 100_000, 1000
CHAINS, DRAWS, WALKERS = 4, 2000, 32

# The effects of coaching in eight schools (Rubin, 1981).
EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
# Made-up scores with the size, means and spreads of kidiq's (Gelman and Hill, 2006).
MOTHERS = np.random.default_rng(0).normal(100, 15, 434)
CHILDREN = np.random.default_rng(1).normal(25.8 + 0.61 * MOTHERS, 18.3)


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

    for label, chains, threads in (
        ("1 chain", 1, 1),
        ("16 chains", 16, None),
        ("16, 1 thread", 16, 1),
    ):
        jobs = {
            "betahat": ours(step=STEP, chains=chains, threads=threads),
            "Numba": lambda chains=chains: by_hand(rng, chains),
        }
        compare(f"Metropolis, {STEPS:,} draws, {label}", jobs)
    conditionals = {
        "x1": lambda rng, x2: conditional(rng, x2),
        "x2": lambda rng, x1: conditional(rng, x1),
    }
    jobs = {
        "betahat": ours(conditionals=conditionals, chains=1),
        "Numba": lambda: gibbs_by_hand(rng),
    }
    compare(f"Gibbs, {STEPS:,} draws, 1 chain", jobs)


def normal_mean(rng, precision):
    return rng.normal(CHILDREN.mean(), 1 / np.sqrt(len(CHILDREN) * precision))


def normal_precision(rng, mean):
    return rng.gamma(len(CHILDREN) / 2, 2 / np.sum((CHILDREN - mean) ** 2))


def gibbs_on_data():
    """The conjugate sampler of the textbooks, whose conditionals sum over the data."""

    @numba.njit
    def by_hand(rng, y):
        draws, precision, centre = np.empty((STEPS, 2)), 1.0, y.mean()
        for i in range(-BURN_IN, STEPS):
            mean, squares = rng.normal(centre, 1 / np.sqrt(len(y) * precision)), 0.0
            for value in y:
                squares += (value - mean) ** 2
            precision = rng.gamma(len(y) / 2, 2 / squares)
            if i >= 0:
                draws[i, 0], draws[i, 1] = mean, precision
        return draws

    start, rng = {"mean": 0.0, "precision": 1.0}, np.random.default_rng(1)
    options = {"conditionals": {"mean": normal_mean, "precision": normal_precision}, "chains": 1}
    jobs = {
        "betahat": lambda: bh.sample(None, start, draws=STEPS, seed=1, **options),
        "Numba": lambda: by_hand(rng, CHILDREN),
    }
    compare(f"Gibbs on {len(CHILDREN)} rows, {STEPS:,} draws", jobs)


def report(size):
    """The run and its report, beside the run and ArviZ's own way to the same figures."""

    def run():
        return bh.sample(lambda x: -np.sum(x**2) / 2, {"x": np.zeros(size)}, seed=1)

    def with_arviz():
        draws = np.moveaxis(run()["x"], -1, 0)
        array_stats.rhat(draws), array_stats.ess(draws), array_stats.mcse(draws)
        array_stats.ess(draws, method="tail", prob=(0.05, 0.95))

    jobs = {"betahat": lambda: run().summary(), "ArviZ": with_arviz, "the run alone": run}
    compare(f"NUTS and its report, {size:,} parameters", jobs, rounds=2)


def eight_schools(eta, mu, tau, xp=np):
    """The parameters' last axis may hold emcee's walkers."""
    misfit = (EFFECTS - (mu + tau * eta).T) / ERRORS
    prior = -((mu / 5) ** 2) / 2 - xp.log1p((tau / 5) ** 2)
    return prior - xp.sum(misfit**2 + eta.T**2, axis=-1) / 2


def kidiq(beta, sigma, xp=np):
    mothers, children = (
        (MOTHERS, CHILDREN) if beta.ndim == 1 else (MOTHERS[:, None], CHILDREN[:, None])
    )
    squares = xp.sum((children - beta[0] - beta[1] * mothers) ** 2, axis=0)
    return -xp.log1p((sigma / 2.5) ** 2) - len(MOTHERS) * xp.log(sigma) - squares / (2 * sigma**2)


def named(start, vector, exp):
    """Return the parameters from a vector, whose last element is the logarithm of a scale."""
    (first, array), *others = start.items()
    scalars = [*vector[len(array) : -1], exp(vector[-1])]
    return {first: vector[: len(array)], **dict(zip(dict(others), scalars, strict=True))}


def with_betahat(density, start):
    bounds = {list(start)[-1]: (0, None)}

    def run(seed):
        draws = bh.sample(density, start, bounds=bounds, draws=DRAWS, seed=seed)
        return np.dstack(list(dict(draws).values()))

    return run


def with_numpyro(density, start, dense):
    """Compile the whole of NumPyro's run, warm-up included, so that no call compiles again."""
    size = sum(map(np.size, start.values()))

    def potential(vector):
        return -density(**named(start, vector, jnp.exp), xp=jnp) - vector[-1]

    @jax.pmap
    def chain(key):
        kernel = NUTS(potential_fn=potential, dense_mass=dense)
        mcmc = MCMC(kernel, num_warmup=BURN_IN, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key, init_params=jnp.zeros(size))
        return mcmc.get_samples()

    return lambda seed: np.asarray(chain(jax.random.split(jax.random.key(seed), CHAINS)))


def with_emcee(density, start, vectorize):
    """Its walkers begin around the mean, which the others have to find."""
    size = sum(map(np.size, start.values()))

    def log_density(vectors):
        return density(**named(start, vectors.T, np.exp)) + vectors.T[-1]

    centre = with_betahat(density, start)(0).mean(axis=(0, 1))
    centre[-1] = np.log(centre[-1])

    def run(seed):
        sampler = emcee.EnsembleSampler(WALKERS, size, log_density, vectorize=vectorize)
        sampler.random_state = np.random.RandomState(seed).get_state()
        walkers = np.random.default_rng(seed).normal(centre, 0.01, (WALKERS, size))
        sampler.run_mcmc(walkers, BURN_IN + 2 * DRAWS)
        return sampler.get_chain(discard=BURN_IN).transpose(1, 0, 2)

    return run


def effective_rate(runs, label):
    """Print the least bulk ESS of any parameter over the time of the call: the best of two."""
    rates = dict.fromkeys(runs, 0.0)
    for seed in range(3):
        for name, run in runs.items():
            began = time.perf_counter()
            draws = run(seed)
            seconds = time.perf_counter() - began
            least = array_stats.ess(draws, chain_axis=0, draw_axis=1).min()
            rates[name] = max(rates[name], least / seconds if seed else 0)  # the first compiles
    (_, ours), *others = rates.items()
    ratios = "".join(f"   {name} {ours / theirs:.1f}x" for name, theirs in others)
    print(f"{label + ', effective draws a second':44}{ours:9,.0f}{ratios}", flush=True)


def against_libraries():
    problems = {
        eight_schools: {"eta": np.zeros(8), "mu": 0.0, "tau": 1.0},
        kidiq: {"beta": np.zeros(2), "sigma": 1.0},
    }
    for density, start in problems.items():
        runs = {
            "betahat": with_betahat(density, start),
            "NumPyro": with_numpyro(density, start, dense=False),
            "with a dense mass": with_numpyro(density, start, dense=True),
            "emcee": with_emcee(density, start, vectorize=False),
            "vectorised": with_emcee(density, start, vectorize=True),
        }
        effective_rate(runs, density.__name__)


def main():
    numpyro.set_host_device_count(CHAINS)
    numpyro.enable_x64()
    against_loops()
    gibbs_on_data()
    report(100)
    against_libraries()
