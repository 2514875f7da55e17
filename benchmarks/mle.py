"""Whole `bh.mle` calls, standard errors included, beside iminuit; `bh.minimize` beside SciPy."""

import numpy as np
import pandas as pd
from iminuit import Minuit
from scipy import optimize, special, stats
from threadpoolctl import threadpool_limits

import betahat as bh
from benchmarks.timing import compare


def normal(x, mu, sigma):
    return -0.5 * ((x - mu) / sigma) ** 2 - np.log(sigma)


def gamma(x, shape, rate):
    return shape * np.log(rate) - special.gammaln(shape) + (shape - 1) * np.log(x) - rate * x


def weibull(x, k, scale):
    return np.log(k / scale) + (k - 1) * np.log(x / scale) - (x / scale) ** k


def peak_on_background(x, f, mu, sigma, tau):
    peak = np.exp(-0.5 * ((x - mu) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
    return np.log(f * peak + (1 - f) * np.exp(-x / tau) / tau)


def poisson_decay(data, a, k, b):
    t, counts = data
    mean = a * np.exp(-k * t) + b
    return counts * np.log(mean) - mean


def overdispersed(data, a, b, size):
    t, counts = data
    mean = np.exp(a + b * t)
    ways = special.gammaln(counts + size) - special.gammaln(size)
    return ways + size * np.log(size / (size + mean)) + counts * np.log(mean / (size + mean))


def problems(rows):
    """Yield each log-likelihood, its data and the true parameters."""
    rng, t = np.random.default_rng(rows), np.linspace(0, 10, rows)
    yield normal, rng.normal(5, 2, rows), [5, 2]
    yield gamma, rng.gamma(2.5, 1 / 0.7, rows), [2.5, 0.7]
    yield weibull, 3 * rng.weibull(1.7, rows), [1.7, 3]
    events = np.where(rng.random(rows) < 0.3, rng.normal(5, 0.5, rows), rng.exponential(4, rows))
    yield peak_on_background, events, [0.3, 5, 0.5, 4]
    yield poisson_decay, (t, rng.poisson(80 * np.exp(-0.6 * t) + 5).astype(float)), [80, 0.6, 5]
    counts = rng.negative_binomial(3, 3 / (3 + np.exp(1 + 0.2 * t))).astype(float)
    yield overdispersed, (t, counts), [1, 0.2, 3]


def with_iminuit(loglik, data, start):
    minuit = Minuit(lambda p: -loglik(data, *p).sum(), start)
    minuit.errordef = Minuit.LIKELIHOOD
    minuit.migrad().hesse()
    return np.array(minuit.values), np.array(minuit.errors)


def likelihoods(rows):
    for loglik, data, true in problems(rows):
        start = (np.array(true) * np.resize([1.1, 0.95, 0.9], len(true))).tolist()
        fit, (values, errors) = bh.mle(loglik, data, start), with_iminuit(loglik, data, start)
        assert (abs(np.asarray(fit.params) - values) < 0.05 * errors).all()
        jobs = {
            "betahat": lambda f=loglik, x=data, p=start: bh.mle(f, x, p).stderr,
            "iminuit": lambda f=loglik, x=data, p=start: with_iminuit(f, x, p),
        }
        compare(f"{loglik.__name__.replace('_', ' ')}, {rows:,} rows", jobs, seconds=0.5, rounds=2)


def distributions(rows):
    """With no start, through a formula, beside scipy.stats (which gives no errors)."""
    rng = np.random.default_rng(rows)
    for formula, peer, options, y in (
        ("y ~ weibull(k, scale)", stats.weibull_min, {"floc": 0}, 3 * rng.weibull(1.7, rows)),
        ("y ~ t(df, mu, s)", stats.t, {}, 2 + rng.standard_t(4, rows)),
        ("y ~ gev(mu, s, xi)", stats.genextreme, {}, rng.gumbel(3, 1, rows)),
    ):
        jobs = {
            "betahat": lambda f=formula, y=y: bh.mle(f, {"y": y}).stderr,
            "scipy.stats": lambda peer=peer, y=y, options=options: peer.fit(y, **options),
        }
        compare(f"{formula}, {rows:,} rows", jobs, seconds=0.5, rounds=2)


def groups(count):
    """A mean for each group, through a formula and a frame, with no start."""
    rng = np.random.default_rng(count)
    group = np.arange(count).repeat(20)
    frame = pd.DataFrame({"g": group, "y": rng.normal(rng.normal(size=count)[group])})
    jobs = {"betahat": lambda: bh.mle("y ~ normal(mu[g], s)", frame).stderr}
    compare(f"y ~ normal(mu[g], s), {count:,} groups", jobs, seconds=0.5, rounds=2)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def minima():
    """SciPy is given the exact gradient, written by hand."""
    for size in (2, 20, 200, 2000):
        start = np.resize([1.2, 0.8], size)
        jobs = {
            "betahat": lambda x=start: bh.minimize(rosenbrock, x),
            "L-BFGS-B": lambda x=start: optimize.minimize(
                rosenbrock, x, jac=optimize.rosen_der, method="L-BFGS-B", tol=1e-14
            ),
        }
        compare(f"Rosenbrock, {size:,} unknowns", jobs, seconds=0.5)


def badly_scaled():
    """Non-negative least squares, with columns whose units span a factor of a thousand."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(800, 600)) * np.logspace(0, 3, 600), rng.normal(size=800)
    start, bounds = np.zeros(600), [(0, None)] * 600

    def squares(x):
        return np.sum((a @ x - b) ** 2)

    def with_gradient(x):
        residuals = a @ x - b
        return residuals @ residuals, 2 * residuals @ a

    jobs = {
        "betahat": lambda: bh.minimize(squares, start, bounds=bounds),
        "L-BFGS-B": lambda: optimize.minimize(with_gradient, start, jac=True, bounds=bounds),
    }
    with threadpool_limits(1):  # the threads of NumPy's BLAS and of SciPy's would fight
        compare("badly scaled, 600 bounded unknowns", jobs, seconds=0, rounds=1)


def main():
    with np.errstate(all="ignore"):
        for rows in (1_000, 1_000_000):
            likelihoods(rows)
        for rows in (1_000, 100_000):
            distributions(rows)
        for count in (200, 2000):
            groups(count)
        minima()
        badly_scaled()
