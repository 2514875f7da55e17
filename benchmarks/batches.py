"""`bh.fit_many` and `bh.solve_many` beside loops over SciPy, and beside Optimistix under vmap.

The others are timed on the first rows alone, and their times are scaled up to the whole batch.
"""

import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
from scipy.optimize import OptimizeWarning, curve_fit, least_squares, leastsq, root
from scipy.special import kl_div

import betahat as bh
from benchmarks.timing import best_times, duration

LOOPED, MAPPED = 200, 10_000


def peak(x, height, centre, width, base, xp=np):
    return height * xp.exp(-0.5 * ((x - centre) / width) ** 2) + base


def spot(xy, height, x0, y0, width, base, xp=np):
    return height * xp.exp(-((xy[0] - x0) ** 2 + (xy[1] - y0) ** 2) / (2 * width**2)) + base


def dose_response(dose, bottom, top, ec50, hill, xp=np):
    return bottom + (top - bottom) / (1 + (ec50 / dose) ** hill)


def simulated(f, x, ranges, noise, count):
    """Return noisy rows, and their true parameters, which are uniform in these ranges."""
    random = np.random.default_rng(0)
    truth = random.uniform(*np.transpose(ranges), (count, len(ranges)))
    clean = f(x, *truth.T[..., None])
    return clean + random.normal(0, noise, clean.shape), truth


def peaks(count):
    x, ranges = np.linspace(-5, 5, 64), [(2, 5), (-1, 1), (0.7, 1.5), (0, 1)]
    return x, simulated(peak, x, ranges, 0.1, count)[0], [3.0, 0.0, 1.0, 0.5]


def spots(count):
    xy = np.indices((7, 7), float).reshape(2, -1)
    ranges = [(80, 200), (2.5, 3.5), (2.5, 3.5), (1, 1.4), (5, 15)]
    return xy, simulated(spot, xy, ranges, 4, count)[0], [120.0, 3.0, 3.0, 1.2, 10.0]


def doses(count):
    dose, ranges = np.logspace(-3, 2, 20), [(-5, 5), (80, 110), (0.1, 2), (0.7, 2)]
    return dose, simulated(dose_response, dose, ranges, 4, count)[0], [0.0, 100.0, 0.5, 1.0]


def optimistix(f, x, start):
    """Return a compiled function that gives the estimates and errors of rows."""
    import jax
    import jax.numpy as jnp
    import optimistix as optx

    jax.config.update("jax_enable_x64", True)
    solver = optx.LevenbergMarquardt(rtol=1e-8, atol=1e-8)

    def residuals(params, y):
        return f(x, *params, xp=jnp) - y

    def fit(y):
        params = optx.least_squares(residuals, solver, jnp.array(start), y, throw=False).value
        slopes, left = jax.jacfwd(residuals)(params, y), residuals(params, y)
        variance = left @ left / (len(y) - len(start))
        return params, jnp.sqrt(variance * jnp.diag(jnp.linalg.inv(slopes.T @ slopes)))

    mapped = jax.jit(jax.vmap(fit))
    return lambda rows: jax.block_until_ready(mapped(rows))


def report(label, count, jobs, rows):
    times = best_times(jobs, 2.0)
    ours = times.pop("betahat")
    ratios = (f"{name} {time * count / rows[name] / ours:.0f}x" for name, time in times.items())
    print(f"{label:44}{duration(ours):>9}   {'   '.join(ratios)}", flush=True)


def beside_others(label, f, x, y, start):
    def ours():
        batch = bh.fit_many(f, x, y, start)
        return np.asarray(batch.params), np.asarray(batch.stderr)

    def loop():
        with np.errstate(invalid="ignore"):
            fits = [curve_fit(f, x, row, start) for row in y[:LOOPED]]
        return [params for params, _ in fits], [np.sqrt(cov.diagonal()) for _, cov in fits]

    mapped = optimistix(f, x, start)
    jobs = {"betahat": ours, "curve_fit": loop, "Optimistix": lambda: mapped(y[:MAPPED])}
    (params, errors), *others = (job() for job in jobs.values())
    for their_params, their_errors in others:
        assert np.all(abs(params[:LOOPED] - their_params[:LOOPED]) < 0.01 * errors[:LOOPED])
        assert np.allclose(errors[:LOOPED], their_errors[:LOOPED], rtol=0.01)
    report(label, len(y), jobs, {"curve_fit": LOOPED, "Optimistix": MAPPED})


