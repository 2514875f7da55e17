"""From a fit to a paper: peaks and their profiles, groups, robust losses and errors in x."""

from pathlib import Path

import lmfit
import numpy as np
import odrpack
from matplotlib import pyplot
from scipy import optimize, sparse, special

import betahat as bh
from benchmarks.timing import compare

SPECTRUM = Path(__file__).parents[1] / "examples" / "spectrum.csv"
CENTERS = {1: 1050, 2: 1070, 3: 1120, 4: 1140}
START = {f"a{i}": 500 for i in CENTERS} | {f"c{i}": c for i, c in CENTERS.items()}
START |= {"s1": 3, "g1": 3, "b0": 0, "b1": 0}
TIES = {f"{width}{i}": f"{width}1" for width in "sg" for i in (2, 3, 4)}
FORMULA = "y ~ b0 + b1*x + " + " + ".join(f"voigt(x, a{i}, c{i}, s{i}, g{i})" for i in CENTERS)


def by_hand(x, a1, a2, a3, a4, c1, c2, c3, c4, s1, g1, b0, b1):
    peaks = ((a1, c1), (a2, c2), (a3, c3), (a4, c4))
    return b0 + b1 * x + sum(a * special.voigt_profile(x - c, s1, g1) for a, c in peaks)


def built_in_models():
    """Return lmfit's usual model for the spectrum, and its parameters."""
    model = lmfit.models.LinearModel()
    for i in CENTERS:
        model += lmfit.models.VoigtModel(prefix=f"p{i}_")
    parameters = model.make_params(intercept=0, slope=0)
    for i, center in CENTERS.items():
        parameters[f"p{i}_amplitude"].set(500)
        parameters[f"p{i}_center"].set(center)
        for width in ("sigma", "gamma"):
            parameters[f"p{i}_{width}"].set(3, vary=True, expr=f"p1_{width}" if i > 1 else "")
    return model, parameters


def peaks():
    x, y = np.loadtxt(SPECTRUM, delimiter=",", skiprows=2, unpack=True)
    (model, parameters), lean = built_in_models(), lmfit.Model(by_hand)
    lean_parameters = lean.make_params(**START)
    jobs = {
        "betahat": lambda: bh.fit(FORMULA, {"x": x, "y": y}, start=START, fixed=TIES),
        "lmfit": lambda: model.fit(y, parameters, x=x),
        "lmfit, one function": lambda: lean.fit(y, lean_parameters, x=x),
    }
    ours, *theirs = (job() for job in jobs.values())
    np.testing.assert_allclose([other.chisqr for other in theirs], ours.rss, 1e-6)
    compare("four Voigt peaks with tied widths, 801 rows", jobs)
    compare("  as one function", jobs | {"betahat": lambda: bh.fit(by_hand, x, y, START)})
    (_, low), _, (_, high) = lmfit.conf_interval(theirs[1], theirs[1], ["a2"], [0.95])["a2"]
    np.testing.assert_allclose(ours.confint()["a2"], [low, high], 1e-4)
    profiles = [lambda r=other: lmfit.conf_interval(r, r, sigmas=[0.95]) for other in theirs]
    compare(
        "  95% profile intervals", dict(zip(jobs, [ours.confint, *profiles], strict=True)), 0, 1
    )


def groups(count, rows=50):
    generator = np.random.default_rng(0)
    run, t = np.arange(count).repeat(rows), np.tile(np.linspace(0, 5, rows), count)
    y = generator.uniform(1, 9, count)[run] * np.exp(-0.7 * t) + generator.normal(size=count)[run]
    y += generator.normal(0, 0.1, len(y))
    columns = np.column_stack([run, count + run, np.full(len(y), 2 * count)]).ravel()

    def residuals(p):
        return p[run] * np.exp(-p[-1] * t) + p[count + run] - y

    def jacobian(p):
        decay = np.exp(-p[-1] * t)
        entries = np.column_stack([decay, np.ones(len(t)), -t * p[run] * decay]).ravel()
        return sparse.csr_array((entries, columns, np.arange(0, 3 * len(t) + 1, 3)))

    data, start = {"run": run, "t": t, "y": y}, {"a": 1, "k": 1, "c": 1}
    jobs = {
        "betahat": lambda: bh.fit("y ~ a[run]*exp(-k*t) + c[run]", data, start=start),
        "SciPy, sparse Jacobian by hand": lambda: optimize.least_squares(
            residuals, np.ones(2 * count + 1), jacobian
        ),
    }
    ours, theirs = (job() for job in jobs.values())
    np.testing.assert_allclose(ours.rss, 2 * theirs.cost, 1e-5)
    compare(f"a[run]*exp(-k*t) + c[run], {count:,} groups", jobs)
    later = {
        "band": lambda: ours.predict(None, "confidence"),
        "profile of k": lambda: ours.confint(names="k"),
        "plot": lambda: pyplot.close(ours.plot()),
    }
    for name, job in later.items():
        compare(f"  its {name}", {"betahat": job}, 0, 1)


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


def robust(rows):
    generator, t = np.random.default_rng(0), np.linspace(0, 5, rows)
    y = decay(t, 5, 0.8, 1) + generator.normal(0, 0.1, rows) + 3 * (generator.random(rows) < 0.05)
    jobs = {
        "betahat": lambda: bh.fit(decay, t, y, [3, 0.5, 0], loss="huber"),
        "SciPy, told the scale": lambda: optimize.least_squares(
            lambda p: decay(t, *p) - y, [3, 0.5, 0], loss="huber", f_scale=0.1345
        ),
    }
    compare(f"Huber's loss, {rows:,} rows", jobs)


def errors_in_x(rows):
    generator, truth = np.random.default_rng(0), np.linspace(0, 5, rows)
    t, y = generator.normal(truth, 0.05), generator.normal(decay(truth, 5, 0.8, 1), 0.1)
    jobs = {
        "betahat": lambda: bh.fit(decay, t, y, [3, 0.5, 0], sigma=0.1, sigma_x=0.05),
        "odrpack": lambda: odrpack.odr_fit(
            lambda t, p: decay(t, *p), t, y, np.array([3, 0.5, 0]), weight_x=400, weight_y=100
        ),
    }
    ours, theirs = (job() for job in jobs.values())
    np.testing.assert_allclose(ours.params, theirs.beta, 1e-4)
    compare(f"errors in x, {rows:,} rows", jobs)


def main():
    peaks()
    for count in (5, 300, 3000):
        groups(count)
    for job in (robust, errors_in_x):
        for rows in (64, 1000, 100_000):
            job(rows)
