"""Sample the bivariate logistic density by Metropolis and by Gibbs, and plot the draws.

    f(x1, x2) = nu (nu + 1) e^-x1 e^-x2 / (1 + e^-x1 + e^-x2)^(nu + 2)

With nu = 1 each mean is 0, each variance is pi^2/3, and the covariance is pi^2/6.
"""

import numpy as np
from matplotlib import pyplot

import betahat as bh

NU = 1.0


def log_density(x1, x2):
    """Dividing through by e^-x1 e^-x2, under the power, keeps every term from overflowing."""
    a = (x1 + x2) / (NU + 2)
    total = np.exp(a) + np.exp(a - x1) + np.exp(a - x2)
    return np.log(NU) + np.log(NU + 1) - (NU + 2) * np.log(total)


def draw_given(rng, other):
    """Invert the distribution function F(x | other) = (1 + e^-x / (1 + e^-other))^-(nu + 1)."""
    return -np.log((1 + np.exp(-other)) * (rng.random() ** (-1 / (NU + 1)) - 1))


def plot(results):
    """Draw the draws of each sampler under the contours of the density, and its margin."""
    grid = np.linspace(-8, 8, 201)
    heights = np.exp(log_density(grid, grid[:, None]))
    figure, axes = pyplot.subplots(2, 2, figsize=(8, 6), height_ratios=(2, 1), layout="constrained")
    for (joint, margin), (name, draws) in zip(axes.T, results.items(), strict=True):
        x1, x2 = draws["x1"].ravel(), draws["x2"].ravel()
        joint.hist2d(x1, x2, grid[::4], cmin=1, cmap="Blues")
        joint.contour(
            grid, grid, heights, [0.001, 0.01, 0.03, 0.06], colors="#c8401e", linewidths=1
        )
        joint.set(title=name, ylabel="$x_2$")
        margin.hist(x1, grid[::2], density=True, label="draws")
        margin.plot(grid, np.trapezoid(heights, grid, axis=0), color="#c8401e", label="exact")
        margin.set(xlabel="$x_1$", xlim=(-8, 8))
        margin.legend(frameon=False)
    return figure


def main():
    start, run = {"x1": 0, "x2": 0}, {"draws": 100_000, "seed": 1}
    conditionals = {
        "x1": lambda rng, x2: draw_given(rng, x2),
        "x2": lambda rng, x1: draw_given(rng, x1),
    }
    results = {
        "Metropolis": bh.sample(log_density, start, method="metropolis", step=3.0, **run),
        "Gibbs": bh.sample(log_density, start, conditionals=conditionals, **run),
    }
    for draws in results.values():
        value, error = draws.expect(lambda x1, x2: x1 * x2)
        print(f"{draws}\n\nE[x1 x2] = {value:.3f} +- {error:.3f}; exactly, {np.pi**2 / 6:.3f}\n")
    plot(results).savefig("bivariate_logistic.png", dpi=100)
    return results


if __name__ == "__main__":
    main()