def other_jobs(count=10_000):
    """Time a table, a robust loss, counts and profiles, each beside a loop that does the same."""
    x, y, start = peaks(count)
    table = pd.DataFrame({"well": np.arange(count).repeat(64), "x": np.tile(x, count)})
    table["y"], formula = y.ravel(), "y ~ a*exp(-0.5*((x - m)/s)^2) + c"
    photons = np.random.default_rng(0).poisson(20 * y.clip(0.1))
    batch, first = bh.fit_many(peak, x, y, start), table[: 64 * LOOPED]

    def by_group():
        return [
            curve_fit(peak, own["x"].values, own["y"], start) for _, own in first.groupby("well")
        ]

    def robust(row):
        return least_squares(lambda p: peak(x, *p) - row, start, loss="huber", f_scale=0.1345)

    def poisson(row):
        def residuals(p):
            mean = peak(x, *p)
            return np.sign(mean - row) * np.sqrt(2 * kl_div(row, mean))

        return leastsq(residuals, [60, 0, 1, 10], full_output=True)

    pairs = {
        "groups of a frame": (
            lambda: bh.fit_many(formula, table, by="well", start=start),
            by_group,
        ),
        "peaks under Huber's loss": (
            lambda: bh.fit_many(peak, x, y, start, loss="huber"),
            lambda: list(map(robust, y[:LOOPED])),
        ),
        "peaks of photon counts": (
            lambda: bh.fit_many(peak, x, photons, [60, 0, 1, 10], loss="poisson"),
            lambda: list(map(poisson, photons[:LOOPED])),
        ),
    }
    for label, (ours, theirs) in pairs.items():
        report(f"{count:,} {label}", count, {"betahat": ours, "SciPy": theirs}, {"SciPy": LOOPED})
    report(f"{count:,} profiles", count, {"betahat": lambda: batch.confint(names="width")}, {})


def circle_and_parabola(p, squared_radius, width):
    return [p[0] ** 2 + p[1] ** 2 - squared_radius, p[1] - p[0] ** 2 / width]


def equations(count):
    args = tuple(np.random.default_rng(0).uniform(1, 5, (2, count)))
    first = list(zip(*(arg[:LOOPED] for arg in args), strict=True))
    jobs = {
        "betahat": lambda: np.asarray(bh.solve_many(circle_and_parabola, [1, 1], args=args).params),
        "root": lambda: [root(circle_and_parabola, [1, 1], args=own).x for own in first],
    }
    assert np.allclose(jobs["betahat"]()[:LOOPED], jobs["root"]())
    report(f"{count:,} systems of 2 equations", count, jobs, {"root": LOOPED})


def growth():
    """Print the time for each row, and the memory that is needed beyond the inputs and outputs."""
    x, y, start = peaks(1_000_000)
    for count in (10_000, 100_000, 1_000_000):
        seconds = best_times({"": lambda n=count: bh.fit_many(peak, x, y[:n], start)}, 1.0, 2)[""]
        tracemalloc.start()
        batch = bh.fit_many(peak, x, y[:count], start)
        kept, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        print(
            f"{len(batch):>9,} peaks: {duration(seconds / count)} each, {kept / 1e6:.0f} MB of "
            f"results and {(most - kept) / 1e6:.0f} MB more"
        )


def screen(count=2000):
    """Fit a screen of compounds with no start. Four in ten are inactive, and some wells blank."""
    random, dose = np.random.default_rng(1), np.repeat(np.logspace(-9, -4.5, 10), 2)
    ranges = [(-10, 10), (60, 120), (-8.2, -5.3), (0.6, 2.5)]
    truth = random.uniform(*np.transpose(ranges), (count, 4))
    truth[:, 2], active = 10 ** truth[:, 2], random.random(count) > 0.4
    truth[~active, 1] = truth[~active, 0]
    y = dose_response(dose, *truth.T[..., None]) + random.normal(0, 5, (count, len(dose)))
    y[random.random(y.shape) < 0.05] = np.nan

    def four_parameters(dose, bottom, top, ec50, hill):
        return dose_response(dose, bottom, top, ec50, hill)

    bh.fit_many(four_parameters, dose, y[:20])
    began = time.perf_counter()
    batch = bh.fit_many(four_parameters, dose, y)
    seconds = time.perf_counter() - began
    optima = [
        least_from(dose, row, start) for row, start in zip(y[active], truth[active], strict=True)
    ]
    reached = batch.rss[active] <= np.multiply(optima, 1 + 1e-6)
    determined = np.isfinite(batch.stderr["ec50"][~active])
    print(
        f"{count:,} dose-response curves with no start: {duration(seconds)}, {reached.mean():.1%} "
        f"of the active at their optimum, {determined.mean():.1%} of the inactive with a midpoint"
    )


def least_from(dose, y, truth):
    """Return the sum of squares that SciPy reaches from the true parameters."""
    dose, y = dose[~np.isnan(y)], y[~np.isnan(y)]
    with np.errstate(all="ignore"):
        found = curve_fit(dose_response, dose, y, truth, maxfev=20_000)[0]
        return np.sum((dose_response(dose, *found) - y) ** 2)


def main():
    warnings.simplefilter("ignore", bh.FitWarning)
    warnings.simplefilter("ignore", OptimizeWarning)
    beside_others("100,000 Gaussian peaks of 64 points", peak, *peaks(100_000))
    beside_others("100,000 spots of 7 x 7 pixels", spot, *spots(100_000))
    beside_others("100,000 dose-response curves of 20 points", dose_response, *doses(100_000))
    other_jobs()
    equations(100_000)
    growth()
    screen()
