"""Where a circle meets a parabola, by two methods; then the score equations of a likelihood."""

import numpy as np
from scipy.special import digamma

import betahat as bh


def curves(x, y):
    """x^2 + y^2 = 4 and y = x^2 / 3 meet at (sqrt 3, 1)."""
    return x**2 + y**2 - 4, y - x**2 / 3


def show(iterate):
    x, y = iterate.params.values()
    print(f"  x = {x:13.10f}   y = {y:13.10f}   sum |f| = {abs(iterate.value).sum():.2e}")


print("Newton-Raphson from (30, 30), until a step is under 1e-6")
bh.solve(curves, {"x": 30, "y": 30}, method="newton", step_tol=1e-6, callback=show)

print("Powell's hybrid from (30, 3), until the sum of |f| is under 1e-7")
bh.solve(curves, {"x": 30, "y": 3}, method="hybrid", residual_tol=1e-7, callback=show)

waits = np.random.default_rng(1).gamma(3, 1 / 0.5, size=500)


def score(shape, rate):
    """The gradient of the gamma log-likelihood, which is zero at its maximum."""
    return np.sum(np.log(rate * waits) - digamma(shape)), np.sum(shape / rate - waits)


print("\nA gamma distribution for 500 draws with shape 3 and rate 0.5\n")
print(bh.solve(score, {"shape": 1, "rate": 1}, bounds={"shape": (0, None), "rate": (0, None)}))
